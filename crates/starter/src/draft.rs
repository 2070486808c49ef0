//! What the sources come to, before it is written as a recipe.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use boincpack_recipe::Variable;
use boincpack_target::Os;

use crate::python_version::PythonChoice;
use crate::toolkit::Hints;

#[derive(Default)]
pub struct Draft {
    /// The recipe's, in full.
    pub folder: PathBuf,
    pub channels: Vec<String>,
    /// By the system that they are for, or by `None` for both.
    pub packages: BTreeMap<Option<Os>, Packages>,
    pub constraints: Vec<String>,
    pub overrides: Vec<String>,
    pub takes_prereleases: bool,
    pub indexes: Vec<String>,
    pub find_links: Vec<String>,
    /// Notes on pins such as `+cu113`, which are due if there is no index.
    pub local_builds: Vec<String>,
    pub archive: Option<String>,
    pub variables: BTreeMap<String, String>,
    pub jobs: Vec<DraftJob>,
    pub hints: Hints,
    pub python: PythonChoice,
    pub notes: Vec<String>,
    pub faults: Vec<String>,
}

#[derive(Default)]
pub struct Packages {
    pub conda: Vec<String>,
    pub pypi: Vec<String>,
    pub build: BTreeSet<String>,
}

/// The tasks of one `job.xml`.
pub struct DraftJob {
    pub system: Os,
    pub tasks: Vec<DraftTask>,
}

#[derive(Clone, Default)]
pub struct DraftTask {
    pub run: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub weight: f64,
    /// Its other keys in a recipe, whose values are all text.
    pub settings: BTreeMap<&'static str, String>,
}

/// Adds an item to a list that lacks it.
pub fn add_once(list: &mut Vec<String>, item: String) {
    if !list.contains(&item) {
        list.push(item);
    }
}

/// A file and a line in it, or 0 where the line is not known.
#[derive(Clone, Copy)]
pub struct SourceLine<'a>(pub &'a Path, pub usize);

impl fmt::Display for SourceLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.1 {
            0 => write!(f, "{}", self.0.display()),
            line => write!(f, "{}, line {line}", self.0.display()),
        }
    }
}

impl Draft {
    pub fn note(&mut self, place: SourceLine, text: impl fmt::Display) {
        add_once(&mut self.notes, format!("{place}: {text}"));
    }

    pub fn refuse(&mut self, place: SourceLine, text: impl fmt::Display) {
        add_once(&mut self.faults, format!("{place}: {text}"));
    }

    pub fn packages_for(&mut self, system: Option<Os>) -> &mut Packages {
        self.packages.entry(system).or_default()
    }

    /// Whether the project in the recipe's own folder is one of the packages.
    pub fn ships_own_folder(&self) -> bool {
        let mut all = self.packages.values().flat_map(|packages| &packages.pypi);
        all.any(|line| line.split(['[', ';']).next().is_some_and(|place| place.trim() == "."))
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
        let is_secret = holds_secret(text);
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

    /// A path that a source gives from its own folder, in the form that a requirement has.
    pub fn package_path(&self, place: SourceLine, written: &str) -> Result<String> {
        let folder = place.0.parent().unwrap_or(Path::new(""));
        let path =
            self.path_from_recipe(&Path::new(".").join(folder).join(written.replace('\\', "/")))?;
        Ok(match path.trim_end_matches('/') {
            "" => ".".to_owned(),
            path if path.starts_with("..") || Path::new(path).is_absolute() => path.to_owned(),
            path => format!("./{path}"),
        })
    }
}

/// Whether a URL spells out a password or token, where it might name a variable.
fn holds_secret(text: &str) -> bool {
    let Some((scheme, rest)) = text.split_once("://") else {
        return false;
    };
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let user =
        path.split('/').next().and_then(|server| server.rsplit_once('@')).map(|(user, _)| user);
    // Over SSH a name alone is no secret, and elsewhere it may be a token.
    let password = user.and_then(|user| {
        user.split_once(':')
            .map(|(_, password)| password)
            .or((!scheme.ends_with("ssh")).then_some(user))
    });
    let token = path.split('/').skip_while(|part| *part != "t").nth(1);
    let is_for_access = |pair: &&str| {
        let key = pair.split('=').next().unwrap_or_default().to_lowercase();
        ["token", "key", "sig", "auth", "pass", "secret"].iter().any(|word| key.contains(word))
    };
    password
        .into_iter()
        .chain(token)
        .chain(query.split('&').filter(is_for_access))
        .any(|part| !part.contains("${"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_spelt_out_is_a_secret() {
        let secret = [
            "https://a:b@x.example/c@${REV}",
            "https://token@x.example",
            "https://x.example/t/a/b",
            "https://x.example/a?private_token=b",
        ];
        let open = [
            "https://a:${B}@x.example",
            "git+ssh://alice@x.example/a",
            "https://x.example/a.zip?sha=v1",
            "https://x.example/t/${A}/b",
        ];
        assert_eq!((secret.map(holds_secret), open.map(holds_secret)), ([true; 4], [false; 4]));
    }
}
