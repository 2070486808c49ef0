//! Setting each byte of a number in a plane of its own, and back.

use serde::{Deserialize, Serialize};

/// How many bytes a number has. Bytes after the last whole number stay where they are.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Width {
    /// As float16 and bfloat16.
    #[serde(rename = "2")]
    Two = 2,
    /// As float32.
    #[serde(rename = "4")]
    Four = 4,
    /// As float64.
    #[serde(rename = "8")]
    Eight = 8,
}

impl Width {
    /// Every width, the least first.
    pub const ALL: [Self; 3] = [Self::Two, Self::Four, Self::Eight];

    /// The length of each plane of a blob of `len` bytes.
    pub fn plane_len(self, len: usize) -> usize {
        len / self as usize
    }

    pub(crate) fn separate(self, bytes: &mut [u8]) {
        let numbers = bytes.to_vec();
        let planes = bytes.chunks_exact_mut(self.plane_len(numbers.len()).max(1));
        for (place, plane) in planes.take(self as usize).enumerate() {
            for (byte, number) in plane.iter_mut().zip(numbers.chunks_exact(self as usize)) {
                *byte = number[place];
            }
        }
    }

    pub(crate) fn interleave(self, bytes: &mut [u8], spare: &mut Vec<u8>) {
        spare.clear();
        spare.extend_from_slice(bytes);
        match self {
            Self::Two => interleave::<2>(spare, bytes),
            Self::Four => interleave::<4>(spare, bytes),
            Self::Eight => interleave::<8>(spare, bytes),
        }
    }
}

/// With a fixed width, the compiler does many numbers at once.
fn interleave<const WIDTH: usize>(planes: &[u8], bytes: &mut [u8]) {
    let numbers = bytes.as_chunks_mut::<WIDTH>().0;
    let count = numbers.len();
    let planes: [&[u8]; WIDTH] = std::array::from_fn(|place| &planes[place * count..][..count]);
    for (at, number) in numbers.iter_mut().enumerate() {
        for place in 0..WIDTH {
            number[place] = planes[place][at];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn planes_are_as_the_format_says_and_come_back_at_any_length() {
        let mut bytes = *b"aAbBcC.";
        Width::Two.separate(&mut bytes);
        assert_eq!(&bytes, b"abcABC.");
        for (width, len) in
            Width::ALL.into_iter().flat_map(|width| (0..200).map(move |len| (width, len)))
        {
            let mut bytes = Vec::from_iter(0..len);
            width.separate(&mut bytes);
            width.interleave(&mut bytes, &mut Vec::new());
            assert_eq!(bytes, Vec::from_iter(0..len));
        }
    }
}
