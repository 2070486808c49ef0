//! Keeping a run's outputs, and judging them as the server will.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use boincpack_agreement::{Disagreement, Invalid, Judge, merged};
use boincpack_boinc::server::Templates;
use boincpack_boinc::validation::{Comparison, OutputRules, Tolerance};
use boincpack_cache::{Area, Builder, Cache, Scratch};
use boincpack_model::{Finding, FindingKind};
use boincpack_pack::Digest;
use boincpack_support::text::listed;
use boincpack_tools::Sandbox;

use crate::{RunOutputs, TrialReports};

/// An output's name within its entry in the cache.
const FILE: &str = "output";

fn place(cache: &Cache, digest: Digest) -> Option<PathBuf> {
    cache.find(Area::Results, digest).map(|entry| entry.join(FILE))
}

pub fn is_kept(cache: &Cache, digest: Digest) -> bool {
    place(cache, digest)
        .is_some_and(|path| Digest::of_file(&path).is_ok_and(|found| found == digest))
}

/// A release's rules, on the builder.
pub struct OutputJudge<'a> {
    cache: &'a Cache,
    rules: OutputRules,
    scratch: Scratch<'a>,
    /// Where a recipe's script sees the system's programs, as on a server, and none of the user's files.
    sandbox: Option<Sandbox>,
}

impl<'a> OutputJudge<'a> {
    pub fn new(builder: Builder<'a>, templates: &Templates) -> Result<Self> {
        let rules = templates.output_rules();
        let scratch = builder.cache.scratch()?;
        let has_script = rules
            .validation
            .0
            .values()
            .any(|rule| matches!(rule.comparison, Comparison::Script(_)));
        let mut sandbox = if has_script { Sandbox::new(builder)?.ok() } else { None };
        if let Some(sandbox) = &mut sandbox {
            sandbox.add([
                "--new-session",
                "--tmpfs",
                "/tmp",
                "--clearenv",
                "--setenv",
                "PATH",
                "/usr/local/bin:/usr/bin:/bin",
            ]);
            sandbox.show_system(&["/usr"]).show(builder.cache.root()).lend(scratch.path());
        }
        Ok(Self { cache: builder.cache, rules, scratch, sandbox })
    }

    fn ask<T>(&self, question: impl FnOnce(Judge) -> T) -> T {
        let command = |script: &Path| {
            self.sandbox
                .as_ref()
                .map_or_else(|| Command::new(script), |sandbox| sandbox.command(script))
        };
        question(Judge { rules: &self.rules, scratch: self.scratch.path(), command: &command })
    }

    /// Why the server would reject the outputs in `slot`.
    pub fn rejections(&self, slot: &Path) -> Vec<Finding> {
        let findings = self.rules.names.iter().filter_map(|name| {
            let path = Some(slot.join(name)).filter(|path| path.is_file());
            let (cause, fix) = match self.ask(|judge| judge.check(name, path.as_deref())) {
                Ok(None) => return None,
                Ok(Some(Invalid { key, cause })) => (
                    format!("the server would reject this result. {cause}"),
                    format!("mend the job. If a NaN or an infinity is meant, give {key:?} allow_nan = true under [validate]; for a log, write {key:?} = \"any\""),
                ),
                Err(error) => (format!("the server could not judge this result. {error}"), "mend the script under [validate]".to_owned()),
            };
            Some(FindingKind::Validate.error(name, cause, fix))
        });
        findings.collect()
    }

    /// Copies the outputs that `slot` has into the cache, as the next run empties it.
    pub fn keep(&self, slot: &Path) -> Result<RunOutputs> {
        let cache = self.cache;
        let mut kept = RunOutputs::new();
        for name in self.rules.names.iter().filter(|name| slot.join(name).is_file()) {
            let digest = Digest::of_file(&slot.join(name))?;
            if !is_kept(cache, digest) {
                let entry = cache.scratch()?;
                fs_err::copy(slot.join(name), entry.path().join(FILE))?;
                cache.evict(Area::Results, digest)?;
                cache.put(Area::Results, digest, entry)?;
            }
            kept.insert(name.clone(), digest);
        }
        Ok(kept)
    }

    /// How two runs disagree on one output.
    pub fn compare(&self, name: &str, runs: [&RunOutputs; 2]) -> Result<Vec<Disagreement>> {
        let paths = runs.map(|run| run.get(name).and_then(|digest| place(self.cache, *digest)));
        Ok(self.ask(|judge| judge.compare(name, [paths[0].as_deref(), paths[1].as_deref()]))?)
    }

    /// Any two hosts may get the replicas of one job. So every run must agree with every other, in
    /// its own cell and in each other. Gives each finding with the name of its cell.
    pub fn disagreements(&self, reports: &TrialReports) -> Result<Vec<(String, Finding)>> {
        let runs = Vec::from_iter(
            reports
                .iter()
                .flat_map(|(cell, report)| report.outputs.iter().map(move |run| (cell, run))),
        );
        let mut findings = Vec::new();
        for name in &self.rules.names {
            let mut compared = std::collections::BTreeSet::new();
            let mut cell_by_key = BTreeMap::new();
            let mut all = Vec::new();
            for (place, (cell, run)) in runs.iter().enumerate() {
                for (other_cell, other) in runs[..place]
                    .iter()
                    .filter(|(_, other)| compared.insert([run.get(name), other.get(name)]))
                {
                    let who = if cell == other_cell {
                        format!("two runs on {cell}")
                    } else {
                        format!("{other_cell} and {cell}")
                    };
                    for found in self.compare(name, [other, run])? {
                        cell_by_key.entry(found.key.clone()).or_insert(*cell);
                        all.push(Disagreement {
                            cause: format!(
                                "{who} would not agree, so no quorum would be reached. {}",
                                found.cause
                            ),
                            ..found
                        });
                    }
                }
            }
            for Disagreement { key, cause, tolerance } in merged(all) {
                findings.push((
                    cell_by_key[&key].clone(),
                    FindingKind::Validate.error(name, cause, self.how_to_agree(&key, tolerance)),
                ));
            }
        }
        Ok(findings)
    }

    fn how_to_agree(&self, key: &str, tolerance: Option<Tolerance>) -> String {
        /// A wider tolerance would let wrong results pass.
        const WIDEST_ROUNDING: f64 = 1e-2;
        let mend = format!(
            "have the job write the same on every host, with no time, path or unseeded random number. \
             If the file does not matter, write {key:?} = \"any\" under [validate]"
        );
        let Some(Tolerance { relative, absolute }) = tolerance else { return mend };
        let figures = [("relative", relative), ("absolute", absolute)]
            .into_iter()
            .filter(|(_, figure)| *figure > 0.0);
        let allows_nan = self.rules.validation.0.get(key).is_some_and(|rule| rule.allow_nan);
        let parts = figures.map(|(name, figure)| format!("{name} = {figure:e}"));
        let rule = listed(parts.chain(allows_nan.then(|| "allow_nan = true".to_owned())));
        match relative.max(absolute) <= WIDEST_ROUNDING {
            true => format!(
                "if that is only rounding, then under [validate] this would do: {key:?} = {{ {rule} }}"
            ),
            false => format!(
                "{mend}. A tolerance would have to be {{ {rule} }}, which is more than rounding"
            ),
        }
    }
}
