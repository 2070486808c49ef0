//! The machine that a build runs on.

use std::time::Instant;

use boincpack_support::progress::Reporter;

use crate::Cache;

/// What every stage needs from the machine that it runs on.
#[derive(Clone, Copy)]
pub struct Builder<'a> {
    /// Where work is kept between runs.
    pub cache: &'a Cache,
    /// Where progress is shown.
    pub reporter: &'a dyn Reporter,
}

impl Builder<'_> {
    /// Runs one stage, and traces its time and its use of the cache. Stages do not nest.
    pub fn stage<T>(self, stage: &str, platform: Option<&str>, work: impl FnOnce() -> T) -> T {
        *self.cache.usage() = Default::default();
        let started = Instant::now();
        let result = work();
        let usage = self.cache.usage();
        tracing::info!(
            %stage,
            platform = platform.map(tracing::field::display),
            seconds = %format_args!("{:.2}", started.elapsed().as_secs_f64()),
            cache_hits = usage.found.difference(&usage.made).count(),
            cache_misses = usage.made.len(),
        );
        result
    }
}
