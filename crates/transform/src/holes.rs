//! Shipping the zeros that edits have left as holes, which take no disk on a host.

use anyhow::Result;
use boincpack_binaries::layout::LayoutPiece;
use boincpack_cache::Cache;
use boincpack_tree::{Content, GroupSet, SplitFile, TreeFile};
use rayon::prelude::*;

use crate::editing::Editor;
use crate::parts::{around_holes, divide};

/// A file with fewer zeros than this stays in its package's pack, where they compress to nothing.
const LEAST_ZEROS: u64 = 1 << 20;

/// `group_count` is 0 if GPU code is not split. A file that is split has its holes already.
pub fn apply(Editor { cache, tree, .. }: &mut Editor, group_count: usize) -> Result<()> {
    let has_many_zeros = |file: &TreeFile| {
        file.content.holes().iter().map(|hole| hole.end - hole.start).sum::<u64>() >= LEAST_ZEROS
    };
    let whole = tree.files().filter(|(path, ..)| !tree.split_files.contains_key(*path));
    let sparse = Vec::from_iter(whole.filter(|(_, _, file)| has_many_zeros(file)));
    let stored = sparse
        .into_par_iter()
        .map(|(path, _, file)| Ok((path.clone(), without_zeros(cache, file, group_count.max(1))?)));
    let stored: Vec<_> = stored.collect::<Result<_>>()?;
    tree.split_files.extend(stored);
    Ok(())
}

/// The same file for every group, put together from one part.
fn without_zeros(cache: &Cache, file: &TreeFile, group_count: usize) -> Result<SplitFile> {
    let layout = around_holes(file, vec![LayoutPiece::Original(0..file.content.size())]);
    let is_unchanged = |_, installed: &Content| Ok(installed.ensure_same_as(&file.content)?);
    let SplitFile { parts, installed } = divide(cache, file, vec![layout], "holes", is_unchanged)?;
    let mut every_group = GroupSet::default();
    (0..group_count).for_each(|group| every_group.insert(group));
    Ok(SplitFile {
        installed: vec![installed[0].clone(); group_count],
        parts: parts.into_values().map(|part| (every_group, part)).collect(),
    })
}
