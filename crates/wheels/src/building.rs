//! Having uv build a wheel from source, with the same bytes each time.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boincpack_binaries::linking::drop_outside_folders;
use boincpack_cache::Area;
use boincpack_cache::download::{self, Download};
use boincpack_cache::seals::{read_sealed, write_sealed};
use boincpack_pack::Digest;
use boincpack_packages::no_solution::name_in;
use boincpack_recipe::{WheelOrigin, WheelPin, toml_file};
use boincpack_support::process::text_variable;
use boincpack_support::text::last_lines;
use serde::{Deserialize, Serialize};

use crate::compilers::{self, COMPILER_VARIABLES};
use crate::{WheelResolver, stored_member};

/// A build that takes its version from git heeds these, so later commits and tags change no locked wheel.
const VERSION_VARIABLES: [&str; 2] = ["SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION"];
/// 1980, the earliest time that a zip file holds.
const FIXED_TIME: &str = "315532800";
/// How uv's log starts the line that lists what it installs for a build.
const INSTALLING: &str = "DEBUG Installing in ";
const RECORD: &str = "wheel.json";

/// What the cache keeps of a build. The wheel itself is among the downloads.
#[derive(Serialize, Deserialize)]
struct BuildRecord {
    file: String,
    sha256: Digest,
    built_with: Vec<String>,
}

/// What to build, beyond its origin.
#[derive(Default)]
pub struct BuildDetails<'a> {
    /// The folder of the source that holds the package.
    pub within: Option<&'a str>,
    /// Whatever else may decide its version, until a lock has pinned that.
    pub history: String,
}

impl WheelResolver<'_> {
    /// The wheel of `origin`, which is then in the cache. If it has to be built, `lay_out` is given
    /// an empty folder and says where the source is.
    pub(crate) fn build(
        &self,
        origin: WheelOrigin,
        earlier: &[WheelPin],
        BuildDetails { within, history }: BuildDetails,
        lay_out: impl FnOnce(&Path) -> Result<PathBuf>,
    ) -> Result<WheelPin> {
        let cache = self.builder.cache;
        let before = earlier.iter().find(|pin| pin.origin.as_ref() == Some(&origin));
        let settings = (
            self.interpreter()?.id,
            COMPILER_VARIABLES.map(text_variable),
            self.platform.processor_level(),
            compilers::FILTER,
        );
        let key_of = |file: &str, built_with: &[String]| {
            Digest::of_json(&(&origin, &settings, file, built_with))
        };
        let key = before.map_or(key_of(&history, &[]), |pin| key_of(&pin.file, &pin.built_with));
        let record = match self.recall(key)? {
            Some(record) => record,
            None => {
                let scratch = cache.scratch()?;
                // Some builds take a version from the folder's name, or put that name into a file.
                let folder = scratch.path().join("source");
                fs_err::create_dir(&folder)?;
                let mut source = lay_out(&folder)?;
                source.extend(within);
                let label = match &origin {
                    WheelOrigin::Index { file, .. } => file,
                    other => other.place().unwrap_or_default(),
                };
                self.builder.reporter.step(&format!("Building {label}"), 0);
                let record = self.run_build(&source, scratch.path(), before)?;
                for key in [key, key_of(&record.file, &record.built_with)] {
                    let entry = cache.scratch()?;
                    write_sealed(&entry.path().join(RECORD), &serde_json::to_vec(&record)?)?;
                    cache.evict(Area::Builds, key)?;
                    cache.put(Area::Builds, key, entry)?;
                }
                record
            }
        };
        self.pin_of_file(record.file, record.sha256, origin, record.built_with)
    }

    /// The same for an archive, which `locate` finds if the cache lacks it.
    pub(crate) fn build_archive(
        &self,
        origin: WheelOrigin,
        earlier: &[WheelPin],
        locate: impl FnOnce() -> Result<Download>,
        within: Option<&str>,
    ) -> Result<WheelPin> {
        let (WheelOrigin::Index { file: name, sha256 }
        | WheelOrigin::Archive { place: name, sha256 }) = origin.clone()
        else {
            bail!("the lock gives no archive for it; lock again");
        };
        self.build(origin, earlier, BuildDetails { within, ..BuildDetails::default() }, |folder| {
            let files =
                boincpack_cache::fetch_and_unpack(self.builder, &[(&name, sha256)], |_| {
                    Ok(vec![locate()?])
                })?;
            crate::source_trees::write_out(&files[0], folder)
        })
    }

    fn recall(&self, key: Digest) -> Result<Option<BuildRecord>> {
        let entry = self.builder.cache.find(Area::Builds, key);
        let bytes = entry.and_then(|entry| read_sealed(&entry.join(RECORD)).ok());
        let Some(record) =
            bytes.and_then(|bytes| serde_json::from_slice::<BuildRecord>(&bytes).ok())
        else {
            return Ok(None);
        };
        Ok(download::cached(self.builder.cache, record.sha256)?.map(|_| record))
    }

    fn run_build(
        &self,
        source: &Path,
        scratch: &Path,
        locked: Option<&WheelPin>,
    ) -> Result<BuildRecord> {
        let pinned = locked.map_or(&[][..], |pin| &pin.built_with);
        ensure!(
            ["pyproject.toml", "setup.py"].iter().any(|name| source.join(name).is_file()),
            "it has neither pyproject.toml nor setup.py; name the package's own folder, or ship plain scripts under [app] files"
        );
        let wheels = scratch.join("wheels");
        let constraints = scratch.join("constraints.txt");
        fs_err::write(&constraints, pinned.join("\n"))?;
        // `--no-build` keeps to wheels for what the build itself needs.
        let build = ["build", "--wheel", "--no-build", "--no-sources", "--no-create-gitignore"];
        let indexes = self.indexes()?.for_build(&build_tools(source));
        let mut uv = self.uv(&build, &indexes, scratch, true)?;
        uv.arg(source).arg("--out-dir").arg(&wheels).current_dir(scratch);
        uv.args((!pinned.is_empty()).then_some("--build-constraints=constraints.txt"));
        uv.env("RUST_LOG", "uv_dispatch=debug")
            .env("SOURCE_DATE_EPOCH", FIXED_TIME)
            .env("PYTHONHASHSEED", "0");
        uv.envs(locked.iter().flat_map(|pin| VERSION_VARIABLES.map(|name| (name, &pin.version))));
        for name in ["PYTHONPATH", "PYTHONHOME", "CPPFLAGS", "LDFLAGS", "RUSTFLAGS"] {
            uv.env_remove(name);
        }
        if cfg!(unix) {
            let hidden = [self.builder.cache.root(), source];
            let level = self.platform.processor_level();
            compilers::set_up(&mut uv, &self.own_python()?, level, scratch, hidden)?;
        }
        let output = uv.output().context("cannot start uv")?;
        let log = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() {
            let own_lines = Vec::from_iter(log.lines().filter(|line| !line.starts_with("DEBUG ")));
            bail!(
                "its build failed. Install what it lacks on the builder, or take the package from conda. The log ends:\n{}",
                last_lines(own_lines.join("\n").as_bytes(), 30)
            );
        }
        let installed =
            log.lines().filter_map(|line| line.strip_prefix(INSTALLING)?.split(" in ").next());
        let exact =
            installed.flat_map(|list| list.split(", ")).filter(|package| package.contains("=="));
        let wheel = fs_err::read_dir(&wheels)?.next().context("its build gave no wheel")??;
        Ok(BuildRecord {
            file: wheel.file_name().to_string_lossy().into_owned(),
            sha256: download::add(self.builder.cache, |copy| repack(&wheel.path(), copy))?,
            built_with: BTreeSet::from_iter(exact).into_iter().map(str::to_owned).collect(),
        })
    }
}

/// The packages that a source asks for its build. If its file is faulty, uv will say so.
fn build_tools(source: &Path) -> Vec<String> {
    let file: toml::Table = toml_file::read(&source.join("pyproject.toml")).unwrap_or_default();
    let lines = file.get("build-system").and_then(|table| table.get("requires")?.as_array());
    lines
        .into_iter()
        .flatten()
        .filter_map(|line| Some(name_in(line.as_str()?).to_owned()))
        .collect()
}

/// Leaves out what depends on the builder: the members' order and times, all of a mode but one bit,
/// and its own folders in a search path.
fn repack(wheel: &Path, copy: fs_err::File) -> Result<()> {
    let mut original = zip::ZipArchive::new(fs_err::File::open(wheel)?)?;
    let mut members = Vec::new();
    for number in 0..original.len() {
        members.push((original.by_index(number)?.name()?.into_owned(), number));
    }
    members.sort();
    let mut copy = zip::ZipWriter::new(io::BufWriter::new(copy));
    for (name, number) in members.into_iter().filter(|(name, _)| !name.ends_with('/')) {
        let mut member = original.by_index(number)?;
        let is_executable = member.unix_mode().is_some_and(|mode| mode & 0o100 != 0);
        let options = stored_member().unix_permissions(if is_executable { 0o755 } else { 0o644 });
        let may_be_binary = is_executable || name.contains(".so");
        copy.start_file(name, options.large_file(member.size() >= u32::MAX.into()))?;
        if may_be_binary {
            let mut bytes = Vec::new();
            member.read_to_end(&mut bytes)?;
            drop_outside_folders(&mut bytes);
            copy.write_all(&bytes)?;
        } else {
            io::copy(&mut member, &mut copy)?;
        }
    }
    Ok(copy.finish()?.flush()?)
}
