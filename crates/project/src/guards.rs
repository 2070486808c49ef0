//! What the database shows that a publication would break.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use boincpack_model::{Channel, Manifest};
use boincpack_server::database::Parameter::Text;
use boincpack_support::text::listed;

use crate::class_file::{self, ClassFile};
use crate::offered::{loaded, sent};
use crate::set_up::how_to_register;
use crate::{AppVersion, Project, Risk};

/// A project's state once a release is in it.
pub(crate) struct Forecast<'a> {
    pub release: &'a Manifest,
    pub versions: &'a [AppVersion],
    pub classes: &'a ClassFile,
}

impl Forecast<'_> {
    pub fn risks(&self) -> impl Iterator<Item = (Risk, String)> {
        [self.lost_classes(), self.lost_hosts(), self.stale()].into_iter().flatten()
    }

    pub fn lost_classes(&self) -> Option<(Risk, String)> {
        let before = self.classes.before.as_deref();
        let defined = class_file::classes(before.unwrap_or_default());
        let changed = self.changed_classes();
        // With no file, every class is one of BOINC's own.
        let is_lost = |class: &str| {
            before.is_none() || defined.contains_key(class) && changed.contains(class)
        };
        let others = loaded(self.versions).filter(|offered| offered.app != self.release.app);
        let lost = listed(
            others.filter(|offered| !offered.plan_class.is_empty() && is_lost(&offered.plan_class)),
        );
        let cause = match before {
            None => {
                "creating plan_class_spec.xml turns BOINC's built-in classes off; write theirs into that file first"
            }
            Some(_) => {
                "this release defines that class otherwise; give it another name under [plan_classes]"
            }
        };
        (!lost.is_empty())
            .then(|| (Risk::LostClass, format!("{lost} would lose their plan class, as {cause}")))
    }

    /// An older version stays in a class that two systems share, which this release divides.
    fn lost_hosts(&self) -> Option<(Risk, String)> {
        let changed = self.changed_classes();
        let is_narrowed = |name: &str| {
            changed.contains(name)
                && self
                    .release
                    .cells
                    .iter()
                    .any(|cell| cell.plan_class == name && cell.needs.leaves_hosts_to_others())
        };
        let narrowed = listed(self.still_sent().filter(|offered| is_narrowed(&offered.plan_class)));
        (!narrowed.is_empty()).then(|| {
            let fix = "build the platforms of both systems, or give each its own name under [plan_classes]";
            (Risk::LostClass, format!("{narrowed} would lose the hosts that this release takes out of their class; {fix}"))
        })
    }

    fn changed_classes(&self) -> BTreeSet<String> {
        class_file::changed(self.classes.before.as_deref().unwrap_or_default(), &self.classes.after)
    }

    /// The app's older versions that the scheduler would go on sending.
    fn still_sent(&self) -> impl Iterator<Item = &AppVersion> {
        sent(self.versions).filter(|offered| {
            offered.app == self.release.app && offered.version < self.release.version
        })
    }

    fn stale(&self) -> Option<(Risk, String)> {
        let stale = listed(self.still_sent());
        let fix = "if a platform is missing, build the release with all of them. Otherwise give --retire, \
                   with --allow last-version if a cell is meant to end";
        (!stale.is_empty()).then(|| {
            (
                Risk::StaleClasses,
                format!("{stale} would still be sent, as this release lacks their classes; {fix}"),
            )
        })
    }
}

impl Project<'_> {
    /// Fails on any risk that is not `allowed`, and warns of the others.
    pub(crate) fn refuse(&self, risks: Vec<(Risk, String)>, allowed: &[Risk]) -> Result<()> {
        let (accepted, refused): (Vec<_>, Vec<_>) =
            risks.iter().partition(|(risk, _)| allowed.contains(risk));
        for (_, cause) in accepted {
            self.reporter.note(&format!("warning: {cause}"));
        }
        let lines =
            refused.iter().map(|(risk, cause)| format!("\n  {cause} (or give --allow {risk})"));
        ensure!(refused.is_empty(), "nothing was changed, because{}", lines.collect::<String>());
        Ok(())
    }

    /// If the publication `sets_up` the app, it need not be registered yet.
    pub(crate) fn risks_in_database(
        &self,
        release: &Manifest,
        sets_up: bool,
    ) -> Result<Vec<(Risk, String)>> {
        let app =
            self.query("SELECT beta, deprecated FROM app WHERE name = ?", &[Text(&release.app)])?;
        let app = app.first();
        let too_many_apps = self.too_many_apps(app.is_none().into())?;
        // update_versions stops at an unknown app's folder, for every other app too.
        if app.is_none() && !sets_up {
            let no_room = too_many_apps.map(|(_, cause)| format!("With it, {cause}."));
            let advice = [no_room, Some(how_to_register(release)), self.missing_daemons(release)?];
            bail!(
                "the project has no app {} yet, so nothing was changed. {}",
                release.app,
                Vec::from_iter(advice.into_iter().flatten()).join("\n")
            );
        }
        let mut risks = Vec::from_iter(too_many_apps);
        ensure!(
            app.is_none_or(|app| app.text(1) == "0"),
            "the project has deprecated the app {}; undo that first",
            release.app
        );
        let platforms = self.query("SELECT name, deprecated FROM platform", &[])?;
        for name in release.cells.iter().map(|cell| &cell.boinc_platform) {
            match platforms.iter().find(|row| row.text(0) == *name) {
                Some(row) => ensure!(
                    row.text(1) == "0",
                    "the project has deprecated the platform {name}; undo that first"
                ),
                None => ensure!(
                    sets_up,
                    "the project lacks the platform {name}; give --set-up, or add it to project.xml and run bin/xadd"
                ),
            }
        }
        if release.channel == Channel::Beta && !sets_up && app.is_some_and(|app| app.text(0) == "0")
        {
            let cause = format!(
                "every volunteer would get this test build; give --set-up, or run UPDATE app SET beta=1 WHERE name='{}';",
                release.app
            );
            risks.push((Risk::PublicBeta, cause));
        }
        risks.extend(self.queued_for_other_files(release)?);
        Ok(risks)
    }
}
