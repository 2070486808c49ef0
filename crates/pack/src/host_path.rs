//! Paths as a task knows them, whose root only its host can fill in.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::TreePath;

/// One of the folders that a task is given. Each but the slot names one of a cell's trees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Root {
    /// `$ENV`: the environment.
    Env,
    /// `$APP`: the recipe's own files.
    App,
    /// `$DATA/NAME`: one set of data.
    Data(DataName),
    /// `$SLOT`: the task's working directory.
    Slot,
}

/// As in `DATA/model`, and then zeros. It is held in place, so that a root is a plain value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DataName([u8; 32]);

const DATA: &str = "DATA/";

/// By an index's key for a tree.
impl TryFrom<String> for Root {
    type Error = String;

    fn try_from(key: String) -> Result<Self, String> {
        match key.as_str() {
            "environment" => Ok(Self::Env),
            "app" => Ok(Self::App),
            _ => key
                .strip_prefix("data/")
                .and_then(Self::data)
                .ok_or(format!("no tree is called `{key}`")),
        }
    }
}

impl From<Root> for String {
    fn from(root: Root) -> Self {
        if root == Root::Env { "environment".to_owned() } else { root.name().to_lowercase() }
    }
}

impl Root {
    /// The roots that every task has.
    pub const FIXED: [Self; 3] = [Self::App, Self::Env, Self::Slot];

    /// That of a set of data, if its name is at most 27 small letters, digits, `_` and `-`.
    pub fn data(set: &str) -> Option<Self> {
        let is_plain =
            |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"_-".contains(&byte);
        let (mut bytes, name) = ([0; 32], format!("{DATA}{set}"));
        bytes.get_mut(..name.len())?.copy_from_slice(name.as_bytes());
        (!set.is_empty() && set.bytes().all(is_plain)).then_some(Self::Data(DataName(bytes)))
    }

    /// Whether it is a set of data.
    pub fn is_data(self) -> bool {
        matches!(self, Self::Data(_))
    }

    /// Its name after the `$`.
    pub fn name(&self) -> &str {
        match self {
            Self::App => "APP",
            Self::Env => "ENV",
            Self::Data(DataName(bytes)) => {
                str::from_utf8(bytes).unwrap_or_default().trim_end_matches('\0')
            }
            Self::Slot => "SLOT",
        }
    }

    /// What follows this root in a text that starts with it, `$` and all.
    pub fn strip_from<'a>(&self, text: &'a str) -> Option<&'a str> {
        let rest = text.strip_prefix('$')?.strip_prefix(self.name())?;
        let goes_on = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-' && self.is_data();
        (!rest.starts_with(goes_on)).then_some(rest)
    }

    /// The path at `inside` under this root, or the root itself if that is empty.
    pub fn join(self, inside: &str) -> HostPath {
        HostPath { root: self, inside: inside.to_owned() }
    }

    /// The path of a file in the tree that is installed here.
    pub fn of_tree_path(self, path: &TreePath) -> HostPath {
        self.join(path.as_str())
    }
}

/// A path such as `$ENV/bin/python`. It may hold `..`, and need not exist.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPath {
    /// The folder that it starts from.
    pub root: Root,
    /// The rest, with `/` between its parts. Empty for the root itself.
    pub inside: String,
}

impl HostPath {
    /// `None` for text that starts with no root, such as a path of the host's own.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('$')?;
        let of_data = text.strip_prefix(DATA);
        let path = of_data.unwrap_or(text);
        let (name, inside) = path.split_once('/').unwrap_or((path, ""));
        let root = match of_data {
            Some(_) => Root::data(name),
            None => Root::FIXED.into_iter().find(|root| root.name() == name),
        };
        root.map(|root| root.join(inside))
    }

    /// The path of `name` within this folder.
    pub fn join(&self, name: &str) -> Self {
        match self.inside.as_str() {
            "" => self.root.join(name),
            folder => Self { root: self.root, inside: format!("{folder}/{name}") },
        }
    }

    /// The folder above it, or `None` for a root. For climbing until the root is left.
    pub fn parent(&self) -> Option<Self> {
        (!self.inside.is_empty()).then(|| self.folder())
    }

    /// The folder that a file lies in. A root gives itself.
    pub fn folder(&self) -> Self {
        self.root.join(self.inside.rsplit_once('/').map_or("", |(folder, _)| folder))
    }

    /// As records and patterns write it, which start in the environment unless they name a root.
    pub fn to_short_string(&self) -> String {
        if self.root == Root::Env { self.inside.clone() } else { self.to_string() }
    }

    /// Its last part.
    pub fn name(&self) -> &str {
        self.inside.rsplit('/').next().unwrap_or_default()
    }

    /// Whether it lies under `folder`, at any depth.
    pub fn is_within(&self, folder: &Self) -> bool {
        let rest = self.inside.strip_prefix(&folder.inside);
        self.root == folder.root
            && rest.is_some_and(|rest| folder.inside.is_empty() || rest.starts_with('/'))
    }

    /// Whether any folder above it has this name.
    pub fn has_folder_named(&self, name: &str) -> bool {
        self.inside.rsplit('/').skip(1).any(|folder| folder == name)
    }
}

impl fmt::Display for HostPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.inside.is_empty() { "" } else { "/" };
        write!(f, "${}{slash}{}", self.root.name(), self.inside)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_root_starts_a_path() {
        for text in ["$ENV", "$APP/a/../b", "$SLOT/a", "$DATA/my-set", "$DATA/a/b"] {
            assert_eq!(HostPath::parse(text).unwrap().to_string(), text);
        }
        for text in ["", "ENV/a", "$ENVIRONMENT/a", "/usr/lib", "$DATA", "$DATA/A"] {
            assert_eq!(HostPath::parse(text), None);
        }
        let file = Root::Env.join("lib/a");
        assert!(file.is_within(&Root::Env.join("lib")) && !file.is_within(&Root::Env.join("li")));
        assert_eq!(file.parent().unwrap().parent().unwrap().parent(), None);
    }
}
