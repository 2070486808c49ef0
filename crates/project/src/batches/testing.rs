//! A release's sample as a test batch.

use std::path::Path;

use anyhow::{Result, ensure};
use boincpack_jobs::Job;
use boincpack_model::Manifest;
use boincpack_release::read_manifest;
use boincpack_server::protocol::TestedCell;

use super::{Submission, SubmitOptions};
use crate::{AppVersion, Project, Risk};

/// The pacer sends only as many of these as it takes.
const JOBS_PER_CELL: usize = 50;

impl Project<'_> {
    /// Submits the sample of the release in `folder`, which has been published.
    pub fn test_release(&self, folder: &Path, allowed: &[Risk]) -> Result<Submission> {
        let release = read_manifest(folder)?;
        let app = self.app_for_jobs(&release.app, allowed)?;
        let samples = release
            .workunit
            .inputs
            .iter()
            .map(|name| (name.clone(), folder.join(Manifest::SAMPLE_FOLDER).join(name)));
        let inputs = Vec::from_iter(samples.filter(|(_, path)| path.is_file()));
        for name in release.workunit.required_inputs() {
            ensure!(
                inputs.iter().any(|(own, _)| own == name),
                "the release has no sample of {name}; put one into the recipe's sample folder"
            );
        }
        let versions = self.versions_in_database()?;
        let served = release.original_cells().filter(|cell| !cell.needs.admits_no_host());
        let cells = Vec::from_iter(served.map(|original| {
            let own = AppVersion::with_files_of(&release, original);
            let rows = versions.iter().filter(|version| own.iter().any(|own| own.is_same(version)));
            TestedCell { name: original.name(), versions: rows.map(|version| version.id).collect() }
        }));
        let job = |number| Job {
            name: format!("sample {number}"),
            inputs: inputs.clone(),
            arguments: release.trial.arguments.clone(),
            size: 1.0,
        };
        let jobs = Vec::from_iter((1..=JOBS_PER_CELL * cells.len()).map(job));
        let name = format!("test-{}-{}", release.app, release.version);
        self.send(&jobs, app, &name, SubmitOptions::default(), cells)
    }
}
