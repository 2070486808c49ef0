//! Compiles the stub driver, so that `try` needs no compiler.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const SOURCE: &str = "src/stub_driver.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let library = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("libcuda.so");
    if !env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        return fs::write(library, "").expect("OUT_DIR is writable");
    }
    // The client module writes the real numbers over these letters.
    let blank = i32::from_ne_bytes(*b"card");
    let mut cc = Command::new(env::var_os("CC").unwrap_or("cc".into()));
    cc.args(["-shared", "-fPIC", "-nostdlib", "-fno-stack-protector", "-s", SOURCE, "-o"])
        .arg(library);
    cc.args(
        ["MAJOR", "MINOR", "CUDA_VERSION", "MEMORY_MIB"].map(|name| format!("-D{name}={blank}")),
    );
    assert!(cc.status().is_ok_and(|status| status.success()), "{cc:?} failed");
}
