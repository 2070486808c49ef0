//! Storing each byte of a file once, for the groups of cards that need it, and no hole at all.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use boincpack_binaries::layout::LayoutPiece;
use boincpack_pack::Extent;
use boincpack_tree::{Content, Edit, GroupSet, HostEdit, Segment, TreeFile, overlaps};
use rayon::prelude::*;

/// A shorter hole may free no block of a disk, and costs a host one more write.
const SHORTEST_HOLE: u64 = 8 << 10;

/// A file's bytes, sorted by the groups that need them.
pub struct Parts {
    pub files: BTreeMap<GroupSet, TreeFile>,
    /// The extents in which packs will store each part, in the order of `files`.
    stored: Vec<Vec<Extent>>,
    /// Where each range of the original has gone, by its start.
    moved: BTreeMap<u64, Segment>,
}

impl Parts {
    /// `layouts` has what each group keeps of `original`.
    pub fn of(original: &TreeFile, layouts: &[Vec<LayoutPiece>]) -> Result<Self> {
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
    pub fn put_together(&self, original: &TreeFile, layout: Vec<LayoutPiece>) -> Result<TreeFile> {
        let segments = layout.into_iter().map(|piece| match piece {
            LayoutPiece::Original(range) => self.moved[&range.start].clone(),
            LayoutPiece::Literal(bytes) => Segment::Literal(bytes),
            LayoutPiece::Zeros(len) => Segment::Zeros(len),
        });
        let edit = Edit(segments.collect()).joined();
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
    let edit = Edit(ranges.iter().cloned().map(Segment::kept).collect()).joined();
    let content = Content::edited(std::slice::from_ref(&file.content), edit)?;
    Ok(TreeFile { code, ..TreeFile::plain(content, false) })
}

/// `layout`, less the holes that earlier edits have left in `file`.
pub fn around_holes(file: &TreeFile, layout: Vec<LayoutPiece>) -> Vec<LayoutPiece> {
    let mut holes = file.content.holes();
    holes.retain(|hole| hole.end - hole.start >= SHORTEST_HOLE);
    let mut pieces = Vec::new();
    for piece in layout {
        let LayoutPiece::Original(range) = piece else {
            pieces.push(piece);
            continue;
        };
        let mut position = range.start;
        for hole in overlaps(&holes, &range) {
            pieces.push(LayoutPiece::Original(position..hole.start));
            pieces.push(LayoutPiece::Zeros(hole.end - hole.start));
            position = hole.end;
        }
        pieces.push(LayoutPiece::Original(position..range.end));
    }
    pieces.retain(|piece| piece.size() > 0);
    pieces
}
