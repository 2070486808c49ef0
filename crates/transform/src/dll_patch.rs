//! Making the GPU code in CUDA DLLs read-only, so that it stops using up Windows' page file.

use std::io;

use anyhow::{Context, Result};
use boincpack_binaries::cuda_patch::{self, HeaderPatch, Patch};
use boincpack_model::{PatchDlls, Patched};
use boincpack_tree::{Content, Edit, Item, Node};

use crate::editing::{Editor, edited, left_to_host};

pub fn apply(editor: &mut Editor, when: PatchDlls) -> Result<Vec<Patched>> {
    let Editor { cache, root, analysis, .. } = *editor;
    let mut patched = Vec::new();
    for (path, binary) in &analysis.binaries {
        if when == PatchDlls::Off || path.root != root || !cuda_patch::is_candidate(path.name()) {
            continue;
        }
        let (Some(headers), Some(Node { owner, item: Item::File(file) })) =
            (binary.dll_patch.clone().transpose(), editor.tree.nodes.get_mut(path.inside.as_str()))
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
        patched.push(Patched { path: path.to_short_string(), original_sha256, patched_sha256 });
    }
    Ok(patched)
}

pub fn edit_for(headers: HeaderPatch, original: &Content) -> io::Result<Edit> {
    let Patch { writes, len } = headers.with_checksum(original.open()?)?;
    Ok(Edit::overwriting(writes, len))
}
