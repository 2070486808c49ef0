//! Deciding what a project lacks of a release, and whether it may have it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::Version;
use boincpack_boinc::server::PLAN_CLASS_FILE;
use boincpack_checks::{Finding, lint};
use boincpack_pack::Digest;
use boincpack_release::{Manifest, PUBLIC_KEY_FILE, SignedWith, diff, keys};
use serde::Serialize;

use crate::class_file::ClassFile;
use crate::guards::{Outcome, how_to_register};
use crate::{AppVersion, Project, Risk, class_file};

/// In the order in which they are made. Volunteers get the release only from `UpdateVersions` on.
#[derive(Serialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Step {
    Upload {
        name: String,
        size: u64,
        #[serde(skip)]
        source: (PathBuf, Digest),
        #[serde(skip)]
        is_program: bool,
    },
    Template {
        path: String,
        #[serde(skip)]
        bytes: Vec<u8>,
    },
    Record,
    PlanClasses {
        changed: Vec<String>,
        #[serde(skip)]
        bytes: Vec<u8>,
    },
    Version,
    ExactProgress,
    UpdateVersions,
    Retire {
        versions: Vec<AppVersion>,
    },
}

#[derive(Serialize)]
pub struct Publication {
    pub app: String,
    pub version: Version,
    /// The release that `downloads` stand against.
    pub previous: Option<Version>,
    pub downloads: Vec<diff::CellDiff>,
    pub steps: Vec<Step>,
    /// What is left for a person to do.
    pub advice: Vec<String>,
}

impl Project<'_> {
    /// With `retires`, the app's older versions are deprecated once this one is in.
    pub fn publish(
        &self,
        folder: &Path,
        allowed: &[Risk],
        retires: bool,
        is_dry_run: bool,
    ) -> Result<Publication> {
        let release = self.verified(folder)?;
        self.warn_without_database("nothing guards its other apps and queued work");
        if let Some(cell) = release.cells.iter().find(|cell| {
            !release.cells.iter().any(|one| one.platform == cell.platform && one.checks.was_tried)
        }) {
            let lacking = if release.checked { "trial run" } else { "checks" };
            self.reporter
                .note(&format!("warning: {} of this release has had no {lacking}", cell.platform));
        }
        let turn = (!is_dry_run).then(|| self.shell.take_turn(self.reporter)).transpose()?;
        let publication = self.plan(folder, &release, allowed, retires)?;
        if let Some(turn) = turn {
            let made = publication
                .steps
                .iter()
                .try_for_each(|step| self.make(&turn, step, folder, &release));
            made.context(
                "publishing stopped. Mend the cause and publish again, which finishes it",
            )?;
            if retires {
                self.deprecate(&turn, &[])?;
            }
        }
        Ok(publication)
    }

    fn verified(&self, folder: &Path) -> Result<Manifest> {
        let (shown, advice) = (folder.display(), "run `sign` on it with the project's private key");
        match Manifest::read(folder)?.signed_with {
            SignedWith::Nothing => bail!("{shown} is not signed; {advice}"),
            SignedWith::DevelopmentKey => {
                bail!("{shown} is signed with a development key; {advice}")
            }
            SignedWith::ProjectKey => {}
        }
        let is_trusted = keys::read_public(&folder.join(PUBLIC_KEY_FILE))? == self.key;
        ensure!(is_trusted, "{shown} is signed with another key than the project's; {advice}");
        boincpack_release::verify(folder, Some(&self.key), self.reporter)
    }

    fn plan(
        &self,
        folder: &Path,
        release: &Manifest,
        allowed: &[Risk],
        retires: bool,
    ) -> Result<Publication> {
        let Manifest { app, version, .. } = release;
        self.reporter.step("Reading the project", 0);
        self.check_number(release)?;
        let (records, in_folders) = (self.records()?, self.versions_in_folders()?);
        let earlier = records.iter().rfind(|(other, number)| other == app && number < version);
        let previous = earlier.map_or(Ok(None), |(_, number)| self.record(app, *number))?;
        let classes = self.class_file(release, previous.as_ref())?;
        let can_update =
            !self.shell.text("if [ -x bin/update_versions ]; then echo yes; fi", &[])?.is_empty();
        let (is_in_database, retired) =
            self.guard(release, &in_folders, &classes, retires, allowed)?;
        ensure!(
            !retires || is_in_database || can_update,
            "the project has no bin/update_versions to run first; drop --retire"
        );

        let (mut steps, mut advice) = (self.uploads(folder, release)?, Vec::new());
        let templates = self.templates(folder, release, &mut steps)?;
        steps.extend((!records.contains(&(app.clone(), *version))).then_some(Step::Record));
        // With neither, nothing would ever tell us that the version is in.
        let is_awaited =
            !is_in_database && (can_update || self.has_database()) && !classes.is_finished();
        let first = if is_awaited { &classes.meanwhile } else { &classes.after };
        steps.extend(class_step(classes.before.as_deref(), first));
        steps.extend(
            (!in_folders.iter().any(|one| (&one.app, one.version) == (app, *version)))
                .then_some(Step::Version),
        );
        steps.extend((self.has_database() && !is_in_database).then_some(Step::ExactProgress));
        if !self.has_database() && !in_folders.iter().any(|one| one.app == *app) {
            advice.push(how_to_register(release));
        }
        if can_update && !is_in_database {
            steps.extend(
                [Step::UpdateVersions].into_iter().chain(class_step(Some(first), &classes.after)),
            );
        } else if !is_in_database {
            let then = if *first == classes.after {
                ""
            } else {
                "\nThen publish again, to finish the plan classes."
            };
            advice.push(format!("To add the version to the database, run in the project's folder:\n  bin/update_versions{then}"));
        }
        steps.extend((!retired.is_empty()).then_some(Step::Retire { versions: retired }));
        advice.push(format!(
            "To make workunits:\n  {}",
            release.workunit.create_work(app, &templates)
        ));

        let nothing = Manifest { cells: Vec::new(), ..release.clone() };
        let downloads = diff::between(previous.as_ref().unwrap_or(&nothing), release);
        let previous = previous.map(|previous| previous.version);
        Ok(Publication { app: app.clone(), version: *version, previous, downloads, steps, advice })
    }

    fn class_file(&self, release: &Manifest, previous: Option<&Manifest>) -> Result<ClassFile> {
        let old = previous.map_or(Vec::new(), Manifest::classes);
        let file = ClassFile::new(self.shell.read(PLAN_CLASS_FILE)?, &old, &release.classes());
        let file = file.with_context(|| {
            format!("cannot add to the project's {PLAN_CLASS_FILE}; run `lint` on it, and mend it")
        })?;
        for finding in
            lint::check(PLAN_CLASS_FILE, &file.after).into_iter().filter(Finding::is_error)
        {
            self.reporter.note(&finding.fatal_if(false).to_string());
        }
        Ok(file)
    }

    /// Gives whether the database has the whole release, and the versions to retire.
    fn guard(
        &self,
        release: &Manifest,
        in_folders: &[AppVersion],
        classes: &ClassFile,
        retires: bool,
        allowed: &[Risk],
    ) -> Result<(bool, Vec<AppVersion>)> {
        if !self.has_database() && !retires {
            let lost = Outcome { release, versions: in_folders, classes }.lost_classes();
            return self
                .refuse(Vec::from_iter(lost), &[Risk::LostClass])
                .map(|()| (false, Vec::new()));
        }
        let mut risks = self.risks_in_database(release)?;
        let mut versions = self.versions_in_database()?;
        let is_in_database = add_cells(release, &mut versions)? == 0;
        // update_versions also takes whatever else waits, such as a publication that stopped.
        let waiting = in_folders
            .iter()
            .filter(|one| !is_in_database && !versions.iter().any(|known| known.is_same(one)));
        versions.extend(Vec::from_iter(waiting.cloned()));
        versions.sort_by_key(|one| one.version);
        let mut retired = Vec::new();
        if retires {
            let own: Vec<AppVersion> =
                versions.iter().filter(|one| one.app == release.app).cloned().collect();
            retired = self.plan_retirement(&own, None, Some(release), allowed)?.retired;
            versions.retain(|one| !retired.contains(one));
        }
        risks.extend(Outcome { release, versions: &versions, classes }.risks());
        self.refuse(risks, allowed).map(|()| (is_in_database, retired))
    }

    fn check_number(&self, release: &Manifest) -> Result<()> {
        let advice = "take the next free number with --version auto --project, in `release`, `merge` or `promote`";
        let twin = release.channel.other().app(release.name());
        for (app, number) in self.taken()?.iter().rev() {
            let own = release.version;
            ensure!(
                *app != release.app || *number <= own,
                "{app} has reached {number}, so {own} would never be sent; {advice}"
            );
            if [&release.app, &twin].contains(&app) && *number == own {
                let is_same = self
                    .record(app, own)?
                    .is_some_and(|record| record.content() == release.content());
                ensure!(
                    is_same,
                    "{app} {own} exists with other content, and a number is never reused; {advice}"
                );
            }
        }
        Ok(())
    }
}

/// Adds the cells that `versions` lack, and counts them.
pub(crate) fn add_cells(release: &Manifest, versions: &mut Vec<AppVersion>) -> Result<usize> {
    let min_version =
        versions.iter().find(|one| one.app == release.app).map_or(0, |one| one.min_version);
    let before = versions.len();
    for cell in
        release.cells.iter().map(|cell| AppVersion { min_version, ..AppVersion::of(release, cell) })
    {
        match versions.iter().find(|one| one.is_same(&cell)) {
            Some(one) => ensure!(
                one.is_live,
                "{one} is retired; reissue it with `rollback`, or give it the next number"
            ),
            None => versions.push(cell),
        }
    }
    Ok(versions.len() - before)
}

fn class_step(old: Option<&[u8]>, new: &[u8]) -> Option<Step> {
    let changed = class_file::changed(old.unwrap_or_default(), new);
    (!changed.is_empty()).then(|| Step::PlanClasses { changed, bytes: new.to_vec() })
}
