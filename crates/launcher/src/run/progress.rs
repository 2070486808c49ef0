//! How far a job is, kept in the slot so that a restart changes nothing.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use boincpack_support::files::{write_atomic, write_durable};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::slot::Slot;

const FORMAT: u32 = 1;
/// The client takes 1 to mean that the task is over.
const ALMOST_DONE: f64 = 0.9999;

/// What must survive a power cut. Written seldom, and flushed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Milestones {
    format: u32,
    /// Whether this task found the environment not yet installed.
    pub install_counts: Option<bool>,
    pub finished_steps: usize,
    pub postponed_seconds: u64,
    pub runs_after_repair: u32,
    /// Outputs that the client gave as links, with where each leads.
    pub output_links: BTreeMap<String, PathBuf>,
}

/// What changes every second. Losing it costs only the figure within one step.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Figure {
    format: u32,
    fraction: f64,
    step: usize,
    /// The step's running time, over all starts.
    step_seconds: f64,
}

pub struct Progress {
    pub milestones: Milestones,
    milestones_file: PathBuf,
    figure: Figure,
    saved_figure: Figure,
    figure_file: PathBuf,
    /// The part of the whole that the current step covers.
    share: (f64, f64),
    pub seconds_since_movement: f64,
}

fn load<T: DeserializeOwned + Default>(path: &Path) -> T {
    serde_json::from_slice(&std::fs::read(path).unwrap_or_default()).unwrap_or_default()
}

impl Progress {
    pub fn load(slot: &Slot) -> Self {
        let (milestones_file, figure_file) =
            (slot.work("milestones.json"), slot.work("progress.json"));
        let figure = Figure { format: FORMAT, ..load(&figure_file) };
        Self {
            milestones: Milestones { format: FORMAT, ..load(&milestones_file) },
            milestones_file,
            saved_figure: figure.clone(),
            figure,
            figure_file,
            share: (0.0, 0.0),
            seconds_since_movement: 0.0,
        }
    }

    pub fn save_milestones(&self) -> io::Result<()> {
        write_durable(&self.milestones_file, &serde_json::to_vec(&self.milestones)?)
    }

    /// Saves the figure and then gives it, so that no restart reports less than was reported.
    pub fn fraction_to_report(&mut self) -> f64 {
        if self.figure != self.saved_figure {
            let json = serde_json::to_vec(&self.figure).unwrap_or_default();
            let _ = write_atomic(&self.figure_file, &json);
            self.saved_figure = self.figure.clone();
        }
        self.figure.fraction
    }

    /// Starts the step at `place` among `weights`, or takes it up again.
    pub fn begin_step(&mut self, place: usize, weights: &[f64]) {
        let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let weight = weights.get(place).unwrap_or(&0.0);
        self.share = (weights.iter().take(place).sum::<f64>() / total, weight / total);
        if self.figure.step != place {
            (self.figure.step, self.figure.step_seconds) = (place, 0.0);
        }
        self.advance(0.0);
    }

    /// Under the stock wrapper, the figure is that of one step alone.
    pub fn begin_alone(&mut self, place: usize) {
        self.share = (0.0, 1.0);
        if self.figure.step != place {
            self.figure = Figure { format: FORMAT, step: place, ..Figure::default() };
        }
    }

    /// Takes the current step's own fraction. The figure never goes back.
    pub fn advance(&mut self, fraction_of_step: f64) -> bool {
        let fraction = self.share.0 + self.share.1 * fraction_of_step.clamp(0.0, 1.0);
        let has_moved = fraction > self.figure.fraction && self.figure.fraction < ALMOST_DONE;
        if has_moved {
            self.figure.fraction = fraction.min(ALMOST_DONE);
            self.seconds_since_movement = 0.0;
        }
        has_moved
    }

    pub fn add_running_time(&mut self, seconds: f64, task_is_running: bool) {
        self.seconds_since_movement += seconds;
        if task_is_running {
            self.figure.step_seconds += seconds;
        }
    }

    pub fn step_seconds(&self) -> f64 {
        self.figure.step_seconds
    }
}

/// A guess for a task with no progress file: steady to 90%, then ever slower and never done.
pub fn creep(seconds: f64, expected_seconds: f64) -> f64 {
    match seconds / expected_seconds {
        share @ ..0.9 => share,
        share => 1.0 - 0.01 / (share - 0.8),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn creeping_always_rises_and_never_arrives() {
        let figures: Vec<f64> = (0..2000).map(|second| creep(second.into(), 100.0)).collect();
        assert!(figures.is_sorted_by(|a, b| a < b && b - a < 0.0101));
        assert_eq!(figures[50], 0.5);
        assert!(figures[1999] < 1.0);
    }
}
