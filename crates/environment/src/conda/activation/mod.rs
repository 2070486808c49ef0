//! The variables that packages set on `conda activate`, read without running their scripts.

mod batch;
mod shell;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use boincpack_pack::Os;
use boincpack_pack::write::Input;

use crate::tree::Tree;

/// Stands for the install folder while scripts are read. No script can spell it.
const PREFIX: char = '\0';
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

pub fn read(tree: &Tree, os: Os) -> Result<Activation> {
    let script_extension = match os {
        Os::Linux => ".sh",
        Os::Windows => ".bat",
    };
    let exists = |path: &str| tree.has(path);
    let mut session = Session::new(&exists, os);
    let mut plain_values = BTreeMap::new();
    for (path, node) in &tree.nodes {
        let (Input::File(file), Some(folder)) = (&node.input, path.parent()) else {
            continue;
        };
        if folder == "etc/conda/activate.d" && path.as_str().ends_with(script_extension) {
            let mut script = String::from_utf8_lossy(&file.content.to_vec()?).into_owned();
            if let Some(relocations) = &file.relocations {
                script = script.replace(&relocations.placeholder, &PREFIX.to_string());
            }
            session.read_script(path.as_str(), &script, os);
        } else if folder == "etc/conda/env_vars.d" {
            let values: BTreeMap<String, String> = serde_json::from_slice(&file.content.to_vec()?)
                .with_context(|| format!("{path} is not a JSON object of strings; exclude it"))?;
            let placeholder = file.relocations.as_ref().map_or("$ENV", |r| &r.placeholder);
            plain_values
                .extend(values.into_iter().map(|(k, v)| (k, v.replace(placeholder, "$ENV"))));
        }
    }
    let mut activation = session.finish();
    activation.variables.extend(plain_values);
    Ok(activation)
}

/// A value as a script spells it, with its variables filled in.
#[derive(Clone, Default)]
struct Value {
    text: String,
    /// Whether only running the script would give it.
    needs_shell: bool,
    /// Whether it names a variable that a task starts without, as in `lib:$OLD`.
    has_gap: bool,
}

impl Value {
    fn append(&mut self, more: Self) {
        self.text += &more.text;
        self.needs_shell |= more.needs_shell;
        self.has_gap |= more.has_gap;
    }
}

/// What one shell would know after running the scripts in turn.
struct Session<'a> {
    exists: &'a dyn Fn(&str) -> bool,
    list_separator: char,
    known: BTreeMap<String, Value>,
    exported: BTreeMap<String, String>,
    /// What the current script sets and we cannot, and the same for those before it.
    skipped: Vec<String>,
    not_honoured: Vec<(String, String)>,
}

impl<'a> Session<'a> {
    /// A value longer than this is no setting, and doubling one again and again would fill memory.
    const LONGEST_VALUE: usize = 100_000;

    fn new(exists: &'a dyn Fn(&str) -> bool, os: Os) -> Self {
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

    fn read_script(&mut self, file: &str, script: &str, os: Os) {
        let before = self.exported.clone();
        let script = script.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        match os {
            Os::Linux => shell::read(&script, self),
            Os::Windows => batch::read(&script, self),
        }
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

    fn finish(self) -> Activation {
        Activation { variables: self.exported, not_honoured: self.not_honoured }
    }

    /// Tasks start from a clean environment, so a variable that no script has set is empty.
    fn value_of(&self, name: &str) -> Value {
        let plain = |text: String| Value { text, ..Value::default() };
        match (name, self.known.get(name)) {
            ("CONDA_PREFIX", _) | ("PREFIX", None) => plain(PREFIX.into()),
            ("LIBRARY_PREFIX", None) => plain(format!("{PREFIX}/Library")),
            (_, Some(known)) => known.clone(),
            _ if SET_ON_HOSTS.split_whitespace().any(|set| set.eq_ignore_ascii_case(name)) => {
                Value { needs_shell: true, ..Value::default() }
            }
            _ => Value { has_gap: true, ..Value::default() },
        }
    }

    /// An assignment inside a condition counts if it names a file that the environment has, which
    /// is what nearly all such conditions test.
    fn assign(&mut self, name: &str, mut value: Value, is_exported: bool, is_conditional: bool) {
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
            self.known.insert(name.to_owned(), Value { needs_shell: true, ..Value::default() });
        }
    }

    fn unset(&mut self, name: &str, is_conditional: bool) {
        if !is_conditional {
            self.known.remove(name);
            self.exported.remove(name);
        } else if self.exported.contains_key(name) {
            self.skipped.push(format!("whether {name} is unset"));
        }
    }

    /// Notes a line that runs another script.
    fn skip_other_script(&mut self, command: &str) {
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

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn is_name(text: &str) -> bool {
    text.chars().all(is_name_character) && text.starts_with(|c: char| !c.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(script: &str, os: Os) -> (Vec<String>, Vec<String>) {
        let mut session = Session::new(&|path| path == "share/data", os);
        session.read_script("s", script, os);
        let activation = session.finish();
        let variables = activation.variables.iter().map(|(k, v)| format!("{k}={v}"));
        (variables.collect(), activation.not_honoured.into_iter().map(|(_, name)| name).collect())
    }

    #[test]
    fn shell_assignments_are_read_and_the_rest_is_reported() {
        let script = r#"
            if [ -n "$DATA" ]; then
                export _SAVED_DATA=$DATA
            fi
            if [ -d $CONDA_PREFIX/share/data ]; then
                export DATA="${CONDA_PREFIX}/share/data"
            else
                export DATA=$CONDA_PREFIX/Library/data
                export MODE=fallback
            fi
            base=$CONDA_PREFIX/lib
            export PLUGINS=$base/plugins:${PLUGINS:-} # a comment
            export HOST=$(uname -m)
        "#;
        let (variables, skipped) = read(script, Os::Linux);
        assert_eq!(variables, ["DATA=$ENV/share/data", "PLUGINS=$ENV/lib/plugins"]);
        assert_eq!(skipped, ["MODE", "HOST"]);
    }

    #[cfg(unix)]
    #[test]
    fn a_plain_value_is_what_a_real_shell_gives() {
        for script in [
            "export A=a%20b%20c",
            "export A=100%",
            r"export A='$HOME `x` $(y) \n'",
            r#"export A="it's \$5 \"b\" \d # c" # d"#,
            r"export A=a\ b#c\;",
            "export A='a:' ; export B=2",
            "export B=1 A=2",
            "A=two\nexport A",
            "export A=one\nA=\"$A two\nlines\"",
            "export A=long\\\nline",
            "export A=${B:-x y}${C:+:$C}",
            "B=b; export A=${B:+$B/c}${B-d}",
            "export A=$",
            r#"export A="${B};a;""#,
            "export A=1; (export A=2; unset A)",
            "export A=",
            "cat >/dev/null <<'END'\nexport A=text\nEND\nB=1; export A=$B",
        ] {
            let mut shell = std::process::Command::new("sh");
            let output = shell.env_clear().args(["-c", &format!("{script}\nprintenv A")]).output();
            let expected = String::from_utf8(output.unwrap().stdout).unwrap();
            let (variables, skipped) = read(script, Os::Linux);
            assert_eq!((format!("{}\n", variables[0]), skipped), (format!("A={expected}"), vec![]));
        }
    }

    #[test]
    fn what_only_a_shell_or_a_host_knows_is_reported_and_never_guessed() {
        for script in [
            "export A=$HOME/.cache",
            "export A=~/x",
            "export A='$ENV/x'",
            "export A=${CONDA_PREFIX}_other",
            "export A=${B%/*}",
            "b=`date`; export A=$b",
            "[ -n \"$B\" ] && export A=1",
            "if true; then export A=1; fi",
            "case $B in x) export A=1;; esac",
            ". other.sh",
            "export A+=2",
            "export A=(1 2)",
            "set -a; A=1",
            r#"export A="${B:-'q'}""#,
            &format!("export A={}", "${B:-".repeat(100_000)),
            &format!("b=xx\n{}export A=$b", "b=$b$b\n".repeat(100)),
        ] {
            let (variables, skipped) = read(script, Os::Linux);
            assert_eq!((variables.len(), skipped.len()), (0, 1), "{script:.50}");
        }
    }

    #[test]
    fn a_script_ends_where_it_returns_and_a_doubt_is_reported() {
        let counts = |script| {
            let (variables, skipped) = read(script, Os::Linux);
            (variables.len(), skipped.len())
        };
        assert_eq!(counts("export A=1\nreturn 0\nexport B=1"), (1, 0));
        assert_eq!(counts("f() { return 1; }\nexport B=1"), (1, 0));
        assert_eq!(counts("[ -n \"$C\" ] || return\nexport B=1"), (1, 1));
        assert_eq!(counts("export A=1; if true; then unset A; fi"), (1, 1));
    }

    #[test]
    fn batch_assignments_are_read() {
        let script = "@echo off\r\nif \"%DATA%\"==\"\" (\r\n  set \"DATA=%CONDA_PREFIX%\\share\\data\"\r\n\
                      set __CONDA_DATA_SET=\"1\"\r\n)\r\n@SET FAST=yes\r\n\
                      set \"TEXT=$5 it's a%%20b \\d # e\"\r\nif exist x set ONE=1\r\ncall other.bat\r\n";
        let (variables, skipped) = read(script, Os::Windows);
        assert_eq!(variables, ["DATA=$ENV/share/data", "FAST=yes", "TEXT=$5 it's a%20b \\d # e"]);
        assert_eq!(skipped, ["ONE", "what `call` brings in"]);
    }
}
