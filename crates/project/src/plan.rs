//! Deciding what a project lacks of a release, and whether it may have it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boincpack_boinc::Version;
use boincpack_boinc::server::PLAN_CLASS_FILE;
use boincpack_checks::lint;
use boincpack_model::{Finding, Manifest};
use boincpack_pack::Digest;
use boincpack_release::diff;
use boincpack_support::text::listed;
use serde::Serialize;

use crate::class_edits::ClassEdits;
use crate::class_file::{self, ClassFile, Edits};
use crate::class_history::forerunners;
use crate::daemons::{ASSIMILATOR, Daemon};
use crate::feeder::{RetiringOrder, too_many_versions};
use crate::guards::Forecast;
use crate::offered::add_cells;
use crate::set_up::{SetUp, SetUpStep, how_to_register};
use crate::survey::Survey;
use crate::{AppVersion, Project, PublishOptions, Risk};

/// In the order in which they are made. Volunteers get the release only from `UpdateVersions` on.
#[derive(Serialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum PublishStep {
    /// Give the app something that it needs besides its versions.
    SetUp(SetUpStep),
    /// Copy a shipped file to the download folder.
    Upload {
        /// Its name.
        name: String,
        /// Its size in bytes.
        size: u64,
        /// Where it is here, and its hash.
        #[serde(skip)]
        source: (PathBuf, Digest),
        /// Whether it needs the execute bit.
        #[serde(skip)]
        is_program: bool,
    },
    /// Install a workunit template.
    Template {
        /// Its path in the project.
        path: String,
        /// Its text.
        #[serde(skip)]
        bytes: Vec<u8>,
    },
    /// Store `release.json`.
    Record,
    /// Write `plan_class_spec.xml`.
    PlanClasses {
        /// The classes that are new or differ.
        changed: Vec<String>,
        /// The whole new file.
        #[serde(skip)]
        bytes: Vec<u8>,
    },
    /// Add the version's folders under `apps`.
    Version,
    /// Have clients estimate time from progress.
    ExactProgress,
    /// Deprecate older versions early, as the feeder cannot load them beside the new ones.
    MakeRoom {
        /// Those versions.
        versions: Vec<AppVersion>,
    },
    /// Run the project's `update_versions`.
    UpdateVersions,
    /// Deprecate older versions.
    Retire {
        /// Those versions.
        versions: Vec<AppVersion>,
    },
}

/// What publishing a release has done, or would do.
#[derive(Serialize)]
pub struct Publication {
    /// The app's name.
    pub app: String,
    /// The release's number.
    pub version: Version,
    /// The release that `downloads` stand against.
    pub previous: Option<Version>,
    /// What each cell's volunteers download.
    pub downloads: Vec<diff::CellDiff>,
    /// The changes to the project, in order.
    pub steps: Vec<PublishStep>,
    /// What is left for a person to do.
    pub advice: Vec<String>,
}

/// How the version comes to be in the database.
#[derive(Clone, Copy, PartialEq)]
enum Registration {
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
        options: &PublishOptions,
    ) -> Result<Publication> {
        let retires = options.retires;
        let Manifest { app, version, .. } = release;
        self.reporter.step("Reading the project", 0);
        let survey = self.survey()?;
        self.check_number(release, &survey)?;
        let earlier =
            survey.records.iter().rfind(|(other, number)| other == app && number < version);
        let previous = earlier.map_or(Ok(None), |(_, number)| self.record(app, *number))?;
        let (classes, contested) = self.class_file(release, previous.as_ref(), &survey)?;
        let risks = [self.untried(release)?, self.daemons.blind_validator(release), contested];
        let risks = Vec::from_iter(risks.into_iter().flatten());
        let (is_in_database, RetiringOrder { first, last }) =
            self.guard(release, &survey, &classes, risks, options)?;
        let registration = self.registration(is_in_database)?;
        ensure!(
            !retires || matches!(registration, Registration::Done | Registration::Ours),
            "the project has no bin/update_versions to run first; drop --retire"
        );

        let set_up = match options.program {
            Some(program) if options.sets_up => self.plan_set_up(release, program)?,
            Some(program) => {
                SetUp { first: Vec::from_iter(self.program_update(program)?), ..SetUp::default() }
            }
            None => SetUp::default(),
        };
        let mut steps = Vec::from_iter(set_up.first.into_iter().map(PublishStep::SetUp));
        steps.extend(self.uploads(folder, release)?);
        let templates = self.templates(folder, release, &mut steps)?;
        let is_recorded = survey.records.contains(&(app.clone(), *version));
        let is_in_folders = survey
            .in_folders
            .iter()
            .any(|offered| (&offered.app, offered.version) == (app, *version));
        let is_awaited = matches!(registration, Registration::Ours | Registration::ByHand)
            && !classes.is_finished();
        let first_classes = if is_awaited { &classes.meanwhile } else { &classes.after };
        steps.extend((!is_recorded).then_some(PublishStep::Record));
        steps.extend(class_step(classes.before.as_deref(), first_classes));
        steps.extend((!is_in_folders).then_some(PublishStep::Version));
        steps
            .extend((self.has_database() && !is_in_database).then_some(PublishStep::ExactProgress));
        steps.extend((!first.is_empty()).then_some(PublishStep::MakeRoom { versions: first }));
        if registration == Registration::Ours {
            steps.push(PublishStep::UpdateVersions);
            steps.extend(class_step(Some(first_classes), &classes.after));
        }
        steps.extend((!last.is_empty()).then_some(PublishStep::Retire { versions: last }));

        steps.extend(set_up.last.into_iter().map(PublishStep::SetUp));

        let mut advice = set_up.advice;
        if !self.has_database() && !survey.in_folders.iter().any(|offered| offered.app == *app) {
            advice.push(how_to_register(release));
        }
        if matches!(registration, Registration::ByHand | Registration::Unseen) {
            advice.push("To add the version to the database, run in the project's folder:\n  bin/update_versions".to_owned());
            if *first_classes != classes.after {
                advice.push("Then publish again, to finish the plan classes.".to_owned());
            }
        }
        if options.sets_up || self.daemons.with_role(&ASSIMILATOR, app).any(Daemon::is_ours) {
            advice.push(format!(
                "To send jobs:\n  boincpack batch submit JOBS --app {app} --name NAME --project {}",
                self.place
            ));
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

    fn registration(&self, is_in_database: bool) -> Result<Registration> {
        const CAN_UPDATE: &str = "if [ -x bin/update_versions ]; then echo yes; fi";
        Ok(if is_in_database {
            Registration::Done
        } else if !self.shell.text(CAN_UPDATE, &[])?.is_empty() {
            Registration::Ours
        } else if self.has_database() {
            Registration::ByHand
        } else {
            Registration::Unseen
        })
    }

    /// Also gives the risk of replacing an administrator's values, which the file then does.
    fn class_file(
        &self,
        release: &Manifest,
        previous: Option<&Manifest>,
        survey: &Survey,
    ) -> Result<(ClassFile, Option<(Risk, String)>)> {
        let before = self.shell.read(PLAN_CLASS_FILE)?;
        let versions = if self.has_database() { &survey.in_database } else { &survey.in_folders };
        let history = self.class_history(versions, Some((&release.app, release.version)))?;
        let forerunners =
            previous.map(|previous| forerunners(previous, release)).unwrap_or_default();
        let new = release.classes();
        let edits = history.edits(before.as_deref().unwrap_or_default(), &new, &forerunners);
        let edits = Edits::from_iter(edits.into_iter().map(|(name, own)| (name, own.yielding())));
        if let Some(kept) = tags_by_class(&edits, ClassEdits::kept_tags) {
            self.reporter.note(&format!("Keeping the project's own {kept}."));
        }
        let contested = tags_by_class(&edits, |edits| edits.contested.clone()).map(|tags| {
            let cause = format!(
                "this release would replace the project's own {tags}; in {PLAN_CLASS_FILE}, \
                 give them the values that the release's copy of that file has"
            );
            (Risk::ClassEdits, cause)
        });
        let old = previous.map_or(Vec::new(), Manifest::classes);
        let file = ClassFile::new(before, &old, &new, &edits);
        let file = file.with_context(|| {
            format!("cannot add to the project's {PLAN_CLASS_FILE}; run `lint` on it, and mend it")
        })?;
        for finding in
            lint::check(PLAN_CLASS_FILE, &file.after).into_iter().filter(Finding::is_error)
        {
            self.reporter.note(&finding.fatal_if(false).to_string());
        }
        Ok((file, contested))
    }

    /// Refuses `risks`, and those that the project's versions show.
    /// Gives whether the database has the whole release, and the versions to retire.
    fn guard(
        &self,
        release: &Manifest,
        survey: &Survey,
        classes: &ClassFile,
        mut risks: Vec<(Risk, String)>,
        options: &PublishOptions,
    ) -> Result<(bool, RetiringOrder)> {
        let PublishOptions { allowed, retires, sets_up, .. } = *options;
        let in_folders = &survey.in_folders;
        if !self.has_database() && !retires {
            risks.extend(Forecast { release, versions: in_folders, classes }.lost_classes());
            return self.refuse(risks, allowed).map(|()| (false, RetiringOrder::default()));
        }
        risks.extend(self.risks_in_database(release, sets_up)?);
        let mut versions = survey.in_database.clone();
        let is_in_database = add_cells(release, &mut versions)? == 0;
        // update_versions also takes whatever else waits, such as a publication that stopped.
        let known = BTreeSet::from_iter(versions.iter().map(AppVersion::identity));
        let waiting = in_folders
            .iter()
            .filter(|offered| !is_in_database && !known.contains(&offered.identity()));
        versions.extend(Vec::from_iter(waiting.cloned()));
        versions.sort_by_key(|offered| offered.version);
        let mut retired = Vec::new();
        if retires {
            let own: Vec<AppVersion> =
                versions.iter().filter(|offered| offered.app == release.app).cloned().collect();
            retired = self.plan_retirement(&own, None, Some(release), allowed)?.retired;
        }
        let order = RetiringOrder::of(&versions, retired);
        let [peak, end] = [order.at_the_peak(&versions), order.at_the_end(&versions)];
        risks.extend(too_many_versions(&end).or(too_many_versions(&peak)));
        risks.extend(Forecast { release, versions: &end, classes }.risks());
        self.refuse(risks, allowed).map(|()| (is_in_database, order))
    }

    fn check_number(&self, release: &Manifest, survey: &Survey) -> Result<()> {
        let advice = "take the next free number with --version auto --project, in `release`, `merge` or `promote`";
        let other_app = release.channel.other().app(release.name());
        for (app, number) in survey.taken().iter().rev() {
            let own = release.version;
            ensure!(
                *app != release.app || *number <= own,
                "{app} has reached {number}, so {own} would never be sent; {advice}"
            );
            if [&release.app, &other_app].contains(&app) && *number == own {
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

fn class_step(old: Option<&[u8]>, new: &[u8]) -> Option<PublishStep> {
    let changed = Vec::from_iter(class_file::changed(old.unwrap_or_default(), new));
    (!changed.is_empty()).then(|| PublishStep::PlanClasses { changed, bytes: new.to_vec() })
}

/// Such as `<cpu_feature> in App_linux_cpu`. `None` if no class has any of these tags.
fn tags_by_class(edits: &Edits, tags: impl Fn(&ClassEdits) -> BTreeSet<String>) -> Option<String> {
    let of_classes = edits.iter().filter_map(|(name, edits)| {
        let tags = listed(tags(edits).iter().map(|tag| format!("<{tag}>")));
        (!tags.is_empty()).then(|| format!("{tags} in {name}"))
    });
    Some(Vec::from_iter(of_classes).join(" and ")).filter(|text| !text.is_empty())
}
