//! conda's `environment.yml`, written by hand or exported, and the output of `conda list --export`.

use std::path::Path;

use anyhow::{Result, ensure};
use boincpack_recipe::{CondaSpec, parse_conda_spec, split_channel};
use boincpack_support::decoding::{before_hash_signs, read_commented_text};
use boincpack_support::spelling::pasted_mark;
use boincpack_target::Os;
use rattler_conda_types::{MatchSpec, StringMatcher};

use crate::conda_locks::{LockedConda, channel_name, system_of};
use crate::draft::{Draft, SourceLine};
use crate::indexes::add_index;
use crate::requirements::{self, Inclusion};
use crate::yaml::{YamlValue, values};

/// What an export lists for its own system or channel alone. The solver adds what each platform needs.
const SYSTEM_PACKAGES: &str = "_libgcc_mutex _openmp_mutex keyutils ld_impl_linux-64 libedit libgcc libgcc-ng libgfortran \
    libgfortran-ng libgfortran5 libgomp libnsl libstdcxx libstdcxx-ng libuuid libxcrypt ncurses numpy-base \
    readline \
    ucrt vc vc14_runtime vcomp14 vs2015_runtime wincertstore";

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
    let has_dependencies =
        values.iter().any(|value| value.keys.first().is_some_and(|key| key == "dependencies"));
    for YamlValue { keys, text, line, key_line } in &values {
        let (place, at_key) = (SourceLine(path, *line), SourceLine(path, *key_line));
        let (selector, is_empty) = (selector_at(*line), ["", "~"].contains(&text.as_str()));
        // YAML takes such a mark for a part of the text beside it, even after a list's dash.
        let is_free_text =
            keys.first().is_none_or(|key| key != "dependencies" && key != "channels");
        let written = if is_free_text { keys.concat() } else { keys.concat() + text.trim_end() };
        if let Some(cause) = pasted_mark(&written) {
            draft.refuse(place, cause);
            continue;
        }
        match Vec::from_iter(keys.iter().map(String::as_str))[..] {
            ["variables", name] => draft.set_variable(place, name, text.clone()),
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
            ["dependencies", "pip"] => {
                requirements::add_line(place, text, draft, Inclusion::default())
            }
            ["dependencies", key] if key.starts_with("sel(") => {
                add_package(place, text, key[4..].strip_suffix(')'), draft)
            }
            ["pip-repositories"] => add_index(place, text, draft),
            ["platforms"] => draft.hints.systems.extend(system_of(text)),
            // conda passes over a key that it does not know.
            [key, ..] if key != "dependencies" && has_dependencies => draft.note(
                SourceLine(path, 0),
                format!("`{key}` is left out, as it is no part of an environment file"),
            ),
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
        has_dependencies || !draft.faults.is_empty(),
        "{} lists no dependencies; check that it is the right file",
        path.display()
    );
    Ok(())
}

/// Each line is `name=version=build`, and pip's packages have the build `pypi_0`.
pub fn read_export(path: &Path, draft: &mut Draft) -> Result<()> {
    let text = read_commented_text(path, before_hash_signs)?;
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        let place = SourceLine(path, number);
        match line.strip_suffix("=pypi_0") {
            _ if line.is_empty() || line.starts_with('#') => {}
            Some(pin) => {
                requirements::add_requirement(place, &pin.replacen('=', "==", 1), None, draft)
            }
            None => add_spec(place, line, None, draft),
        }
    }
    Ok(())
}

/// A specification's package, and all that conda reads in it but its channel.
pub fn parsed(text: &str) -> Option<(String, MatchSpec)> {
    let spec = parse_conda_spec(split_channel(text).1).ok()?;
    Some((spec.name.to_string(), spec))
}

fn add_channel(channel: String, draft: &mut Draft) {
    draft.channels.insert(channel_name(&channel));
}

fn add_package(place: SourceLine, text: &str, selector: Option<&str>, draft: &mut Draft) {
    let system = match selector.map(str::trim) {
        None | Some("not osx" | "x86_64" | "x86") => None,
        Some("linux" | "linux64" | "unix" | "not win") => Some(Os::Linux),
        Some("win" | "win64" | "not linux" | "not unix") => Some(Os::Windows),
        Some("osx" | "arm64" | "aarch64" | "ppc64le") => {
            return draft.note(place, "this is for another kind of machine, and is left out");
        }
        Some(other) => {
            return draft
                .refuse(place, format!("the selector `{other}` is not known; use linux or win"));
        }
    };
    add_spec(place, text, system, draft);
}

/// With no `system`, it is for both.
pub fn add_spec(place: SourceLine, text: &str, system: Option<Os>, draft: &mut Draft) {
    if text.contains("://") && !text.contains("::") {
        if let Some(LockedConda { channel, subdir, spec, .. }) = LockedConda::at(place, text, draft)
        {
            draft
                .packages_for(system_of(&subdir).or(system))
                .conda
                .add(place, format!("{channel}::{spec}"));
            draft.channels_of_packages.insert(channel);
        }
        return;
    }
    let checked = match CondaSpec::try_from(text.to_owned()) {
        Ok(CondaSpec(checked)) => checked,
        Err(error) => return draft.refuse(place, error),
    };
    let (channel, mut spec) = split_channel(&checked);
    let Some((name, parts)) = parsed(spec) else { return };
    let name = name.as_str();
    if system.is_none() && SYSTEM_PACKAGES.split(' ').any(|system| system == name) {
        return draft
            .note(place, format!("{name} is left out, as the solver adds it where it is needed"));
    }
    let in_brackets = parts.channel.as_ref().map(|channel| channel.base_url.as_str());
    let channel = ["/linux-64", "/win-64", "/noarch"]
        .iter()
        .fold(channel.or(in_brackets).unwrap_or_default(), |channel, subdir| {
            channel.trim_end_matches(subdir)
        });
    let channel = draft.address(place, channel).map(|channel| channel_name(&channel));
    let channel =
        channel.filter(|channel| !["", "defaults", "pkgs/main"].contains(&channel.as_str()));
    let versions = parts.version.as_ref().map(ToString::to_string).unwrap_or_default();
    let version =
        versions.trim_start_matches(['=', '>', '~']).split(',').next().unwrap_or_default();
    let build = &parts.build.as_ref().map(ToString::to_string).unwrap_or_default();
    match name {
        "cudatoolkit" | "pytorch-cuda" | "cuda-version" | "cuda-toolkit" | "cuda" => {
            draft.call_for(place, version);
            draft.call_for_conda_package(place, "cuda-toolkit");
        }
        "cpuonly" | "pytorch-cpu" => draft.call_for(place, "cpu"),
        "pytorch" | "pytorch-gpu" => {
            draft.call_for_pytorch(place, &versions);
            draft.call_for_build(place, build);
        }
        // Only a main package's CPU build speaks for the whole app.
        _ if build.contains("cuda") || ["tensorflow", "jaxlib"].contains(&name) => {
            draft.call_for_build(place, build);
            draft.call_for_conda_package(place, name);
        }
        _ => draft.call_for_conda_package(place, name),
    }
    // A build that names a variant, such as `mkl`, has no number at its end.
    if matches!(parts.build, Some(StringMatcher::Exact(_)))
        && build.ends_with(|c: char| c.is_ascii_digit())
        && let Some(rest) = spec.strip_suffix(build)
    {
        draft
            .note(place, format!("the build `{build}` is left out, as it is for one system alone"));
        spec = rest.trim_end_matches(['=', ' ']);
    }
    let line = channel.as_ref().map_or(spec.to_owned(), |channel| format!("{channel}::{spec}"));
    draft.packages_for(system).conda.add(place, line);
    draft.channels_of_packages.extend(channel);
}
