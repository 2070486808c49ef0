//! Finding a project's files, and telling by its content what each is.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use boincpack_cache::Builder;
use boincpack_support::decoding::{
    decode_lossy, ensure_plain_file, is_taken, read_limited, read_text,
};

use crate::draft::Draft;
use crate::{
    conda_file, conda_locks, indexes, old_job, pixi, pixi_lock, pyproject, python_locks,
    requirements, setup_py, tool_locks,
};

/// Of each list, the first that a folder has is read. A lock comes before what it was made from.
const CONDA_SOURCES: [&str; 5] =
    ["pixi.lock", "conda-lock.yml", "pixi.toml", "environment.yml", "environment.yaml"];
const PYTHON_SOURCES: [&str; 7] = [
    "uv.lock",
    "poetry.lock",
    "pdm.lock",
    "pylock.toml",
    "requirements.txt",
    "pyproject.toml",
    "setup.py",
];
const ARCHIVE_ENDINGS: [&str; 8] = ["txz", "xz", "tgz", "gz", "zst", "bz2", "tar", "zip"];

/// What a first recipe is made from.
pub struct InitRequest<'a> {
    /// The folder for the recipe.
    pub folder: &'a Path,
    /// The files to start from. With none, the usual ones in the folder are read.
    pub sources: &'a [PathBuf],
    /// The app's name, if it is not to be the folder's.
    pub name: Option<&'a str>,
    /// The platforms. With none, those that the packages call for.
    pub platforms: &'a [String],
}

pub fn read_all(request: &InitRequest, builder: Builder) -> Result<Draft> {
    let mut draft = Draft { folder: std::path::absolute(request.folder)?, ..Draft::default() };
    let sources = match request.sources {
        [] => usual(request.folder, &mut draft),
        given => given.to_vec(),
    };
    let mut seen = HashSet::new();
    for path in &sources {
        ensure_plain_file(path)?;
        if seen.insert(fs_err::canonicalize(path)?) {
            read(path, &mut draft, builder)?;
        }
    }
    for folder in std::mem::take(&mut draft.own_projects) {
        pyproject::add_indexes_in(&folder, &mut draft);
    }
    indexes::add_hints(&mut draft)?;
    if draft.indexes.is_empty() {
        draft.notes.extend(draft.local_builds.drain(..));
    }
    let version_file = request.folder.join(".python-version");
    if is_taken(&version_file) {
        let text = read_text(&version_file)?;
        let version = text.lines().map(str::trim).find(|line| {
            line.starts_with("3.") && line.split('.').all(|part| part.parse::<u32>().is_ok())
        });
        let stated =
            version.map(|version| (version.to_owned(), version_file.display().to_string()));
        draft.python.stated = draft.python.stated.take().or(stated);
    }
    Ok(draft)
}

fn usual(folder: &Path, draft: &mut Draft) -> Vec<PathBuf> {
    let present = |names: &[&str]| {
        Vec::from_iter(names.iter().map(|name| folder.join(name)).filter(|path| is_taken(path)))
    };
    let conda = present(&CONDA_SOURCES);
    let python = present(&PYTHON_SOURCES);
    // These list a project's Python packages too.
    let is_whole = conda
        .first()
        .is_some_and(|path| CONDA_SOURCES[..3].iter().any(|name| path.ends_with(name)));
    let mut chosen = Vec::from_iter(
        conda.first().into_iter().chain(python.first().filter(|_| !is_whole)).cloned(),
    );
    // The chosen file's reader also turns to this one.
    let companion = match python.first().filter(|_| !is_whole).and_then(|first| first.extension()) {
        Some(ending) if ending == "lock" => Some(pyproject::FILE_NAME),
        _ if chosen.iter().any(|path| path.ends_with(pyproject::FILE_NAME)) => Some("setup.py"),
        _ => None,
    };
    let is_companion = |path: &&PathBuf| companion.is_some_and(|name| path.ends_with(name));
    if folder.join("Pipfile").exists() {
        draft.note(folder.join("Pipfile").display(), "this is not read; to take its packages, save the output of `pipenv requirements` as requirements.txt");
    }
    for other in
        conda.iter().chain(&python).filter(|path| !chosen.contains(path) && !is_companion(path))
    {
        let read = boincpack_support::text::listed(chosen.iter().map(|path| path.display()));
        draft.notes.insert(format!(
            "the packages come from {read}, and not from {}; name it with --from to change that",
            other.display()
        ));
    }
    let names =
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let is_job = |name: &str| name.starts_with("job") && name.ends_with(".xml");
    let mut jobs = Vec::from_iter(names.filter(|name| is_job(&name.to_string_lossy())));
    jobs.sort();
    chosen.extend(jobs.iter().map(|name| folder.join(name)));
    chosen
}

fn read(path: &Path, draft: &mut Draft, builder: Builder) -> Result<()> {
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    if ARCHIVE_ENDINGS.contains(&ending.as_str()) {
        ensure!(
            draft.archive.is_none(),
            "cannot start from {} too; give one archive at most",
            path.display()
        );
        draft.archive = Some(draft.path_from_recipe(path)?);
        return Ok(());
    }
    let text = decode_lossy(&read_limited(path)?);
    ensure!(
        !text.trim().is_empty() || !["toml", "lock"].contains(&ending.as_str()),
        "{} is empty; write it again, or name another file with --from",
        path.display()
    );
    if text.trim().is_empty() {
        draft.notes.insert(format!("{} is empty, so no package comes from it", path.display()));
    }
    let has = |starts: &[&str]| {
        text.lines().any(|line| starts.iter().any(|start| line.starts_with(start)))
    };
    let is_in_table = |name: &str| {
        text.lines().any(|line| {
            line.trim_start()
                .strip_prefix('[')
                .is_some_and(|rest| rest.trim_start().starts_with(name))
        })
    };
    match ending.as_str() {
        "xml" => old_job::read(path, draft),
        "py" | "cfg" => setup_py::read(path, draft, builder),
        _ if path.ends_with("poetry.lock") || path.ends_with("pdm.lock") => {
            tool_locks::read(path, draft)
        }
        _ if has(&["@EXPLICIT"]) => conda_locks::read_explicit(path, draft),
        _ if has(&["# $ conda create --name"]) => conda_file::read_export(path, draft),
        _ if has(&["environments:"]) => pixi_lock::read(path, draft),
        _ if has(&["package:"]) && has(&["metadata:"]) => conda_locks::read_conda_lock(path, draft),
        "yml" | "yaml" => conda_file::read(path, draft),
        _ if has(&["dependencies:"]) => conda_file::read(path, draft),
        _ if has(&["lock-version"]) && !has(&["[metadata]"]) => {
            python_locks::read_pylock(path, draft)
        }
        _ if is_in_table("[package]") && has(&["[metadata]"]) => tool_locks::read(path, draft),
        _ if is_in_table("[package]") => python_locks::read_uv_lock(path, draft, builder),
        _ if path.ends_with("pixi.toml")
            || is_in_table("workspace]")
            || is_in_table("dependencies]") =>
        {
            pixi::read_manifest(path, draft)
        }
        "toml" => pyproject::read(path, draft, builder),
        _ => {
            requirements::read(path, draft)?;
            pyproject::add_indexes_in(path.parent().unwrap_or(path), draft);
            Ok(())
        }
    }
}
