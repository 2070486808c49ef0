//! The OpenCL device of a trial's host: the builder's own card if that fits, and otherwise a stand-in.

mod stand_in_driver;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use boincpack_cache::Builder;
use boincpack_launcher::run::opencl::{self, Device};
use boincpack_support::files::symlink;

use crate::Offer;
use crate::wine::Wine;
pub use stand_in_driver::{StandInCards, StandInDrivers};

/// The GPUs that OpenCL shows on this machine.
pub(crate) static OWN_DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
    let listed = tempfile::tempdir().and_then(|folder| opencl::list(folder.path(), |probe| probe));
    listed.ok().flatten().unwrap_or_default()
});

/// The device that a host's tasks are assigned.
#[derive(Clone)]
pub(crate) struct TrialDevice {
    /// The builder's own, or `None` for a stand-in.
    pub real: Option<Device>,
    /// Where pocl is installed, for a stand-in.
    pub pocl: Option<PathBuf>,
    /// What the host's programs need to see it.
    pub variables: Vec<(String, OsString)>,
}

impl TrialDevice {
    /// The builder's own card, if a host with it would get `offer` in this tier.
    pub fn own(offer: &Offer) -> Option<Self> {
        let wanted = offer.device.filter(|_| !offer.cell.os.needs_wine())?;
        let fits = |device: &&Device| {
            let tier =
                offer.cell.tiers.iter().rfind(|tier| tier.ram.reported_mib <= device.mebibytes);
            device.vendor == Some(wanted.vendor)
                && opencl::misfit(device, wanted.floor).is_none()
                && Some(device.mebibytes) >= offer.cell.needs.accelerator.least_ram_mib()
                && tier == offer.tier.as_ref()
        };
        Some(Self {
            real: Some(OWN_DEVICES.iter().find(fits)?.clone()),
            pocl: None,
            variables: Vec::new(),
        })
    }

    /// `None` unless `offer` is for OpenCL. Its files go into `folder`, which is new.
    pub fn stand_in(builder: Builder, offer: &Offer, folder: &Path) -> Result<Option<Self>> {
        let Some(cards) = offer.device else {
            return Ok(None);
        };
        let StandInDrivers { pocl, mut variables } =
            StandInDrivers::install(builder, folder, &[cards])?;
        // A client that finds no card would wait for one.
        let seen = opencl::list(folder, |mut probe| {
            probe.envs(variables.clone());
            probe
        })?;
        ensure!(
            seen.is_some_and(|devices| !devices.is_empty()),
            "the stand-in for an OpenCL card does not start from {}; run `boincpack clean` and try again",
            pocl.display()
        );
        if offer.cell.os.needs_wine() {
            variables.extend(with_wines_loader(offer, folder)?);
        }
        Ok(Some(Self { real: None, pocl: Some(pocl), variables }))
    }

    /// The builder's own, or else a stand-in.
    pub fn best(builder: Builder, offer: &Offer, folder: &Path) -> Result<Option<Self>> {
        Self::own(offer).map_or_else(|| Self::stand_in(builder, offer, folder), |own| Ok(Some(own)))
    }

    /// What it is, to end a sentence.
    pub fn describe(&self, offer: &Offer) -> String {
        let vendor = offer.device.map_or("", |cards| cards.vendor.title());
        match &self.real {
            Some(device) => format!("this machine's {}", device.name),
            None => format!(
                "a stand-in for an {vendor} card, which computes on the processor with pocl"
            ),
        }
    }
}

/// A loader that ships would look for Windows' drivers. Wine's own leads to Linux's, so it takes the
/// place of each, under the name that a wheel has given it.
fn with_wines_loader(offer: &Offer, folder: &Path) -> Result<Vec<(String, OsString)>> {
    let mut names = vec!["opencl".to_owned()];
    for path in offer.version.paths()? {
        let name = path.name().to_lowercase();
        names.extend(
            name.strip_suffix(".dll").filter(|stem| stem.starts_with("opencl-")).map(str::to_owned),
        );
    }
    names.sort();
    names.dedup();
    let own = folder.join("wine");
    for (part, ending) in [("x86_64-windows", "dll"), ("x86_64-unix", "so")] {
        fs_err::create_dir_all(own.join(part))?;
        for wines in Wine::library_folder().iter().filter(|_| names.len() > 1) {
            for name in &names {
                let original = wines.join(part).join(format!("opencl.{ending}"));
                symlink(
                    &original.to_string_lossy(),
                    &own.join(part).join(format!("{name}.{ending}")),
                )?;
            }
        }
    }
    let overrides = format!("{};{}=b", Wine::OVERRIDES, names.join(","));
    Ok(vec![("WINEDLLOVERRIDES".into(), overrides.into()), ("WINEDLLPATH".into(), own.into())])
}
