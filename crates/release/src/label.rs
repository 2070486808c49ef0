//! A release's channel and number, which no shipped byte depends on.

use anyhow::Result;
use boincpack_boinc::Version;
use boincpack_pack::TreePath;

use crate::{Channel, Manifest, diff};

pub struct Label {
    pub channel: Channel,
    pub version: Version,
    /// What the channel's volunteers have now.
    pub previous: Option<Manifest>,
}

/// Chooses the label once the content is known.
pub type Labeller<'a> = &'a dyn Fn(&Manifest) -> Result<Label>;

/// The numbers that an app's two channels have taken, as a project or an earlier release shows them.
#[derive(Default)]
pub struct History {
    pub highest: Option<Version>,
    /// Releases whose number the channel could have, if its content is theirs.
    pub reusable: Vec<Manifest>,
    /// The channel's newest release.
    pub previous: Option<Manifest>,
}

impl History {
    pub fn of_release(previous: Manifest) -> Self {
        Self {
            highest: Some(previous.version),
            reusable: vec![previous.clone()],
            previous: Some(previous),
        }
    }

    pub fn next(&self, least: Version) -> Version {
        self.highest.map_or(least, |highest| least.max(highest.next()))
    }

    /// The number that this content has already, or else the next. Never less than its own.
    pub fn number_for(&self, release: &Manifest) -> Version {
        let mut same =
            self.reusable.iter().filter(|earlier| earlier.content() == release.content());
        let kept = same.find(|earlier| earlier.version >= release.version);
        kept.map_or(self.next(release.version), |earlier| earlier.version)
    }
}

impl Label {
    pub(crate) fn put_on(&self, release: &Manifest) -> Result<Manifest> {
        let previous = self.previous.as_ref().filter(|previous| previous.version < self.version);
        let updates = previous.map_or(Vec::new(), |previous| diff::between(previous, release));
        let mut labelled = Manifest {
            app: self.channel.app(release.name()),
            channel: self.channel,
            version: self.version,
            previous: previous.map(|previous| previous.version),
            cells: Vec::new(),
            ..release.clone()
        };
        for mut cell in release.cells.iter().cloned() {
            if self.channel != release.channel {
                std::mem::swap(&mut cell.plan_class, &mut cell.other_channels_class);
                cell.needs.name.clone_from(&cell.plan_class);
            }
            cell.folder = TreePath::new(labelled.folder_of(&cell)).map_err(anyhow::Error::msg)?;
            let update = updates.iter().find(|update| update.platform == cell.name());
            cell.update_size = update.map(|update| update.download_size);
            labelled.cells.push(cell);
        }
        Ok(labelled)
    }
}
