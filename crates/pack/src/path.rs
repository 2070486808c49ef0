//! Paths inside a tree, which cannot name anything outside it.

use std::borrow::Borrow;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A relative path with `/` between its parts, none of which is empty, `.` or `..`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct TreePath(String);

impl TreePath {
    const LONGEST: usize = 2048;

    /// Takes a path, or says why it is not a plain one inside the tree.
    pub fn new(path: impl Into<String>) -> Result<Self, String> {
        let path = path.into();
        if path.len() > Self::LONGEST || path.split('/').any(|part| part.len() > 255) {
            return Err(format!("the path `{path:.80}...` is too long"));
        }
        let stays_inside = path.split('/').all(|part| !matches!(part, "" | "." | ".."));
        if !stays_inside || path.contains(|c: char| c == '\\' || c.is_control()) {
            return Err(format!("`{}` is not a plain path inside the tree", path.escape_debug()));
        }
        Ok(Self(path))
    }

    /// The path as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The folder that holds it, unless that is the tree's root.
    pub fn parent(&self) -> Option<&str> {
        self.0.rsplit_once('/').map(|(parent, _)| parent)
    }

    /// Its last part.
    pub fn file_name(&self) -> &str {
        self.0.rsplit_once('/').map_or(&self.0, |(_, name)| name)
    }

    /// Every folder above this path, outermost first.
    pub fn ancestors(&self) -> impl Iterator<Item = &str> {
        self.0.match_indices('/').map(|(end, _)| &self.0[..end])
    }

    /// Where it lies once the tree stands at `root`.
    pub fn under(&self, root: &Path) -> PathBuf {
        let mut path = root.to_owned();
        path.extend(self.0.split('/'));
        path
    }

    /// Refuses names that Windows reads as a drive, stream, device or another file.
    pub fn check_for_windows(&self) -> Result<(), String> {
        match self.0.split('/').find(|part| !is_plain_on_windows(part)) {
            Some(part) => Err(format!("Windows cannot hold the name `{part}` in `{self}`")),
            None => Ok(()),
        }
    }

    /// Where a link at this path leads, read as text; `None` if that is outside the tree.
    pub fn resolve_link(&self, target: &str) -> Option<String> {
        if target.is_empty() || target.starts_with('/') {
            return None;
        }
        let mut parts: Vec<&str> = self.0.split('/').collect();
        parts.pop();
        for part in target.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()?),
                name => parts.push(name),
            }
        }
        Some(parts.join("/"))
    }

    /// The shortest link text that leads from this path to `destination` in the same tree.
    pub fn link_to(&self, destination: &str) -> String {
        let from: Vec<&str> = self.parent().into_iter().flat_map(|p| p.split('/')).collect();
        let to: Vec<&str> = destination.split_terminator('/').collect();
        let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        let mut parts = vec![".."; from.len() - shared];
        parts.extend(&to[shared..]);
        if parts.is_empty() {
            parts.push(".");
        }
        parts.join("/")
    }
}

fn is_plain_on_windows(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).trim_end();
    let stem = stem.to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    let is_port = port.is_some_and(|n| n.chars().count() == 1 && "0123456789¹²³".contains(n));
    let is_device = ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&stem.as_str());
    !(is_port
        || is_device
        || name.ends_with(['.', ' '])
        || name.contains([':', '<', '>', '"', '|', '?', '*']))
}

impl TryFrom<String> for TreePath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        Self::new(path)
    }
}

impl Borrow<str> for TreePath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
