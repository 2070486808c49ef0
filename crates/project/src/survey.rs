//! What a project holds, read in one go, as each look may be an SSH connection.

use std::collections::BTreeSet;

use anyhow::Result;
use boincpack_boinc::Version;

use crate::{AppVersion, Project};

pub(crate) struct Survey {
    /// The app and number of each release that `publish` has stored.
    pub records: BTreeSet<(String, Version)>,
    pub in_folders: Vec<AppVersion>,
    /// Empty if the database cannot be read.
    pub in_database: Vec<AppVersion>,
}

impl Project<'_> {
    pub(crate) fn survey(&self) -> Result<Survey> {
        let in_database =
            if self.has_database() { self.versions_in_database()? } else { Vec::new() };
        Ok(Survey {
            records: self.records()?,
            in_folders: self.versions_in_folders()?,
            in_database,
        })
    }
}

impl Survey {
    /// Every app and number that is taken, by us or by hand.
    pub fn taken(&self) -> BTreeSet<(String, Version)> {
        let versions = self.in_folders.iter().chain(&self.in_database);
        versions
            .map(|offered| (offered.app.clone(), offered.version))
            .chain(self.records.clone())
            .collect()
    }
}
