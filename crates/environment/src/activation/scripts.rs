//! Finding a tree's activation scripts and settings, and reading them in order.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use boincpack_target::Os;
use boincpack_tree::{Item, Tree, TreeFile};

use super::conditions::Truth;
use super::{batch, shell};
use crate::activation::Activation;
use crate::activation::session::{InstalledFiles, PREFIX, ScriptReader, Session};

pub fn read(tree: &Tree, os: Os) -> Result<Activation> {
    let script_extension = match os {
        Os::Linux => ".sh",
        Os::Windows => ".bat",
    };
    let mut session = Session::new(tree, os);
    let mut plain_values = BTreeMap::new();
    for (path, node) in &tree.nodes {
        let (Item::File(file), Some(folder)) = (&node.item, path.parent()) else {
            continue;
        };
        if folder == "etc/conda/activate.d" && path.as_str().ends_with(script_extension) {
            session.read_script(path.as_str(), &script_text(file)?, reader_for(os));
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

fn script_text(file: &TreeFile) -> Result<String> {
    let script = String::from_utf8_lossy(&file.content.to_vec()?).into_owned();
    Ok(match &file.relocations {
        Some(relocations) => script.replace(&relocations.placeholder, &PREFIX.to_string()),
        None => script,
    })
}

impl InstalledFiles for Tree {
    fn has(&self, path: &str) -> bool {
        Tree::has(self, path)
    }

    fn is_folder(&self, path: &str) -> Truth {
        match self.nodes.get(path).map(|node| &node.item) {
            Some(Item::Symlink(_)) => Truth::Unknown,
            Some(Item::File(_)) => Truth::No,
            _ => Tree::has(self, path).into(),
        }
    }

    fn script(&self, path: &str) -> Option<String> {
        match &self.nodes.get(path)?.item {
            Item::File(file) => script_text(file).ok(),
            _ => None,
        }
    }
}

fn reader_for(os: Os) -> ScriptReader {
    match os {
        Os::Linux => shell::read,
        Os::Windows => batch::read,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct SampleFiles;

    impl InstalledFiles for SampleFiles {
        fn has(&self, path: &str) -> bool {
            path == "share/data" || self.script(path).is_some()
        }

        fn is_folder(&self, path: &str) -> Truth {
            (path == "share/data").into()
        }

        fn script(&self, path: &str) -> Option<String> {
            let text = match path {
                "etc/more.sh" => "export MORE=yes\nreturn\nexport NEVER=1",
                "etc/more.bat" => "set MORE=yes",
                "etc/loop.sh" => ". $CONDA_PREFIX/etc/loop.sh; . $CONDA_PREFIX/etc/loop.sh",
                _ => return None,
            };
            Some(text.to_owned())
        }
    }

    fn read(script: &str, os: Os) -> (Vec<String>, Vec<String>) {
        let mut session = Session::new(&SampleFiles, os);
        session.read_script("s", script, reader_for(os));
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
            [ -f "$CONDA_PREFIX/etc/more.sh" ] && . "$CONDA_PREFIX/etc/more.sh"
        "#;
        let (variables, skipped) = read(script, Os::Linux);
        assert_eq!(variables, ["DATA=$ENV/share/data", "MORE=yes", "PLUGINS=$ENV/lib/plugins"]);
        assert_eq!(skipped, ["HOST"]);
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
            "readonly A=q; export A; unset -f A",
            r#"B=""; export A=a${B-x}${B+y}${B:-z}"#,
            "if true; then export A=1; fi",
            r#"if [ -n "$B" ]; then export A=1; elif test ! -z "$C"; then export A=2; else export A=3; fi"#,
            r#"B=b; if [ "$B" = a ] || [ "$B" != c ]; then export A=1; else export A=2; fi"#,
            r#"export A=1; [ -n "$B" ] && export A=2"#,
            "[ -n \"$B\" ] &&\n export A=1 || export A=2",
            "if false; then if true; then export A=1; else export A=2; fi; else export A=3; fi",
            r#"if ! [ "${B+x}" ]; then export A=1; fi 2>&1"#,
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
            "[ -z \"$OMP_NUM_THREADS\" ] && export A=1",
            "if [ -d /usr/local/cuda ]; then export A=1; fi",
            "if command -v gcc >/dev/null 2>&1; then export A=1; fi",
            "if [[ -n $B && -n $C || -z $D ]]; then export A=1; fi",
            "false | true && export A=1",
            ". $CONDA_PREFIX/etc/loop.sh",
            "case $B in x) export A=1;; esac",
            ". other.sh",
            "A=v; for i in 1; do A=w; done; export A",
            ": ${A:=four}; export A",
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
        assert_eq!(counts("export A=1; if [ $(uname) = Linux ]; then export A=2; fi"), (1, 1));
        assert_eq!(counts("[ -f $CONDA_PREFIX/share/data ] && export A=1"), (0, 0));
        assert_eq!(counts("f() { return 1; }\nexport B=1"), (1, 0));
        assert_eq!(counts("[ -n \"$C\" ] || return\nexport B=1"), (0, 0));
        assert_eq!(counts("which c || return\nexport B=1"), (1, 1));
        assert_eq!(counts("export A=1; if which c; then unset A; fi"), (1, 1));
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

    #[test]
    fn batch_conditions_are_followed() {
        let script = r#"
            rem a comment (
            if defined A (
                set B=1
            ) else if not exist "%CONDA_PREFIX%\share\data" (
                set B=2
            ) else (
                set B=3
            )
            if /i "%B%" == "3" (set "C=yes")
            call "%CONDA_PREFIX%\etc\more.bat"
            if errorlevel 1 set D=1
            if not defined A goto :eof
            set E=1
        "#;
        assert_eq!(
            read(script, Os::Windows),
            (["B=3", "C=yes", "MORE=yes"].map(String::from).to_vec(), vec!["D".to_owned()])
        );
    }
}
