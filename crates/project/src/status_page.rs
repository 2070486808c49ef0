//! `status --html`: batches' progress, run times by cell, and failures by cause.

use anyhow::Result;
use boincpack_release::page::page;
use boincpack_server::protocol::{Moment, Request};
use boincpack_support::text::{counted, printable};
use boincpack_support::units::duration;
use maud::{Markup, html};

use crate::{Alarm, AppFailures, BatchReport, Estimates, Project};

const MOST_BATCHES: usize = 12;
const MOST_GROUPS: usize = 30;
/// The width of each chart, in its own units, and the room for its labels.
const WIDTH: f64 = 400.0;
const LEFT: f64 = 48.0;

impl Project<'_> {
    /// The page for the whole project, or only for `app` or the batch of that name.
    pub fn status_page(&self, app: Option<&str>, batch: Option<&str>) -> Result<String> {
        let mut batches = if self.runs_our_program() { self.batches(batch)? } else { Vec::new() };
        let app = app
            .map(str::to_owned)
            .or(batch.and(batches.first()).map(|batch| batch.status.app.clone()));
        batches.retain(|batch| app.as_ref().is_none_or(|app| *app == batch.status.app));
        let charts = batches.iter().rev().take(MOST_BATCHES).map(|batch| {
            let moments: Vec<Moment> =
                self.ask(None, &Request::Progress(batch.status.name.clone()))?;
            Ok(progress(batch, &moments))
        });
        let charts = charts.collect::<Result<Vec<_>>>()?;
        let lines = self.status(app.as_deref())?;
        let (alarms, estimates) = (self.alarms(&lines)?, self.estimates(&lines)?);
        let failures = self.failures(app.as_deref(), batch)?;
        let body = html! {
            @for one in &alarms { (alarm(one)) }
            h2 { "Batches" }
            @if charts.is_empty() { p { "There is no batch." } }
            div.charts { @for chart in charts { section { (chart) } } }
            h2 { "Run times by cell" }
            p.aside { "Each line spans the valid results from the fastest to the slowest. The box holds the middle half, and the mark is the median." }
            div.charts { @for release in &estimates { section { (run_times(release)) } } }
            h2 { "Failures by cause" }
            @if failures.is_empty() { p { "No result has failed." } }
            @for app in &failures { (groups(app)) }
        };
        Ok(page(
            &format!("Status of {}", printable(batch.or(app.as_deref()).unwrap_or(&self.place))),
            body,
        ))
    }
}

fn alarm(alarm: &Alarm) -> Markup {
    html! { div.alarm { p { (alarm) } @if let Some(line) = &alarm.rollback { pre { (line) } } } }
}

fn progress(batch: &BatchReport, moments: &[Moment]) -> Markup {
    const HEIGHT: f64 = 140.0;
    let status = &batch.status;
    let start = moments.first().map_or(0, |moment| moment.time);
    let span = moments.last().map_or(0, |moment| moment.time.saturating_sub(start)).max(1);
    let x = |time: u64| LEFT + (WIDTH - LEFT) * time.saturating_sub(start) as f64 / span as f64;
    let y = |count: usize| HEIGHT * (1.0 - count as f64 / status.jobs.max(1) as f64);
    let area = |count: fn(&Moment) -> usize| {
        let steps =
            moments.iter().map(|moment| format!("H{:.1}V{:.1}", x(moment.time), y(count(moment))));
        format!("M{LEFT} {HEIGHT}{}V{HEIGHT}Z", String::from_iter(steps))
    };
    html! {
        h3 { (printable(&status.name)) " " span.aside { "(" (status.app) ")" } }
        p {
            b.good { (status.succeeded) " succeeded" } ", " b.bad { (status.failed) " failed" } ", "
            (status.running) " running, " (status.waiting) " waiting"
            @if status.cancelled > 0 { ", " (status.cancelled) " cancelled" }
            @if let Some(left) = status.seconds_left { "; " (duration(left)) " left" }
        }
        svg viewBox=(format!("0 -10 {WIDTH} {}", HEIGHT + 32.0)) role="img" aria-label="Jobs that have ended, over time" {
            @for count in [0, status.jobs / 2, status.jobs] {
                line.rule x1=(LEFT) x2=(WIDTH) y1=(y(count)) y2=(y(count)) {}
                text x=(LEFT - 6.0) y=(y(count) + 4.0) text-anchor="end" { (count) }
            }
            path.bad d=(area(|moment| moment.succeeded + moment.failed)) {}
            path.good d=(area(|moment| moment.succeeded)) {}
            text x=(LEFT) y=(HEIGHT + 17.0) { "submitted" }
            text x=(WIDTH) y=(HEIGHT + 17.0) text-anchor="end" { (duration(span)) " later" }
        }
        @for hindrance in &batch.hindrances { p.alarm { "Note: " (hindrance) "." } }
    }
}

/// On a scale of powers, as a card may be a hundred times as fast as a processor.
fn run_times(release: &Estimates) -> Markup {
    const ROW: f64 = 42.0;
    const TICKS: [(f64, &str); 8] = [
        (1.0, "1 s"),
        (10.0, "10 s"),
        (60.0, "1 min"),
        (600.0, "10 min"),
        (3600.0, "1 h"),
        (21_600.0, "6 h"),
        (86_400.0, "1 day"),
        (604_800.0, "7 days"),
    ];
    let cells = &release.seconds_by_cell;
    let all = || cells.values().flatten().copied();
    let first = TICKS
        .iter()
        .rposition(|(tick, _)| all().all(|seconds| *tick <= seconds))
        .unwrap_or(0)
        .min(TICKS.len() - 2);
    let last = TICKS
        .iter()
        .position(|(tick, _)| all().all(|seconds| *tick >= seconds))
        .unwrap_or(TICKS.len() - 1)
        .max(first + 1);
    let (least, most) = (TICKS[first].0, TICKS[last].0);
    let x = |seconds: f64| {
        20.0 + (WIDTH - 40.0) * (seconds.clamp(least, most) / least).ln() / (most / least).ln()
    };
    let height = ROW * cells.len() as f64;
    html! {
        h3 { (release.app) " " (release.version) }
        svg viewBox=(format!("0 0 {WIDTH} {}", height + 22.0)) role="img" aria-label="Run times by cell" {
            @for (tick, label) in &TICKS[first..=last] {
                line.rule x1=(x(*tick)) x2=(x(*tick)) y1=(height - 4.0) y2=(height + 3.0) {}
                text x=(x(*tick)) y=(height + 17.0) text-anchor="middle" { (label) }
            }
            line.rule x1=(x(least)) x2=(x(most)) y1=(height) y2=(height) {}
            @for (row, (cell, times)) in cells.iter().enumerate() {
                @let [fastest, low, median, high, slowest] = [0, 1, 2, 3, 4].map(|quarter| times[(times.len() - 1) * quarter / 4]);
                @let top = ROW * row as f64;
                text x="20" y=(top + 13.0) { (cell) ": " (duration(median as u64)) ", " (counted(times.len(), "result")) }
                rect.good x=(x(fastest)) width=(x(slowest) - x(fastest)) y=(top + 25.0) height="2" {}
                rect.good.faint x=(x(low)) width=(x(high) - x(low)) y=(top + 19.0) height="14" {}
                rect.good x=(x(median) - 1.5) width="3" y=(top + 19.0) height="14" {}
            }
        }
    }
}

fn groups(app: &AppFailures) -> Markup {
    let largest = app.groups.first().map_or(1, |group| group.count);
    html! {
        p.aside { (app) }
        @for group in app.groups.iter().take(MOST_GROUPS) {
            h3 { (group.cause) }
            div.bar style=(format!("width: {}%", 100 * group.count / largest)) {}
            p { (counted(group.count, "failure")) " on " (counted(group.hosts, "host")) "." }
            @if !group.shared.is_empty() { ul { @for shared in &group.shared { li { "They share the " (shared) "." } } } }
            details {
                summary { "The log of result " (group.example.id) " (" (group.example.workunit) ")" }
                pre { (group.example.log) }
            }
        }
    }
}
