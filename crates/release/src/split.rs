//! Storing each byte of a GPU library once, for the groups of cards that need it.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, bail};
use boincpack_binaries::fatbin::Container;
use boincpack_binaries::split::{Cards, Piece};
use boincpack_checks::gpu::Library;
use boincpack_checks::{Finding, Kind};
use boincpack_environment::Tree;
use boincpack_pack::TreePath;
use boincpack_pack::write::{Content, Input, InputFile, Joined, PackInput, Segment};
use rayon::prelude::*;

/// Packages with less GPU code than this, or beyond this many, share packs, to fit BOINC's limit on files.
const LARGE_PACKAGE: u64 = 8 << 20;
const MOST_PACKAGES_APART: usize = 12;

/// A set of groups, a bit for each.
pub type Groups = u32;

/// A tree's GPU libraries.
#[derive(Default)]
pub struct Split {
    libraries: BTreeMap<TreePath, SplitLibrary>,
}

struct SplitLibrary {
    package: String,
    /// Its bytes, by the groups that need them.
    parts: BTreeMap<Groups, InputFile>,
    /// The file that each group installs.
    installed: Vec<Input>,
    findings: Vec<Finding>,
}

impl Split {
    /// `root` is how the paths of this tree's `libraries` start.
    pub fn of(tree: &Tree, root: &str, libraries: &[Library], groups: &[Cards]) -> Result<Self> {
        let split = libraries.par_iter().with_max_len(1).filter(|_| !groups.is_empty()).filter_map(
            |library| {
                let (path, node) = tree.nodes.get_key_value(library.path.strip_prefix(root)?)?;
                let Input::File(file) = &node.input else { return None };
                let split = SplitLibrary::of(
                    &node.owner.name,
                    file,
                    &library.path,
                    &library.containers,
                    groups,
                );
                Some(
                    split
                        .with_context(|| format!("cannot split {path}"))
                        .map(|split| (path.clone(), split)),
                )
            },
        );
        Ok(Self { libraries: split.collect::<Result<_>>()? })
    }

    pub fn holds(&self, path: &TreePath) -> bool {
        self.libraries.contains_key(path)
    }

    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        self.libraries.values().flat_map(|library| library.findings.iter().cloned())
    }

    /// For each package: a pack of bytes for each set of groups, and a pack of file lists for each group.
    pub fn packs(&self) -> impl Iterator<Item = (Groups, PackInput<'_>)> {
        let mut packs: BTreeMap<(&str, bool, Groups), PackInput> = BTreeMap::new();
        let mut sizes: BTreeMap<&str, u64> = BTreeMap::new();
        for library in self.libraries.values() {
            *sizes.entry(&library.package).or_default() +=
                library.parts.values().map(|part| part.content.size()).sum::<u64>();
        }
        let mut largest: Vec<&str> =
            sizes.keys().copied().filter(|package| sizes[package] >= LARGE_PACKAGE).collect();
        largest.sort_by_key(|package| std::cmp::Reverse(sizes[package]));
        largest.truncate(MOST_PACKAGES_APART);
        for (path, library) in &self.libraries {
            let home =
                if largest.contains(&library.package.as_str()) { &library.package } else { "" };
            for (groups, part) in &library.parts {
                packs.entry((home, false, *groups)).or_default().loose.push((path, part));
            }
            for (group, file) in library.installed.iter().enumerate() {
                packs.entry((home, true, 1 << group)).or_default().entries.push((path, file));
            }
        }
        packs.into_iter().map(|((_, _, groups), pack)| (groups, pack))
    }
}

impl SplitLibrary {
    fn of(
        package: &str,
        file: &InputFile,
        path: &str,
        containers: &[Container],
        groups: &[Cards],
    ) -> Result<Self> {
        file.content.check()?;
        let containers = splittable(file, containers);
        let layouts =
            groups.iter().map(|cards| cards.layout(&mut file.content.open()?, &containers));
        let layouts = layouts.collect::<Result<Vec<Vec<Piece>>, _>>()?;

        let mut needs: BTreeMap<(u64, u64), Groups> = BTreeMap::new();
        for (group, layout) in layouts.iter().enumerate() {
            for piece in layout {
                if let Piece::Original(range) = piece {
                    *needs.entry((range.start, range.end)).or_default() |= 1 << group;
                }
            }
        }
        // Each part's ranges, and each range's part and offset in it.
        let (mut ranges, mut homes) =
            (BTreeMap::<Groups, (u64, Vec<Range<u64>>)>::new(), BTreeMap::new());
        for ((start, end), groups) in needs {
            let (size, part) = ranges.entry(groups).or_default();
            homes.insert(start, (groups, *size));
            part.push(start..end);
            *size += end - start;
        }
        let parts =
            ranges.par_iter().map(|(groups, (_, ranges))| Ok((*groups, part(file, ranges)?)));
        let parts: BTreeMap<Groups, InputFile> = parts.collect::<Result<_>>()?;
        let stored = Vec::from_iter(parts.values())
            .into_par_iter()
            .map(InputFile::stored_extents)
            .collect::<Result<Vec<_>, _>>()?;

        let installed =
            layouts.into_par_iter().zip(groups).with_max_len(1).map(|(layout, cards)| {
                let segments = layout.into_iter().map(|piece| match piece {
                    Piece::Literal(bytes) => Segment::Literal(bytes),
                    Piece::Zeros(len) => Segment::Zeros(len),
                    Piece::Original(range) => {
                        let (groups, offset) = homes[&range.start];
                        Segment::Source {
                            index: parts.range(..groups).count(),
                            offset,
                            len: range.end - range.start,
                        }
                    }
                });
                let joined = Joined::new(
                    parts.values().map(|part| part.content.clone()).collect(),
                    segments.collect(),
                );
                let (extents, content) =
                    (Some(joined.extents(&stored)), Content::of_joined(joined)?);
                let (mut whole, mut split) = (file.content.open()?, content.open()?);
                // This is no finding, so that no waiver can let it pass.
                if let Some(difference) = cards.difference(&mut whole, &containers, &mut split)? {
                    bail!("once it is split, {difference}; set [pack] split_gpu_code = false");
                }
                drop(split);
                let host_edits = match file.host_edits.clone() {
                    Some((edits, _)) => Some((edits.clone(), content.edited(edits)?.sha256)),
                    None => None,
                };
                Ok(Input::File(InputFile { content, extents, host_edits, ..file.clone() }))
            });
        let installed: Vec<Input> = installed.collect::<Result<_>>()?;

        let whole = containers.iter().filter(|container| !container.is_understood).count();
        let cause = format!(
            "{whole} of its {} containers are not fully understood, and stay whole",
            containers.len()
        );
        let left = (whole > 0).then(|| Kind::GpuSplit.warning(path, cause, "none is needed"));
        Ok(Self {
            package: package.to_owned(),
            parts,
            installed,
            findings: left.into_iter().collect(),
        })
    }
}

/// A container in which the host writes its install folder has to stay as it is.
fn splittable(file: &InputFile, containers: &[Container]) -> Vec<Container> {
    let sites = || file.relocations.iter().flat_map(|relocations| &relocations.sites);
    let judged = containers.iter().map(|container| Container {
        is_understood: container.is_understood
            && !sites().any(|site| container.range.contains(&site.offset)),
        ..container.clone()
    });
    judged.collect()
}

/// These ranges of `file`, one after another.
fn part(file: &InputFile, ranges: &[Range<u64>]) -> Result<InputFile> {
    let (mut segments, mut code, mut size) = (Vec::new(), Vec::new(), 0);
    for range in ranges {
        let within =
            file.code.iter().filter(|code| range.start <= code.start && code.end <= range.end);
        code.extend(
            within.map(|code| size + code.start - range.start..size + code.end - range.start),
        );
        segments.push(Segment::Source {
            index: 0,
            offset: range.start,
            len: range.end - range.start,
        });
        size += range.end - range.start;
    }
    let content = Content::of_joined(Joined::new(vec![file.content.clone()], segments))?;
    Ok(InputFile { code, ..InputFile::plain(content, false) })
}

#[cfg(test)]
mod tests {
    use boincpack_binaries::fatbin;
    use boincpack_binaries::sample::{fat_binary, library_of};

    use super::*;

    #[test]
    fn a_split_that_gives_a_card_other_code_is_an_error_and_no_finding() {
        let bytes = library_of(&fat_binary(&["sm_35", "sm_75"], 5000));
        let file = InputFile::plain(Content::of_bytes(&bytes), false);
        let turing = [Cards { lowest: 75, highest: Some(75) }];
        let split = |containers: &[Container]| {
            SplitLibrary::of("p", &file, "gpu", containers, &turing).map(drop)
        };
        let mut containers = fatbin::read(std::io::Cursor::new(&bytes)).unwrap();
        split(&containers).unwrap();
        // As if the two entries had been misread.
        containers[0].entries[0].architecture = 75;
        containers[0].entries[1].architecture = 35;
        assert!(split(&containers).unwrap_err().to_string().contains("once it is split"));
    }
}
