//! Which of a package's files do not ship.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use boincpack_model::Excluded;
use boincpack_recipe::{Env, Pattern, matcher};
use boincpack_target::Os;
use globset::{Candidate, GlobSet};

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

struct ExclusionRule {
    /// What the summary calls it.
    name: String,
    paths: GlobSet,
    /// Whether it is one of ours, and not the recipe's.
    is_default: bool,
}

/// The recipe's rules and ours, and what they have left out.
pub struct Exclusions {
    rules: Vec<ExclusionRule>,
    /// What no default rule takes, by pattern.
    always_needed: GlobSet,
    /// Paths that no default rule takes.
    pub needed_by_compilers: HashSet<String>,
    keep: GlobSet,
    /// A recipe's own pattern is listed even if it left nothing out, as it may be misspelt.
    pub tally: BTreeMap<String, Excluded>,
}

impl Exclusions {
    pub(crate) fn new(env: &Env, os: Os) -> Result<Self> {
        let mut rules = Vec::new();
        for Pattern(pattern) in &env.exclude {
            rules.push(ExclusionRule {
                name: pattern.clone(),
                paths: matcher([pattern], os)?,
                is_default: false,
            });
        }
        if env.default_excludes.unwrap_or(true) {
            for (name, patterns) in DEFAULTS {
                rules.push(ExclusionRule {
                    name: name.to_owned(),
                    paths: matcher(patterns, os)?,
                    is_default: true,
                });
            }
        }
        // On Windows, conda puts under `Library` what lies at the top on Linux.
        let kept = env.keep.iter().filter(|_| os == Os::Windows);
        let kept_in_library = kept.map(|Pattern(pattern)| format!("Library/{pattern}"));
        Ok(Self {
            rules,
            always_needed: matcher(kept_in_library.chain(ALWAYS_NEEDED.map(String::from)), os)?,
            needed_by_compilers: HashSet::new(),
            keep: matcher(env.keep.iter().map(|pattern| &pattern.0), os)?,
            tally: env
                .exclude
                .iter()
                .map(|pattern| (pattern.0.clone(), Excluded::default()))
                .collect(),
        })
    }

    fn rule_for(&self, path: &str) -> Option<&ExclusionRule> {
        let is_needed =
            || self.always_needed.is_match(path) || self.needed_by_compilers.contains(path);
        // Every file meets every rule, so its path is taken apart only once.
        let candidate = Candidate::new(path);
        let applies = |rule: &&ExclusionRule| {
            rule.paths.is_match_candidate(&candidate) && !(rule.is_default && is_needed())
        };
        self.rules.iter().find(applies).filter(|_| !self.keep.is_match(path))
    }

    /// Whether a rule leaves this path out.
    pub fn applies_to(&self, path: &str) -> bool {
        self.rule_for(path).is_some()
    }

    /// Says whether to leave a path out, and counts it if so.
    pub fn take(&mut self, path: &str, size: u64) -> bool {
        let Some(rule) = self.rule_for(path) else {
            return false;
        };
        self.count(&rule.name.clone(), size);
        true
    }

    /// Notes that `rule` has left out one more file.
    pub fn count(&mut self, rule: &str, size: u64) {
        let tally = self.tally.entry(rule.to_owned()).or_default();
        tally.files += 1;
        tally.bytes += size;
    }
}
