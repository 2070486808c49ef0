//! One cell of a release as a project would offer it, and a workunit for it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use boincpack_boinc::server::{PLAN_CLASS_FILE, Templates};
use boincpack_boinc::xml::Element;
use boincpack_release::{Cell, Manifest, VersionDir, own_public_key};
use boincpack_target::ComputeCapability;

use crate::scheduling;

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
    /// The CPUs that a task reserves.
    pub cpus: f64,
    /// The host's card, if the cell's plan class asks for one.
    pub card: Option<Card>,
}

#[derive(Clone, Copy)]
pub struct Card {
    pub capability: ComputeCapability,
    pub cuda_version: u32,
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
        let manifest = Manifest::read(&release)?;
        let named = cells_named(&manifest, &platform.to_lowercase());
        let known = || Vec::from_iter(manifest.cells.iter().map(Cell::name)).join(", ");
        ensure!(
            !named.is_empty(),
            "{} has no cell {platform}; it has {}",
            release.display(),
            known()
        );
        let capability = card.unwrap_or_else(|| scheduling::likely_card(named.clone()));
        let cell = match named[..] {
            [only] if only.group.is_some() => Some(only),
            _ => scheduling::best(named, capability),
        };
        let cell = cell.with_context(|| {
            format!("no class of {platform} admits compute capability {capability}")
        })?;
        let damaged = |name: &str| {
            anyhow!("{} is damaged; build the release again", release.join(name).display())
        };
        let [input, output] =
            Manifest::template_paths(&manifest.app).map(|path| fs_err::read(release.join(path)));
        let templates = Templates::parse(&input?, &output?).ok_or_else(|| damaged("templates"))?;
        let classes = fs_err::read(release.join(PLAN_CLASS_FILE))?;
        let class = Element(&classes)
            .children("plan_class")
            .find(|class| class.text("name").as_ref() == Some(&cell.plan_class));
        let class = class.ok_or_else(|| damaged(PLAN_CLASS_FILE))?;
        let card =
            class.number("min_cuda_version").map(|cuda_version| Card { capability, cuda_version });
        Ok(Self {
            version_number: manifest.version.number(),
            version: VersionDir::open(&cell.folder.under(&release))?,
            cpus: class.number("avg_ncpus").unwrap_or(1.0),
            cell: cell.clone(),
            app: manifest.app,
            release,
            templates,
            card,
        })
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
        let names = &self.templates.inputs;
        let sample =
            |name: &String| (name.clone(), self.release.join(Manifest::SAMPLE_FOLDER).join(name));
        let inputs: BTreeMap<_, _> =
            names.iter().map(sample).chain(given.iter().cloned()).collect();
        for (name, path) in &inputs {
            ensure!(
                names.contains(name),
                "the app has no input {name}; it has: {}",
                names.join(", ")
            );
            ensure!(
                path.is_file(),
                "{} does not exist. Give --input {name}=FILE, or put {name} in the recipe's sample folder",
                path.display()
            );
        }
        Ok(TrialWorkunit { inputs, arguments: Vec::new() })
    }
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
        Some((start, card)) if exact.is_empty() => Vec::from_iter(scheduling::best(
            starting(start),
            ComputeCapability::of_architecture(card),
        )),
        _ => exact,
    }
}
