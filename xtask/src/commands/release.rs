//! The commands that start from a recipe, and the cache that they fill.

use anyhow::{Context, Result};
use boincpack_environment::lock::{self, Lock};
use boincpack_environment::recipe::Recipe;
use boincpack_environment::{Builder, Locking, ensure_lock, tools};
use boincpack_pack::Os;
use boincpack_release::keys::SigningKey;
use boincpack_release::{Options, Plan, launchers};
use boincpack_support::files::replace_with;
use boincpack_support::progress::Reporter;
use boincpack_support::units::bytes;
use serde_json::json;

use super::{check, findings, summary};
use crate::numbering::Numbers;
use crate::table::table;
use crate::terminal::Terminal;
use crate::{flags, recipes, settings};

pub fn release(flags: &flags::Release, terminal: &Terminal) -> Result<()> {
    let (mut recipe, platforms) = recipes::load(flags.selection.recipe.as_deref())?;
    recipe.pack.split_gpu_code |= flags.split_gpu_code;
    let listed = recipe.platforms(&platforms, &[])?;
    let wanted = recipe.platforms(&platforms, &flags.selection.platforms)?;
    let key = match settings::signing_key(flags.key.as_deref())? {
        _ if flags.unsigned || flags.dry_run => None,
        None => Some(SigningKey::development(terminal)?),
        given => given,
    };
    let numbers = Numbers::open(&flags.numbering, terminal)?;
    let expected = numbers.expected(&recipe.app.name.0, flags.channel, recipe.app.version)?;
    let (cache, cache_limit) = (settings::open_cache()?, settings::cache_limit()?);
    let builder = Builder { cache: &cache, reporter: terminal };
    let locking = if flags.locked { Locking::Locked } else { Locking::AsNeeded };
    let (lock, is_changed) =
        cache.recovering(|| ensure_lock(builder, &recipe, &wanted, locking))?;
    // An automatic number is settled once the content is known.
    let is_open = numbers.wanted == Some(flags::Number::Auto);
    let plan_for = |version| Plan::new(&recipe, &lock, (&listed, &wanted), flags.channel, version);
    let plan = plan_for(if is_open { recipe.app.version } else { expected })?;
    if recipe.workunit.outputs.is_empty() {
        terminal.note("warning: [workunit] lists no outputs, so a task returns only its log");
    }
    if plan.is_widened {
        terminal.note(&format!(
            "GPU groups are wider than usual, to make {} versions: a project loads at most 99.",
            plan.versions
        ));
    }
    let options = Options {
        out: &flags.out,
        key: key.as_ref(),
        settings: settings::pack_settings(flags.quick),
        packs: &cache,
        checks: !flags.no_checks,
        trial: None,
        label: Some(&|release| numbers.label(release, flags.channel)),
    };
    if flags.dry_run {
        let mut version = expected;
        if numbers.depends_on_content(&recipe.app.name.0, flags.channel)? {
            terminal.note(
                "Packing into the cache, as the number depends on whether the content has changed.",
            );
            let scratch = cache.scratch()?;
            let options = Options { out: scratch.path(), checks: false, ..options };
            version =
                cache.recovering(|| boincpack_release::release(builder, &plan, &options))?.version;
        }
        let plan = plan_for(version)?;
        return terminal.print(&plan, || summary::of_plan(&plan, &flags.out));
    }
    if is_changed {
        save(&lock, &recipe, terminal)?;
    }
    let (manifest, report) = check::checked_release(builder, &plan, options, &[], terminal)?;
    if let Err(error) = cache.trim(cache_limit) {
        terminal.note(&format!("warning: cannot trim the cache: {error:#}"));
    }
    terminal.print(&manifest, || {
        let findings = if manifest.checked {
            report.describe(false)
        } else {
            findings::of_unchecked(&manifest)
        };
        findings + &summary::of_release(&manifest, &flags.out)
    })
}

fn save(lock: &Lock, recipe: &Recipe, terminal: &Terminal) -> Result<()> {
    let path = recipe.folder.join(lock::FILE_NAME);
    lock.write(&path)?;
    terminal.note(&format!("Wrote {}; commit it.", path.display()));
    Ok(())
}

pub fn lock(flags: &flags::Lock, terminal: &Terminal) -> Result<()> {
    let (recipe, platforms) = recipes::load(flags.selection.recipe.as_deref())?;
    let wanted = recipe.platforms(&platforms, &flags.selection.platforms)?;
    let cache = settings::open_cache()?;
    let builder = Builder { cache: &cache, reporter: terminal };
    let locking = if flags.upgrade { Locking::Upgrade } else { Locking::AsNeeded };
    let (lock, is_changed) =
        cache.recovering(|| ensure_lock(builder, &recipe, &wanted, locking))?;
    if is_changed {
        save(&lock, &recipe, terminal)?;
    }
    let rows = lock.platform.iter().map(|(name, section)| {
        [name.clone(), section.conda.len().to_string(), section.pypi.len().to_string()]
    });
    terminal.print(&json!({ "changed": is_changed, "platforms": lock.platform }), || {
        table(["platform", "conda", "pypi"], 1, rows)
    })
}

pub fn clean(flags: &flags::Clean, terminal: &Terminal) -> Result<()> {
    let trimmed = settings::open_cache()?.trim(flags.keep.unwrap_or(0))?;
    let (freed, kept) =
        trimmed.context("another run is using the cache; try again when it has ended")?;
    terminal.print(&json!({ "freed": freed, "kept": kept }), || {
        format!("Freed {}; kept {}.", bytes(freed), bytes(kept))
    })
}

pub fn launchers(flags: &flags::Launchers, terminal: &Terminal) -> Result<()> {
    let builder = Builder { cache: &settings::open_cache()?, reporter: terminal };
    fs_err::create_dir_all(&flags.out)?;
    for os in [Os::Linux, Os::Windows] {
        let built = launchers::from_source(builder, os)?;
        let mut launcher = fs_err::File::open(&built)?;
        replace_with(&flags.out.join(built.file_name().unwrap_or_default()), |copy| {
            std::io::copy(&mut launcher, copy)?;
            copy.set_permissions(launcher.metadata()?.permissions())
        })?;
    }
    terminal.print(&json!({ "folder": flags.out }), || {
        format!("Both launchers are in {}.", flags.out.display())
    })
}

pub fn pin_tools(terminal: &Terminal) -> Result<()> {
    let text = tools::pin_all(Builder { cache: &settings::open_cache()?, reporter: terminal })?;
    terminal.print(&text, || text.clone())
}

pub fn lint_windows(terminal: &Terminal) -> Result<()> {
    launchers::lint_windows(Builder { cache: &settings::open_cache()?, reporter: terminal })
}
