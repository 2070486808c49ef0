//! The patterns by which recipes and platforms name files.

use anyhow::Result;
use boincpack_target::Os;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

/// Patterns start at the tree's root, `*` stops at a slash, and a folder matches all within it.
pub fn matcher(patterns: impl IntoIterator<Item: AsRef<str>>, os: Os) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        for pattern in [pattern.as_ref().to_owned(), format!("{}/**", pattern.as_ref())] {
            let mut glob = GlobBuilder::new(&pattern);
            glob.literal_separator(true).empty_alternates(true).case_insensitive(os.ignores_case());
            set.add(glob.build()?);
        }
    }
    Ok(set.build()?)
}

/// The pattern that matches this path and no other.
pub fn literal_pattern(path: &str) -> String {
    globset::escape(path)
}
