//! Storing each byte of a GPU library once, for the groups of cards that need it.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, bail};
use boincpack_analysis::{Analysis, GpuLibrary};
use boincpack_binaries::fatbin::Container;
use boincpack_binaries::split::{self, LayoutPiece};
use boincpack_pack::Extent;
use boincpack_target::CardRange;
use boincpack_tree::{
    Content, Edit, GroupSet, HostEdit, Item, Node, Root, Segment, SplitFile, Tree, TreeFile,
};
use rayon::prelude::*;

pub fn apply(tree: &mut Tree, root: Root, analysis: &Analysis, groups: &[CardRange]) -> Result<()> {
    if groups.is_empty() {
        return Ok(());
    }
    let split_library = |library: &GpuLibrary| {
        let (path, Node { item, .. }) = tree.nodes.get_key_value(library.path.inside.as_str())?;
        let Item::File(file) = item else { return None };
        let split = split_file(file, &library.splittable(file), groups);
        Some(
            split
                .map(|split| (path.clone(), split))
                .with_context(|| format!("cannot split {path}")),
        )
    };
    let libraries = analysis
        .gpu_libraries
        .par_iter()
        .with_max_len(1)
        .filter(|library| library.path.root == root);
    tree.split_files = libraries.filter_map(split_library).collect::<Result<_>>()?;
    Ok(())
}

fn split_file(
    file: &TreeFile,
    containers: &[Container],
    groups: &[CardRange],
) -> Result<SplitFile> {
    file.content.check()?;
    let layouts =
        groups.iter().map(|cards| split::layout(*cards, &mut file.content.open()?, containers));
    let layouts: Vec<Vec<LayoutPiece>> = layouts.collect::<Result<_, _>>()?;
    let parts = Parts::of(file, &layouts)?;
    let installed = layouts.into_par_iter().zip(groups).with_max_len(1).map(|(layout, cards)| {
        let installed = parts.put_together(file, layout)?;
        let (mut before, mut after) = (file.content.open()?, installed.content.open()?);
        // This is no finding, so that no waiver can let it pass.
        if let Some(difference) = split::difference(*cards, &mut before, containers, &mut after)? {
            bail!("once it is split, {difference}; set [pack] split_gpu_code = false");
        }
        drop(after);
        Ok(Item::File(installed))
    });
    Ok(SplitFile { installed: installed.collect::<Result<_>>()?, parts: parts.files })
}

/// A library's bytes, sorted by the groups that need them.
struct Parts {
    files: BTreeMap<GroupSet, TreeFile>,
    /// The extents in which packs will store each part, in the order of `files`.
    stored: Vec<Vec<Extent>>,
    /// Where each range of the original has gone, by its start.
    moved: BTreeMap<u64, Segment>,
}

impl Parts {
    /// `layouts` has what each group keeps of `original`.
    fn of(original: &TreeFile, layouts: &[Vec<LayoutPiece>]) -> Result<Self> {
        let ranges = ranges_by_groups(layouts);
        let mut moved = BTreeMap::new();
        for (source, ranges) in ranges.values().enumerate() {
            let mut offset = 0;
            for range in ranges {
                let end = offset + (range.end - range.start);
                moved.insert(range.start, Segment::Kept { source, range: offset..end });
                offset = end;
            }
        }
        let files =
            ranges.par_iter().map(|(groups, ranges)| Ok((*groups, part_of(original, ranges)?)));
        let files: BTreeMap<GroupSet, TreeFile> = files.collect::<Result<_>>()?;
        let stored = Vec::from_iter(files.values()).into_par_iter().map(TreeFile::stored_extents);
        Ok(Self { stored: stored.collect::<Result<_, _>>()?, files, moved })
    }

    /// One group's file. It is read from the parts, as a host will read it.
    fn put_together(&self, original: &TreeFile, layout: Vec<LayoutPiece>) -> Result<TreeFile> {
        let segments = layout.into_iter().map(|piece| match piece {
            LayoutPiece::Original(range) => self.moved[&range.start].clone(),
            LayoutPiece::Literal(bytes) => Segment::Literal(bytes),
            LayoutPiece::Zeros(len) => Segment::Zeros(len),
        });
        let edit = Edit(segments.collect());
        let extents = Some(edit.extents(&self.stored));
        let sources = Vec::from_iter(self.files.values().map(|part| part.content.clone()));
        let content = Content::edited(&sources, edit)?;
        let host_edits = original
            .host_edits
            .clone()
            .map(|HostEdit { edit, .. }| HostEdit::new(&content, edit))
            .transpose()?;
        Ok(TreeFile { content, extents, host_edits, ..original.clone() })
    }
}

/// Each range of the original that any group keeps, in order, by the groups that keep it.
fn ranges_by_groups(layouts: &[Vec<LayoutPiece>]) -> BTreeMap<GroupSet, Vec<Range<u64>>> {
    let mut by_start: BTreeMap<u64, (Range<u64>, GroupSet)> = BTreeMap::new();
    for (group, layout) in layouts.iter().enumerate() {
        for piece in layout {
            if let LayoutPiece::Original(range) = piece {
                let (_, groups) =
                    by_start.entry(range.start).or_insert((range.clone(), GroupSet::default()));
                groups.insert(group);
            }
        }
    }
    let mut ranges: BTreeMap<GroupSet, Vec<Range<u64>>> = BTreeMap::new();
    for (range, groups) in by_start.into_values() {
        ranges.entry(groups).or_default().push(range);
    }
    ranges
}

/// These ranges of `file`, one after another.
fn part_of(file: &TreeFile, ranges: &[Range<u64>]) -> Result<TreeFile> {
    let (mut code, mut size) = (Vec::new(), 0);
    for range in ranges {
        let in_part = |offset: u64| size + offset - range.start;
        let within =
            file.code.iter().filter(|code| range.start <= code.start && code.end <= range.end);
        code.extend(within.map(|code| in_part(code.start)..in_part(code.end)));
        size += range.end - range.start;
    }
    let edit = Edit(ranges.iter().cloned().map(Segment::kept).collect());
    let content = Content::edited(std::slice::from_ref(&file.content), edit)?;
    Ok(TreeFile { code, ..TreeFile::plain(content, false) })
}

#[cfg(test)]
mod tests {
    use boincpack_binaries::fatbin;
    use boincpack_binaries::sample::{fat_binary, library_of};

    use super::*;

    #[test]
    fn a_split_that_gives_a_card_other_code_is_an_error_and_no_finding() {
        let bytes = library_of(&fat_binary(&["sm_35", "sm_75"], 5000));
        let file = TreeFile::plain(Content::of_bytes(&bytes), false);
        let turing = [CardRange::of_architectures(75, Some(75))];
        let split = |containers: &[Container]| split_file(&file, containers, &turing).map(drop);
        let mut containers = fatbin::read(std::io::Cursor::new(&bytes)).unwrap();
        split(&containers).unwrap();
        // As if the two entries had been misread.
        containers[0].entries[0].architecture = 75;
        containers[0].entries[1].architecture = 35;
        assert!(split(&containers).unwrap_err().to_string().contains("once it is split"));
    }
}
