//! Writes a first recipe, from the files that a project already has.
//!
//! Never overwrites, never drops a line without saying so, and fetches nothing but uv.

mod conda_file;
mod conda_locks;
mod conflicts;
mod draft;
mod indexes;
mod locked_files;
mod old_job;
mod pdm;
mod pixi;
mod pixi_lock;
mod poetry;
mod poetry_versions;
mod provenance;
mod pyproject;
mod python_choice;
mod python_locks;
mod python_version;
mod recipe_text;
mod requirements;
mod sample_app;
mod setup_py;
mod sources;
mod tool_locks;
mod toolkit;
mod uv_settings;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boincpack_boinc::check_name;
use boincpack_cache::{Builder, Cache};
use boincpack_recipe::{Platform, Platforms, RECIPE_FILE};
use boincpack_support::files::write_durable;
use boincpack_support::interrupts::uninterrupted;
use boincpack_support::progress::Reporter;
use boincpack_support::text::listed;
use boincpack_target::Os;
use draft::Draft;
use indexmap::IndexSet;
use serde::Serialize;

use crate::draft::{OUR_CHOICE, parsed_conda_spec};

pub use sources::InitRequest;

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
pub fn init(request: &InitRequest, known: &Platforms, reporter: &dyn Reporter) -> Result<Started> {
    let folder = request.folder;
    ensure!(
        !folder.join(RECIPE_FILE).exists(),
        "{} exists, and init overwrites nothing; name another folder",
        folder.join(RECIPE_FILE).display()
    );
    let cache = Cache::open_default()?;
    let builder = Builder { cache: &cache, reporter };
    let mut draft = sources::read_all(request, builder)?;
    let name = request.name.map_or_else(|| name_of(folder), |name| Ok(name.to_owned()))?;
    check_name(&name, 30)
        .map_err(anyhow::Error::msg)
        .context("give the app another name with --name")?;
    let named = match request.platforms {
        [] => draft.choose_platforms(),
        given => given.to_vec(),
    };
    ensure_no_faults(&draft)?;
    let chosen: Vec<&Platform> =
        named.iter().map(|name| known.named(name)).collect::<Result<_>>()?;
    let platforms = Vec::from_iter(IndexSet::<_>::from_iter(
        chosen.iter().map(|platform| platform.name.clone()),
    ));
    ensure!(
        draft.archive.is_none()
            || draft.packages.values().all(|packages| packages.conda.0.is_empty()),
        "an archive takes no conda packages; give one or the other"
    );
    ensure!(
        draft.archive.is_none() || chosen.iter().all(|platform| platform.os == chosen[0].os),
        "an archive is for one system; say which, as in --platform linux-cuda113"
    );
    if chosen.iter().any(|platform| platform.uses_gpu()) {
        draft.leave_out_cpu_drivers();
    }
    let app = sample_app::choose(&mut draft);
    if draft.archive.is_none() {
        add_interpreters(&mut draft, &chosen, app == sample_app::PYTHON);
    }
    let hosts = python_version::hosts_of(&mut draft, &chosen)?;
    indexes::settle(&mut draft, &hosts, builder)?;
    locked_files::settle(&mut draft, &hosts);
    conflicts::find(&mut draft, &hosts);
    ensure_no_faults(&draft)?;
    draft.notes.insert(describe(&chosen));
    if draft.folder.ancestors().skip(1).any(|above| above.join(".git").exists())
        && !folder.join(".git").exists()
    {
        draft.notes.insert("GitHub reads workflows only at a repository's root; move ours there, and name this folder in it".to_owned());
    }

    // setuptools would take a folder named `app` or `sample` for a part of the project's own package.
    let folders @ [scripts, samples] =
        if draft.ships_own_folder() { ["scripts", "scripts/sample"] } else { ["app", "sample"] };
    let sample_script = format!("{scripts}/{}", app.script[0]);
    let sample_input = format!("{samples}/{}", app.input[0]);
    let mut files = vec![
        (RECIPE_FILE, recipe_text::of(&draft, &name, &platforms, &app, folders)),
        (
            ".gitignore",
            "/dist/\n/next/\n/hotfix/\n/stable/\n/keys/\n/.boincpack/\n__pycache__/\n".to_owned(),
        ),
        (
            ".github/workflows/boincpack.yml",
            include_str!("../templates/workflow.yml").replace("APP_NAME", &name),
        ),
    ];
    if draft.jobs.is_empty() {
        files.push((&sample_script, app.script[1].to_owned()));
        files.push((&sample_input, app.input[1].to_owned()));
    }
    // The recipe comes last, so that an init which was cut short can be run again.
    files.rotate_left(1);
    let mut started = Started { notes: draft.notes.into_iter().collect(), ..Started::default() };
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

fn ensure_no_faults(draft: &Draft) -> Result<()> {
    let faults = Vec::from_iter(draft.faults.iter().map(String::as_str));
    ensure!(faults.is_empty(), "nothing was written, because\n  {}", faults.join("\n  "));
    Ok(())
}

/// Adds Python, and the shell of a job that runs one, for each system that lists none.
fn add_interpreters(draft: &mut Draft, platforms: &[&Platform], needs_python: bool) {
    let lists = |draft: &Draft, system: Os, name: &str| {
        let mut specs = draft.lines_on(system, |packages| &packages.conda);
        specs.any(|(spec, _)| parsed_conda_spec(spec).is_some_and(|(own, _)| own == name))
    };
    let systems = BTreeSet::from_iter(platforms.iter().map(|platform| platform.os));
    let lacking = Vec::from_iter(systems.iter().filter(|system| !lists(draft, **system, "python")));
    if let Some(system) = lacking.first().filter(|_| needs_python) {
        let is_for_old_cuda =
            platforms.iter().filter_map(|platform| platform.cuda()).any(|cuda| cuda.0 < 12);
        let spec = draft.python.choose(is_for_old_cuda);
        draft
            .notes
            .insert(format!("the recipe has {spec}; change that if your packages need another"));
        let place =
            draft.python.stated.as_ref().map_or(OUR_CHOICE.to_owned(), |(_, place)| place.clone());
        let packages = draft.packages_for((lacking.len() < systems.len()).then_some(**system));
        packages.conda.0.shift_insert(0, spec, place);
    }
    let mut tasks =
        draft.jobs.iter().filter(|job| job.system == Os::Linux).flat_map(|job| &job.tasks);
    if tasks.any(|task| ["bash", "sh"].contains(&task.run[0].as_str()))
        && !lists(draft, Os::Linux, "bash")
    {
        draft.packages_for(Some(Os::Linux)).conda.add(OUR_CHOICE, "bash");
    }
}

fn describe(platforms: &[&Platform]) -> String {
    let names = platforms.iter().map(|platform| match &platform.gpu {
        Some(gpu) => format!("{} (drivers from {})", platform.name, gpu.min_driver.0),
        None => platform.name.clone(),
    });
    format!("the platforms are {}", listed(names))
}

fn name_of(folder: &Path) -> Result<String> {
    let folder = fs_err::canonicalize(folder).or_else(|_| std::path::absolute(folder))?;
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    Ok(Vec::from_iter(
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()),
    )
    .join("_"))
}
