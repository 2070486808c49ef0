//! The `[data]` tables: weights and reference data, which a host installs once.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boincpack_pack::{Digest, Root};
use boincpack_target::Os;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::{Pattern, matcher};

/// One set of data.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DataSet {
    /// A file, a folder or an archive anywhere on the builder, a URL, or a Hugging Face model as in
    /// `hf://Xenova/all-MiniLM-L6-v2`, with `@REVISION` if need be.
    pub from: String,
    /// Patterns for the files to take. The default is all.
    #[serde(default)]
    pub include: Vec<Pattern>,
    /// Patterns for the files to leave out.
    #[serde(default)]
    pub exclude: Vec<Pattern>,
    /// Its licence, for the bill of materials and the announcement. The default is the one that the hub names.
    pub license: Option<String>,
}

/// Where a set comes from.
pub enum DataSource {
    /// A file, folder or archive on the builder.
    Local(PathBuf),
    /// A file or archive on a server.
    Url(Url),
    /// A model on the Hugging Face hub.
    Hub {
        /// As in `Xenova/all-MiniLM-L6-v2`.
        id: String,
        /// A branch, tag or commit.
        revision: String,
    },
}

impl DataSet {
    /// `folder` is the recipe's.
    pub fn source(&self, folder: &Path) -> Result<DataSource> {
        let from = self.from.trim();
        let page = from
            .strip_prefix("https://huggingface.co/")
            .filter(|rest| rest.trim_end_matches('/').split('/').count() <= 2);
        if let Some(model) =
            ["hf://", "hf:"].iter().find_map(|start| from.strip_prefix(start)).or(page)
        {
            let (id, revision) = model
                .trim_end_matches('/')
                .split_once('@')
                .unwrap_or((model.trim_end_matches('/'), "main"));
            let is_plain = |text: &str| {
                text.split('/').all(|part| {
                    !part.is_empty()
                        && !part.starts_with('.')
                        && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
                })
            };
            ensure!(
                is_plain(id) && is_plain(revision) && id.split('/').count() <= 2,
                "`from` names no model; write hf://OWNER/MODEL, and pick its files with `include`"
            );
            return Ok(DataSource::Hub { id: id.to_owned(), revision: revision.to_owned() });
        }
        match from.split_once("://") {
            Some(("http" | "https", _)) => {
                Ok(DataSource::Url(from.parse().context("`from` is no URL")?))
            }
            Some((scheme, _)) => bail!(
                "`from` starts with {scheme}://; give a path, an https URL or hf://OWNER/MODEL"
            ),
            None if from.is_empty() => bail!("`from` is empty; name a file, folder, URL or model"),
            None => {
                Ok(DataSource::Local(match from.strip_prefix("~/").zip(std::env::home_dir()) {
                    Some((inside, home)) => home.join(inside),
                    None => folder.join(from.replace('\\', "/")),
                }))
            }
        }
    }

    /// Keeps those of `files` that the patterns pick, by the path that `path_of` gives for each.
    pub fn pick<T>(&self, files: &mut Vec<T>, path_of: impl Fn(&T) -> &str) -> Result<()> {
        let of =
            |patterns: &[Pattern]| matcher(patterns.iter().map(|pattern| &pattern.0), Os::Linux);
        for pattern in &self.include {
            let own = of(std::slice::from_ref(pattern))?;
            let some = || boincpack_support::text::listed(files.iter().take(12).map(&path_of));
            ensure!(
                files.iter().any(|file| own.is_match(path_of(file))),
                "`include` has `{pattern}`, which matches no file. It has {}",
                some()
            );
        }
        let (included, excluded) = (of(&self.include)?, of(&self.exclude)?);
        files.retain(|file| {
            (self.include.is_empty() || included.is_match(path_of(file)))
                && !excluded.is_match(path_of(file))
        });
        ensure!(!files.is_empty(), "it holds no file; check `from` and its patterns");
        Ok(())
    }

    /// A fingerprint of what the lock is asked for. A URL's login may change.
    pub fn inputs(&self, source: &DataSource) -> Digest {
        match source {
            DataSource::Url(url) => {
                Digest::of_json(&(url.host_str(), url.port(), url.path(), url.query()))
            }
            _ => Digest::of_json(&(self.from.trim(), &self.include, &self.exclude)),
        }
    }

    pub(crate) fn check(&self, name: &str) -> Result<()> {
        ensure!(
            Root::data(name).is_some(),
            "give it a name of at most 27 small letters, digits, `_` and `-`"
        );
        self.source(Path::new("")).map(drop)
    }

    /// The variable that holds the folder of the set `name`.
    pub fn variable(name: &str) -> String {
        format!("BOINCPACK_DATA_{}", name.to_uppercase().replace('-', "_"))
    }
}
