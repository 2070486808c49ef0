//! Making the GPU code in CUDA DLLs read-only, so that it stops using up Windows' page file.

use std::io;

use anyhow::{Context, Result};
use boincpack_analysis::Analysis;
use boincpack_binaries::cuda_patch::{self, HeaderPatch, Patch};
use boincpack_cache::Cache;
use boincpack_pack::Digest;
use boincpack_recipe::PatchDlls;
use boincpack_tree::{Content, Edit, Item, Node, Root, Tree};
use serde::{Deserialize, Serialize};

use crate::editing::{edited, left_to_host};

/// A DLL that was patched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Patched {
    /// Its path in the environment, or from `$APP`.
    pub path: String,
    /// Its hash as its package has it.
    pub original_sha256: Digest,
    /// Its hash once patched, before any other edit.
    pub patched_sha256: Digest,
}

pub fn apply(
    cache: &Cache,
    tree: &mut Tree,
    root: Root,
    analysis: &Analysis,
    when: PatchDlls,
) -> Result<Vec<Patched>> {
    let mut patched = Vec::new();
    for (path, binary) in &analysis.binaries {
        if when == PatchDlls::Off || path.root != root || !cuda_patch::is_candidate(path.name()) {
            continue;
        }
        let (Some(headers), Some(Node { owner, item: Item::File(file) })) =
            (binary.dll_patch.clone().transpose(), tree.nodes.get_mut(path.inside.as_str()))
        else {
            continue;
        };
        let original_sha256 = file.content.sha256;
        let edit = cache.remembered(&("DLL patch", original_sha256), || {
            file.content.check()?;
            let headers = headers.with_context(|| {
                format!("cannot patch {} of {owner}; exclude or replace it", path.inside)
            })?;
            Ok(edit_for(headers, &file.content)?)
        })?;
        let patched_sha256 = if when == PatchDlls::Host {
            file.host_edits.insert(left_to_host(cache, &file.content, edit)?).sha256
        } else {
            file.content = edited(cache, &file.content, edit)?;
            file.content.sha256
        };
        let path = if root == Root::Env { path.inside.clone() } else { path.to_string() };
        patched.push(Patched { path, original_sha256, patched_sha256 });
    }
    Ok(patched)
}

pub fn edit_for(headers: HeaderPatch, original: &Content) -> io::Result<Edit> {
    let Patch { writes, len } = headers.with_checksum(original.open()?)?;
    Ok(Edit::overwriting(writes, len))
}
