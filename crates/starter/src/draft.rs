//! What the sources come to, before it is written as a recipe.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use boincpack_recipe::{Variable, parse_conda_spec, split_channel};
use boincpack_support::secrets::credentials_in;
use boincpack_target::Os;
use indexmap::{IndexMap, IndexSet};
use rattler_conda_types::MatchSpec;

use crate::provenance::{Indexes, LockedFiles};
use crate::python_choice::PythonChoice;

/// The place of a line that no file gave.
pub const OUR_CHOICE: &str = "init's own choice";

#[derive(Default)]
pub struct Draft {
    /// The recipe's, in full.
    pub folder: PathBuf,
    pub channels: IndexSet<String>,
    /// Channels that only a package names. They come last, so that they supply little else.
    pub channels_of_packages: IndexSet<String>,
    /// By the system that they are for, or by `None` for both.
    pub packages: BTreeMap<Option<Os>, Packages>,
    pub constraints: Lines,
    pub overrides: Lines,
    /// What a project asks for, where the recipe has its lock's versions instead.
    pub project_ranges: Lines,
    pub takes_prereleases: bool,
    pub indexes: Indexes,
    /// The folders that requirements name, whose own indexes are still to be added.
    pub own_projects: Vec<PathBuf>,
    /// Locked packages of which only the files' addresses are known.
    pub locked_files: Vec<LockedFiles>,
    /// Notes on pins such as `+cu113`, which are due if there is no index.
    pub local_builds: Vec<String>,
    pub archive: Option<String>,
    pub variables: BTreeMap<String, String>,
    pub jobs: Vec<DraftJob>,
    pub hints: Hints,
    pub python: PythonChoice,
    /// Each file that has been read, and as what.
    pub files_read: HashSet<(PathBuf, &'static str)>,
    pub notes: IndexSet<String>,
    pub faults: IndexSet<String>,
}

#[derive(Default)]
pub struct Packages {
    pub conda: Lines,
    pub pypi: Lines,
    pub build: BTreeSet<String>,
    pub index_for: BTreeMap<String, String>,
}

/// What the packages say of the platforms that they need.
#[derive(Default)]
pub struct Hints {
    /// The systems that the project is for. If it names none, both.
    pub systems: BTreeSet<Os>,
    /// The tag of the platforms that a line calls for outright.
    pub toolkit: Option<&'static str>,
    /// The note on a line that asks for a card and no version of CUDA. It counts if no other says more.
    pub any_card: Option<String>,
    /// The note on a line that asks for OpenCL.
    pub opencl: Option<String>,
    /// Whether a line asks for PyTorch 1.
    pub has_old_pytorch: bool,
    /// The note on a line that Windows cannot serve.
    pub not_on_windows: Option<String>,
    /// Lines that none of our platforms can serve.
    pub unserved: Vec<String>,
}

/// A specification's package, and all that conda reads in it but its channel.
pub fn parsed_conda_spec(text: &str) -> Option<(String, MatchSpec)> {
    let spec = parse_conda_spec(split_channel(text).1).ok()?;
    Some((spec.name.to_string(), spec))
}

/// A list for the recipe, with the place that first gave each line.
#[derive(Default)]
pub struct Lines(pub IndexMap<String, String>);

impl Lines {
    pub fn add(&mut self, place: impl fmt::Display, line: impl Into<String>) {
        self.0.entry(line.into()).or_insert_with(|| place.to_string());
    }

    pub fn texts(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }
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
    pub fn note(&mut self, place: impl fmt::Display, text: impl fmt::Display) {
        self.notes.insert(format!("{place}: {text}"));
    }

    pub fn refuse(&mut self, place: impl fmt::Display, text: impl fmt::Display) {
        self.faults.insert(format!("{place}: {text}"));
    }

    pub fn packages_for(&mut self, system: Option<Os>) -> &mut Packages {
        self.packages.entry(system).or_default()
    }

    /// The lines of one kind that count on `system`, each with its place.
    pub fn lines_on(
        &self,
        system: Os,
        kind: fn(&Packages) -> &Lines,
    ) -> impl Iterator<Item = (&String, &String)> {
        let tables = [None, Some(system)].into_iter().filter_map(|key| self.packages.get(&key));
        tables.flat_map(move |packages| &kind(packages).0)
    }

    pub fn set_variable(&mut self, place: SourceLine, name: &str, value: String) {
        if self.takes_variable(place, name)
            && self
                .variables
                .insert(name.to_owned(), value.clone())
                .is_some_and(|other| other != value)
        {
            self.refuse(place, format!("{name} is set twice, to different values; keep one"));
        }
    }

    /// Whether the project in the recipe's own folder is one of the packages.
    pub fn ships_own_folder(&self) -> bool {
        let mut all = self.packages.values().flat_map(|packages| packages.pypi.texts());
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
        let is_secret = !credentials_in(text).is_empty();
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
