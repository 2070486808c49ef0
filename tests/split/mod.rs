//! Split GPU code: on made-up libraries, on hosts, and on real ones beside NVIDIA's own tool.

mod cards;
mod classes;
pub mod real;

use boincpack_binaries::sample::{fat_binary, library_of};

use crate::builder::ready_folder;
use crate::support::Sandbox;

const ENTRY: usize = 300_000;

/// A recipe that splits one library of two containers.
pub fn split_recipe(platforms: &str) -> Sandbox {
    let sandbox = ready_folder(platforms);
    let names =
        ["sm_35", "sm_50", "sm_60", "sm_61", "sm_70", "sm_75", "sm_80", "sm_86", "compute_86"];
    sandbox.write(
        "r/env/gpu.dat",
        library_of(&[fat_binary(&names, ENTRY), fat_binary(&["sm_35", "compute_35"], 8)].concat()),
    );
    sandbox.add_tables("[pack]\nsplit_gpu_code = true");
    sandbox
}
