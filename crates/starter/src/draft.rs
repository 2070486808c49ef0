//! What the sources come to, before it is written as a recipe.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;

#[derive(Default)]
pub struct Draft {
    /// The recipe's, in full.
    pub folder: PathBuf,
    pub channels: Vec<String>,
    /// By the system that they are for, or by "" for both.
    pub conda: BTreeMap<&'static str, Vec<String>>,
    pub pypi: Vec<String>,
    pub indexes: Vec<String>,
    pub archive: Option<String>,
    pub variables: BTreeMap<String, String>,
    pub tasks: Vec<Task>,
    /// The tag of the platforms that the packages call for.
    pub toolkit: Option<&'static str>,
    pub notes: Vec<String>,
    pub faults: Vec<String>,
}

#[derive(Default)]
pub struct Task {
    pub run: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub weight: f64,
    pub fraction_done: Option<String>,
    pub checkpoint: Option<String>,
    pub time_limit: Option<f64>,
}

/// A file and a line in it.
#[derive(Clone, Copy)]
pub struct Place<'a>(pub &'a Path, pub usize);

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.0.display(), self.1)
    }
}

impl Draft {
    pub fn note(&mut self, place: Place, text: impl fmt::Display) {
        self.notes.push(format!("{place}: {text}"));
    }

    pub fn refuse(&mut self, place: Place, text: impl fmt::Display) {
        self.faults.push(format!("{place}: {text}"));
    }

    /// `version` is the CUDA version that a line asks for, or `cpu`.
    pub fn call_for(&mut self, place: Place, version: &str) {
        let mut numbers = version.split('.').map(|part| part.parse::<u32>().ok());
        let toolkit =
            match (numbers.next().flatten(), numbers.next().flatten()) {
                _ if version == "cpu" => "cpu",
                (Some(..=10), _) => "cuda102",
                (Some(11), Some(..=3)) => "cuda113",
                (Some(11), _) | (Some(12), None | Some(..=8)) => "cuda12",
                (Some(_), _) => return self.note(
                    place,
                    format!(
                        "no platform of ours has a driver for CUDA {version}; write a platform file"
                    ),
                ),
                (None, _) => return,
            };
        match self.toolkit.replace(toolkit) {
            None => self.note(place, format!("this calls for the {toolkit} platforms")),
            Some(other) if other != toolkit => {
                self.toolkit = Some(if other == "cpu" { toolkit } else { other });
                self.note(place, format!("this is for {toolkit}, and an earlier line for {other}; check [app] platforms"));
            }
            Some(_) => {}
        }
    }

    /// `text` starts with a version as builds write it: `113`, `11.3` or `12x`.
    pub fn call_for_digits(&mut self, place: Place, text: &str) {
        let digits: String = text
            .chars()
            .take_while(|c| c.is_ascii_digit() || *c == '.')
            .filter(|c| *c != '.')
            .collect();
        if let Some((major, minor)) =
            digits.split_at_checked(if digits.starts_with('9') { 1 } else { 2 })
        {
            self.call_for(place, &format!("{major}.{minor}"));
        }
    }

    pub fn platforms(&self) -> Vec<String> {
        let toolkits = self.toolkit.map_or(vec!["cuda102", "cuda113"], |toolkit| vec![toolkit]);
        ["linux", "windows"]
            .iter()
            .flat_map(|os| toolkits.iter().map(move |toolkit| format!("{os}-{toolkit}")))
            .collect()
    }

    /// An address for the recipe, unless it holds a secret.
    pub fn address(&mut self, place: Place, text: &str) -> Option<String> {
        let is_secret =
            boincpack_support::text::without_credentials(text) != text && !text.contains("${");
        if is_secret {
            self.refuse(place, "this address holds credentials, and recipes are committed; write ${NAME} in their place");
        }
        (!is_secret).then(|| text.to_owned())
    }

    pub fn path_from_recipe(&self, path: &Path) -> Result<String> {
        let path = std::path::absolute(path)?;
        let shared = self
            .folder
            .ancestors()
            .enumerate()
            .find_map(|(steps, start)| Some((steps, path.strip_prefix(start).ok()?)));
        let (steps, rest) = shared.unwrap_or((0, &path));
        Ok(format!("{}{}", "../".repeat(steps), rest.display()).replace('\\', "/"))
    }
}
