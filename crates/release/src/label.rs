//! A release's channel and number, which no shipped byte depends on.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::Result;
use boincpack_boinc::Version;
use boincpack_model::{Channel, Manifest, NamedClass};
use boincpack_pack::TreePath;
use boincpack_support::progress::Reporter;

use crate::diff;
use crate::shared_files::link_files;

/// The channel and number to give a release.
pub struct Label {
    /// The channel.
    pub channel: Channel,
    /// The number.
    pub version: Version,
    /// What the channel's volunteers have now.
    pub previous: Option<Manifest>,
}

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

/// The numbers that an app's two channels have taken, as a project or an earlier release shows them.
#[derive(Default)]
pub struct History {
    /// The highest number in either channel.
    pub highest: Option<Version>,
    /// Releases whose number the channel could have, if its content is theirs.
    pub reusable: Vec<Manifest>,
    /// The channel's newest release.
    pub previous: Option<Manifest>,
}

impl History {
    /// The history that one earlier release shows.
    pub fn of_release(previous: Manifest) -> Self {
        Self {
            highest: Some(previous.version),
            reusable: vec![previous.clone()],
            previous: Some(previous),
        }
    }

    /// The next free number, and at least `least`.
    fn next(&self, least: Version) -> Version {
        self.highest.map_or(least, |highest| least.max(highest.next()))
    }

    /// The number that this content has already, or else the next. Never less than its own.
    fn number_for(&self, release: &Manifest) -> Version {
        let mut same =
            self.reusable.iter().filter(|earlier| earlier.content() == release.content());
        let kept = same.find(|earlier| earlier.version >= release.version);
        kept.map_or(self.next(release.version), |earlier| earlier.version)
    }
}

/// All that decides the number of one app's release in one channel. By default it keeps its own.
#[derive(Default)]
pub struct Numbering {
    /// `None` keeps the recipe's or the release's own number.
    pub wanted: Option<WantedVersion>,
    /// The numbers that are taken.
    pub history: History,
}

impl Numbering {
    /// The number that a release will have, unless that depends on its content.
    pub fn foreseen(&self, own: Version) -> Option<Version> {
        match self.wanted {
            Some(WantedVersion::Exact(version)) => Some(version),
            Some(WantedVersion::Auto) => {
                self.history.reusable.is_empty().then(|| self.history.next(own))
            }
            None => Some(own),
        }
    }

    /// The number that `release` gets in `channel`, now that its content is known.
    pub fn label(&self, release: &Manifest, channel: Channel, reporter: &dyn Reporter) -> Label {
        let version =
            self.foreseen(release.version).unwrap_or_else(|| self.history.number_for(release));
        let previous = self.history.previous.clone();
        if previous
            .as_ref()
            .is_some_and(|last| last.version == version && last.content() == release.content())
        {
            reporter.note(&format!("Nothing has changed since {version}, so the number stays."));
        }
        Label { channel, version, previous }
    }
}

impl Label {
    /// The manifest of `release` under this channel and number.
    pub fn put_on(&self, release: &Manifest) -> Result<Manifest> {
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
                if let Some(NamedClass { class, other_name }) = &mut cell.undivided {
                    std::mem::swap(&mut class.name, other_name);
                }
            }
            cell.folder = TreePath::new(labelled.folder_of(&cell)).map_err(anyhow::Error::msg)?;
            let update = updates.iter().find(|update| update.cell == cell.name());
            cell.update_size = update.map(|update| update.download_size);
            labelled.cells.push(cell);
        }
        Ok(labelled)
    }

    /// Like [`Self::put_on`], and moves the cells' folders within `folder` to fit. A twin,
    /// which follows its original, gets that one's files.
    pub fn put_on_folder(&self, release: &Manifest, folder: &Path) -> Result<Manifest> {
        let labelled = self.put_on(release)?;
        let mut original = PathBuf::new();
        for (old, new) in release.cells.iter().zip(&labelled.cells) {
            let target = new.folder.under(folder);
            if new.twin.is_some() {
                link_files(&original, &target)?;
            } else {
                fs_err::create_dir_all(folder.join(new.folder.parent().unwrap_or_default()))?;
                fs_err::rename(old.folder.under(folder), &target)?;
                original = target;
            }
        }
        Ok(labelled)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn released() -> Manifest {
        let json = include_str!("../../../tests/fixtures/format-1/release/release.json");
        Manifest::parse("release.json", json).unwrap()
    }

    #[test]
    fn content_keeps_its_number_and_new_content_takes_the_next() {
        let release = released();
        let history = History::of_release(released());
        assert_eq!(history.number_for(&release), release.version);
        let mut changed = released();
        changed.workunit.max_output_size += 1;
        assert_eq!(history.number_for(&changed), release.version.next());
        assert_eq!(History::default().number_for(&changed), release.version);
    }

    #[test]
    fn another_channel_changes_the_app_classes_and_folders_and_no_shipped_file() {
        let old = released();
        let label = Label {
            channel: old.channel.other(),
            version: old.version.next(),
            previous: Some(released()),
        };
        let new = label.put_on(&old).unwrap();
        assert_eq!((new.content(), new.previous), (old.content(), Some(old.version)));
        assert_ne!(new.app, old.app);
        for (old_cell, cell) in old.cells.iter().zip(&new.cells) {
            assert_eq!(
                (&cell.plan_class, cell.update_size),
                (&old_cell.other_channels_class, Some(0))
            );
            assert!(
                cell.folder.as_str().starts_with(&format!("apps/{}/{}/", new.app, new.version))
            );
        }
    }
}
