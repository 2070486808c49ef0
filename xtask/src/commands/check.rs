//! `check` and `lint`.

use anyhow::{Result, ensure};
use boincpack_cache::{Builder, Cache};
use boincpack_checks::lint;
use boincpack_model::Finding;
use boincpack_pipeline::{Outcome, check_recipe, check_release};
use boincpack_recipe::{Selection, find_recipe};
use boincpack_release::is_release;
use boincpack_support::decoding::{ensure_plain_file, read_limited};
use boincpack_support::text::listed;
use serde_json::json;

use super::findings::{self, Detail};
use crate::flags;
use crate::terminal::Terminal;

pub fn check(flags: &flags::CheckFlags, terminal: &Terminal) -> Result<()> {
    let cache = Cache::open_default()?;
    let builder = Builder { cache: &cache, reporter: terminal };
    if let Some(release) = flags.subject.as_ref().filter(|folder| is_release(folder)) {
        return findings::print(
            &check_release(builder, release, &flags.platforms, &flags.inputs)?,
            Detail::Full,
            terminal,
        );
    }
    let (recipe, platforms) = find_recipe(flags.subject.as_deref())?;
    let selection = Selection::new(&recipe, &platforms, &flags.platforms)?;
    // Only a trial would notice, and a recipe may have none.
    for (name, file) in &flags.inputs {
        let names = recipe.workunit.inputs.iter().map(|input| input.0.as_str());
        ensure!(
            names.clone().any(|known| known == name),
            "the app has no input {name}; it has: {}",
            listed(names)
        );
        ensure_plain_file(file)?;
    }
    let outcome = check_recipe(builder, &selection, &flags.inputs)?;
    let unused = if flags.inputs.is_empty() {
        boincpack_pipeline::never_called(builder, &selection, &outcome)?
    } else {
        Vec::new()
    };
    let Outcome { mut report, .. } = outcome;
    if !unused.is_empty() {
        report.unused_gpu_code = recipe
            .pack
            .unused_gpu_code
            .iter()
            .map(|pattern| pattern.0.clone())
            .chain(unused)
            .collect();
    }
    let detail = if report.has_errors() { Detail::Brief } else { Detail::Full };
    findings::print(&report, detail, terminal)
}

pub fn lint(flags: &flags::LintFlags, terminal: &Terminal) -> Result<()> {
    let mut findings = Vec::new();
    for path in &flags.files {
        findings.extend(lint::check(&path.display().to_string(), &read_limited(path)?));
    }
    terminal.print(&json!({ "findings": findings }), || match findings.is_empty() {
        true => "Found nothing wrong.".to_owned(),
        false => findings.iter().map(|finding| format!("{finding}\n")).collect(),
    })?;
    ensure!(!findings.iter().any(Finding::is_error), "BOINC would not read this as it is meant");
    Ok(())
}
