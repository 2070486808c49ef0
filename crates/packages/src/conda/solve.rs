//! Choosing conda packages with rattler, for a platform that is given and never detected.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use boincpack_cache::{Builder, download};
use boincpack_pack::Digest;
use boincpack_recipe::{CondaPin, parse_conda_spec, split_channel};
use boincpack_support::text::check_expression_size;
use rattler_conda_types::{GenericVirtualPackage, MatchSpec, RepoDataRecord, Subdir};
use rattler_solve::{SolverImpl, SolverTask, resolvo};

use super::{CondaChannels, PackageLists};
use crate::no_solution::NoSolution;

/// One question for conda's solver.
#[derive(Clone)]
pub struct SolveRequest<'a> {
    /// Where to look.
    pub channels: &'a CondaChannels,
    /// Those channels' package lists.
    pub lists: &'a PackageLists,
    /// conda's name for the system.
    pub subdir: &'a str,
    /// What the solver may assume of hosts.
    pub virtual_packages: &'a BTreeMap<String, String>,
    /// The least processor, as `__archspec` names it.
    pub processor: &'a str,
    /// The packages that are asked for.
    pub specs: Vec<String>,
    /// Packages to keep if the specs still allow them.
    pub earlier: &'a [CondaPin],
    /// Bounds on packages, which ask for none of them.
    pub constraints: Vec<String>,
    /// Those of these packages that are built for CUDA get no other kind of build.
    pub stay_on_gpu: &'a [CondaPin],
}

/// Gives an error of the kind [`NoSolution`] if nothing fits.
pub fn solve(builder: Builder, problem: &SolveRequest) -> Result<Vec<CondaPin>> {
    let channels = problem.channels.resolve()?;
    let subdir: Subdir = problem.subdir.parse().context("check the platform's conda_subdir")?;
    let labels = problem.channels.labels();
    // `channel::name` means the recipe's channel of that name, wherever that is today.
    let parse = |text: &String| {
        let (channel, rest) = split_channel(text);
        let Some(place) = channel.and_then(|name| problem.channels.place_of(name)) else {
            return parse_conda_spec(text);
        };
        Ok(MatchSpec { channel: Some(channels[place].clone().into()), ..parse_conda_spec(rest)? })
    };
    let specs: Vec<MatchSpec> = problem.specs.iter().map(parse).collect::<Result<_>>()?;

    let repodata = problem.lists.records(builder.cache, &channels, subdir, &specs)?;
    for record in repodata.iter().flat_map(|subdir| subdir.iter()) {
        let needs = record.package_record.depends.iter().chain(&record.package_record.constrains);
        for spec in needs {
            check_expression_size(spec).map_err(anyhow::Error::msg).with_context(|| {
                format!("the channel's entry for {} cannot be read", record.identifier)
            })?;
        }
    }

    let digest_of =
        |record: &RepoDataRecord| record.package_record.sha256.map(|h| Digest(h.into()));
    let records = || repodata.iter().flat_map(|subdir| subdir.iter());
    let among = |pins: &[CondaPin]| {
        let is_pinned = |record: &&_| pins.iter().any(|pin| Some(pin.sha256) == digest_of(record));
        Vec::from_iter(records().filter(is_pinned))
    };
    let on_gpu = among(problem.stay_on_gpu).into_iter().filter(|record| is_for_cuda(record));
    let on_gpu = Vec::from_iter(on_gpu.map(|record| &record.package_record.name));
    let is_allowed = |record: &&RepoDataRecord| {
        !on_gpu.contains(&&record.package_record.name) || is_for_cuda(record)
    };
    let mut task: SolverTask<_> =
        repodata.iter().map(|subdir| subdir.iter().filter(is_allowed)).collect();
    task.specs = specs;
    task.constraints =
        problem.constraints.iter().map(|spec| parse_conda_spec(spec)).collect::<Result<_>>()?;
    task.locked_packages = among(problem.earlier).into_iter().filter(is_allowed).collect();
    let versioned = problem.virtual_packages.iter().filter(|(name, _)| *name != "__archspec");
    let versioned = versioned.map(|(name, version)| (name.as_str(), version.as_str(), "0"));
    for (name, version, build) in versioned.chain([("__archspec", "1", problem.processor)]) {
        task.virtual_packages.push(GenericVirtualPackage {
            name: name.parse()?,
            version: version.parse()?,
            build_string: build.parse()?,
        });
    }
    let solution = resolvo::Solver.solve(task).map_err(|error| NoSolution(error.to_string()));
    let solution = solution.context(
        "no set of conda packages fits; loosen or remove the pin below, or add a channel",
    )?;

    let mut pins = Vec::new();
    for record in solution.records {
        let (channel, file) = (channels.iter().zip(&labels))
            .filter_map(|(channel, label)| {
                Some((label, record.url.as_str().strip_prefix(channel.base_url.as_str())?))
            })
            .min_by_key(|(_, file)| file.len())
            .with_context(|| {
                format!(
                    "{} comes from a channel that the recipe does not list; add it",
                    record.identifier
                )
            })?;
        let sha256 = match digest_of(&record) {
            Some(sha256) => sha256,
            None => download::hash_of(builder, file, record.url.clone())?,
        };
        let size = record.package_record.size.unwrap_or(0);
        pins.push(CondaPin { channel: channel.clone(), file: file.to_owned(), size, sha256 });
    }
    pins.sort_by(|a, b| a.name_and_version().cmp(&b.name_and_version()));
    Ok(pins)
}

fn is_for_cuda(record: &RepoDataRecord) -> bool {
    let signs = ["__cuda", "cuda-version", "cudatoolkit", "pytorch-cuda"];
    record.package_record.depends.iter().any(|spec| signs.iter().any(|sign| spec.starts_with(sign)))
}
