//! Packages that a recipe names by their place: a wheel, an archive, a repository or a folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use boincpack_cache::download::{self, Download};
use boincpack_pack::Digest;
use boincpack_packages::conda::without_server;
use boincpack_packages::variables::expand_variables;
use boincpack_recipe::{
    DirectKind, DirectRequirement, Requirement, WheelOrigin, WheelPin, split_revision,
};
use url::Url;

use crate::WheelResolver;
use crate::building::BuildDetails;
use crate::source_trees::{self, SourceFolder};
use crate::urls::{file_name, file_url};

/// A package that a recipe names by its place.
pub struct DirectSource {
    pub(crate) requirement: DirectRequirement,
    /// What a lock and messages call it. It holds no server.
    pub label: String,
    recipe_folder: PathBuf,
}

/// A requirement as a lock's fingerprint has it, so that a move to a mirror leaves the lock fresh.
pub fn label_of(requirement: &Requirement) -> String {
    let Some(direct) = requirement.as_direct() else {
        return requirement.0.clone();
    };
    let DirectRequirement { name, extras, sha256, marker, .. } = &direct;
    let marker = marker.try_to_string();
    serde_json::json!([name, extras, place_label(&direct), sha256, marker]).to_string()
}

fn place_label(requirement: &DirectRequirement) -> String {
    let mut label = without_server(&requirement.place);
    // A query may choose the file, and may hold a token.
    if let Some((_, query)) = requirement.place.split_once('?') {
        label += &format!("?{}", Digest::of(query.as_bytes()).short(8));
    }
    if let DirectKind::Git(Some(revision)) = &requirement.kind {
        label += &format!("@{revision}");
    }
    label.extend(requirement.subdirectory.iter().map(|folder| format!("#subdirectory={folder}")));
    label
}

impl DirectSource {
    /// A path starts at `recipe_folder`.
    pub fn new(requirement: DirectRequirement, recipe_folder: &Path) -> Self {
        Self {
            label: place_label(&requirement),
            requirement,
            recipe_folder: recipe_folder.to_owned(),
        }
    }

    /// Those of the recipe whose markers admit the resolver's platform.
    pub fn all_for(resolver: &WheelResolver) -> Result<Vec<Self>> {
        let direct = Vec::from_iter(resolver.env.pypi.iter().filter_map(Requirement::as_direct));
        if direct.is_empty() {
            return Ok(Vec::new());
        }
        let hosts = resolver.markers()?;
        let needed = direct.into_iter().filter(|direct| direct.marker.evaluate(&hosts, &[]));
        Ok(needed.map(|direct| Self::new(direct, resolver.recipe_folder)).collect())
    }

    /// Whether `pin` was made from this.
    pub fn is_origin_of(&self, pin: &WheelPin) -> bool {
        pin.origin.as_ref().and_then(WheelOrigin::place) == Some(&self.label)
    }

    fn url(&self) -> Result<Url> {
        self.url_of(&expand_variables(&self.requirement.place)?)
    }

    /// Puts the locked commit, or else the revision that the recipe names, into an empty folder.
    fn check_out(&self, locked: Option<&str>, folder: &Path) -> Result<String> {
        let mut written = self.requirement.place.clone();
        if let DirectKind::Git(Some(revision)) = &self.requirement.kind {
            written += &format!("@{revision}");
        }
        // Only the variables' values tell for certain which `@` starts the revision.
        let expanded = expand_variables(&written)?;
        let (place, revision) = split_revision(&expanded);
        source_trees::check_out(&self.url_of(place)?, locked.or(revision), folder)
    }

    fn url_of(&self, place: &str) -> Result<Url> {
        match place.contains("://") {
            true => place.parse().context("it is not a URL"),
            false => file_url(&self.recipe_folder.join(place)),
        }
    }

    /// Its path, if it is a file or folder on the builder.
    pub fn local_path(&self) -> Option<PathBuf> {
        let is_git = matches!(self.requirement.kind, DirectKind::Git(_));
        self.url().ok().filter(|url| url.scheme() == "file" && !is_git)?.to_file_path().ok()
    }

    /// Its wheel, which is then in the cache. A commit or a download stays as `earlier` has it.
    pub fn pin(&self, resolver: &WheelResolver, earlier: &[WheelPin]) -> Result<WheelPin> {
        let before = earlier.iter().find(|pin| self.is_origin_of(pin));
        let place = self.label.clone();
        let within = self.requirement.subdirectory.as_deref();
        let details = BuildDetails { within, ..BuildDetails::default() };
        let pin = match (&self.requirement.kind, before.and_then(|pin| pin.origin.as_ref())) {
            (DirectKind::Wheel, _) => {
                let wheel = self.fetch(resolver, before.map(|pin| pin.sha256))?;
                let sha256 = wheel.sha256.expect("it has been fetched");
                resolver.pin_of_file(
                    wheel.name,
                    sha256,
                    WheelOrigin::Wheel { place },
                    Vec::new(),
                )?
            }
            (DirectKind::Archive, origin) => {
                let locked = if let Some(WheelOrigin::Archive { sha256, .. }) = origin {
                    Some(*sha256)
                } else {
                    None
                };
                let archive = self.fetch(resolver, locked)?;
                let origin = WheelOrigin::Archive {
                    place,
                    sha256: archive.sha256.expect("it has been fetched"),
                };
                resolver.build_archive(origin, earlier, || Ok(archive), within)?
            }
            (DirectKind::Git(_), Some(origin @ WheelOrigin::Git { commit, .. })) => resolver
                .build(origin.clone(), earlier, details, |folder| {
                    self.check_out(Some(commit), folder).map(|_| folder.to_owned())
                })?,
            (DirectKind::Git(_), _) => {
                let scratch = resolver.builder.cache.scratch()?;
                let checkout = scratch.path().join("checkout");
                fs_err::create_dir(&checkout)?;
                let commit = self.check_out(None, &checkout)?;
                let origin = WheelOrigin::Git { place, commit };
                // A build may write only to the folder that it is given.
                resolver.build(origin, earlier, details, |folder| {
                    fs_err::remove_dir(folder)?;
                    fs_err::rename(&checkout, folder)?;
                    Ok(folder.to_owned())
                })?
            }
            (DirectKind::Folder, _) => {
                let source = self.read_folder(resolver.builder.cache)?;
                let origin = WheelOrigin::Folder { place, files: source.fingerprint };
                resolver.build(
                    origin,
                    earlier,
                    BuildDetails { history: source.history(), ..details },
                    |folder| source.copy_to(folder),
                )?
            }
        };
        let name = self.requirement.name.as_ref();
        ensure!(
            name.is_none_or(|name| *name == pin.name),
            "it holds {}, and the recipe calls it {}; correct the name",
            pin.name,
            name.map_or("", String::as_str)
        );
        Ok(pin)
    }

    /// The files of a source that is a folder.
    pub fn read_folder(&self, cache: &boincpack_cache::Cache) -> Result<SourceFolder> {
        self.url()?;
        SourceFolder::read(cache, &self.local_path().context("it is no folder on this machine")?)
    }

    /// Brings its file into the cache. One on a server must still have the `locked` hash.
    fn fetch(&self, resolver: &WheelResolver, locked: Option<Digest>) -> Result<Download> {
        let stated = self.requirement.sha256.as_ref().map(|text| {
            text.parse::<Digest>().map_err(|_| anyhow!("`{text}` is not a SHA-256; correct it"))
        });
        let url = self.url()?;
        let local = self.local_path();
        if let Some(path) = &local {
            ensure!(
                path.exists(),
                "{} does not exist; a path starts at the recipe's folder",
                path.display()
            );
        }
        let sha256 = stated.transpose()?.or(locked.filter(|_| local.is_none()));
        let mut file = Download { name: file_name(&url), url, sha256, size: 0 };
        let cached =
            sha256.map(|sha256| download::cached(resolver.builder.cache, sha256)).transpose()?;
        if cached.flatten().is_none() {
            file.sha256 =
                Some(download::fetch_all(resolver.builder, std::slice::from_ref(&file))?[0]);
        }
        Ok(file)
    }
}
