//! A release as data: what `--dry-run` prints and a real run carries out.

use std::fmt;
use std::str::FromStr;

use anyhow::Result;
use boincpack_boinc::Version;
use boincpack_boinc::server::PlanClass;
use boincpack_environment::lock::Lock;
use boincpack_environment::platform::Platform;
use boincpack_environment::recipe::Recipe;
use serde::{Deserialize, Serialize};

use crate::classes;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    Beta,
    Stable,
}

impl FromStr for Channel {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "beta" => Ok(Self::Beta),
            "stable" => Ok(Self::Stable),
            _ => Err("the channels are beta and stable"),
        }
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Beta { "beta" } else { "stable" })
    }
}

#[derive(Serialize)]
pub struct Plan<'a> {
    #[serde(skip)]
    pub recipe: &'a Recipe,
    #[serde(skip)]
    pub lock: &'a Lock,
    /// BOINC's name for the app. Beta is an app of its own.
    pub app: String,
    pub channel: Channel,
    pub version: String,
    pub cells: Vec<PlannedCell<'a>>,
    #[serde(skip)]
    pub classes: Vec<PlanClass>,
}

#[derive(Serialize)]
pub struct PlannedCell<'a> {
    #[serde(skip)]
    pub target: &'a Platform,
    pub platform: String,
    pub plan_class: String,
    /// Where the app version goes, within the output folder.
    pub folder: String,
    /// The files of the locked packages.
    pub packages: Vec<String>,
}

impl<'a> Plan<'a> {
    /// `listed` is all the recipe's platforms, so that a class is the same whichever are `wanted`.
    pub fn new(
        recipe: &'a Recipe,
        lock: &'a Lock,
        (listed, wanted): (&[&'a Platform], &[&'a Platform]),
        channel: Channel,
        version: Version,
    ) -> Result<Self> {
        let app =
            format!("{}{}", recipe.app.name, if channel == Channel::Beta { "beta" } else { "" });
        let mut classes = classes::for_platforms(recipe, listed, &app, channel)?;
        let cell = |target: &&'a Platform| {
            let plan_class = classes::name(recipe, target, &app, channel);
            let section = lock.platform.get(&target.name);
            let conda =
                section.iter().flat_map(|section| &section.conda).map(|pin| pin.file.clone());
            let wheels =
                section.iter().flat_map(|section| &section.pypi).map(|pin| pin.file.clone());
            PlannedCell {
                target,
                platform: target.name.clone(),
                folder: format!("apps/{app}/{version}/{}__{plan_class}", target.boinc_platform),
                plan_class,
                packages: conda.chain(wheels).collect(),
            }
        };
        let cells: Vec<PlannedCell> = wanted.iter().map(cell).collect();
        classes.retain(|class| cells.iter().any(|cell| cell.plan_class == class.name));
        Ok(Self { recipe, lock, app, channel, version: version.to_string(), cells, classes })
    }
}
