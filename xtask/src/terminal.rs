//! Progress on standard error, as bars on a terminal and plain lines elsewhere; results on
//! standard output. All that goes to standard error passes through here, and has its secrets masked.

use std::collections::HashSet;
use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use boincpack_support::progress::Reporter;
use boincpack_support::secrets::masked;
use boincpack_support::units::bytes;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// Without a terminal, a long step gets a line for each such part of its bytes, if that took long enough.
const PLAIN_PARTS: u64 = 4;
const PLAIN_LINE_EVERY: Duration = Duration::from_secs(15);

pub struct Terminal {
    wants_json: bool,
    /// Bars are drawn on a terminal, unless lines of tracing would break them up.
    draws_bars: bool,
    pub is_verbose: bool,
    step: Mutex<Option<CurrentStep>>,
    /// The steps that have had their line.
    named: Mutex<HashSet<String>>,
}

struct CurrentStep {
    name: String,
    /// Hidden when there is no terminal, where it only counts.
    bar: ProgressBar,
    last_line: Instant,
    parts_shown: u64,
}

/// Standard error, for tracing, which writes each of its lines in one piece.
struct MaskedErrors;

impl Write for MaskedErrors {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        std::io::stderr().write_all(masked(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        std::io::stderr().flush()
    }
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
                .with(lines.with_writer(|| MaskedErrors))
                .with(only_ours)
                .init();
        }
        let draws_bars = std::io::stderr().is_terminal() && !is_verbose;
        Self { wants_json, draws_bars, is_verbose, step: Mutex::default(), named: Mutex::default() }
    }

    fn current(&self) -> MutexGuard<'_, Option<CurrentStep>> {
        self.step.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_new(&self, step: &str) -> bool {
        self.named.lock().unwrap_or_else(PoisonError::into_inner).insert(step.to_owned())
    }

    pub fn finish_step(&self) {
        if let Some(CurrentStep { name, bar, .. }) =
            self.current().take().filter(|step| !step.bar.is_hidden())
        {
            bar.finish_and_clear();
            // A step that was over at once needs no line.
            if bar.elapsed().as_secs() > 0 {
                eprintln!("{name} ({:.0} s)", bar.elapsed().as_secs_f64());
            }
        }
    }

    /// A bar that counts jobs. Where no bar is drawn, it is hidden.
    pub fn bar_of_jobs(&self) -> ProgressBar {
        self.finish_step();
        let style = ProgressStyle::with_template("[{wide_bar}] {msg}").expect("a valid template");
        let screen = if self.draws_bars {
            ProgressDrawTarget::stderr()
        } else {
            ProgressDrawTarget::hidden()
        };
        ProgressBar::with_draw_target(None, screen).with_style(style.progress_chars("=> "))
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
        let name = &masked(name);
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
        } else if self.is_new(name) {
            eprintln!("{name}");
        }
        *self.current() = Some(CurrentStep {
            name: name.to_owned(),
            bar,
            last_line: Instant::now(),
            parts_shown: 0,
        });
    }

    fn advance(&self, count: u64) {
        let Some(CurrentStep { name, bar, last_line, parts_shown }) = &mut *self.current() else {
            return;
        };
        bar.inc(count);
        let done = bar.position();
        let total = bar.length().unwrap_or(0);
        let parts = done.saturating_mul(PLAIN_PARTS).checked_div(total).unwrap_or(0);
        let is_due = (*parts_shown + 1..PLAIN_PARTS).contains(&parts)
            && last_line.elapsed() >= PLAIN_LINE_EVERY;
        if bar.is_hidden() && is_due {
            eprintln!("  {name}: {} of {}", bytes(done), bytes(total));
            *last_line = Instant::now();
            *parts_shown = parts;
        }
    }

    fn note(&self, message: &str) {
        let message = masked(message);
        match &*self.current() {
            Some(step) => step.bar.suspend(|| eprintln!("{message}")),
            None => eprintln!("{message}"),
        }
    }
}
