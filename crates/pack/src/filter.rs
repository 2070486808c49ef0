//! Reversible rewrites that make a blob compress better.

use serde::{Deserialize, Serialize};

use crate::{Lz4Fields, Width};

/// A rewrite that a blob is stored under.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Filter {
    /// x86-64 calls and RIP-relative operands hold their target instead of the distance to it,
    /// so that uses of one address are equal bytes.
    X86 {
        /// The blob's place in its file.
        origin: u32,
    },
    /// The blob is taken as numbers of this width. Their first bytes come first, then their second
    /// ones, and so on. The byte of a float that holds its exponent then compresses by itself.
    Planes(Width),
    /// The blob is taken as LZ4, and its fields are sorted by kind.
    Lz4(Lz4Fields),
}

impl Filter {
    /// Rewrites a blob before it is compressed.
    pub fn apply(self, bytes: &mut [u8]) {
        match self {
            Self::X86 { origin } => rewrite_x86_operands(bytes, origin, u32::wrapping_add),
            Self::Planes(width) => width.separate(bytes),
            Self::Lz4(_) => Lz4Fields::separate(bytes),
        }
    }

    /// Gives the blob its own bytes again. `spare` is memory that it may use.
    pub fn undo(self, bytes: &mut [u8], spare: &mut Vec<u8>) {
        match self {
            Self::X86 { origin } => rewrite_x86_operands(bytes, origin, u32::wrapping_sub),
            Self::Planes(width) => width.interleave(bytes, spare),
            Self::Lz4(fields) => _ = fields.interleave(bytes, spare),
        }
    }
}

const CALL: u8 = 0xe8;
const MOV: u8 = 0x8b;
const LEA: u8 = 0x8d;
/// The bits of a ModRM byte that choose how an operand is addressed, and their value for RIP.
const ADDRESSING: u8 = 0xc7;
const RIP_RELATIVE: u8 = 0x05;

/// The places that are searched at once, with a bit for each.
const BLOCK: usize = 64;
/// The most bytes that an opcode and its operand take.
const LONGEST: usize = 6;

/// Opcodes are never rewritten and operands are never read as opcodes, so both directions visit
/// the same places.
fn rewrite_x86_operands(bytes: &mut [u8], origin: u32, shift: impl Fn(u32, u32) -> u32 + Copy) {
    let mut at = 0;
    // By blocks, as a branch for each byte would take several times as long.
    while let Some(block) = bytes[at..].first_chunk() {
        let start = at;
        let mut opcodes = opcodes_in(block);
        at += BLOCK;
        while opcodes != 0 {
            let place = start + opcodes.trailing_zeros() as usize;
            let end = rewrite_operand(bytes, place, origin, shift);
            opcodes &= u64::MAX.unbounded_shl((end - start) as u32);
            at = at.max(end);
        }
    }
    rewrite_by_bytes(bytes, at, origin, shift);
}

/// What the format lays down, from `at` on.
fn rewrite_by_bytes(
    bytes: &mut [u8],
    mut at: usize,
    origin: u32,
    shift: impl Fn(u32, u32) -> u32 + Copy,
) {
    while let Some(&[opcode, next, ..]) = bytes[at..].first_chunk::<LONGEST>() {
        let is_rip_relative = matches!(opcode, MOV | LEA) && next & ADDRESSING == RIP_RELATIVE;
        at = match opcode == CALL || is_rip_relative {
            true => rewrite_operand(bytes, at, origin, shift),
            false => at + 1,
        };
    }
}

/// Gives the operand's end. A near operand wraps around within the near range, and a far one stays.
#[inline(always)]
fn rewrite_operand(
    bytes: &mut [u8],
    opcode_place: usize,
    origin: u32,
    shift: impl Fn(u32, u32) -> u32,
) -> usize {
    /// An operand is near if it fits 28 signed bits.
    const SPARE_BITS: u32 = 4;
    let near = |value: u32| ((value << SPARE_BITS) as i32 >> SPARE_BITS) as u32;
    let end = opcode_place + LONGEST - usize::from(bytes[opcode_place] == CALL);
    let operand: &mut [u8; 4] = (&mut bytes[end - 4..end]).try_into().expect("four bytes");
    let value = u32::from_le_bytes(*operand);
    let shifted = near(shift(value, origin.wrapping_add(end as u32)));
    *operand = if near(value) == value { shifted } else { value }.to_le_bytes();
    end
}

/// A bit for each place in the block that looks like one of our opcodes. Tests eight at a time.
#[inline(always)]
fn opcodes_in(block: &[u8; BLOCK + LONGEST]) -> u64 {
    /// Multiplying by this brings the top bit of each byte together in the top byte.
    const GATHER: u64 = 0x0002_0408_1020_4081;
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    let word_at = |place: usize| u64::from_le_bytes(*block[place..].first_chunk().expect("eight"));
    // Sets the top bit of each byte that is not zero.
    let mark_nonzero = |word: u64| ((word & each(0x7f)) + each(0x7f)) | word;
    let mut bits = 0;
    for eighth in 0..BLOCK / 8 {
        let opcodes = word_at(8 * eighth);
        let following = word_at(8 * eighth + 1);
        let other_addressing = (following & each(ADDRESSING)) ^ each(RIP_RELATIVE);
        let plain = mark_nonzero(opcodes ^ each(CALL))
            & mark_nonzero((opcodes ^ each(MOV)) | other_addressing)
            & mark_nonzero((opcodes ^ each(LEA)) | other_addressing);
        bits |= ((!plain & each(0x80)).wrapping_mul(GATHER) >> 56) << (8 * eighth);
    }
    bits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searching_by_blocks_rewrites_the_same_operands() {
        let telling =
            [CALL, CALL + 1, MOV, MOV - 1, LEA, RIP_RELATIVE, 0x3d, 0x04, 0, 0, 0xff, 0x68];
        let noise = (0..4000u32).flat_map(|seed| crate::Digest::of(&seed.to_le_bytes()).0);
        let bytes = Vec::from_iter(noise.map(|byte| telling[byte as usize % telling.len()]));
        for stretch in (60..300).flat_map(|len| bytes.chunks(len).take(50)) {
            let mut by_blocks = stretch.to_vec();
            let mut by_bytes = stretch.to_vec();
            Filter::X86 { origin: 0xe88b }.apply(&mut by_blocks);
            rewrite_by_bytes(&mut by_bytes, 0, 0xe88b, u32::wrapping_add);
            assert_eq!(by_blocks, by_bytes);
        }
    }
}
