//! A library with only the GPU code that some cards can run, and the proof that they lose nothing.
//!
//! A container stays where it is. Its kept entries move to its front, and zeros fill the rest.

use std::collections::BTreeSet;
use std::io::{self, SeekFrom};
use std::ops::Range;

use boincpack_support::files::ReadSeek;
use boincpack_target::{CardRange, ComputeCapability};

use crate::fatbin::{
    self, Architecture, CONTAINER_HEADER, CONTAINER_START, Code, CodeEntry, Container, generation,
};

/// Stands for every card yet to come.
const NEWEST: Architecture = 199;
const LARGEST_PLACEHOLDER: u64 = 4096;

/// A stretch of a split library.
#[derive(Clone, Debug, PartialEq)]
pub enum LayoutPiece {
    /// One entry, or all that lies between two containers that are split.
    Original(Range<u64>),
    /// New bytes, such as a container's header.
    Literal(Vec<u8>),
    /// This many zeros, where entries have gone.
    Zeros(u64),
}

/// A stretch that must be equal in both files.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SameBytes {
    in_original: u64,
    in_split: u64,
    len: u64,
}

fn len(range: &Range<u64>) -> u64 {
    range.end - range.start
}

/// NVIDIA skipped the fourth generation.
fn architectures(cards: CardRange) -> impl Iterator<Item = Architecture> {
    let highest = cards.highest.map_or(NEWEST, ComputeCapability::architecture);
    (cards.lowest.architecture()..=highest).filter(|card| generation(*card) != 4)
}

fn chosen(cards: CardRange, container: &Container) -> Vec<&CodeEntry> {
    let mut chosen: Vec<&CodeEntry> =
        architectures(cards).flat_map(|card| container.choice(card)).collect();
    chosen.sort_by_key(|entry| entry.range.start);
    chosen.dedup_by_key(|entry| entry.range.start);
    chosen
}

/// The bytes of GPU code that these cards do not need.
pub fn unneeded(cards: CardRange, containers: &[Container]) -> u64 {
    let unneeded = |container: &Container| {
        len(&container.range)
            - CONTAINER_HEADER
            - chosen(cards, container).iter().map(|entry| len(&entry.range)).sum::<u64>()
    };
    containers.iter().filter(|container| container.is_understood).map(unneeded).sum()
}

/// The file for these cards, in order. A container that is not understood stays whole.
pub fn layout(
    cards: CardRange,
    file: &mut dyn ReadSeek,
    containers: &[Container],
) -> io::Result<Vec<LayoutPiece>> {
    let understood = || containers.iter().filter(|container| container.is_understood);
    let is_foreign = |entry: &&CodeEntry| {
        entry.code == Code::Cubin
            && !architectures(cards).any(|card| entry.is_machine_code_for(card))
            && len(&entry.range) <= LARGEST_PLACEHOLDER
    };
    let foreign = understood().flat_map(|container| &container.entries).filter(is_foreign);
    let placeholder = foreign
        .min_by_key(|entry| len(&entry.range))
        .map(|entry| read(file, &entry.range))
        .transpose()?;

    let (mut pieces, mut position) = (Vec::new(), 0);
    for container in understood() {
        let room = len(&container.range) - CONTAINER_HEADER;
        let mut kept: Vec<LayoutPiece> = chosen(cards, container)
            .iter()
            .map(|entry| LayoutPiece::Original(entry.range.clone()))
            .collect();
        // The driver is known to take a container that has nothing for the card, and is not
        // known to take an empty one. So one small entry stays, the library's if not its own.
        if kept.is_empty() {
            let smallest = container.entries.iter().min_by_key(|entry| len(&entry.range));
            kept.extend(smallest.map(|own| match &placeholder {
                Some(bytes) if len(&own.range) > LARGEST_PLACEHOLDER => {
                    LayoutPiece::Literal(bytes.clone())
                }
                _ => LayoutPiece::Original(own.range.clone()),
            }));
        }
        let used: u64 = kept.iter().map(LayoutPiece::size).sum();
        pieces.push(LayoutPiece::Original(position..container.range.start));
        pieces.push(LayoutPiece::Literal([CONTAINER_START, used.to_le_bytes()].concat()));
        pieces.extend(kept);
        pieces.push(LayoutPiece::Zeros(room - used));
        position = container.range.end;
    }
    pieces.push(LayoutPiece::Original(position..file.seek(SeekFrom::End(0))?));
    pieces.retain(|piece| piece.size() > 0);
    Ok(pieces)
}

/// Reads `split` afresh, and says where it would serve one of these cards otherwise than
/// `original`, whose containers are `before`.
pub fn difference(
    cards: CardRange,
    original: &mut dyn ReadSeek,
    before: &[Container],
    split: &mut dyn ReadSeek,
) -> io::Result<Option<String>> {
    let after = fatbin::read(&mut *split)?;
    let end = original.seek(SeekFrom::End(0))?;
    let starts = |containers: &[Container]| {
        Vec::from_iter(containers.iter().map(|container| container.range.start))
    };
    if split.seek(SeekFrom::End(0))? != end || starts(before) != starts(&after) {
        return Ok(Some("its length or its containers' places differ".to_owned()));
    }
    let (mut pairs, mut position) = (BTreeSet::new(), 0);
    for (old, new) in before.iter().zip(&after).filter(|(old, _)| old.is_understood) {
        pairs.insert(SameBytes {
            in_original: position,
            in_split: position,
            len: old.range.start - position,
        });
        position = old.range.end;
        for card in architectures(cards) {
            let [was, is] = [old, new]
                .map(|container| Vec::from_iter(container.choice(card).map(|entry| &entry.range)));
            if !was.iter().map(|range| len(range)).eq(is.iter().map(|range| len(range))) {
                return Ok(Some(format!(
                    "sm_{card} gets other code from the container at {}",
                    old.range.start
                )));
            }
            pairs.extend(was.iter().zip(is).map(|(was, is)| SameBytes {
                in_original: was.start,
                in_split: is.start,
                len: len(is),
            }));
        }
    }
    pairs.insert(SameBytes { in_original: position, in_split: position, len: end - position });
    for SameBytes { in_original: was, in_split: is, len } in pairs {
        for done in (0..len).step_by(1 << 20) {
            let range = |start: u64| start + done..start + len.min(done + (1 << 20));
            if read(original, &range(was))? != read(split, &range(is))? {
                return Ok(Some(format!("the bytes from {was} on differ")));
            }
        }
    }
    Ok(None)
}

impl LayoutPiece {
    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        match self {
            Self::Original(range) => len(range),
            Self::Literal(bytes) => bytes.len() as u64,
            Self::Zeros(len) => *len,
        }
    }
}

fn read(file: &mut dyn ReadSeek, range: &Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; len(range) as usize];
    file.seek(SeekFrom::Start(range.start))?;
    file.read_exact(&mut bytes).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;
    use crate::sample::{fat_binary, library_of};

    fn turing() -> CardRange {
        CardRange::of_architectures(75, Some(79))
    }

    fn library() -> Vec<u8> {
        let mut unknown = fat_binary(&["sm_60", "sm_75"], 16);
        unknown[16] = 9;
        let general = fat_binary(
            &["sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "compute_60", "compute_80"],
            64,
        );
        library_of(
            &[
                general,
                fat_binary(&["sm_80"], 8000),
                unknown,
                fat_binary(&["sm_35", "compute_35"], 8),
            ]
            .concat(),
        )
    }

    fn split(file: &[u8], cards: CardRange) -> Vec<u8> {
        let pieces =
            super::layout(cards, &mut Cursor::new(file), &fatbin::read(Cursor::new(file)).unwrap())
                .unwrap();
        let bytes = pieces.into_iter().flat_map(|piece| match piece {
            LayoutPiece::Original(range) => file[range.start as usize..range.end as usize].to_vec(),
            LayoutPiece::Literal(bytes) => bytes,
            LayoutPiece::Zeros(len) => vec![0; len as usize],
        });
        bytes.collect()
    }

    fn difference(split: &[u8], cards: CardRange) -> Option<String> {
        let before = fatbin::read(Cursor::new(library())).unwrap();
        super::difference(cards, &mut Cursor::new(library()), &before, &mut Cursor::new(split))
            .unwrap()
    }

    #[test]
    fn each_container_keeps_what_the_driver_would_choose() {
        for (cards, expected) in [
            (turing(), "sm_75 | sm_35 | other_60 sm_75 | compute_35"),
            (
                CardRange::of_architectures(80, Some(89)),
                "sm_80 sm_86 | sm_80 | other_60 sm_75 | compute_35",
            ),
            (
                CardRange::of_architectures(90, None),
                "compute_80 | sm_35 | other_60 sm_75 | compute_35",
            ),
        ] {
            let file = split(&library(), cards);
            let name = |entry: &CodeEntry| match entry.code {
                Code::Cubin => format!("sm_{}", entry.architecture),
                Code::Ptx { .. } => format!("compute_{}", entry.architecture),
                Code::Unknown => format!("other_{}", entry.architecture),
            };
            let containers = fatbin::read(Cursor::new(&file)).unwrap();
            let names = containers
                .iter()
                .map(|container| Vec::from_iter(container.entries.iter().map(name)).join(" "));
            assert_eq!(Vec::from_iter(names).join(" | "), expected);
            assert_eq!(difference(&file, cards), None);
        }
    }

    #[test]
    fn the_proof_sees_another_card_and_any_changed_byte() {
        let file = split(&library(), turing());
        assert!(
            difference(&file, CardRange::of_architectures(70, Some(79))).unwrap().contains("sm_70")
        );
        for place in [600, 1024 + 16 + 64] {
            let mut damaged = file.clone();
            damaged[place] ^= 1;
            assert!(difference(&damaged, turing()).unwrap().contains("differ"));
        }
    }
}
