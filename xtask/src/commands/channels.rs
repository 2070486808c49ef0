//! `matrix`, `merge` and `promote`: from cells to a release, and from beta to stable.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use boincpack_environment::lock::{self, Lock};
use boincpack_release::{Channel, Manifest, reissue};
use boincpack_support::progress::Reporter;
use serde_json::json;

use super::summary;
use crate::numbering::Numbers;
use crate::terminal::Terminal;
use crate::{flags, recipes, settings};

pub fn matrix(flags: &flags::Matrix, terminal: &Terminal) -> Result<()> {
    let named = if flags.recipes.is_empty() { recipes::all()? } else { flags.recipes.clone() };
    let mut cells = Vec::new();
    for name in named {
        let (recipe, platforms) = recipes::load(Some(&name))?;
        let lock = Lock::read(&recipe.folder.join(lock::FILE_NAME))?;
        for platform in recipe.platforms(&platforms, &[])? {
            if flags.locked && !lock.platform.contains_key(&platform.name) {
                terminal.note(&format!(
                    "warning: {} is left out, as the lock of {} lacks it",
                    platform.name,
                    name.display()
                ));
            } else {
                cells.push(
                    json!({ "recipe": name, "app": recipe.app.name.0, "platform": platform.name }),
                );
            }
        }
    }
    let matrix = json!({ "include": cells });
    terminal.print(&matrix, || matrix.to_string())
}

pub fn merge(flags: &flags::Merge, terminal: &Terminal) -> Result<()> {
    let numbers = Numbers::open(&flags.numbering, terminal)?;
    let label = |release: &Manifest| numbers.label(release, release.channel);
    let manifest = reissue(&flags.dirs, &label, Some(&flags.out), terminal)?;
    terminal.print(&manifest, || summary::of_cells(&manifest, "is in", &flags.out))
}

pub fn promote(flags: &flags::Promote, terminal: &Terminal) -> Result<()> {
    let numbers = Numbers::open(&flags.numbering, terminal)?;
    let cache = settings::open_cache()?;
    let scratch = cache.scratch()?;
    let folder = match (&flags.app, &numbers.project) {
        (Some(name), Some(project)) => {
            let records = project.records()?;
            let newest = |app: String| records.iter().rfind(|(other, _)| *other == app);
            let (app, newest) =
                newest(Channel::Beta.app(name)).or(newest(name.clone())).with_context(|| {
                    format!("{} has no release of {name}beta; publish one first", project.place)
                })?;
            project.fetch(app, flags.from.unwrap_or(*newest), scratch.path())?
        }
        _ => flags.dir.clone().unwrap_or_default(),
    };
    let beta = Manifest::read(&folder)?;
    ensure!(
        beta.channel == Channel::Beta,
        "{} {} is stable already; name a beta release",
        beta.app,
        beta.version
    );
    numbers
        .project
        .iter()
        .try_for_each(|project| project.ensure_promotable(&beta, &flags.allow))?;
    let out: Option<&Path> = (!flags.dry_run).then_some(&flags.out);
    let manifest =
        reissue(&[folder], &|release| numbers.label(release, Channel::Stable), out, terminal)?;
    let verb = if flags.dry_run { "would be in" } else { "is in" };
    terminal.print(&manifest, || summary::of_cells(&manifest, verb, &flags.out))
}
