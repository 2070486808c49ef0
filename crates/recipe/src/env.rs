//! The `[env]` table, and what it comes to for one platform.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::Error;

use crate::platform::{Platform, selected};
use crate::{CondaSpec, PackageName, PackagePattern, Pattern, Place, Requirement, Variable};

/// The conda channel of a recipe that names none.
pub const DEFAULT_CHANNEL: &str = "conda-forge";

/// The packages and files of the environment.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Env {
    /// Conda channels, the most preferred first. Each is a name, a URL or a folder. The default is
    /// `["conda-forge"]`.
    pub channels: Vec<String>,
    /// Conda packages, such as `python=3.13`. Write `channel::name` to take one from a certain one
    /// of the `channels`.
    pub conda: Vec<CondaSpec>,
    /// Python packages: names with versions, folders, URLs or git repositories. What conda provides
    /// is not installed again, and its version must suit the wheels.
    pub pypi: Vec<Requirement>,
    /// Packages of an index that may be built from source, which runs their code on the builder.
    /// For all others, only wheels are used.
    pub build: Vec<PackageName>,
    /// Limits on the versions of Python packages. A limit does not add its package.
    pub constraints: Vec<Requirement>,
    /// Requirements that take the place of every other on the same Python package. The
    /// `unmet-requirement` check still reports what they overrule.
    pub overrides: Vec<Requirement>,
    /// With `true`, a Python package's pre-release counts as any other release.
    pub prereleases: Option<bool>,
    /// Wheel indexes or folders to search before the default index. A package comes from the first
    /// that has it. To search the default index sooner, list `default`.
    pub indexes: Vec<String>,
    /// Pages of links to wheels, whose versions are added to those of the indexes. An index's page
    /// for one package is such a page.
    pub find_links: Vec<String>,
    /// Ties Python packages to the one index that each may come from, as in `{ torch = "URL" }`.
    /// A name may hold `*`. It does not add its package. The index may also be a folder of wheels,
    /// `links+URL` for a page of links, or `default`.
    #[serde(deserialize_with = "each_package_once")]
    #[schemars(with = "BTreeMap<PackagePattern, String>")]
    pub index_for: BTreeMap<PackagePattern, String>,
    /// With `false`, no package comes from the default index.
    pub default_index: Option<bool>,
    /// A ready environment, as a folder or an archive, to use instead of `conda`.
    pub from: Option<Place>,
    /// Patterns for the paths to leave out.
    pub exclude: Vec<Pattern>,
    /// Patterns for paths that ship even though an exclusion matches them. On Windows, a pattern
    /// also saves the same path under `Library` from the default exclusions.
    pub keep: Vec<Pattern>,
    /// With `false`, static libraries, headers, documentation and build leftovers ship too.
    pub default_excludes: Option<bool>,
    /// Picks the owner of a path that two packages hold with different bytes, as in `{ "pattern" =
    /// "package" }`. If both have one name, write `conda:name` or `pypi:name`.
    pub prefer: BTreeMap<Pattern, String>,
    /// With `false`, no `.pyc` files ship.
    pub bytecode: Option<bool>,
    /// Environment variables for every task.
    pub variables: BTreeMap<Variable, String>,
    /// Additions for the platforms that a selector names, as in `[env.when.windows]`. It takes the
    /// same keys.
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
            env.index_for.extend(more.index_for);
            env.default_index = more.default_index.or(env.default_index);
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
        Ok(env)
    }
}

/// `My_Lib` and `my-lib` are two keys to TOML, and one package.
fn each_package_once<'de, D: serde::Deserializer<'de>>(
    table: D,
) -> Result<BTreeMap<PackagePattern, String>, D::Error> {
    let mut indexes = BTreeMap::new();
    for (written, index) in BTreeMap::<String, String>::deserialize(table)? {
        let name = PackagePattern::try_from(written).map_err(D::Error::custom)?;
        if indexes.insert(name.clone(), index).is_some() {
            return Err(D::Error::custom(format!(
                "`{name}` is named twice; keep one index for it"
            )));
        }
    }
    Ok(indexes)
}
