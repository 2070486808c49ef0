//! Telling by samples whether a blob holds numbers that compress better as planes. That finds
//! weights in any kind of file, and tables within libraries.

use std::io;

use boincpack_pack::{Filter, Width};
use boincpack_tree::{BlobRange, Content};

const SAMPLES: u64 = 4;
const SAMPLE_LEN: u64 = 32 << 10;
/// What the planes must save, as they cost a host some time.
const LEAST_GAIN: f64 = 0.03;
/// Finds repeats much as a release's level does, and is far quicker.
const THOROUGH_LEVEL: i32 = 9;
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
    Ok(gains(thorough.min(quick), share(None, THOROUGH_LEVEL)?)
        .then_some(Numbers { width, are_weights }))
}
