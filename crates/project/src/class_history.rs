//! The forms in which we have written each plan class, and so what an administrator has edited.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use boincpack_boinc::Version;
use boincpack_model::{Manifest, PlanClass};

use crate::class_edits::{ClassBody, ClassEdits};
use crate::class_file::{self, Edits};
use crate::{AppVersion, Project};

/// By a class's name, the forms that we may have left in the file, the newest first.
pub(crate) struct ClassHistory(BTreeMap<String, Vec<ClassBody>>);

impl Project<'_> {
    /// A class was last written whole for its newest version that is live among `versions`. A later
    /// publication may have stopped half-way, and so may that of `coming`.
    pub(crate) fn class_history(
        &self,
        versions: &[AppVersion],
        coming: Option<(&str, Version)>,
    ) -> Result<ClassHistory> {
        let live = versions.iter().filter(|offered| offered.is_live);
        let live = BTreeSet::from_iter(
            live.map(|offered| (offered.app.clone(), offered.version, offered.plan_class.clone())),
        );
        let mut forms: BTreeMap<String, Vec<ClassBody>> = BTreeMap::new();
        let mut settled = BTreeSet::new();
        for ((app, version), xml) in self.recorded_class_files()?.into_iter().rev() {
            for (name, class) in class_file::classes(xml.as_bytes()) {
                if settled.contains(&(app.clone(), name.clone())) {
                    continue;
                }
                forms.entry(name.clone()).or_default().push(class.body);
                let is_live = live.contains(&(app.clone(), version, name.clone()));
                if is_live && coming != Some((&app, version)) {
                    settled.insert((app.clone(), name));
                }
            }
        }
        Ok(ClassHistory(forms))
    }
}

impl ClassHistory {
    /// The edits that `file` holds for each of the `new` classes. A class that the file lacks
    /// takes on those of the class that `forerunners` names for it.
    pub fn edits(
        &self,
        file: &[u8],
        new: &[PlanClass],
        forerunners: &BTreeMap<String, String>,
    ) -> Edits {
        let found = class_file::classes(file);
        let of_class = |class: &PlanClass| {
            let (name, edited) = found
                .get_key_value(&class.name)
                .or_else(|| found.get_key_value(forerunners.get(&class.name)?))?;
            let written = self.0.get(name).map_or(&[][..], Vec::as_slice);
            let edits = ClassEdits::of(&edited.body, written, &class_file::body_of(class));
            Some((class.name.clone(), edits))
        };
        new.iter().filter_map(of_class).collect()
    }
}

/// For each class of `release`, the class in which `previous` served the same platform.
pub(crate) fn forerunners(previous: &Manifest, release: &Manifest) -> BTreeMap<String, String> {
    let pairs = release.cells.iter().filter_map(|cell| {
        let alike = || previous.cells.iter().filter(|old| old.platform == cell.platform);
        let old = alike().find(|old| old.name() == cell.name()).or(alike().next())?;
        Some((cell.plan_class.clone(), old.plan_class.clone()))
    });
    pairs.collect()
}
