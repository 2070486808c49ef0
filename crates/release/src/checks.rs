//! What a release refuses before it packs.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use boincpack_boinc::signing::PrivateKey;
use boincpack_environment::recipe::Recipe;
use boincpack_environment::{Environment, Tree};
use boincpack_pack::write::Input;
use boincpack_pack::{Job, Os, Task};

/// Public modules that CPython may have built in, and which then have no file.
const BUILT_IN: &str = "array atexit audioop binascii builtins cmath errno faulthandler gc itertools \
    marshal math mmap sys time zipimport zlib";

/// Refused even with `--no-checks`, as a key that volunteers have downloaded cannot be taken back.
pub fn no_private_key(environment: &Environment) -> Result<()> {
    for (path, _, file) in environment.tree.files().chain(environment.app.files()) {
        if (1400..2000).contains(&file.content.size()) && file.content.starts_with(b"1024")? {
            let is_key =
                PrivateKey::parse(&String::from_utf8_lossy(&file.content.to_vec()?)).is_ok();
            ensure!(!is_key, "{path} is a private signing key, and would be shipped; move it away");
        }
    }
    Ok(())
}

/// Otherwise each release would ship the one before.
pub fn output_is_apart(recipe: &Recipe, from: Option<&Path>, out: &Path) -> Result<()> {
    let out = fs_err::canonicalize(out)?;
    for shipped in recipe.app.files.iter().map(|path| Path::new(&path.0)).chain(from) {
        let folder = std::fs::canonicalize(recipe.folder.join(shipped));
        ensure!(
            !folder.is_ok_and(|folder| out.starts_with(folder)),
            "{} lies within `{}`, which is shipped; give another --out",
            out.display(),
            shipped.display()
        );
    }
    Ok(())
}

pub fn run(recipe: &Recipe, environment: &Environment, job: &Job, os: Os) -> Result<()> {
    if let (Some(path), Some(python)) =
        (environment.broken_app_sources.first(), &environment.python)
    {
        bail!(
            "{path} does not compile with Python 3.{}; `python -m py_compile` shows the line",
            python.minor
        );
    }
    for task in &job.tasks {
        check_paths(task, job, environment, os)?;
    }
    for module in &recipe.check.imports {
        ensure!(
            has_module(environment, job, module.split('.').next().unwrap_or(module)),
            "[check] imports lists `{module}`, which the environment lacks; add its package to [env]"
        );
    }
    Ok(())
}

fn check_paths(task: &Task, job: &Job, environment: &Environment, os: Os) -> Result<()> {
    let name = &task.name;
    for (place, word) in task.run.iter().enumerate() {
        let is_input = job.inputs.iter().any(|input| input.as_str() == word);
        ensure!(
            is_input || !word.contains('/') || !environment.app.nodes.contains_key(word.as_str()),
            "task `{name}` names {word}, but runs in the slot; write $APP/{word}"
        );
        // A whole word, or the value of an option.
        let value = word
            .split_once('=')
            .filter(|_| word.starts_with('-'))
            .map_or(word.as_str(), |(_, value)| value);
        let (tree, path) = match value.split_once('/') {
            Some(("$APP", path)) => (&environment.app, path),
            Some(("$ENV", path)) if place == 0 => (&environment.tree, path),
            _ => continue,
        };
        ensure!(
            tree.has(path.trim_end_matches('/')),
            "task `{name}` names {value}, which is not shipped; check its spelling and [app] files"
        );
        if let (0, Os::Linux, Some(Input::File(file))) =
            (place, os, tree.nodes.get(path).map(|node| &node.input))
        {
            let start = file.content.read_range(0, file.content.size().min(256))?;
            let first_line = start.split(|byte| *byte == b'\n').next().unwrap_or_default();
            ensure!(
                !(first_line.starts_with(b"#!") && first_line.ends_with(b"\r")),
                "{value} has Windows line ends, with which Linux cannot start it; save it with LF"
            );
        }
    }
    Ok(())
}

/// Looks for a top-level module by name, as the target's Python cannot be run here.
fn has_module(environment: &Environment, job: &Job, module: &str) -> bool {
    let Some(python) = &environment.python else {
        return false;
    };
    let is_module = |name: &str| {
        let extension = name.strip_prefix(module).filter(|rest| rest.starts_with('.'));
        name == module
            || extension.is_some_and(|rest| {
                [".py", ".pyc", ".so", ".pyd"].iter().any(|end| rest.ends_with(end))
            })
    };
    let holds = |tree: &Tree, folder: &str| {
        let inside = tree.nodes.keys().filter_map(|path| path.as_str().strip_prefix(folder));
        inside.filter_map(|rest| rest.split('/').next()).any(is_module)
    };
    let of_this_system = if python.os == Os::Windows { "msvcrt nt winreg" } else { "posix pwd" };
    let stdlib = &python.stdlib;
    let folders = [
        format!("{stdlib}/"),
        format!("{stdlib}/site-packages/"),
        format!("{stdlib}/lib-dynload/"),
        "DLLs/".into(),
    ];
    let mut scripts =
        job.tasks.iter().flat_map(|task| &task.run).filter_map(|word| word.strip_prefix("$APP/"));
    BUILT_IN.split(' ').chain(of_this_system.split(' ')).any(|name| name == module)
        || folders.iter().any(|folder| holds(&environment.tree, folder))
        || scripts.any(|script| holds(&environment.app, script.trim_end_matches(|c| c != '/')))
}
