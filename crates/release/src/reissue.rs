//! A release made of other releases' cells, with no rebuild and no key: merged, promoted or renumbered.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::server::VERSION_FILE;
use boincpack_model::{Manifest, SignedWith};
use boincpack_pack::Digest;
use boincpack_support::files::set_mode;
use boincpack_support::progress::Reporter;
use serde_json::{Value, json};

use crate::manifest::{PUBLIC_KEY_FILE, read_manifest};
use crate::output::Output;
use crate::{Label, SharedFiles, VersionDir, project_files, verify};

/// The cells of one or more releases, checked, and still in their own folders.
pub struct JoinedRelease {
    /// Describes them as one release, under the channel and number that they have now.
    pub manifest: Manifest,
    /// Supplies the key and samples, which all the parts share.
    first_folder: PathBuf,
    /// Each cell's folder, by the cell's name.
    sources: BTreeMap<String, PathBuf>,
}

impl JoinedRelease {
    /// Joins the releases in `folders`, which must differ only in their platforms.
    pub fn of(folders: &[PathBuf], reporter: &dyn Reporter) -> Result<Self> {
        let first = folders.first().context("name at least one release")?;
        let mut joined = Manifest { cells: Vec::new(), ..read_manifest(first)? };
        let expected = what_parts_share(first, &joined)?;
        let mut sources: BTreeMap<String, PathBuf> = BTreeMap::new();
        for folder in folders {
            let part = read_manifest(folder)?;
            for ((what, wanted), (_, found)) in
                expected.iter().zip(what_parts_share(folder, &part)?)
            {
                let first = first.display();
                let folder = folder.display();
                ensure!(
                    *wanted == found,
                    "{first} and {folder} differ in their {what} ({wanted} and {found}); \
                 build every cell from one commit, with --locked and the same flags"
                );
            }
            verify::check_cells(folder, &part, &part.cells, reporter)?;
            joined.workunit.disk_bound = joined.workunit.disk_bound.max(part.workunit.disk_bound);
            if let Some(cell) = part
                .cells
                .iter()
                .find(|cell| joined.cells.iter().any(|other| other.platform == cell.platform))
            {
                bail!("two of the releases hold {}; name only one", cell.platform);
            }
            sources.extend(
                part.original_cells().map(|cell| (cell.original_name(), cell.folder.under(folder))),
            );
            ensure!(
                part.reads_arguments_file() == joined.reads_arguments_file(),
                "{} is from another version of boincpack than {}; build both with one",
                folder.display(),
                first.display()
            );
            joined.format = joined.format.max(part.format);
            joined.cells.extend(part.cells);
        }
        joined.cells.sort_by(|a, b| a.platform.cmp(&b.platform));
        // A release that is only renumbered keeps its classes. So does format 1, whose cells for
        // tiers no bound can divide.
        if folders.len() > 1 && joined.cells.iter().all(|cell| cell.needs.is_divided) {
            joined.cells = boincpack_classes::divide(&joined.cells);
        }
        Ok(Self { manifest: joined, first_folder: first.clone(), sources })
    }

    /// Copies the cells into a new release in `out`, under `label`.
    pub fn write(&self, label: &Label, out: &Path, reporter: &dyn Reporter) -> Result<Manifest> {
        let Self { manifest: joined, first_folder: first, sources } = self;
        let mut manifest = label.put_on(joined)?;
        let output = Output::open(out)?;
        let staging = output.staging();
        let mut shared = SharedFiles::default();
        reporter.step("Copying", manifest.cells.iter().map(|cell| cell.download_size).sum());
        for cell in &manifest.cells {
            let from = &sources[&cell.original_name()];
            let to = cell.folder.under(&staging);
            let is_signed = manifest.signed_with != SignedWith::Nothing;
            let signatures =
                cell.files.keys().filter(|_| is_signed).map(|name| format!("{name}.sig"));
            fs_err::create_dir_all(&to)?;
            cell.files.keys().try_for_each(|name| shared.copy(&from.join(name), &to.join(name)))?;
            for name in signatures.chain([VERSION_FILE.to_owned()]) {
                fs_err::copy(from.join(&name), to.join(&name))?;
            }
            // Artifact stores and zip files drop this bit.
            VersionDir::open(&to)?.programs().try_for_each(|program| set_mode(&program, 0o755))?;
            reporter.advance(cell.download_size);
        }
        if manifest.signed_with != SignedWith::Nothing {
            fs_err::copy(first.join(PUBLIC_KEY_FILE), staging.join(PUBLIC_KEY_FILE))?;
        }
        project_files::write(
            &staging,
            &mut manifest,
            &project_files::read_samples(first, joined)?,
        )?;
        output.commit(&manifest)?;
        Ok(manifest)
    }
}

fn what_parts_share(folder: &Path, part: &Manifest) -> Result<[(&'static str, Value); 6]> {
    let is_signed = part.signed_with != SignedWith::Nothing;
    let key = is_signed.then(|| Digest::of_file(&folder.join(PUBLIC_KEY_FILE))).transpose()?;
    // In format 1, the disk bound is that of the largest cell.
    let workunit = boincpack_boinc::server::Templates { disk_bound: 0, ..part.workunit.clone() };
    let settings = (
        workunit,
        &part.waivers,
        &part.trial,
        part.patch_dlls,
        project_files::read_samples(folder, part)?,
    );
    Ok([
        ("app", json!(part.app)),
        ("version", json!(part.version)),
        ("lock", json!(part.lock.short(12))),
        ("key", json!(key.map(|key| key.short(12)))),
        ("checks", json!(part.checked)),
        ("recipe settings or samples", json!(Digest::of_json(&settings).short(12))),
    ])
}
