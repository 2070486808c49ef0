//! How hard zstd works.

use zstd::zstd_safe::CParameter;

use serde::Serialize;

/// The settings of zstd.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Compression {
    /// zstd's level.
    pub level: i32,
    /// The base-2 logarithm of how far back a match may lie.
    pub window_log: u32,
    /// A pack gets one frame for each stretch of this many bytes.
    pub frame_size: u64,
}

impl Compression {
    /// For releases: the smallest download.
    pub const BEST: Self = Self { level: 18, window_log: 27, frame_size: 256 << 20 };

    /// For development: many times faster.
    pub const QUICK: Self = Self { level: 3, window_log: 25, frame_size: 32 << 20 };
}

const MANY_FILES: usize = 4096;
const TINY_FILE: u64 = 2048;

/// How far back zstd searches closely for matches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MatchSearch {
    /// As the level sets it.
    Usual,
    /// The last 512 KiB, and only long matches beyond it. Among tiny files a deeper search
    /// takes more time for each file that is added, and saves little.
    Near,
}

impl MatchSearch {
    pub fn for_pack(file_count: usize, size: u64, compression: Compression) -> Self {
        let is_crowded = file_count >= MANY_FILES && size < TINY_FILE * file_count as u64;
        if is_crowded && compression.level >= Compression::BEST.level {
            Self::Near
        } else {
            Self::Usual
        }
    }

    pub fn parameters(self) -> &'static [CParameter] {
        match self {
            Self::Usual => &[],
            Self::Near => &[
                CParameter::ChainLog(20),
                CParameter::HashLog(19),
                CParameter::EnableLongDistanceMatching(true),
            ],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_tiny_files_at_full_effort_get_the_near_search() {
        assert_eq!(MatchSearch::for_pack(12_000, 6_000_000, Compression::BEST), MatchSearch::Near);
        assert_eq!(
            MatchSearch::for_pack(12_000, 6_000_000, Compression::QUICK),
            MatchSearch::Usual
        );
        assert_eq!(
            MatchSearch::for_pack(12_000, 120_000_000, Compression::BEST),
            MatchSearch::Usual
        );
        assert_eq!(MatchSearch::for_pack(1_000, 500_000, Compression::BEST), MatchSearch::Usual);
    }
}
