//! The `[workunit]` and `[resources]` tables: what one task takes, gives and needs.

use crate::Cpus;
use boincpack_target::{MajorMinor, Vendor};
use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use anyhow::{Result, ensure};
use boincpack_boinc::server::{Limits, Templates};
use boincpack_boinc::validation::Validation;
use boincpack_model::{GpuRam, Tier};
use boincpack_target::{CardRange, ComputeCapability};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::toml_file::optional_quoted;
use crate::{Bytes, Inside, Name, Positive, Seconds, SlotFile, SlotPattern};

/// Slow hosts, and those that share a GPU, must not be cut off.
const BOUND_OVER_ESTIMATE: f64 = 50.0;
/// A client aborts a task after its bound divided by the speed that the scheduler expects of the
/// host. This many operations a second are several times the peak of any card.
const BEYOND_ANY_HOST: f64 = 1e15;

/// What a workunit takes and gives.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Workunit {
    /// The names of the input files in the slot, in the order of the templates.
    pub inputs: Vec<SlotFile>,
    /// Those inputs that many workunits share. Hosts and the server keep them, so give each
    /// workunit the same staged file. Each task still gets a copy, which counts towards
    /// `slot_disk`.
    pub sticky: Vec<SlotFile>,
    /// The names of the output files in the slot, in the order of the templates.
    pub outputs: Vec<SlotFile>,
    /// Those inputs that a job may lack, and those outputs that it may end without.
    pub optional: Vec<SlotFile>,
    /// Those outputs that the launcher makes as zip files when the job ends, as in `{ "results.zip"
    /// = ["results", "*.csv"] }`. Each entry is a file, a folder or a pattern.
    pub archives: BTreeMap<SlotFile, Vec<SlotPattern>>,
    /// For `batch submit --steps`, the input that each of these outputs becomes in the next step, as in
    /// `{ "end.chk" = "start.chk" }`. The two may have the same name.
    pub chain: BTreeMap<SlotFile, SlotFile>,
    /// The folder of sample inputs, for the trial run and `try`. The default is `sample`.
    pub sample: Option<Inside>,
    /// The largest size that each output may have. The default is 100 MB.
    pub max_output_size: Option<Bytes>,
    /// A job's size in floating-point operations, such as `1e15`. That is its seconds times its
    /// host's FLOPS.
    pub fpops_estimate: Option<f64>,
    /// The operations after which the client aborts a job. The default is 50 times the estimate.
    /// With no estimate, it is so high that no host reaches it before the deadline.
    pub fpops_bound: Option<f64>,
    /// How long a host has to return its result. BOINC's default is 7 days.
    pub deadline: Option<Seconds>,
    /// A fixed credit for each workunit, for a validator that runs with `--credit_from_wu`.
    pub credit: Option<Positive>,
    /// How many results must agree, by the rules under `[validate]`. Without it, one is enough,
    /// unless a flag of `create_work` asks for more.
    pub quorum: Option<NonZeroU32>,
    /// How many hosts get a workunit at first. The default is the quorum.
    pub replication: Option<NonZeroU32>,
    /// How many failed results a workunit may have. The default is 1, so a bad workunit fails on
    /// two hosts.
    pub max_error_results: Option<NonZeroU32>,
    /// How many results a workunit may have in all. The default is the sum of the limits on failed
    /// and successful ones.
    pub max_total_results: Option<NonZeroU32>,
    /// How many successful results a workunit may have without agreement. The default is two more
    /// than `replication`, four more with a quorum, or else 3.
    pub max_success_results: Option<NonZeroU32>,
}

/// What a task needs of its host.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resources {
    /// The CPUs that BOINC reserves for a job. The default is 1. With a range such as `"2-16"`, a
    /// job on a CPU platform takes as many as the volunteer allows, and one with a card the fewest.
    pub cpus: Cpus,
    /// The most memory that a job uses, and so the least that a host must have.
    pub memory: Option<Bytes>,
    /// The least GPU memory that a host must have. Whole gigabytes mean the size that a card is
    /// sold as.
    pub gpu_ram: Option<Bytes>,
    /// Tiers of GPU memory, instead of `gpu_ram`, as in `{ small = "2 GiB", large = "8 GiB" }`. A
    /// card gets the largest that it fits, and `BOINCPACK_GPU_TIER` tells the task which.
    pub gpu_tiers: BTreeMap<Name, Bytes>,
    /// The vendors whose cards get work on an OpenCL platform. The default is `["amd", "intel",
    /// "nvidia"]`.
    #[schemars(with = "Option<Vec<String>>")]
    pub gpu_vendors: Option<BTreeSet<Vendor>>,
    /// The oldest OpenCL that a card may have, as in `"2.0"`, if the platform admits older ones.
    #[serde(deserialize_with = "optional_quoted")]
    #[schemars(with = "Option<String>")]
    pub opencl_version: Option<MajorMinor>,
    /// Set this to `true` if the app's OpenCL kernels use `double`. Many of Intel's cards lack it.
    pub double_precision: bool,
    /// The oldest NVIDIA card that gets work, as in `"5.0"`, if the platform admits older ones.
    #[serde(deserialize_with = "optional_quoted")]
    #[schemars(with = "Option<String>")]
    pub min_compute_capability: Option<ComputeCapability>,
    /// The newest NVIDIA card that gets work, if the platform admits newer ones.
    #[serde(deserialize_with = "optional_quoted")]
    #[schemars(with = "Option<String>")]
    pub max_compute_capability: Option<ComputeCapability>,
    /// Set this to `true` if the app needs no PTX. Every driver of CUDA's major version then gets
    /// work.
    pub older_drivers: bool,
    /// Set this to `true` if the job must reach the network. It then has one in the trial, and
    /// hosts run it only while BOINC may use theirs.
    pub network: bool,
    /// The most that one job's slot holds, with its inputs and outputs. The client aborts a job
    /// that passes it. The default is 1 GB.
    pub slot_disk: Option<Bytes>,
}

impl Workunit {
    /// The templates, with a disk bound that covers the slot alone.
    pub(crate) fn templates(&self, resources: &Resources, validation: Validation) -> Templates {
        let names = |files: &[SlotFile]| files.iter().map(SlotFile::to_string).collect();
        let [errors, successes, total] = self.result_limits().map(Some);
        Templates {
            inputs: names(&self.inputs),
            sticky: names(&self.sticky),
            outputs: names(&self.outputs),
            optional: names(&self.optional),
            chain: self
                .chain
                .iter()
                .map(|(output, input)| (output.to_string(), input.to_string()))
                .collect(),
            disk_bound: resources.slot_disk(),
            max_output_size: self.max_output_size.map_or(100_000_000, |size| size.0),
            validation,
            limits: Limits {
                fpops_estimate: self.fpops_estimate,
                fpops_bound: Some(self.fpops_bound()),
                memory_bound: resources.memory.map(|size| size.0),
                deadline_seconds: self.deadline.map(|deadline| deadline.0.ceil() as u64),
                max_error_results: errors,
                max_total_results: total,
                max_success_results: successes,
                quorum: self.quorum.map(NonZeroU32::get),
                replication: self.replication().map(NonZeroU32::get),
                credit: self.credit.map(|credit| credit.0),
            },
        }
    }

    fn fpops_bound(&self) -> f64 {
        let seconds = self.deadline.map_or(Limits::USUAL_DEADLINE_SECONDS, |deadline| deadline.0);
        let by_estimate = self.fpops_estimate.map(|size| BOUND_OVER_ESTIMATE * size);
        self.fpops_bound.or(by_estimate).unwrap_or(BEYOND_ANY_HOST * seconds.ceil())
    }

    fn replication(&self) -> Option<NonZeroU32> {
        self.replication.or(self.quorum)
    }

    /// Errors, successes and all results. BOINC gives up once a count exceeds its limit, so by
    /// default a bad workunit fails on two hosts.
    fn result_limits(&self) -> [u32; 3] {
        let total = self.max_total_results.map(NonZeroU32::get);
        let errors = self.max_error_results.map_or(1, NonZeroU32::get);
        // More than are sent at first, to settle a disagreement. If one host in six errs, two more
        // would leave one job in 300 unsettled, and four leave one in 7,000.
        let spare = if self.quorum.is_some_and(|quorum| quorum.get() > 1) { 4 } else { 2 };
        let usual = self.replication().map_or(1, NonZeroU32::get).saturating_add(spare);
        let successes = self
            .max_success_results
            .map_or(total.map_or(usual, |total| total.min(usual)), NonZeroU32::get);
        [errors, successes, total.unwrap_or(errors.saturating_add(successes))]
    }

    fn check_chain(&self) -> Result<()> {
        let mut fed = BTreeSet::new();
        for (output, input) in &self.chain {
            ensure!(
                self.outputs.iter().filter(|own| *own == output).count() == 1
                    && self.inputs.contains(input),
                "[workunit] chain leads `{output}` to `{input}`; list the first once under outputs, and the second under inputs"
            );
            ensure!(fed.insert(input), "[workunit] chain leads two outputs to `{input}`; keep one");
            ensure!(
                !self.sticky.contains(input),
                "[workunit] chain gives each step another `{input}`; take that out of sticky"
            );
            ensure!(
                output == input || !self.optional.contains(output),
                "[workunit] chain needs `{output}` from every step; take that out of optional"
            );
        }
        Ok(())
    }

    pub(crate) fn check(&self) -> Result<()> {
        let mut files = BTreeSet::new();
        self.check_chain()?;
        let is_carried = |file: &&SlotFile| self.chain.get(*file) == Some(file);
        for file in self.inputs.iter().chain(self.outputs.iter().filter(|file| !is_carried(file))) {
            ensure!(
                files.insert(file.0.to_lowercase()),
                "[workunit] names `{file}` twice; each input and output needs its own name, unless chain leads it to itself"
            );
        }
        let [errors, successes, total] = self.result_limits();
        ensure!(
            self.replication().is_none() || i32::try_from(total).is_ok(),
            "[workunit] would have more results than BOINC can count; lower quorum and replication"
        );
        ensure!(
            errors.max(successes) <= total,
            "[workunit] allows more errors or successes than results; raise max_total_results"
        );
        ensure!(
            self.quorum <= self.replication(),
            "[workunit] sends fewer results than its quorum needs; raise replication"
        );
        ensure!(
            self.replication().is_none_or(|sent| sent.get() <= successes),
            "[workunit] sends more results than it allows; raise max_success_results and max_total_results"
        );
        for file in &self.sticky {
            ensure!(
                self.inputs.iter().any(|input| input.0 == file.0),
                "[workunit] sticky names `{file}`, which is no input; list it under inputs too"
            );
        }
        for file in &self.optional {
            ensure!(
                self.outputs.contains(file) || self.inputs.contains(file),
                "[workunit] optional names `{file}`, which is no output and no input; list it under one of them too"
            );
        }
        for (file, members) in &self.archives {
            ensure!(
                self.outputs.contains(file),
                "[workunit] archives names `{file}`, which is no output; list it under outputs too"
            );
            ensure!(
                file.0.to_lowercase().ends_with(".zip") && !members.is_empty(),
                "[workunit] archives has `{file}`; give it a name that ends in .zip, and list what it holds"
            );
        }
        for size in self.fpops_estimate.iter().chain(&self.fpops_bound) {
            ensure!(
                (1e6..1e24).contains(size),
                "[workunit] has {size} operations; write a count such as 1e15"
            );
        }
        ensure!(
            self.fpops_bound.is_none() || self.fpops_bound > self.fpops_estimate,
            "[workunit] fpops_bound is not above fpops_estimate, so tasks would be aborted; raise it"
        );
        Ok(())
    }
}

impl Resources {
    /// What one task may write in its slot, in bytes.
    pub fn slot_disk(&self) -> u64 {
        self.slot_disk.map_or(1_000_000_000, |size| size.0)
    }

    /// The cards that the app wants work sent to.
    pub fn cards(&self) -> CardRange {
        let lowest = self.min_compute_capability.unwrap_or(ComputeCapability::OLDEST);
        CardRange { lowest, highest: self.max_compute_capability }
    }

    /// The oldest OpenCL that gets work on `platform`, if that is for OpenCL.
    pub fn opencl_on(&self, platform: &crate::Platform) -> Option<MajorMinor> {
        platform.opencl.and(platform.opencl.max(self.opencl_version))
    }

    /// The vendors that an OpenCL platform serves.
    pub fn vendors(&self) -> Vec<Vendor> {
        self.gpu_vendors.clone().map_or(Vendor::ALL.to_vec(), Vec::from_iter)
    }

    /// The tiers, the smallest first.
    pub fn tiers(&self) -> Vec<Tier> {
        let tier =
            |(name, size): (&Name, &Bytes)| Tier { name: name.0.clone(), ram: GpuRam::of(size.0) };
        let mut tiers = Vec::from_iter(self.gpu_tiers.iter().map(tier));
        tiers.sort_by_key(|tier| tier.ram.mib);
        // A tier takes no card that is only as large as the tier below.
        let mut size_below = 0;
        for Tier { ram, .. } in &mut tiers {
            if ram.reported_mib <= size_below {
                ram.reported_mib = ram.mib;
            }
            size_below = ram.mib;
        }
        tiers
    }

    /// The least GPU memory with which a host gets work.
    pub fn least_gpu_ram(&self) -> Option<GpuRam> {
        let sizes = self.gpu_ram.iter().chain(self.gpu_tiers.values());
        sizes.map(|size| size.0).min().map(GpuRam::of)
    }

    pub(crate) fn check(&self) -> Result<()> {
        ensure!(
            !self.vendors().is_empty(),
            "[resources] gpu_vendors is empty; name amd, intel or nvidia"
        );
        ensure!(
            self.opencl_version.is_none_or(|version| matches!(
                version,
                MajorMinor(1 | 2, 0..=2) | MajorMinor(3, 0..=1)
            )),
            "[resources] opencl_version is no version of OpenCL; write one such as \"1.2\", \"2.0\" or \"3.0\""
        );
        ensure!(
            self.gpu_ram.is_none() || self.gpu_tiers.is_empty(),
            "[resources] has both gpu_ram and gpu_tiers; keep one"
        );
        ensure!(
            BTreeSet::from_iter(self.gpu_tiers.values().map(|size| size.0)).len()
                == self.gpu_tiers.len(),
            "two of [resources] gpu_tiers have one size; remove one"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn close_tiers_keep_their_order() {
        let text =
            "gpu_tiers = { a = '4 GB', b = '4 GiB', c = '7.5 GiB', d = '8 GiB', e = '12 GiB' }";
        let resources: Resources = crate::toml_file::parse("r".as_ref(), text).unwrap();
        let least = resources.tiers().into_iter().map(|tier| tier.ram.reported_mib);
        assert_eq!(Vec::from_iter(least), [3686, 4096, 7680, 8192, 11_520]);
    }

    #[test]
    fn whole_gigabytes_admit_the_cards_sold_so_and_no_smaller_ones() {
        let reported = |bytes| GpuRam::of(bytes).reported_mib;
        assert_eq!([4 << 30, 4_000_000_000, 4096 << 20].map(reported), [3686; 3]);
        assert_eq!(reported(4_100_000_000), 3911);
        for gibibytes in 1..=96 {
            assert!(reported(gibibytes << 30) > (gibibytes - 1) * 1024);
        }
    }
}
