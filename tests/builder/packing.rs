use std::process::Command;

use boincpack_pack::Root;

use super::{LINUX, ready_folder, with_packages};
use crate::support::channel::Package;
use crate::support::{BOTH_SYSTEMS, Sandbox, assert_has, flip_a_byte, noise, output_of, snapshot};

fn many_packages() -> Sandbox {
    let small = |number: u64| {
        Package::new("noarch", &format!("small{number}"), "1")
            .file(&format!("share/s{number}"), noise(number, 20_000))
    };
    let large = |name: &str, seed| {
        let package =
            Package::new("noarch", name, "1").file(&format!("lib/{name}"), noise(seed, 9 << 20));
        package.file(&format!("lib/{name}-common"), noise(100, 2 << 20))
    };
    let names: Vec<String> = (0..30).map(|number| format!("\"small{number}\"")).collect();
    let packages = (0..30).map(small).chain([large("big", 101), large("huge", 102)]).collect();
    let sandbox =
        with_packages(BOTH_SYSTEMS, &format!("\"big\", \"huge\", {}", names.join(", ")), packages);
    sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = [\"app\"]");
    sandbox.write("r/app/main.py", "print(1)\n");
    sandbox
}

#[test]
fn an_update_downloads_and_compresses_only_what_changed() {
    let sandbox = many_packages();
    sandbox.ok("release r --quick --out old");
    let [linux, windows] = [0, 1].map(|cell| sandbox.manifest("old").cells.remove(cell).files);
    // The launcher, job.xml, the index and the group that holds the program.
    assert_eq!(linux.keys().filter(|name| !windows.contains_key(*name)).count(), 4);

    sandbox.write("r/app/main.py", "print(2)\n");
    assert_has(
        &sandbox.run("release r --quick --out script --version 4.05").2,
        &["linux-cuda113 (1 of "],
    );
    assert_eq!(sandbox.json("diff old script")["cells"][0]["download_files"], 2);

    Package::new("noarch", "small7", "2")
        .file("share/s7", "new")
        .publish(&sandbox.path("r/channel"));
    sandbox.ok("lock r --upgrade");
    sandbox.ok("release r --quick --out upgrade");
    assert_eq!(sandbox.json("diff script upgrade")["cells"][0]["download_files"], 2);
    let changes = sandbox.ok("diff script upgrade");
    assert_has(&changes, &["changed  small7 1 -> 2"]);
    assert!(!changes.contains("templates/"), "{changes}");

    sandbox.add_tables("[resources]\nmemory = \"7 GB\"");
    sandbox.ok("release r --quick --out larger");
    assert_has(&sandbox.ok("diff upgrade larger"), &["templates/Demobeta_in has changed"]);
}

#[test]
fn a_large_file_that_packages_share_is_stored_once() {
    let sandbox = many_packages();
    sandbox.ok("release r --quick --platform linux-cuda113");
    let folder = sandbox.path(&sandbox.cell("dist", 0));
    let version = boincpack_release::VersionDir::open(&folder).unwrap();
    let contents = boincpack_pack::Contents::open(
        &version.index.trees[&Root::Env],
        version.index.os,
        &|name| folder.join(name),
    )
    .unwrap();
    let blobs = contents.frames().flat_map(|(_, frame)| &frame.blobs);
    assert_eq!(blobs.filter(|blob| blob.len == 2 << 20).count(), 1);
    assert_eq!(
        contents.entries().filter(|entry| entry.path.as_str().ends_with("-common")).count(),
        2
    );
}

#[test]
fn folder_threads_channel_and_version_change_no_shipped_byte() {
    let first = many_packages();
    let second = many_packages();
    first.ok("release r --unsigned --threads 1");
    second.ok("release r --unsigned --threads 4 --channel stable --version 9.99");
    for cell in [0, 1] {
        assert_eq!(
            snapshot(&first.path(&first.cell("dist", cell))),
            snapshot(&second.path(&second.cell("dist", cell)))
        );
    }
}

#[test]
fn a_pack_is_a_tar_archive_and_one_flipped_byte_is_named() {
    let sandbox = ready_folder(LINUX);
    sandbox.write("r/env/lib/data", noise(1, 300_000));
    sandbox.ok("release r --quick");
    let pack = sandbox.largest_pack("dist", 0);
    sandbox.write("pack.tar", zstd::decode_all(std::fs::File::open(&pack).unwrap()).unwrap());
    assert_has(
        &output_of(
            Command::new("tar").arg("-xOf").arg(sandbox.path("pack.tar")).arg("listing.json"),
        ),
        &["lib/data"],
    );

    flip_a_byte(&pack);
    let name = pack.file_name().unwrap().to_str().unwrap();
    sandbox.fails(&format!("unpack {} --to e", sandbox.cell("dist", 0)), &[name, "is damaged"]);
    sandbox.fails("verify dist", &[name, "hash"]);
}

#[test]
fn thousands_of_tiny_files_come_back_whole_from_one_pack() {
    let sandbox = ready_folder(LINUX);
    for number in 0..5000 {
        sandbox.write(&format!("r/env/share/tiny/all/{number}"), noise(number + 1, 100));
    }
    sandbox.ok("release r --unsigned");
    let pack = std::fs::File::open(sandbox.largest_pack("dist", 0)).unwrap();
    let tar = zstd::decode_all(pack).unwrap();
    assert_eq!(String::from_utf8_lossy(&tar).matches("share/tiny/all/").count(), 5000);
    sandbox.ok(&format!("unpack {} --to e", sandbox.cell("dist", 0)));
    assert_eq!(snapshot(&sandbox.path("e/share")), snapshot(&sandbox.path("r/env/share")));
}

#[test]
fn the_cache_keeps_within_its_limit() {
    let mut sandbox = ready_folder(LINUX);
    sandbox.variables.push(("BOINCPACK_CACHE_LIMIT", "1 kB".into()));
    let packs = |sandbox: &Sandbox| {
        snapshot(&sandbox.path("cache")).keys().filter(|path| path.ends_with(".pack")).count()
    };
    let counts = [1, 2, 3].map(|seed| {
        sandbox.write("r/env/lib/data", noise(seed, 50_000));
        std::thread::sleep(std::time::Duration::from_millis(100));
        sandbox.ok("release r --quick");
        packs(&sandbox)
    });
    assert!(counts[0] > 0 && counts == [counts[0]; 3], "{counts:?}");
    assert_eq!(sandbox.json("clean")["kept"], 0);
    assert_eq!(packs(&sandbox), 0);
}
