//! What a run of the benchmark is told.

use std::path::Path;

use boincpack_packer::Compression;

use crate::Peer;

/// What to measure, and where.
pub struct BenchOptions<'a> {
    /// Holds the peers' archives between runs.
    pub work: &'a Path,
    /// The peers. A whole run adds `.txz`.
    pub peers: &'a [Peer],
    /// How hard our packs are compressed.
    pub compression: Compression,
    /// Take our packs, and the time that they took, from an earlier run too.
    pub keep_packs: bool,
    /// Also measure a release with split GPU code, if there is any.
    pub splits: bool,
}
