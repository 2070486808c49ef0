//! Where `report.html` says that a download's bytes go, in a real browser.

use boincpack_binaries::sample::{fat_binary, library_of};
use boincpack_pack::Digest;

use super::{LINUX, with_packages};
use crate::support::channel::Package;
use crate::support::{Sandbox, assert_has, output_of, workspace};

/// Would end the page's data and run a script, were it taken for markup.
const HOSTILE: &str = "<img src=x onerror=document.title=1><!--";

/// Bytes that do not compress.
fn noise(seed: u64, len: usize) -> Vec<u8> {
    (0u64..).flat_map(|number| Digest::of_json(&(seed, number)).0).take(len).collect()
}

fn library_of_noise() -> Vec<u8> {
    const ENTRY: usize = 300_000;
    let names = ["sm_35", "sm_60", "sm_75", "sm_86"];
    let mut library = library_of(&fat_binary(&names, ENTRY));
    for (name, seed) in names.into_iter().zip(3..) {
        let start = library.windows(name.len()).position(|bytes| bytes == name.as_bytes()).unwrap();
        library[start..][..ENTRY].copy_from_slice(&noise(seed, ENTRY));
    }
    library
}

fn with_three_packages() -> Sandbox {
    let package = |name| Package::new("linux-64", name, "1");
    let packages = vec![
        package("noisy")
            .file("a.bin", noise(1, 2_000_000))
            .file(&format!("b{HOSTILE}"), noise(2, 1_200_000)),
        package("plain").file("zeros.dat", vec![0; 9_000_000]),
        package("gpu").file("gpu.dat", library_of_noise()),
    ];
    let sandbox = with_packages(LINUX, r#""noisy", "plain", "gpu""#, packages);
    sandbox.ok("release r --quick");
    sandbox
}

#[test]
fn the_download_is_shared_out_by_compressed_size_and_foretells_an_exclusion() {
    let sandbox = with_three_packages();
    let cell = sandbox.manifest("dist").cells.remove(0);
    let packages = &cell.download_by_package;
    let named = |name: &str| packages.iter().find(|one| one.package.starts_with(name)).unwrap();
    assert!(named("plain").size < 10_000 && packages[0].package == "noisy 1 (conda)");
    let of_packs = cell.files.iter().filter(|(name, _)| name.ends_with(".pack"));
    let of_packs: u64 = of_packs.map(|(_, file)| file.size).sum();
    let of_listings = of_packs - packages.iter().map(|package| package.size).sum::<u64>();
    assert!(of_listings < 5000, "{of_listings}");

    let spared_by = |flags: &str| {
        sandbox.ok(&format!("release r --quick --out other{flags}"));
        let cells = sandbox.manifest("other").cells;
        cell.download_size - cells.iter().map(|cell| cell.download_size).max().unwrap()
    };
    let is_near = |foretold: u64, spared: u64| foretold.abs_diff(spared) < spared / 10;
    let [least, _] = named("gpu").files[0].split_saving.unwrap();
    assert!(is_near(least, spared_by(" --split-gpu-code")), "{least}");
    sandbox.edit("r/recipe.toml", "[env]", "[env]\nexclude = [\"a.bin\"]");
    assert!(is_near(named("noisy").files[0].size, spared_by("")), "{:?}", named("noisy"));
}

#[test]
fn a_browser_explores_the_download_on_a_phone_and_asks_for_nothing_else() {
    needs!(boincpack_trial::is_installed("chromium"), "Chromium");
    let sandbox = with_three_packages();
    let mut browse = sandbox.command("python3");
    browse.arg(workspace().join("tests/fixtures/browse_report.py")).arg("dist/report.html");
    let seen: serde_json::Value = serde_json::from_str(&output_of(&mut browse)).unwrap();
    let text = |step: &str| seen[step].as_str().unwrap();
    assert_has(text("packages"), &["noisy 1 (conda)", "3.2 MB", "With split_gpu_code"]);
    assert_has(text("files"), &["a.bin", HOSTILE]);
    assert_has(text("ticked"), &["would spare about 2.0 MB", "exclude = [\n    \"a.bin\",\n]"]);
    assert_eq!(seen["title"], "Demobeta 4.04 (beta)");
    assert_eq!(seen["images"], 0);
    assert_eq!(seen["requests"], 1);
    assert_eq!(seen["page_width"], seen["screen_width"]);
    assert!(seen["covered"].as_f64().unwrap() > 0.99, "{seen}");
    assert_ne!(seen["light_colours"], seen["dark_colours"]);
}

#[test]
fn what_a_release_says_of_itself_does_not_grow_with_its_loose_files() {
    let sandbox = super::ready_folder(LINUX);
    (0..600).for_each(|number| sandbox.write(&format!("r/env/data/{number}"), "12345678"));
    sandbox.ok("release r --quick");
    let cell = sandbox.manifest("dist").cells.remove(0);
    let [loose] = &cell.packages[..] else { panic!("{} packages", cell.packages.len()) };
    assert_eq!(loose.installed_size, cell.installed_size);
    let listed = cell.download_by_package.iter().map(|package| package.package.as_str());
    assert!(listed.eq(["files of no package"]));
}
