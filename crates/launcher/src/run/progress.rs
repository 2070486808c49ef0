//! How far a job is, kept in the slot so that a restart goes back to the last checkpoint, and no further.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use boincpack_support::files::write_durable;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::setbacks::Setbacks;
use super::stdout::{Seam, Seams};
use crate::plain;
use crate::sys::Stamp;

const FORMAT: u32 = 3;
const MILESTONES_FILE: &str = "milestones.json";
const FIGURE_FILE: &str = "progress.json";
/// The client takes 1 to mean that the task is over.
const ALMOST_DONE: f64 = 0.9999;
/// A longer gap between ticks is a sleeping host or a stopped process, and not running time.
const LONGEST_TICK: f64 = 1.0;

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
    /// Those in the `stdout` of the task that finished last.
    pub seams: Option<Seams>,
}

impl Milestones {
    pub fn save(&self, work_folder: &Path) -> io::Result<()> {
        write_durable(&work_folder.join(MILESTONES_FILE), &serde_json::to_vec(self)?)
    }
}

/// What changes every second, and so is not flushed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Figure {
    format: u32,
    /// How often it has been saved, which shows the later of two copies.
    serial: u64,
    step: usize,
    fraction: f64,
    /// The highest that `fraction` has been in any run.
    furthest: f64,
    /// The step's running time, without what restarts have thrown away.
    step_seconds: f64,
    /// Where a restart of the step's task would go back to. `None` until that task starts.
    checkpoint: Option<Checkpoint>,
    /// How that task stood at its first start.
    start: Option<Checkpoint>,
    /// Where that task has gone on in its `stdout`.
    seams: Vec<Seam>,
}

/// How a task stood at its last checkpoint, or else at its start.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub is_start: bool,
    /// That of the task's `checkpoint` file.
    pub stamp: Option<Stamp>,
    pub stdout: Seam,
    fraction: f64,
    step_seconds: f64,
}

pub struct Progress {
    pub milestones: Milestones,
    figure: Figure,
    saved_figure: Figure,
    /// Whether the figure is that of a run which has ended, and whose work is partly lost.
    is_of_ended_run: bool,
    /// The part of the whole that the current step covers.
    share: (f64, f64),
    pub seconds_since_movement: f64,
}

fn load<T: DeserializeOwned + Default>(path: &Path) -> T {
    serde_json::from_slice(&plain::read(path).unwrap_or_default()).unwrap_or_default()
}

impl Progress {
    pub fn load(work_folder: &Path) -> Self {
        let milestones: Milestones = load(&work_folder.join(MILESTONES_FILE));
        let latest: Figure = load(&work_folder.join(FIGURE_FILE));
        let flushed = milestones.figure.clone();
        let figure = if latest.serial > flushed.serial { latest } else { flushed };
        let figure = Figure { format: FORMAT, ..figure };
        Self {
            milestones,
            saved_figure: figure.clone(),
            figure,
            is_of_ended_run: true,
            share: (0.0, 0.0),
            seconds_since_movement: 0.0,
        }
    }

    /// A copy to save, which takes long enough that no lock should be held for it.
    pub fn milestones_now(&mut self) -> Milestones {
        self.figure.serial += 1;
        Milestones { format: FORMAT, figure: self.figure.clone(), ..self.milestones.clone() }
    }

    /// Saves the figure and gives it. Saving is tried only once, as the thread that answers the
    /// client must not wait for a scanner.
    pub fn fraction_to_report(&mut self, work_folder: &Path) -> f64 {
        if self.figure != self.saved_figure {
            self.figure.serial += 1;
            let file = work_folder.join(FIGURE_FILE);
            let scratch = file.with_extension("new");
            let json = serde_json::to_vec(&self.figure).unwrap_or_default();
            if plain::write(&scratch, &json).and_then(|()| fs::rename(&scratch, &file)).is_ok() {
                self.saved_figure = self.figure.clone();
            }
        }
        let kept = self.figure.checkpoint.as_ref().filter(|_| self.is_of_ended_run);
        kept.map_or(self.figure.fraction, |checkpoint| checkpoint.fraction)
    }

    pub fn last_checkpoint(&self) -> Option<&Checkpoint> {
        self.figure.checkpoint.as_ref()
    }

    /// The step whose task has started, and whose end has not been noted.
    pub fn step_of_unended_task(&self) -> Option<usize> {
        self.figure.checkpoint.as_ref().map(|_| self.figure.step)
    }

    /// Makes this moment the one that a restart goes back to.
    pub fn keep(&mut self, is_start: bool, stamp: Option<Stamp>, stdout: Seam) {
        let Figure { fraction, step_seconds, .. } = self.figure;
        self.figure.checkpoint =
            Some(Checkpoint { is_start, stamp, stdout, fraction, step_seconds });
        if is_start {
            self.figure.start = self.figure.checkpoint.clone();
        }
    }

    /// Has a restart go back to the task's start. `stamp` is what is left of its checkpoint file.
    pub fn forget_checkpoints(&mut self, stamp: Option<Stamp>) {
        self.figure.checkpoint =
            self.figure.start.clone().map(|start| Checkpoint { stamp, ..start });
    }

    /// Goes back to the last checkpoint, for a task that is about to start.
    pub fn go_back(&mut self, stdout: Option<&Path>) {
        self.is_of_ended_run = false;
        let figure = &mut self.figure;
        let Some(checkpoint) = &mut figure.checkpoint else { return };
        figure.fraction = checkpoint.fraction;
        figure.step_seconds = checkpoint.step_seconds;
        figure.seams.retain(|seam| seam.most < checkpoint.stdout.most);
        if let Some(stdout) = stdout.filter(|_| checkpoint.stdout.least < checkpoint.stdout.most) {
            checkpoint.stdout.note_rest_of_line(stdout);
            figure.seams.push(checkpoint.stdout.clone());
        }
    }

    /// Ends the step's task for good, and gives the seams in its `stdout`.
    pub fn end_task(&mut self) -> Vec<Seam> {
        self.figure.checkpoint = None;
        self.figure.start = None;
        std::mem::take(&mut self.figure.seams)
    }

    /// Forgets all the job's work.
    pub fn start_over(&mut self) {
        self.figure = Figure { format: FORMAT, serial: self.figure.serial, ..Figure::default() };
        self.milestones.finished_steps = 0;
        self.milestones.seams = None;
    }

    /// Starts the step at `place` among `weights`, or takes it up again.
    pub fn begin_step(&mut self, place: usize, weights: &[f64]) {
        let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let weight = weights.get(place).unwrap_or(&0.0);
        self.share = (weights.iter().take(place).sum::<f64>() / total, weight / total);
        if place > self.figure.step {
            self.enter(place);
        }
        self.advance(0.0);
    }

    /// Under the stock wrapper, the figure is that of one step alone.
    pub fn begin_alone(&mut self, place: usize) {
        self.share = (0.0, 1.0);
        if self.figure.step != place {
            self.enter(place);
            self.figure.fraction = 0.0;
            self.figure.furthest = 0.0;
        }
    }

    fn enter(&mut self, step: usize) {
        self.end_task();
        self.figure.step = step;
        self.figure.step_seconds = 0.0;
    }

    /// Takes the current step's own fraction. Within a run, the figure never goes back. Says whether
    /// this is further than any run has come.
    pub fn advance(&mut self, fraction_of_step: f64) -> bool {
        let fraction = self.share.0 + self.share.1 * fraction_of_step.clamp(0.0, 1.0);
        let has_moved = fraction > self.figure.fraction && self.figure.fraction < ALMOST_DONE;
        if has_moved {
            self.figure.fraction = fraction.min(ALMOST_DONE);
            self.seconds_since_movement = 0.0;
        }
        let is_furthest = self.figure.fraction > self.figure.furthest;
        self.figure.furthest = self.figure.furthest.max(self.figure.fraction);
        is_furthest
    }

    pub fn add_running_time(&mut self, since_last_tick: f64, task_is_running: bool) {
        let seconds = since_last_tick.min(LONGEST_TICK);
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
    fn a_restart_goes_back_to_the_checkpoint_and_a_power_cut_to_the_one_that_was_flushed() {
        let folder = tempfile::tempdir().unwrap();
        let work = folder.path();
        let start = || {
            let mut progress = Progress::load(work);
            [0, 1].into_iter().for_each(|place| progress.begin_step(place, &[0.0, 1.0]));
            progress
        };
        let mut progress = start();
        for fraction in [0.25, 0.5, 0.75] {
            if fraction == 0.5 {
                progress.milestones_now().save(work).unwrap();
            }
            // The host has slept for an hour, which counts as one tick.
            progress.add_running_time(3600.0, true);
            progress.advance(fraction);
            if fraction < 0.75 {
                progress.keep(false, None, Seam::default());
            }
            progress.fraction_to_report(work);
        }
        let restarted = || {
            let mut progress = start();
            let first_report = progress.fraction_to_report(work);
            progress.go_back(None);
            (first_report, progress.figure.fraction, progress.step_seconds())
        };
        assert_eq!(restarted(), (0.5, 0.5, 2.0));
        fs::write(work.join(FIGURE_FILE), [0; 40]).unwrap();
        assert_eq!(restarted(), (0.25, 0.25, 1.0));
    }

    #[test]
    fn milestones_of_every_format_are_read() {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures");
        let fixture = fixtures.join("format-2/slot");
        let newest = Progress::load(&fixtures.join("format-3/slot"));
        let checkpoint = newest.last_checkpoint().unwrap();
        assert_eq!((checkpoint.fraction, checkpoint.stdout.most), (0.5, 4));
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
