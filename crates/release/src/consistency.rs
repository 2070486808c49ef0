//! Whether what `release.json` says is what the folder holds.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use boincpack_model::{Cell, Manifest};
use boincpack_pack::{Digest, Job, TreePath};
use boincpack_support::decoding::read_text;

use crate::manifest::{self, FINGERPRINT_FILE, fingerprint};
use crate::{VersionDir, project_files};

/// The fields that the release's own files contradict.
pub fn of_release(folder: &Path, manifest: &Manifest) -> Result<Vec<String>> {
    let mut wrong = Vec::new();
    for (path, text) in project_files::for_the_server(manifest) {
        if manifest.files.get(path.as_str()) != Some(&Digest::of(text.as_bytes())) {
            wrong.push(format!("what it says of {path}"));
        }
    }
    if manifest.channel.app(manifest.name()) != manifest.app {
        wrong.push("its channel".to_owned());
    }
    if let Ok(as_made) = std::fs::read_to_string(folder.join(FINGERPRINT_FILE)) {
        let now = serde_json::from_str(&read_text(&folder.join(manifest::MANIFEST_FILE))?)?;
        if fingerprint(now) != as_made {
            wrong.push(format!("its hash, which {FINGERPRINT_FILE} holds"));
        }
    }
    Ok(wrong)
}

/// The fields of `cell` that its `version.xml` and index contradict.
pub fn of_cell(manifest: &Manifest, cell: &Cell, version: &VersionDir) -> Vec<String> {
    let index = &version.index;
    let job = &version.index.job;
    let in_version_xml = BTreeSet::from_iter(version.files.iter().map(|file| &file.physical_name));
    let are_named_by_hash =
        cell.files.iter().all(|(name, file)| name.starts_with(&file.sha256.shipped_name("")));
    let has_every_pack = index.packs().all(|pack| cell.files.contains_key(&pack.file_name()));
    let are_named =
        |paths: &[TreePath], names: &[String]| paths.iter().map(TreePath::as_str).eq(names);
    let agreements = [
        ("files", cell.files.keys().eq(in_version_xml) && are_named_by_hash && has_every_pack),
        ("os", cell.os == index.os),
        (
            "download_size",
            cell.download_size == cell.files.values().map(|file| file.size).sum::<u64>(),
        ),
        ("installed_size", cell.installed_size == index.installed_size()),
        (
            "tier",
            cell.tier.is_none() || cell.tier.as_ref() == job.variables.get(Job::TIER_VARIABLE),
        ),
        ("group", cell.split_cards() == job.cards),
        ("inputs", are_named(&job.inputs, &manifest.workunit.inputs)),
        ("outputs", are_named(&job.outputs, &manifest.workunit.outputs)),
        ("optional", are_named(&job.optional, &manifest.workunit.optional)),
    ];
    let wrong = agreements.into_iter().filter(|(_, agrees)| !agrees);
    wrong.map(|(field, _)| format!("`{field}` of {}", cell.name())).collect()
}
