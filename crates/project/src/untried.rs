//! The platforms of a release whose job has never been run.

use anyhow::Result;
use boincpack_model::{Cell, Channel, FindingKind, Manifest};
use boincpack_support::text::listed;

use crate::{Project, Risk};

impl Project<'_> {
    /// A builder without Wine or namespaces gives less of a trial, though nobody asked for that.
    /// Any other lack of a trial is only noted.
    pub(crate) fn untried(&self, release: &Manifest) -> Result<Option<(Risk, String)>> {
        let platforms = release.cells_by_platform();
        let untried = platforms.filter(|cells| !cells.iter().any(|cell| cell.checks.was_tried));
        let was_wanted = release.checked && !release.waivers.covers_all(FindingKind::Trial);
        let (for_wine, others): (Vec<&Cell>, _) =
            untried.map(|cells| &cells[0]).partition(|cell| was_wanted && cell.os.needs_wine());
        let names = |cells: &[&Cell]| listed(cells.iter().map(|cell| &cell.platform));
        if !others.is_empty() {
            let lacking = if release.checked { "trial run" } else { "checks" };
            self.reporter
                .note(&format!("warning: this release has had no {lacking} on {}", names(&others)));
        }
        let exposed = release.cells_by_platform();
        let exposed =
            exposed.filter_map(|cells| cells.iter().find(|cell| cell.checks.lacked_bare_host));
        let exposed = Vec::from_iter(exposed);
        let mut causes = Vec::new();
        causes.extend((!for_wine.is_empty()).then(|| format!(
            "the job has had no trial run on {}; release again on x86-64 Linux, with Wine and a sample of each input",
            names(&for_wine)
        )));
        causes.extend((!exposed.is_empty()).then(|| {
            format!(
                "the trial of {} had no bare host; release again where user namespaces are allowed",
                names(&exposed)
            )
        }));
        if causes.is_empty() || self.has_published(release)? {
            return Ok(None);
        }
        Ok(Some((Risk::Untried, causes.join(". Also, "))))
    }

    /// Whether either channel has had this content, as before a promotion or a rollback.
    fn has_published(&self, release: &Manifest) -> Result<bool> {
        let apps = [Channel::Beta, Channel::Stable].map(|channel| channel.app(release.name()));
        for (app, version) in self.records()?.iter().rev().filter(|(app, _)| apps.contains(app)) {
            if self.record(app, *version)?.is_some_and(|old| old.content() == release.content()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
