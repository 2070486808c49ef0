//! pip's requirements files.

use std::path::Path;

use anyhow::Result;
use boincpack_recipe::{
    DirectKind, DirectRequirement, PackageName, parse_requirement, split_marker,
};
use boincpack_support::decoding::read_commented_text;
use boincpack_target::Os;

use crate::draft::{Draft, SourceLine};
use crate::indexes::{add_index, add_links, replace_default};

const DEEPEST_INCLUDE: usize = 8;
/// They change how pip works, and not which versions it takes.
const IDLE_FLAGS: &str = "--prefer-binary --require-hashes --no-cache-dir --no-build-isolation --use-pep517 \
    --no-use-pep517 --upgrade -U --force-reinstall --ignore-installed --user --quiet -q --verbose -v";
const IDLE_OPTIONS: &str =
    "--trusted-host --only-binary --use-feature --use-deprecated --timeout --retries";
/// A recipe cannot say these, and what ships may differ without them.
const LOST_OPTIONS: &str = "--config-settings -C --global-option --install-option --build-option";

/// What a list that was frozen on Linux holds, and no other system can install.
const ONLY_FOR_LINUX: [&str; 6] =
    ["triton", "nvidia-nccl", "nvidia-cufile", "nvidia-nvshmem", "nvidia-cusparselt", "uvloop"];

/// What a file's lines are.
#[derive(Clone, Copy, Default)]
pub struct Inclusion {
    /// How many files have included it.
    depth: usize,
    /// Whether they only limit versions.
    is_constraints: bool,
}

pub fn read(path: &Path, draft: &mut Draft) -> Result<()> {
    let before = draft.packages_for(None).pypi.0.len();
    read_within(path, draft, Inclusion::default())?;
    if draft.packages_for(None).pypi.0.len() == before {
        draft.notes.insert(format!("{} adds no package", path.display()));
    }
    Ok(())
}

fn read_within(path: &Path, draft: &mut Draft, inclusion: Inclusion) -> Result<()> {
    // Lists that include each other several times would otherwise multiply.
    let role = if inclusion.is_constraints { "constraints" } else { "requirements" };
    let key = (path.canonicalize().unwrap_or(path.to_owned()), role);
    if draft.files_read.contains(&key) {
        return Ok(());
    }
    let text = read_commented_text(path, |text| text.lines().map(without_comment).collect())?;
    let mut joined = String::new();
    let mut first = None;
    for (index, line) in text.lines().chain([""]).enumerate() {
        if let Some(version) = compiled_for(line) {
            draft
                .python
                .stated
                .get_or_insert((version.to_owned(), SourceLine(path, index + 1).to_string()));
        }
        let start = *first.get_or_insert(index + 1);
        match without_comment(line).strip_suffix('\\') {
            Some(part) => joined += part,
            None => {
                add_line(
                    SourceLine(path, start),
                    &(std::mem::take(&mut joined) + without_comment(line)),
                    draft,
                    inclusion,
                );
                first = None;
            }
        }
    }
    draft.files_read.insert(key);
    Ok(())
}

/// The Python version in the header that pip-compile or uv writes.
fn compiled_for(line: &str) -> Option<&str> {
    let comment = line.strip_prefix('#')?;
    let signs = ["pip-compile with Python ", "pip-compile with python ", "--python-version"];
    let (_, rest) = signs.iter().find_map(|sign| comment.split_once(sign))?;
    rest.split([' ', '=']).find(|word| !word.is_empty()).filter(|word| word.starts_with("3."))
}

pub fn without_comment(line: &str) -> &str {
    let starts_comment = |at: &usize| *at == 0 || line[..*at].ends_with(char::is_whitespace);
    line[..line.match_indices('#').map(|(at, _)| at).find(starts_comment).unwrap_or(line.len())]
        .trim_end()
}

/// A requirement, options, or both.
pub fn add_line(place: SourceLine, line: &str, draft: &mut Draft, inclusion: Inclusion) {
    let line = line.trim();
    let starts_option = |at: &usize| *at == 0 || line[..*at].ends_with(char::is_whitespace);
    let first_option = line.match_indices('-').map(|(at, _)| at).find(starts_option);
    let (requirement, options) = line.split_at(first_option.unwrap_or(line.len()));
    match requirement.trim() {
        "" => {}
        requirement if inclusion.is_constraints => add_constraint(place, requirement, draft),
        requirement => add_requirement(place, requirement, None, draft),
    }
    // Its place may hold spaces, and a marker may follow.
    if let Some(editable) =
        ["--editable=", "--editable", "-e"].iter().find_map(|flag| options.strip_prefix(flag))
    {
        draft.note(
            place,
            "this is built and installed as any package is, as hosts have no source to edit",
        );
        let editable = editable.trim().trim_matches('"');
        let is_place = DirectRequirement::parse(editable).is_ok_and(|direct| direct.is_some());
        return add_requirement(
            place,
            &format!("{}{editable}", if is_place || editable.contains(':') { "" } else { "./" }),
            None,
            draft,
        );
    }
    let Some(words) = shlex::split(&options.replace('\\', "/")) else {
        return draft.refuse(place, "a quote on this line is not closed");
    };
    let mut words = words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let (option, joined) = match word.starts_with("--") {
            true => word.split_once('=').unwrap_or((word, "")),
            false => word.split_at_checked(2).unwrap_or((word, "")),
        };
        let value = || if joined.is_empty() { words.next().unwrap_or_default() } else { joined };
        add_option(place, option, value, draft, inclusion);
    }
}

/// `value` takes the option's value from the line.
fn add_option<'a>(
    place: SourceLine,
    option: &str,
    value: impl FnOnce() -> &'a str,
    draft: &mut Draft,
    inclusion: Inclusion,
) {
    let is_among = |options: &str| options.split_whitespace().any(|known| known == option);
    match option {
        "-r" | "--requirement" | "-c" | "--constraint" => {
            let value = value();
            let is_constraints = inclusion.is_constraints || is_among("-c --constraint");
            let beside = place.0.with_file_name(value.trim_start_matches("file:"));
            if value.starts_with("http") && value.contains("://") {
                draft.refuse(
                    place,
                    "init fetches no list; save that file beside this one, and name it here",
                );
            } else if inclusion.depth >= DEEPEST_INCLUDE
                || !draft.faults.is_empty() && inclusion.depth > 0
            {
                draft.refuse(place, format!("{value} is not read: files may include each other {DEEPEST_INCLUDE} deep, and without faults"));
            } else if let Err(error) = read_within(
                &beside,
                draft,
                Inclusion { depth: inclusion.depth + 1, is_constraints },
            ) {
                draft.refuse(place, error);
            }
        }
        "-i" | "--index-url" => {
            let index = value();
            let earlier = draft.indexes.index_url.replace(index.trim_end_matches('/').to_owned());
            if earlier.is_some() && earlier != draft.indexes.index_url {
                draft.refuse(place, "an earlier line gives another --index-url; keep one, or make one an --extra-index-url");
            }
            replace_default(place, index, draft)
        }
        "--extra-index-url" => add_index(place, value(), draft),
        "-f" | "--find-links" => add_links(place, value(), draft),
        "--pre" => draft.takes_prereleases = true,
        "--no-binary" => {
            for name in value().split(',') {
                match name.starts_with(':') {
                    true => draft.note(
                        place,
                        format!(
                            "--no-binary {name} is left out; `lock` will say what must be built"
                        ),
                    ),
                    false => add_built(place, name, None, draft),
                }
            }
        }
        // The lock has a hash of its own for each file.
        "--hash" => drop(value()),
        "--no-index" => draft.indexes.lacks_default = true,
        "--no-deps" => {
            draft.note(place, "--no-deps is left out, so each package brings what it needs")
        }
        _ if is_among(LOST_OPTIONS) => draft.note(
            place,
            format!("{option} {} is left out; if the build needs it, supply a wheel", value()),
        ),
        _ if is_among(IDLE_FLAGS) || is_among(IDLE_OPTIONS) => {
            is_among(IDLE_OPTIONS).then(value);
            draft.note(place, format!("{option} is left out, as it changes nothing here"));
        }
        _ => draft
            .refuse(place, format!("`{option}` is no option of a requirements file; remove it")),
    }
}

pub fn add_built(place: SourceLine, name: &str, system: Option<Os>, draft: &mut Draft) {
    match PackageName::try_from(name.to_owned()) {
        Ok(PackageName(name)) => {
            draft.note(
                place,
                format!("{name} will be built from source, which runs its code on the builder"),
            );
            draft.packages_for(system).build.insert(name);
        }
        Err(error) => draft.refuse(place, error),
    }
}

pub fn add_constraint(place: SourceLine, text: &str, draft: &mut Draft) {
    if matches!(DirectRequirement::parse(text), Ok(Some(_))) {
        draft.note(place, "a constraint that names a place is left out; if you need that package, list it under [env] pypi");
    } else if parse(place, text, draft).is_some() {
        draft.constraints.add(place, text);
    }
}

pub fn add_override(place: SourceLine, text: &str, draft: &mut Draft) {
    if matches!(DirectRequirement::parse(text), Ok(Some(_))) {
        add_requirement(place, text, None, draft);
    } else if parse(place, text, draft).is_some() {
        draft.overrides.add(place, text);
    }
}

/// `range` is a project's `requires-python`.
pub fn allow_python(place: SourceLine, range: &str, draft: &mut Draft) {
    match range.parse() {
        Ok(range) => draft.python.allowed.push((vec![range], place.to_string())),
        Err(_) => {
            draft.refuse(place, format!("requires-python is `{range}`; write it like >=3.11"))
        }
    }
}

fn parse(place: SourceLine, text: &str, draft: &mut Draft) -> Option<pep508_rs::Requirement> {
    parse_requirement(text).map_err(|cause| draft.refuse(place, cause)).ok()
}

/// A requirement that holds only where all of `markers` do, and its own.
pub fn with_markers<'a>(line: &'a str, markers: impl IntoIterator<Item = &'a str>) -> String {
    let (wanted, own) = split_marker(line);
    let mut all = Vec::from_iter([own].into_iter().chain(markers).map(str::trim));
    all.retain(|marker| !marker.is_empty());
    match all[..] {
        [] => wanted.trim().to_owned(),
        [only] => format!("{} ; {only}", wanted.trim()),
        _ => format!("{} ; ({})", wanted.trim(), all.join(") and (")),
    }
}

/// `None` for a marker that cannot be read, which is then a fault.
pub fn parse_marker(
    place: SourceLine,
    text: &str,
    draft: &mut Draft,
) -> Option<pep508_rs::MarkerTree> {
    Some(parse(place, &with_markers("any", [text]), draft)?.marker)
}

/// With no `system`, it is for both.
pub fn add_requirement(place: SourceLine, text: &str, system: Option<Os>, draft: &mut Draft) {
    let line = match DirectRequirement::parse(text) {
        Err(error) => return draft.refuse(place, error),
        Ok(Some(direct)) => direct_line(place, text, &direct, draft),
        Ok(None) => indexed_line(place, text, system, draft),
    };
    line.into_iter().for_each(|line| draft.packages_for(system).pypi.add(place, line));
}

/// The requirement with its path, if it has one, taken from the recipe's folder.
fn direct_line(
    place: SourceLine,
    text: &str,
    direct: &DirectRequirement,
    draft: &mut Draft,
) -> Option<String> {
    if direct.kind == DirectKind::Wheel {
        let file = direct.place.rsplit('/').next().unwrap_or_default().replace("%2B", "+");
        draft.call_for_build(place, file.split_once('+').unwrap_or_default().1);
    }
    if direct.is_url() || matches!(direct.kind, DirectKind::Git(_)) {
        return draft.address(place, text);
    }
    let path = draft.package_path(place, direct.place.trim_start_matches("file:")).ok()?;
    if !draft.folder.join(&path).exists() && !place.0.with_file_name(&direct.place).exists() {
        draft.note(place, format!("{path} is not on this machine; put it there, or name a version of the package instead"));
    }
    let within = direct.subdirectory.as_ref().map_or(String::new(), |folder| format!("/{folder}"));
    let wanted = match direct.kind {
        DirectKind::Folder => {
            let folder = place.0.with_file_name(direct.place.trim_start_matches("file:"));
            draft.own_projects.push(folder.join(within.trim_start_matches('/')));
            format!("{path}{within}{}", direct.extras)
        }
        _ if within.is_empty() => format!("{path}{}", direct.extras),
        _ => format!("{path}#subdirectory={}{}", &within[1..], direct.extras),
    };
    Some(with_markers(&wanted, [split_marker(text).1]))
}

fn indexed_line(
    place: SourceLine,
    text: &str,
    system: Option<Os>,
    draft: &mut Draft,
) -> Option<String> {
    let requirement = parse(place, text, draft)?;
    let name: &str = requirement.name.as_ref();
    let versions = requirement.version_or_url.as_ref().map(ToString::to_string).unwrap_or_default();
    if let Some((_, build)) = versions.split_once('+') {
        draft.call_for_build(place, build);
        draft.local_builds.push(format!(
            "{place}: the default index has no +{build} builds; add the one that has under [env] indexes"
        ));
    }
    let extras = Vec::from_iter(requirement.extras.iter().map(ToString::to_string));
    draft.call_for_python_package(place, name, &extras, &versions);
    let is_only_for_linux =
        ONLY_FOR_LINUX.contains(&name.rsplit_once("-cu1").map_or(name, |(stem, _)| stem));
    if is_only_for_linux && !text.contains(';') && system.is_none() {
        draft
            .note(place, format!("{name} is kept for Linux alone, as it has no wheel for Windows"));
        return Some(format!("{text} ; sys_platform == 'linux'"));
    }
    Some(text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draft_of(lines: &[&str]) -> Draft {
        let mut draft = Draft::default();
        for (number, line) in (1..).zip(lines) {
            add_line(
                SourceLine(Path::new("r.txt"), number),
                without_comment(line),
                &mut draft,
                Inclusion::default(),
            );
        }
        draft
    }

    #[test]
    fn packages_keep_their_versions_and_lose_their_hashes_and_comments() {
        let draft =
            draft_of(&["numpy==1.26.4 --hash=sha256:00 # pinned", "", "triton", "numpy==1.26.4"]);
        assert_eq!(
            Vec::from_iter(draft.packages[&None].pypi.texts()),
            ["numpy==1.26.4", "triton ; sys_platform == 'linux'"]
        );
        assert_eq!((draft.notes.len(), draft.faults.len()), (1, 0));
    }

    #[test]
    fn a_line_that_cannot_be_kept_is_a_fault_that_names_it() {
        let draft = draft_of(&["fine", "--frobnicate", "hg+https://code.example/a", "numpy=1"]);
        let lines = draft.faults.iter().map(|fault| fault.split(':').next().unwrap());
        assert!(lines.eq(["r.txt, line 2", "r.txt, line 3", "r.txt, line 4"]));
    }

    #[test]
    fn the_packages_choose_the_platforms() {
        for (line, first) in [
            ("numpy", "linux-cpu"),
            ("torch<2", "linux-cuda102"),
            ("openmm[cuda12]", "linux-cuda12"),
            ("jax[cuda13-local]", "linux-cuda13"),
            ("tensorflow[and-cuda]", "linux-cuda12"),
            ("tensorflow-cpu", "linux-cpu"),
            ("cupy-cuda113", "linux-cuda113"),
            ("xgboost", "linux-cuda12"),
            ("torch==1.12.1+cu113", "linux-cuda113"),
            ("torch", "linux-cuda12"),
            ("torch==2.1.0+cpu", "linux-cpu"),
        ] {
            assert_eq!(draft_of(&[line]).choose_platforms()[0], first, "{line}");
        }
    }
}
