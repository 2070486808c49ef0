//! Giving some of a tree's binaries a new layout, in which all that they load stays in place.

use anyhow::{Context, Result};
use boincpack_binaries::layout::LayoutPiece;
use boincpack_cache::Cache;
use boincpack_pack::HostPath;
use boincpack_tree::{Edit, HostEdit, Item, Segment, TreeFile};
use rayon::prelude::*;

use crate::editing::{Editor, edited, left_to_host};

/// Rewrites each file for which `layout_of` gives a layout. Gives those files' paths, each with
/// the bytes that it has lost.
pub fn each_file(
    &mut Editor { cache, ref mut tree, root, .. }: &mut Editor,
    layout_of: impl Fn(&HostPath, &TreeFile) -> Result<Option<Vec<LayoutPiece>>> + Sync,
) -> Result<Vec<(HostPath, u64)>> {
    let rewrite_item = |path: HostPath, item: &mut Item| {
        let Item::File(file) = item else { return Ok(None) };
        let lost = layout_of(&path, file)?.map(|layout| rewrite(cache, file, layout)).transpose();
        let lost = lost.with_context(|| format!("cannot edit {path}"))?;
        Ok(lost.map(|lost| (path, lost)))
    };
    let nodes = tree.nodes.par_iter_mut();
    let outcomes = nodes.map(|(path, node)| rewrite_item(root.of_tree_path(path), &mut node.item));
    outcomes.filter_map(Result::transpose).collect()
}

/// Adds what these files have lost to the tally of a rule.
pub fn count(editor: &mut Editor, rule: String, rewritten: &[(HostPath, u64)]) {
    let tally = editor.excluded.entry(rule).or_default();
    tally.files += rewritten.len() as u64;
    tally.bytes += rewritten.iter().map(|(_, lost)| lost).sum::<u64>();
}

fn rewrite(cache: &Cache, file: &mut TreeFile, layout: Vec<LayoutPiece>) -> Result<u64> {
    let mut segments = Vec::new();
    let mut in_place = Vec::new();
    let mut position = 0;
    let mut zeros = 0;
    for piece in layout {
        let size = piece.size();
        segments.push(match piece {
            LayoutPiece::Original(range) => {
                in_place.extend((range.start == position).then(|| range.clone()));
                Segment::kept(range)
            }
            LayoutPiece::Literal(bytes) => Segment::Literal(bytes),
            LayoutPiece::Zeros(len) => {
                zeros += len;
                Segment::Zeros(len)
            }
        });
        position += size;
    }
    // An install folder that was named in bytes which have gone, or moved, is never read.
    if let Some(relocations) = &mut file.relocations {
        relocations.sites.retain(|site| {
            let end = site.offset + site.original.len() as u64;
            in_place.iter().any(|range| range.start <= site.offset && end <= range.end)
        });
    }
    file.relocations.take_if(|relocations| relocations.sites.is_empty());
    let lost = (file.content.size() + zeros).saturating_sub(position);
    file.content = edited(cache, &file.content, Edit(segments))?;
    if let Some(HostEdit { edit, .. }) = file.host_edits.take() {
        file.host_edits = Some(left_to_host(cache, &file.content, edit)?);
    }
    Ok(lost)
}
