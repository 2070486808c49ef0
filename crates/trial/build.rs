//! Compiles the stub driver for CUDA and the stand-in for OpenCL, so that `try` needs no compiler.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    // The client module writes the real numbers over these letters.
    let blank = i32::from_ne_bytes(*b"card");
    let numbers =
        ["MAJOR", "MINOR", "CUDA_VERSION", "MEMORY_MIB"].map(|name| format!("-D{name}={blank}"));
    compile("src/stub_driver.c", "libcuda.so", &numbers);
    compile("src/opencl/stand_in_driver.c", "stand_in_driver.so", &["-fno-builtin".into()]);
}

fn compile(source: &str, name: &str, flags: &[String]) {
    println!("cargo::rerun-if-changed={source}");
    let library = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join(name);
    if !env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        return fs::write(library, "").expect("OUT_DIR is writable");
    }
    let mut cc = Command::new(env::var_os("CC").unwrap_or("cc".into()));
    cc.args(["-shared", "-fPIC", "-nostdlib", "-fno-stack-protector", "-s", source, "-o"])
        .arg(library);
    assert!(cc.args(flags).status().is_ok_and(|status| status.success()), "{cc:?} failed");
}
