//! Deciding what a project lacks of a release, and whether it may have it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boincpack_boinc::Version;
use boincpack_boinc::server::PLAN_CLASS_FILE;
use boincpack_checks::{Finding, lint};
use boincpack_pack::Digest;
use boincpack_release::{Manifest, diff};
use serde::Serialize;

use crate::class_file::{self, ClassFile};
use crate::guards::{Outcome, how_to_register};
use crate::offered::add_cells;
use crate::survey::Survey;
use crate::{AppVersion, Project, Risk};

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

/// How the version comes to be in the database.
#[derive(Clone, Copy, PartialEq)]
enum Entry {
    Done,
    /// We run `update_versions`.
    Ours,
    /// A person does, and the next publication sees that.
    ByHand,
    /// A person does, and nothing will ever tell us.
    Unseen,
}

impl Project<'_> {
    pub(crate) fn plan(
        &self,
        folder: &Path,
        release: &Manifest,
        allowed: &[Risk],
        retires: bool,
    ) -> Result<Publication> {
        let Manifest { app, version, .. } = release;
        self.reporter.step("Reading the project", 0);
        let survey = self.survey()?;
        self.check_number(release, &survey)?;
        let earlier =
            survey.records.iter().rfind(|(other, number)| other == app && number < version);
        let previous = earlier.map_or(Ok(None), |(_, number)| self.record(app, *number))?;
        let classes = self.class_file(release, previous.as_ref())?;
        let (is_in_database, retired) = self.guard(release, &survey, &classes, retires, allowed)?;
        let entry = self.entry(is_in_database)?;
        ensure!(
            !retires || matches!(entry, Entry::Done | Entry::Ours),
            "the project has no bin/update_versions to run first; drop --retire"
        );

        let mut steps = self.uploads(folder, release)?;
        let templates = self.templates(folder, release, &mut steps)?;
        let is_recorded = survey.records.contains(&(app.clone(), *version));
        let is_in_folders =
            survey.in_folders.iter().any(|one| (&one.app, one.version) == (app, *version));
        let is_awaited = matches!(entry, Entry::Ours | Entry::ByHand) && !classes.is_finished();
        let first_classes = if is_awaited { &classes.meanwhile } else { &classes.after };
        steps.extend((!is_recorded).then_some(Step::Record));
        steps.extend(class_step(classes.before.as_deref(), first_classes));
        steps.extend((!is_in_folders).then_some(Step::Version));
        steps.extend((self.has_database() && !is_in_database).then_some(Step::ExactProgress));
        if entry == Entry::Ours {
            steps.push(Step::UpdateVersions);
            steps.extend(class_step(Some(first_classes), &classes.after));
        }
        steps.extend((!retired.is_empty()).then_some(Step::Retire { versions: retired }));

        let mut advice = Vec::new();
        if !self.has_database() && !survey.in_folders.iter().any(|one| one.app == *app) {
            advice.push(how_to_register(release));
        }
        if matches!(entry, Entry::ByHand | Entry::Unseen) {
            advice.push("To add the version to the database, run in the project's folder:\n  bin/update_versions".to_owned());
            if *first_classes != classes.after {
                advice.push("Then publish again, to finish the plan classes.".to_owned());
            }
        }
        advice.push(format!(
            "To make workunits:\n  {}",
            release.workunit.create_work(app, &templates)
        ));

        let nothing = Manifest { cells: Vec::new(), ..release.clone() };
        let downloads = diff::between(previous.as_ref().unwrap_or(&nothing), release);
        let previous = previous.map(|previous| previous.version);
        Ok(Publication { app: app.clone(), version: *version, previous, downloads, steps, advice })
    }

    fn entry(&self, is_in_database: bool) -> Result<Entry> {
        const CAN_UPDATE: &str = "if [ -x bin/update_versions ]; then echo yes; fi";
        Ok(if is_in_database {
            Entry::Done
        } else if !self.shell.text(CAN_UPDATE, &[])?.is_empty() {
            Entry::Ours
        } else if self.has_database() {
            Entry::ByHand
        } else {
            Entry::Unseen
        })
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
        survey: &Survey,
        classes: &ClassFile,
        retires: bool,
        allowed: &[Risk],
    ) -> Result<(bool, Vec<AppVersion>)> {
        let in_folders = &survey.in_folders;
        if !self.has_database() && !retires {
            let lost = Outcome { release, versions: in_folders, classes }.lost_classes();
            return self
                .refuse(Vec::from_iter(lost), &[Risk::LostClass])
                .map(|()| (false, Vec::new()));
        }
        let mut risks = self.risks_in_database(release)?;
        let mut versions = survey.in_database.clone();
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

    fn check_number(&self, release: &Manifest, survey: &Survey) -> Result<()> {
        let advice = "take the next free number with --version auto --project, in `release`, `merge` or `promote`";
        let twin = release.channel.other().app(release.name());
        for (app, number) in survey.taken().iter().rev() {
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

fn class_step(old: Option<&[u8]>, new: &[u8]) -> Option<Step> {
    let changed = class_file::changed(old.unwrap_or_default(), new);
    (!changed.is_empty()).then(|| Step::PlanClasses { changed, bytes: new.to_vec() })
}
