//! Sorting the fields of LZ4-compressed data by kind, and back.
//!
//! Most GPU code is stored as LZ4, whose lengths, literals and offsets zstd compresses better apart.
//! Nothing is decompressed, and any bytes will do: read as LZ4, they fall into step a few
//! sequences after each real block begins.

use serde::{Deserialize, Serialize};

/// The value of a token's half that says that more bytes of length follow, and of such a byte.
const MORE_IN_TOKEN: u8 = 15;
const MORE_IN_BYTE: u8 = 255;

/// The sizes of a blob's fields. They are stored in this order: tokens and lengths, literals,
/// the offsets' low bytes, their high bytes, and what follows the last whole sequence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lz4Fields {
    lengths: u32,
    literals: u32,
    sequences: u32,
}

/// LZ4's unit, as it stands in a block.
struct Sequence<'a> {
    token_and_literal_length: &'a [u8],
    literals: &'a [u8],
    offset: &'a [u8],
    match_length: &'a [u8],
}

fn sequences(mut bytes: &[u8]) -> impl Iterator<Item = Sequence<'_>> {
    std::iter::from_fn(move || {
        let (&token, after) = bytes.split_first()?;
        let literal_length = more_length(token >> 4, after)?;
        Some(Sequence {
            token_and_literal_length: bytes.split_off(..1 + literal_length.len())?,
            literals: bytes.split_off(..literal_count(token, literal_length))?,
            offset: bytes.split_off(..2)?,
            match_length: bytes.split_off(..more_length(token & 15, bytes)?.len())?,
        })
    })
}

/// The bytes at the start of `after` that add to this half of a token.
fn more_length(half: u8, after: &[u8]) -> Option<&[u8]> {
    match half {
        MORE_IN_TOKEN => Some(&after[..=after.iter().position(|byte| *byte != MORE_IN_BYTE)?]),
        _ => Some(&[]),
    }
}

fn literal_count(token: u8, more: &[u8]) -> usize {
    more.iter().fold(usize::from(token >> 4), |sum, byte| sum + usize::from(*byte))
}

impl Lz4Fields {
    /// Measures a blob.
    pub fn of(bytes: &[u8]) -> Self {
        sequences(bytes).fold(Self::default(), |sum, next| Self {
            lengths: sum.lengths
                + (next.token_and_literal_length.len() + next.match_length.len()) as u32,
            literals: sum.literals + next.literals.len() as u32,
            sequences: sum.sequences + 1,
        })
    }

    pub(crate) fn separate(bytes: &mut [u8]) {
        let [mut lengths, mut literals, mut low, mut high] = [const { Vec::new() }; 4];
        for sequence in sequences(bytes) {
            lengths.extend(sequence.token_and_literal_length);
            lengths.extend(sequence.match_length);
            literals.extend(sequence.literals);
            low.push(sequence.offset[0]);
            high.push(sequence.offset[1]);
        }
        let fields = [lengths, literals, low, high].concat();
        bytes[..fields.len()].copy_from_slice(&fields);
    }

    /// Gives up at fields that do not fit, which only a damaged frame has. Its checksum then fails.
    pub(crate) fn interleave(self, bytes: &mut [u8], spare: &mut Vec<u8>) -> Option<()> {
        /// More than any sequence takes that has one byte at most of further length.
        const SHORT: usize = 20;
        let [length_bytes, literal_bytes, count] =
            [self.lengths, self.literals, self.sequences].map(|size| size as usize);
        let mut out = bytes.get_mut(..length_bytes + literal_bytes + 2 * count)?;
        spare.clear();
        spare.extend_from_slice(out);
        // Neither ends where its field does, so that a copy of fixed size may read ahead.
        let mut lengths = &spare[..];
        let mut literals = &spare[length_bytes..];
        let (low, high) = literals[literal_bytes..].split_at(count);
        for offset in std::iter::zip(low, high).map(|(low, high)| [*low, *high]) {
            let &[token, next] = lengths.first_chunk()?;
            let literal_half = usize::from(token >> 4);
            let more = usize::from(token & 15 == MORE_IN_TOKEN);
            // Nearly every sequence is short, and is copied with no branch that depends on it.
            if let Some(room) = out.first_chunk_mut::<SHORT>()
                && let Some(ahead) = literals.first_chunk::<16>()
                && token >> 4 != MORE_IN_TOKEN
                && more * usize::from(next) != usize::from(MORE_IN_BYTE)
            {
                room[0] = token;
                room[1..17].copy_from_slice(ahead);
                room[1 + literal_half..][..2].copy_from_slice(&offset);
                room[3 + literal_half] = next;
                lengths = &lengths[1 + more..];
                literals = &literals[literal_half..];
                out = &mut out[3 + literal_half + more..];
                continue;
            }
            let literal_length = more_length(token >> 4, &lengths[1..])?;
            for field in [
                lengths.split_off(..1 + literal_length.len())?,
                literals.split_off(..literal_count(token, literal_length))?,
                &offset,
                lengths.split_off(..more_length(token & 15, lengths)?.len())?,
            ] {
                out.split_off_mut(..field.len())?.copy_from_slice(field);
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_as_the_format_says() {
        let mut bytes = *b"\x21abLH\x1fclh\xff\x02\x50xy";
        assert_eq!(Lz4Fields::of(&bytes), Lz4Fields { lengths: 4, literals: 3, sequences: 2 });
        Lz4Fields::separate(&mut bytes);
        assert_eq!(&bytes, b"\x21\x1f\xff\x02abcLlHh\x50xy");
    }

    #[test]
    fn any_bytes_come_back_and_damaged_ones_cause_no_panic() {
        let telling = [0, 1, 0x0f, 0x10, 0x2f, 0xe3, 0xef, 0xf0, 0xff, 0xff, 7, 0x31];
        let noise = (0..4000u32).flat_map(|seed| crate::Digest::of(&seed.to_le_bytes()).0);
        let noise = Vec::from_iter(noise.map(|byte| telling[byte as usize % telling.len()]));
        for stretch in (1..900).step_by(7).flat_map(|len| noise.chunks(len).take(50)) {
            let fields = Lz4Fields::of(stretch);
            let mut bytes = stretch.to_vec();
            Lz4Fields::separate(&mut bytes);
            assert!(fields.interleave(&mut bytes, &mut Vec::new()).is_some());
            assert_eq!(bytes, stretch);
            fields.interleave(&mut bytes, &mut Vec::new());
            fields.interleave(&mut bytes[1..], &mut Vec::new());
        }
    }
}
