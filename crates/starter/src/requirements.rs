//! pip's requirements files.

use std::path::Path;

use anyhow::Result;
use boincpack_environment::recipe::Requirement;
use boincpack_support::text::read_text;

use crate::draft::{Draft, Place};

const DEEPEST_INCLUDE: usize = 8;
/// They change how pip works, and not what it installs.
const IDLE_OPTIONS: [&str; 6] = [
    "--trusted-host",
    "--prefer-binary",
    "--only-binary",
    "--require-hashes",
    "--no-cache-dir",
    "--use-feature",
];

pub fn read(path: &Path, draft: &mut Draft) -> Result<()> {
    let before = draft.pypi.len();
    read_within(path, draft, 0)?;
    draft.notes.extend(
        (draft.pypi.len() == before).then(|| format!("{} adds no package", path.display())),
    );
    Ok(())
}

fn read_within(path: &Path, draft: &mut Draft, depth: usize) -> Result<()> {
    let (text, mut joined, mut first) = (read_text(path)?, String::new(), None);
    for (index, line) in text.lines().chain([""]).enumerate() {
        let start = *first.get_or_insert(index + 1);
        match without_comment(line).strip_suffix('\\') {
            Some(part) => joined += part,
            None => {
                add_line(
                    Place(path, start),
                    &(std::mem::take(&mut joined) + without_comment(line)),
                    draft,
                    depth,
                );
                first = None;
            }
        }
    }
    Ok(())
}

fn without_comment(line: &str) -> &str {
    let starts_comment = |at: &usize| *at == 0 || line[..*at].ends_with(char::is_whitespace);
    line[..line.match_indices('#').map(|(at, _)| at).find(starts_comment).unwrap_or(line.len())]
        .trim_end()
}

/// `depth` counts the files that have included this one.
pub fn add_line(place: Place, line: &str, draft: &mut Draft, depth: usize) {
    let line = line.trim();
    if !line.starts_with('-') {
        return add_requirement(
            place,
            line.split("--hash").next().unwrap_or_default().trim(),
            draft,
        );
    }
    let (option, value) = match line.starts_with("--") {
        true => line.split_once([' ', '\t', '=']).unwrap_or((line, "")),
        false => line.split_at_checked(2).unwrap_or((line, "")),
    };
    let value = value.trim().trim_matches(['"', '\'']);
    let beside = place.0.with_file_name(value.replace('\\', "/"));
    match option {
        "-r" | "--requirement" if depth >= DEEPEST_INCLUDE || !draft.faults.is_empty() && depth > 0 => {
            draft.refuse(place, format!("{value} is not read: files may include each other {DEEPEST_INCLUDE} deep, and without faults"));
        }
        "-r" | "--requirement" => {
            if let Err(error) = read_within(&beside, draft, depth + 1) {
                draft.refuse(place, error);
            }
        }
        "-i" | "--index-url" | "--extra-index-url" => {
            let index = draft.address(place, value);
            draft.indexes.extend(index);
            call_for_build(place, value.trim_end_matches('/').rsplit('/').next().unwrap_or_default(), draft);
        }
        "-f" | "--find-links" if beside.is_dir() => draft.indexes.extend(draft.path_from_recipe(&beside)),
        "-f" | "--find-links" => {
            draft.refuse(place, "this is no folder, and a page of links cannot be locked; use --extra-index-url, which for PyTorch ends like /whl/cu113");
        }
        "-e" | "--editable" => draft.refuse(place, "an editable install stays on this machine; remove it, and ship that code under [app] files"),
        "-c" | "--constraint" => draft.refuse(place, "recipes have no constraints; pin those versions here instead"),
        _ if IDLE_OPTIONS.contains(&option) => draft.note(place, format!("{option} is left out, as it changes nothing here")),
        _ => draft.refuse(place, format!("a recipe has no place for {option}; remove it. Only wheels are used")),
    }
}

fn add_requirement(place: Place, text: &str, draft: &mut Draft) {
    if text.is_empty() {
        return;
    }
    let is_file = [".whl", ".tar.gz", ".zip"].iter().any(|ending| text.ends_with(ending));
    if is_file || Requirement::try_from(text.to_owned()).is_err() {
        return draft.refuse(place, "a URL or path cannot be locked; build a wheel, name its package here, and add its folder with --find-links");
    }
    if let Err(error) = text.parse::<pep508_rs::Requirement>() {
        return draft.refuse(
            place,
            format!(
                "`{text}` is not a requirement ({}); write it like numpy==1.26.4",
                error.message
            ),
        );
    }
    if let Some((_, build)) = text.split(';').next().and_then(|pin| pin.split_once('+')) {
        call_for_build(place, build.trim(), draft);
    }
    // A name such as cupy-cuda12x gives only the major version.
    if ["-cu12", "-cuda12"].iter().any(|mark| text.contains(mark)) {
        draft.call_for(place, "12");
    }
    if !draft.pypi.iter().any(|known| known == text) {
        draft.pypi.push(text.to_owned());
    }
}

/// PyTorch names its builds `cu113` or `cpu`.
fn call_for_build(place: Place, build: &str, draft: &mut Draft) {
    match build.strip_prefix("cu") {
        Some(digits) => draft.call_for_digits(place, digits),
        None if build == "cpu" => draft.call_for(place, build),
        None => {}
    }
}
