//! Where wheels are looked for: the recipe's indexes and folders, then the builder's own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use boincpack_cache::Builder;
use boincpack_model::normalise_name;
use boincpack_packages::variables::{address_variable, expand_variables};
use boincpack_recipe::{Env, PackagePattern};
use boincpack_support::decoding::ensure_plain_file;
use url::Url;
use walkdir::WalkDir;

use crate::folder_index;
use crate::urls::file_url;
use crate::uv::{DEFAULT_VARIABLES, EXTRA_VARIABLES, public_index};

/// What a recipe calls the builder's default index.
pub const DEFAULT_INDEX: &str = "default";
/// What stands before the address of a page of links in `index_for`.
pub const PAGE_OF_LINKS: &str = "links+";

/// Whether this is the public index, or the mirror that the builder has in its place.
pub fn is_default_index(builder: Builder, address: &str) -> Result<bool> {
    let place = |url: Url| (url.origin(), url.path().trim_end_matches('/').to_owned());
    let Some(own) = url_in(address).map(place) else {
        return Ok(false);
    };
    let mirror = DEFAULT_VARIABLES.into_iter().find_map(address_variable);
    // Only an address of the public one's shape is worth fetching uv for.
    let may_be_public = address.starts_with("https://") && own.1 == "/simple";
    Ok(mirror.as_deref().and_then(url_in).is_some_and(|mirror| place(mirror) == own)
        || may_be_public && place(public_index(builder)?) == own)
}

#[derive(Clone)]
pub enum Index {
    /// It has a page for each package.
    Server(String),
    /// One page of links.
    Page(String),
    Folder(PathBuf),
    /// The one that uv takes if it is told of none.
    Public,
}

/// All the places where wheels are looked for.
#[derive(Default)]
pub struct Indexes {
    /// A package comes from the first that has it.
    ordered: Vec<Index>,
    /// Their versions are added to that one's.
    links: Vec<Index>,
    tied: BTreeMap<PackagePattern, Index>,
    /// Those that the builder's variables add.
    extra: Vec<String>,
    default: Option<String>,
    is_only_recipes: bool,
}

/// uv's variables may give an index as `name=URL`.
fn url_in(text: &str) -> Option<Url> {
    Url::parse(text).ok().or_else(|| text.split_once('=')?.1.parse().ok())
}

impl Index {
    /// For uv. A folder's pages are written into `pages`.
    pub fn address(&self, builder: Builder, pages: &Path) -> Result<String> {
        // uv would wait for ever on a pipe in the place of a page or wheel.
        for entry in self
            .local_folder("")
            .filter(|_| self.url().is_some())
            .iter()
            .flat_map(|folder| WalkDir::new(folder).max_depth(2))
            .flatten()
        {
            if entry.path().exists() && !entry.path().is_dir() {
                ensure_plain_file(entry.path())?;
            }
        }
        Ok(match self {
            Self::Server(address) | Self::Page(address) => address.clone(),
            Self::Folder(folder) => folder_index::write(folder, pages)?.into(),
            Self::Public => public_index(builder)?.into(),
        })
    }

    fn url(&self) -> Option<Url> {
        match self {
            Self::Server(address) | Self::Page(address) => url_in(address),
            Self::Folder(_) | Self::Public => None,
        }
    }

    fn local_folder(&self, package: &str) -> Option<PathBuf> {
        let path = || self.url().filter(|url| url.scheme() == "file")?.to_file_path().ok();
        match self {
            Self::Server(_) => Some(path()?.join(normalise_name(package))),
            Self::Page(_) => path(),
            Self::Folder(folder) => Some(folder.clone()),
            Self::Public => None,
        }
    }
}

impl Indexes {
    /// The recipe's, and those that the builder's variables name.
    pub fn new(env: &Env, recipe_folder: &Path) -> Result<Self> {
        let read = |written: &str, remote: fn(String) -> Index| -> Result<Index> {
            let place = expand_variables(written.trim())?;
            Ok(match place.contains("://") {
                true => remote(place),
                false => Index::Folder(std::path::absolute(
                    recipe_folder.join(place.replace('\\', "/")),
                )?),
            })
        };
        let default = DEFAULT_VARIABLES.into_iter().find_map(address_variable);
        let read_index = |written: &String| {
            if written == DEFAULT_INDEX && !recipe_folder.join(written).is_dir() {
                let mirror = default.as_deref().and_then(url_in);
                return Ok(mirror.map_or(Index::Public, |mirror| Index::Server(mirror.into())));
            }
            read(written, Index::Server)
        };
        let mut tied = BTreeMap::new();
        for (name, written) in &env.index_for {
            let index = match written.strip_prefix(PAGE_OF_LINKS) {
                Some(page) => read(page, Index::Page)?,
                None => read_index(written)?,
            };
            tied.insert(name.clone(), index);
        }
        let ordered = env.indexes.iter().map(read_index).collect::<Result<_>>()?;
        let extra = EXTRA_VARIABLES.into_iter().find_map(address_variable).unwrap_or_default();
        Ok(Self {
            ordered,
            links: env
                .find_links
                .iter()
                .map(|one| read(one, Index::Page))
                .collect::<Result<_>>()?,
            tied,
            extra: extra.split_whitespace().map(str::to_owned).collect(),
            default,
            is_only_recipes: env.default_index == Some(false),
        })
    }

    /// The one index that `package` may come from. Its own name counts first, then the longest pattern.
    pub fn tied_to(&self, package: &str) -> Option<&Index> {
        let name = normalise_name(package);
        self.tied.get(&PackagePattern(name.clone())).or_else(|| {
            let matching =
                self.tied.iter().filter(|(key, _)| !key.is_exact() && key.matches(&name));
            matching.max_by_key(|(key, _)| key.0.len()).map(|(_, index)| index)
        })
    }

    /// Where a build takes these tools from. They do not ship, so the default index serves too.
    pub fn for_build(mut self, tools: &[String]) -> Self {
        for index in Vec::from_iter(tools.iter().filter_map(|name| self.tied_to(name).cloned())) {
            match index {
                Index::Page(_) => self.links.push(index),
                _ => self.ordered.insert(0, index),
            }
        }
        Self { is_only_recipes: false, ..self }
    }

    fn all(&self) -> Vec<Index> {
        let builders = self.extra.iter().chain(&self.default).cloned().map(Index::Server);
        self.ordered.iter().chain(&self.links).cloned().chain(builders).collect()
    }

    /// The folders on this machine in which wheels of `package` may lie.
    pub fn local_folders(&self, package: &str) -> Vec<PathBuf> {
        let indexes = self.tied_to(package).map_or_else(|| self.all(), |own| vec![own.clone()]);
        indexes.iter().filter_map(|index| index.local_folder(package)).collect()
    }

    /// Every index that lies on this machine.
    pub fn local_places(&self) -> Vec<PathBuf> {
        let indexes = self.all().into_iter().chain(self.tied.values().cloned());
        indexes.filter_map(|index| index.local_folder("")).collect()
    }

    /// URLs go in variables, where other users of the machine cannot read their passwords.
    /// `scratch` must last until uv has run.
    pub fn name_to(&self, builder: Builder, uv: &mut Command, scratch: &Path) -> Result<()> {
        let mut links = Vec::new();
        for index in &self.links {
            let address = match index {
                Index::Folder(folder) => {
                    folder_index::packages_in(folder)?;
                    file_url(folder)?.into()
                }
                other => other.address(builder, scratch)?,
            };
            // uv divides the variable at commas.
            links.push(address.replace(',', "%2C"));
        }
        uv.envs((!links.is_empty()).then(|| ("UV_FIND_LINKS", links.join(","))));
        for name in EXTRA_VARIABLES.into_iter().chain(DEFAULT_VARIABLES) {
            uv.env_remove(name);
        }
        let mut first = Vec::new();
        // Folders that follow one another count as one, as each may hold one system's wheels.
        let groups =
            self.ordered.chunk_by(|a, b| matches!((a, b), (Index::Folder(_), Index::Folder(_))));
        for (number, group) in groups.enumerate() {
            for index in group {
                first.push(index.address(builder, &scratch.join(format!("index-{number}")))?);
            }
        }
        first.dedup();
        let default = if self.is_only_recipes {
            fs_err::create_dir_all(scratch.join("no-index"))?;
            Some(file_url(&scratch.join("no-index"))?.into())
        } else {
            first.extend(self.extra.iter().cloned());
            self.default.clone()
        };
        uv.envs((!first.is_empty()).then(|| (EXTRA_VARIABLES[0], first.join(" "))));
        uv.envs(default.map(|url| (DEFAULT_VARIABLES[0], url)));
        // The builder's own settings for uv must not let a later index outbid an earlier one.
        uv.env("UV_INDEX_STRATEGY", "first-index");
        Ok(())
    }

    /// uv leaves credentials out of the addresses that it gives. A wheel gets those of the nearest
    /// index on its own server, and never another server's.
    pub fn with_credentials(&self, mut wheel: Url) -> Url {
        let shared_start = |index: &Url| {
            index.path().split('/').zip(wheel.path().split('/')).take_while(|(a, b)| a == b).count()
        };
        let nearest = (self.all().iter().chain(self.tied.values()).filter_map(Index::url))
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
