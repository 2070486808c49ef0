//! pip's requirements files.

use std::path::Path;

use anyhow::Result;
use boincpack_recipe::Requirement;
use boincpack_support::decoding::read_commented_text;
use boincpack_support::text::check_expression_size;

use crate::draft::{Draft, SourceLine};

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

/// What a list that was frozen on Linux holds, and no other system can install.
const ONLY_FOR_LINUX: [&str; 6] =
    ["triton", "nvidia-nccl", "nvidia-cufile", "nvidia-nvshmem", "nvidia-cusparselt", "uvloop"];

pub fn read(path: &Path, draft: &mut Draft) -> Result<()> {
    let before = draft.pypi.len();
    read_within(path, draft, 0)?;
    draft.notes.extend(
        (draft.pypi.len() == before).then(|| format!("{} adds no package", path.display())),
    );
    Ok(())
}

fn read_within(path: &Path, draft: &mut Draft, depth: usize) -> Result<()> {
    let text = read_commented_text(path, |text| text.lines().map(without_comment).collect())?;
    let (mut joined, mut first) = (String::new(), None);
    for (index, line) in text.lines().chain([""]).enumerate() {
        if line.starts_with("# $ conda create --name") {
            let advice = "this is a list of conda packages; give the output of `conda env export` as a .yml file";
            draft.refuse(SourceLine(path, index + 1), advice);
            break;
        }
        if let Some(version) = compiled_for(line) {
            draft.python.get_or_insert(version.to_owned());
        }
        let start = *first.get_or_insert(index + 1);
        match without_comment(line).strip_suffix('\\') {
            Some(part) => joined += part,
            None => {
                add_line(
                    SourceLine(path, start),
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

/// The Python version in the header that pip-compile or uv writes.
fn compiled_for(line: &str) -> Option<&str> {
    let comment = line.strip_prefix('#')?;
    let signs = ["pip-compile with Python ", "pip-compile with python ", "--python-version"];
    let (_, rest) = signs.iter().find_map(|sign| comment.split_once(sign))?;
    rest.split([' ', '=']).find(|word| !word.is_empty()).filter(|word| word.starts_with("3."))
}

fn without_comment(line: &str) -> &str {
    let starts_comment = |at: &usize| *at == 0 || line[..*at].ends_with(char::is_whitespace);
    line[..line.match_indices('#').map(|(at, _)| at).find(starts_comment).unwrap_or(line.len())]
        .trim_end()
}

/// `depth` counts the files that have included this one.
pub fn add_line(place: SourceLine, line: &str, draft: &mut Draft, depth: usize) {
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
    let beside = place.0.with_file_name(value.trim_start_matches("file:").replace('\\', "/"));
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
            draft.call_for_build(place, value.trim_end_matches('/').rsplit('/').next().unwrap_or_default());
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

fn add_requirement(place: SourceLine, text: &str, draft: &mut Draft) {
    if text.is_empty() {
        return;
    }
    if let Err(error) = check_expression_size(text) {
        return draft.refuse(place, error);
    }
    if text.split_whitespace().any(|word| word.starts_with('-')) {
        return draft.refuse(place, "an option follows the package; put it on a line of its own");
    }
    let is_file = [".whl", ".tar.gz", ".zip"].iter().any(|ending| text.ends_with(ending));
    if is_file || Requirement::try_from(text.to_owned()).is_err() {
        return draft.refuse(place, "a URL or path cannot be locked; build a wheel, name its package here, and add its folder with --find-links");
    }
    let requirement = match text.parse::<pep508_rs::Requirement>() {
        Ok(requirement) => requirement,
        Err(error) => {
            let cause = format!("`{text}` is not a requirement ({})", error.message);
            return draft.refuse(place, cause + "; write it like numpy==1.26.4");
        }
    };
    let name: &str = requirement.name.as_ref();
    let versions = requirement.version_or_url.as_ref().map(ToString::to_string).unwrap_or_default();
    if let Some((_, build)) = versions.split_once('+') {
        draft.call_for_build(place, build);
        draft.local_builds.push(format!(
            "{place}: the default index has no +{build} builds; add the one that has under [env] indexes"
        ));
    }
    if name == "torch" {
        draft.call_for_pytorch(place, &versions);
    }
    // A name such as cupy-cuda12x gives only the major version.
    for major in ["12", "13"] {
        if ["-cu", "-cuda"].iter().any(|mark| name.contains(&format!("{mark}{major}"))) {
            draft.call_for(place, major);
        }
    }
    let mut text = text.to_owned();
    if ONLY_FOR_LINUX.contains(&name.rsplit_once("-cu1").map_or(name, |(stem, _)| stem))
        && !text.contains(';')
    {
        draft
            .note(place, format!("{name} is kept for Linux alone, as it has no wheel for Windows"));
        text += " ; sys_platform == 'linux'";
    }
    if !draft.pypi.contains(&text) {
        draft.pypi.push(text);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draft_of(lines: &[&str]) -> Draft {
        let mut draft = Draft::default();
        for (number, line) in (1..).zip(lines) {
            add_line(SourceLine(Path::new("r.txt"), number), without_comment(line), &mut draft, 0);
        }
        draft
    }

    #[test]
    fn packages_keep_their_versions_and_lose_their_hashes_and_comments() {
        let draft =
            draft_of(&["numpy==1.26.4 --hash=sha256:00 # pinned", "", "triton", "numpy==1.26.4"]);
        assert_eq!(draft.pypi, ["numpy==1.26.4", "triton ; sys_platform == 'linux'"]);
        assert_eq!((draft.notes.len(), draft.faults.len()), (1, 0));
    }

    #[test]
    fn a_line_that_cannot_be_kept_is_a_fault_that_names_it() {
        let draft = draft_of(&["fine", "-e .", "./local.whl", "numpy=1"]);
        let lines = draft.faults.iter().map(|fault| fault.split(':').next().unwrap());
        assert!(lines.eq(["r.txt, line 2", "r.txt, line 3", "r.txt, line 4"]));
    }

    #[test]
    fn the_packages_choose_the_platforms() {
        for (line, first) in [
            ("numpy", "linux-cuda102"),
            ("torch==1.12.1+cu113", "linux-cuda113"),
            ("torch", "linux-cuda12"),
            ("torch==2.1.0+cpu", "linux-cpu"),
        ] {
            assert_eq!(draft_of(&[line]).choose_platforms()[0], first, "{line}");
        }
    }
}
