use std::fs;

use boincpack_binaries::sample::SampleDll;
use boincpack_pack::Digest;

use super::{WINDOWS, ready_folder, release_and_unpack};
use crate::support::{assert_has, snapshot};

const UNSUMMED: SampleDll = SampleDll { checksum: 0, ..SampleDll::AS_NVIDIA_SHIPS };
const PATCHED: SampleDll =
    SampleDll { gpu_code_writable: false, random_address: false, signed: false, checksum: 0 };

#[test]
fn dlls_are_patched_at_build_on_the_host_or_not_at_all() {
    for (when, installed, shipped) in
        [("build", PATCHED, PATCHED), ("host", PATCHED, UNSUMMED), ("off", UNSUMMED, UNSUMMED)]
    {
        let sandbox = ready_folder(WINDOWS);
        sandbox.edit("r/recipe.toml", "[env]", &format!("[pack]\npatch_dlls = \"{when}\"\n[env]"));
        sandbox.write("r/env/Lib/GPU.PYD", UNSUMMED.bytes());
        release_and_unpack(&sandbox, "e");
        sandbox.ok("verify dist");
        assert_eq!(fs::read(sandbox.path("e/Lib/GPU.PYD")).unwrap(), installed.bytes(), "{when}");
        assert_eq!(fs::read(sandbox.path("r/env/Lib/GPU.PYD")).unwrap(), UNSUMMED.bytes());
        let pack =
            zstd::decode_all(fs::File::open(sandbox.largest_pack("dist", 0)).unwrap()).unwrap();
        assert!(
            pack.windows(shipped.bytes().len()).any(|bytes| bytes == shipped.bytes()),
            "{when}"
        );

        let listed = sandbox.manifest("dist").cells.remove(0).patched;
        let listed: Vec<_> = listed
            .into_iter()
            .map(|file| (file.path, file.original_sha256, file.patched_sha256))
            .collect();
        let expected =
            ("Lib/GPU.PYD".to_owned(), Digest::of(&UNSUMMED.bytes()), Digest::of(&PATCHED.bytes()));
        assert_eq!(listed, Vec::from_iter((when != "off").then_some(expected)));
    }
}

#[test]
fn patch_works_in_place_through_folders_and_only_once() {
    let sandbox = ready_folder(WINDOWS);
    for path in ["t/deep/a.dll", "t/notes.txt"] {
        sandbox.write(path, UNSUMMED.bytes());
    }
    sandbox.write("t/plain.dll", "MZ");
    fs::hard_link(sandbox.path("t/deep/a.dll"), sandbox.path("cached.dll")).unwrap();
    let mut expected = snapshot(&sandbox.path("t"));
    expected.insert("deep/a.dll".into(), Digest::of(&PATCHED.bytes()));

    assert_eq!(sandbox.ok("patch t"), "Patched t/deep/a.dll\n");
    assert_has(&sandbox.ok("patch t"), &["nothing"]);
    assert_eq!(snapshot(&sandbox.path("t")), expected);
    assert_eq!(fs::read(sandbox.path("cached.dll")).unwrap(), UNSUMMED.bytes());

    sandbox.write("cut.dll", &UNSUMMED.bytes()[..1100]);
    sandbox.fails(
        "patch cut.dll missing cached.dll",
        &["cut.dll", "cut short", "missing", "Patched cached.dll"],
    );
}
