//! Turning `--version`, `--project` and `--previous` into a release's number.

use anyhow::{Result, ensure};
use boincpack_boinc::Version;
use boincpack_project::Project;
use boincpack_release::{Channel, History, Label, Manifest, check_if_present};
use boincpack_support::progress::Reporter;

use crate::flags::{Number, Numbering};

pub struct Numbers<'a> {
    pub wanted: Option<Number>,
    pub project: Option<Project<'a>>,
    pub previous: Option<Manifest>,
    pub reporter: &'a dyn Reporter,
}

impl<'a> Numbers<'a> {
    pub fn open(flags: &Numbering, reporter: &'a dyn Reporter) -> Result<Self> {
        let project =
            flags.project.as_ref().map(|place| Project::open(place, reporter)).transpose()?;
        let previous = flags
            .previous
            .as_deref()
            .map(|folder| check_if_present(folder, reporter))
            .transpose()?;
        Ok(Self { wanted: flags.version, project, previous, reporter })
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
            Some(Number::Exact(version)) => version,
            Some(Number::Auto) => self.history(name, channel)?.next(own),
            None => own,
        })
    }

    /// Whether a release would keep an earlier one's number if it had the same content.
    pub fn depends_on_content(&self, name: &str, channel: Channel) -> Result<bool> {
        Ok(self.wanted == Some(Number::Auto) && !self.history(name, channel)?.reusable.is_empty())
    }

    pub fn label(&self, release: &Manifest, channel: Channel) -> Result<Label> {
        let history = self.history(release.name(), channel)?;
        let version = match self.wanted {
            Some(Number::Exact(version)) => version,
            Some(Number::Auto) => history.number_for(release),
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
