//! The host of a trial and of `shell`: namespaces that hold only what a cell's class promises.

mod libraries;

use std::path::Path;

use anyhow::{Result, ensure};
use boincpack_cache::{Builder, Scratch};
use boincpack_launcher::run::opencl;
use boincpack_support::text::last_lines;
use boincpack_tools::{Forbidden, Sandbox, Tool};

use crate::Offer;
use crate::opencl::TrialDevice;
use crate::stand_in::StandInHost;
use crate::wine::Wine;

/// Volunteers' folders have such names, and a script that lacks its quotes breaks on them.
const DATA_FOLDER: &str = "BOINC données";
/// Where the utilities lie with their own libraries, which the loader does not offer to a job.
const UTILITIES: &str = "/usr/core";
const SETTINGS: [(&str, &str); 4] = [
    ("passwd", "boinc:x:1000:1000::/nonexistent:/bin/sh\n"),
    ("group", "boinc:x:1000:\n"),
    ("hosts", "127.0.0.1 localhost volunteer\n"),
    ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
];

/// A host that has downloaded a cell. Its files go when this is dropped.
pub struct TrialHost<'a> {
    pub host: StandInHost,
    /// Why it has the builder's own files, if it is not bare.
    pub forbidden: Option<Forbidden>,
    /// Last, so that nothing runs in it when it goes.
    _folder: Scratch<'a>,
}

impl<'a> TrialHost<'a> {
    /// `sandbox` is an empty one.
    pub fn new(
        builder: Builder<'a>,
        offer: &Offer,
        sandbox: Result<Sandbox, Forbidden>,
    ) -> Result<Self> {
        let folder = builder.cache.scratch()?;
        let disk = folder.path().join("disk");
        let data_dir = disk.join(DATA_FOLDER);
        fs_err::create_dir_all(&data_dir)?;
        let needs_wine = offer.cell.os.needs_wine();
        let forbidden = sandbox.clone().err();
        let host = match sandbox {
            Ok(empty) => {
                let wine = needs_wine.then(|| Wine::install(builder)).transpose()?;
                let host_with = |device: Option<TrialDevice>, name: &str| {
                    let mut sandbox = empty.clone();
                    furnish(
                        builder,
                        offer,
                        wine.as_ref(),
                        device.as_ref(),
                        &mut sandbox,
                        &folder.path().join(name),
                    )?;
                    sandbox.lend(&disk).add(["--remount-ro", "/"]);
                    anyhow::Ok(StandInHost {
                        data_dir: data_dir.clone(),
                        wine: wine.clone(),
                        sandbox: Some(sandbox),
                        device,
                    })
                };
                let with_card = TrialDevice::own(offer)
                    .map(|own| host_with(Some(own), "with-card"))
                    .transpose()?;
                let has_card = with_card.is_some();
                let with_card = with_card.filter(sees_its_device);
                if has_card && with_card.is_none() {
                    builder.reporter.note("warning: this machine's OpenCL driver does not start on a bare host, so a stand-in takes its place; `try` uses the card");
                }
                match with_card {
                    Some(host) => host,
                    None => host_with(
                        TrialDevice::stand_in(builder, offer, &disk.join("opencl"))?,
                        "system",
                    )?,
                }
            }
            Err(_) => StandInHost {
                device: TrialDevice::best(builder, offer, &disk.join("opencl"))?,
                ..StandInHost::new(
                    data_dir,
                    needs_wine.then(|| Wine::prepare(builder)).transpose()?,
                )
            },
        };
        host.download(offer)?;
        Ok(Self { host, forbidden, _folder: folder })
    }

    /// Tells the user which OpenCL device it has, if any.
    pub fn name_device(&self, builder: Builder, offer: &Offer) {
        if let Some(device) = &self.host.device {
            builder.reporter.note(&format!("The card is {}.", device.describe(offer)));
        }
    }
}

/// A real driver may need more of the builder than a bare host is shown.
fn sees_its_device(host: &StandInHost) -> bool {
    let seen = opencl::list(&host.data_dir, |probe| {
        let mut inside = host.command(probe.get_program(), false);
        inside.args(probe.get_args()).stderr(std::process::Stdio::null());
        inside
    });
    let real = host.device.as_ref().and_then(|device| device.real.as_ref());
    seen.into_iter().flatten().flatten().any(|seen| real.is_some_and(|real| real.is_same(&seen)))
}

/// Gives `sandbox` a system, for which files are written into `folder`.
fn furnish(
    builder: Builder,
    offer: &Offer,
    wine: Option<&Wine>,
    device: Option<&TrialDevice>,
    sandbox: &mut Sandbox,
    folder: &Path,
) -> Result<()> {
    sandbox.add(["--uid", "1000", "--gid", "1000", "--hostname", "volunteer", "--dir", "/tmp"]);
    // Programs learn of the processor there.
    sandbox.show("/sys");
    let settings = folder.join("etc");
    fs_err::create_dir_all(&settings)?;
    for (name, text) in SETTINGS {
        fs_err::write(settings.join(name), text)?;
        sandbox.show_at(settings.join(name), Path::new("/etc").join(name));
    }
    if offer.cell.needs_network() {
        sandbox.share_network();
    }
    let pocl = device.and_then(|device| device.pocl.as_ref());
    if let Some(wine) = wine {
        wine.show_to(sandbox, folder)?;
    }
    // After Wine's own /tmp, in which the cache may lie.
    pocl.map(|pocl| sandbox.show(pocl));
    if wine.is_some() {
        return Ok(());
    }
    for (link, target) in [
        ("/bin", "usr/bin"),
        ("/sbin", "usr/bin"),
        ("/usr/sbin", "bin"),
        ("/lib64", "usr/lib64"),
        ("/usr/bin/sh", "bash"),
    ] {
        sandbox.add(["--symlink", target, link]);
    }
    let utilities = boincpack_tools::install(builder, Tool::CoreUtilities)?.root;
    sandbox.show_at(&utilities, UTILITIES);
    for entry in fs_err::read_dir(utilities.join("bin"))? {
        let name = entry?.file_name().display().to_string();
        sandbox.add(["--symlink", &format!("{UTILITIES}/bin/{name}"), &format!("/usr/bin/{name}")]);
    }
    libraries::show_to(builder, offer, device, sandbox, &settings)?;
    list_libraries(sandbox, &settings)
}

/// Python's `find_library`, among others, goes by the loader's list.
fn list_libraries(sandbox: &mut Sandbox, settings: &Path) -> Result<()> {
    let list = settings.join("ld.so.cache");
    let mut ldconfig = sandbox.clone().lend(settings).command("/sbin/ldconfig");
    let listed = ldconfig.args(["-X", "-f", "/dev/null", "-C"]).arg(&list).output()?;
    ensure!(
        listed.status.success(),
        "cannot set the bare host up; run `boincpack clean` and try again: {}",
        last_lines(&listed.stderr, 5)
    );
    sandbox.show_at(list, "/etc/ld.so.cache");
    Ok(())
}
