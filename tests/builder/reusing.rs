//! What a later release takes over from an earlier one, and that it takes over no damage.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use boincpack_binaries::sample::{fat_binary, library_of};

use super::{LINUX, ready_folder, with_packages};
use crate::split::split_recipe;
use crate::support::channel::Package;
use crate::support::{assert_has, flip_a_byte, snapshot};

#[test]
fn a_release_keeps_the_whole_packs_in_its_folder_and_replaces_a_damaged_one() {
    let sandbox = ready_folder(LINUX);
    sandbox.ok("release r --quick");
    let first = snapshot(&sandbox.path("dist"));
    let pack = sandbox.largest_pack("dist", 0);
    // While it is open, no other file can get its inode.
    let held = fs::File::open(&pack).unwrap();
    let is_the_held_file = || pack.metadata().unwrap().ino() == held.metadata().unwrap().ino();
    sandbox.ok("release r --quick");
    assert!(is_the_held_file());

    flip_a_byte(&pack);
    sandbox.ok("release r --quick");
    assert!(!is_the_held_file());
    assert_eq!(snapshot(&sandbox.path("dist")), first);

    let usual = pack.metadata().unwrap().permissions();
    fs::set_permissions(&pack, fs::Permissions::from_mode(0o400)).unwrap();
    sandbox.ok("release r --quick");
    assert_eq!(pack.metadata().unwrap().permissions(), usual);
}

#[test]
fn a_remembered_split_gives_the_same_release_even_from_a_damaged_cache() {
    let library = library_of(&fat_binary(&["sm_35", "sm_60", "sm_75", "sm_86"], 300_000));
    let package = Package::new("linux-64", "gpu", "1").file("gpu.dat", library);
    let sandbox = with_packages(LINUX, "\"gpu\"", vec![package]);
    sandbox.add_tables("[pack]\nsplit_gpu_code = true");
    sandbox.ok("release r --quick --out first");
    let (_, _, stages) = sandbox.run("release r --quick --verbose --out second");
    let transform = stages.lines().find(|line| line.contains("stage=transform")).unwrap();
    assert_has(transform, &["cache_hits=1 cache_misses=0"]);

    fs::remove_dir_all(sandbox.path("cache/v1/packs")).unwrap();
    let unpacked = fs::read_dir(sandbox.path("cache/v1/unpacked")).unwrap();
    let data = unpacked.map(|entry| entry.unwrap().path().join("data"));
    flip_a_byte(&data.max_by_key(|path| path.metadata().unwrap().len()).unwrap());
    sandbox.ok("release r --quick --out third");
    let [first, second, third] =
        ["first", "second", "third"].map(|out| snapshot(&sandbox.path(out)));
    assert!(first == second && first == third);
}

#[test]
fn verify_reads_a_shared_pack_again_where_a_cell_has_a_copy_of_its_own() {
    let sandbox = split_recipe(LINUX);
    sandbox.ok("release r --quick");
    sandbox.ok("verify dist --every-file");
    let cells = sandbox.manifest("dist").cells;
    let is_shared = |name: &&String| cells.iter().all(|cell| cell.files.contains_key(*name));
    let shared = cells[0].files.keys().filter(is_shared).find(|name| name.ends_with(".pack"));
    let name = format!("{}/{}", sandbox.cell("dist", cells.len() - 1), shared.unwrap());
    let path = sandbox.path(&name);
    let signature = format!("{name}.sig");

    let signed = sandbox.read(&signature);
    sandbox.write(&signature, signed.replace(['0', '1', '2'], "3"));
    sandbox.fails("verify dist", &[&signature]);
    sandbox.write(&signature, signed);

    let bytes = fs::read(&path).unwrap();
    fs::remove_file(&path).unwrap();
    fs::write(&path, bytes).unwrap();
    sandbox.ok("verify dist");
    flip_a_byte(&path);
    sandbox.fails("verify dist", &[&name, "does not have the hash"]);
}
