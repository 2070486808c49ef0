//! A library with only the GPU code that some cards can run, and the proof that they lose nothing.
//!
//! A container stays where it is. In a standard section, its kept entries move to its front, and
//! zeros fill the rest. In an embedded one nothing moves, and zeros stand for a payload that goes.
//! A bare frame that goes is left as one that decodes to zeros, as we cannot see when it is read.

use std::collections::BTreeSet;
use std::io::{self, SeekFrom};

use boincpack_support::files::ReadSeek;
use boincpack_target::{CardRange, ComputeCapability};

use crate::fatbin::{
    self, Architecture, CONTAINER_HEADER, CONTAINER_START, Code, CodeEntry, Container, generation,
};
use crate::layout::{LayoutBuilder, LayoutPiece, read_range};

/// Stands for every card yet to come.
const NEWEST: Architecture = 199;
const LARGEST_PLACEHOLDER: u64 = 4096;

/// A stretch that must be equal in both files.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SameBytes {
    in_original: u64,
    in_split: u64,
    len: u64,
}

impl SameBytes {
    fn in_place(start: u64, end: u64) -> Self {
        Self { in_original: start, in_split: start, len: end - start }
    }
}

/// NVIDIA skipped the fourth generation.
fn architectures(cards: CardRange) -> impl Iterator<Item = Architecture> {
    let highest = cards.highest.map_or(NEWEST, ComputeCapability::architecture);
    (cards.lowest.architecture()..=highest).filter(|card| generation(*card) != 4)
}

fn understood(containers: &[Container]) -> impl Iterator<Item = &Container> {
    containers.iter().filter(|container| container.is_understood)
}

fn kept_entries(cards: CardRange, container: &Container) -> Vec<&CodeEntry> {
    let mut kept = Vec::from_iter(architectures(cards).flat_map(|card| container.needed_by(card)));
    kept.sort_by_key(|entry| entry.range.start);
    kept.dedup_by_key(|entry| entry.range.start);
    kept
}

/// The bytes of GPU code that these cards do not need.
pub fn unneeded(cards: CardRange, containers: &[Container]) -> u64 {
    let unneeded = |container: &Container| {
        let kept: u64 = kept_entries(cards, container).into_iter().map(CodeEntry::size).sum();
        container.entries.iter().map(CodeEntry::size).sum::<u64>() - kept
    };
    understood(containers).map(unneeded).sum()
}

/// Whether two groups of cards need exactly the same entries.
pub fn need_the_same(first: CardRange, second: CardRange, containers: &[Container]) -> bool {
    understood(containers)
        .all(|container| kept_entries(first, container) == kept_entries(second, container))
}

/// The file for these cards, in order. A container that is not understood stays whole.
///
/// Every group's layout is cut at the same places, so that groups can share what they both keep.
pub fn layout(
    cards: CardRange,
    file: &mut dyn ReadSeek,
    containers: &[Container],
) -> io::Result<Vec<LayoutPiece>> {
    let is_foreign = |entry: &&CodeEntry| {
        entry.code == Code::Cubin
            && entry.size() <= LARGEST_PLACEHOLDER
            && !architectures(cards).any(|card| entry.runs_on(card))
    };
    let standard = understood(containers).filter(|container| !container.is_embedded);
    let foreign = standard.flat_map(|container| &container.entries).filter(is_foreign);
    let smallest = foreign.min_by_key(|entry| entry.size());
    let placeholder = smallest.map(|entry| read_range(file, &entry.range)).transpose()?;

    let mut layout = LayoutBuilder::default();
    for container in understood(containers) {
        let kept = kept_entries(cards, container);
        if container.is_embedded {
            hollow_out(&mut layout, container, &kept);
            continue;
        }
        let mut pieces =
            Vec::from_iter(kept.iter().map(|entry| LayoutPiece::Original(entry.range.clone())));
        // A driver must take a container that has nothing for the card, but only a recent
        // one is known to take an empty one. So one small entry stays, the library's if not its own.
        if pieces.is_empty() {
            let smallest = container.entries.iter().min_by_key(|entry| entry.size());
            pieces.extend(smallest.map(|own| match &placeholder {
                Some(bytes) if own.size() > LARGEST_PLACEHOLDER => {
                    LayoutPiece::Literal(bytes.clone())
                }
                _ => LayoutPiece::Original(own.range.clone()),
            }));
        }
        refill(&mut layout, container, pieces);
    }
    Ok(layout.finish(file.seek(SeekFrom::End(0))?))
}

/// Gives a container these entries and a header that says so, and zeros after them.
fn refill(layout: &mut LayoutBuilder, container: &Container, entries: Vec<LayoutPiece>) {
    let used: u64 = entries.iter().map(LayoutPiece::size).sum();
    let header = LayoutPiece::Literal([CONTAINER_START, used.to_le_bytes()].concat());
    let rest = LayoutPiece::Zeros(container.size() - CONTAINER_HEADER - used);
    layout.replace(container.range.clone(), [header].into_iter().chain(entries).chain([rest]));
}

/// Leaves every header and size as it is, and only the payloads of `kept`.
fn hollow_out(layout: &mut LayoutBuilder, container: &Container, kept: &[&CodeEntry]) {
    for entry in &container.entries {
        let payload = entry.payload_start..entry.range.end;
        match kept.contains(&entry) {
            true => layout.replace(payload.clone(), [LayoutPiece::Original(payload)]),
            false => {
                let filler = container.bare.as_ref().and_then(|bare| bare.filler(entry.size()));
                layout.replace(
                    payload.clone(),
                    filler.unwrap_or(vec![LayoutPiece::Zeros(payload.end - payload.start)]),
                );
            }
        }
    }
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
    let mut pairs = BTreeSet::new();
    let mut position = 0;
    for (old, new) in before.iter().zip(&after).filter(|(old, _)| old.is_understood) {
        if old.is_embedded {
            let runs = |entry: &CodeEntry| architectures(cards).any(|card| entry.runs_on(card));
            for foreign in new.entries.iter().filter(|entry| !runs(entry)) {
                if let Some(bare) = &old.bare
                    && (new.range != old.range || !bare.is_size_of(split, &new.range)?)
                {
                    return Ok(Some(format!(
                        "the frame at {} does not decode to its size",
                        old.range.start
                    )));
                }
                pairs.insert(SameBytes::in_place(position, foreign.payload_start));
                position = foreign.range.end;
            }
            continue;
        }
        pairs.insert(SameBytes::in_place(position, old.range.start));
        position = old.range.end;
        for card in architectures(cards) {
            let [was, is] = [old, new].map(|container| container.needed_by(card));
            if !was.iter().map(|entry| entry.size()).eq(is.iter().map(|entry| entry.size())) {
                return Ok(Some(format!(
                    "sm_{card} gets other code from the container at {}",
                    old.range.start
                )));
            }
            pairs.extend(was.iter().zip(is).map(|(was, is)| SameBytes {
                in_original: was.range.start,
                in_split: is.range.start,
                len: is.size(),
            }));
        }
    }
    pairs.insert(SameBytes::in_place(position, end));
    for SameBytes { in_original: was, in_split: is, len } in pairs {
        for done in (0..len).step_by(1 << 20) {
            let range = |start: u64| start + done..start + len.min(done + (1 << 20));
            if read_range(original, &range(was))? != read_range(split, &range(is))? {
                return Ok(Some(format!("the bytes from {was} on differ")));
            }
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;
    use crate::layout::applied;
    use crate::sample::{bare_cubin, fat_binary, library_with_data};

    const EMBEDDED: [&str; 5] = ["sm_70", "sm_75", "sm_100a", "compute_50", "lto_80"];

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
        let standard = [
            general,
            fat_binary(&["sm_80"], 8000),
            unknown,
            fat_binary(&["sm_35", "compute_35"], 8),
        ];
        library_with_data(&standard.concat(), &fat_binary(&EMBEDDED, 32))
    }

    fn containers(file: &[u8]) -> Vec<Container> {
        fatbin::read(Cursor::new(file)).unwrap()
    }

    fn split(file: &[u8], cards: CardRange) -> Vec<u8> {
        applied(file, layout(cards, &mut Cursor::new(file), &containers(file)).unwrap())
    }

    fn difference(split: &[u8], cards: CardRange) -> Option<String> {
        let mut original = Cursor::new(library());
        let before = containers(&library());
        super::difference(cards, &mut original, &before, &mut Cursor::new(split)).unwrap()
    }

    /// The entries of each container. One whose payload is gone stands in brackets.
    fn listed(file: &[u8]) -> String {
        let name = |entry: &CodeEntry| match file[entry.payload_start as usize] {
            0 => format!("({entry})"),
            _ => entry.to_string(),
        };
        let names = containers(file)
            .into_iter()
            .map(|container| Vec::from_iter(container.entries.iter().map(name)).join(" "));
        Vec::from_iter(names).join(" | ")
    }

    #[test]
    fn each_container_keeps_what_its_cards_need() {
        for (cards, expected) in [
            (
                turing(),
                "sm_75 | sm_35 | unknown_60 sm_75 | compute_35 | sm_70 sm_75 (sm_100a) compute_50 (lto_80)",
            ),
            (
                CardRange::of_architectures(80, Some(89)),
                "sm_80 sm_86 | sm_80 | unknown_60 sm_75 | compute_35 | (sm_70) (sm_75) (sm_100a) compute_50 lto_80",
            ),
            (
                CardRange::of_architectures(90, None),
                "compute_80 | sm_35 | unknown_60 sm_75 | compute_35 | (sm_70) (sm_75) sm_100a compute_50 lto_80",
            ),
        ] {
            let file = split(&library(), cards);
            assert_eq!(listed(&file), expected);
            assert_eq!(difference(&file, cards), None);
        }
    }

    #[test]
    fn the_proof_sees_another_card_and_any_changed_byte() {
        let file = split(&library(), turing());
        assert!(
            difference(&file, CardRange::of_architectures(70, Some(79))).unwrap().contains("sm_70")
        );
        let embedded = containers(&file).pop().unwrap().entries;
        let kept_payload = embedded[0].payload_start;
        let hollow_header = embedded[2].range.start + 60;
        for place in [600, 1024 + 16 + 64, kept_payload, hollow_header] {
            let mut damaged = file.clone();
            damaged[place as usize] ^= 1;
            assert!(difference(&damaged, turing()).unwrap().contains("differ"));
        }
    }

    #[test]
    fn a_bare_cubin_for_other_cards_becomes_a_frame_of_its_length_and_size() {
        let [old, own, new] = [70, 75, 120].map(|architecture| bare_cubin(architecture, 20_000));
        let other = zstd::bulk::compress(&[&b"no cubin"[..], &new].concat(), 1).unwrap();
        let data = [&old[..], b"\x28\xb5\x2f\xfd by chance", &own, &other, &new].concat();
        let original = library_with_data(&[], &data);
        let before = containers(&original);
        assert_eq!(
            Vec::from_iter(before.iter().map(|found| found.entries[0].architecture)),
            [70, 75, 120]
        );
        let mut file = split(&original, turing());
        let last = before[2].range.start as usize;
        assert!(file[..last] == original[..last] && file.len() == original.len());
        let cubin = zstd::decode_all(&file[last..]).unwrap();
        assert!(cubin.len() == 40_000 && cubin[64..].iter().all(|byte| *byte == 0));
        let difference = |file: &[u8], cards| {
            super::difference(cards, &mut Cursor::new(&original), &before, &mut Cursor::new(file))
                .unwrap()
        };
        assert_eq!(difference(&file, turing()), None);
        assert!(difference(&file, CardRange::of_architectures(75, None)).is_some());
        // The size of its last block.
        let place = file.len() - 3;
        file[place] ^= 1;
        assert!(difference(&file, turing()).unwrap().contains("does not decode"));
    }
}
