//! Jobs as a folder: a subfolder for each, or a file for each.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use boincpack_boinc::server::Templates;
use boincpack_support::decoding::is_taken;
use boincpack_support::progress::Reporter;
use boincpack_support::text::{counted, listed, printable};

use crate::job::{Found, Job, ensure_few_enough, name_as_text};

/// What file managers, editors and archivers leave in folders.
fn is_litter(name: &str) -> bool {
    let names = [
        ".DS_Store",
        "Thumbs.db",
        "desktop.ini",
        "__MACOSX",
        "__pycache__",
        ".ipynb_checkpoints",
        ".git",
        ".gitignore",
        ".gitkeep",
        ".directory",
    ];
    names.contains(&name)
        || ["._", "~$", ".~lock.", ".#"].iter().any(|start| name.starts_with(start))
        || ["~", ":Zone.Identifier"].iter().any(|end| name.ends_with(end))
        || name.starts_with('.') && name.ends_with(".swp")
}

/// A folder's entries, by name and in order. Litter goes to `left_out`.
fn entries(folder: &Path, left_out: &mut Vec<PathBuf>) -> Result<Vec<(String, PathBuf)>> {
    let mut entries = Vec::new();
    for entry in fs_err::read_dir(folder)? {
        let entry = entry?;
        match name_as_text(&entry.file_name()) {
            name if is_litter(&name) => left_out.push(entry.path()),
            name => entries.push((name, entry.path())),
        }
        ensure_few_enough(folder, entries.len())?;
    }
    entries.sort();
    Ok(entries)
}

pub fn read(
    top: &Path,
    templates: &Templates,
    reporter: &dyn Reporter,
    take: &mut dyn FnMut(Found),
) -> Result<()> {
    let mut left_out = Vec::new();
    let (folders, files): (Vec<_>, Vec<_>) =
        entries(top, &mut left_out)?.into_iter().partition(|(_, path)| path.is_dir());
    let job = |name, inputs| Job { name, inputs, arguments: Vec::new(), size: 1.0 };
    if folders.is_empty() && !files.is_empty() {
        let required = Vec::from_iter(templates.required_inputs());
        let input = match (&required[..], &templates.inputs[..]) {
            (&[input], _) | (_, [input]) => input,
            (_, []) => bail!(
                "{} holds files, and the app has no input; list one under [workunit] inputs",
                top.display()
            ),
            (_, inputs) => bail!(
                "{} holds only files, and a job takes {}; give each job a subfolder with those, or write a CSV table",
                top.display(),
                listed(inputs)
            ),
        };
        for (name, path) in files {
            take(Found {
                place: path.display().to_string(),
                job: Ok(job(name, vec![(input.clone(), path)])),
            });
        }
    } else {
        left_out.extend(
            files
                .into_iter()
                .filter(|(name, _)| !templates.inputs.contains(name))
                .map(|(_, path)| path),
        );
        for (name, folder) in folders {
            let inputs = inputs_in(&folder, top, templates, &mut left_out);
            take(Found {
                place: folder.display().to_string(),
                job: inputs.map(|inputs| job(name, inputs)),
            });
        }
    }
    if let Some(first) = left_out.first() {
        let first = printable(&first.display().to_string());
        reporter.note(&format!(
            "Leaving out {}, such as {first}, that no job takes.",
            counted(left_out.len(), "file")
        ));
    }
    Ok(())
}

/// An input that lies in `top` serves every job that has none of its own.
fn inputs_in(
    folder: &Path,
    top: &Path,
    templates: &Templates,
    left_out: &mut Vec<PathBuf>,
) -> Result<Vec<(String, PathBuf)>> {
    let (own, lacking): (Vec<_>, Vec<_>) =
        templates.inputs.iter().partition(|name| is_taken(&folder.join(name)));
    let mut others = entries(folder, left_out)?;
    others.retain(|(name, _)| own.iter().all(|input| input.split('/').next() != Some(name)));
    // It may be that input under a wrong name, and the job would then run without it.
    if let Some((input, (other, _))) = lacking.first().zip(others.first()) {
        bail!(
            "it has no {input} of its own, but has {other}, which is no input; rename that, or move it away"
        );
    }
    let needs_none = templates.required_inputs().next().is_none();
    ensure!(
        !own.is_empty() || needs_none,
        "it has none of the inputs {}; move it away if it is no job",
        listed(&lacking)
    );
    left_out.extend(others.into_iter().map(|(_, path)| path));
    let own = own.into_iter().map(|name| (name.clone(), folder.join(name)));
    let shared = lacking.into_iter().map(|name| (name.clone(), top.join(name)));
    Ok(own.chain(shared.filter(|(_, path)| is_taken(path))).collect())
}
