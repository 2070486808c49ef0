//! Making an install that tasks may be running from equal to its listing.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use boincpack_support::text::counted;
use boincpack_support::units::bytes;

use super::frames::{self, Destination};
use super::plan::{InstallPlan, PlannedFile};
use super::progress::{HASHING_THREADS, InstallProgress, filter_in_parallel};
use super::remove;
use super::repairs::Repair;
use super::request::Install;
use super::staging::{staged_name, swap_in};
use super::stamps::Stamps;
use super::survey::{Survey, is_cache_folder};
use crate::{Error, sys};

/// Why an install is being looked through.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Doubt {
    /// Some of its stamps have changed, so those files are hashed.
    Touched,
    /// A task has failed, so all are.
    TaskFailed,
    /// Its path is no longer the one that its files name.
    Moved,
    /// It was never flushed to disk.
    Unflushed,
}

impl Doubt {
    /// For the log.
    fn likely_cause(self) -> &'static str {
        match self {
            Self::Touched | Self::TaskFailed => {
                "If this recurs, the app may be writing to them, or a virus scanner removing them: \
                 exclude BOINC's data directory from its scans"
            }
            Self::Moved => "The data directory has moved",
            Self::Unflushed => "The host may have lost power just after installing",
        }
    }
}

/// What one repair works with.
pub(super) struct Mender<'a> {
    pub install: &'a Install<'a>,
    pub plan: &'a InstallPlan<'a>,
    pub staging: &'a Path,
    pub progress: &'a InstallProgress<'a>,
}

impl Mender<'_> {
    /// Repairs the install, and gives the caches that packages have added to it.
    pub fn mend(&self, doubt: Doubt) -> Result<Vec<PathBuf>, Error> {
        let (survey, stamps) = self.mend_once(doubt, true)?;
        // A repair changes stamps, and only a look that comes after them can vouch for the new ones.
        match stamps.hold(self.plan.root) {
            true => Ok(survey.caches),
            false => Ok(self.mend_once(Doubt::Touched, false)?.0.caches),
        }
    }

    /// Stamps a tree that has just been unpacked. A scanner may have removed a file already.
    pub fn vouch_for_new(&self) -> Result<(), Error> {
        let plan = self.plan;
        let mut stamps = Stamps::take(plan.root, plan.paths(), self.staging);
        let lost = filter_in_parallel(&plan.files, HASHING_THREADS, |file| {
            self.progress.advance(0).map(|()| !file.has_shape_at(&plan.place_of(file)))
        })?;
        if !lost.is_empty() {
            self.log_restoring(&lost, Doubt::Touched);
            self.restore(&lost)?;
            stamps = Stamps::take(plan.root, plan.paths(), self.staging);
        }
        Ok(stamps.write(&self.install.state)?)
    }

    fn mend_once(&self, doubt: Doubt, is_first_look: bool) -> Result<(Survey, Stamps), Error> {
        let plan = self.plan;
        let state = &self.install.state;
        let earlier = Stamps::read(state).unwrap_or_default();
        let listed: HashSet<&str> = plan.paths().collect();
        let cache_folders =
            earlier.paths().filter(|path| !listed.contains(path) && plan.root.join(path).is_dir());
        // Before anything is read, so that a change during the reading shows next time.
        let mut stamps = Stamps::take(plan.root, plan.paths().chain(cache_folders), self.staging);
        let set_aside: HashSet<&str> = earlier.set_aside().collect();
        let is_excused =
            |path: &str| set_aside.contains(path) || self.progress.host.may_write(path);

        let survey = Survey::of(plan, state, self.staging, self.progress)?;
        let damaged = survey.differences.iter().filter(|(path, _)| !is_excused(path));
        let damaged = Vec::from_iter(damaged);
        if let Some((path, fate)) = damaged.first() {
            self.progress.host.log(&format!(
                "repairing {} from the listing, such as that {path} {fate}",
                counted(damaged.len(), "difference")
            ));
            self.count_damage(damaged.iter().map(|(path, _)| path.as_str()), &survey)?;
        } else if survey.modes > 0 {
            Repair::Harmless.count(state)?;
        }
        survey.tidy(plan, self.progress)?;

        let touched: HashSet<&str> = stamps.changed_since(&earlier).collect();
        let wrong = filter_in_parallel(&plan.files, HASHING_THREADS, |file| {
            let is_suspect = doubt != Doubt::Touched || touched.contains(file.path.as_str());
            Ok(is_suspect && !file.is_at(&plan.place_of(file), self.progress)?)
        })?;
        let is_outdated =
            |file: &PlannedFile| doubt == Doubt::Moved && file.placed.file.relocations.is_some();
        let (harmless, damaged): (Vec<&PlannedFile>, Vec<&PlannedFile>) =
            wrong.iter().partition(|file| is_excused(file.path.as_str()) || is_outdated(file));
        if !damaged.is_empty() {
            self.log_restoring(&damaged, doubt);
            self.count_damage(damaged.iter().map(|file| file.path.as_str()), &survey)?;
        } else if harmless.iter().any(|file| is_outdated(file)) {
            self.log_restoring(&harmless, doubt);
            Repair::Harmless.count(state)?;
        }
        if is_first_look {
            self.note_scratch_folders(&touched, &survey, &wrong);
        }
        self.restore(&wrong)?;
        self.unshare();

        let stamped: HashSet<String> = stamps.paths().map(str::to_owned).collect();
        for folder in survey.cache_folders.iter().filter(|folder| !stamped.contains(*folder)) {
            stamps.add_unknown(folder);
        }
        self.progress.advance(0)?;
        stamps.write(state)?;
        Ok((survey, stamps))
    }

    /// A file that has come and gone is no damage. But two workunits at once could share it, so a
    /// trial must hear of it.
    fn note_scratch_folders(
        &self,
        touched: &HashSet<&str>,
        survey: &Survey,
        wrong: &[&PlannedFile],
    ) {
        let plan = self.plan;
        let host = self.progress.host;
        let mut explained = survey.explained_folders(plan.root);
        explained.extend(wrong.iter().map(|file| plan.root.join(file.path.parent().unwrap_or(""))));
        let folders = plan.folders.iter().chain(&[""]).filter(|folder| touched.contains(**folder));
        for folder in folders.filter(|folder| !is_cache_folder(folder) && !host.may_write(folder)) {
            if !explained.contains(&plan.root.join(folder)) {
                host.note_change(folder);
            }
        }
    }

    /// The caches go too, as they may have been made from what was damaged.
    fn count_damage<'p>(
        &self,
        paths: impl Iterator<Item = &'p str>,
        survey: &Survey,
    ) -> Result<(), Error> {
        Repair::Damage.count(&self.install.state)?;
        paths.for_each(|path| self.progress.host.note_change(path));
        survey.caches.iter().for_each(|cache| drop(remove(cache)));
        Ok(())
    }

    fn log_restoring(&self, files: &[&PlannedFile], doubt: Doubt) {
        self.progress.host.log(&format!(
            "restoring {} missing or changed files, such as {}. {}",
            files.len(),
            files[0].path,
            doubt.likely_cause()
        ));
    }

    /// Gives each hard-linked file bytes of its own, so that a write to it changes no other file.
    /// Earlier launchers link equal files. The install works without this, so a failure is only logged.
    fn unshare(&self) {
        let is_shared = |file: &&PlannedFile| {
            sys::file_facts(&self.plan.place_of(file)).is_ok_and(|found| found.names > 1)
        };
        let shared: Vec<&PlannedFile> = self.plan.files.iter().filter(is_shared).collect();
        if shared.is_empty() {
            return;
        }
        let host = self.progress.host;
        host.log(&format!(
            "giving {} hard-linked files bytes of their own, which takes {} of disk",
            shared.len(),
            bytes(size_of_all(&shared))
        ));
        if let Err(error) = self.restore(&shared) {
            host.log(&format!("they stay linked for now: {error}"));
        }
    }

    /// Each file is made whole elsewhere and then renamed, as the old one may be running.
    fn restore(&self, files: &[&PlannedFile]) -> Result<(), Error> {
        if files.is_empty() {
            return Ok(());
        }
        let Self { install, plan, staging, progress } = self;
        install.check_room(size_of_all(files), 0, progress.host)?;
        progress.expect(size_of_all(files));
        let targets: Vec<Destination> =
            files.iter().map(|file| Destination { file, place: staged_name(staging) }).collect();
        let jobs = frames::jobs(plan.contents, &targets);
        frames::write(&targets, &Vec::from_iter(&jobs), progress, &|_, _| Ok(()))?;
        let staged: Vec<PathBuf> = targets.iter().map(|target| target.place.clone()).collect();
        sys::flush_files(&staged, &|| progress.tick())?;
        for Destination { file, place } in &targets {
            if !file.is_at(place, progress)? {
                return Err(Error::Failed(format!(
                    "{} is wrong again as soon as it is unpacked. A virus scanner may be removing \
                     it, or the disk may be failing or unable to hold programs",
                    file.path
                )));
            }
            swap_in(place, &plan.place_of(file))?;
        }
        Ok(())
    }
}

fn size_of_all(files: &[&PlannedFile]) -> u64 {
    files.iter().map(|file| file.placed.size()).sum()
}
