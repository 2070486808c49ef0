//! conda's `environment.yml`, written by hand or exported.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use boincpack_recipe::CondaSpec;
use boincpack_support::decoding::{before_hash_signs, read_commented_text};
use yaml_rust2::parser::{Event, Parser};

use crate::draft::{Draft, SourceLine};
use crate::requirements;

const DEEPEST: usize = 16;
/// What an export lists for its own system or channel alone. The solver adds what each platform needs.
const SYSTEM_PACKAGES: &str = "_libgcc_mutex _openmp_mutex keyutils ld_impl_linux-64 libedit libgcc libgcc-ng libgfortran \
    libgfortran-ng libgfortran5 libgomp libnsl libstdcxx libstdcxx-ng libuuid libxcrypt ncurses numpy-base \
    readline \
    ucrt vc vc14_runtime vcomp14 vs2015_runtime wincertstore";

/// A value as it is written, so that 3.10 stays 3.10, with the keys that lead to it.
struct YamlValue {
    keys: Vec<String>,
    text: String,
    line: usize,
    /// That of the last key.
    key_line: usize,
}

enum Level {
    List,
    /// With the key whose value comes next, and its line.
    Map(Option<(String, usize)>),
}

fn values(path: &Path, text: &str) -> Result<Vec<YamlValue>> {
    let (mut parser, mut levels, mut values) = (Parser::new_from_str(text), Vec::new(), Vec::new());
    loop {
        let unreadable = |error: yaml_rust2::ScanError| {
            anyhow!(
                "{}: this is not YAML ({}); check its indenting and quotes",
                SourceLine(path, error.marker().line()),
                error.info()
            )
        };
        let (event, marker) = parser.next_token().map_err(unreadable)?;
        let place = SourceLine(path, marker.line());
        ensure!(
            levels.len() <= DEEPEST,
            "{place}: this is nested more than {DEEPEST} deep; check that it is the right file"
        );
        match (event, levels.last_mut()) {
            (Event::StreamEnd, _) => return Ok(values),
            (Event::Alias(_), _) => bail!("{place}: aliases are not read; write the value out"),
            (Event::SequenceStart(..), _) => levels.push(Level::List),
            (Event::MappingStart(..), _) => levels.push(Level::Map(None)),
            (Event::Scalar(text, ..), Some(Level::Map(key @ None))) => *key = Some((text, place.1)),
            (event @ (Event::Scalar(..) | Event::SequenceEnd | Event::MappingEnd), _) => {
                if let Event::Scalar(text, ..) = event {
                    let keys = levels.iter().filter_map(|level| {
                        if let Level::Map(key) = level { key.clone() } else { None }
                    });
                    let (keys, lines): (Vec<_>, Vec<_>) = keys.unzip();
                    let key_line = lines.last().copied().unwrap_or(place.1);
                    values.push(YamlValue { keys, text, line: place.1, key_line });
                } else {
                    levels.pop();
                }
                if let Some(Level::Map(key)) = levels.last_mut() {
                    *key = None;
                }
            }
            _ => {}
        }
    }
}

pub fn read(path: &Path, draft: &mut Draft) -> Result<()> {
    let keys_and_values = |text: &str| match values(path, text) {
        Ok(values) => values.iter().map(|value| value.keys.concat() + &value.text).collect(),
        Err(_) => before_hash_signs(text),
    };
    let file = read_commented_text(path, keys_and_values)?;
    let (values, lines) = (values(path, &file)?, Vec::from_iter(file.lines()));
    let selector_at = |line: usize| {
        lines.get(line - 1)?.split_once('#')?.1.trim().strip_prefix('[')?.split(']').next()
    };
    for YamlValue { keys, text, line, key_line } in &values {
        let (place, at_key) = (SourceLine(path, *line), SourceLine(path, *key_line));
        let (selector, is_empty) = (selector_at(*line), ["", "~"].contains(&text.as_str()));
        match Vec::from_iter(keys.iter().map(String::as_str))[..] {
            ["variables", name] => {
                if draft.takes_variable(place, name) {
                    draft.variables.insert(name.to_owned(), text.clone());
                }
            }
            ["dependencies", "pip"] if is_empty => draft.refuse(
                at_key,
                "nothing stands under `pip:`; indent its packages further, or remove it",
            ),
            _ if is_empty => {}
            ["name" | "prefix"] => {}
            ["channels"] if text == "nodefaults" => {}
            ["channels"] if text == "defaults" => {
                draft.note(place, "conda-forge takes the place of `defaults`, whose terms limit passing its packages on. If `lock` finds no package for a pin, loosen it");
                add_channel("conda-forge".to_owned(), draft);
            }
            ["channels"] => draft
                .address(place, text)
                .into_iter()
                .for_each(|channel| add_channel(channel, draft)),
            ["dependencies"] => add_package(place, text, selector, draft),
            ["dependencies", "pip"] if selector.or(selector_at(*key_line)).is_some() => draft
                .refuse(
                    place,
                    "pip takes no selector; write a marker, as in ; sys_platform == 'linux'",
                ),
            ["dependencies", "pip"] => requirements::add_line(place, text, draft, 0),
            ["dependencies", key] if key.starts_with("sel(") => {
                add_package(place, text, key[4..].strip_suffix(')'), draft)
            }
            ["platforms" | "category"] => {
                draft.note(place, format!("`{text}` is left out; set [app] platforms instead"))
            }
            _ => draft.refuse(
                at_key,
                format!(
                    "`{}` is no part of an environment file; check its spelling and indenting",
                    keys.last().unwrap_or(text)
                ),
            ),
        }
    }
    // conda adds its own defaults too, and Python has to come from somewhere.
    if !draft.channels.is_empty() && !values.iter().any(|value| value.text == "nodefaults") {
        add_channel("conda-forge".to_owned(), draft);
    }
    ensure!(
        values.iter().any(|value| value.keys.first().is_some_and(|key| key == "dependencies"))
            || !draft.faults.is_empty(),
        "{} lists no dependencies; check that it is the right file",
        path.display()
    );
    Ok(())
}

pub fn package_name(spec: &str) -> &str {
    spec.split(['=', '<', '>', '!', '~', ' ', '[']).next().unwrap_or_default()
}

fn add_channel(channel: String, draft: &mut Draft) {
    if !draft.channels.contains(&channel) {
        draft.channels.push(channel);
    }
}

fn add_package(place: SourceLine, text: &str, selector: Option<&str>, draft: &mut Draft) {
    let system = match selector {
        None | Some("not osx") => "",
        Some("linux" | "linux64" | "unix" | "not win") => "linux",
        Some("win" | "win64") => "windows",
        Some("osx") => return draft.note(place, "this is for macOS, and is left out"),
        Some(other) => {
            return draft
                .refuse(place, format!("the selector `{other}` is not known; use linux or win"));
        }
    };
    let (channel, mut spec) = text.rsplit_once("::").unwrap_or(("", text));
    if let Some(channel) = draft
        .address(place, channel)
        .filter(|channel| !["", "defaults"].contains(&channel.as_str()))
    {
        draft.note(place, format!("{channel} is added to the channels, whose order decides where each package comes from"));
        add_channel(channel, draft);
    }
    let name = package_name(spec);
    if selector.is_none() && SYSTEM_PACKAGES.split(' ').any(|system| system == name) {
        return draft
            .note(place, format!("{name} is left out, as the solver adds it where it is needed"));
    }
    let version = spec[name.len()..].trim_start_matches(['=', '>', ' ']);
    let (version, build) = version.split_once(['=', ' ']).unwrap_or((version, ""));
    match name {
        "cudatoolkit" | "pytorch-cuda" | "cuda-version" | "cuda-toolkit" | "cuda" => {
            draft.call_for(place, version)
        }
        "cpuonly" | "pytorch-cpu" => draft.call_for(place, "cpu"),
        "pytorch" | "pytorch-gpu" => {
            draft.call_for_pytorch(place, &spec[name.len()..]);
            draft.call_for_build(place, build);
        }
        // Only a main package's CPU build speaks for the whole app.
        _ if build.contains("cuda") || ["tensorflow", "jaxlib"].contains(&name) => {
            draft.call_for_build(place, build)
        }
        _ => {}
    }
    // A build that names a variant, such as `mkl`, has no number at its end.
    if build.ends_with(|c: char| c.is_ascii_digit()) && !spec.contains(['<', '>', '!', '*', ',']) {
        draft
            .note(place, format!("the build `{build}` is left out, as it is for one system alone"));
        spec = &spec[..spec.len() - build.len() - 1];
    }
    match CondaSpec::try_from(spec.to_owned()) {
        Ok(spec) => draft.conda.entry(system).or_default().push(spec.0),
        Err(error) => draft.refuse(place, error),
    }
}
