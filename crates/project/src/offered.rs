//! The app versions that a project has.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use boincpack_boinc::Version;
use boincpack_model::{Cell, Manifest};
use serde::Serialize;

use crate::Project;

/// One app version in a project.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AppVersion {
    /// 0 for one that is not in the database.
    pub id: u64,
    /// The app's name.
    pub app: String,
    /// Its number.
    pub version: Version,
    /// BOINC's name for its system.
    pub boinc_platform: String,
    /// Its plan class, or nothing.
    pub plan_class: String,
    /// Neither it nor its app or platform is deprecated.
    pub is_live: bool,
    /// The app's `min_version`. If that is not 0, every version from it on is loaded.
    #[serde(skip)]
    pub(crate) min_version: u32,
}

impl AppVersion {
    pub(crate) fn of(release: &Manifest, cell: &Cell) -> Self {
        Self {
            id: 0,
            app: release.app.clone(),
            version: release.version,
            boinc_platform: cell.boinc_platform.clone(),
            plan_class: cell.plan_class.clone(),
            is_live: true,
            min_version: 0,
        }
    }

    /// Those of a cell and of its twins.
    pub(crate) fn with_files_of(release: &Manifest, original: &Cell) -> Vec<Self> {
        let cells = release.cells.iter().filter(|cell| cell.original_name() == original.name());
        cells.map(|cell| Self::of(release, cell)).collect()
    }

    /// The versions that have this in common supersede each other.
    pub(crate) fn class(&self) -> (&str, &str, &str) {
        (&self.app, &self.boinc_platform, &self.plan_class)
    }

    /// No two versions of a project have this in common.
    pub(crate) fn identity(&self) -> ((&str, &str, &str), Version) {
        (self.class(), self.version)
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

/// The highest live number among the versions that share each `key`.
pub(crate) fn newest_by<'a, Key: Ord>(
    versions: &'a [AppVersion],
    key: impl Fn(&'a AppVersion) -> Key,
) -> BTreeMap<Key, Version> {
    let mut newest = BTreeMap::new();
    for offered in versions.iter().filter(|offered| offered.is_live) {
        let number = newest.entry(key(offered)).or_insert(offered.version);
        *number = offered.version.max(*number);
    }
    newest
}

/// Those that the feeder loads.
pub(crate) fn loaded(versions: &[AppVersion]) -> impl Iterator<Item = &AppVersion> {
    let newest = newest_by(versions, AppVersion::class);
    versions.iter().filter(|offered| offered.is_live).filter(move |offered| {
        match offered.min_version {
            0 => newest[&offered.class()] == offered.version,
            least => offered.version.number() >= least,
        }
    })
}

/// Those that the scheduler sends for new work: the highest of each class.
pub(crate) fn sent(versions: &[AppVersion]) -> impl Iterator<Item = &AppVersion> {
    let newest = newest_by(versions, AppVersion::class);
    loaded(versions).filter(move |offered| newest[&offered.class()] == offered.version)
}

/// Adds the cells that `versions` lack, and counts them.
pub(crate) fn add_cells(release: &Manifest, versions: &mut Vec<AppVersion>) -> Result<usize> {
    let min_version = versions
        .iter()
        .find(|offered| offered.app == release.app)
        .map_or(0, |offered| offered.min_version);
    let before = versions.len();
    for cell in
        release.cells.iter().map(|cell| AppVersion { min_version, ..AppVersion::of(release, cell) })
    {
        match versions.iter().find(|offered| offered.is_same(&cell)) {
            Some(offered) => ensure!(
                offered.is_live,
                "{offered} is retired; reissue it with `rollback`, or give it the next number"
            ),
            None => versions.push(cell),
        }
    }
    Ok(versions.len() - before)
}

impl std::fmt::Display for AppVersion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} {}", self.app, self.version, self.boinc_platform)?;
        if self.plan_class.is_empty() { Ok(()) } else { write!(f, "__{}", self.plan_class) }
    }
}

impl Project<'_> {
    pub(crate) fn versions_in_database(&self) -> Result<Vec<AppVersion>> {
        let rows = self.query(
            "SELECT v.id, a.name, v.version_num, p.name, v.plan_class,
                    v.deprecated + a.deprecated + p.deprecated, GREATEST(a.min_version, 0)
             FROM app_version v JOIN app a ON a.id = v.appid JOIN platform p ON p.id = v.platformid
             ORDER BY 2, 3, 4, 5",
            &[],
        )?;
        let versions = rows.iter().map(|row| {
            Ok(AppVersion {
                id: row.number(0)?,
                app: row.text(1),
                version: Version::from_number(row.number(2)?),
                boinc_platform: row.text(3),
                plan_class: row.text(4),
                is_live: row.number::<u32>(5)? == 0,
                min_version: row.number(6)?,
            })
        });
        versions.collect()
    }

    /// Those under `apps/`, which `update_versions` may not have read yet.
    pub(crate) fn versions_in_folders(&self) -> Result<Vec<AppVersion>> {
        let listing = self.shell.text(r#"printf '%s\n' apps/*/*/*/"#, &[])?;
        let versions = listing.lines().filter_map(|path| {
            let [_, app, version, cell, ""] = path.split('/').collect::<Vec<_>>()[..] else {
                return None;
            };
            let (platform, class) = cell.split_once("__").unwrap_or((cell, ""));
            Some(AppVersion {
                id: 0,
                app: app.to_owned(),
                version: Version::of_folder(version)?,
                boinc_platform: platform.to_owned(),
                plan_class: class.to_owned(),
                is_live: true,
                min_version: 0,
            })
        });
        Ok(versions.collect())
    }
}
