//! `shell`.

use std::process::ExitCode;

use anyhow::Result;
use boincpack_cache::{Builder, Cache};
use boincpack_pipeline::build_unchecked;
use boincpack_recipe::{Selection, find_recipe};
use boincpack_release::is_release;
use boincpack_trial::{ShellRequest, open_shell};

use crate::flags;
use crate::terminal::Terminal;

/// Gives the status of the user's command.
pub fn run(flags: &flags::ShellFlags, terminal: &Terminal) -> Result<ExitCode> {
    let cache = Cache::open_default()?;
    let builder = Builder { cache: &cache, reporter: terminal };
    let scratch = cache.scratch()?;
    let release = flags.subject.as_deref().filter(|folder| is_release(folder));
    if release.is_none() {
        let (recipe, platforms) = find_recipe(flags.subject.as_deref())?;
        let named = flags.platform.iter().filter_map(|cell| cell.split('/').next());
        let mut selection =
            Selection::new(&recipe, &platforms, &Vec::from_iter(named.map(str::to_owned)))?;
        // Only the platform that is opened needs building.
        selection.wanted.sort_by(|a, b| {
            a.os.needs_wine().cmp(&b.os.needs_wine()).then(b.rank.0.total_cmp(&a.rank.0))
        });
        selection.wanted.truncate(1);
        build_unchecked(builder, &selection, scratch.path())?;
    }
    let request = ShellRequest {
        release: release.unwrap_or(scratch.path()),
        platform: flags.platform.as_deref(),
        task: flags.task.as_deref(),
        inputs: &flags.inputs,
        command: &flags.command,
    };
    let shell = open_shell(builder, &request)?;
    // A progress bar would draw over the prompt.
    terminal.finish_step();
    Ok(ExitCode::from(u8::try_from(shell.run()?).unwrap_or(1)))
}
