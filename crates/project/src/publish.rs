//! Deciding what a project lacks of a release, and whether it may have it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::Version;
use boincpack_boinc::server::PLAN_CLASS_FILE;
use boincpack_pack::Digest;
use boincpack_release::{Manifest, PUBLIC_KEY_FILE, SignedWith, VersionDir, diff, keys};
use serde::Serialize;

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
        let (mut steps, mut advice) = (self.uploads(folder, release)?, Vec::new());
        let templates = self.templates(folder, release, &mut steps)?;
        steps.extend((!records.contains(&(app.clone(), *version))).then_some(Step::Record));

        let before = self.shell.read(PLAN_CLASS_FILE)?;
        let after = class_file::merge(before.as_deref(), &release.classes());
        let after = after.with_context(|| {
            format!("cannot add to the project's {PLAN_CLASS_FILE}; run `lint` on it, and mend it")
        })?;
        let mut changed: Vec<String> =
            release.classes().into_iter().map(|class| class.name).collect();
        changed.retain(|name| {
            before.as_ref().and_then(|xml| class_file::definition(xml, name))
                != class_file::definition(&after, name)
        });
        steps.extend(
            (!changed.is_empty()).then(|| Step::PlanClasses { changed, bytes: after.clone() }),
        );
        steps.extend(
            (!in_folders.iter().any(|one| (&one.app, one.version) == (app, *version)))
                .then_some(Step::Version),
        );

        let can_update =
            !self.shell.text("if [ -x bin/update_versions ]; then echo yes; fi", &[])?.is_empty();
        let (mut is_in_database, mut retired) = (false, Vec::new());
        if self.has_database() || retires {
            let mut versions = self.versions_in_database()?;
            is_in_database = add_cells(release, &mut versions)? == 0;
            steps.extend((!is_in_database).then_some(Step::ExactProgress));
            if retires {
                ensure!(
                    is_in_database || can_update,
                    "the project has no bin/update_versions to run first; drop --retire"
                );
                let own: Vec<AppVersion> =
                    versions.iter().filter(|one| one.app == *app).cloned().collect();
                retired = self.plan_retirement(&own, None, Some(release), allowed)?.retired;
                versions.retain(|one| !retired.contains(one));
            }
            let outcome =
                Outcome { release, versions: &versions, class_files: (before.as_deref(), &after) };
            self.refuse(self.risks(&outcome)?, allowed)?;
        } else if !in_folders.iter().any(|one| one.app == *app) {
            advice.push(how_to_register(release));
        }
        match (is_in_database, can_update) {
            (true, _) => {}
            (_, true) => steps.push(Step::UpdateVersions),
            _ => advice.push("To add the version to the database, run in the project's folder:\n  bin/update_versions".to_owned()),
        }
        steps.extend((!retired.is_empty()).then_some(Step::Retire { versions: retired }));
        advice.push(format!(
            "To make workunits:\n  {}",
            release.workunit.create_work(app, &templates)
        ));

        let earlier = records.iter().rfind(|(other, number)| other == app && number < version);
        let previous = earlier.map_or(Ok(None), |(_, number)| self.record(app, *number))?;
        let nothing = Manifest { cells: Vec::new(), ..release.clone() };
        let downloads = diff::between(previous.as_ref().unwrap_or(&nothing), release);
        let previous = previous.map(|previous| previous.version);
        Ok(Publication { app: app.clone(), version: *version, previous, downloads, steps, advice })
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

    fn uploads(&self, folder: &Path, release: &Manifest) -> Result<Vec<Step>> {
        const HASH: &str = r#"while read -r name; do if [ -e "$1/$name" ]; then echo "$name $(sha256sum <"$1/$name")"; fi; done"#;
        let mut missing = BTreeMap::new();
        for cell in &release.cells {
            let version = VersionDir::open(&cell.folder.under(folder))?;
            for (name, file) in &cell.files {
                let path = version.folder.join(name);
                let is_program = version.programs().any(|program| program == path);
                let step = Step::Upload {
                    name: name.clone(),
                    size: file.size,
                    source: (path, file.sha256),
                    is_program,
                };
                missing.insert(name.as_str(), (file.sha256, step));
            }
        }
        let names: String = missing.keys().map(|name| format!("{name}\n")).collect();
        let found = self
            .shell
            .feed(HASH, &[&self.download_dir], |stdin| stdin.write_all(names.as_bytes()))?;
        for (name, hash) in
            String::from_utf8_lossy(&found).lines().filter_map(|line| line.split_once(' '))
        {
            ensure!(
                missing
                    .remove(name)
                    .is_none_or(|(sha256, _)| hash.starts_with(&sha256.to_string())),
                "{}/{name} in the project has other bytes than ours, and BOINC's names are immutable. \
                 If that copy is damaged, remove it and publish again",
                self.download_dir
            );
        }
        Ok(missing.into_values().map(|(_, step)| step).collect())
    }

    /// Gives their paths. One that differs from the project's gets the version in its name.
    fn templates(
        &self,
        folder: &Path,
        release: &Manifest,
        steps: &mut Vec<Step>,
    ) -> Result<[String; 2]> {
        const LIST: &str =
            r#"for path in "$1" "$1"_*; do if [ -f "$path" ]; then sha256sum "$path"; fi; done"#;
        let mut paths = Manifest::template_paths(&release.app);
        for path in &mut paths {
            let (bytes, listing) =
                (fs_err::read(folder.join(&*path))?, self.shell.text(LIST, &[path])?);
            let existing: Vec<(&str, &str)> =
                listing.lines().filter_map(|line| line.split_once("  ")).collect();
            if let Some((_, same)) =
                existing.iter().find(|(hash, _)| *hash == Digest::of(&bytes).to_string())
            {
                *path = same.to_string();
                continue;
            }
            let names = [path.clone(), format!("{path}_{}", release.version)];
            let free = names.iter().find(|name| existing.iter().all(|(_, taken)| taken != name));
            *path = free
                .with_context(|| {
                    format!("{} in the project is not this release's; move it away", names[1])
                })?
                .clone();
            steps.push(Step::Template { path: path.clone(), bytes });
        }
        Ok(paths)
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
