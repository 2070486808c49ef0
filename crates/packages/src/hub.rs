//! Models on the Hugging Face hub, and the folders in which its libraries look for them.

use anyhow::{Context, Result, ensure};
use boincpack_cache::{Builder, download};
use boincpack_support::process::text_variable;
use serde::Deserialize;
use url::Url;

const FIX: &str =
    "If its terms let you pass it on to every volunteer, download it yourself and name that folder";

/// What the hub says of a model at one revision.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    /// Its commit.
    pub sha: String,
    /// `false`, or how access is granted.
    #[serde(default)]
    gated: serde_json::Value,
    #[serde(default)]
    card_data: serde_json::Value,
    /// Its files.
    pub siblings: Vec<ModelFile>,
}

/// One file of a model.
#[derive(Deserialize)]
pub struct ModelFile {
    /// Its path.
    pub rfilename: String,
    /// Its size, which a mirror may not give.
    #[serde(default)]
    pub size: u64,
}

/// `HF_ENDPOINT` names a mirror, as it does for the hub's own libraries.
fn url<'a>(parts: impl IntoIterator<Item = &'a str>) -> Result<Url> {
    let endpoint = text_variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".to_owned());
    let mut url: Url = endpoint.parse().context("HF_ENDPOINT is no URL")?;
    url.path_segments_mut().ok().context("HF_ENDPOINT is no URL")?.pop_if_empty().extend(parts);
    Ok(url)
}

/// Where one of a model's files is.
pub fn file_url(id: &str, commit: &str, path: &str) -> Result<Url> {
    url(id.split('/').chain(["resolve", commit]).chain(path.split('/')))
}

/// The model's folder in a cache of the hub's libraries.
pub fn cache_folder(id: &str) -> String {
    format!("models--{}", id.replace('/', "--"))
}

/// The folder of its files there.
pub fn snapshot(id: &str, commit: &str) -> String {
    format!("{}/snapshots/{commit}", cache_folder(id))
}

impl Model {
    /// Refuses one that not everybody may download.
    pub fn ask(builder: Builder, id: &str, revision: &str) -> Result<Self> {
        let mut url =
            url(["api", "models"].into_iter().chain(id.split('/')).chain(["revision", revision]))?;
        url.set_query(Some("blobs=true"));
        let sha256 = download::hash_of(builder, &format!("the list of {id}'s files"), url).with_context(|| {
            format!("the hub gives no {id} at {revision}; check both names. It may also be private or gated. {FIX}")
        })?;
        let json =
            fs_err::read(download::cached(builder.cache, sha256)?.context("it left the cache")?)?;
        let model: Self =
            serde_json::from_slice(&json).context("the hub's answer is not that for a model")?;
        ensure!(
            model.sha.len() == 40 && model.sha.bytes().all(|digit| digit.is_ascii_hexdigit()),
            "the hub names no commit of {id}"
        );
        ensure!(
            model.gated.is_null() || model.gated == false,
            "{id} is gated: its makers give it only to those who accept their terms. {FIX}"
        );
        Ok(model)
    }

    /// The licence on its card.
    pub fn license(&self) -> Option<String> {
        let stated = |key: &str| self.card_data[key].as_str().or(self.card_data[key][0].as_str());
        stated("license")
            .filter(|name| *name != "other")
            .or(stated("license_name"))
            .map(str::to_owned)
    }
}
