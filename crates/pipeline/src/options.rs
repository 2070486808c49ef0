//! How a plan is carried out.

use std::path::{Path, PathBuf};

use boincpack_cache::Cache;
use boincpack_packer::Compression;
use boincpack_release::Numbering;
use boincpack_release::keys::SigningKey;
use boincpack_target::{CardRange, ComputeCapability};

/// All that a build needs besides its plan.
#[derive(Clone, Copy)]
pub struct BuildOptions<'a> {
    /// The output folder.
    pub out: &'a Path,
    /// `None` leaves the release unsigned.
    pub key: Option<&'a SigningKey>,
    /// How hard packs are compressed.
    pub compression: Compression,
    /// Whether the static checks and the trial are run.
    pub checks: bool,
    /// Leaves the cells without packs and launcher, for a `check` that has no trial to run.
    pub is_hollow: bool,
    /// Inputs for the trial in the place of their samples, by name.
    pub inputs: &'a [(String, PathBuf)],
    /// Settles the release's number once its content is known.
    pub numbering: &'a Numbering,
    /// Where finished packs are kept: the builder's cache, except in a benchmark.
    pub packs: &'a Cache,
    /// If there are any, only their cells are packed and written, for a benchmark of those.
    pub only_cards: &'a [ComputeCapability],
}

impl<'a> BuildOptions<'a> {
    /// A quick, checked and unsigned build into `out`.
    pub fn unsigned(out: &'a Path, numbering: &'a Numbering, packs: &'a Cache) -> Self {
        Self {
            out,
            key: None,
            compression: Compression::QUICK,
            checks: true,
            is_hollow: false,
            inputs: &[],
            numbering,
            packs,
            only_cards: &[],
        }
    }

    /// Whether the cell for this group of cards is to be built.
    pub(crate) fn wants(&self, group: Option<&CardRange>) -> bool {
        self.only_cards.is_empty()
            || group.is_none_or(|group| self.only_cards.iter().any(|card| group.contains(*card)))
    }
}
