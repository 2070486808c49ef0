//! Keeping each package of `index_for` to its own index.
//!
//! uv ties only a project's own requirements to an index. So a question leaves out the tied
//! packages that it does not ask for, and is asked again with those that turn out to be needed.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use boincpack_cache::Builder;
use boincpack_model::normalise_name;
use boincpack_packages::no_solution::{NoSolution, if_solvable, name_in};
use boincpack_recipe::parse_requirement;
use toml::{Table, Value, toml};

use crate::WheelResolver;
use crate::indexes::{DEFAULT_INDEX, Index, Indexes};
use crate::query::{Candidate, Query, unknown_in};

/// The tied packages of one question.
pub struct Ties {
    pub asked: BTreeSet<String>,
    pub left_out: BTreeSet<String>,
}

impl Ties {
    /// A `pyproject.toml` that asks for the packages, each from its index.
    pub fn project(&self, builder: Builder, indexes: &Indexes, scratch: &Path) -> Result<Table> {
        let mut sources = Table::new();
        let mut listed = Vec::new();
        let tied = self.asked.iter().filter_map(|name| Some((name, indexes.tied_to(name)?)));
        for (name, index) in tied {
            let label = format!("for-{name}");
            let url = index.address(builder, &scratch.join(&label))?;
            let format = if matches!(index, Index::Page(_)) { "flat" } else { "simple" };
            let source = label.as_str();
            sources.insert(name.clone(), Value::Table(toml! { index = source }));
            listed.push(toml! {
                name = label
                url = url
                format = format
                explicit = true
            });
        }
        let names = Vec::from_iter(self.asked.iter().cloned());
        Ok(toml! {
            [project]
            name = "boincpack-question"
            version = "0"
            dependencies = names

            [tool.uv]
            sources = sources
            index = listed
        })
    }
}

impl WheelResolver<'_> {
    /// One answer to `query`, in which each tied package that it asks for is from its own index.
    pub(crate) fn ask(&self, query: &Query) -> Result<Vec<Candidate>> {
        let indexes = self.indexes()?;
        let ties = self.ties(query, &indexes)?;
        let mut query = query.clone();
        let overridden = self.settle_overrides(&mut query, &ties)?;
        query.excludes.extend(ties.left_out.iter().cloned());
        let mut found = self.ask_uv(&query, |folder| {
            let project = folder.join("ties").join("pyproject.toml");
            fs_err::create_dir(folder.join("ties"))?;
            fs_err::write(&project, ties.project(self.builder, &indexes, folder)?.to_string())?;
            Ok((!ties.asked.is_empty()).then_some(project))
        })?;
        for package in overridden {
            if let Some(by_file) = found.iter_mut().find(|found| found.name == package.name) {
                *by_file = package;
            }
        }
        Ok(found)
    }

    fn ties(&self, query: &Query, indexes: &Indexes) -> Result<Ties> {
        let mut ties = Ties { asked: BTreeSet::new(), left_out: BTreeSet::new() };
        if self.env.index_for.is_empty() {
            return Ok(ties);
        }
        let hosts = self.markers()?;
        let needed = (query.requirements.iter().filter_map(|line| parse_requirement(line).ok()))
            .filter(|requirement| requirement.marker.evaluate(&hosts, &[]));
        ties.asked.extend(needed.map(|requirement| requirement.name.to_string()));
        let exact = self.env.index_for.keys().filter(|key| key.is_exact()).map(|key| &key.0);
        // A package that may be built must not run a stranger's code under its name.
        ties.left_out.extend(exact.chain(self.env.build.iter().map(|name| &name.0)).cloned());
        ties.left_out.extend(query.requirements.iter().map(|line| normalise_name(name_in(line))));
        ties.left_out.retain(|name| !ties.asked.contains(name) && !query.forbidden.contains(name));

        // These come from conda, or from a place that the recipe gives.
        let placed =
            query.requirements.iter().chain(&query.constraints).filter(|line| line.contains(" @ "));
        let placed = BTreeSet::from_iter(placed.map(|line| normalise_name(name_in(line))));
        for names in [&mut ties.asked, &mut ties.left_out] {
            names.retain(|name| indexes.tied_to(name).is_some() && !placed.contains(name));
        }
        Ok(ties)
    }

    /// uv forgets a package's index when an override replaces its requirement. So such a package
    /// is chosen by itself, and its override in `query` then names the file. Gives those packages.
    fn settle_overrides(&self, query: &mut Query, ties: &Ties) -> Result<Vec<Candidate>> {
        let name_of = |line: &String| normalise_name(name_in(line));
        let is_tied = |line: &&String| ties.asked.contains(&name_of(line)) && !line.contains(" @ ");
        let requirements = Vec::from_iter(query.overrides.iter().filter(is_tied).cloned());
        if requirements.is_empty() {
            return Ok(Vec::new());
        }
        let alone =
            Query { requirements, overrides: Vec::new(), is_shallow: true, ..query.clone() };
        let chosen = self.ask(&alone)?;
        for line in &mut query.overrides {
            let Some(package) = chosen.iter().find(|package| package.name == name_of(line)) else {
                continue;
            };
            let file = self.best_wheel(&package.wheels).or(package.source.as_ref());
            let file = file.with_context(|| {
                format!(
                    "the index that `index_for` gives for `{}` has no file of it for {}",
                    package.name, self.platform.name
                )
            })?;
            let extras = parse_requirement(line).map(|parsed| parsed.extras).unwrap_or_default();
            let extras = Vec::from_iter(extras.iter().map(ToString::to_string)).join(",");
            *line = format!("{}[{extras}] @ {}", package.name, file.url);
        }
        Ok(chosen)
    }

    /// Fails if conda has installed a package that is to come from an index of the recipe's.
    pub(crate) fn ensure_untied(&self, provided: &str) -> Result<()> {
        /// These come with conda's Python, and a project's lock may have them from any index.
        const INSTALLERS: [&str; 3] = ["pip", "setuptools", "wheel"];
        let ties =
            self.env.index_for.iter().filter(|(key, _)| key.0 != "*" && key.matches(provided));
        let tie = ties.max_by_key(|(key, _)| (key.is_exact(), key.0.len()));
        let is_tied = tie.is_some_and(|(_, index)| index != DEFAULT_INDEX);
        ensure!(
            !is_tied || INSTALLERS.contains(&provided) || self.env.from.is_some(),
            "`index_for` ties `{provided}` to an index, and a conda package would take its place. \
             Move the conda packages that bring it to [env] pypi, or remove the tie"
        );
        Ok(())
    }

    /// The answer to `query`, with each tied package that the others need.
    pub(crate) fn ask_with_ties(&self, query: &Query) -> Result<Vec<Candidate>> {
        if self.env.index_for.is_empty() {
            return self.ask(query);
        }
        let mut query = query.clone();
        loop {
            let outcome = self.ask(&query);
            let more = self.also_needed(&query, &outcome)?;
            if more.is_empty() {
                return outcome;
            }
            query.requirements.extend(more);
        }
    }

    fn also_needed(&self, query: &Query, outcome: &Result<Vec<Candidate>>) -> Result<Vec<String>> {
        let indexes = self.indexes()?;
        // Only a pattern's packages can turn up unasked, in the answer or as the cause of there being none.
        let met = match outcome {
            Ok(found) => Vec::from_iter(found.iter().map(|package| package.name.clone())),
            Err(error) => match error.downcast_ref() {
                Some(NoSolution(words)) => unknown_in(words),
                None => Vec::new(),
            },
        };
        let Ties { asked, left_out } = self.ties(query, &indexes)?;
        let with_met =
            Query { requirements: [query.requirements.clone(), met].concat(), ..query.clone() };
        let unasked =
            Vec::from_iter(self.ties(&with_met, &indexes)?.asked.difference(&asked).cloned());
        let (Ok(found), []) = (outcome, &unasked[..]) else {
            return Ok(unasked);
        };

        let mut held = query.clone();
        let versioned = found.iter().filter(|package| !package.version.is_empty());
        held.constraints.extend(versioned.map(Candidate::exactly));
        let needs_any = |names: Vec<String>| -> Result<bool> {
            Ok(if_solvable(self.ask(&Query { forbidden: names, ..held.clone() }))?.is_none())
        };
        let mut needed = Vec::new();
        if !left_out.is_empty() && needs_any(left_out.iter().cloned().collect())? {
            for name in left_out {
                if needs_any(vec![name.clone()])? {
                    needed.push(name);
                }
            }
        }
        Ok(needed)
    }
}
