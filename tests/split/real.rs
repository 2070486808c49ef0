//! Real libraries, as NVIDIA's `cuobjdump` reads them before and after.

use std::fs;
use std::path::Path;

use boincpack_environment::tools::{self, Tool};
use boincpack_pack::Digest;

use crate::real_packages::{XGBOOST, trains};
use crate::support::{Sandbox, builder, output_of};

/// The name's ending, such as `sm_75.cubin`, and the hash of each entry, in order.
fn entries(library: &Path) -> Vec<(String, Digest)> {
    let cuobjdump =
        tools::install(builder(), Tool::Named("cuda-cuobjdump=12.4")).unwrap().program("cuobjdump");
    let sandbox = Sandbox::new();
    // On Linux it reads no DLL, so binutils moves the section into an ELF file.
    let mut library = library.to_owned();
    if library.extension().is_some_and(|extension| extension == "dll") {
        let objcopy = tools::install(builder(), Tool::WindowsCompiler)
            .unwrap()
            .program("x86_64-w64-mingw32-objcopy");
        output_of(
            sandbox
                .command(objcopy)
                .args(["-O", "binary", "--only-section=.nv_fatb"])
                .arg(library)
                .arg("section"),
        );
        let wrap = "-I binary -O elf64-x86-64 --rename-section .data=.nv_fatbin section section.o";
        output_of(sandbox.command("objcopy").args(wrap.split(' ')));
        library = sandbox.path("section.o");
    }
    let listing =
        output_of(sandbox.command(cuobjdump).args(["-xelf", "all", "-xptx", "all"]).arg(library));
    let names = listing.lines().filter_map(|line| line.split_once(": ")?.1.split(' ').next());
    let entry = |name: &str| {
        (
            name[name.rfind("sm_").unwrap()..].to_owned(),
            Digest::of_file(&sandbox.path(name)).unwrap(),
        )
    };
    names.map(entry).collect()
}

/// Each of `groups` names a group and the entries that it must hold exactly as the original does.
pub fn assert_cuobjdump_agrees(
    whole: &Path,
    split: &Path,
    platform: &str,
    libraries: &[&str],
    groups: &[(&str, &str)],
) {
    let sandbox = Sandbox::new();
    let unpack = |release: &Path, cell: &str| {
        let (version, to) =
            (boincpack_trial::Offer::open(release, cell).unwrap().version, sandbox.path("env"));
        version.unpack(&version.index.environment, &to, builder().reporter).unwrap();
        let files: Vec<_> = walkdir::WalkDir::new(&to)
            .into_iter()
            .flatten()
            .filter(|file| file.file_type().is_file())
            .collect();
        let find = |start: &&str| {
            files.iter().find(|file| file.file_name().to_string_lossy().starts_with(start)).unwrap()
        };
        let found: Vec<_> = libraries.iter().map(|start| entries(find(start).path())).collect();
        fs::remove_dir_all(to).unwrap();
        found
    };
    let originals = unpack(whole, platform);
    for (group, kind) in groups {
        for ((library, before), after) in
            libraries.iter().zip(&originals).zip(unpack(split, &format!("{platform}/{group}")))
        {
            let of_kind = |entries: &[(String, Digest)]| {
                Vec::from_iter(
                    entries.iter().filter(|(name, _)| name == kind).map(|(_, hash)| *hash),
                )
            };
            println!(
                "{library} for {group}: {} of {} entries, {} of them {kind}",
                after.len(),
                before.len(),
                of_kind(&after).len()
            );
            assert!(
                !of_kind(before).is_empty() && of_kind(before) == of_kind(&after),
                "{library} {group}"
            );
            let new = std::collections::BTreeSet::from_iter(
                after.iter().filter(|entry| !before.contains(entry)),
            );
            // A placeholder may come from a section that cuobjdump does not list.
            assert!(new.len() <= 1 && after.len() < before.len(), "{library} {group}");
        }
    }
}

#[test]
fn split_xgboost_keeps_its_cards_code_and_trains_on_both_systems() {
    let sandbox = Sandbox::new();
    sandbox.ok("release --locked --quick --split-gpu-code --platform linux-cuda113 --platform windows-cuda113");
    for (platform, library) in
        [("linux-cuda113", "libxgboost.so"), ("windows-cuda113", "xgboost.dll")]
    {
        let groups = [("sm75", "sm_75.cubin"), ("sm90", "sm_80.ptx")];
        assert_cuobjdump_agrees(&XGBOOST, &sandbox.path("dist"), platform, &[library], &groups);
        trains(&sandbox.path("dist"), platform);
    }
}
