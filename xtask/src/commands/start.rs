//! `init`, `schema` and `completions`.

use anyhow::Result;
use boincpack_environment::platform::Platform;
use boincpack_environment::recipe::Recipe;
use boincpack_starter::Request;
use clap::CommandFactory;

use crate::flags::{self, Cli, FileKind};
use crate::recipes;
use crate::terminal::Terminal;

pub fn init(flags: &flags::Init, terminal: &Terminal) -> Result<()> {
    let flags::Init { dir, sources, name, platforms } = flags;
    let known = recipes::platforms_for(dir)?;
    let started = boincpack_starter::init(
        &Request { folder: dir, sources, name: name.as_deref(), platforms },
        &known,
    )?;
    terminal.print(&started, || {
        let notes = started.notes.iter().map(|note| format!("note: {note}\n"));
        let written = started.written.iter().map(|path| format!("Wrote {}\n", path.display()));
        let kept = started.kept.iter().map(|path| format!("Kept your own {}\n", path.display()));
        let text: String = notes.chain(written).chain(kept).collect();
        format!("{text}\nNext, in {}:\n  boincpack release --quick\n  boincpack try", dir.display())
    })
}

pub fn schema(flags: &flags::Schema, terminal: &Terminal) -> Result<()> {
    let schema = match flags.kind {
        FileKind::Recipe => schemars::schema_for!(Recipe),
        FileKind::Platform => schemars::schema_for!(Platform),
    };
    terminal.print(&schema, || format!("{:#}", schema.as_value()))
}

pub fn completions(flags: &flags::Completions, terminal: &Terminal) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(flags.shell, &mut Cli::command(), "boincpack", &mut script);
    let script = String::from_utf8(script)?;
    terminal.print(&script, || script.clone())
}
