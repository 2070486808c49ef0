//! The variables that packages set on `conda activate`, read without running their scripts.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use boincpack_pack::Os;
use boincpack_pack::write::Input;

use crate::python::strip_prefix_ignoring_case;
use crate::tree::Tree;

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
    let mut activation = Activation::default();
    for (path, node) in &tree.nodes {
        let (Input::File(file), Some(folder)) = (&node.input, path.parent()) else {
            continue;
        };
        if folder == "etc/conda/activate.d" && path.as_str().ends_with(script_extension) {
            let mut script = String::from_utf8_lossy(&file.content.to_vec()?).into_owned();
            if let Some(relocations) = &file.relocations {
                script = script.replace(&relocations.placeholder, "${CONDA_PREFIX}");
            }
            activation.read_script(path.as_str(), &script, os, &|path| tree.has(path));
        } else if folder == "etc/conda/env_vars.d" {
            let values: BTreeMap<String, String> = serde_json::from_slice(&file.content.to_vec()?)
                .with_context(|| format!("{path} is not a JSON object of strings; exclude it"))?;
            let placeholder = file.relocations.as_ref().map_or("$ENV", |r| &r.placeholder);
            let values = values.into_iter().map(|(k, v)| (k, v.replace(placeholder, "$ENV")));
            activation.variables.extend(values);
        }
    }
    Ok(activation)
}

impl Activation {
    /// Takes plain assignments. One inside a condition counts if it names a file that the
    /// environment has, which is what nearly all such conditions test.
    fn read_script(&mut self, file: &str, script: &str, os: Os, exists: &dyn Fn(&str) -> bool) {
        let mut depth = 0i32;
        let mut locals = BTreeMap::new();
        let mut skipped = Vec::new();
        for line in script.lines().map(|line| line.trim().trim_start_matches('@')) {
            let is_conditional = depth > 0;
            depth += nesting_change(line, os);
            let Some((name, value, is_exported)) = assignment(line, os) else {
                continue;
            };
            let Some(value) = expand(value, os, &|name| locals.get(name).cloned()) else {
                skipped.extend(is_exported.then_some(name));
                continue;
            };
            let inside = value.trim_start_matches("file://").trim_start_matches('/');
            let inside = inside.strip_prefix("$ENV/").map(|path| path.trim_end_matches('/'));
            let is_taken = !is_conditional || inside.is_some_and(exists);
            if is_taken && is_exported && !value.is_empty() && !is_bookkeeping(name) {
                self.variables.insert(name.to_owned(), value.clone());
            } else if is_exported && !value.is_empty() {
                skipped.push(name);
            }
            if is_taken {
                locals.insert(name.to_owned(), value);
            }
        }
        skipped.retain(|name| !is_bookkeeping(name) && !self.variables.contains_key(*name));
        skipped.dedup();
        self.not_honoured.extend(skipped.iter().map(|name| (file.to_owned(), name.to_string())));
    }
}

/// Scripts save old values under such names, to restore them on `conda deactivate`.
fn is_bookkeeping(name: &str) -> bool {
    name.starts_with('_') || name.contains("CONDA") || name.contains("BACKUP")
}

fn nesting_change(line: &str, os: Os) -> i32 {
    match os {
        Os::Windows => i32::from(line.ends_with('(')) - i32::from(line.starts_with(')')),
        Os::Linux if line.starts_with('#') => 0,
        Os::Linux => (line.split([' ', '\t', ';']))
            .map(|word| match word {
                "if" | "case" | "do" | "{" => 1,
                "fi" | "esac" | "done" | "}" => -1,
                _ => 0,
            })
            .sum(),
    }
}

/// The name, the value as written, and whether programs see it.
fn assignment(line: &str, os: Os) -> Option<(&str, &str, bool)> {
    let (text, is_exported) = match os {
        Os::Linux => line.strip_prefix("export ").map_or((line, false), |rest| (rest, true)),
        Os::Windows => (strip_prefix_ignoring_case(line, "set ")?, true),
    };
    let (name, value) = text.trim_start().trim_start_matches('"').split_once('=')?;
    let is_name = !name.is_empty() && name.chars().all(is_name_character);
    is_name.then(|| (name, value.split(" #").next().unwrap_or_default().trim(), is_exported))
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Tasks start from a clean environment, so unknown variables are empty. `None` for anything
/// that needs a shell.
fn expand(value: &str, os: Os, local: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    if value.contains('`') || value.contains("$(") {
        return None;
    }
    let value = value.replace(['"', '\''], "");
    let value = if os == Os::Windows { value.replace('\\', "/") } else { value };
    let mut expanded = String::new();
    let mut rest = value.as_str();
    while let Some(start) = rest.find(['$', '%']) {
        expanded += &rest[..start];
        let after = &rest[start + 1..];
        let (name, remainder) = match (rest.as_bytes()[start], after.strip_prefix('{')) {
            (b'%', _) => after.split_once('%')?,
            (_, Some(braced)) => braced.split_once('}')?,
            _ => after.split_at(after.find(|c| !is_name_character(c)).unwrap_or(after.len())),
        };
        let (name, default) = name.split_once(":-").unwrap_or((name, ""));
        if !name.chars().all(is_name_character) || default.contains('$') {
            return None;
        }
        expanded += &match name {
            "CONDA_PREFIX" | "PREFIX" => "$ENV".to_owned(),
            "LIBRARY_PREFIX" => "$ENV/Library".to_owned(),
            _ => local(name).unwrap_or(default.to_owned()),
        };
        rest = remainder;
    }
    Some((expanded + rest).trim_matches([':', ';']).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(script: &str, os: Os) -> (Vec<String>, Vec<String>) {
        let mut activation = Activation::default();
        activation.read_script("s", script, os, &|path| path == "share/data");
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

    #[test]
    fn batch_assignments_are_read() {
        let script = "@echo off\r\nif \"%DATA%\"==\"\" (\r\n  set \"DATA=%CONDA_PREFIX%\\share\\data\"\r\n\
                      set __CONDA_DATA_SET=\"1\"\r\n)\r\n@SET FAST=yes\r\n";
        let (variables, skipped) = read(script, Os::Windows);
        assert_eq!(variables, ["DATA=$ENV/share/data", "FAST=yes"]);
        assert!(skipped.is_empty());
    }
}
