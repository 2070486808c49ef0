use std::process::Command;

use super::{LINUX, ready_folder, release_and_unpack};
use crate::support::channel::{add_to_tar, zip_of};
use crate::support::{output_of, snapshot};

#[test]
fn every_kind_of_archive_gives_the_folders_files() {
    let sandbox = ready_folder(LINUX);
    sandbox.write("r/env/lib/a.dll", "patched");
    sandbox.write("r/env/lib/a.dll_bak", "leftover");
    release_and_unpack(&sandbox, "from-folder");
    let expected = snapshot(&sandbox.path("from-folder"));
    assert_eq!(Vec::from_iter(expected.keys()), ["bin/tool", "lib/a.dll", "tool.exe"]);

    let tar = |arguments: &str| {
        output_of(Command::new("tar").args(arguments.split(' ')).current_dir(sandbox.path("r")))
    };
    tar("-cJf old.txz -C env .");
    tar("-czf old.tar.gz env");
    tar("-cf old.tar -C env .");
    sandbox.write(
        "r/old.tar.zst",
        zstd::bulk::compress(&std::fs::read(sandbox.path("r/old.tar")).unwrap(), 1).unwrap(),
    );
    let files = snapshot(&sandbox.path("r/env"))
        .into_keys()
        .map(|path| (path.clone(), sandbox.read(&format!("r/env/{path}")).into_bytes()));
    sandbox.write("r/old.zip", zip_of(&files.collect::<Vec<_>>()));
    for name in ["old.txz", "old.tar.gz", "old.tar.zst", "old.zip"] {
        sandbox.recipe(LINUX, &format!("from = \"{name}\""), "tool");
        release_and_unpack(&sandbox, name);
        assert_eq!(snapshot(&sandbox.path(name)), expected, "{name}");
    }

    sandbox.write("r/old.zip", zip_of(&[("bin/tool".into(), b"other".to_vec())]));
    sandbox.fails("release r --locked", &["the environment named by `from` has changed"]);
}

#[test]
fn a_cut_or_escaping_archive_is_refused() {
    let sandbox = ready_folder(LINUX);
    sandbox.recipe(LINUX, "from = \"old\"", "tool");
    sandbox.write("r/old", zip_of(&[("../escape".into(), Vec::new())]));
    sandbox.fails("release r", &["r/old", "../escape"]);

    let mut tar = tar::Builder::new(Vec::new());
    add_to_tar(&mut tar, "bin/tool", &crate::support::noise(1, 100_000));
    let whole = tar.into_inner().unwrap();
    let compressed = zstd::bulk::compress(&whole, 1).unwrap();
    for cut in [&whole[..50_000], &compressed[..compressed.len() / 2], b"not an archive"] {
        sandbox.write("r/old", cut);
        sandbox.fails("release r", &["cannot adopt r/old"]);
    }
}
