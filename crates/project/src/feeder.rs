//! Keeping within what the feeder can load. It may reload at any moment, and exits if it cannot.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use boincpack_boinc::server::{MOST_LOADED_APPS, MOST_LOADED_VERSIONS};

use crate::shell::ProjectLock;
use crate::{AppVersion, Project, Risk, offered};

fn loaded(versions: &[AppVersion]) -> usize {
    offered::loaded(versions).count()
}

fn without(versions: &[AppVersion], gone: &[AppVersion]) -> Vec<AppVersion> {
    let gone = BTreeSet::from_iter(gone.iter().map(AppVersion::identity));
    versions.iter().filter(|offered| !gone.contains(&offered.identity())).cloned().collect()
}

fn by_class<'a>(
    versions: impl Iterator<Item = &'a AppVersion>,
) -> BTreeMap<(&'a str, &'a str, &'a str), Vec<AppVersion>> {
    let mut classes: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for offered in versions {
        classes.entry(offered.class()).or_default().push(offered.clone());
    }
    classes
}

/// `versions` are all that are live at one moment.
pub(crate) fn too_many_versions(versions: &[AppVersion]) -> Option<(Risk, String)> {
    let count = loaded(versions);
    let cause = format!(
        "the feeder would load {count} versions, and exits at {MOST_LOADED_VERSIONS}; retire some first"
    );
    (count >= MOST_LOADED_VERSIONS).then_some((Risk::TooManyVersions, cause))
}

/// The versions that a publication retires, before and after its own are added.
#[derive(Default)]
pub(crate) struct RetiringOrder {
    /// Their hosts have no version for a moment, so they are as few as will make room.
    pub first: Vec<AppVersion>,
    pub last: Vec<AppVersion>,
}

impl RetiringOrder {
    /// `versions` hold both the new ones and those that are `going`.
    pub fn of(versions: &[AppVersion], going: Vec<AppVersion>) -> Self {
        let mut first = Vec::new();
        let mut count = loaded(versions);
        let classes = by_class(versions.iter());
        // One that is not in the database yet cannot go before it is there. A class goes whole, as
        // an older version of it would be loaded in the place of the newest.
        for (class, leaving) in by_class(going.iter().filter(|offered| offered.id != 0)) {
            let room = loaded(&classes[&class]) - loaded(&without(&classes[&class], &leaving));
            if count >= MOST_LOADED_VERSIONS && room > 0 {
                first.extend(leaving);
                count -= room;
            }
        }
        if count >= MOST_LOADED_VERSIONS {
            first.clear();
        }
        Self { last: without(&going, &first), first }
    }

    /// What is live once the new versions are in, and before the last ones go.
    pub fn at_the_peak(&self, versions: &[AppVersion]) -> Vec<AppVersion> {
        without(versions, &self.first)
    }

    /// What is live in the end.
    pub fn at_the_end(&self, versions: &[AppVersion]) -> Vec<AppVersion> {
        without(&self.at_the_peak(versions), &self.last)
    }
}

impl Project<'_> {
    /// `coming` apps are yet to be registered.
    pub(crate) fn too_many_apps(&self, coming: usize) -> Result<Option<(Risk, String)>> {
        let count = coming + self.query("SELECT id FROM app WHERE deprecated = 0", &[])?.len();
        let cause = format!(
            "the feeder would load {count} apps, and exits at more than {MOST_LOADED_APPS}; deprecate one first"
        );
        Ok((count > MOST_LOADED_APPS).then_some((Risk::TooManyApps, cause)))
    }

    /// Until then, the feeder goes on offering what it has loaded.
    pub(crate) fn have_database_reread(&self, lock: &ProjectLock, allowed: &[Risk]) -> Result<()> {
        let risks = [self.too_many_apps(0)?, too_many_versions(&self.versions_in_database()?)];
        match risks.into_iter().flatten().find(|(risk, _)| !allowed.contains(risk)) {
            Some((risk, cause)) => {
                self.reporter.note(&format!(
                    "warning: the feeder was not told of this, as {cause} (or give --allow {})",
                    risk
                ));
                Ok(())
            }
            None => self.shell.change(lock, "touch reread_db", &[], |_| Ok(())).map(drop),
        }
    }
}

#[cfg(test)]
mod tests {
    use boincpack_boinc::Version;

    use super::*;

    fn versions(number: u32, classes: std::ops::Range<u32>, id: u64) -> Vec<AppVersion> {
        let version = |class: u32| AppVersion {
            id,
            app: "A".to_owned(),
            version: Version::from_number(number),
            boinc_platform: "linux".to_owned(),
            plan_class: class.to_string(),
            is_live: true,
            min_version: 0,
        };
        classes.map(version).collect()
    }

    #[test]
    fn only_as_many_classes_go_first_as_make_room_and_each_goes_whole() {
        let old = [versions(1, 0..90, 1), versions(2, 0..90, 2)].concat();
        let first_to_go = |new: std::ops::Range<u32>| {
            let all = [old.clone(), versions(3, new, 0)].concat();
            let order = RetiringOrder::of(&all, old.clone());
            assert_eq!(order.first.len() + order.last.len(), old.len());
            (order.first.len(), loaded(&order.at_the_peak(&all)))
        };
        assert_eq!(first_to_go(9..99), (0, 99));
        assert_eq!(first_to_go(20..110), (2 * 11, 99));
        assert_eq!(first_to_go(90..190), (0, 190));
    }
}
