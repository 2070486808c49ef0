//! The tags that a recipe adds to its plan classes.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use boincpack_boinc::server::REPEATABLE_TAG;
use boincpack_target::Vendor;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::platform::{Platform, selected};

/// The tags by which classes divide the hosts, and where their values come from.
const OUR_TAGS: [(&str, &str); 7] = [
    ("name", "[plan_classes]"),
    ("avg_ncpus min_ncpus max_threads", "[resources] cpus"),
    ("min_gpu_ram_mb", "[resources] gpu_ram"),
    (
        "min_nvidia_compcap max_nvidia_compcap",
        "[resources] min_compute_capability and max_compute_capability",
    ),
    ("min_opencl_version", "[resources] opencl_version"),
    ("double_precision_fp", "[resources] double_precision"),
    (
        "gpu_type gpu_type_regex cuda opencl min_cuda_version max_cuda_version min_driver_version \
         max_driver_version min_libc_version min_os_version os_regex",
        "a platform's file",
    ),
];
/// The scheduler puts an option on each task's command line for these.
const ADDING_ARGUMENTS: [&str; 3] =
    ["nthreads_cmdline", "mem_usage_per_cpu_mb", "mem_usage_base_mb"];
/// The scheduler cuts a longer value short.
const LONGEST_VALUE: usize = 255;

/// Values, by the names of their tags.
type Tags = BTreeMap<String, TagValue>;

/// More tags for the plan classes, by their names in `plan_class_spec.xml`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct ClassTags {
    /// Tags for the classes that a selector or a vendor names, as in `when.amd.ngpus = 0.5`.
    #[serde(default)]
    pub when: BTreeMap<String, Tags>,
    #[serde(flatten)]
    for_all: Tags,
}

/// A tag's value, or a list of features for `cpu_feature`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "give a tag a number, a text or `true`, and a selector's tags under `when`"
)]
pub enum TagValue {
    /// Whether a flag is set.
    Flag(bool),
    /// A number.
    Number(f64),
    /// A text.
    Text(String),
    /// Several texts.
    List(Vec<String>),
}

impl TagValue {
    fn texts(&self) -> Vec<String> {
        match self {
            Self::Flag(is_set) => vec![u8::from(*is_set).to_string()],
            Self::Number(number) => vec![number.to_string()],
            Self::Text(text) => vec![text.clone()],
            Self::List(texts) => texts.clone(),
        }
    }
}

impl ClassTags {
    /// Those of `platform`'s class for this vendor's cards, each with its values.
    pub fn of(&self, platform: &Platform, vendor: Option<Vendor>) -> BTreeMap<String, Vec<String>> {
        let of_vendor =
            self.when.iter().filter(|(key, _)| vendor.is_some() && key.parse().ok() == vendor);
        let tables = [&self.for_all].into_iter().chain(selected(&self.when, platform));
        let tags = tables.chain(of_vendor.map(|(_, tags)| tags)).flatten();
        let mut merged: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (tag, value) in tags {
            let values = merged.entry(tag.clone()).or_default();
            values.retain(|earlier| tag == REPEATABLE_TAG && !value.texts().contains(earlier));
            values.extend(value.texts());
        }
        merged
    }

    pub(crate) fn check(&self) -> Result<()> {
        for (tag, value) in self.when.values().chain([&self.for_all]).flatten() {
            if let Some((_, home)) =
                OUR_TAGS.iter().find(|(tags, _)| tags.split(' ').any(|own| own == tag))
            {
                bail!(
                    "[class_tags] has `{tag}`, which boincpack writes itself; set it through {home}"
                );
            }
            ensure!(
                !ADDING_ARGUMENTS.contains(&tag.as_str()),
                "[class_tags] has `{tag}`, with which hosts would get arguments that the trial lacks; read BOINCPACK_THREADS, and set [resources] memory"
            );
            ensure!(
                !tag.is_empty() && tag.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
                "[class_tags] has `{tag}`; write a tag's name with letters, digits and `_` alone"
            );
            let texts = value.texts();
            ensure!(
                texts.len() == 1 || tag == REPEATABLE_TAG,
                "[class_tags] gives `{tag}` a list; give it one value"
            );
            let is_readable = |text: &String| {
                (1..=LONGEST_VALUE).contains(&boincpack_boinc::xml::escape(text.trim()).len())
                    && !text.contains(char::is_control)
            };
            ensure!(
                texts.iter().all(is_readable),
                "BOINC would misread `{tag}` of [class_tags]; give it one line of 1 to {LONGEST_VALUE} characters"
            );
        }
        Ok(())
    }
}
