//! The patterns by which a recipe names files in a slot. Small enough for the launcher.

/// How a pattern stands to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// It matches neither the path nor anything within.
    Never,
    /// It may match something within that folder.
    Below,
    /// It matches the path, or a folder above it.
    Covered,
}

/// `*` and `?` stop at a slash, and `**` does not. All ways of matching advance together, so the
/// time is that of the two lengths multiplied.
pub fn fit(pattern: &str, path: &str) -> Fit {
    let signs = Vec::from_iter(pattern.chars());
    // Whether the path so far can match the pattern up to each place.
    let mut reached = vec![false; signs.len() + 1];
    reached[0] = true;
    let mut is_at_name = true;
    for next in path.chars().chain(['/']) {
        for place in 0..signs.len() {
            // A star may stand for nothing, and `**/` for no folder at all.
            if reached[place] && signs[place] == '*' {
                reached[place + 1] = true;
            }
            if reached[place] && is_at_name && signs[place..].starts_with(&['*', '*', '/']) {
                reached[place + 3] = true;
            }
        }
        is_at_name = next == '/';
        if next == '/' && reached[signs.len()] {
            return Fit::Covered;
        }
        let mut after = vec![false; reached.len()];
        for place in (0..signs.len()).filter(|place| reached[*place]) {
            match signs[place..] {
                ['*', '*', ..] => after[place] = true,
                ['*', ..] => after[place] |= next != '/',
                ['?', ..] => after[place + 1] |= next != '/',
                _ => after[place + 1] |= next == signs[place],
            }
        }
        reached = after;
    }
    if reached.contains(&true) { Fit::Below } else { Fit::Never }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_what_it_matches_and_all_below_that() {
        let many_stars = "*a".repeat(30) + "b";
        let almost = "a".repeat(200);
        let matching = almost.clone() + "b";
        for (pattern, covered, others) in [
            ("out", "out out/a out/b/c", "out2 a/out ou"),
            ("*.csv", "a.csv é.csv .csv d.csv/x", "a/b.csv a.csv2"),
            ("**/*.csv", "a.csv a/b/c.csv", "a.txt a/csv"),
            ("r?/**", "r1/a ré/a/b", "r1 r/a r12/a"),
            ("a/**/b", "a/b a/x/y/b", "a/xb ab"),
            (&many_stars, &matching, &almost),
        ] {
            assert!(covered.split(' ').all(|path| fit(pattern, path) == Fit::Covered), "{pattern}");
            assert!(others.split(' ').all(|path| fit(pattern, path) != Fit::Covered), "{pattern}");
        }
        assert_eq!(["r1", "r12"].map(|path| fit("r?/*.csv", path)), [Fit::Below, Fit::Never]);
    }
}
