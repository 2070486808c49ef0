//! The files that belong to no one cell. All but the samples follow from `release.json`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use boincpack_boinc::server::{self, PLAN_CLASS_FILE};
use boincpack_classes::plan_class_spec;
use boincpack_model::Manifest;
use boincpack_pack::{Digest, TreePath};

use crate::describe::{announcement, report, sbom};
use crate::manifest::{FINGERPRINT_FILE, fingerprint, own_path};

/// Sample inputs, by name.
pub type Samples = BTreeMap<String, Vec<u8>>;

/// The plan classes and both templates, with their paths.
pub(crate) fn for_the_server(manifest: &Manifest) -> [(String, String); 3] {
    let [input_path, output_path] = Manifest::template_paths(&manifest.app);
    [
        (PLAN_CLASS_FILE.to_owned(), plan_class_spec(&manifest.classes())),
        (input_path, manifest.workunit.input_xml()),
        (output_path, manifest.workunit.output_xml()),
    ]
}

/// Writes them into `folder`, and lists them in `manifest`.
pub fn write(folder: &Path, manifest: &mut Manifest, samples: &Samples) -> Result<()> {
    let mut texts = for_the_server(manifest).to_vec();
    texts.extend([
        ("sbom.cdx.json".to_owned(), serde_json::to_string_pretty(&sbom::of(manifest))? + "\n"),
        ("report.html".to_owned(), report::of(manifest)),
        ("announcement.txt".to_owned(), announcement::of(manifest, samples)),
    ]);
    if let Some(cell) = manifest.cells.iter().find(|cell| cell.needs.accelerator.is_gpu()) {
        let for_opencl =
            manifest.cells.iter().filter(|cell| cell.needs.accelerator.opencl().is_some());
        let classes = BTreeSet::from_iter(for_opencl.map(|cell| cell.plan_class.as_str()));
        texts.push((
            "app_config.xml".to_owned(),
            server::two_tasks_per_gpu(&manifest.app, cell.needs.cpus, &Vec::from_iter(classes)),
        ));
    }
    let samples = samples
        .iter()
        .map(|(name, bytes)| (format!("{}/{name}", Manifest::SAMPLE_FOLDER), bytes.clone()));
    manifest.files.clear();
    for (path, bytes) in
        texts.into_iter().map(|(path, text)| (path, text.into_bytes())).chain(samples)
    {
        let path = TreePath::new(path).map_err(anyhow::Error::msg)?;
        fs_err::create_dir_all(folder.join(path.parent().unwrap_or_default()))?;
        fs_err::write(path.under(folder), &bytes)?;
        manifest.files.insert(path, Digest::of(&bytes));
    }
    write_fingerprint(folder, manifest)
}

/// Comes after every other change to `manifest`.
pub(crate) fn write_fingerprint(folder: &Path, manifest: &mut Manifest) -> Result<()> {
    let text = fingerprint(serde_json::to_value(&*manifest)?);
    fs_err::write(folder.join(FINGERPRINT_FILE), &text)?;
    manifest.files.insert(own_path(FINGERPRINT_FILE), Digest::of(text.as_bytes()));
    Ok(())
}

pub(crate) fn read_samples(folder: &Path, manifest: &Manifest) -> Result<Samples> {
    let samples = manifest.files.keys().filter_map(|path| {
        Some((path.as_str().strip_prefix(Manifest::SAMPLE_FOLDER)?.strip_prefix('/')?, path))
    });
    samples.map(|(name, path)| Ok((name.to_owned(), fs_err::read(path.under(folder))?))).collect()
}
