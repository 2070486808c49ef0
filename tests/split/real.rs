//! Real libraries, as NVIDIA's `cuobjdump` reads them before and after.

use std::path::Path;

use boincpack_pack::{Digest, Root};
use boincpack_tools::Tool;

use crate::support::{Sandbox, builder, output_of};

/// How many entries it has, and the hash of each whose name ends like `sm_75.cubin`, in order.
fn entries(library: &Path, kind: &str, platform: &str) -> (usize, Vec<Digest>) {
    let tool =
        if platform.ends_with("cuda113") { "cuda-cuobjdump=12.4" } else { "cuda-cuobjdump=13.2" };
    let cuobjdump =
        boincpack_tools::install(builder(), Tool::Named(tool)).unwrap().program("cuobjdump");
    let sandbox = Sandbox::new();
    // On Linux it reads no DLL, so binutils moves the section into an ELF file.
    let mut library = library.to_owned();
    if library.extension().is_some_and(|extension| extension == "dll") {
        let objcopy = boincpack_tools::install(builder(), Tool::WindowsCompiler)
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
    let run = |flags: &[&str]| output_of(sandbox.command(&cuobjdump).args(flags).arg(&library));
    let extracted = run(&[if kind.ends_with("ptx") { "-xptx" } else { "-xelf" }, kind]);
    let names = extracted.lines().filter_map(|line| line.split_once(": ")?.1.split(' ').next());
    (
        run(&["-lelf", "-lptx"]).lines().count(),
        names.map(|name| Digest::of_file(&sandbox.path(name)).unwrap()).collect(),
    )
}

/// Each of `groups` names a group and the entries that it must hold exactly as the original does.
pub fn assert_cuobjdump_agrees(
    whole: &Path,
    split: &Path,
    platform: &str,
    libraries: &[&str],
    groups: &[(&str, &str)],
) {
    let unpack = |release: &Path, cell: &str| {
        let version = boincpack_trial::Offer::open(release, cell).unwrap().version;
        let sandbox = Sandbox::new();
        version
            .unpack(&version.index.trees[&Root::Env], &sandbox.root, builder().reporter)
            .unwrap();
        sandbox
    };
    let find = |sandbox: &Sandbox, start: &str| {
        let mut files = walkdir::WalkDir::new(&sandbox.root)
            .into_iter()
            .flatten()
            .filter(|file| file.file_type().is_file());
        files
            .find(|file| file.file_name().to_string_lossy().starts_with(start))
            .unwrap()
            .into_path()
    };
    let original = unpack(whole, platform);
    for (group, kind) in groups {
        let installed = unpack(split, &format!("{platform}/{group}"));
        for library in libraries {
            let [(all, before), (kept, after)] =
                [&original, &installed].map(|tree| entries(&find(tree, library), kind, platform));
            println!(
                "{library} for {group}: {kept} of {all} entries, {} of them {kind}",
                after.len()
            );
            assert!(!before.is_empty() && before == after && kept < all, "{library} {group}");
        }
    }
}
