//! Reversible rewrites that make a blob compress better.

use serde::{Deserialize, Serialize};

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
}

impl Filter {
    /// Rewrites a blob before it is compressed.
    pub fn apply(self, bytes: &mut [u8]) {
        let Self::X86 { origin } = self;
        rewrite_x86_operands(bytes, origin, u32::wrapping_add);
    }

    /// Gives the blob its own bytes again.
    pub fn undo(self, bytes: &mut [u8]) {
        let Self::X86 { origin } = self;
        rewrite_x86_operands(bytes, origin, u32::wrapping_sub);
    }
}

const CALL: u8 = 0xe8;
const MOV: u8 = 0x8b;
const LEA: u8 = 0x8d;
/// The bits of a ModRM byte that choose how an operand is addressed, and their value for RIP.
const ADDRESSING: u8 = 0xc7;
const RIP_RELATIVE: u8 = 0x05;

/// Opcodes are never rewritten and operands are never read as opcodes, so both directions visit
/// the same places. Near operands wrap around within the near range, and far ones stay.
fn rewrite_x86_operands(bytes: &mut [u8], origin: u32, shift: impl Fn(u32, u32) -> u32) {
    /// An operand is near if it fits 28 signed bits.
    const SPARE_BITS: u32 = 4;
    let near = |value: u32| ((value << SPARE_BITS) as i32 >> SPARE_BITS) as u32;
    let mut at = 0;
    while let Some(start) = next_operand(bytes, at) {
        at = start + 4;
        let operand: &mut [u8; 4] = (&mut bytes[start..at]).try_into().expect("four bytes");
        let value = u32::from_le_bytes(*operand);
        if near(value) == value {
            *operand = near(shift(value, origin.wrapping_add(at as u32))).to_le_bytes();
        }
    }
}

/// Where the operand of the first call or RIP-relative instruction from `at` on starts.
#[inline(always)]
fn next_operand(bytes: &[u8], mut at: usize) -> Option<usize> {
    while let Some(nine) = bytes[at..].first_chunk::<9>() {
        let plain = plain_bytes_among_eight(nine);
        at += plain;
        if plain < 8 {
            break;
        }
    }
    next_operand_by_bytes(bytes, at)
}

/// What the format lays down. An opcode in the last five bytes is not taken for one.
#[inline(always)]
fn next_operand_by_bytes(bytes: &[u8], from: usize) -> Option<usize> {
    bytes[from..].windows(6).zip(from..).find_map(|(instruction, at)| match instruction[0] {
        CALL => Some(at + 1),
        MOV | LEA if instruction[1] & ADDRESSING == RIP_RELATIVE => Some(at + 2),
        _ => None,
    })
}

/// How many bytes come before the first opcode, from testing eight places at once.
#[inline(always)]
fn plain_bytes_among_eight(nine: &[u8; 9]) -> usize {
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    // Sets the top bit of the first byte that is zero, and of none before it.
    let mark_zero = |word: u64| word.wrapping_sub(each(1)) & !word & each(0x80);
    let [opcodes @ .., _] = *nine;
    let [_, following @ ..] = *nine;
    let (opcodes, following) = (u64::from_le_bytes(opcodes), u64::from_le_bytes(following));
    let other_addressing = (following & each(ADDRESSING)) ^ each(RIP_RELATIVE);
    let marks = mark_zero(opcodes ^ each(CALL))
        | mark_zero((opcodes ^ each(MOV)) | other_addressing)
        | mark_zero((opcodes ^ each(LEA)) | other_addressing);
    marks.trailing_zeros() as usize / 8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn testing_eight_places_at_once_finds_the_same_operands() {
        let telling = [CALL, CALL + 1, MOV, MOV - 1, LEA, RIP_RELATIVE, 0x3d, 0x04, 0, 1, 0x90];
        let noise = (0..4000u32).flat_map(|seed| crate::Digest::of(&seed.to_le_bytes()).0);
        let bytes = Vec::from_iter(noise.map(|byte| telling[byte as usize % telling.len()]));
        for stretch in bytes.chunks(40) {
            for from in 0..=stretch.len() {
                assert_eq!(next_operand(stretch, from), next_operand_by_bytes(stretch, from));
            }
        }
    }
}
