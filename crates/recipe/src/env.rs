//! The `[env]` table, and what it comes to for one platform.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::platform::{Platform, selected};
use crate::{CondaSpec, PackageName, Pattern, Place, Requirement, Variable};

/// The conda channel of a recipe that names none.
pub const DEFAULT_CHANNEL: &str = "conda-forge";

/// The packages and files of the environment.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Env {
    /// Conda channels, the most preferred first.
    pub channels: Vec<String>,
    /// Conda packages.
    pub conda: Vec<CondaSpec>,
    /// Python packages: from an index, a git repository, a URL or a folder.
    pub pypi: Vec<Requirement>,
    /// Packages of an index that may be built from source, which runs their code on the builder.
    pub build: Vec<PackageName>,
    /// Limits on the versions of Python packages, which ask for none of them.
    pub constraints: Vec<Requirement>,
    /// Requirements that take the place of every other on the same Python package.
    pub overrides: Vec<Requirement>,
    /// Whether a Python package's pre-release counts as any other.
    pub prereleases: Option<bool>,
    /// Wheel indexes or folders, searched before the default index.
    pub indexes: Vec<String>,
    /// Pages of links to wheels, whose versions are added to the indexes'.
    pub find_links: Vec<String>,
    /// A ready folder or archive, instead of `conda`.
    pub from: Option<Place>,
    /// Paths that do not ship.
    pub exclude: Vec<Pattern>,
    /// Paths that ship even though an exclusion matches them.
    pub keep: Vec<Pattern>,
    /// Whether static libraries, headers and documentation are left out, as they are by default.
    pub default_excludes: Option<bool>,
    /// For paths that two packages own, the package whose file ships.
    pub prefer: BTreeMap<Pattern, String>,
    /// Whether Python is compiled ahead of time, as it is by default.
    pub bytecode: Option<bool>,
    /// Variables that every task gets.
    pub variables: BTreeMap<Variable, String>,
    /// Additions for the platforms that a selector names.
    pub when: BTreeMap<String, Env>,
}

impl Env {
    /// This table plus each `when` table that selects `platform`.
    pub fn for_platform(&self, platform: &Platform) -> Result<Self> {
        let mut env = Self { when: BTreeMap::new(), ..self.clone() };
        for more in selected(&self.when, platform).cloned() {
            ensure!(
                more.when.is_empty(),
                "`when` tables do not nest; name a whole platform, as in [env.when.{}]",
                platform.name
            );
            env.channels.extend(more.channels);
            env.conda.extend(more.conda);
            env.pypi.extend(more.pypi);
            env.build.extend(more.build);
            env.constraints.extend(more.constraints);
            env.overrides.extend(more.overrides);
            env.prereleases = more.prereleases.or(env.prereleases);
            env.find_links.extend(more.find_links);
            env.indexes.extend(more.indexes);
            env.exclude.extend(more.exclude);
            env.keep.extend(more.keep);
            env.prefer.extend(more.prefer);
            env.variables.extend(more.variables);
            env.from = more.from.or(env.from);
            env.default_excludes = more.default_excludes.or(env.default_excludes);
            env.bytecode = more.bytecode.or(env.bytecode);
        }
        if env.channels.is_empty() {
            env.channels.push(DEFAULT_CHANNEL.to_owned());
        }
        ensure!(
            env.constraints.iter().chain(&env.overrides).all(|limit| limit.as_direct().is_none()),
            "[env] constraints or overrides holds a path or URL; list that under `pypi`"
        );
        ensure!(
            env.from.is_none() || env.conda.is_empty(),
            "{} has both `from` and `conda`; a ready environment takes only `pypi` additions",
            platform.name
        );
        ensure!(
            env.from.is_some() || !env.conda.is_empty(),
            "{} has no environment; add `conda = [\"python=3.13\"]` or `from` under [env]",
            platform.name
        );
        Ok(env)
    }
}
