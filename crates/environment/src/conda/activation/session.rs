//! What a shell would know after running activation scripts, as far as that can be told.

use std::collections::BTreeMap;

use boincpack_target::Os;

/// Stands for the install folder while scripts are read. No script can spell it.
pub const PREFIX: char = '\0';
/// A task has these, with values that are known only on its host.
const SET_ON_HOSTS: &str = "HOME PWD TMPDIR TEMP TMP USER USERNAME USERPROFILE APPDATA LOCALAPPDATA \
    SYSTEMROOT WINDIR PROGRAMFILES PROGRAMDATA CD";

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
}

impl ShellValue {
    pub fn append(&mut self, more: Self) {
        self.text += &more.text;
        self.needs_shell |= more.needs_shell;
        self.has_gap |= more.has_gap;
    }
}

/// What one shell would know after running the scripts in turn.
pub struct Session<'a> {
    exists: &'a dyn Fn(&str) -> bool,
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

    pub fn new(exists: &'a dyn Fn(&str) -> bool, os: Os) -> Self {
        let (known, exported) = Default::default();
        let list_separator = if os == Os::Windows { ';' } else { ':' };
        Self {
            exists,
            list_separator,
            known,
            exported,
            skipped: Vec::new(),
            not_honoured: Vec::new(),
        }
    }

    /// Has `reader` go through the script named `file`, and notes what it could not follow.
    pub fn read_script(&mut self, file: &str, script: &str, reader: fn(&str, &mut Session)) {
        let before = self.exported.clone();
        let script = script.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        reader(&script, self);
        let mut skipped = std::mem::take(&mut self.skipped);
        // One branch of a condition may have set what another could not.
        let is_set_by_a_branch = |name: &String| {
            self.exported.get(name) != before.get(name) && !self.value_of(name).needs_shell
        };
        skipped.retain(|name| !is_bookkeeping(name) && !is_set_by_a_branch(name));
        for name in skipped {
            let entry = (file.to_owned(), name);
            if !self.not_honoured.contains(&entry) {
                self.not_honoured.push(entry);
            }
        }
    }

    pub fn finish(self) -> Activation {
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
            _ => ShellValue { has_gap: true, ..ShellValue::default() },
        }
    }

    /// An assignment inside a condition counts if it names a file that the environment has, which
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
        let keeps_old_value = is_nothing || is_conditional && self.known.contains_key(name);
        if is_taken {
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
        let path = text.trim_start_matches("file://").trim_start_matches('/').replace('\\', "/");
        let inside = path.strip_prefix(PREFIX).and_then(|rest| rest.strip_prefix('/'));
        inside.is_some_and(|path| (self.exists)(path.trim_end_matches('/')))
    }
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
