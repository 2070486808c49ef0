//! Progress on standard error, as bars on a terminal and plain lines elsewhere; results on
//! standard output.

use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use boincpack_support::progress::Reporter;
use boincpack_support::units::bytes;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

const PLAIN_LINE_EVERY: Duration = Duration::from_secs(15);

pub struct Terminal {
    wants_json: bool,
    /// Bars are drawn on a terminal, unless lines of tracing would break them up.
    draws_bars: bool,
    step: Mutex<Option<CurrentStep>>,
}

struct CurrentStep {
    name: String,
    /// Hidden when there is no terminal, where it only counts.
    bar: ProgressBar,
    last_line: Instant,
}

impl Terminal {
    pub fn new(wants_json: bool, is_verbose: bool) -> Self {
        if is_verbose {
            let lines = tracing_subscriber::fmt::layer()
                .without_time()
                .with_level(false)
                .with_target(false);
            let only_ours = Targets::new().with_target("boincpack", LevelFilter::INFO);
            tracing_subscriber::registry()
                .with(lines.with_writer(std::io::stderr))
                .with(only_ours)
                .init();
        }
        let draws_bars = std::io::stderr().is_terminal() && !is_verbose;
        Self { wants_json, draws_bars, step: Mutex::new(None) }
    }

    fn current(&self) -> MutexGuard<'_, Option<CurrentStep>> {
        self.step.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn finish_step(&self) {
        if let Some(CurrentStep { name, bar, .. }) =
            self.current().take().filter(|step| !step.bar.is_hidden())
        {
            bar.finish_and_clear();
            eprintln!("{name} ({:.0} s)", bar.elapsed().as_secs_f64());
        }
    }

    /// Prints a command's result: `data` with `--json`, and `text` without.
    pub fn print(&self, data: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        self.finish_step();
        let output = if self.wants_json { serde_json::to_string_pretty(data)? } else { text() };
        match writeln!(std::io::stdout(), "{}", output.trim_end()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }
}

impl Reporter for Terminal {
    fn step(&self, name: &str, total: u64) {
        self.finish_step();
        let template = match total {
            0 => "{spinner} {msg} ({elapsed})",
            _ => "{msg} [{wide_bar}] {decimal_bytes} of {decimal_total_bytes}, {eta} left",
        };
        let style =
            ProgressStyle::with_template(template).expect("a valid template").progress_chars("=> ");
        let screen = if self.draws_bars {
            ProgressDrawTarget::stderr()
        } else {
            ProgressDrawTarget::hidden()
        };
        let bar = ProgressBar::with_draw_target(Some(total), screen)
            .with_style(style)
            .with_message(name.to_owned());
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        } else {
            eprintln!("{name}");
        }
        *self.current() =
            Some(CurrentStep { name: name.to_owned(), bar, last_line: Instant::now() });
    }

    fn advance(&self, count: u64) {
        if let Some(CurrentStep { bar, last_line, .. }) = &mut *self.current() {
            bar.inc(count);
            if bar.is_hidden() && last_line.elapsed() >= PLAIN_LINE_EVERY {
                let total = bar.length().filter(|total| *total > 0);
                eprintln!(
                    "  {}{}",
                    bytes(bar.position()),
                    total.map_or(String::new(), |total| format!(" of {}", bytes(total)))
                );
                *last_line = Instant::now();
            }
        }
    }

    fn note(&self, message: &str) {
        match &*self.current() {
            Some(step) => step.bar.suspend(|| eprintln!("{message}")),
            None => eprintln!("{message}"),
        }
    }
}
