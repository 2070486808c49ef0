//! Gathering files' blobs into frames, and compressing those.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use boincpack_pack::{Blob, Digest, Filter, TAR_BLOCK, TreePath};
use boincpack_tree::{BlobRange, Content, TreeFile};
use rayon::prelude::*;
use zstd::stream::raw::{CParameter, Encoder};

use crate::Compression;
use crate::compression::MatchSearch;
use crate::lz4_data;
use crate::numbers::{self, Numbers};
use crate::shares::MeteredEncoder;
use crate::temporary::TemporaryFile;

/// One of zstd's blocks.
const WINDOW_LOG_OF_WEIGHTS: u32 = 17;
/// Among weights, a match is chance, and takes more bits than the bytes that it stands for.
const FEW_MATCHES: [CParameter; 2] = [CParameter::MinMatch(7), CParameter::HashLog(6)];

struct PlannedBlob<'a> {
    content: &'a Content,
    range: BlobRange,
}

pub struct FramePlan<'a> {
    blobs: Vec<PlannedBlob<'a>>,
    effort: Effort,
    tar_len: u64,
}

/// How hard a frame is worth compressing.
#[derive(Clone, Copy, PartialEq)]
enum Effort {
    /// It hardly shrinks.
    Least,
    /// It holds planes of numbers that do not repeat, so only the counts of its bytes help.
    Weights,
    Full,
}

pub struct CompressedFrame {
    pub bytes: TemporaryFile,
    pub window_log: u32,
    pub blobs: Vec<Blob>,
    /// About how many of its bytes each blob has caused.
    pub shares: Vec<u64>,
}

/// Where a file comes among a pack's files.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FileOrder<'a> {
    compressible: bool,
    /// Its extension, without any version: `so` for `libz.so.1`.
    kind: Option<&'a str>,
    path: &'a TreePath,
    /// The parts of a split file share a path, and keep the order in which they came.
    number: usize,
}

/// Each file's blobs stay in order, and files of one kind stand together.
pub fn plan_frames<'a>(
    files: &[(&TreePath, &'a TreeFile)],
    compression: Compression,
) -> io::Result<Vec<FramePlan<'a>>> {
    let mut ordered = BTreeMap::new();
    for (number, (path, file)) in files.iter().enumerate() {
        let extensions = path.file_name().split_once('.').map(|(_, rest)| rest);
        let kind = extensions.and_then(|rest| rest.rsplit('.').find(|part| !is_number(part)));
        ordered.insert(
            FileOrder { compressible: is_compressible(&file.content)?, kind, path, number },
            *file,
        );
    }

    let blobs = ordered.iter().flat_map(|(order, file)| {
        let effort = if order.compressible { Effort::Full } else { Effort::Least };
        file.blob_ranges()
            .into_iter()
            .map(move |range| (effort, PlannedBlob { content: &file.content, range }))
    });
    let mut blobs: Vec<_> = Vec::from_iter(blobs)
        .into_par_iter()
        .map(|(effort, blob)| with_filter(effort, blob, compression))
        .collect::<io::Result<_>>()?;
    let mut plans = Vec::new();
    for effort in [Effort::Least, Effort::Weights, Effort::Full] {
        let own = blobs.extract_if(.., |(own, _)| *own == effort).map(|(_, blob)| blob).collect();
        // Weights gain nothing from a long frame, and short ones keep all of a host's cores busy.
        let frame_size = if effort == Effort::Weights {
            Compression::QUICK.frame_size
        } else {
            compression.frame_size
        };
        plans.extend(equal_frames(own, effort, frame_size));
    }
    Ok(plans)
}

/// Gives a blob the filter by which it gains, if there is one.
fn with_filter(
    effort: Effort,
    mut blob: PlannedBlob,
    compression: Compression,
) -> io::Result<(Effort, PlannedBlob)> {
    // The search takes as long as a quick release's compression.
    if effort == Effort::Full
        && compression.level > Compression::QUICK.level
        && let Some(filter) = lz4_data::find(blob.content, blob.range)?
    {
        blob.range.filter = Some(filter);
        return Ok((effort, blob));
    }
    let Some(Numbers { width, are_weights }) = numbers::find(blob.content, blob.range)? else {
        return Ok((effort, blob));
    };
    blob.range.filter = Some(Filter::Planes(width));
    Ok((if are_weights { Effort::Weights } else { Effort::Full }, blob))
}

/// As few frames as `frame_size` allows, of about one size, so that a host's cores end together.
fn equal_frames(blobs: Vec<PlannedBlob>, effort: Effort, frame_size: u64) -> Vec<FramePlan> {
    let member_len = |blob: &PlannedBlob| TAR_BLOCK + blob.range.len.next_multiple_of(TAR_BLOCK);
    let total: u64 = blobs.iter().map(member_len).sum();
    let share = total.div_ceil(total.div_ceil(frame_size).max(1));
    let mut plans: Vec<FramePlan> = Vec::new();
    for blob in blobs {
        if plans.last().is_none_or(|plan| plan.tar_len >= share) {
            plans.push(FramePlan { blobs: Vec::new(), effort, tar_len: 0 });
        }
        let plan = plans.last_mut().expect("there is one by now");
        plan.tar_len += member_len(&blob);
        plan.blobs.push(blob);
    }
    plans
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Samples a large file, so that archives, images and random weights cost no effort.
fn is_compressible(content: &Content) -> io::Result<bool> {
    const SAMPLES: u64 = 16;
    const SAMPLE_LEN: u64 = 32 << 10;
    if content.size() < 2 * SAMPLES * SAMPLE_LEN {
        return Ok(true);
    }
    for number in 0..SAMPLES {
        let sample = content.read_range(content.size() / SAMPLES * number, SAMPLE_LEN)?;
        if zstd::bulk::compress(&sample, 1)?.len() < sample.len() * 97 / 100 {
            return Ok(true);
        }
    }
    Ok(false)
}

impl FramePlan<'_> {
    /// For each blob, the hash of the file that it is a part of, and its offset there.
    pub fn owners(&self) -> impl Iterator<Item = (Digest, u64)> {
        self.blobs.iter().map(|blob| (blob.content.sha256, blob.range.offset))
    }

    pub fn compress(
        &self,
        compression: Compression,
        search: MatchSearch,
        folder: &Path,
        advance: &(dyn Fn(u64) + Sync),
    ) -> io::Result<CompressedFrame> {
        let bytes = TemporaryFile::new(folder)?;
        let is_weights = self.effort == Effort::Weights;
        let window_log = if is_weights { WINDOW_LOG_OF_WEIGHTS } else { compression.window_log }
            .min(self.tar_len.next_power_of_two().ilog2());
        let level = if self.effort == Effort::Full { compression.level } else { 1 };
        let mut encoder = Encoder::new(level)?;
        let for_every_frame = [
            CParameter::ChecksumFlag(true),
            CParameter::WindowLog(window_log),
            CParameter::EnableLongDistanceMatching(!is_weights),
        ];
        for parameter in for_every_frame.iter().chain(if is_weights {
            &FEW_MATCHES
        } else {
            search.parameters()
        }) {
            encoder.set_parameter(*parameter)?;
        }
        encoder.set_pledged_src_size(Some(self.tar_len))?;
        let mut encoder = MeteredEncoder::new(encoder, bytes.open()?);
        let mut blobs = Vec::new();
        for PlannedBlob { content, range } in &self.blobs {
            let mut data = content.read_range(range.offset, range.len)?;
            let id = Digest::of(&data);
            if let Some(filter) = range.filter {
                filter.apply(&mut data);
            }
            encoder.start_blob();
            // Equal names keep the headers nearly free; the listing says which blob is which.
            let parts = match range.filter {
                Some(Filter::Planes(width)) => width as usize,
                _ => 1,
            };
            write_member(&mut encoder, "blob", &data, parts)?;
            blobs.push(Blob { id, len: range.len, filter: range.filter });
            advance(range.len);
        }
        let shares = encoder.finish()?;
        Ok(CompressedFrame { bytes, window_log, blobs, shares })
    }
}

/// The last frame: the listing and the end of the tar archive.
pub fn compress_listing(
    json: &[u8],
    compression: Compression,
    search: MatchSearch,
) -> io::Result<Vec<u8>> {
    let mut tar = Vec::new();
    write_member(&mut tar, "listing.json", json, 1)?;
    tar.extend([0; 2 * TAR_BLOCK as usize]);
    let mut compressor = zstd::bulk::Compressor::new(compression.level)?;
    for parameter in search.parameters() {
        compressor.set_parameter(*parameter)?;
    }
    compressor.compress(&tar)
}

/// Flushes before each of so many `parts`, if they are several, so that zstd counts the bytes of each apart.
fn write_member(output: &mut impl Write, name: &str, data: &[u8], parts: usize) -> io::Result<()> {
    let mut header = tar::Header::new_ustar();
    header.set_path(name)?;
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header.set_size(data.len() as u64);
    header.set_cksum();
    output.write_all(header.as_bytes())?;
    for part in data.chunks((data.len() / parts).max(1)) {
        if parts > 1 {
            output.flush()?;
        }
        output.write_all(part)?;
    }
    let padding = data.len().next_multiple_of(TAR_BLOCK as usize) - data.len();
    output.write_all(&[0; TAR_BLOCK as usize][..padding])
}
