//! Setting up OpenCL devices that compute on the processor, and that BOINC takes for cards.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boincpack_cache::Builder;
use boincpack_launcher::run::opencl::drivers;
use boincpack_pack::OpenClFloor;
use boincpack_support::files::symlink;
use boincpack_support::process::prepended;
use boincpack_target::Vendor;
use boincpack_tools::Tool;

/// One vendor's cards, which are all alike.
#[derive(Clone, Copy)]
pub struct StandInCards {
    /// Whose they pass for.
    pub vendor: Vendor,
    /// How many there are.
    pub count: u64,
    /// What they have, and no more.
    pub floor: OpenClFloor,
    /// The memory that they report.
    pub ram_mib: u64,
}

/// A driver for each of some vendors.
pub struct StandInDrivers {
    /// Where pocl is installed.
    pub(crate) pocl: PathBuf,
    /// What makes a program see these drivers and no others.
    pub variables: Vec<(String, OsString)>,
}

impl StandInDrivers {
    /// What a host needs beside the drivers: a loader, and a C++ library as new as pocl's.
    pub(crate) const LIBRARIES: [&str; 3] = ["libOpenCL.so.1", "libstdc++.so.6", "libgcc_s.so.1"];

    /// Writes them into `folder`, which is new.
    pub fn install(builder: Builder, folder: &Path, vendors: &[StandInCards]) -> Result<Self> {
        let pocl = boincpack_tools::install(builder, Tool::Pocl)?.root;
        let libraries = folder.join("lib");
        fs_err::create_dir_all(&libraries)?;
        for name in Self::LIBRARIES {
            symlink(&pocl.join("lib").join(name).to_string_lossy(), &libraries.join(name))?;
        }
        // The client asks for this name first.
        symlink(Self::LIBRARIES[0], &libraries.join("libOpenCL.so"))?;
        let all_devices =
            vec!["pthread"; vendors.iter().map(|cards| cards.count as usize).sum()].join(" ");
        let mut first_device = 0;
        let mut written = Vec::new();
        for cards in vendors {
            let driver = folder.join(format!("stand-in-{}.so", cards.vendor));
            fs_err::write(&driver, with_settings(cards, &pocl, &all_devices, first_device)?)?;
            first_device += cards.count;
            written.push(driver);
        }
        let listed = folder.join("vendors");
        drivers::write(&listed, &written)?;
        let variables = [
            (drivers::FOLDER_VARIABLE, listed.join("").into()),
            ("LD_LIBRARY_PATH", prepended("LD_LIBRARY_PATH", [libraries])?),
            // For the client and for Wine. A Linux task gets the launcher's.
            ("POCL_CACHE_DIR", folder.join("compiled").into()),
        ];
        Ok(Self {
            pocl,
            variables: variables.map(|(name, value)| (name.to_owned(), value)).to_vec(),
        })
    }
}

/// The driver's bytes, with the struct `settings` of its source filled in.
fn with_settings(
    cards: &StandInCards,
    pocl: &Path,
    all_devices: &str,
    first_device: u64,
) -> Result<Vec<u8>> {
    const BLANK: &[u8] = b"settings go here";
    let mut library = include_bytes!(concat!(env!("OUT_DIR"), "/stand_in_driver.so")).to_vec();
    let pocl = pocl.join("lib/libpocl.so.2");
    let mut settings = Vec::new();
    for (text, size) in [
        (cards.vendor.title().as_bytes(), 32),
        (pocl.as_os_str().as_encoded_bytes(), 4096),
        (all_devices.as_bytes(), 256),
    ] {
        ensure!(
            text.len() < size,
            "the stand-in has no room for `{}`",
            String::from_utf8_lossy(text)
        );
        settings.extend(text.iter().copied().chain(std::iter::repeat(0)).take(size));
    }
    let OpenClFloor { version, double_precision } = cards.floor;
    let numbers =
        [first_device, cards.count, version.into(), double_precision.into(), cards.ram_mib << 20];
    settings.extend(numbers.map(u64::to_le_bytes).concat());
    let start = library
        .windows(BLANK.len())
        .position(|bytes| bytes == BLANK)
        .context("the stand-in needs a Linux builder")?;
    library[start..start + settings.len()].copy_from_slice(&settings);
    Ok(library)
}
