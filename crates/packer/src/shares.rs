//! Compressing a frame, and telling how much of it each blob takes.

use std::io::{self, Write};

use zstd::stream::raw::{Encoder, InBuffer, Operation, OutBuffer};

/// zstd compresses this much at a time.
const BLOCK: usize = 128 << 10;

/// Gives each compressed block to the blobs within it, by their lengths.
pub struct MeteredEncoder<W> {
    encoder: Encoder<'static>,
    output: W,
    /// Has room for any compressed block, so that zstd holds none back.
    buffer: Vec<u8>,
    /// The bytes that have gone in since the last flush.
    position: usize,
    shares: Vec<u64>,
    /// Each blob in the block that is being filled: its number, and its bytes there.
    in_block: Vec<(usize, u64)>,
}

impl<W: Write> MeteredEncoder<W> {
    pub fn new(encoder: Encoder<'static>, output: W) -> Self {
        let buffer = Vec::with_capacity(2 * BLOCK);
        Self { encoder, output, buffer, position: 0, shares: Vec::new(), in_block: Vec::new() }
    }

    /// What is written from now on is the next blob's.
    pub fn start_blob(&mut self) {
        self.shares.push(0);
    }

    /// Ends the frame, and gives each blob's share. They add up to the frame's length.
    pub fn finish(mut self) -> io::Result<Vec<u64>> {
        loop {
            let left = self.encoder.finish(&mut OutBuffer::around(&mut self.buffer), false)?;
            self.pass_on()?;
            if left == 0 {
                return Ok(self.shares);
            }
        }
    }

    fn pass_on(&mut self) -> io::Result<()> {
        let mut left = self.buffer.len() as u64;
        if left == 0 {
            return Ok(());
        }
        let mut weight_left: u64 = self.in_block.iter().map(|(_, len)| len).sum();
        for (blob, len) in self.in_block.drain(..) {
            let share = left * len / weight_left;
            self.shares[blob] += share;
            left -= share;
            weight_left -= len;
        }
        // The frame's end may come after its last block.
        *self.shares.last_mut().expect("a frame has a blob") += left;
        self.output.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}

impl<W: Write> Write for MeteredEncoder<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut input = InBuffer::around(&bytes[..bytes.len().min(BLOCK - self.position % BLOCK)]);
        self.encoder.run(&mut input, &mut OutBuffer::around(&mut self.buffer))?;
        let taken = input.pos();
        self.position += taken;
        self.in_block.extend((taken > 0).then_some((self.shares.len() - 1, taken as u64)));
        self.pass_on().map(|()| taken)
    }

    /// Ends the block.
    fn flush(&mut self) -> io::Result<()> {
        while self.encoder.flush(&mut OutBuffer::around(&mut self.buffer))? > 0 {
            self.pass_on()?;
        }
        self.position = 0;
        self.pass_on()
    }
}

#[cfg(test)]
mod tests {
    use boincpack_pack::Digest;

    use super::*;

    #[test]
    fn a_blob_that_compresses_to_nothing_is_not_charged_for_its_neighbours() {
        let noise =
            |seed: u32| (0..4200).flat_map(move |n| Digest::of_json(&(seed, n)).0).collect();
        let blobs: [Vec<u8>; 3] = [noise(1), vec![b'y'; 8 * BLOCK - 3328], noise(2)];
        let mut frame = Vec::new();
        let mut encoder = MeteredEncoder::new(Encoder::new(3).unwrap(), &mut frame);
        for blob in &blobs {
            encoder.start_blob();
            encoder.write_all(blob).unwrap();
        }
        let shares = encoder.finish().unwrap();
        assert!(shares[0] > 130_000 && shares[1] < 5000 && shares[2] > 130_000, "{shares:?}");
        assert_eq!(shares.iter().sum::<u64>(), frame.len() as u64);
        assert!(zstd::decode_all(&frame[..]).unwrap() == blobs.concat());
    }
}
