//! Lists the source of the launcher and the server's program for embedding, so that an installed boincpack needs no checkout.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

const SOURCE: [&str; 10] = [
    "Cargo.toml",
    "Cargo.lock",
    "crates/agreement",
    "crates/boinc",
    "crates/failures",
    "crates/launcher",
    "crates/pack",
    "crates/server",
    "crates/support",
    "crates/target",
];

fn main() {
    let root = fs::canonicalize("../..").expect("this crate is in its workspace");
    let mut list = String::new();
    for start in SOURCE.map(|path| root.join(path)) {
        println!("cargo::rerun-if-changed={}", start.display());
        let entries = walkdir::WalkDir::new(start)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| entry.file_name() != "tests");
        for path in entries
            .map(|entry| entry.expect("the source is readable").into_path())
            .filter(|path| path.is_file())
        {
            let name = path.strip_prefix(&root).expect("it is under the root");
            let _ = writeln!(list, "({name:?}, include_str!({path:?})),");
        }
    }
    let out = env::var_os("OUT_DIR").expect("cargo sets it");
    fs::write(Path::new(&out).join("launcher_source.rs"), format!("&[{list}]"))
        .expect("OUT_DIR is writable");
}
