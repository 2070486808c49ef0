//! Finding a project's files, and telling by its content what each is.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use boincpack_support::decoding::{decode_lossy, read_limited, read_text};
use boincpack_support::progress::Reporter;

use crate::draft::Draft;
use crate::{
    InitRequest, conda_file, conda_locks, old_job, pixi, pixi_lock, pyproject, python_locks,
    requirements,
};

/// Of each list, the first that a folder has is read. A lock comes before what it was made from.
const CONDA_SOURCES: [&str; 5] =
    ["pixi.lock", "conda-lock.yml", "pixi.toml", "environment.yml", "environment.yaml"];
const PYTHON_SOURCES: [&str; 4] = ["uv.lock", "pylock.toml", "requirements.txt", "pyproject.toml"];
const ARCHIVE_ENDINGS: [&str; 8] = ["txz", "xz", "tgz", "gz", "zst", "bz2", "tar", "zip"];

pub fn read_all(request: &InitRequest, reporter: &dyn Reporter) -> Result<Draft> {
    let mut draft = Draft { folder: std::path::absolute(request.folder)?, ..Draft::default() };
    let sources = match request.sources {
        [] => usual(request.folder, &mut draft),
        given => given.to_vec(),
    };
    for path in &sources {
        read(path, &mut draft, reporter)?;
    }
    if draft.indexes.is_empty() && draft.find_links.is_empty() {
        draft.notes.append(&mut draft.local_builds);
    }
    if let Ok(text) = read_text(&request.folder.join(".python-version")) {
        let version = text.lines().map(str::trim).find(|line| {
            line.starts_with("3.") && line.split('.').all(|part| part.parse::<u32>().is_ok())
        });
        draft.python.stated = draft.python.stated.take().or(version.map(str::to_owned));
    }
    Ok(draft)
}

fn usual(folder: &Path, draft: &mut Draft) -> Vec<PathBuf> {
    let present = |names: &[&str]| {
        Vec::from_iter(names.iter().map(|name| folder.join(name)).filter(|path| path.is_file()))
    };
    let (conda, python) = (present(&CONDA_SOURCES), present(&PYTHON_SOURCES));
    // These list a project's Python packages too.
    let is_whole = conda
        .first()
        .is_some_and(|path| CONDA_SOURCES[..3].iter().any(|name| path.ends_with(name)));
    let mut chosen = Vec::from_iter(
        conda.first().into_iter().chain(python.first().filter(|_| !is_whole)).cloned(),
    );
    for other in conda.iter().chain(&python).filter(|path| !chosen.contains(path)) {
        let read = boincpack_support::text::listed(chosen.iter().map(|path| path.display()));
        draft.notes.push(format!(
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

fn read(path: &Path, draft: &mut Draft, reporter: &dyn Reporter) -> Result<()> {
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    if ARCHIVE_ENDINGS.contains(&ending.as_str()) {
        ensure!(
            draft.archive.is_none(),
            "cannot start from {} too; give one archive at most",
            path.display()
        );
        fs_err::metadata(path)?;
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
        draft.notes.push(format!("{} is empty, so no package comes from it", path.display()));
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
        _ if has(&["@EXPLICIT"]) => conda_locks::read_explicit(path, draft),
        _ if has(&["# $ conda create --name"]) => conda_file::read_export(path, draft),
        _ if has(&["environments:"]) => pixi_lock::read(path, draft),
        _ if has(&["package:"]) && has(&["metadata:"]) => conda_locks::read_conda_lock(path, draft),
        "yml" | "yaml" => conda_file::read(path, draft),
        _ if has(&["dependencies:"]) => conda_file::read(path, draft),
        _ if has(&["lock-version"]) && !has(&["[metadata]"]) => {
            python_locks::read_pylock(path, draft)
        }
        _ if is_in_table("[package]") && has(&["[metadata]"]) => bail!(
            "{} is a lock of Poetry's or PDM's, which is not read; export it as a requirements file",
            path.display()
        ),
        _ if is_in_table("[package]") => python_locks::read_uv_lock(path, draft, reporter),
        _ if path.ends_with("pixi.toml")
            || is_in_table("workspace]")
            || is_in_table("dependencies]") =>
        {
            pixi::read_manifest(path, draft)
        }
        "toml" => pyproject::read(path, draft),
        _ => requirements::read(path, draft),
    }
}
