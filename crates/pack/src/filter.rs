//! Reversible rewrites that make a blob compress better.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Filter {
    /// x86-64 calls and RIP-relative operands hold their target instead of the distance to it,
    /// so that uses of one address are equal bytes. `origin` is the blob's place in its file.
    X86 { origin: u32 },
}

impl Filter {
    pub fn apply(self, bytes: &mut [u8]) {
        let Self::X86 { origin } = self;
        rewrite_x86_operands(bytes, origin, u32::wrapping_add);
    }

    pub fn undo(self, bytes: &mut [u8]) {
        let Self::X86 { origin } = self;
        rewrite_x86_operands(bytes, origin, u32::wrapping_sub);
    }
}

/// Opcodes are never rewritten and operands are never read as opcodes, so both directions visit
/// the same places. Near operands wrap around within the near range, and far ones stay.
fn rewrite_x86_operands(bytes: &mut [u8], origin: u32, shift: impl Fn(u32, u32) -> u32) {
    const SPARE_BITS: u32 = 4;
    let near = |value: u32| ((value << SPARE_BITS) as i32 >> SPARE_BITS) as u32;
    let mut at = 0;
    while let Some(&[opcode, next, ..]) = bytes.get(at..).and_then(|rest| rest.first_chunk::<6>()) {
        let is_call = opcode == 0xe8;
        let is_rip_relative = (next & 0xc7 == 0x05) & ((opcode == 0x8b) | (opcode == 0x8d));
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
