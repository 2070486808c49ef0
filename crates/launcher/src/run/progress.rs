//! How far a job is, kept in the slot so that a restart changes nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use boincpack_support::files::write_durable;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::trouble::Setbacks;

const FIGURE_FORMAT: u32 = 1;
const MILESTONES_FILE: &str = "milestones.json";
const FIGURE_FILE: &str = "progress.json";
/// The client takes 1 to mean that the task is over.
const ALMOST_DONE: f64 = 0.9999;

/// What must survive a power cut. Written seldom, and flushed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Milestones {
    format: u32,
    /// Whether this task found the environment not yet installed.
    pub install_counts: Option<bool>,
    /// As it stood when these were written.
    figure: Figure,
    pub finished_steps: usize,
    pub setbacks: Setbacks,
    /// The last wait for a card that this version serves.
    pub card_wait_seconds: u64,
    pub runs_after_repair: u32,
    /// Outputs that the client gave as links, with where each leads from the slot.
    pub output_links: BTreeMap<String, PathBuf>,
}

impl Milestones {
    /// Format 2 brought setbacks, runs after a repair, and links that lead from the slot.
    fn lowest_format(&self) -> u32 {
        let has_relative_link = self.output_links.values().any(|link| link.is_relative());
        let has_had_trouble = self.setbacks != Setbacks::default() || self.runs_after_repair > 0;
        if has_relative_link || has_had_trouble { 2 } else { 1 }
    }

    pub fn save(&self, work_folder: &Path) -> io::Result<()> {
        write_durable(&work_folder.join(MILESTONES_FILE), &serde_json::to_vec(self)?)
    }
}

/// What changes every second, and so is not flushed. It only ever grows.
#[derive(Clone, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(default)]
struct Figure {
    format: u32,
    step: usize,
    fraction: f64,
    /// The step's running time, over all starts.
    step_seconds: f64,
}

pub struct Progress {
    pub milestones: Milestones,
    figure: Figure,
    saved_figure: Figure,
    /// The part of the whole that the current step covers.
    share: (f64, f64),
    pub seconds_since_movement: f64,
}

fn load<T: DeserializeOwned + Default>(path: &Path) -> T {
    serde_json::from_slice(&fs::read(path).unwrap_or_default()).unwrap_or_default()
}

impl Progress {
    pub fn load(work_folder: &Path) -> Self {
        let milestones: Milestones = load(&work_folder.join(MILESTONES_FILE));
        let latest: Figure = load(&work_folder.join(FIGURE_FILE));
        let figure = if latest > milestones.figure { latest } else { milestones.figure.clone() };
        let figure = Figure { format: FIGURE_FORMAT, ..figure };
        Self {
            milestones,
            saved_figure: figure.clone(),
            figure,
            share: (0.0, 0.0),
            seconds_since_movement: 0.0,
        }
    }

    /// A copy to save, which takes long enough that no lock should be held for it.
    pub fn milestones_now(&self) -> Milestones {
        Milestones {
            format: self.milestones.lowest_format(),
            figure: self.figure.clone(),
            ..self.milestones.clone()
        }
    }

    /// Saves the figure and then gives it, so that no restart reports less than was reported. It
    /// is tried only once, as the thread that answers the client must not wait for a scanner.
    pub fn fraction_to_report(&mut self, work_folder: &Path) -> f64 {
        if self.figure != self.saved_figure {
            let file = work_folder.join(FIGURE_FILE);
            let (json, scratch) = (serde_json::to_vec(&self.figure), file.with_extension("new"));
            if fs::write(&scratch, json.unwrap_or_default())
                .and_then(|()| fs::rename(&scratch, &file))
                .is_ok()
            {
                self.saved_figure = self.figure.clone();
            }
        }
        self.saved_figure.fraction
    }

    /// Starts the step at `place` among `weights`, or takes it up again.
    pub fn begin_step(&mut self, place: usize, weights: &[f64]) {
        let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let weight = weights.get(place).unwrap_or(&0.0);
        self.share = (weights.iter().take(place).sum::<f64>() / total, weight / total);
        if place > self.figure.step {
            (self.figure.step, self.figure.step_seconds) = (place, 0.0);
        }
        self.advance(0.0);
    }

    /// Under the stock wrapper, the figure is that of one step alone.
    pub fn begin_alone(&mut self, place: usize) {
        self.share = (0.0, 1.0);
        if self.figure.step != place {
            self.figure = Figure { format: FIGURE_FORMAT, step: place, ..Figure::default() };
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
    fn a_restart_keeps_running_time_and_a_power_cut_keeps_what_was_flushed() {
        let folder = tempfile::tempdir().unwrap();
        let work = folder.path();
        let start = || {
            let mut progress = Progress::load(work);
            [0, 1].into_iter().for_each(|place| progress.begin_step(place, &[0.0, 1.0]));
            progress
        };
        let mut progress = start();
        for fraction in [0.25, 0.5] {
            progress.milestones_now().save(work).unwrap();
            progress.add_running_time(3.0, true);
            progress.advance(fraction);
            progress.fraction_to_report(work);
        }
        assert_eq!((start().fraction_to_report(work), start().step_seconds()), (0.5, 6.0));
        fs::write(work.join(FIGURE_FILE), [0; 40]).unwrap();
        assert_eq!((start().fraction_to_report(work), start().step_seconds()), (0.25, 3.0));
    }

    #[test]
    fn milestones_of_both_formats_are_read() {
        let fixture =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/format-2/slot");
        let earlier = tempfile::tempdir().unwrap();
        let format_1 = r#"{"format":1,"finished_steps":2,"postponed_seconds":0,"output_links":{"out":"/p/r"}}"#;
        fs::write(earlier.path().join(MILESTONES_FILE), format_1).unwrap();
        for (folder, link) in [(earlier.path(), "/p/r"), (&fixture, "../../projects/p/r")] {
            let milestones = Progress::load(folder).milestones;
            assert_eq!(
                (milestones.finished_steps, &*milestones.output_links["out"]),
                (2, Path::new(link))
            );
        }
    }

    #[test]
    fn creeping_always_rises_and_never_arrives() {
        let figures: Vec<f64> = (0..2000).map(|second| creep(second.into(), 100.0)).collect();
        assert!(figures.is_sorted_by(|a, b| a < b && b - a < 0.0101));
        assert_eq!(figures[50], 0.5);
        assert!(figures[1999] < 1.0);
    }
}
