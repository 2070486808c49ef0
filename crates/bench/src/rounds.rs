//! Timing several things in turn, so that a slow spell of the machine falls on all of them.

use std::path::Path;

use anyhow::Result;
use boincpack_support::progress::Reporter;
use serde::Serialize;

use crate::measure::Cost;

pub const ROUNDS: usize = 5;

/// Several timings of one thing, in seconds.
#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    /// The middle one.
    pub median: f64,
    /// The shortest and the longest.
    pub range: [f64; 2],
}

impl Spread {
    pub(crate) fn of(seconds: impl IntoIterator<Item = f64>) -> Self {
        let mut seconds = Vec::from_iter(seconds);
        seconds.sort_by(f64::total_cmp);
        Self { median: seconds[seconds.len() / 2], range: [seconds[0], seconds[seconds.len() - 1]] }
    }
}

/// One way of shipping the environment.
#[derive(Serialize)]
pub struct Way {
    /// What the table calls it.
    pub name: String,
    /// The bytes that a new volunteer downloads.
    pub download: u64,
    /// What making it cost, where that was measured.
    pub packing: Option<Cost>,
    /// From downloaded to the task's first line: the median.
    pub first_start_seconds: f64,
    /// The shortest and the longest of those.
    pub first_start_range: [f64; 2],
    /// From the second task's start to that of its program.
    pub later_start_seconds: f64,
    /// The bytes on a host's disk with one task running.
    pub disk_for_one_task: u64,
    /// The same with four.
    pub disk_for_four_tasks: u64,
    /// The launcher's, during the first start.
    pub peak_memory: Option<u64>,
}

impl Way {
    /// What a volunteer feels: from the first byte to the first task, at 100 Mbit/s.
    pub fn first_task_seconds(&self) -> f64 {
        self.download as f64 / (100e6 / 8.0) + self.first_start_seconds
    }
}

/// A way of shipping the app whose files are ready to download.
pub trait Contender {
    /// Starts tasks on a new host in the empty folder `host`.
    fn start(&self, host: &Path) -> Result<Way>;
}

/// The figures of each contender. `after_round` may time something else in the same turns.
pub fn in_turn(
    contenders: &[&dyn Contender],
    host: &Path,
    reporter: &dyn Reporter,
    mut after_round: impl FnMut() -> Result<()>,
) -> Result<Vec<Way>> {
    let mut results: Vec<Vec<Way>> = contenders.iter().map(|_| Vec::new()).collect();
    for round in 1..=ROUNDS {
        reporter.step(&format!("Timing starts, round {round} of {ROUNDS}"), 0);
        for (contender, rounds) in contenders.iter().zip(&mut results) {
            fs_err::create_dir_all(host)?;
            rounds.push(contender.start(host)?);
            fs_err::remove_dir_all(host)?;
        }
        after_round()?;
    }
    Ok(results.into_iter().map(summarise).collect())
}

fn summarise(mut rounds: Vec<Way>) -> Way {
    let first = Spread::of(rounds.iter().map(|way| way.first_start_seconds));
    Way {
        first_start_seconds: first.median,
        first_start_range: first.range,
        later_start_seconds: Spread::of(rounds.iter().map(|way| way.later_start_seconds)).median,
        peak_memory: rounds.iter().filter_map(|way| way.peak_memory).max(),
        ..rounds.swap_remove(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_round_moves_the_range_and_not_the_median() {
        let spread = Spread::of([2.0, 30.0, 1.0, 4.0, 3.0]);
        assert_eq!((spread.median, spread.range), (3.0, [1.0, 30.0]));
    }
}
