//! How far back zstd searches closely for matches.

use zstd::zstd_safe::CParameter;

use super::Settings;

const MANY_FILES: usize = 4096;
const TINY_FILE: u64 = 2048;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Search {
    /// As the level sets it.
    Usual,
    /// The last 512 KiB, and only long matches beyond it. Among tiny files a deeper search
    /// takes more time for each file that is added, and saves little.
    Near,
}

impl Search {
    pub fn for_pack(file_count: usize, size: u64, settings: Settings) -> Self {
        let is_crowded = file_count >= MANY_FILES && size < TINY_FILE * file_count as u64;
        if is_crowded && settings.level >= Settings::BEST.level { Self::Near } else { Self::Usual }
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
        assert_eq!(Search::for_pack(12_000, 6_000_000, Settings::BEST), Search::Near);
        assert_eq!(Search::for_pack(12_000, 6_000_000, Settings::QUICK), Search::Usual);
        assert_eq!(Search::for_pack(12_000, 120_000_000, Settings::BEST), Search::Usual);
        assert_eq!(Search::for_pack(1_000, 500_000, Settings::BEST), Search::Usual);
    }
}
