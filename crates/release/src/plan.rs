//! A release as data: what `--dry-run` prints and a real run carries out.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use boincpack_binaries::split::Cards;
use boincpack_boinc::Version;
use boincpack_boinc::server::PlanClass;
use boincpack_checks::Waivers;
use boincpack_environment::lock::Lock;
use boincpack_environment::platform::Platform;
use boincpack_environment::recipe::Recipe;
use serde::{Deserialize, Serialize};

use crate::classes::{Classes, Variant};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    Beta,
    Stable,
}

impl Channel {
    /// BOINC's name for this channel of the app `name`.
    pub fn app(self, name: &str) -> String {
        format!("{name}{}", if self == Self::Beta { "beta" } else { "" })
    }

    pub fn other(self) -> Self {
        if self == Self::Beta { Self::Stable } else { Self::Beta }
    }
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
    pub version: Version,
    pub cells: Vec<PlannedCell<'a>>,
    pub waivers: Waivers,
    /// How many app versions the recipe has, built now or not.
    pub versions: usize,
    /// Whether GPU groups are wider than usual, to fit BOINC's limit on versions.
    pub is_widened: bool,
}

#[derive(Serialize)]
pub struct PlannedCell<'a> {
    #[serde(skip)]
    pub target: &'a Platform,
    pub platform: String,
    pub tier: Option<String>,
    pub group: Option<String>,
    pub plan_class: String,
    #[serde(skip)]
    pub other_channels_class: String,
    #[serde(skip)]
    pub class: PlanClass,
    /// Where the app version goes, within the output folder.
    pub folder: String,
    /// The files of the locked packages.
    pub packages: Vec<String>,
}

impl PlannedCell<'_> {
    pub fn name(&self) -> String {
        cell_name(&self.platform, &self.tier, &self.group)
    }

    /// `None` unless its GPU code is split.
    pub(crate) fn cards(&self) -> Option<Cards> {
        self.group.as_ref().and(self.class.gpu.as_ref()).map(crate::groups::cards)
    }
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
        let (app, in_recipe) =
            (channel.app(&recipe.app.name.0), || recipe.path().display().to_string());
        let [own, other] =
            [channel, channel.other()].map(|channel| Classes::of(recipe, listed, channel));
        let (own, other) = (own.with_context(in_recipe)?, other.with_context(in_recipe)?);
        let mut cells = Vec::new();
        for target in wanted {
            let section = lock.platform.get(&target.name);
            let conda =
                section.iter().flat_map(|section| &section.conda).map(|pin| pin.file.clone());
            let wheels =
                section.iter().flat_map(|section| &section.pypi).map(|pin| pin.file.clone());
            let packages: Vec<String> = conda.chain(wheels).collect();
            for (Variant { tier, group, class }, twin) in
                own.by_platform[&target.name].iter().zip(&other.by_platform[&target.name])
            {
                cells.push(PlannedCell {
                    target,
                    platform: target.name.clone(),
                    tier: tier.clone(),
                    group: group.clone(),
                    folder: version_folder(&app, version, &target.boinc_platform, &class.name),
                    plan_class: class.name.clone(),
                    other_channels_class: twin.class.name.clone(),
                    class: class.clone(),
                    packages: packages.clone(),
                });
            }
        }
        Ok(Self {
            recipe,
            lock,
            app,
            channel,
            version,
            cells,
            waivers: Waivers::new(&recipe.check.waive).with_context(in_recipe)?,
            versions: own.count(),
            is_widened: own.is_widened,
        })
    }
}

pub(crate) fn cell_name(platform: &str, tier: &Option<String>, group: &Option<String>) -> String {
    let parts = [Some(platform), tier.as_deref(), group.as_deref()];
    Vec::from_iter(parts.into_iter().flatten()).join("/")
}

pub(crate) fn version_folder(
    app: &str,
    version: Version,
    boinc_platform: &str,
    class: &str,
) -> String {
    format!("apps/{app}/{version}/{boinc_platform}__{class}")
}
