//! The builder, on made-up packages.

mod adopting;
mod agreeing;
mod assembling;
mod bare_host;
mod benchmarking;
mod building;
mod checking;
mod compilers;
mod conflicts;
mod cuda;
mod data;
mod describing;
mod downloading;
mod editing;
mod emitting;
mod faults;
pub mod floors;
mod formats;
mod hosts;
pub mod indexes;
mod interrupting;
mod keeping;
mod loading;
mod locking;
mod merging;
mod networks;
mod odd_input;
mod packing;
mod patching;
mod recipes;
mod rehearsing;
mod reporting;
mod resuming;
mod reusing;
mod secrets;
mod shell;
mod signing;
mod sources;
mod stubs;
mod tampering;
mod trusting;

use crate::support::Sandbox;
use crate::support::channel::Package;

const LINUX: &str = r#"["linux-cuda113"]"#;
const WINDOWS: &str = r#"["windows-cuda113"]"#;

/// A recipe whose environment is a folder with one program in it.
pub fn ready_folder(platforms: &str) -> Sandbox {
    let sandbox = Sandbox::with_own_cache();
    sandbox.recipe(platforms, "from = \"env\"", "tool");
    sandbox.write("r/env/bin/tool", "#!/bin/sh\necho hello\n");
    sandbox.write("r/env/tool.exe", "MZ");
    sandbox
}

/// A recipe of `packages` from a local channel, and one more that holds its program.
fn with_packages(platforms: &str, names: &str, packages: Vec<Package>) -> Sandbox {
    let sandbox = Sandbox::with_own_cache();
    sandbox.recipe(
        platforms,
        &format!("channels = [\"./channel\"]\nconda = [\"tool\", {names}]"),
        "tool",
    );
    let linux = Package::new("linux-64", "tool", "1").file("bin/tool", "#!/bin/sh\n");
    for package in packages
        .into_iter()
        .chain([linux, Package::new("win-64", "tool", "1").file("tool.exe", "MZ")])
    {
        package.publish(&sandbox.path("r/channel"));
    }
    sandbox
}

/// Releases the recipe, and unpacks its first cell into `to`.
fn release_and_unpack(sandbox: &Sandbox, to: &str) {
    sandbox.ok("release r --quick");
    sandbox.ok(&format!("unpack {} --to {to}", sandbox.cell("dist", 0)));
}
