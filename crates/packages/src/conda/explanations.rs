//! Finding out why a conda solve has failed, by asking the solver what else would work.

use std::collections::BTreeMap;
use std::path::Path;

use boincpack_cache::Builder;
use boincpack_recipe::{CondaPin, Platform};
use boincpack_support::progress::Silent;

use super::{SolveRequest, solve};
use crate::no_solution::{
    NoSolution, explained, in_conflict, name_in, other_platform, quoted_list,
};

/// How the solver ends the line of a need that nothing meets.
const UNMET: &str = ", for which no candidates were found";
/// How it starts the sentence for a specification that nothing matches.
const UNMATCHED: &str = "No candidates were found for ";
const MOST_NEEDS_SHOWN: usize = 3;

/// Turns the error of a request that has no solution into its cause and the ways out.
pub fn explain_failure(
    builder: Builder,
    request: &SolveRequest,
    platform: &Platform,
    recipe_folder: &Path,
    error: anyhow::Error,
) -> anyhow::Error {
    let Some(NoSolution(words)) = error.downcast_ref() else {
        return error;
    };
    let quiet = Builder { reporter: &Silent, ..builder };
    let solve_for =
        |specs: &[String]| solve(quiet, &SolveRequest { specs: specs.to_vec(), ..request.clone() });
    let fails = |specs: &[String]| solve_for(specs).is_err_and(|error| error.is::<NoSolution>());
    let conflict = in_conflict(&request.specs, words, fails);
    let named = quoted_list(&conflict);
    let needs = unmet_needs(words);
    let cause = match conflict.len() {
        0 => "no set of conda packages fits".to_owned(),
        1 if words.contains(UNMATCHED) => format!("no channel has {named} for {}", request.subdir),
        1 if !needs.is_empty() => format!(
            "{named} needs {}, which neither the channels nor this platform's hosts have",
            quoted_list(&needs)
        ),
        1 => format!("{named} cannot be installed on this platform"),
        _ => format!("the conda packages {named} cannot be installed together"),
    };

    let mut ways = Vec::new();
    for pinned in conflict.iter().filter(|spec| name_in(spec) != spec.trim()) {
        let name = name_in(pinned);
        let freed = request.specs.iter().map(|spec| if spec == pinned { name } else { spec });
        let pins = solve_for(&Vec::from_iter(freed.map(str::to_owned))).unwrap_or_default();
        if let Some((_, version)) =
            pins.iter().map(CondaPin::name_and_version).find(|pin| pin.0 == name)
        {
            ways.push(format!("They fit with `{name}={version}` in the place of `{pinned}`."));
        }
    }
    // Platforms differ only in what the solver may assume of hosts, and those names start so.
    if words.contains("__") {
        ways.extend(other_platform(platform, recipe_folder, |other| {
            let virtual_packages = &other.virtual_packages;
            let processor = other.processor_level().conda_name();
            solve(quiet, &SolveRequest { virtual_packages, processor, ..request.clone() }).is_ok()
        }));
    }
    if ways.is_empty() {
        ways.push(
            "Check each name and version, add a channel, or take the package from `pypi`."
                .to_owned(),
        );
    }
    explained(&cause, &ways, words)
}

/// The first need of each package that nothing meets.
fn unmet_needs(words: &str) -> Vec<String> {
    let mut needs = BTreeMap::new();
    for (line, _) in words.lines().filter_map(|line| line.split_once(UNMET)) {
        let need = line.trim_start_matches(|c: char| !c.is_ascii_graphic());
        needs.entry(name_in(need)).or_insert(need.to_owned());
    }
    needs.into_values().take(MOST_NEEDS_SHOWN).collect()
}
