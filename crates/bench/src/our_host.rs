//! A release of ours, and starting its real launcher as a host would.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use boincpack_model::{Cell, Manifest};
use boincpack_release::VersionDir;
use boincpack_target::ComputeCapability;

use crate::measure::{self, StartTimes, disk_use, prepare_start, timed};
use crate::rounds::{Contender, Spread, Way};

const LATER_STARTS: usize = 5;

pub struct BenchRelease {
    pub manifest: Manifest,
    /// The first cell.
    pub version: VersionDir,
    pub folder: PathBuf,
}

impl BenchRelease {
    pub fn download(&self) -> u64 {
        self.manifest.cells[0].download_size
    }

    pub fn has_gpu_code(&self) -> bool {
        self.manifest.cells[0].split_saving.is_some()
    }

    /// The one cell that `card` gets, if any admits it.
    pub fn for_card(&self, card: ComputeCapability) -> Result<Option<Self>> {
        let admits = |cell: &&Cell| {
            cell.needs.accelerator.cuda().is_some_and(|gpu| gpu.cards.contains(card))
        };
        let alone = |cell: &Cell| {
            let manifest = Manifest { cells: vec![cell.clone()], ..self.manifest.clone() };
            Self::open(manifest, self.folder.clone())
        };
        self.manifest.cells.iter().find(admits).map(alone).transpose()
    }

    pub fn open(manifest: Manifest, folder: PathBuf) -> Result<Self> {
        let version = VersionDir::open(&manifest.cells[0].folder.under(&folder))?;
        Ok(Self { manifest, version, folder })
    }
}

/// A release's first cell, as a host starts it.
pub struct OurWay<'a> {
    pub name: String,
    pub release: &'a BenchRelease,
}

impl<'a> OurWay<'a> {
    pub fn new(release: &'a BenchRelease, name: &str) -> Self {
        Self { name: name.to_owned(), release }
    }

    /// Runs the job with no client, in a new slot.
    fn start_task(&self, host: &Path, slot: usize) -> Result<StartTimes> {
        let project = host.join("project");
        let slot = host.join(slot.to_string());
        fs_err::create_dir_all(&project)?;
        fs_err::create_dir_all(&slot)?;
        let version = &self.release.version;
        for file in &version.files {
            let link = boincpack_boinc::slot::link_to(&version.folder.join(&file.physical_name));
            fs_err::write(slot.join(&file.logical_name), link)?;
        }
        let init_data = format!(
            "<app_init_data><project_dir>{}</project_dir></app_init_data>\n",
            project.display()
        );
        fs_err::write(slot.join(boincpack_boinc::init_data::FILE_NAME), init_data)?;
        measure::start(Command::new(version.main_program()).current_dir(slot))
    }
}

impl Contender for OurWay<'_> {
    fn start(&self, host: &Path) -> Result<Way> {
        prepare_start(&self.release.version.folder)?;
        let (first, _) = timed(|| self.start_task(host, 0))?;
        let later =
            (1..=LATER_STARTS).map(|slot| Ok(self.start_task(host, slot)?.launcher_seconds));
        let later = Spread::of(later.collect::<Result<Vec<f64>>>()?);
        let download = self.release.download();
        let shared = download + disk_use(&host.join("project"))?;
        let slot = disk_use(&host.join("1"))?;
        Ok(Way {
            name: self.name.clone(),
            download,
            packing: None,
            first_start_seconds: first.first_line_seconds,
            first_start_range: [first.first_line_seconds; 2],
            later_start_seconds: later.median,
            disk_for_one_task: shared + slot,
            disk_for_four_tasks: shared + 4 * slot,
            peak_memory: first.peak_memory,
        })
    }
}
