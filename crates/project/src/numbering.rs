//! Reading the numbers that are taken from `--project` or `--previous`.

use std::path::Path;

use anyhow::{Result, ensure};
use boincpack_model::{Channel, Manifest};
use boincpack_release::{History, Label, Numbering, WantedVersion, check_if_present};
use boincpack_support::progress::Reporter;

use crate::Project;

/// Where a release's number comes from.
pub struct NumberSource<'a> {
    pub(crate) wanted: Option<WantedVersion>,
    pub(crate) project: Option<Project<'a>>,
    /// The last release, in the place of a project.
    pub(crate) previous: Option<Manifest>,
    pub(crate) reporter: &'a dyn Reporter,
}

impl<'a> NumberSource<'a> {
    /// Opens the project or the previous release, if either is named.
    pub fn open(
        wanted: Option<WantedVersion>,
        project: Option<&str>,
        previous: Option<&Path>,
        reporter: &'a dyn Reporter,
    ) -> Result<Self> {
        let project = project.map(|place| Project::open(place, reporter)).transpose()?;
        let previous = previous.map(|folder| check_if_present(folder, reporter)).transpose()?;
        Ok(Self { wanted, project, previous, reporter })
    }

    /// How to number a release of the app `name`.
    pub fn numbering(&self, name: &str, channel: Channel) -> Result<Numbering> {
        let history = match (&self.project, &self.previous) {
            (Some(project), _) => project.history(name, channel)?,
            (None, Some(previous)) => {
                let other = previous.name();
                ensure!(other == name, "--previous is a release of {other}; name one of {name}");
                History::of_release(previous.clone())
            }
            (None, None) => History::default(),
        };
        Ok(Numbering { wanted: self.wanted, history })
    }

    pub(crate) fn label(&self, release: &Manifest, channel: Channel) -> Result<Label> {
        Ok(self.numbering(release.name(), channel)?.label(release, channel, self.reporter))
    }
}
