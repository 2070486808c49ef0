//! Whether a beta release is fit to become the stable one.

use anyhow::{Result, ensure};
use boincpack_release::{Channel, Manifest};

use crate::guards::listed;
use crate::{AppVersion, Project, Risk, VersionState};

impl Project<'_> {
    /// Fails if promoting `beta` runs a risk that is not `allowed`.
    pub fn ensure_promotable(&self, beta: &Manifest, allowed: &[Risk]) -> Result<()> {
        let (title, published) =
            (format!("{} {}", beta.app, beta.version), self.record(&beta.app, beta.version)?);
        ensure!(
            published.is_none_or(|published| published.content() == beta.content()),
            "the project's {title} has other content than this one; promote the project's own, with --app"
        );
        let lines = self.status(Some(&beta.app))?;
        let (mut untested, mut is_retired) = (Vec::new(), false);
        for cell in &beta.cells {
            let line = lines.iter().find(|line| line.version.is_same(&AppVersion::of(beta, cell)));
            let [successes, failures] = line
                .map_or([None; 2], |line| [line.successes, line.failures])
                .map(Option::unwrap_or_default);
            self.reporter
                .note(&format!("{}: {successes} successes, {failures} failures", cell.name()));
            untested.extend((successes == 0).then(|| cell.name()));
            is_retired |= line.is_some_and(|line| line.state == VersionState::Retired);
        }
        let mut risks = Vec::new();
        if !untested.is_empty() {
            risks.push((
                Risk::Untested,
                format!("{title} has no successful result on {}; wait for one", listed(untested)),
            ));
        }
        if is_retired && lines.iter().all(|line| line.version.version <= beta.version) {
            risks.push((
                Risk::Downgrade,
                format!("{title} was withdrawn, with no newer beta; name another with --from"),
            ));
        }
        if self.has_stable_moved_past(beta)? {
            risks.push((
                Risk::Downgrade,
                format!("the stable app has moved past {title}; to go back, use `rollback`"),
            ));
        }
        self.refuse(risks, allowed)
    }

    /// It has had this content and left it, or has that of a later beta.
    fn has_stable_moved_past(&self, beta: &Manifest) -> Result<bool> {
        let records = self.records()?;
        let contents_since = |app: &str| -> Result<Vec<_>> {
            let later =
                records.iter().filter(|(other, number)| other == app && *number >= beta.version);
            later
                .map(|(_, number)| Ok(self.record(app, *number)?.map(|release| release.content())))
                .collect()
        };
        let (stable, own) =
            (contents_since(&Channel::Stable.app(beta.name()))?, Some(beta.content()));
        Ok(match stable.last().filter(|newest| **newest != own) {
            Some(newest) => stable.contains(&own) || contents_since(&beta.app)?.contains(newest),
            None => false,
        })
    }
}
