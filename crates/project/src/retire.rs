//! Deprecating versions, so that they are no longer sent.

use std::collections::BTreeSet;
use std::collections::btree_map::{BTreeMap, Entry};

use anyhow::{Context, Result, ensure};
use boincpack_boinc::Version;
use boincpack_boinc::server::PLAN_CLASS_FILE;
use boincpack_model::{Cell, Manifest};
use serde::Serialize;

use crate::class_file::ClassFile;
use crate::offered::{newest_by, sent};
use crate::shell::ProjectLock;
use crate::{AppVersion, Project, Risk};
use boincpack_server::database::Parameter::Number;

/// What retiring has done, or would do.
#[derive(Default, Serialize)]
pub struct Retirement {
    /// The versions that are no longer sent.
    pub retired: Vec<AppVersion>,
    /// Those that stay because nothing else serves their cell.
    pub kept: Vec<AppVersion>,
}

impl Project<'_> {
    /// Retires `version`, or else all but the newest, of `app` or else of every app that we published.
    pub fn retire(
        &self,
        app: Option<&str>,
        version: Option<Version>,
        allowed: &[Risk],
        is_dry_run: bool,
    ) -> Result<Retirement> {
        let lock = (!is_dry_run).then(|| self.shell.lock(self.reporter)).transpose()?;
        let mut versions = self.versions_in_database()?;
        let records = self.records()?;
        versions.retain(|offered| {
            app.map_or(records.iter().any(|(app, _)| *app == offered.app), |app| app == offered.app)
        });
        ensure!(
            versions.iter().any(|offered| version.is_none_or(|version| version == offered.version)),
            "the project has no such app or version; `status` lists what it has, and --app names one"
        );
        let retirement = self.plan_retirement(&versions, version, None, allowed)?;
        self.refuse(
            self.stranded(&versions, &after_retiring(&versions, &retirement.retired))?,
            allowed,
        )?;
        if let Some(lock) = lock {
            self.deprecate(&lock, &retirement.retired)?;
            self.restore_classes(&lock, &retirement.retired)?;
            self.have_database_reread(&lock, allowed)?;
        }
        Ok(retirement)
    }

    /// `coming` is a release among `versions` that has no record yet.
    pub(crate) fn plan_retirement(
        &self,
        versions: &[AppVersion],
        version: Option<Version>,
        coming: Option<&Manifest>,
        allowed: &[Risk],
    ) -> Result<Retirement> {
        let live: Vec<&AppVersion> = versions.iter().filter(|offered| offered.is_live).collect();
        let mut releases = BTreeMap::from_iter(
            coming.map(|release| ((release.app.clone(), release.version), Some(release.clone()))),
        );
        for offered in &live {
            if let Entry::Vacant(entry) = releases.entry((offered.app.clone(), offered.version)) {
                entry.insert(self.record(&offered.app, offered.version)?);
            }
        }
        let cell = |offered: &AppVersion| {
            let release = releases[&(offered.app.clone(), offered.version)].as_ref()?;
            release.cells.iter().find(|cell| AppVersion::of(release, cell).is_same(offered))
        };
        let is_alike = |(new, old): (&Cell, &Cell)| {
            new.platform == old.platform
                && new.tier.as_ref().zip(old.tier.as_ref()).is_none_or(|(new, old)| new == old)
        };
        // Of a version that was not ours, only the BOINC platform is known.
        let serves = |heir: &AppVersion, old: &AppVersion| {
            (&heir.app, &heir.boinc_platform) == (&old.app, &old.boinc_platform)
                && heir.version.number() >= heir.min_version
                && cell(heir).zip(cell(old)).is_none_or(is_alike)
        };
        let newest = newest_by(versions, |offered| &offered.app);
        let (going, mut staying): (Vec<&AppVersion>, Vec<_>) =
            live.iter().partition(|offered| match version {
                Some(version) => offered.version == version,
                None => newest[&offered.app] > offered.version,
            });
        let mut retirement = Retirement::default();
        for old in going.into_iter().rev() {
            let has_heir =
                staying.iter().any(|heir| heir.version != old.version && serves(heir, old));
            if has_heir || allowed.contains(&Risk::LastVersion) {
                retirement.retired.push(old.clone());
            } else {
                staying.push(old);
                retirement.kept.push(old.clone());
            }
        }
        retirement.retired.reverse();
        retirement.kept.reverse();
        Ok(retirement)
    }

    /// Where an older version comes back into service, its class must again admit its own hosts.
    fn restore_classes(&self, lock: &ProjectLock, retired: &[AppVersion]) -> Result<()> {
        let versions = self.versions_in_database()?;
        let mut names_by_heir: BTreeMap<_, Vec<&String>> = BTreeMap::new();
        let sent = Vec::from_iter(sent(&versions));
        for gone in retired {
            // Two systems may share the class, and the newer of their versions has defined it.
            let in_class = sent
                .iter()
                .filter(|other| (&other.app, &other.plan_class) == (&gone.app, &gone.plan_class));
            let heir =
                in_class.map(|other| other.version).max().filter(|heir| *heir < gone.version);
            if let Some(heir) = heir {
                names_by_heir.entry((&gone.app, heir)).or_default().push(&gone.plan_class);
            }
        }
        let mut classes = Vec::new();
        for ((app, heir), names) in names_by_heir {
            let defined = self.record(app, heir)?.map_or(Vec::new(), |release| release.classes());
            classes.extend(defined.into_iter().filter(|class| names.contains(&&class.name)));
        }
        if classes.is_empty() {
            return Ok(());
        }
        let before = self.shell.read(PLAN_CLASS_FILE)?;
        let history = self.class_history(&versions, None)?;
        let edits =
            history.edits(before.as_deref().unwrap_or_default(), &classes, &BTreeMap::new());
        let file = ClassFile::new(before, &[], &classes, &edits).with_context(|| {
            format!(
                "cannot restore the older classes in {PLAN_CLASS_FILE}; mend it, and use `rollback`"
            )
        })?;
        if file.is_finished() { Ok(()) } else { self.put_text(lock, PLAN_CLASS_FILE, &file.after) }
    }

    /// One statement, so that either all go or none.
    pub(crate) fn deprecate(&self, _: &ProjectLock, versions: &[AppVersion]) -> Result<()> {
        // Some have only just got their ids.
        let mut rows = self.versions_in_database()?;
        let after = after_retiring(&rows, versions);
        for app in BTreeSet::from_iter(versions.iter().map(|offered| &offered.app)) {
            self.repin(&after, app)?;
        }
        let going = BTreeSet::from_iter(versions.iter().map(AppVersion::identity));
        rows.retain(|row| going.contains(&row.identity()));
        let versions = rows;
        if !versions.is_empty() {
            let statement = format!(
                "UPDATE app_version SET deprecated = 1 WHERE id IN ({})",
                vec!["?"; versions.len()].join(", ")
            );
            self.query(
                &statement,
                &Vec::from_iter(versions.iter().map(|offered| Number(offered.id))),
            )?;
        }
        Ok(())
    }
}

fn after_retiring(versions: &[AppVersion], retired: &[AppVersion]) -> Vec<AppVersion> {
    let gone = BTreeSet::from_iter(retired.iter().map(AppVersion::identity));
    let after = |offered: &AppVersion| AppVersion {
        is_live: offered.is_live && !gone.contains(&offered.identity()),
        ..offered.clone()
    };
    versions.iter().map(after).collect()
}
