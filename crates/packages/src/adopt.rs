//! Adopting a ready environment: a folder, or an archive such as conda-pack makes.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use boincpack_cache::{Area, Builder, store};
use boincpack_model::{Owner, Source, normalise_name};
use boincpack_pack::{Digest, TreePath};
use boincpack_target::Os;
use boincpack_tree::{Files, Item, TreeFile, tree_path};
use rayon::prelude::*;
use serde::Deserialize;

use crate::conda::PathRecord;
use crate::folder::{self, LinkHandling};
use crate::package::{Package, read_member, text_relocations};
use crate::python::{Python, checked_site_packages, strip_prefix_ignoring_case};

/// conda-pack's list of the files that it left a placeholder in.
const CONDA_PACK_SCRIPTS: [&str; 2] = ["bin/conda-unpack", "Scripts/conda-unpack-script.py"];

pub struct Adopted {
    pub packages: Vec<Package>,
    /// An archive's hash. A folder has none.
    pub sha256: Option<Digest>,
}

/// What conda keeps about each package that it installed.
#[derive(Deserialize)]
struct CondaRecord {
    name: String,
    version: String,
    license: Option<String>,
    python_site_packages_path: Option<String>,
    #[serde(default)]
    files: Vec<String>,
    #[serde(default)]
    paths_data: PathsData,
}

#[derive(Default, Deserialize)]
struct PathsData {
    paths: Vec<PathRecord>,
}

pub fn adopt(builder: Builder, source: &Path, os: Os) -> Result<Adopted> {
    ensure!(source.exists(), "it does not exist; `from` is a path from the recipe's folder");
    builder.reporter.step(&format!("Reading {}", source.display()), 0);
    let (mut files, sha256) = if source.is_dir() {
        (folder::read(builder.cache, source, source, LinkHandling::Keep)?, None)
    } else {
        let sha256 = builder.cache.content_of(source, &fs_err::metadata(source)?)?.sha256;
        let unpack = |writer: &mut store::EntryWriter| writer.add_archive(source, "");
        let files = store::load_or_fill(builder.cache, Area::Unpacked, sha256, unpack)?;
        (without_wrapping_folder(files)?, Some(sha256))
    };
    folder::mark_programs(&mut files)?;
    let records = install_records(&files)?;
    let stated = records.iter().find(|record| record.name == "python");
    let site_packages = checked_site_packages(
        stated.and_then(|python| python.python_site_packages_path.as_deref()),
    )?;
    let python = Python::among(os, files.keys(), site_packages.clone());
    let other_os = match os {
        Os::Linux => Os::Windows,
        Os::Windows => Os::Linux,
    };
    ensure!(
        python.is_some() || Python::among(other_os, files.keys(), None).is_none(),
        "it is a {other_os} environment; give each system its own, under [env.when.{os}]"
    );

    let mut old_prefixes: Vec<String> = recorded_prefix(&files)?.into_iter().collect();
    if source.is_dir() {
        old_prefixes.push(fs_err::canonicalize(source)?.to_string_lossy().replace('\\', "/"));
    }
    mark_prefixes(&mut files, &records, &old_prefixes, os)?;
    let owners = owners(&files, &records, python.as_ref())?;
    let mut packages: BTreeMap<Owner, Files> = BTreeMap::new();
    leave_out_leftovers(&mut files);
    for (path, item) in files {
        let owner = owners
            .get(path.as_str())
            .cloned()
            .unwrap_or_else(|| loose_owner(&path, python.as_ref()));
        packages.entry(owner).or_default().insert(path, item);
    }
    let packages = packages.into_iter().map(|(owner, files)| Package {
        site_packages: site_packages.clone(),
        ..Package::new(owner, files)
    });
    Ok(Adopted { packages: packages.collect(), sha256 })
}

/// What served only to install or patch the environment where it stood before.
fn leave_out_leftovers(files: &mut Files) {
    let rule_for = |path: &TreePath| {
        let text = path.as_str();
        let patched_dll =
            text.strip_suffix("_bak").filter(|dll| dll.to_lowercase().ends_with(".dll"));
        let is_command = matches!(path.parent(), Some("bin" | "Scripts"));
        if patched_dll.is_some_and(|dll| files.contains_key(dll)) {
            Some("*.dll_bak")
        } else if text.split('/').next() == Some("conda-meta") {
            Some("conda-meta")
        } else {
            (is_command && path.file_name().starts_with("conda-unpack")).then_some("conda-unpack")
        }
    };
    let rules = Vec::from_iter(files.keys().map(rule_for));
    for (item, rule) in files.values_mut().zip(rules) {
        rule.into_iter().for_each(|rule| item.leave_out(rule));
    }
}

/// `tar cf env.tar env` puts everything under one folder, which is not part of the environment.
fn without_wrapping_folder(files: Files) -> Result<Files> {
    let top = |path: &TreePath| path.as_str().split('/').next().unwrap_or_default().to_owned();
    let Some(wrapper) = files.keys().next().map(top) else {
        return Ok(files);
    };
    let holds = |start: &str| {
        files.keys().any(|path| path.as_str().starts_with(&format!("{wrapper}/{start}")))
    };
    let is_wrapper = files.keys().all(|path| top(path) == wrapper)
        && ["bin/", "conda-meta/", "python.exe"].into_iter().any(holds);
    if !is_wrapper {
        return Ok(files);
    }
    let inner = files.into_iter().filter_map(|(path, item)| {
        Some(tree_path(path.as_str().split_once('/')?.1).map(|path| (path, item)))
    });
    inner.collect()
}

fn install_records(files: &Files) -> Result<Vec<CondaRecord>> {
    let paths = files
        .keys()
        .filter(|path| path.parent() == Some("conda-meta") && path.as_str().ends_with(".json"));
    let read = |path: &TreePath| {
        let text = read_member(files, path.as_str())?.unwrap_or_default();
        serde_json::from_str(&text).with_context(|| {
            format!("its {path}, which says what to relocate, is damaged; repair or remove it")
        })
    };
    paths.map(read).collect()
}

/// Where a Linux environment stood when it was made, as its Python remembers.
fn recorded_prefix(files: &Files) -> Result<Option<String>> {
    let is_settings = |path: &&TreePath| {
        path.file_name().starts_with("_sysconfigdata") && path.as_str().ends_with(".py")
    };
    let Some(path) = files.keys().find(is_settings) else {
        return Ok(None);
    };
    let text = read_member(files, path.as_str())?.unwrap_or_default().replace('"', "'");
    let prefix = text.split_once("'prefix': '").and_then(|(_, rest)| rest.split_once('\''));
    Ok(prefix.map(|(prefix, _)| prefix.to_owned()).filter(|prefix| prefix.len() > 4))
}

fn mark_prefixes(
    files: &mut Files,
    records: &[CondaRecord],
    old_prefixes: &[String],
    os: Os,
) -> Result<()> {
    for script in CONDA_PACK_SCRIPTS {
        for record in
            read_member(files, script)?.unwrap_or_default().lines().filter_map(conda_pack_record)
        {
            record.mark(files, os, None)?;
        }
    }
    for prefix in old_prefixes {
        for record in records.iter().flat_map(|record| &record.paths_data.paths) {
            record.mark(files, os, Some(prefix))?;
        }
        files.par_iter_mut().try_for_each(|(path, item)| match item {
            Item::Symlink(target) => {
                let inside = target.strip_prefix(prefix.as_str());
                if let Some(inside) = inside.filter(|rest| rest.is_empty() || rest.starts_with('/'))
                {
                    *target = format!("{}.{inside}", "../".repeat(path.ancestors().count()));
                }
                Ok(())
            }
            // Outside conda, a prefix may be a folder such as /usr/local, which files name for
            // other reasons too. There only commands are taken to mean it.
            Item::File(file) if !records.is_empty() || path.parent() == Some("bin") => {
                mark_unrecorded(path, file, prefix, os)
            }
            _ => Ok(()),
        })?;
    }
    Ok(())
}

/// pip and micromamba write the prefix into files without recording where.
fn mark_unrecorded(path: &TreePath, file: &mut TreeFile, prefix: &str, os: Os) -> Result<()> {
    const CONDA_PLACEHOLDER_LEN: usize = 255;
    if file.relocations.is_some() || crate::is_foreign_bytecode(path) {
        return Ok(());
    }
    let is_text = !file.content.read_range(0, file.content.size().min(4096))?.contains(&0);
    if is_text {
        file.relocations = text_relocations(path.as_str(), file, prefix)?;
    } else if os.has_execute_bit() {
        // A string with no padding behind it was never a placeholder, and has no room.
        let found = file
            .content
            .binary_relocations(prefix, CONDA_PLACEHOLDER_LEN.saturating_sub(prefix.len()))?;
        file.relocations = found.and_then(|mut found| {
            found.sites.retain(|site| site.original.ends_with(&[0]));
            (!found.sites.is_empty()).then_some(found)
        });
    }
    Ok(())
}

/// Reads a line such as `('bin/x', '/opt/placeholder', 'text'),`.
fn conda_pack_record(line: &str) -> Option<PathRecord> {
    let inner = line.trim().trim_end_matches(',').strip_prefix("('")?.strip_suffix("')")?;
    let fields: Vec<String> =
        inner.split("', '").map(|field| field.replace("\\\\", "\\")).collect();
    let [path, placeholder, mode] = <[String; 3]>::try_from(fields).ok()?;
    let file_mode = Some(serde_json::from_value(mode.into()).ok()?);
    Some(PathRecord { path, prefix_placeholder: Some(placeholder), file_mode })
}

/// The package of each path that conda or pip has a record of.
fn owners(
    files: &Files,
    records: &[CondaRecord],
    python: Option<&Python>,
) -> Result<BTreeMap<String, Owner>> {
    let mut owners = BTreeMap::new();
    for record in records {
        let license = record.license.clone();
        let owner = Owner { license, ..Owner::new(Source::Conda, &record.name, &record.version) };
        owners.extend(record.files.iter().map(|path| (path.replace('\\', "/"), owner.clone())));
    }
    let site_packages = python.map(Python::site_packages).unwrap_or_default();
    for path in files.keys().filter(|path| path.as_str().starts_with(&site_packages)) {
        let stem =
            path.as_str().strip_suffix(".dist-info/RECORD").and_then(|p| p.rsplit('/').next());
        let Some((name, version)) = stem.and_then(|stem| stem.split_once('-')) else {
            continue;
        };
        let owner = Owner::new(Source::Pypi, &normalise_name(name), version);
        let text = read_member(files, path.as_str())?.unwrap_or_default();
        let mut rows = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        for row in rows.records().flatten() {
            let installed = path.resolve_link(&format!("../{}", row.get(0).unwrap_or_default()));
            owners.entry(installed.unwrap_or_default()).or_insert(owner.clone());
        }
    }
    Ok(owners)
}

/// Files with no record are grouped by their first two names or by Python package, so an update
/// still changes few packs.
fn loose_owner(path: &TreePath, python: Option<&Python>) -> Owner {
    let site_packages = python.map(|python| python.site_packages() + "/");
    let in_site_packages =
        site_packages.and_then(|folder| strip_prefix_ignoring_case(path.as_str(), &folder));
    let name = match in_site_packages {
        Some(rest) => rest.split(['/', '-', '.']).next().unwrap_or(rest).to_owned(),
        None => path.as_str().split('/').take(2).collect::<Vec<_>>().join("/"),
    };
    Owner::new(Source::Files, &name, "")
}
