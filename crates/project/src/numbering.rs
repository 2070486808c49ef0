//! Turning `--version`, `--project` and `--previous` into a release's number.

use crate::Project;
use anyhow::{Result, ensure};
use boincpack_boinc::Version;
use boincpack_release::{Channel, History, Label, Manifest, check_if_present};
use boincpack_support::progress::Reporter;

use std::path::Path;
use std::str::FromStr;

/// What `--version` asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum WantedVersion {
    /// The number that this content has already, or else the next that is free.
    Auto,
    /// This number.
    Exact(Version),
}

impl FromStr for WantedVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "auto" { Ok(Self::Auto) } else { text.parse().map(Self::Exact) }
    }
}

/// All that decides a release's number.
pub struct Numbering<'a> {
    /// `None` keeps the recipe's or the release's own number.
    pub wanted: Option<WantedVersion>,
    /// The project whose numbers count.
    pub project: Option<Project<'a>>,
    /// The last release, in the place of a project.
    pub previous: Option<Manifest>,
    /// Is told when a number stays.
    pub reporter: &'a dyn Reporter,
}

impl<'a> Numbering<'a> {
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

    /// Keeps every release's own number.
    pub fn unchanged(reporter: &'a dyn Reporter) -> Self {
        Self { wanted: None, project: None, previous: None, reporter }
    }

    fn history(&self, name: &str, channel: Channel) -> Result<History> {
        match (&self.project, &self.previous) {
            (Some(project), _) => project.history(name, channel),
            (None, Some(previous)) => {
                ensure!(
                    previous.name() == name,
                    "--previous is a release of {}; name one of {name}",
                    previous.name()
                );
                Ok(History::of_release(previous.clone()))
            }
            (None, None) => Ok(History::default()),
        }
    }

    /// The number that a release of the app `name` will have if its content is new.
    pub fn expected(&self, name: &str, channel: Channel, own: Version) -> Result<Version> {
        Ok(match self.wanted {
            Some(WantedVersion::Exact(version)) => version,
            Some(WantedVersion::Auto) => self.history(name, channel)?.next(own),
            None => own,
        })
    }

    /// Whether a release would keep an earlier one's number if it had the same content.
    pub fn depends_on_content(&self, name: &str, channel: Channel) -> Result<bool> {
        Ok(self.wanted == Some(WantedVersion::Auto)
            && !self.history(name, channel)?.reusable.is_empty())
    }

    /// The number that `release` gets in `channel`, now that its content is known.
    pub fn label(&self, release: &Manifest, channel: Channel) -> Result<Label> {
        let history = self.history(release.name(), channel)?;
        let version = match self.wanted {
            Some(WantedVersion::Exact(version)) => version,
            Some(WantedVersion::Auto) => history.number_for(release),
            None => release.version,
        };
        if history
            .previous
            .as_ref()
            .is_some_and(|last| (last.version, last.content()) == (version, release.content()))
        {
            self.reporter
                .note(&format!("Nothing has changed since {version}, so the number stays."));
        }
        Ok(Label { channel, version, previous: history.previous })
    }
}
