//! What `release.json` says of one cell.

use std::collections::BTreeMap;

use boincpack_boinc::Version;
use boincpack_pack::{Digest, TreePath};
use boincpack_target::{CardRange, Os};
use serde::{Deserialize, Serialize};

use crate::needs::{HostPromise, NamedClass, PlanClass, Tier};
use crate::records::*;

/// A cell: one app version of a release, for one platform and group of cards.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cell {
    /// The platform's name.
    pub platform: String,
    /// Its one tier of GPU memory. Only format 1 has a cell for each tier.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tier: Option<String>,
    /// The tiers among which its launcher chooses, the smallest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiers: Vec<Tier>,
    /// Which of its platform's cards it is for: a vendor's, or those whose GPU code it holds if that
    /// is split. `sm75` starts at 7.5.
    pub group: Option<String>,
    /// If it repeats another cell's files in a further class, a word for the hosts of that class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub twin: Option<String>,
    /// The system that it is for.
    pub os: Os,
    /// BOINC's name for that system.
    pub boinc_platform: String,
    /// The name of its plan class.
    pub plan_class: String,
    /// The name that its class has in the other channel.
    pub other_channels_class: String,
    /// The hosts that get it.
    pub needs: PlanClass,
    /// The class that it would have if the release had no other platform.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undivided: Option<NamedClass>,
    /// What its job may count on. Formats 1 and 2 lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<HostPromise>,
    /// Where it lies in the release.
    pub folder: TreePath,
    /// What a new volunteer downloads, in bytes.
    pub download_size: u64,
    /// What that unpacks to, in bytes.
    pub installed_size: u64,
    /// The disk that the install takes, in whole blocks and without holes. Format 1 lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocated_size: Option<u64>,
    /// What a volunteer who has the previous release downloads.
    pub update_size: Option<u64>,
    /// What a volunteer downloads if all of the app's own files change.
    pub app_size: u64,
    /// What a host downloads, by name.
    pub files: BTreeMap<String, ShippedFile>,
    /// The hash of its `version.xml`.
    pub version_xml: Digest,
    /// The least and the most GPU code that a split leaves out of an install, or would.
    pub split_saving: Option<[u64; 2]>,
    /// Where its Python looks for modules, if it has one.
    pub python: Option<ImportPath>,
    /// The packages that it holds.
    pub packages: Vec<PackageSummary>,
    /// Its environment's largest files.
    pub largest_files: Vec<LargeFile>,
    /// Where the bytes of its download go, the largest package first. Older releases lack it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub download_by_package: Vec<PackageDownload>,
    /// The DLLs that were patched.
    pub patched: Vec<Patched>,
    /// What each exclusion left out.
    pub excluded: BTreeMap<String, Excluded>,
    /// What the checks made of it.
    pub checks: Verdict,
}

impl Cell {
    /// Unique in a release, and the same in both channels: `linux-cuda113/sm75/oldlibc`.
    pub fn name(&self) -> String {
        self.twin.iter().fold(self.original_name(), |name, twin| format!("{name}/{twin}"))
    }

    /// Its name, or for a twin that of the cell whose files it repeats.
    pub fn original_name(&self) -> String {
        cell_name(&self.platform, &self.tier, &self.group)
    }

    /// The names by which to try it: one for each tier, such as `linux-cuda113/large/sm75`.
    pub fn names_by_tier(&self) -> Vec<String> {
        let in_tier =
            |tier: &Tier| cell_name(&self.platform, &Some(tier.name.clone()), &self.group);
        match self.tiers.is_empty() {
            true => vec![self.original_name()],
            false => self.tiers.iter().map(in_tier).collect(),
        }
    }

    /// All the hosts that its files can run on, whether or not they get it.
    pub fn runs_on(&self) -> &PlanClass {
        self.undivided.as_ref().map_or(&self.needs, |undivided| &undivided.class)
    }

    /// Whether its tasks use the network.
    pub fn needs_network(&self) -> bool {
        self.host.as_ref().is_some_and(|host| host.network)
    }

    /// The disk that its download and install take together, as a client counts it.
    pub fn disk_size(&self) -> u64 {
        self.download_size + self.allocated_size.unwrap_or(self.installed_size)
    }

    /// The cards whose GPU code it holds, or `None` if that is not split.
    pub fn split_cards(&self) -> Option<CardRange> {
        self.group.as_ref().and(self.runs_on().accelerator.cuda()).map(|cuda| cuda.cards)
    }
}

/// A cell's name: its platform, then its tier and group if it has them.
pub fn cell_name(platform: &str, tier: &Option<String>, group: &Option<String>) -> String {
    let parts = [Some(platform), tier.as_deref(), group.as_deref()];
    Vec::from_iter(parts.into_iter().flatten()).join("/")
}

/// Where BOINC wants an app version, within a project's or a release's folder.
pub fn version_folder(app: &str, version: Version, boinc_platform: &str, class: &str) -> String {
    format!("apps/{app}/{version}/{boinc_platform}__{class}")
}
