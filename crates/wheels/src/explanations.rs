//! Finding out why a solve has failed or taken an old release, by asking uv what else would work.
//!
//! None of these questions builds a package that the recipe does not name.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use boincpack_model::normalise_name;
use boincpack_packages::no_solution::{
    NoSolution, explained, in_conflict, name_in, other_platform, quoted_list,
};
use boincpack_recipe::{WheelPin, WheelPlatform};
use boincpack_support::secrets::masked;
use boincpack_support::text::listed;
use pep508_rs::pep440_rs::Version;

use crate::query::{FileKinds, Hosts, NOT_FOUND, Query};
use crate::{WheelRequest, WheelResolver};

/// The newest that uv has a name for.
const NEWEST_GLIBC: WheelPlatform = WheelPlatform::Manylinux { glibc_minor: 40 };
/// How uv's hint starts for a package whose source it was not allowed to build.
const NEEDS_BUILDING: &str = "hint: Wheels are required for `";
/// More of uv's reasoning than this many characters is left to `--verbose`.
const LONGEST_REASON: usize = 300;
/// uv names only the packages that stopped it first, so it is asked again without those.
const MOST_ROUNDS: usize = 10;

/// Why wheels cannot be had.
enum Obstacle {
    Glibc,
    /// These packages have only source.
    Unbuilt(BTreeSet<String>),
    /// A package has wheels, but none for this system or Python.
    NoWheel,
}

impl WheelResolver<'_> {
    /// uv's words, if the query has no solution.
    fn refusal(&self, query: &Query) -> Option<String> {
        Some(self.ask_with_ties(query).err()?.downcast::<NoSolution>().ok()?.0)
    }

    /// `None` if the query can be solved, or fails for another reason, such as a conflict.
    fn obstacle(&self, query: &Query) -> Option<Obstacle> {
        let words = self.refusal(query)?;
        let mut unbuilt = unbuilt_in(&words);
        let mut without = query.clone();
        if unbuilt.is_empty() && !words.contains("no wheels with a matching") {
            return None;
        }
        let with_new_glibc = Self { wheel_tag: NEWEST_GLIBC, ..self.clone() };
        if self.wheel_tag != WheelPlatform::Windows && with_new_glibc.ask(query).is_ok() {
            return Some(Obstacle::Glibc);
        }
        for _ in 0..MOST_ROUNDS {
            if unbuilt.len() == without.excludes.len() {
                break;
            }
            without.excludes = unbuilt.iter().cloned().collect();
            unbuilt.extend(unbuilt_in(&self.refusal(&without).unwrap_or_default()));
        }
        Some(if unbuilt.is_empty() { Obstacle::NoWheel } else { Obstacle::Unbuilt(unbuilt) })
    }

    /// The line for a recipe, which keeps what it lists already.
    fn build_line(&self, more: &BTreeSet<String>) -> String {
        let names = BTreeSet::from_iter(self.env.build.iter().map(|name| &name.0).chain(more));
        format!("build = [{}]", listed(names.iter().map(|name| format!("\"{name}\""))))
    }

    /// The nearest other Python for which the query has a solution.
    fn python_that_serves(&self, query: &Query) -> Option<String> {
        let others =
            [-1, 1, -2, 2, -3, -4].map(|step| self.python.minor.saturating_add_signed(step));
        let mut versions = others.into_iter().map(|minor| format!("3.{minor}"));
        versions.find(|version| {
            Self { python_version: version.clone(), ..self.clone() }.ask(query).is_ok()
        })
    }
}

fn unbuilt_in(words: &str) -> BTreeSet<String> {
    let names = words
        .lines()
        .filter_map(|line| line.trim().strip_prefix(NEEDS_BUILDING)?.split('`').next());
    names.map(str::to_owned).collect()
}

/// Turns the error of a request that has no solution into its cause and the ways out.
pub fn explain_failure(
    resolver: &WheelResolver,
    request: &WheelRequest,
    error: anyhow::Error,
) -> anyhow::Error {
    let Some(NoSolution(words)) = error.downcast_ref() else {
        return error;
    };
    let platform = &resolver.platform.name;
    let query = &request.query;
    let mut conflict = in_conflict(&query.requirements, words, |requirements| {
        resolver.refusal(&Query { requirements: requirements.to_vec(), ..query.clone() }).is_some()
    });
    // The rest of such a line is a path in the cache.
    conflict.iter_mut().for_each(|line| line.truncate(line.find(" @ ").unwrap_or(line.len())));
    let named = if conflict.is_empty() { "a package".to_owned() } else { quoted_list(&conflict) };
    let python = format!("Python 3.{}", resolver.python.minor);
    let lacks_wheel =
        format!("no wheel of {named}, or of a package that it needs, fits {python} on {platform}");

    let is_unknown_name = matches!(&conflict[..], [only]
        if words.contains(&format!("Because {}{NOT_FOUND}", normalise_name(name_in(only)))));

    let mut ways = Vec::new();
    let cause = match resolver.obstacle(query) {
        Some(Obstacle::Glibc) => {
            ways.extend(other_platform(resolver.platform, resolver.recipe_folder, |other| {
                WheelResolver { wheel_tag: other.wheel_tag, ..resolver.clone() }.ask(query).is_ok()
            }));
            ways.push("To keep this platform, allow an older version.".to_owned());
            format!("the wheels for {named} need a newer glibc than hosts of {platform} have")
        }
        Some(obstacle) => {
            let python = resolver.python_that_serves(query);
            ways.extend(
                python.map(|version| format!("With python={version}, every package has a wheel.")),
            );
            ways.push(match obstacle {
                Obstacle::Unbuilt(names) => format!(
                    "To build {} from source, which runs its code here, write this under [env]:\n    {}",
                    listed(&names),
                    resolver.build_line(&names)
                ),
                _ => format!("Take the package from conda, or take {platform} out of [app] platforms."),
            });
            lacks_wheel
        }
        None if is_unknown_name => {
            // One says so if an index has refused us. Those about uv's own flags are of no use.
            let hints = words.lines().filter_map(|line| line.trim().strip_prefix("hint: "));
            ways.extend(hints.filter(|hint| !hint.contains("`--")).map(str::to_owned));
            ways.push(
                "Check its spelling, add an index, or take the package from conda.".to_owned(),
            );
            let package = name_in(&conflict[0]);
            if resolver.indexes().is_ok_and(|indexes| indexes.tied_to(package).is_some()) {
                format!("the index that `index_for` gives for {named} does not have it")
            } else if resolver.env.default_index == Some(false) {
                format!(
                    "none of the recipe's indexes has {named}, and it sets default_index = false"
                )
            } else {
                format!("no index has {named}")
            }
        }
        None => {
            ways.push(reason_in(words));
            ways.push("Loosen a pin, or take the package from conda.".to_owned());
            match conflict.len() {
                0 => format!("no set of wheels fits {python}"),
                1 => {
                    format!("{named} does not fit {python}, the conda packages or the constraints")
                }
                _ => format!("{named} cannot be installed together"),
            }
        }
    };
    explained(&cause, &ways, words)
}

/// The start of uv's reasoning, as one line.
fn reason_in(words: &str) -> String {
    let reasoning = &words[words.find("Because ").unwrap_or(0)..];
    let reasoning = reasoning.split("hint:").next().unwrap_or_default();
    // A secret that is cut in two could no longer be found.
    let reason = Vec::from_iter(masked(reasoning).split_whitespace()).join(" ");
    match reason.char_indices().nth(LONGEST_REASON) {
        Some((end, _)) => format!("{} ...", &reason[..end]),
        None => reason,
    }
}

/// A warning for each newly chosen package that is not its latest release for want of a wheel.
pub fn fall_backs(
    resolver: &WheelResolver,
    request: &WheelRequest,
    bounds: &[String],
    pins: &[WheelPin],
) -> Result<Vec<String>> {
    let indexed =
        pins.iter().filter(|pin| pin.origin.as_ref().is_none_or(|origin| origin.place().is_none()));
    let chosen = Vec::from_iter(indexed.clone().filter(|pin| !request.query.earlier.contains(pin)));
    if chosen.is_empty() {
        return Ok(Vec::new());
    }
    let mut latest = request.within(bounds);
    latest.requirements.extend(chosen.iter().map(|pin| pin.name.clone()));
    let latest = Query {
        earlier: &[],
        hosts: Hosts::Any,
        files: FileKinds::Any,
        is_shallow: true,
        ..latest
    };
    let latest = resolver.ask(&latest).context("cannot look up the packages' latest releases")?;
    let mut warnings = Vec::new();
    for WheelPin { name, version, .. } in chosen {
        let releases = Vec::from_iter(latest.iter().filter(|release| release.name == *name));
        let Some(release) =
            releases.last().filter(|_| releases.iter().all(|one| one.version != *version))
        else {
            continue;
        };
        // No other package may fall back to make room for it.
        let mut query = request.within(bounds);
        let others = indexed.clone().filter(|other| other.name != *name);
        query.constraints.extend(others.filter_map(at_least).chain([release.exactly()]));
        let why = match resolver.obstacle(&query) {
            None => continue,
            Some(Obstacle::Glibc) => {
                "that needs a newer glibc than this platform's hosts have".to_owned()
            }
            Some(Obstacle::NoWheel) => {
                "that, or a package that it needs, has no wheel for this system and Python"
                    .to_owned()
            }
            Some(Obstacle::Unbuilt(names)) => format!(
                "there is no wheel of {} for that. To build it, write {} under [env] and run `lock --upgrade {name}`",
                listed(&names),
                resolver.build_line(&names)
            ),
        };
        let platform = &resolver.platform.name;
        let latest = &release.version;
        warnings
            .push(format!("warning: {platform} gets {name} {version} and not {latest}, as {why}."));
    }
    Ok(warnings)
}

/// `None` for a pre-release, which may be what stands in for the release that is asked about.
fn at_least(pin: &WheelPin) -> Option<String> {
    let version: Version = pin.version.parse().ok()?;
    (!version.any_prerelease()).then(|| format!("{}>={}", pin.name, version.without_local()))
}
