//! What the sources come to, before it is written as a recipe.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use boincpack_recipe::Variable;

use crate::toolkit::Hints;

#[derive(Default)]
pub struct Draft {
    /// The recipe's, in full.
    pub folder: PathBuf,
    pub channels: Vec<String>,
    /// By the system that they are for, or by "" for both.
    pub conda: BTreeMap<&'static str, Vec<String>>,
    pub pypi: Vec<String>,
    pub indexes: Vec<String>,
    /// Notes on pins such as `+cu113`, which are due if there is no index.
    pub local_builds: Vec<String>,
    pub archive: Option<String>,
    pub variables: BTreeMap<String, String>,
    pub tasks: Vec<DraftTask>,
    pub hints: Hints,
    /// The Python that a requirements file was compiled for.
    pub python: Option<String>,
    pub notes: Vec<String>,
    pub faults: Vec<String>,
}

#[derive(Default)]
pub struct DraftTask {
    pub run: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub weight: f64,
    pub fraction_done: Option<String>,
    pub checkpoint: Option<String>,
    pub time_limit: Option<f64>,
}

/// A file and a line in it.
#[derive(Clone, Copy)]
pub struct SourceLine<'a>(pub &'a Path, pub usize);

impl fmt::Display for SourceLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.0.display(), self.1)
    }
}

impl Draft {
    pub fn note(&mut self, place: SourceLine, text: impl fmt::Display) {
        self.notes.push(format!("{place}: {text}"));
    }

    pub fn refuse(&mut self, place: SourceLine, text: impl fmt::Display) {
        let fault = format!("{place}: {text}");
        if !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
    }

    /// Whether a task may set this variable. If not, a note says so.
    pub fn takes_variable(&mut self, place: SourceLine, name: &str) -> bool {
        const SET_BY_LAUNCHER: [&str; 8] = [
            "PATH",
            "HOME",
            "TMP",
            "TEMP",
            "TMPDIR",
            "CONDA_PREFIX",
            "PYTHONHOME",
            "CUDA_VISIBLE_DEVICES",
        ];
        let is_ours = SET_BY_LAUNCHER.contains(&name.to_uppercase().as_str());
        if let Err(error) = Variable::try_from(name.to_owned()) {
            self.refuse(place, error);
            return false;
        }
        if is_ours {
            self.note(place, format!("{name} is left out, as the launcher sets it"));
        }
        !is_ours
    }

    /// An address for the recipe, unless it holds a secret.
    pub fn address(&mut self, place: SourceLine, text: &str) -> Option<String> {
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
