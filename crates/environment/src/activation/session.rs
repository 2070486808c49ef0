//! What a shell would know after running activation scripts, as far as that can be told.

use std::collections::{BTreeMap, BTreeSet};

use boincpack_target::Os;

use super::conditions::Truth;

/// Stands for the install folder while scripts are read. No script can spell it.
pub const PREFIX: char = '\0';
/// A task has these, with values that are known only on its host.
const SET_ON_HOSTS: &str = "HOME PWD TMPDIR TEMP TMP USER USERNAME USERPROFILE APPDATA LOCALAPPDATA \
    SYSTEMROOT WINDIR PROGRAMFILES PROGRAMDATA CD";
/// A task may have a variable whose name holds one of these, from its host or the launcher. A
/// script may add to it, but we cannot tell how a test of it comes out.
const MAY_BE_SET_ON_HOSTS: &str = "LANG LC_ PROXY _THREADS CUDA_ NVIDIA_ PYTHON _CACHE_DIR PROCESSOR BOINCPACK_ \
    LD_LIBRARY_PATH OSTYPE _VERSION";
/// How many other scripts one may bring in.
const MOST_INCLUDED: usize = 32;

/// Goes through a script, which runs if the last argument holds.
pub type ScriptReader = fn(&str, &mut Session, Truth);

/// The environment's files, by their paths within it.
pub trait InstalledFiles {
    fn has(&self, path: &str) -> bool;
    /// Unknown for a link.
    fn is_folder(&self, path: &str) -> Truth;
    /// With [`PREFIX`] for the install folder.
    fn script(&self, path: &str) -> Option<String>;
}

/// Values hold `$ENV` for the install folder.
#[derive(Default)]
pub struct Activation {
    pub variables: BTreeMap<String, String>,
    /// Scripts, and the variable in each that depends on running it.
    pub not_honoured: Vec<(String, String)>,
}

/// A value as a script spells it, with its variables filled in.
#[derive(Clone, Default)]
pub struct ShellValue {
    pub text: String,
    /// Whether only running the script would give it.
    pub needs_shell: bool,
    /// Whether it names a variable that a task starts without, as in `lib:$OLD`.
    pub has_gap: bool,
    /// Whether a host may fill that gap.
    pub varies: bool,
}

impl ShellValue {
    /// Whether it is this text on every host.
    pub fn is_certain(&self) -> bool {
        !self.needs_shell && !self.varies
    }

    pub fn append(&mut self, more: Self) {
        self.text += &more.text;
        self.needs_shell |= more.needs_shell;
        self.has_gap |= more.has_gap;
        self.varies |= more.varies;
    }
}

/// What one shell would know after running the scripts in turn.
pub struct Session<'a> {
    files: &'a dyn InstalledFiles,
    included: usize,
    /// The variables that the current script has set under a condition that we cannot judge.
    set_by_a_branch: BTreeSet<String>,
    list_separator: char,
    known: BTreeMap<String, ShellValue>,
    exported: BTreeMap<String, String>,
    /// What the current script sets and we cannot, and the same for those before it.
    pub skipped: Vec<String>,
    not_honoured: Vec<(String, String)>,
}

impl<'a> Session<'a> {
    /// A value longer than this is no setting, and doubling one again and again would fill memory.
    const LONGEST_VALUE: usize = 100_000;

    pub fn new(files: &'a dyn InstalledFiles, os: Os) -> Self {
        let (known, exported) = Default::default();
        let list_separator = match os {
            Os::Linux => ':',
            Os::Windows => ';',
        };
        Self {
            files,
            included: 0,
            set_by_a_branch: BTreeSet::new(),
            list_separator,
            known,
            exported,
            skipped: Vec::new(),
            not_honoured: Vec::new(),
        }
    }

    /// Has `reader` go through the script named `file`, and notes what it could not follow.
    pub fn read_script(&mut self, file: &str, script: &str, reader: ScriptReader) {
        self.included = 0;
        reader(&with_plain_lines(script), self, Truth::Yes);
        let mut skipped = std::mem::take(&mut self.skipped);
        // One branch of a condition may have set what another could not.
        let set_by_a_branch = std::mem::take(&mut self.set_by_a_branch);
        skipped.retain(|name| !is_bookkeeping(name) && !set_by_a_branch.contains(name));
        let mut named = BTreeSet::new();
        skipped.retain(|name| named.insert(name.clone()));
        self.not_honoured.extend(skipped.into_iter().map(|name| (file.to_owned(), name)));
    }

    /// Follows a line that runs the script at `path`, if the environment has that.
    pub fn include(&mut self, command: &str, path: &ShellValue, runs: Truth, reader: ScriptReader) {
        self.included += 1;
        let is_followed = path.is_certain() && self.included <= MOST_INCLUDED;
        match within_environment(&path.text)
            .filter(|_| is_followed)
            .and_then(|path| self.files.script(&path))
        {
            Some(script) => reader(&with_plain_lines(&script), self, runs),
            None => self.skip_other_script(command),
        }
    }

    /// Whether there is a file or folder at `path`. Only a host knows of those outside the environment.
    pub fn exists(&self, path: &ShellValue) -> Truth {
        let inside = within_environment(&path.text).filter(|_| path.is_certain());
        inside.map_or(Truth::Unknown, |path| self.files.has(&path).into())
    }

    pub fn is_folder(&self, path: &ShellValue) -> Truth {
        let inside = within_environment(&path.text).filter(|_| path.is_certain());
        inside.map_or(Truth::Unknown, |path| self.files.is_folder(&path))
    }

    pub fn finish(mut self) -> Activation {
        self.exported.retain(|name, _| {
            !name.trim_start_matches('_').starts_with("CONDA") || !name.starts_with('_')
        });
        Activation { variables: self.exported, not_honoured: self.not_honoured }
    }

    /// Tasks start from a clean environment, so a variable that no script has set is empty.
    pub fn value_of(&self, name: &str) -> ShellValue {
        let plain = |text: String| ShellValue { text, ..ShellValue::default() };
        match (name, self.known.get(name)) {
            ("CONDA_PREFIX", _) | ("PREFIX", None) => plain(PREFIX.into()),
            ("LIBRARY_PREFIX", None) => plain(format!("{PREFIX}/Library")),
            (_, Some(known)) => known.clone(),
            _ if SET_ON_HOSTS.split_whitespace().any(|set| set.eq_ignore_ascii_case(name)) => {
                ShellValue { needs_shell: true, ..ShellValue::default() }
            }
            _ => {
                let is_usual =
                    ["PATH", "OS", "TZ"].iter().any(|usual| usual.eq_ignore_ascii_case(name));
                let varies = is_usual
                    || MAY_BE_SET_ON_HOSTS.split_whitespace().any(|part| name.contains(part));
                ShellValue { has_gap: true, varies, ..ShellValue::default() }
            }
        }
    }

    /// An assignment inside a condition that we cannot judge counts if it names a file that the environment has, which
    /// is what nearly all such conditions test.
    pub fn assign(
        &mut self,
        name: &str,
        mut value: ShellValue,
        is_exported: bool,
        is_conditional: bool,
    ) {
        if value.has_gap {
            value.text = value.text.trim_matches(self.list_separator).to_owned();
        }
        value.needs_shell |= value.text.len() > Self::LONGEST_VALUE;
        let is_exported = is_exported || self.exported.contains_key(name);
        let is_nothing =
            value.text.is_empty() && !value.needs_shell && (value.has_gap || is_conditional);
        let is_taken = !value.needs_shell && (!is_conditional || self.names_a_file(&value.text));
        match for_the_launcher(&value.text).filter(|_| is_taken) {
            _ if !is_exported || is_nothing || name == "CONDA_PREFIX" => {}
            Some(text) => drop(self.exported.insert(name.to_owned(), text)),
            None => self.skipped.push(name.to_owned()),
        }
        let keeps_old_value = is_nothing || is_conditional && self.set_by_a_branch.contains(name);
        if is_taken {
            match is_conditional {
                true => self.set_by_a_branch.insert(name.to_owned()),
                false => self.set_by_a_branch.remove(name),
            };
            self.known.insert(name.to_owned(), value);
        } else if !keeps_old_value {
            self.known
                .insert(name.to_owned(), ShellValue { needs_shell: true, ..ShellValue::default() });
        }
    }

    pub fn unset(&mut self, name: &str, is_conditional: bool) {
        if !is_conditional {
            self.known.remove(name);
            self.exported.remove(name);
        } else if self.exported.contains_key(name) {
            self.skipped.push(format!("whether {name} is unset"));
        }
    }

    /// Notes a line that runs another script.
    pub fn skip_other_script(&mut self, command: &str) {
        self.skipped.push(format!("what `{command}` brings in"));
    }

    fn names_a_file(&self, text: &str) -> bool {
        let path = text.trim_start_matches("file://").trim_start_matches('/');
        within_environment(path).is_some_and(|path| !path.is_empty() && self.files.has(&path))
    }
}

/// `None` for a path elsewhere, or one that holds a pattern or a step up.
fn within_environment(path: &str) -> Option<String> {
    let path = path.strip_prefix(PREFIX)?.replace('\\', "/");
    let is_plain = (path.is_empty() || path.starts_with('/'))
        && !path.contains(['*', '?'])
        && !path.contains("..");
    is_plain.then(|| path.trim_matches('/').to_owned())
}

fn with_plain_lines(script: &str) -> String {
    script.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// Spells the install folder as `$ENV`. `None` if the launcher would then read the value wrongly.
fn for_the_launcher(text: &str) -> Option<String> {
    let is_taken_for_a_folder = |name: &&str| {
        text.contains(&format!("${{{name}}}")) || {
            let mut uses = text.split('$').skip(1).filter_map(|after| after.strip_prefix(*name));
            uses.any(|rest| !rest.starts_with(is_name_character))
        }
    };
    let runs_on = text.split(PREFIX).skip(1).any(|after| after.starts_with(is_name_character));
    let is_clear = !runs_on && !["ENV", "APP", "SLOT"].iter().any(is_taken_for_a_folder);
    is_clear.then(|| text.replace(PREFIX, "$ENV"))
}

/// Scripts save old values under such names, to restore them on `conda deactivate`.
fn is_bookkeeping(name: &str) -> bool {
    name.starts_with('_')
        || name.starts_with("CONDA")
        || name.contains("BACKUP")
        || name.ends_with("_CONDA_SET")
}

pub fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub fn is_name(text: &str) -> bool {
    text.chars().all(is_name_character) && text.starts_with(|c: char| !c.is_ascii_digit())
}
