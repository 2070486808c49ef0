//! Writes a first recipe, from the files that a project already has.
//!
//! Never overwrites, never uses the network, and never drops a line without saying so.

mod conda_file;
mod draft;
mod old_job;
mod recipe_text;
mod requirements;
mod toolkit;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::check_name;
use boincpack_recipe::{Platform, Platforms, RECIPE_FILE};
use boincpack_support::files::write_durable;
use boincpack_support::interrupts::uninterrupted;
use serde::Serialize;

use draft::Draft;

const USUAL_PYTHON: &str = "3.10";
const USUAL_SOURCES: [&str; 4] =
    ["environment.yml", "environment.yaml", "requirements.txt", "job.xml"];
/// Other files in which a project may list its packages.
const UNREAD_SOURCES: [&str; 6] =
    ["pyproject.toml", "uv.lock", "pylock.toml", "pixi.toml", "pixi.lock", "conda-lock.yml"];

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

/// What `init` has done.
#[derive(Default, Serialize)]
pub struct Started {
    /// The files that it wrote.
    pub written: Vec<PathBuf>,
    /// Files that were there already.
    pub kept: Vec<PathBuf>,
    /// What was changed or left out of the sources.
    pub notes: Vec<String>,
}

/// Writes a recipe, a sample app and a CI workflow.
pub fn init(request: &InitRequest, known: &Platforms) -> Result<Started> {
    let folder = request.folder;
    ensure!(
        !folder.join(RECIPE_FILE).exists(),
        "{} exists, and init overwrites nothing; name another folder",
        folder.join(RECIPE_FILE).display()
    );
    let mut draft = read_sources(request)?;
    let name = request.name.map_or_else(|| name_of(folder), |name| Ok(name.to_owned()))?;
    check_name(&name, 30)
        .map_err(anyhow::Error::msg)
        .context("give the app another name with --name")?;
    let named = match request.platforms {
        [] => draft.choose_platforms(),
        given => given.to_vec(),
    };
    ensure!(
        draft.faults.is_empty(),
        "nothing was written, because\n  {}",
        draft.faults.join("\n  ")
    );
    let chosen: Vec<&Platform> =
        named.iter().map(|name| known.named(name)).collect::<Result<_>>()?;
    let platforms: Vec<String> = chosen.iter().map(|platform| platform.name.clone()).collect();
    ensure!(
        draft.archive.is_none() || draft.conda.is_empty(),
        "an archive takes no conda packages; give one or the other"
    );
    ensure!(
        draft.archive.is_none() || chosen.iter().all(|platform| platform.os == chosen[0].os),
        "an archive is for one system; say which, as in --platform linux-cuda113"
    );
    add_python(&mut draft);
    draft.notes.push(describe(&chosen));
    if draft.folder.ancestors().skip(1).any(|above| above.join(".git").exists())
        && !folder.join(".git").exists()
    {
        draft.notes.push("GitHub reads workflows only at a repository's root; move ours there, and name this folder in it".to_owned());
    }

    let mut files = vec![
        (RECIPE_FILE, recipe_text::of(&draft, &name, &platforms)),
        (".gitignore", "/dist/\n/next/\n/stable/\n/keys/\n/.boincpack/\n__pycache__/\n".to_owned()),
        (
            ".github/workflows/boincpack.yml",
            include_str!("../templates/workflow.yml").replace("APP_NAME", &name),
        ),
    ];
    if draft.tasks.is_empty() {
        files.push(("app/main.py", include_str!("../templates/main.py").to_owned()));
        files.push(("sample/config.json", "{ \"steps\": 20, \"points\": 100000 }\n".to_owned()));
    }
    // The recipe comes last, so that an init which was cut short can be run again.
    files.rotate_left(1);
    let mut started = Started { notes: draft.notes, ..Started::default() };
    uninterrupted(|| -> Result<()> {
        for (path, text) in files.into_iter().map(|(name, text)| (folder.join(name), text)) {
            fs_err::create_dir_all(path.parent().unwrap_or(folder))?;
            if path.symlink_metadata().is_ok() {
                started.kept.push(path);
            } else {
                write_durable(&path, text.as_bytes())?;
                started.written.push(path);
            }
        }
        Ok(())
    })?;
    started.written.rotate_right(1);
    Ok(started)
}

fn add_python(draft: &mut Draft) {
    let mut specs = draft.conda.values().flatten();
    if draft.archive.is_some() || specs.any(|spec| conda_file::package_name(spec) == "python") {
        return;
    }
    let spec = format!("python={}", draft.python.as_deref().unwrap_or(USUAL_PYTHON));
    draft.notes.push(format!("the recipe has {spec}; change that if your packages need another"));
    draft.conda.entry("").or_default().insert(0, spec);
}

fn describe(platforms: &[&Platform]) -> String {
    let names = platforms.iter().map(|platform| match &platform.gpu {
        Some(gpu) => format!("{} (drivers from {})", platform.name, gpu.min_driver.0),
        None => platform.name.clone(),
    });
    format!("the platforms are {}", Vec::from_iter(names).join(", "))
}

fn name_of(folder: &Path) -> Result<String> {
    let folder = fs_err::canonicalize(folder).or_else(|_| std::path::absolute(folder))?;
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    Ok(Vec::from_iter(
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()),
    )
    .join("_"))
}

fn read_sources(request: &InitRequest) -> Result<Draft> {
    let usual =
        USUAL_SOURCES.iter().map(|name| request.folder.join(name)).filter(|path| path.is_file());
    let sources =
        if request.sources.is_empty() { usual.collect() } else { request.sources.to_vec() };
    let mut draft = Draft { folder: std::path::absolute(request.folder)?, ..Draft::default() };
    for path in &sources {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "yml" | "yaml" => conda_file::read(path, &mut draft)?,
            "txt" | "in" => requirements::read(path, &mut draft)?,
            "xml" => old_job::read(path, &mut draft)?,
            "txz" | "xz" | "tgz" | "gz" | "zst" | "bz2" | "tar" | "zip"
                if draft.archive.is_none() =>
            {
                fs_err::metadata(path)?;
                draft.archive = Some(draft.path_from_recipe(path)?);
            }
            _ => bail!(
                "cannot start from {}; give .yml, .txt and .xml files, and one archive at most",
                path.display()
            ),
        }
    }
    if draft.indexes.is_empty() {
        draft.notes.append(&mut draft.local_builds);
    }
    let unread = UNREAD_SOURCES.iter().map(|name| request.folder.join(name));
    for path in unread.filter(|path| sources.is_empty() && path.is_file()) {
        let advice = "list its dependencies under [env] conda and pypi";
        draft.notes.push(format!("{} is not read; {advice}", path.display()));
    }
    Ok(draft)
}
