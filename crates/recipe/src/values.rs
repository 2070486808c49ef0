//! The kinds of value in a recipe, each checked as it is read so that its error has a line.

use std::fmt;
use std::str::FromStr;

use anyhow::Context;
use boincpack_pack::TreePath;
use boincpack_support::units;
use rattler_conda_types::{MatchSpec, ParseStrictness};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::DirectRequirement;
use crate::toml_file::Quoted;

/// Declares a string type that `$check` admits and normalises.
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $check:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(pub String);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                let check: fn(&str) -> Result<String, String> = $check;
                boincpack_support::text::check_expression_size(&text)?;
                check(text.trim()).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

checked_text!(
    /// A name that BOINC can put in SQL, XML and a command line.
    Name,
    |name| boincpack_boinc::check_name(name, 100).map(|()| name.to_owned())
);

checked_text!(
    /// A path beside the recipe, with `/` between its parts.
    Inside,
    |path| {
        let path = path.replace('\\', "/");
        let path = path.trim_start_matches("./").trim_end_matches('/');
        if path.contains('*') {
            return Err(format!("`{path}` is a pattern; name a file, or a folder for all within it"));
        }
        TreePath::new(path)?.check_for_windows()?;
        Ok(path.to_owned())
    }
);

checked_text!(
    /// A path from the recipe's folder, which may lead out of it.
    Place,
    |path| match path.contains(char::is_control) {
        true => Err(format!("`{}` is not a path", path.escape_debug())),
        false => Ok(path.replace('\\', "/")),
    }
);

checked_text!(
    /// A file in the task's working directory.
    SlotFile,
    |name| {
        let Inside(name) = Inside::try_from(name.to_owned())?;
        if boincpack_boinc::slot::is_reserved(&name) {
            return Err(format!("BOINC or the launcher uses `{name}`; choose another name"));
        }
        if !name.is_ascii() || name.contains('%') || name.contains("..") {
            return Err(format!("BOINC cannot use `{name}`; keep to ASCII, with no `%` or `..`"));
        }
        Ok(name)
    }
);

checked_text!(
    /// A file or folder in the task's working directory, or a pattern with `*`, `**` or `?`.
    SlotPattern,
    |pattern| {
        let pattern = pattern.replace('\\', "/");
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        if pattern.contains(['[', '{']) {
            return Err(format!("`{pattern}` has brackets; use `*`, `**` and `?`, or list each name"));
        }
        match pattern.split('/').any(|part| ["", ".", ".."].contains(&part)) {
            true => Err(format!("`{pattern}` is not a path within the slot; write one like results/*.csv")),
            false => Ok(pattern.to_owned()),
        }
    }
);

checked_text!(
    /// A pattern for paths in the environment.
    Pattern,
    |pattern| {
        let pattern = pattern.replace('\\', "/");
        let pattern = pattern.trim_start_matches("./").trim_matches('/');
        globset::Glob::new(pattern).map_err(|error| error.to_string())?;
        Ok(pattern.to_owned())
    }
);

checked_text!(
    /// A conda match specification, such as `python=3.9`.
    CondaSpec,
    |spec| parse_conda_spec(split_channel(spec).1).map(|_| spec.to_owned()).map_err(|e| format!("{e:#}"))
);

checked_text!(
    /// A Python requirement, such as `numpy<2`, `./mylib` or `name @ git+URL@REV`.
    Requirement,
    |text| {
        let is_named = text.starts_with(|c: char| c.is_ascii_alphanumeric());
        let operator = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "-_. ".contains(c));
        if is_named && operator.starts_with('=') && !operator.starts_with("==") {
            let meant = text.replacen('=', "==", 1);
            return Err(format!("`{text}` is conda's way to pin; for a Python package, write `{meant}`"));
        }
        if text.contains('\n') || !is_named && DirectRequirement::parse(text)?.is_none() {
            return Err(format!(
                "`{text}` is not a package name with optional versions, nor a path or a URL"
            ));
        }
        if DirectRequirement::parse(text)?.is_none() {
            parse_requirement(text)?;
        }
        Ok(text.to_owned())
    }
);

checked_text!(
    /// The name of a Python package.
    PackageName,
    |name| match name.parse::<pep508_rs::PackageName>() {
        Ok(name) if !name.as_ref().is_empty() => Ok(name.to_string()),
        _ => Err(format!("`{name}` is not a package's name; its versions belong under `pypi`")),
    }
);

checked_text!(
    /// The name of a Python package, in which `*` stands for any text.
    PackagePattern,
    |pattern| {
        PackageName::try_from(pattern.replace('*', "x"))
            .map_err(|_| format!("`{pattern}` is not a package's name; write one like torch or lab-*"))?;
        let words = pattern.split(['-', '_', '.']).filter(|word| !word.is_empty());
        Ok(Vec::from_iter(words).join("-").to_lowercase())
    }
);

checked_text!(
    /// The name of an environment variable.
    Variable,
    |name| match !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        true => Ok(name.to_owned()),
        false => Err(format!("`{name}` is not a variable name; use letters, digits and `_`")),
    }
);

impl Requirement {
    /// Its parts, if it says where the package is instead of leaving that to the indexes.
    pub fn as_direct(&self) -> Option<DirectRequirement> {
        DirectRequirement::parse(&self.0).ok().flatten()
    }
}

impl PackagePattern {
    /// Whether it is one package's name.
    pub fn is_exact(&self) -> bool {
        !self.0.contains('*')
    }

    /// Whether it stands for the package with this normalised name.
    pub fn matches(&self, name: &str) -> bool {
        match self.is_exact() {
            true => self.0 == name,
            false => {
                globset::Glob::new(&self.0).is_ok_and(|glob| glob.compile_matcher().is_match(name))
            }
        }
    }
}

impl SlotFile {
    /// Whether the two are one file on some host, as Windows ignores case.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }

    /// The same name as a path.
    pub fn to_tree_path(&self) -> TreePath {
        TreePath::new(&self.0).expect("checked when it was read")
    }
}

/// A finite number above zero; 1 by default.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Positive(pub f64);

impl Default for Positive {
    fn default() -> Self {
        Self(1.0)
    }
}

impl TryFrom<f64> for Positive {
    type Error = String;

    fn try_from(number: f64) -> Result<Self, String> {
        match (1e-3..1e9).contains(&number) {
            true => Ok(Self(number)),
            false => Err(format!("{number} is out of range; use a number from 0.001 to 1e9")),
        }
    }
}

/// Declares a number that is written with a unit.
macro_rules! quantity {
    ($(#[$doc:meta])* $name:ident, $number:ty, $parse:path) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
        #[serde(from = "Quoted<Self>")]
        #[schemars(!from, with = "String")]
        pub struct $name(pub $number);

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $parse(text).map(Self)
            }
        }

        impl From<Quoted<Self>> for $name {
            fn from(quoted: Quoted<Self>) -> Self {
                quoted.0
            }
        }
    };
}

quantity!(
    /// A size with its unit, such as `4 GiB`.
    Bytes, u64, units::parse_size);
quantity!(
    /// A duration with its unit, such as `10 min`.
    Seconds, f64, units::parse_duration);

/// Reads a Python requirement that names no place, as pip itself would.
pub fn parse_requirement(text: &str) -> Result<pep508_rs::Requirement, String> {
    boincpack_support::text::check_expression_size(text)?;
    text.parse::<pep508_rs::Requirement>().map_err(|error| {
        format!("`{text}` is not a requirement ({}); write it like numpy==1.26.4", error.message)
    })
}

/// The channel that a conda match specification names before `::`, and the rest.
pub fn split_channel(spec: &str) -> (Option<&str>, &str) {
    spec.rsplit_once("::").map_or((None, spec), |(channel, rest)| (Some(channel.trim()), rest))
}

/// Reads a conda match specification as conda itself would.
pub fn parse_conda_spec(spec: &str) -> anyhow::Result<MatchSpec> {
    MatchSpec::from_str(spec, ParseStrictness::Lenient)
        .with_context(|| format!("`{spec}` is not a conda package with optional versions"))
}
