//! Cutting files into blobs, and compressing blobs into frames.

use std::io::{self, Write};
use std::path::Path;

use super::{Content, InputFile, Scratch, Search, Settings};
use crate::listing::{MAX_BLOB, TAR_BLOCK};
use crate::{Blob, Digest, Extent, Filter, TreePath};

struct Piece<'a> {
    content: &'a Content,
    offset: u64,
    len: u64,
    filter: Option<Filter>,
}

pub(super) struct FramePlan<'a> {
    pieces: Vec<Piece<'a>>,
    compressible: bool,
    tar_len: u64,
}

pub(super) struct CompressedFrame {
    pub bytes: Scratch,
    pub window_log: u32,
    pub blobs: Vec<Blob>,
}

/// Each file's pieces stay in order, and files of one kind stand together.
pub(super) fn plan_frames<'a>(
    files: &[(&TreePath, &'a InputFile)],
    settings: Settings,
) -> io::Result<Vec<FramePlan<'a>>> {
    let mut ordered = Vec::new();
    for (path, file) in files {
        let extension = path.file_name().split_once('.').map(|(_, rest)| rest);
        let kind = extension.and_then(|rest| rest.rsplit('.').find(|part| !is_number(part)));
        ordered.push((is_compressible(&file.content)?, kind, *path, *file));
    }
    ordered.sort_by_key(|(compressible, kind, path, _)| (*compressible, *kind, *path));

    let mut plans: Vec<FramePlan> = Vec::new();
    for (compressible, _, _, file) in ordered {
        for piece in cut(file) {
            let member_len = TAR_BLOCK + piece.len.next_multiple_of(TAR_BLOCK);
            match plans.last_mut() {
                Some(plan)
                    if plan.compressible == compressible && plan.tar_len < settings.frame_size =>
                {
                    plan.tar_len += member_len;
                    plan.pieces.push(piece);
                }
                _ => {
                    plans.push(FramePlan { pieces: vec![piece], compressible, tar_len: member_len })
                }
            }
        }
    }
    Ok(plans)
}

pub(super) fn extents_of(file: &InputFile) -> io::Result<Vec<Extent>> {
    let extent = |Piece { content, offset, len, .. }| {
        Ok(Extent::Blob { id: Digest::of(&content.read_range(offset, len)?), offset: 0, len })
    };
    cut(file).into_iter().map(extent).collect()
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn cut(file: &InputFile) -> Vec<Piece<'_>> {
    let size = file.content.size();
    let mut pieces = Vec::new();
    let mut position = 0;
    let mut cut_until = |end: u64, is_code: bool| {
        while position < end.min(size) {
            let len = (end.min(size) - position).min(MAX_BLOB);
            let origin = position as u32;
            pieces.push(Piece {
                content: &file.content,
                offset: position,
                len,
                filter: is_code.then_some(Filter::X86 { origin }),
            });
            position += len;
        }
    };
    for code in &file.code {
        cut_until(code.start, false);
        cut_until(code.end, true);
    }
    cut_until(size, false);
    pieces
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
    /// For each blob, the hash of the file that it is a part of.
    pub fn owners(&self) -> impl Iterator<Item = Digest> {
        self.pieces.iter().map(|piece| piece.content.sha256)
    }

    pub fn compress(
        &self,
        settings: Settings,
        search: Search,
        folder: &Path,
        advance: &(dyn Fn(u64) + Sync),
    ) -> io::Result<CompressedFrame> {
        let bytes = Scratch::new(folder)?;
        let window_log = settings.window_log.min(self.tar_len.next_power_of_two().ilog2());
        let level = if self.compressible { settings.level } else { 1 };
        let mut encoder = zstd::Encoder::new(bytes.open()?, level)?;
        encoder.include_checksum(true)?;
        encoder.window_log(window_log)?;
        encoder.long_distance_matching(true)?;
        for parameter in search.parameters() {
            encoder.set_parameter(*parameter)?;
        }
        encoder.set_pledged_src_size(Some(self.tar_len))?;
        let mut blobs = Vec::new();
        for piece in &self.pieces {
            let mut data = piece.content.read_range(piece.offset, piece.len)?;
            let id = Digest::of(&data);
            if let Some(filter) = piece.filter {
                filter.apply(&mut data);
            }
            // Equal names keep the headers nearly free; the listing says which blob is which.
            write_member(&mut encoder, "blob", &data)?;
            blobs.push(Blob { id, len: piece.len, filter: piece.filter });
            advance(piece.len);
        }
        encoder.finish()?;
        Ok(CompressedFrame { bytes, window_log, blobs })
    }
}

/// The last frame: the listing and the end of the tar archive.
pub(super) fn compress_listing(
    json: &[u8],
    settings: Settings,
    search: Search,
) -> io::Result<Vec<u8>> {
    let mut tar = Vec::new();
    write_member(&mut tar, "listing.json", json)?;
    tar.extend([0; 2 * TAR_BLOCK as usize]);
    let mut compressor = zstd::bulk::Compressor::new(settings.level)?;
    for parameter in search.parameters() {
        compressor.set_parameter(*parameter)?;
    }
    compressor.compress(&tar)
}

fn write_member(output: &mut impl Write, name: &str, data: &[u8]) -> io::Result<()> {
    let mut header = tar::Header::new_ustar();
    header.set_path(name)?;
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header.set_size(data.len() as u64);
    header.set_cksum();
    output.write_all(header.as_bytes())?;
    output.write_all(data)?;
    let padding = data.len().next_multiple_of(TAR_BLOCK as usize) - data.len();
    output.write_all(&[0; TAR_BLOCK as usize][..padding])
}
