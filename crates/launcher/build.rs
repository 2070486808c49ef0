//! Compiles the small program with which the Linux launcher asks the driver about its card.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const SOURCE: &str = "src/sys/linux/card_probe.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let probe = out.join("card-probe");
    let library = out.join("libdl.so.2");
    let names = out.join("names.c");
    if !env::var("TARGET").is_ok_and(|target| target.starts_with("x86_64-unknown-linux")) {
        // No host runs such a launcher: only its unpacking is used, by the builder.
        return fs::write(probe, "").expect("OUT_DIR is writable");
    }
    // Linking against these bare names keeps the builder's glibc out of the program.
    fs::write(&names, "void dlopen(void) {} void dlsym(void) {}").expect("OUT_DIR is writable");
    let run = |flags: &str, inputs: &[&PathBuf], output: &PathBuf| {
        let mut cc = Command::new(env::var_os("CC").unwrap_or("cc".into()));
        let status = cc
            .args(["-nostdlib", "-fPIC", "-Os"])
            .args(flags.split(' '))
            .args(inputs)
            .arg("-o")
            .arg(output)
            .status();
        assert!(status.is_ok_and(|status| status.success()), "{cc:?} failed");
    };
    run("-shared -Wl,-soname,libdl.so.2", &[&names], &library);
    let flags = "-pie -s -fno-ident -fno-stack-protector -Wl,--build-id=none,--hash-style=both";
    run(flags, &[&SOURCE.into(), &library], &probe);
}
