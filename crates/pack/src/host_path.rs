//! Paths as a task knows them, whose root only its host can fill in.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::TreePath;

/// One of the folders that a task is given. Each but the slot names one of a cell's trees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Root {
    /// `$ENV`: the environment.
    #[serde(rename = "environment")]
    Env,
    /// `$APP`: the recipe's own files.
    #[serde(rename = "app")]
    App,
    /// `$SLOT`: the task's working directory.
    #[serde(skip)]
    Slot,
}

impl Root {
    /// Every root.
    pub const ALL: [Self; 3] = [Self::App, Self::Env, Self::Slot];

    /// Its name after the `$`.
    pub fn name(self) -> &'static str {
        match self {
            Self::App => "APP",
            Self::Env => "ENV",
            Self::Slot => "SLOT",
        }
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
        let (first, inside) = text.split_once('/').unwrap_or((text, ""));
        let name = first.strip_prefix('$')?;
        Root::ALL.into_iter().find(|root| root.name() == name).map(|root| root.join(inside))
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
        for text in ["$ENV", "$APP/a/../b", "$SLOT/a"] {
            assert_eq!(HostPath::parse(text).unwrap().to_string(), text);
        }
        for text in ["", "ENV/a", "$ENVIRONMENT/a", "/usr/lib"] {
            assert_eq!(HostPath::parse(text), None);
        }
        let file = Root::Env.join("lib/a");
        assert!(file.is_within(&Root::Env.join("lib")) && !file.is_within(&Root::Env.join("li")));
        assert_eq!(file.parent().unwrap().parent().unwrap().parent(), None);
    }
}
