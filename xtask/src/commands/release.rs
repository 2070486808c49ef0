//! The commands that start from a recipe, and the cache that they fill.

use anyhow::{Context, Result};
use boincpack_cache::{Builder, Cache, Trimmed};
use boincpack_locking::{LockUpdate, Locking, ensure_lock};
use boincpack_pipeline::{BuildOptions, Outcome, Plan, launchers, preview};
use boincpack_recipe::{Selection, find_recipe, is_recipe};
use boincpack_release::keys::SigningKey;
use boincpack_support::progress::Reporter;
use boincpack_support::units::bytes;
use serde_json::json;

use super::findings::{self, Detail};
use super::summary;
use crate::flags::{self, PackEdit};
use crate::settings;
use crate::table::table;
use crate::terminal::Terminal;

pub fn release(flags: &flags::ReleaseFlags, terminal: &Terminal) -> Result<()> {
    let (mut recipe, platforms) = find_recipe(flags.selection.recipe.as_deref())?;
    recipe.pack.split_gpu_code |= flags.split_gpu_code;
    for edit in &flags.without {
        match edit {
            PackEdit::SplitGpuCode => recipe.pack.split_gpu_code = false,
            PackEdit::UnusedGpuCode => recipe.pack.unused_gpu_code.clear(),
            PackEdit::Strip => recipe.pack.strip = false,
            PackEdit::ClearExecutableStack => recipe.pack.keep_executable_stack = true,
        }
    }
    let selection = Selection::new(&recipe, &platforms, &flags.selection.platforms)?;
    let key = match settings::signing_key(flags.key.as_deref())? {
        _ if flags.unsigned || flags.dry_run => None,
        None => Some(SigningKey::development(terminal)?),
        given => given,
    };
    let numbering = flags.numbering.open(terminal)?.numbering(&recipe.app.name.0, flags.channel)?;
    let cache = Cache::open_default()?;
    let cache_limit = settings::cache_limit()?;
    let builder = Builder { cache: &cache, reporter: terminal };
    let locking = if flags.locked { Locking::Locked } else { Locking::AsNeeded };
    let options = BuildOptions {
        key: key.as_ref(),
        compression: settings::compression(flags.quick),
        checks: !flags.no_checks,
        ..BuildOptions::unsigned(&flags.out, &numbering, &cache)
    };

    let plan = Plan::new(builder, &selection, locking, flags.channel)?;
    plan.notes().iter().for_each(|note| terminal.note(note));
    if flags.dry_run {
        let preview = preview(builder, &plan, &options)?;
        return terminal.print(&preview, || summary::of_plan(&preview, &flags.out));
    }
    plan.lock_update.save(terminal)?;
    let Outcome { manifest, report } = boincpack_pipeline::release(builder, &plan, &options)?;
    let Some(manifest) = manifest else {
        return findings::print(&report, Detail::Brief, terminal);
    };
    if let Err(error) = cache.trim(cache_limit) {
        terminal.note(&format!("warning: cannot trim the cache: {error:#}"));
    }
    let describe = if terminal.is_verbose { summary::details } else { summary::of_release };
    terminal.print(&manifest, || describe(&manifest, &report, &flags.out))
}

pub fn lock(flags: &flags::LockFlags, terminal: &Terminal) -> Result<()> {
    let mut named = flags.selection.recipe.as_deref();
    let mut packages = flags.upgrade.as_deref();
    // `lock --upgrade NAME` names a recipe if there is one of that name, and none in this folder.
    if let (None, Some([word])) = (named, packages)
        && (word.contains(['/', '\\'])
            || word == "."
            || is_recipe(word.as_ref()) && !is_recipe(".".as_ref()))
    {
        named = Some(word.as_ref());
        packages = Some(&[][..]);
    }
    let (recipe, platforms) = find_recipe(named)?;
    let selection = Selection::new(&recipe, &platforms, &flags.selection.platforms)?;
    let cache = Cache::open_default()?;
    let builder = Builder { cache: &cache, reporter: terminal };
    let locking = match packages {
        None => Locking::AsNeeded,
        Some([]) => Locking::Upgrade,
        Some(names) => Locking::UpgradeOnly(names),
    };
    let update = ensure_lock(builder, &selection, locking)?;
    update.save(terminal)?;
    let LockUpdate { lock, is_changed, .. } = update;
    let rows = lock.platform.iter().map(|(name, section)| {
        [name.clone(), section.conda.len().to_string(), section.pypi.len().to_string()]
    });
    terminal.print(&json!({ "changed": is_changed, "platforms": lock.platform }), || {
        table(["platform", "conda", "pypi"], 1, rows)
    })
}

pub fn clean(flags: &flags::CleanFlags, terminal: &Terminal) -> Result<()> {
    let trimmed = Cache::open_default()?.trim(flags.keep.unwrap_or(0))?;
    let Trimmed { freed, kept } =
        trimmed.context("another run is using the cache; try again when it has ended")?;
    terminal.print(&json!({ "freed": freed, "kept": kept }), || {
        format!("Freed {}; kept {}.", bytes(freed), bytes(kept))
    })
}

pub fn launchers(flags: &flags::LaunchersFlags, terminal: &Terminal) -> Result<()> {
    let builder = Builder { cache: &Cache::open_default()?, reporter: terminal };
    launchers::export(builder, &flags.out)?;
    terminal.print(&json!({ "folder": flags.out }), || {
        format!("Both launchers are in {}.", flags.out.display())
    })
}

pub fn pin_tools(terminal: &Terminal) -> Result<()> {
    let text =
        boincpack_tools::pin_all(Builder { cache: &Cache::open_default()?, reporter: terminal })?;
    terminal.print(&text, || text.clone())
}

pub fn lint_windows(terminal: &Terminal) -> Result<()> {
    launchers::lint_windows(Builder { cache: &Cache::open_default()?, reporter: terminal })
}
