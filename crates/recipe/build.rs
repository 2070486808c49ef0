//! Lists the platform files for embedding, so that an installed boincpack needs no checkout.

use std::path::Path;
use std::{env, fs};

fn main() {
    let folder = fs::canonicalize("../../platforms").expect("this crate is in its workspace");
    println!("cargo::rerun-if-changed={}", folder.display());
    let paths =
        fs::read_dir(folder).expect("the folder is readable").flatten().map(|entry| entry.path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "toml"));
    let list: String = paths
        .map(|path| {
            format!("({:?}, include_str!({path:?})),", path.file_stem().unwrap_or_default())
        })
        .collect();
    let out = env::var_os("OUT_DIR").expect("cargo sets it");
    fs::write(Path::new(&out).join("platforms.rs"), format!("&[{list}]"))
        .expect("OUT_DIR is writable");
}
