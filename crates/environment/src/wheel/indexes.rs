//! Where wheels are looked for: the recipe's indexes and folders, then the builder's own.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use boincpack_recipe::Env;
use boincpack_support::process::text_variable;
use boincpack_tree::normalise_name;
use url::Url;

use crate::conda::expand_variables;

const EXTRA_VARIABLES: [&str; 3] = ["UV_INDEX", "UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL"];
const DEFAULT_VARIABLES: [&str; 3] = ["UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"];

#[derive(Default)]
pub struct Indexes {
    folders: Vec<PathBuf>,
    pages: Vec<String>,
    extra: Vec<String>,
    default: Option<String>,
}

impl Indexes {
    pub fn new(env: &Env, recipe_folder: &Path) -> Result<Self> {
        let default = DEFAULT_VARIABLES.into_iter().find_map(text_variable);
        let mut indexes = Self { default, ..Self::default() };
        let pages = env.find_links.iter().map(|page| (page, true));
        for (index, is_page) in env.indexes.iter().map(|index| (index, false)).chain(pages) {
            let index = expand_variables(index.trim())?;
            if index.contains("://") {
                (if is_page { &mut indexes.pages } else { &mut indexes.extra }).push(index);
            } else {
                let folder = recipe_folder.join(index.replace('\\', "/"));
                indexes.folders.push(std::path::absolute(folder)?);
            }
        }
        let listed = EXTRA_VARIABLES.into_iter().find_map(text_variable).unwrap_or_default();
        indexes.extra.extend(listed.split_whitespace().map(str::to_owned));
        Ok(indexes)
    }

    /// The folders on this machine in which wheels of `package` may lie.
    pub fn local_folders(&self, package: &str) -> Vec<PathBuf> {
        let local_indexes = (self.extra.iter().chain(&self.default)).filter_map(|index| {
            Url::parse(index).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
        });
        let pages = local_indexes.map(|index| index.join(normalise_name(package)));
        self.folders.iter().cloned().chain(pages).collect()
    }

    /// URLs go in variables, where other users of the machine cannot read their passwords.
    pub fn name_to(&self, uv: &mut Command) {
        // uv reads the variable only if no folder is named beside it, and divides it at commas.
        let as_url = |folder: &PathBuf| Some(super::uv::file_url(folder).ok()?.to_string());
        let links = self.folders.iter().filter_map(as_url).chain(self.pages.iter().cloned());
        let links = Vec::from_iter(links.map(|url| url.replace(',', "%2C")));
        uv.envs((!links.is_empty()).then(|| ("UV_FIND_LINKS", links.join(","))));
        for name in EXTRA_VARIABLES.into_iter().chain(DEFAULT_VARIABLES) {
            uv.env_remove(name);
        }
        uv.envs((!self.extra.is_empty()).then(|| (EXTRA_VARIABLES[0], self.extra.join(" "))));
        uv.envs(self.default.as_ref().map(|url| (DEFAULT_VARIABLES[0], url)));
    }

    /// uv leaves credentials out of the addresses that it gives. A wheel gets those of the nearest
    /// index on its own server, and never another server's.
    pub fn with_credentials(&self, mut wheel: Url) -> Url {
        // uv's variables may give an index as `name=URL`.
        let parse =
            |text: &String| Url::parse(text).ok().or_else(|| text.split_once('=')?.1.parse().ok());
        let shared_start = |index: &Url| {
            index.path().split('/').zip(wheel.path().split('/')).take_while(|(a, b)| a == b).count()
        };
        let nearest = (self.extra.iter().chain(&self.pages).chain(&self.default).filter_map(parse))
            .filter(|index| index.origin() == wheel.origin() && index.authority().contains('@'))
            .max_by_key(shared_start);
        if let Some(index) = nearest {
            // These fail only for a URL with no host, which shares no origin.
            let _ = (wheel.set_username(index.username()), wheel.set_password(index.password()));
        }
        wheel
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wheel_gets_only_its_own_servers_credentials() {
        let extra = ["https://a:1@own.example/a/simple", "b=https://b:p%40ss@own.example/b/simple"];
        let indexes = Indexes { extra: extra.map(String::from).to_vec(), ..Indexes::default() };
        for (wheel, credentials) in [
            ("https://own.example/a/files/x.whl", "a:1@"),
            ("https://own.example/b/files/x.whl", "b:p%40ss@"),
            ("http://own.example/a/x.whl", ""),
            ("https://files.example/a/x.whl", ""),
        ] {
            let expected = wheel.replace("://", &format!("://{credentials}"));
            assert_eq!(indexes.with_credentials(wheel.parse().unwrap()).as_str(), expected);
        }
    }
}
