//! Merging, promoting and rolling back: new releases made of cells that are built already.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::Version;
use boincpack_classes::hosts;
use boincpack_model::{Channel, Manifest};
use boincpack_release::{JoinedRelease, WantedVersion, read_manifest};

use crate::{NumberSource, Project, Risk};

/// Joins releases whose platforms were built apart into one, in `out`.
pub fn merge(folders: &[PathBuf], numbering: &NumberSource, out: &Path) -> Result<Manifest> {
    let joined = JoinedRelease::of(folders, numbering.reporter)?;
    // A release that is only renumbered has passed already.
    if folders.len() > 1
        && joined.manifest.checked
        && let Some(error) = hosts::findings(&joined.manifest).iter().find(|one| one.is_error())
    {
        bail!("the parts cannot be merged: {error}");
    }
    if folders.len() > 1 && joined.manifest.workunit.limits.real_quorum().is_some() {
        numbering.reporter.note(&format!(
            "warning: no trial has compared the results of parts that were built apart; run `boincpack check {}`",
            out.display()
        ));
    }
    let label = numbering.label(&joined.manifest, joined.manifest.channel)?;
    joined.write(&label, out, numbering.reporter)
}

/// Which beta release to promote.
pub enum BetaSource<'a> {
    /// The one in this folder.
    Folder(&'a Path),
    /// One that the project has.
    Published {
        /// The app's name, with or without `beta`.
        app: &'a str,
        /// `None` for the newest.
        version: Option<Version>,
    },
}

/// Makes the stable release from a beta one. With no `out`, it only describes the result.
/// A remote project's release is fetched into `scratch`.
pub fn promote(
    source: &BetaSource,
    numbering: &NumberSource,
    allowed: &[Risk],
    scratch: &Path,
    out: Option<&Path>,
) -> Result<Manifest> {
    let folder = match *source {
        BetaSource::Folder(folder) => folder.to_owned(),
        BetaSource::Published { app, version } => {
            let project = numbering.project.as_ref().context("give --project too")?;
            fetch_beta(project, app, version, scratch)?
        }
    };
    let beta = read_manifest(&folder)?;
    ensure!(
        beta.channel == Channel::Beta,
        "{} {} is stable already; name a beta release",
        beta.app,
        beta.version
    );
    if let Some(project) = &numbering.project {
        project.ensure_promotable(&beta, allowed)?;
    }
    let joined = JoinedRelease::of(&[folder], numbering.reporter)?;
    let label = numbering.label(&joined.manifest, Channel::Stable)?;
    match out {
        Some(out) => joined.write(&label, out, numbering.reporter),
        None => label.put_on(&joined.manifest),
    }
}

fn fetch_beta(
    project: &Project,
    name: &str,
    version: Option<Version>,
    scratch: &Path,
) -> Result<PathBuf> {
    let records = project.records()?;
    let newest_of = |app: &str| records.iter().rfind(|(other, _)| other == app);
    let (app, newest) =
        newest_of(&Channel::Beta.app(name)).or(newest_of(name)).with_context(|| {
            format!("{} has no release of {name}beta; publish one first", project.place)
        })?;
    project.fetch(app, version.unwrap_or(*newest), scratch)
}

/// Gives an earlier release of the project's the next free number, in a folder under `scratch`.
pub fn reissue_earlier(
    project: Project,
    app: &str,
    version: Version,
    scratch: &Path,
) -> Result<PathBuf> {
    let earlier = project.fetch(app, version, &scratch.join("earlier"))?;
    let reporter = project.reporter;
    let out = scratch.join("reissued");
    let numbering = NumberSource {
        wanted: Some(WantedVersion::Auto),
        project: Some(project),
        previous: None,
        reporter,
    };
    merge(&[earlier], &numbering, &out).map(|_| out)
}
