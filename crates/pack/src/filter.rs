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

/// Opcodes are never rewritten and operands are never read as opcodes, so both directions visit
/// the same places. Near operands wrap around within the near range, and far ones stay.
fn rewrite_x86_operands(bytes: &mut [u8], origin: u32, shift: impl Fn(u32, u32) -> u32) {
    const CALL: u8 = 0xe8;
    const MOV: u8 = 0x8b;
    const LEA: u8 = 0x8d;
    /// The bits of a ModRM byte that choose how an operand is addressed, and their value for RIP.
    const ADDRESSING: u8 = 0xc7;
    const RIP_RELATIVE: u8 = 0x05;
    /// An operand is near if it fits 28 signed bits.
    const SPARE_BITS: u32 = 4;
    let near = |value: u32| ((value << SPARE_BITS) as i32 >> SPARE_BITS) as u32;
    let mut at = 0;
    while let Some(&[opcode, next, ..]) = bytes.get(at..).and_then(|rest| rest.first_chunk::<6>()) {
        let is_call = opcode == CALL;
        // With `&` and `|`, as a branch for each test would slow this loop.
        let is_rip_relative =
            (next & ADDRESSING == RIP_RELATIVE) & ((opcode == MOV) | (opcode == LEA));
        if !(is_call | is_rip_relative) {
            at += 1;
            continue;
        }
        let start = at + if is_call { 1 } else { 2 };
        at = start + 4;
        let operand: &mut [u8; 4] = (&mut bytes[start..at]).try_into().expect("four bytes");
        let value = u32::from_le_bytes(*operand);
        if near(value) == value {
            *operand = near(shift(value, origin.wrapping_add(at as u32))).to_le_bytes();
        }
    }
}
