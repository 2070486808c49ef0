//! Which of a package's files stay at home.

use std::collections::BTreeMap;

use anyhow::Result;
use boincpack_pack::Os;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Serialize};

use crate::recipe::{Env, Pattern};

/// Files that only compilers, debuggers and readers open.
const DEFAULTS: [(&str, &[&str]); 4] = [
    (
        "static libraries",
        &["**/*.a", "**/*.la", "Library/lib/**/*.lib", "libs/*.lib", "**/torch/lib/*.lib"],
    ),
    ("headers", &["include", "Library/include", "**/site-packages/torch/include"]),
    ("documentation", &["{,Library/}share/{doc,gtk-doc,info,man}", "man"]),
    (
        "build leftovers",
        &[
            // Elsewhere a `.pdb` may be a protein.
            "{,DLLs/,Scripts/,Library/bin/,Library/lib/}*.pdb",
            "{,Library/}{lib,share}/{cmake,pkgconfig}",
            "compiler_compat",
        ],
    ),
];

/// `sysconfig` reads the first at run time, and licences must travel with their software.
const ALWAYS_NEEDED: [&str; 2] = ["include/**/pyconfig.h", "**/{LICENSE,LICENCE,COPYING,NOTICE}*"];

/// What one rule left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Excluded {
    pub files: u64,
    pub bytes: u64,
}

pub struct Exclusions {
    /// A name for the summary, the paths, and whether the rule is one of ours.
    rules: Vec<(String, GlobSet, bool)>,
    always_needed: GlobSet,
    keep: GlobSet,
    /// A recipe's own pattern is listed even if it left nothing out, as it may be misspelt.
    pub tally: BTreeMap<String, Excluded>,
}

impl Exclusions {
    pub fn new(env: &Env, os: Os) -> Result<Self> {
        let mut rules = Vec::new();
        for Pattern(pattern) in &env.exclude {
            rules.push((pattern.clone(), matcher([pattern], os)?, false));
        }
        if env.default_excludes.unwrap_or(true) {
            for (name, patterns) in DEFAULTS {
                rules.push((name.to_owned(), matcher(patterns, os)?, true));
            }
        }
        Ok(Self {
            rules,
            always_needed: matcher(ALWAYS_NEEDED, os)?,
            keep: matcher(env.keep.iter().map(|pattern| &pattern.0), os)?,
            tally: env
                .exclude
                .iter()
                .map(|pattern| (pattern.0.clone(), Excluded::default()))
                .collect(),
        })
    }

    /// Says whether to leave a path out, and counts it if so.
    pub fn take(&mut self, path: &str, size: u64) -> bool {
        let applies = |(_, paths, is_default): &&(String, GlobSet, bool)| {
            paths.is_match(path) && !(*is_default && self.always_needed.is_match(path))
        };
        let rule = self.rules.iter().find(applies).filter(|_| !self.keep.is_match(path));
        let name = rule.map(|(name, ..)| name.clone());
        name.inspect(|name| self.count(name, size)).is_some()
    }

    /// Notes that `rule` has left out one more file.
    pub fn count(&mut self, rule: &str, size: u64) {
        let tally = self.tally.entry(rule.to_owned()).or_default();
        tally.files += 1;
        tally.bytes += size;
    }
}

/// Patterns start at the tree's root, `*` stops at a slash, and a folder matches all within it.
pub fn matcher(patterns: impl IntoIterator<Item: AsRef<str>>, os: Os) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        for pattern in [pattern.as_ref().to_owned(), format!("{}/**", pattern.as_ref())] {
            let mut glob = GlobBuilder::new(&pattern);
            glob.literal_separator(true).empty_alternates(true).case_insensitive(os == Os::Windows);
            set.add(glob.build()?);
        }
    }
    Ok(set.build()?)
}
