//! One emitted app version, read as a host reads it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use boincpack_boinc::server::{VERSION_FILE, VersionFile, parse_version_xml};
use boincpack_launcher::install::{Depth, Install, InstallHost};
use boincpack_pack::{Contents, Entry, HostPath, Index, Job, TreeRef, allocated_size};
use boincpack_support::decoding::read_limited;
use boincpack_support::progress::Reporter;

use crate::manifest::ensure_plain;

/// Where an unpack that is not finished keeps its state.
const STATE_FOLDER: &str = ".boincpack-unpacking";

/// The folder of one app version.
pub struct VersionDir {
    /// The folder.
    pub folder: PathBuf,
    /// The files that its `version.xml` lists.
    pub files: Vec<VersionFile>,
    /// Its index.
    pub index: Index,
}

impl VersionDir {
    /// Reads its `version.xml` and index.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(VERSION_FILE);
        ensure!(
            path.is_file(),
            "{} holds no {VERSION_FILE}; name a folder like dist/apps/APP/VERSION/PLATFORM__CLASS",
            folder.display()
        );
        let files = parse_version_xml(&read_limited(&path)?)
            .map_err(|reason| anyhow!("{}: {reason}; build the release again", path.display()))?;
        files.iter().try_for_each(|file| ensure_plain(&folder.join(&file.physical_name)))?;
        let index = files.iter().find(|file| file.logical_name == Index::LOGICAL_NAME);
        let index = index.with_context(|| {
            format!("{} lists no index, so boincpack did not make it", path.display())
        })?;
        let index = Index::read(&folder.join(&index.physical_name))?;
        Ok(Self { folder: folder.to_owned(), files, index })
    }

    /// The program that a client starts.
    pub fn main_program(&self) -> PathBuf {
        let main = self.files.iter().find(|file| file.main_program);
        self.folder.join(&main.expect("checked when it was read").physical_name)
    }

    /// Whether BOINC's stock wrapper is the main program.
    pub fn has_wrapper(&self) -> bool {
        self.programs().count() > 1
    }

    /// The main program, and the launcher if that is another.
    pub fn programs(&self) -> impl Iterator<Item = PathBuf> {
        let launcher = Job::launcher_name(self.index.os);
        let programs = self
            .files
            .iter()
            .filter(move |file| file.main_program || file.logical_name == launcher);
        programs.map(|file| self.folder.join(&file.physical_name))
    }

    /// Installs one of the index's trees with the launcher's own code. An interrupted run resumes.
    pub fn unpack(&self, tree: &TreeRef, to: &Path, reporter: &dyn Reporter) -> Result<()> {
        let is_free = std::fs::read_dir(to).map_or(true, |mut entries| entries.next().is_none());
        ensure!(
            is_free || to.join(STATE_FOLDER).exists(),
            "{} is not empty; name a new or empty folder",
            to.display()
        );
        reporter.step(&format!("Unpacking into {}", to.display()), tree.installed_size());
        let root: PathBuf = std::path::absolute(to)?.components().collect();
        let locate = |name: &str| self.folder.join(name);
        let install = Install {
            state: root.join(STATE_FOLDER),
            root,
            tree,
            os: self.index.os,
            locate: &locate,
            donors: Vec::new(),
        };
        let host = Reporting { reporter, total: tree.installed_size(), reported: 0.into() };
        install.ensure(Depth::Quick, &host)?.flush.wait()?;
        Ok(fs_err::remove_dir_all(&install.state)?)
    }

    /// Every installed path.
    pub fn paths(&self) -> Result<BTreeSet<HostPath>> {
        let mut paths = BTreeSet::new();
        for (root, tree) in &self.index.trees {
            paths
                .extend(self.contents(tree)?.entries().map(|entry| root.of_tree_path(&entry.path)));
        }
        Ok(paths)
    }

    /// The disk that one of the index's trees takes on a usual file system.
    pub fn allocated_size_of(&self, tree: &TreeRef) -> Result<u64> {
        let contents = self.contents(tree)?;
        let files = contents.entries().filter_map(Entry::file);
        Ok(files.map(|file| allocated_size(&file.extents, self.index.os)).sum())
    }

    /// Opens the packs of one of the index's trees.
    pub fn contents(&self, tree: &TreeRef) -> Result<Contents> {
        Ok(Contents::open(tree, self.index.os, &|name| self.folder.join(name))?)
    }
}

struct Reporting<'a> {
    reporter: &'a dyn Reporter,
    total: u64,
    reported: AtomicU64,
}

impl InstallHost for Reporting<'_> {
    fn progress(&self, fraction: f64) {
        let done = (fraction * self.total as f64) as u64;
        self.reporter
            .advance(done.saturating_sub(self.reported.fetch_max(done, Ordering::Relaxed)));
    }
}
