//! Programs that the build itself needs, fetched like any package: pinned, cached, without root.

mod sandbox;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use boincpack_cache::Builder;
use boincpack_cache::seals::{is_as_sealed, seal_folder};
use boincpack_pack::Digest;
use boincpack_packages::Merger;
use boincpack_packages::conda::{self, CondaChannels, PackageLists, SolveRequest};
use boincpack_recipe::{CondaPin, Env, Lock, Pattern};
use boincpack_support::files::{symlink, unless_missing, write_program};
use boincpack_target::{MajorMinor, Os};
use boincpack_tree::{Item, TreeFile};
use rattler_conda_types::Subdir;

pub use sandbox::{Forbidden, Sandbox};

/// The versions of glibc that a bare host can have, each with the packages of the oldest libstdc++
/// and libgcc that go with it.
pub const HOST_SYSTEMS: [(MajorMinor, [&str; 2]); 4] = [
    (MajorMinor(2, 17), ["libstdcxx-ng=7.3.0", "libgcc-ng=7.3.0"]),
    (MajorMinor(2, 28), ["libstdcxx-ng=8.5.0", "libgcc-ng=8.5.0"]),
    (MajorMinor(2, 34), ["libstdcxx-ng=11.2.0", "libgcc-ng=11.2.0"]),
    (MajorMinor(2, 39), ["libstdcxx=14.2.0", "libgcc=14.2.0"]),
];
const PINS: &str = include_str!("../tools.lock");

/// A program that the build needs.
#[derive(Clone, Copy)]
pub enum Tool<'a> {
    /// uv, which resolves wheels.
    Uv,
    /// A C compiler and linker for Windows.
    WindowsCompiler,
    /// The program that makes a Python script an `.exe`.
    ScriptStub,
    /// The standard library's source for one version of Rust.
    RustSource(&'a str),
    /// bubblewrap, which makes namespaces.
    Bubblewrap,
    /// strace, which shows what a failed job looked for.
    Strace,
    /// A bare host's shell and utilities.
    CoreUtilities,
    /// A bare host's libraries, for this one of [`HOST_SYSTEMS`].
    HostSystem(usize),
    /// pocl, on which a trial's OpenCL device computes, with a loader and the linker that it starts.
    Pocl,
    /// Any other program, by conda specification, at the version first found.
    Named(&'a str),
}

impl Tool<'_> {
    fn specs(self) -> Vec<String> {
        match self {
            // uv will not resolve without an interpreter, though it never runs a package with it.
            Self::Uv => vec!["uv=0.12.21".into(), "python=3.12".into()],
            Self::WindowsCompiler => vec!["gcc_impl_win-64=15.2.0".into()],
            Self::ScriptStub => vec!["distlib=0.4.0".into()],
            Self::RustSource(version) => vec![format!("rust-src={version}")],
            Self::Bubblewrap => vec!["bubblewrap=0.11.1".into()],
            Self::Strace => vec!["strace=6.19".into()],
            Self::CoreUtilities => {
                // R starts `which` by its full path, so no package could stand in for the host's.
                ["bash=5.2.37", "coreutils=9.5", "grep=3.12", "sed=4.9", "which=2.21"]
                    .map(Into::into)
                    .into()
            }
            Self::HostSystem(place) => {
                let (glibc, [libstdcxx, libgcc]) = HOST_SYSTEMS[place];
                let sysroot = format!("sysroot_linux-64={glibc}");
                vec![sysroot, libstdcxx.into(), libgcc.into(), "libzlib=1.2.13".into()]
            }
            Self::Pocl => vec!["pocl-cpu=7.1".into(), "ld_impl_linux-64".into()],
            Self::Named(spec) => vec![spec.into()],
        }
    }

    fn solve(self, builder: Builder) -> Result<Vec<CondaPin>> {
        let specs = self.specs();
        let channels = CondaChannels::conda_forge();
        let lists = PackageLists::default();
        let solve = |specs: &[String], glibc| {
            solve_for_glibc(builder, &channels, &lists, builder_subdir()?, specs, glibc)
                .with_context(|| format!("cannot find {} for this machine", specs[0]))
        };
        if !matches!(self, Self::ScriptStub | Self::RustSource(_) | Self::HostSystem(_)) {
            return solve(&specs, "2.28");
        }
        // These never run on the builder's system, so they need nothing of it or of other packages.
        let mut pins = Vec::new();
        for spec in &specs {
            let is_named =
                |pin: &CondaPin| spec.starts_with(&format!("{}=", pin.name_and_version().0));
            pins.extend(solve(std::slice::from_ref(spec), "2.99")?.into_iter().filter(is_named));
        }
        Ok(pins)
    }

    /// Which of its packages' files are installed.
    fn files(self) -> Env {
        let (exclude, keep): (&[&str], &[&str]) = match self {
            Self::CoreUtilities => (
                &[
                    "{share,include,man,lib/terminfo}",
                    "bin/{bz*,bunzip2,pcre2*,ncurses*,bashbug,*info*,tic,toe,tput,tset,tabs,reset,clear}",
                ],
                &[],
            ),
            Self::HostSystem(_) => (
                &["*"],
                &[
                    "**/{lib,lib64}/*.so.*",
                    "**/lib64/*-[12].[0-9]*.so",
                    "**/{gconv,C.utf8}",
                    "**/sbin/ldconfig",
                    "**/usr/bin/{getconf,getent,iconv,ldd,locale}",
                ],
            ),
            Self::Pocl => (&["etc"], &[]),
            _ => (&[], &[]),
        };
        let patterns = |list: &[&str]| list.iter().map(|text| Pattern(text.to_string())).collect();
        Env { exclude: patterns(exclude), keep: patterns(keep), ..all_files() }
    }

    /// From our own pins, or else solved once and kept in the cache.
    fn pins(self, builder: Builder) -> Result<Vec<CondaPin>> {
        let name = self.specs().join(" ");
        let subdir = builder_subdir()?;
        let find = |lock: &Lock| lock.tool.get(&name)?.get(subdir).cloned();
        if let Some(pins) = find(&Lock::parse(Path::new("tools.lock"), PINS)?) {
            return Ok(pins);
        }
        let _lock = builder.cache.exclusive("tool-pins")?;
        let path = builder.cache.root().join("tool-pins.toml");
        let mut lock = Lock::read(&path).unwrap_or_default();
        if let Some(pins) = find(&lock) {
            return Ok(pins);
        }
        let pins = self.solve(builder)?;
        lock.tool.entry(name).or_default().insert(subdir.to_owned(), pins.clone());
        lock.write(&path).map(|()| pins)
    }
}

fn all_files() -> Env {
    Env { default_excludes: Some(false), ..Env::default() }
}

/// A new `tools.lock`, for maintainers who change a tool's version.
pub fn pin_all(builder: Builder) -> Result<String> {
    let mut lock = Lock::default();
    let for_builds = [Tool::Uv, Tool::WindowsCompiler, Tool::ScriptStub];
    let for_trials = [Tool::Bubblewrap, Tool::Strace, Tool::CoreUtilities, Tool::Pocl];
    let systems = (0..HOST_SYSTEMS.len()).map(Tool::HostSystem);
    for tool in for_builds.into_iter().chain(for_trials).chain(systems) {
        let pins = BTreeMap::from([(builder_subdir()?.to_owned(), tool.solve(builder)?)]);
        lock.tool.insert(tool.specs().join(" "), pins);
    }
    lock.to_text()
}

/// conda's name for this kind of machine.
pub fn builder_subdir() -> Result<&'static str> {
    Ok(Subdir::current().context("conda has no packages for this kind of machine")?.as_str())
}

/// Solves for the oldest builder that runs Rust, so that the pins suit any other.
pub fn solve_for_builder(
    builder: Builder,
    channels: &CondaChannels,
    lists: &PackageLists,
    subdir: &str,
    specs: &[String],
) -> Result<Vec<CondaPin>> {
    solve_for_glibc(builder, channels, lists, subdir, specs, "2.28")
}

fn solve_for_glibc(
    builder: Builder,
    channels: &CondaChannels,
    lists: &PackageLists,
    subdir: &str,
    specs: &[String],
    glibc: &str,
) -> Result<Vec<CondaPin>> {
    let declared: &[(&str, &str)] = match subdir.split('-').next() {
        Some("win") => &[("__win", "10")],
        Some("osx") => &[("__unix", "0"), ("__osx", "11")],
        _ => &[("__unix", "0"), ("__linux", "4.18"), ("__glibc", glibc)],
    };
    let virtual_packages = declared.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect();
    let problem = SolveRequest {
        channels,
        lists,
        subdir,
        virtual_packages: &virtual_packages,
        processor: "x86_64",
        specs: specs.to_vec(),
        earlier: &[],
        constraints: Vec::new(),
        stay_on_gpu: &[],
    };
    conda::solve(builder, &problem)
}

/// A tool in the cache, ready to run.
pub struct InstalledTool {
    /// Its install folder.
    pub root: PathBuf,
    /// A fingerprint of the packages.
    pub id: Digest,
}

impl InstalledTool {
    /// The path of one of its programs.
    pub fn program(&self, name: &str) -> PathBuf {
        let name = format!("{name}{}", Os::HOST.exe_suffix());
        let places = ["bin", "Library/bin", "."].map(|folder| self.root.join(folder).join(&name));
        places.iter().find(|path| path.exists()).unwrap_or(&places[0]).clone()
    }
}

/// Installs a tool, unless the cache has it whole.
pub fn install(builder: Builder, tool: Tool) -> Result<InstalledTool> {
    install_pinned(builder, &CondaChannels::conda_forge(), &tool.pins(builder)?, &tool.files())
}

/// Installs the tool that `lock` pins under this name.
pub fn install_locked(
    builder: Builder,
    channels: &CondaChannels,
    lock: &Lock,
    tool: &str,
) -> Result<InstalledTool> {
    let subdir = builder_subdir()?;
    let pins = lock.tool.get(tool).and_then(|by_subdir| by_subdir.get(subdir));
    let pins = pins.with_context(|| format!("the lock has no {tool} for {subdir}; lock again"))?;
    install_pinned(builder, channels, pins, &all_files())
}

fn install_pinned(
    builder: Builder,
    channels: &CondaChannels,
    pins: &[CondaPin],
    files: &Env,
) -> Result<InstalledTool> {
    builder.cache.recovering(|| install_once(builder, channels, pins, files))
}

fn install_once(
    builder: Builder,
    channels: &CondaChannels,
    pins: &[CondaPin],
    files: &Env,
) -> Result<InstalledTool> {
    let id = Digest::of_json(&pins.iter().map(|pin| pin.sha256).collect::<Vec<_>>());
    let root = builder.cache.root().join("tools").join(id.short(12));
    let _lock = builder.cache.exclusive(&format!("tool-{}", id.short(12)))?;
    // What a tool makes is shipped, so one that is damaged, or whose cache has moved, is installed anew.
    if is_as_sealed(&root) {
        return Ok(InstalledTool { root, id });
    }
    let prefix = root.to_string_lossy().replace('\\', "/");
    unless_missing(fs_err::remove_dir_all(&root))?;
    let mut packages = conda::packages(builder, channels, pins, Os::HOST)?;
    // As with conda, the last package to claim a path has it.
    let mut claimed = std::collections::HashSet::new();
    for package in packages.iter_mut().rev() {
        package.files.retain(|path, _| claimed.insert(path.clone()));
    }
    for (path, node) in Merger::new(files, Os::HOST)?.merge(packages)?.nodes {
        let place = path.under(&root);
        fs_err::create_dir_all(place.parent().unwrap_or(&root))?;
        match node.item {
            Item::Folder => fs_err::create_dir_all(&place)?,
            Item::Symlink(target) => symlink(&target, &place)?,
            Item::File(file) => write_file(&file, &place, &prefix)?,
            Item::LeftOut { .. } | Item::Unshippable(_) => {}
        }
    }
    seal_folder(&root)?;
    Ok(InstalledTool { root, id })
}

fn write_file(file: &TreeFile, place: &Path, prefix: &str) -> Result<()> {
    file.content.check()?;
    let fill = |output: &mut fs_err::File| copy_relocated(file, output, prefix);
    match file.executable {
        true => Ok(write_program(place, fill)?),
        false => Ok(fill(&mut fs_err::File::create(place)?)?),
    }
}

fn copy_relocated(file: &TreeFile, output: &mut fs_err::File, prefix: &str) -> io::Result<()> {
    let place = output.path().to_owned();
    let mut output = io::BufWriter::with_capacity(1 << 20, output);
    let mut input = file.content.open()?;
    let mut position = 0;
    for (relocations, site) in
        file.relocations.iter().flat_map(|r| r.sites.iter().map(move |s| (r, s)))
    {
        let Ok(filled) = relocations.filled(site, prefix.as_bytes()) else {
            return Err(io::Error::other(format!(
                "{} has no room for the cache's path; set BOINCPACK_CACHE to a shorter one",
                place.display()
            )));
        };
        io::copy(&mut (&mut input).take(site.offset - position).chain(&filled[..]), &mut output)?;
        position = site.offset + site.original.len() as u64;
        io::Seek::seek(&mut input, io::SeekFrom::Start(position))?;
    }
    io::copy(&mut input, &mut output)?;
    io::Write::flush(&mut output)
}

/// The small program that pip, too, puts in front of a script to make it an `.exe`.
pub fn windows_script_stub(builder: Builder) -> Result<Vec<u8>> {
    let archives = conda::fetch_archives(
        builder,
        &CondaChannels::conda_forge(),
        &Tool::ScriptStub.pins(builder)?,
    )?;
    match archives.first().and_then(|files| files.get("site-packages/distlib/t64.exe")) {
        Some(Item::File(stub)) => Ok(stub.content.to_vec()?),
        _ => bail!("the distlib package holds no t64.exe"),
    }
}
