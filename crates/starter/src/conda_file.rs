//! conda's `environment.yml`, written by hand or exported, and the output of `conda list --export`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use boincpack_recipe::{CondaSpec, split_channel};
use boincpack_support::decoding::{before_hash_signs, read_commented_text};
use boincpack_target::Os;
use rattler_conda_types::StringMatcher;
use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::{Location, Spanned, UserMessageFormatter};

use crate::conda_locks::{LockedConda, channel_name, system_of};
use crate::draft::{Draft, SourceLine, parsed_conda_spec};
use crate::indexes::add_index;
use crate::requirements::{self, Inclusion};

/// What an export lists for its own system or channel alone. The solver adds what each platform needs.
const SYSTEM_PACKAGES: &str = "_libgcc_mutex _openmp_mutex keyutils ld_impl_linux-64 libedit libgcc libgcc-ng libgfortran \
    libgfortran-ng libgfortran5 libgomp libnsl libstdcxx libstdcxx-ng libuuid libxcrypt ncurses numpy-base \
    readline \
    ucrt vc vc14_runtime vcomp14 vs2015_runtime wincertstore";

/// A value as it is written, so that 3.10 stays 3.10, with its line.
type Text = Spanned<String>;

#[derive(Deserialize)]
struct EnvironmentFile {
    channels: Option<Vec<Spanned<Option<String>>>>,
    dependencies: Option<Vec<Spanned<Dependency>>>,
    variables: Option<BTreeMap<String, Spanned<Option<String>>>>,
    platforms: Option<Vec<String>>,
    #[serde(rename = "pip-repositories")]
    pip_repositories: Option<Vec<Text>>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

enum Dependency {
    /// A conda package, with the selector of `sel(linux): name`.
    Conda(String, Option<String>),
    Pip(Vec<Text>),
}

/// By hand, as serde's own way of trying each variant loses the lines.
impl<'de> Deserialize<'de> for Dependency {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DependencyVisitor)
    }
}

struct DependencyVisitor;

impl<'de> Visitor<'de> for DependencyVisitor {
    type Value = Dependency;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a conda package or `pip:`")
    }

    fn visit_str<E>(self, spec: &str) -> Result<Dependency, E> {
        Ok(Dependency::Conda(spec.to_owned(), None))
    }

    fn visit_unit<E>(self) -> Result<Dependency, E> {
        Ok(Dependency::Conda(String::new(), None))
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Dependency, M::Error> {
        let key: String = map.next_key()?.unwrap_or_default();
        let dependency = match key.strip_prefix("sel(").and_then(|rest| rest.strip_suffix(')')) {
            Some(selector) => Dependency::Conda(map.next_value()?, Some(selector.to_owned())),
            None if key == "pip" => {
                Dependency::Pip(map.next_value::<Option<_>>()?.unwrap_or_default())
            }
            None => return Err(M::Error::unknown_field(&key, &["pip"])),
        };
        map.next_key::<String>()?
            .map_or(Ok(dependency), |more| Err(M::Error::unknown_field(&more, &[])))
    }
}

pub fn read(path: &Path, draft: &mut Draft) -> Result<()> {
    let without_comments = |text: &str| {
        let values = serde_saphyr::from_str::<serde_json::Value>(text);
        values.map_or_else(|_| before_hash_signs(text), |values| values.to_string())
    };
    let text = read_commented_text(path, without_comments)?;
    let options = serde_saphyr::options! { strict_booleans: true };
    let file: EnvironmentFile =
        serde_saphyr::from_str_with_options(&text, options).map_err(|error| {
            let cause = error.without_snippet().render_with_formatter(&UserMessageFormatter);
            anyhow!(
                "{} is no environment file ({cause}); check its indenting, quotes and aliases",
                path.display()
            )
        })?;
    if let Some(key) = file.others.keys().find(|key| !key.is_ascii()) {
        bail!("{}: {key:?} is no key of an environment file; type it anew", path.display());
    }
    let at = |location: Location| SourceLine(path, location.line() as usize);
    let lines = Vec::from_iter(text.lines());
    let selector_at = |SourceLine(_, line): SourceLine| {
        lines
            .get(line.checked_sub(1)?)?
            .split_once('#')?
            .1
            .trim()
            .strip_prefix('[')?
            .split(']')
            .next()
    };
    let dependencies = file.dependencies.with_context(|| {
        format!(
            "{} lists no dependencies; check that word's spelling, and that it is the right file",
            path.display()
        )
    })?;
    let channels = file.channels.unwrap_or_default();
    for Spanned { value, defined, .. } in &channels {
        let channel = match value.as_deref().unwrap_or_default() {
            "" | "nodefaults" => None,
            name if !name.is_ascii() && !name.contains('/') => {
                bail!("{}: {name:?} is no channel; type it anew", path.display())
            }
            "defaults" => {
                draft.note(at(*defined), "conda-forge takes the place of `defaults`, whose terms limit passing its packages on. If `lock` finds no package for a pin, loosen it");
                Some("conda-forge".to_owned())
            }
            other => draft.address(at(*defined), other),
        };
        draft.channels.extend(channel.as_deref().map(channel_name));
    }
    for Spanned { value, defined, .. } in dependencies {
        let place = at(defined);
        match value {
            Dependency::Conda(spec, _) if spec.is_empty() => {}
            Dependency::Conda(spec, selector) => {
                add_package(place, &spec, selector.as_deref().or(selector_at(place)), draft)
            }
            Dependency::Pip(wanted) if wanted.is_empty() => draft.refuse(
                place,
                "nothing stands under `pip:`; indent its packages further, or remove it",
            ),
            Dependency::Pip(wanted) => {
                for Text { value, defined, .. } in wanted {
                    match selector_at(at(defined)).or(selector_at(place)) {
                        Some(_) => draft.refuse(at(defined), "pip takes no selector; write a marker, as in ; sys_platform == 'linux'"),
                        None => requirements::add_line(at(defined), &value, draft, Inclusion::default()),
                    }
                }
            }
        }
    }
    for (name, Spanned { value, defined, .. }) in file.variables.unwrap_or_default() {
        draft.set_variable(at(defined), &name, value.unwrap_or_default());
    }
    for Text { value, defined, .. } in file.pip_repositories.unwrap_or_default() {
        add_index(at(defined), &value, draft);
    }
    draft
        .hints
        .systems
        .extend(file.platforms.iter().flatten().filter_map(|subdir| system_of(subdir)));
    // conda passes over a key that it does not know.
    for key in file.others.keys().filter(|key| !["name", "prefix"].contains(&key.as_str())) {
        draft.note(
            path.display(),
            format!("`{key}` is left out, as it is no part of an environment file"),
        );
    }
    // conda adds its own defaults too, and Python has to come from somewhere.
    let bars_defaults =
        |channel: &Spanned<Option<String>>| channel.value == Some("nodefaults".into());
    if !draft.channels.is_empty() && !channels.iter().any(bars_defaults) {
        draft.channels.insert("conda-forge".to_owned());
    }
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
    let Some((name, parts)) = parsed_conda_spec(spec) else { return };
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
