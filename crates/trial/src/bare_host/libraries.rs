//! The libraries of a bare host: the oldest system that a class admits, the platform's
//! `system_libraries`, and the builder's GPU driver.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use boincpack_binaries::Binary;
use boincpack_cache::Builder;
use boincpack_launcher::run::opencl::drivers;
use boincpack_launcher::run::{hosts_library_folders, is_driver_library, is_opencl_library};
use boincpack_model::HostPromise;
use boincpack_recipe::{Platforms, matcher};
use boincpack_target::{MajorMinor, Os};
use boincpack_tools::{HOST_SYSTEMS, Sandbox, Tool};

use crate::Offer;
use crate::opencl::{StandInDrivers, TrialDevice};

const SYSROOT: &str = "x86_64-conda-linux-gnu/sysroot";
/// What a host has whatever its platform says, as glibc and the utilities need it.
const GLIBC: [&str; 3] =
    ["ld-linux-x86-64.so.2", "lib{c,m,dl,rt,pthread,resolv}.so.?", "libnss_{files,dns}.so.2"];
/// The rest of what goes with one version of glibc, and so is never mixed with the builder's.
const BESIDE_GLIBC: [&str; 2] = ["lib{util,anl,mvec,gcc_s,z}.so.1", "libstdc++.so.6"];

/// Files by the names that the loader asks for.
type Libraries = BTreeMap<String, PathBuf>;

/// `settings` is a folder for files that it needs.
pub fn show_to(
    builder: Builder,
    offer: &Offer,
    device: Option<&TrialDevice>,
    sandbox: &mut Sandbox,
    settings: &Path,
) -> Result<()> {
    let promise = promise_of(offer)?;
    let is_promised =
        matcher(promise.system_libraries.iter().map(String::as_str).chain(GLIBC), Os::Linux)?;
    let is_of_system = matcher(GLIBC.into_iter().chain(BESIDE_GLIBC), Os::Linux)?;
    let (mut system, others): (Libraries, Libraries) =
        builders_libraries().into_iter().partition(|(name, _)| is_of_system.is_match(name));
    let (driver, mut others): (Libraries, Libraries) =
        others.into_iter().partition(|(name, _)| is_driver_library(name));
    let mut promised =
        Vec::from_iter(others.keys().filter(|name| is_promised.is_match(name)).cloned());
    let pocl = device.and_then(|device| device.pocl.as_ref());
    if pocl.is_some() {
        promised.retain(|name| !is_opencl_library(name));
    } else if device.is_some() {
        promised.extend(show_opencl_drivers(&mut others, sandbox, settings)?);
    }
    let (mut libraries, their_glibc) = with_their_needs(promised, &others)?;

    let of_class = offer.cell.runs_on().min_libc_version.map(MajorMinor::of_hundreds);
    let least = of_class.or(promise.glibc).max(their_glibc);
    let place = HOST_SYSTEMS.partition_point(|(glibc, _)| Some(*glibc) < least);
    let root =
        boincpack_tools::install(builder, Tool::HostSystem(place.min(HOST_SYSTEMS.len() - 1)))?
            .root;
    let sysroot = root.join(SYSROOT);
    let find = |folders: [&str; 2], name| {
        folders.map(|folder| sysroot.join(folder).join(name)).into_iter().find(|path| path.exists())
    };
    // Past the newest that we have, the builder's own glibc is the one that the files were built for.
    if place < HOST_SYSTEMS.len() {
        system = libraries_in([sysroot.join("lib64"), sysroot.join("usr/lib64"), root.join("lib")]);
        for (name, place) in [("gconv", "/usr/lib64/gconv"), ("locale", "/usr/lib/locale")] {
            find(["usr/lib64", "lib64"], name).map(|folder| sandbox.show_at(folder, place));
        }
    }
    libraries.extend(
        system
            .into_iter()
            .filter(|(name, _)| is_of_system.is_match(name) && is_promised.is_match(name)),
    );
    for name in ["getconf", "getent", "iconv", "ldd", "locale", "ldconfig"] {
        let program = find(["usr/bin", "sbin"], name).or_else(|| find(["usr/sbin", "bin"], name));
        program.map(|program| sandbox.show_at(program, Path::new("/usr/bin").join(name)));
    }
    if offer.cell.needs.accelerator.is_gpu() {
        libraries.extend(driver);
        show_cards(sandbox);
    }
    if let Some(pocl) = pocl {
        libraries.extend(
            StandInDrivers::LIBRARIES.map(|name| (name.to_owned(), pocl.join("lib").join(name))),
        );
    }
    for (name, path) in libraries {
        sandbox.show_at(path, Path::new("/usr/lib64").join(name));
    }
    Ok(())
}

/// Adds the builder's own OpenCL drivers to `available`, and names the libraries that they take.
fn show_opencl_drivers(
    available: &mut Libraries,
    sandbox: &mut Sandbox,
    settings: &Path,
) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for library in drivers::of_host() {
        let name = library.file_name().unwrap_or_default().display().to_string();
        if library.is_absolute() && library.is_file() {
            available.insert(name.clone(), library);
        }
        names.push(name);
    }
    let listed = settings.join("vendors");
    drivers::write(&listed, &Vec::from_iter(names.iter().map(PathBuf::from)))?;
    sandbox.show_at(listed, "/etc/OpenCL/vendors").show("/opt/amdgpu").show("/opt/rocm");
    for cards in ["/dev/dri", "/dev/kfd"] {
        sandbox.add(["--dev-bind-try", cards, cards]);
    }
    Ok(available.keys().filter(|name| is_opencl_library(name)).cloned().chain(names).collect())
}

/// A release in format 1 or 2 does not say, and so gets what our own platforms promise.
fn promise_of(offer: &Offer) -> Result<HostPromise> {
    if let Some(promise) = &offer.cell.host {
        return Ok(promise.clone());
    }
    let platforms = Platforms::load(&[])?;
    Ok(platforms
        .named(&offer.cell.platform)
        .or_else(|_| platforms.named("linux-cpu"))?
        .promise(false))
}

fn show_cards(sandbox: &mut Sandbox) {
    for device in std::fs::read_dir("/dev").into_iter().flatten().flatten() {
        // The second is WSL's.
        if ["nvidia", "dxg"]
            .iter()
            .any(|start| device.file_name().to_string_lossy().starts_with(start))
        {
            sandbox.add(["--dev-bind".as_ref(), device.path().as_path(), device.path().as_path()]);
        }
    }
    crate::programs::find("nvidia-smi")
        .map(|program| sandbox.show_at(program, "/usr/bin/nvidia-smi"));
}

/// What the builder's own loader would find.
fn builders_libraries() -> Libraries {
    let listed = Command::new("/sbin/ldconfig").arg("-p").output().map(|listed| listed.stdout);
    let listed = String::from_utf8_lossy(&listed.unwrap_or_default()).into_owned();
    // Of several lines for one name, the first counts.
    let lines =
        listed.lines().rev().filter(|line| line.contains("x86-64") && !line.contains("hwcap"));
    let mut libraries = Libraries::from_iter(lines.filter_map(|line| {
        Some((line.split_whitespace().next()?.to_owned(), line.split_once(" => ")?.1.into()))
    }));
    libraries.extend(
        libraries_in(hosts_library_folders())
            .into_iter()
            .filter(|(name, _)| is_driver_library(name)),
    );
    libraries
}

/// Of several files with one name, the first counts.
fn libraries_in(folders: impl IntoIterator<Item = PathBuf>) -> Libraries {
    let mut libraries = Libraries::new();
    for entry in folders.into_iter().flat_map(std::fs::read_dir).flatten().flatten() {
        libraries.entry(entry.file_name().display().to_string()).or_insert(entry.path());
    }
    libraries
}

/// The `wanted` ones of `available`, all there that they need, and the newest glibc that any of them needs.
fn with_their_needs(
    mut wanted: Vec<String>,
    available: &Libraries,
) -> Result<(Libraries, Option<MajorMinor>)> {
    let mut taken = Libraries::new();
    let mut glibc = None;
    while let Some(name) = wanted.pop() {
        if let Some(path) = available.get(&name)
            && taken.insert(name, path.clone()).is_none()
            && let Some(Binary { linking: Some(linking), .. }) =
                Binary::read(fs_err::File::open(path)?)?
        {
            glibc = glibc.max(linking.glibc.map(|(major, minor)| MajorMinor(major, minor)));
            wanted.extend(linking.needed);
        }
    }
    Ok((taken, glibc))
}
