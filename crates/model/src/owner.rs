//! The package that a file belongs to.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Where a package comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// A conda channel.
    Conda,
    /// A wheel index.
    Pypi,
    /// Files that belong to no package.
    Files,
    /// A set of data, by its name in the recipe. Its version is a fingerprint of its files.
    Data,
    /// A model on the Hugging Face hub, by its id. Its version is a commit.
    Hub,
}

/// The package that a file belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// Where it comes from.
    pub source: Source,
    /// As the package states it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub license: Option<String>,
}

impl Owner {
    /// A package whose licence is not known yet.
    pub fn new(source: Source, name: &str, version: &str) -> Self {
        let name = name.to_owned();
        let version = version.to_owned();
        Self { name, version, source, license: None }
    }

    /// Whether it is a set of data, and no package.
    pub fn is_data(&self) -> bool {
        matches!(self.source, Source::Data | Source::Hub)
    }

    /// Whether a recipe means this package by `name`, `conda:name` or `pypi:name`.
    pub fn answers_to(&self, text: &str) -> bool {
        let (source, name) = match text.split_once(':') {
            Some(("conda", name)) => (Source::Conda, name),
            Some(("pypi", name)) => (Source::Pypi, name),
            _ => (self.source, text),
        };
        source == self.source && normalise_name(name) == normalise_name(&self.name)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.source {
            Source::Conda => write!(f, "{} {} (conda)", self.name, self.version),
            Source::Pypi => write!(f, "{} {} (pypi)", self.name, self.version),
            Source::Data | Source::Hub => write!(f, "{} {:.12} (data)", self.name, self.version),
            Source::Files => f.write_str(&self.name),
        }
    }
}

/// The spelling under which Python's tools compare names.
pub fn normalise_name(name: &str) -> String {
    let parts = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}
