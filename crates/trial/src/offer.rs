//! One cell of a release as a project would offer it, and a workunit for it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::job::{self, JobTask};
use boincpack_boinc::server::Templates;
use boincpack_classes::{Host, hosts};
use boincpack_model::{Cell, Manifest, Tier};
use boincpack_pack::{Job, OpenClFloor};
use boincpack_release::{VersionDir, own_public_key, read_manifest};
use boincpack_support::text::listed;
use boincpack_target::ComputeCapability;

use crate::opencl::StandInCards;
use crate::scheduling;

/// What a stub card has, unless a tier says otherwise.
const USUAL_RAM_MIB: u64 = 16 << 10;

/// One cell of a release, ready to be sent to a host.
pub struct Offer {
    /// The release's folder.
    pub release: PathBuf,
    /// The app's name.
    pub app: String,
    /// The version's number: 4.04 is 404.
    pub version_number: u32,
    /// What the manifest says of the cell.
    pub cell: Cell,
    /// Its files.
    pub version: VersionDir,
    /// The files and limits of its workunits.
    pub templates: Templates,
    /// The host's card, if the cell is for CUDA.
    pub card: Option<Card>,
    /// The same for OpenCL.
    pub device: Option<StandInCards>,
    /// The CPUs that a task gets on this machine.
    pub cpus: f64,
    /// The tier that its card has, if the launcher is to choose one.
    pub tier: Option<Tier>,
}

#[derive(Clone, Copy)]
pub struct Card {
    pub capability: ComputeCapability,
    pub cuda_version: u32,
    pub ram_mib: u64,
}

/// The inputs and command line of one task.
#[derive(Clone, Default)]
pub struct TrialWorkunit {
    /// The file for each input that the template names.
    pub inputs: BTreeMap<String, PathBuf>,
    /// The workunit's command line.
    pub arguments: Vec<String>,
}

impl Offer {
    /// `platform` may be a cell's whole name. Of a platform's tiers, a stub card gets the largest.
    pub fn open(release: &Path, platform: &str) -> Result<Self> {
        Self::for_card(release, platform, None)
    }

    /// A split cell that is named in full is offered to any card, as it is to a host's lesser ones.
    pub fn for_card(
        release: &Path,
        platform: &str,
        card: Option<ComputeCapability>,
    ) -> Result<Self> {
        let release = std::path::absolute(release)?;
        let manifest = read_manifest(&release)?;
        let (name, tier) = without_tier(&manifest, &platform.to_lowercase());
        let named = cells_named(&manifest, &name);
        let known = || listed(manifest.original_cells().flat_map(Cell::names_by_tier));
        ensure!(!named.is_empty(), "{} has no cell {platform}; it has {}", manifest.app, known());
        let capability = card.unwrap_or_else(|| scheduling::likely_card(named.clone()));
        let cell = match named[..] {
            [only] if only.twin.is_some() => Some(only),
            [first, ref twins @ ..]
                if first.group.is_some() && twins.iter().all(|cell| cell.twin.is_some()) =>
            {
                Some(first)
            }
            _ if card.is_some() => hosts::best_that_runs(named, &Host::up_to_date(capability)),
            _ => hosts::best_that_runs(named.clone(), &scheduling::likely_host(named, capability)),
        };
        let cell = cell.with_context(|| {
            format!("no class of {platform} admits compute capability {capability}")
        })?;
        let tier = tier.or(cell.tiers.last()).cloned();
        let accelerator = &cell.needs.accelerator;
        let untiered_mib = USUAL_RAM_MIB.max(accelerator.least_ram_mib().unwrap_or(0));
        let ram_mib = tier.as_ref().map_or(untiered_mib, |tier| tier.ram.reported_mib);
        let card = accelerator.cuda().map(|needs| Card {
            capability,
            cuda_version: needs.min_cuda_version,
            ram_mib,
        });
        let device = accelerator.opencl().map(|needs| StandInCards {
            vendor: needs.vendor,
            count: 1,
            floor: OpenClFloor {
                version: needs.min_opencl_version,
                double_precision: needs.double_precision,
            },
            ram_mib,
        });
        let cpus = cell.needs.cpus_on(std::thread::available_parallelism().map_or(1, usize::from));
        Ok(Self {
            version_number: manifest.version.number(),
            version: VersionDir::open(&cell.folder.under(&release))?,
            cell: cell.clone(),
            app: manifest.app,
            release,
            templates: manifest.workunit,
            card,
            device,
            cpus,
            tier,
        })
    }

    /// The cell's name, with the tier in it if there is one.
    pub fn name(&self) -> String {
        let place = self.cell.tiers.iter().position(|tier| Some(tier) == self.tier.as_ref());
        place.map_or(self.cell.name(), |place| self.cell.names_by_tier().swap_remove(place))
    }

    /// Each task's name, with its step in `job.xml`.
    pub(crate) fn tasks(&self) -> Result<Vec<(String, JobTask)>> {
        let file = self.version.files.iter().find(|file| file.logical_name == job::LOGICAL_NAME);
        let file = file.context("the version has no job.xml; build the release again")?;
        let steps = job::parse(&fs_err::read(self.version.folder.join(&file.physical_name))?);
        let tasks = steps.map_err(anyhow::Error::msg)?.into_iter().filter_map(|step| {
            Some((step.command_line.strip_prefix(Job::TASK_FLAG)?.trim().to_owned(), step))
        });
        Ok(tasks.collect())
    }

    /// The text of the key that signed the release.
    pub fn public_key(&self) -> Result<String> {
        Ok(own_public_key(&self.release)?.to_text())
    }

    /// The stock wrapper refuses any argument that it is not told to pass on.
    pub fn command_line(&self, workunit: &TrialWorkunit) -> Vec<String> {
        let is_passed_on = self.version.has_wrapper() && !workunit.arguments.is_empty();
        let flag = is_passed_on.then(|| "--passthrough_child".to_owned());
        flag.into_iter().chain(workunit.arguments.iter().cloned()).collect()
    }

    /// A workunit of the release's sample inputs, with `given` in the place of some.
    pub fn workunit(&self, given: &[(String, PathBuf)]) -> Result<TrialWorkunit> {
        let (workunit, lacking) = self.partial_workunit(given)?;
        if let Some(name) = lacking.first() {
            bail!(
                "{} does not exist. Give --input {name}=FILE, or put {name} in the recipe's sample folder",
                self.sample(name).display()
            );
        }
        Ok(workunit)
    }

    /// The same without the inputs that have no sample, and the names of those.
    pub(crate) fn partial_workunit(
        &self,
        given: &[(String, PathBuf)],
    ) -> Result<(TrialWorkunit, Vec<String>)> {
        let names = &self.templates.inputs;
        for (name, path) in given {
            ensure!(
                names.contains(name),
                "the app has no input {name}; it has: {}",
                names.join(", ")
            );
            ensure!(path.is_file(), "{} does not exist. Give --input {name}=FILE", path.display());
        }
        let samples = names.iter().map(|name| (name.clone(), self.sample(name)));
        let mut inputs: BTreeMap<_, _> = samples.chain(given.iter().cloned()).collect();
        let lacking = inputs.extract_if(.., |_, path| !path.is_file()).map(|(name, _)| name);
        let lacking = lacking.filter(|name| !self.templates.optional.contains(name)).collect();
        Ok((TrialWorkunit { inputs, arguments: Vec::new() }, lacking))
    }

    fn sample(&self, name: &str) -> PathBuf {
        self.release.join(Manifest::SAMPLE_FOLDER).join(name)
    }
}

/// `name` without the tier that follows its platform, and that tier.
fn without_tier<'a>(manifest: &'a Manifest, name: &str) -> (String, Option<&'a Tier>) {
    let mut parts = Vec::from_iter(name.split('/'));
    let own = manifest.cells.iter().filter(|cell| cell.platform.to_lowercase() == parts[0]);
    let mut tiers = own.flat_map(|cell| &cell.tiers);
    let tier = tiers.find(|tier| parts.get(1) == Some(&tier.name.to_lowercase().as_str()));
    if tier.is_some() {
        parts.remove(1);
    }
    (parts.join("/"), tier)
}

/// The cells whose names start so. A group that was joined to another stands for the cell that
/// has its first card.
fn cells_named<'a>(manifest: &'a Manifest, name: &str) -> Vec<&'a Cell> {
    let starting = |start: &str| {
        let start = format!("{start}/");
        let starts_so = |cell: &&Cell| (cell.name().to_lowercase() + "/").starts_with(&start);
        Vec::from_iter(manifest.cells.iter().filter(starts_so))
    };
    let exact = starting(name);
    let group = name.rsplit_once("/sm").and_then(|(start, card)| Some((start, card.parse().ok()?)));
    match group {
        Some((start, card)) if exact.is_empty() => {
            let host = Host::up_to_date(ComputeCapability::of_architecture(card));
            Vec::from_iter(hosts::best_that_runs(starting(start), &host))
        }
        _ => exact,
    }
}
