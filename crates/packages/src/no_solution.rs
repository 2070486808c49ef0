//! Telling a solve that has no answer from one that could not be run, and saying why in a few lines.

use std::path::Path;

use anyhow::Result;
use boincpack_model::normalise_name;
use boincpack_recipe::{Platform, platforms_for, split_channel};

/// No set of packages meets what was asked. It holds the solver's own words.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoSolution(pub String);

/// `None` if there is no solution. Any other failure, such as the network's, stays an error.
pub fn if_solvable<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is::<NoSolution>() => Ok(None),
        other => other.map(Some),
    }
}

/// Each one costs a solve.
const MOST_SUSPECTS: usize = 12;

/// Those of `asked` that have no solution together, and would have one without any of them.
/// Only those whose names are among the solver's `words` are tried. Empty if that does not tell.
pub fn in_conflict(
    asked: &[String],
    words: &str,
    fails: impl Fn(&[String]) -> bool,
) -> Vec<String> {
    let words = Vec::from_iter(words.split(|c| !is_in_name(c)).map(normalise_name));
    let is_named = |line: &&String| words.contains(&normalise_name(name_in(line)));
    let mut suspects = Vec::from_iter(asked.iter().filter(is_named).cloned());
    if suspects.is_empty() || suspects.len() > MOST_SUSPECTS || !fails(&suspects) {
        return Vec::new();
    }
    for place in (0..suspects.len()).rev() {
        let mut others = suspects.clone();
        others.remove(place);
        if !others.is_empty() && fails(&others) {
            suspects = others;
        }
    }
    suspects
}

/// The package that a conda specification or a Python requirement asks for.
pub fn name_in(line: &str) -> &str {
    let without_channel = split_channel(line).1.trim_start();
    without_channel.split(|c| !is_in_name(c)).next().unwrap_or_default()
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

/// As in `` `a`, `b` and `c` ``.
pub fn quoted_list(items: &[String]) -> String {
    let quoted = Vec::from_iter(items.iter().map(|item| format!("`{item}`")));
    match quoted.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => quoted.concat(),
    }
}

/// The way out by another platform for the same system, if `fits` holds for one. One that is for a
/// GPU, or not, as `own` is, comes first.
pub fn other_platform(
    own: &Platform,
    recipe_folder: &Path,
    fits: impl Fn(&Platform) -> bool,
) -> Option<String> {
    let platforms = platforms_for(recipe_folder).ok()?;
    let others = platforms.iter().filter(|other| other.os == own.os && other.name != own.name);
    let mut others = Vec::from_iter(others);
    others.sort_by_key(|other| {
        (other.gpu.is_some() != own.gpu.is_some(), other.opencl != own.opencl, other.cuda())
    });
    let other = &others.into_iter().find(|other| fits(other))?.name;
    Some(format!(
        "They fit on {other}: write that in the place of {} under [app] platforms.",
        own.name
    ))
}

/// The error to show. The solver's own `words` go to `--verbose`.
pub fn explained(cause: &str, ways_out: &[String], words: &str) -> anyhow::Error {
    tracing::info!("{words}");
    let ways_out: String = ways_out.iter().map(|way| format!("\n  {way}")).collect();
    NoSolution(format!("{cause}.{ways_out}\n  --verbose shows the solver's whole reasoning."))
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_conflict_is_narrowed_to_the_requirements_that_make_it() {
        let asked = ["own::Py_Thon=3.8", "bystander", "unnamed", "numpy >=2"].map(str::to_owned);
        let fails = |set: &[String]| set.contains(&asked[0]) && set.contains(&asked[3]);
        let words = "numpy 2.1 would require py-thon >=3.9, and bystander is fine.";
        assert_eq!(
            quoted_list(&in_conflict(&asked, words, fails)),
            "`own::Py_Thon=3.8` and `numpy >=2`"
        );
        assert!(in_conflict(&asked, "numpy", fails).is_empty());
    }
}
