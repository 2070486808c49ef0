//! A recipe's channels: where each is now, and the name that a lock knows it by.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boincpack_recipe::{CondaPin, DEFAULT_CHANNEL};
use rattler_conda_types::{Channel, ChannelConfig};
use url::Url;

use crate::variables::{address_variable, expand_variables};

const MIRROR_VARIABLES: [&str; 2] = ["CONDA_CHANNEL_ALIAS", "MAMBA_CHANNEL_ALIAS"];

/// A recipe's channels, in order.
pub struct CondaChannels {
    as_written: Vec<String>,
    recipe_folder: PathBuf,
}

impl CondaChannels {
    /// A channel that is a path starts at `recipe_folder`.
    pub fn new(as_written: &[String], recipe_folder: &Path) -> Self {
        Self { as_written: as_written.to_vec(), recipe_folder: recipe_folder.to_owned() }
    }

    /// The channel of the builder's tools.
    pub fn conda_forge() -> Self {
        Self::new(&[DEFAULT_CHANNEL.to_owned()], Path::new("."))
    }

    /// Distinct names that hold no server, so that a lock survives a move to a mirror.
    pub fn labels(&self) -> Vec<String> {
        let mut labels = Vec::new();
        for (place, text) in self.as_written.iter().enumerate() {
            let label = without_server(text);
            let is_usable = !label.is_empty() && !labels.contains(&label);
            labels.push(if is_usable { label } else { format!("{label}#{}", place + 1) });
        }
        labels
    }

    /// The place of the channel that a package names before `::`.
    pub fn place_of(&self, name: &str) -> Option<usize> {
        let is_it = |written: &String| written.trim_end_matches('/') == name.trim_end_matches('/');
        self.labels().iter().position(is_it).or(self.as_written.iter().position(is_it))
    }

    pub(crate) fn resolve(&self) -> Result<Vec<Channel>> {
        self.as_written.iter().map(|text| self.resolve_one(text)).collect()
    }

    fn resolve_one(&self, as_written: &str) -> Result<Channel> {
        let text = expand_variables(as_written.trim())?;
        let root = std::path::absolute(&self.recipe_folder)?;
        let folder = root.join(text.replace('\\', "/"));
        let is_path = text.starts_with('.') || Path::new(&text).is_absolute();
        if is_path || folder.join("noarch").is_dir() {
            ensure!(folder.is_dir(), "the channel folder {} does not exist", folder.display());
            return Ok(Channel::try_from_directory(&folder)?);
        }
        let mut config = ChannelConfig::default_with_root_dir(root);
        for name in MIRROR_VARIABLES {
            if let Some(mirror) = address_variable(name) {
                let url = format!("{}/", mirror.trim_end_matches('/')).parse();
                config.channel_alias = url.with_context(|| format!("{name} is not a URL"))?;
            }
        }
        Channel::from_str(&text, &config).with_context(|| {
            format!("the channel `{}` is not a name, URL or folder", without_server(as_written))
        })
    }

    /// Where a locked file is today.
    pub fn url_of(&self, pin: &CondaPin) -> Result<Url> {
        let place = self.labels().iter().position(|label| *label == pin.channel);
        let as_written = place.map_or(&pin.channel, |place| &self.as_written[place]);
        let channel = self.resolve_one(as_written)?;
        Ok(Url::parse(channel.base_url.as_str())?.join(&pin.file)?)
    }
}

/// A URL's path without its host, credentials or token. Other text stays as it is.
pub fn without_server(text: &str) -> String {
    let text = text.trim().replace('\\', "/");
    let Some((_, rest)) = text.split_once("://") else {
        return text.trim_end_matches('/').to_owned();
    };
    let path = rest.split('?').next().unwrap_or_default();
    let mut parts: Vec<&str> = path.split('/').skip(1).filter(|part| !part.is_empty()).collect();
    if parts.len() >= 2 && parts[0] == "t" {
        parts.drain(..2);
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_hold_no_server_or_secret_and_differ() {
        let written = [
            "conda-forge",
            "https://user:secret@example.org/t/token/private/",
            "https://example.net/private",
            ".\\local",
        ];
        let channels = CondaChannels::new(&written.map(String::from), Path::new("."));
        assert_eq!(channels.labels(), ["conda-forge", "private", "private#3", "./local"]);
    }
}
