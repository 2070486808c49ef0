//! `init`, `schema` and `completions`.

use std::path::Path;

use anyhow::Result;
use boincpack_recipe::{Platform, Recipe, platforms_for};
use boincpack_starter::InitRequest;
use clap::CommandFactory;

use crate::flags::{self, Cli, FileKind};
use crate::terminal::Terminal;

pub fn init(flags: &flags::InitFlags, terminal: &Terminal) -> Result<()> {
    let flags::InitFlags { dir, sources, name, platforms } = flags;
    let known = platforms_for(dir)?;
    let started = boincpack_starter::init(
        &InitRequest { folder: dir, sources, name: name.as_deref(), platforms },
        &known,
        terminal,
    )?;
    terminal.print(&started, || {
        let notes = started.notes.iter().map(|note| format!("note: {note}\n"));
        let written = started.written.iter().map(|path| format!("Wrote {}\n", path.display()));
        let kept = started.kept.iter().map(|path| format!("Kept your own {}\n", path.display()));
        let text: String = notes.chain(written).chain(kept).collect();
        let place =
            if dir == Path::new(".") { String::new() } else { format!(", in {}", dir.display()) };
        format!("{text}\nNext{place}:\n  boincpack release --quick\n  boincpack try")
    })
}

pub fn schema(flags: &flags::SchemaFlags, terminal: &Terminal) -> Result<()> {
    let schema = match flags.kind {
        FileKind::Recipe => schemars::schema_for!(Recipe),
        FileKind::Platform => schemars::schema_for!(Platform),
    };
    terminal.print(&schema, || format!("{:#}", schema.as_value()))
}

pub fn completions(flags: &flags::CompletionsFlags, terminal: &Terminal) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(flags.shell, &mut Cli::command(), "boincpack", &mut script);
    let script = String::from_utf8(script)?;
    terminal.print(&script, || script.clone())
}
