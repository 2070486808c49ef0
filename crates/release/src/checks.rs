//! What a release refuses before it packs, unless `--no-checks` is given.

use anyhow::{Result, ensure};
use boincpack_environment::recipe::Recipe;
use boincpack_environment::{Environment, Tree};
use boincpack_pack::Job;

/// Public modules that CPython may have built in, and which then have no file.
const BUILT_IN: &str = "array atexit audioop binascii builtins cmath errno faulthandler gc itertools \
    marshal math mmap msvcrt nt posix pwd sys time winreg zipimport zlib";

pub fn run(recipe: &Recipe, environment: &Environment, job: &Job) -> Result<()> {
    for task in &job.tasks {
        for path in task.run.iter().filter_map(|word| word.strip_prefix("$APP/")) {
            ensure!(
                environment.app.has(path.trim_end_matches('/')),
                "task `{}` names $APP/{path}, which is not shipped; check its spelling and [app] files",
                task.name
            );
        }
    }
    for module in &recipe.check.imports {
        ensure!(
            has_module(environment, module.split('.').next().unwrap_or(module)),
            "[check] imports lists `{module}`, which the environment lacks; add its package to [env]"
        );
    }
    Ok(())
}

/// Looks for a top-level module by name, as the target's Python cannot be run here.
fn has_module(environment: &Environment, module: &str) -> bool {
    let Some(python) = &environment.python else {
        return false;
    };
    let folders = [
        python.stdlib.clone(),
        python.site_packages(),
        format!("{}/lib-dynload", python.stdlib),
        "DLLs".into(),
    ];
    let is_module = |name: &str| {
        let extension = name.strip_prefix(module).filter(|rest| rest.starts_with('.'));
        name == module
            || extension.is_some_and(|rest| {
                [".py", ".pyc", ".so", ".pyd"].iter().any(|end| rest.ends_with(end))
            })
    };
    let holds = |tree: &Tree, folder: &str| {
        let inside = tree
            .nodes
            .keys()
            .filter_map(|path| path.as_str().strip_prefix(folder)?.strip_prefix('/'));
        inside.filter_map(|rest| rest.split('/').next()).any(is_module)
    };
    BUILT_IN.split(' ').any(|name| name == module)
        || folders.iter().any(|folder| holds(&environment.tree, folder))
        || environment.app.nodes.keys().any(|path| path.as_str().split('/').any(is_module))
}
