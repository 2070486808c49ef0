//! Telling by samples whether a blob holds numbers that compress better as planes. That finds
//! weights in any kind of file, and tables within libraries.

use std::io;

use boincpack_pack::{Filter, Width};
use boincpack_tree::{BlobRange, Content};
use zstd::stream::raw::CParameter;

const SAMPLES: u64 = 4;
const SAMPLE_LEN: u64 = 32 << 10;
/// What the planes must save, as they cost a host some time.
const LEAST_GAIN: f64 = 0.03;
/// Finds repeats much as a release's level does, and is far quicker.
const THOROUGH_LEVEL: i32 = 9;
const LEVEL_FOR_WEIGHTS: i32 = 1;
/// Planes that keep more than this share of their size hold little that repeats.
const LEAST_SHARE_OF_WEIGHTS: f64 = 0.3;

pub struct Numbers {
    pub width: Width,
    /// Whether a search for repeats would be in vain.
    pub are_weights: bool,
}

pub fn find(content: &Content, range: BlobRange) -> io::Result<Option<Numbers>> {
    if range.filter.is_some() || range.len < SAMPLES * SAMPLE_LEN {
        return Ok(None);
    }
    let read = |number| content.read_range(range.offset + range.len / SAMPLES * number, SAMPLE_LEN);
    let samples: Vec<Vec<u8>> = (0..SAMPLES).map(read).collect::<io::Result<_>>()?;
    let share = |width: Option<Width>, level| {
        let mut compressor = zstd::bulk::Compressor::new(level)?;
        let mut size = 0;
        for mut sample in samples.iter().cloned() {
            width.into_iter().for_each(|width| Filter::Planes(width).apply(&mut sample));
            for plane in
                sample.chunks(width.map_or(sample.len(), |width| width.plane_len(sample.len())))
            {
                size += compressor.compress(plane)?.len();
            }
        }
        io::Result::Ok(size as f64 / (SAMPLES * SAMPLE_LEN) as f64)
    };
    let gains = |new: f64, old: f64| new < (1.0 - LEAST_GAIN) * old;
    let mut best = (None, share(None, 1)?);
    for width in Width::ALL {
        let own = share(Some(width), 1)?;
        if gains(own, best.1) {
            best = (Some(width), own);
        }
    }
    let (Some(width), quick) = best else { return Ok(None) };
    let thorough = share(Some(width), THOROUGH_LEVEL)?;
    let are_weights = quick > LEAST_SHARE_OF_WEIGHTS && !gains(thorough, quick);
    if !gains(thorough.min(quick), share(None, THOROUGH_LEVEL)?) {
        return Ok(None);
    }
    // Samples miss far repeats, which planes would break up, and all else that a library mixes in.
    let level = if are_weights { LEVEL_FOR_WEIGHTS } else { THOROUGH_LEVEL };
    let mut compressor = zstd::bulk::Compressor::new(level)?;
    compressor.set_parameter(CParameter::EnableLongDistanceMatching(true))?;
    let mut whole = content.read_range(range.offset, range.len)?;
    let plain = compressor.compress(&whole)?.len();
    Filter::Planes(width).apply(&mut whole);
    let in_planes = compressor.compress(&whole)?.len();
    Ok(gains(in_planes as f64, plain as f64).then_some(Numbers { width, are_weights }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn planes_are_taken_only_if_the_whole_blob_gains() {
        let noise = |number: usize| boincpack_pack::Digest::of(&number.to_le_bytes()).0;
        let numbers = (0..16_384).flat_map(noise).enumerate();
        let numbers = Vec::from_iter(
            numbers.map(|(place, byte)| if place % 2 == 0 { byte } else { byte % 2 }),
        );
        let has_planes = |bytes: &[u8]| {
            let range = BlobRange { offset: 0, len: bytes.len() as u64, filter: None };
            find(&Content::of_bytes(bytes), range).unwrap().is_some()
        };
        assert!(has_planes(&numbers));
        // Each sample meets numbers, and what lies between them does not compress.
        let mixed =
            numbers.chunks(SAMPLE_LEN as usize).take(4).enumerate().flat_map(|(part, sample)| {
                sample
                    .iter()
                    .copied()
                    .chain((1..20_000).flat_map(move |number| noise(number << 20 | part)))
            });
        assert!(!has_planes(&Vec::from_iter(mixed)));
    }
}
