//! Reading scripts with a builder-side Python of the target's minor version.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use boincpack_cache::Builder;
use boincpack_pack::HostPath;
use boincpack_support::process::output_with_input;
use boincpack_support::text::last_lines;
use boincpack_tools::Tool;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ParsedScript {
    /// The line and message, if it does not compile.
    pub error: Option<(Option<u32>, String)>,
    pub imports: Vec<Import>,
    pub edits_path: bool,
}

#[derive(Clone, Default, Deserialize)]
pub struct Import {
    pub line: Option<u32>,
    pub module: String,
    /// The number of dots before a relative import.
    pub level: usize,
    /// What `from` takes, which may be modules too.
    pub names: Vec<String>,
    pub only_as_main: bool,
}

/// `pinned` is the lock's Python, where there is one.
pub fn read_scripts<'a>(
    builder: Builder,
    minor: u32,
    pinned: Option<&Path>,
    sources: &'a BTreeMap<HostPath, Vec<u8>>,
) -> Result<BTreeMap<&'a HostPath, ParsedScript>> {
    if sources.is_empty() {
        return Ok(BTreeMap::new());
    }
    let program = match pinned {
        Some(program) => program.to_owned(),
        None => boincpack_tools::install(builder, Tool::Named(&format!("python=3.{minor}")))?
            .program("python"),
    };
    let input = serde_json::to_vec(&Vec::from_iter(sources.values().map(hex::encode)))?;
    let mut python = Command::new(program);
    python.args(["-I", "-S", "-B", "-c", include_str!("list_imports.py")]);
    let output = output_with_input(&mut python, |stdin| stdin.write_all(&input))
        .context("cannot start the builder's Python")?;
    ensure!(output.status.success(), "cannot read the scripts: {}", last_lines(&output.stderr, 5));
    let parsed: Vec<ParsedScript> = serde_json::from_slice(&output.stdout)?;
    Ok(sources.keys().zip(parsed).collect())
}
