//! Storing each byte of a file once, for the groups of cards that need it, and no hole at all.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result};
use boincpack_binaries::layout::LayoutPiece;
use boincpack_cache::Cache;
use boincpack_pack::{Digest, Extent};
use boincpack_tree::{
    Content, Edit, GroupSet, HostEdit, Item, Segment, SplitFile, TreeFile, overlaps,
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// A shorter hole may free no block of a disk, and costs a host one more write.
const SHORTEST_HOLE: u64 = 8 << 10;

/// How a file is taken apart, and put together again for each group. Making it reads no byte.
#[derive(Serialize)]
struct Division<'a> {
    original: &'a TreeFile,
    parts: Vec<Part>,
    /// For each group, an edit whose sources are the parts.
    installed: Vec<Edit>,
}

/// The bytes of a file that the same groups need.
#[derive(Serialize)]
struct Part {
    #[serde(skip)]
    groups: GroupSet,
    /// Its one source is the original.
    edit: Edit,
    code: Vec<Range<u64>>,
}

/// All that only reading a [`Division`]'s bytes can tell, in its order.
#[derive(Serialize, Deserialize)]
struct Hashes {
    parts: Vec<Digest>,
    /// The extents in which packs will store each part.
    stored: Vec<Vec<Extent>>,
    installed: Vec<InstalledHashes>,
}

#[derive(Serialize, Deserialize)]
struct InstalledHashes {
    content: Digest,
    after_host_edits: Option<Digest>,
}

/// Divides `original` into parts. `layouts` has what each group keeps of it. `judge` is given each
/// group's number and file, unless the same files have passed for the same `purpose` before.
pub fn divide(
    cache: &Cache,
    original: &TreeFile,
    layouts: Vec<Vec<LayoutPiece>>,
    purpose: impl Serialize,
    judge: impl Fn(usize, &Content) -> Result<()> + Sync,
) -> Result<SplitFile> {
    let division = Division::new(original, layouts);
    let hashes = cache.remembered(&(purpose, &division), || division.read(&judge))?;
    Ok(division.into_files(hashes))
}

impl<'a> Division<'a> {
    fn new(original: &'a TreeFile, layouts: Vec<Vec<LayoutPiece>>) -> Self {
        let ranges = ranges_by_groups(&layouts);
        // Where each range of the original goes, by its start.
        let mut moved = BTreeMap::new();
        for (source, ranges) in ranges.values().enumerate() {
            let mut offset = 0;
            for range in ranges {
                let end = offset + (range.end - range.start);
                moved.insert(range.start, Segment::Kept { source, range: offset..end });
                offset = end;
            }
        }
        let edit_of = |layout: Vec<LayoutPiece>| {
            let segments = layout.into_iter().map(|piece| match piece {
                LayoutPiece::Original(range) => moved[&range.start].clone(),
                LayoutPiece::Literal(bytes) => Segment::Literal(bytes),
                LayoutPiece::Zeros(len) => Segment::Zeros(len),
            });
            Edit(segments.collect()).joined()
        };
        let parts = ranges.iter().map(|(groups, ranges)| Part::of(original, *groups, ranges));
        Self {
            original,
            parts: parts.collect(),
            installed: layouts.into_iter().map(edit_of).collect(),
        }
    }

    fn read(&self, judge: &(impl Fn(usize, &Content) -> Result<()> + Sync)) -> Result<Hashes> {
        // The results get hashes of their own, behind which damage to the original would hide.
        self.original.content.check()?;
        let original = std::slice::from_ref(&self.original.content);
        let read_part = |part: &Part| {
            let file = part.file(Content::edited(original, part.edit.clone())?);
            Ok((file.stored_extents()?, file.content))
        };
        let (stored, parts): (Vec<Vec<Extent>>, Vec<Content>) =
            self.parts.par_iter().with_max_len(1).map(read_part).collect::<Result<_>>()?;
        let read_installed = |(group, edit): (usize, &Edit)| {
            // Read through the very extents that ship, so that `verify` need check only the blobs.
            let as_on_host = Edit::of_extents(&edit.extents(&stored), &stored);
            let content = Content::edited(&parts, as_on_host.context("a part has gone")?)?;
            judge(group, &content)?;
            let after_host_edits =
                self.original.host_edits.as_ref().map(|HostEdit { edit, .. }| {
                    Content::edited(std::slice::from_ref(&content), edit.clone())
                });
            let after_host_edits = after_host_edits.transpose()?.map(|edited| edited.sha256);
            Ok(InstalledHashes { content: content.sha256, after_host_edits })
        };
        let installed = self.installed.par_iter().enumerate().with_max_len(1);
        let installed = installed.map(read_installed).collect::<Result<_>>()?;
        Ok(Hashes { parts: parts.iter().map(|part| part.sha256).collect(), stored, installed })
    }

    fn into_files(self, hashes: Hashes) -> SplitFile {
        let original = self.original;
        let parts = self.parts.iter().zip(hashes.parts).map(|(part, sha256)| {
            let sources = std::slice::from_ref(&original.content);
            (part.groups, part.file(Content::edited_before(sources, part.edit.clone(), sha256)))
        });
        let parts = BTreeMap::from_iter(parts);
        let sources = Vec::from_iter(parts.values().map(|part| part.content.clone()));
        let installed = self.installed.into_iter().zip(hashes.installed).map(|(edit, hashed)| {
            let host_edits = original.host_edits.clone().zip(hashed.after_host_edits);
            Item::File(TreeFile {
                extents: Some(edit.extents(&hashes.stored)),
                content: Content::edited_before(&sources, edit, hashed.content),
                host_edits: host_edits.map(|(earlier, sha256)| HostEdit { sha256, ..earlier }),
                ..original.clone()
            })
        });
        SplitFile { installed: installed.collect(), parts }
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

impl Part {
    /// These ranges of `file`, one after another.
    fn of(file: &TreeFile, groups: GroupSet, ranges: &[Range<u64>]) -> Self {
        let mut code = Vec::new();
        let mut size = 0;
        for range in ranges {
            let in_part = |offset: u64| size + offset - range.start;
            let within =
                file.code.iter().filter(|code| range.start <= code.start && code.end <= range.end);
            code.extend(within.map(|code| in_part(code.start)..in_part(code.end)));
            size += range.end - range.start;
        }
        let edit = Edit(ranges.iter().cloned().map(Segment::kept).collect()).joined();
        Self { groups, edit, code }
    }

    fn file(&self, content: Content) -> TreeFile {
        TreeFile { code: self.code.clone(), ..TreeFile::plain(content, false) }
    }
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
