//! setuptools' `setup.py` and `setup.cfg`. Python's own parsers read them, and the script is not run.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use boincpack_cache::Builder;
use boincpack_support::decoding::{decode_lossy, is_taken, read_limited};
use boincpack_support::text::last_lines;
use boincpack_tools::Tool;
use serde::Deserialize;

use crate::draft::{Draft, SourceLine};
use crate::indexes::replace_default;
use crate::requirements::{self, Inclusion};

const SCRIPT: &str = "setup.py";
const SETTINGS: &str = "setup.cfg";

/// Each is a list of lines, or `None` if the script computes it.
#[derive(Deserialize)]
struct Stated {
    install_requires: Option<Vec<String>>,
    python_requires: Option<Vec<String>>,
    dependency_links: Option<Vec<String>>,
    index_url: Vec<String>,
}

/// The file by which the project at `path` is set up, if it has one. Linters use `setup.cfg` too.
pub fn beside(path: &Path) -> Option<PathBuf> {
    let script = path.with_file_name(SCRIPT);
    let settings = path.with_file_name(SETTINGS);
    let has_options =
        read_limited(&settings).is_ok_and(|bytes| decode_lossy(&bytes).contains("[options]"));
    is_taken(&script).then_some(script).or(has_options.then_some(settings))
}

pub fn read(path: &Path, draft: &mut Draft, builder: Builder) -> Result<()> {
    let place = SourceLine(path, 0);
    // Copies in UTF-8. A stray byte in a script is harmless here, as no requirement can hold one.
    let copy = builder.cache.scratch()?;
    for (name, ending) in [(SCRIPT, "py"), (SETTINGS, "cfg")] {
        let is_given = path.extension().is_some_and(|own| own == ending);
        let original = if is_given { path.to_owned() } else { path.with_file_name(name) };
        if is_taken(&original) {
            fs_err::write(copy.path().join(name), decode_lossy(&read_limited(&original)?))?;
        }
    }
    let output = Command::new(boincpack_tools::install(builder, Tool::Uv)?.program("python"))
        .args(["-I", "-c", include_str!("read_setup.py")])
        .arg(copy.path())
        .output()
        .context("cannot start Python")?;
    ensure!(
        output.status.success(),
        "{place} cannot be read; correct it:\n{}",
        last_lines(&output.stderr, 4)
    );
    let Stated { install_requires, python_requires, dependency_links, index_url } =
        serde_json::from_slice(&output.stdout)?;
    index_url.iter().for_each(|index| replace_default(place, index, draft));
    if dependency_links.iter().flatten().any(|link| !link.trim().is_empty()) {
        draft.refuse(place, "pip no longer follows dependency_links, so public packages would be taken; write each as `name @ URL` in install_requires");
    }
    match install_requires {
        Some(lines) => {
            for line in lines.iter().map(|line| requirements::without_comment(line).trim()) {
                requirements::add_line(place, line, draft, Inclusion::default());
            }
        }
        None => draft.note(place, "this computes its requirements, so `lock` will learn them from its build. If they use a GPU, check [app] platforms"),
    }
    for range in python_requires.iter().flatten().filter(|range| !range.trim().is_empty()) {
        // Old projects write `>=3.6.*`, which pip has come to refuse.
        let bounds = range.split(',').map(|bound| {
            if bound.contains(['<', '>']) { bound.trim().trim_end_matches(".*") } else { bound }
        });
        requirements::allow_python(place, &Vec::from_iter(bounds).join(","), draft);
    }
    draft.note(place, "the project is a package, so it is built and installed too");
    requirements::add_requirement(place, ".", None, draft);
    Ok(())
}
