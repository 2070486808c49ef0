//! What an app needs in order to compile GPU code on a host: headers, and the toolkit's place.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use boincpack_model::{Owner, Source};
use boincpack_pack::Root;
use boincpack_packages::{Exclusions, Package};
use boincpack_recipe::matcher;
use boincpack_target::Os;
use boincpack_tree::{Item, Node, Tree, tree_path};
use globset::GlobSet;

const CUDA_COMPILERS: [&str; 2] =
    ["**/{libnvrtc.so,nvrtc64_,libnvvm.so,nvvm64_}*", "**/bin/nvcc{,.exe}"];
/// A package that has one of these is a part of the toolkit, as are those named like it.
const CUDA_HEADERS: [&str; 1] = ["**/include/{cuda_runtime,cuda_fp16,vector_types}.h"];
const CUDA_PACKAGES: [&str; 4] = ["cuda", "cccl", "libcurand", "nvidia-"];
/// Triton builds a Python extension for each kernel.
const TRITON: [&str; 1] = ["**/site-packages/triton/__init__.py"];
/// Where conda's packages put the folder `include`.
const TOOLKIT_FOLDERS: [&str; 3] = ["targets/x86_64-linux", "Library", ""];

/// The paths that a compiler among `packages` will read, which no default exclusion may take.
pub fn needed_files(
    packages: &[Package],
    exclusions: &Exclusions,
    os: Os,
) -> Result<HashSet<String>> {
    let has = |package: &Package, patterns: &GlobSet| {
        package.files.keys().any(|path| patterns.is_match(path.as_str()))
    };
    let ships = |patterns: &[&str]| -> Result<bool> {
        let patterns = matcher(patterns, os)?;
        let mut paths = packages.iter().flat_map(|p| p.files.keys());
        Ok(paths
            .any(|path| patterns.is_match(path.as_str()) && !exclusions.applies_to(path.as_str())))
    };
    let mut needed = HashSet::new();
    let mut keep = |package: &Package, patterns: &GlobSet| {
        let paths = package.files.keys().filter(|path| patterns.is_match(path.as_str()));
        needed.extend(paths.map(ToString::to_string));
    };
    if ships(&CUDA_COMPILERS)? {
        let signs = matcher(CUDA_HEADERS, os)?;
        let inputs = matcher(["{,Library/}include", "**/{libcudadevrt.a,cudadevrt.lib}"], os)?;
        for package in packages {
            let is_named_so =
                CUDA_PACKAGES.iter().any(|start| package.owner.name.starts_with(start));
            if is_named_so || has(package, &signs) {
                keep(package, &inputs);
            }
        }
    }
    if ships(&TRITON)? {
        let inputs = matcher(["include/python3*"], os)?;
        packages.iter().for_each(|package| keep(package, &inputs));
    }
    Ok(needed)
}

/// Numba and others look for conda's CUDA only in an environment that has this folder.
pub fn mark_as_conda(tree: &mut Tree) -> Result<()> {
    const FOLDER: &str = "conda-meta";
    if !tree.has(FOLDER) && tree.nodes.values().any(|node| node.owner.source == Source::Conda) {
        let owner = Arc::new(Owner::new(Source::Files, FOLDER, ""));
        tree.nodes.insert(tree_path(FOLDER)?, Node { owner, item: Item::Folder });
    }
    Ok(())
}

/// Without `CUDA_PATH`, CuPy and others take whatever toolkit the host has, or find none.
pub fn variables(tree: &Tree) -> BTreeMap<String, String> {
    let mut folders = TOOLKIT_FOLDERS.iter().map(|folder| Root::Env.join(folder));
    let toolkit = folders.find(|folder| tree.has(&folder.join("include/cuda_runtime.h").inside));
    toolkit.map(|folder| ("CUDA_PATH".to_owned(), folder.to_string())).into_iter().collect()
}
