//! Writing what BOINC's server reads: version folders, plan classes and templates.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boincpack_boinc::server::{self, Templates, VersionFile};
use boincpack_boinc::{job as job_xml, server::PLAN_CLASS_FILE};
use boincpack_environment::recipe::{Recipe, SlotFile};
use boincpack_pack::{Digest, Index, Os, TreePath};
use boincpack_support::files::set_mode;

use crate::manifest::{Cell, Manifest, ShippedFile};
use crate::packing::Built;
use crate::{Plan, job};

const DEFAULT_SLOT_DISK: u64 = 1_000_000_000;
const DEFAULT_MAX_OUTPUT: u64 = 100_000_000;

/// Writes one app version. Gives its shipped files and the hash of its `version.xml`.
pub fn version(
    folder: &Path,
    recipe: &Recipe,
    launcher: &Path,
    index: &Index,
    packs: &[Built],
) -> Result<(BTreeMap<String, ShippedFile>, Digest)> {
    fs_err::create_dir_all(folder)?;
    let mut writer =
        VersionWriter { folder: folder.to_owned(), listed: Vec::new(), shipped: BTreeMap::new() };
    let (os, wrapper) = (index.os, recipe.wrapper(index.os));
    if let Some(path) = &wrapper {
        let bytes = fs_err::read(path).context("cannot read the wrapper that the recipe names")?;
        let magic: &[u8] = if os == Os::Linux { b"\x7fELF" } else { b"MZ" };
        ensure!(
            bytes.starts_with(magic),
            "{} is not a {os} program; check [wrapper] in the recipe",
            path.display()
        );
        writer.add_program(&bytes, os, &format!("boincpack-wrapper{}", os.exe_suffix()), true)?;
    }
    writer.add_program(&fs_err::read(launcher)?, os, &job::launcher_name(os), wrapper.is_none())?;
    writer.add(
        job_xml::to_xml(&job::steps(recipe, os)).as_bytes(),
        ".xml",
        job_xml::LOGICAL_NAME,
        false,
    )?;
    writer.add(&index.to_bytes(), Index::EXTENSION, Index::LOGICAL_NAME, false)?;
    for Built { reference, path } in packs {
        let name = reference.file_name();
        fs_err::copy(path, folder.join(&name))?;
        writer.list(
            name.clone(),
            &name,
            ShippedFile { size: reference.size, sha256: reference.sha256 },
            false,
        );
    }
    let xml = server::version_xml(&writer.listed);
    fs_err::write(folder.join(server::VERSION_FILE), &xml)?;
    Ok((writer.shipped, Digest::of(xml.as_bytes())))
}

struct VersionWriter {
    folder: PathBuf,
    listed: Vec<VersionFile>,
    shipped: BTreeMap<String, ShippedFile>,
}

impl VersionWriter {
    /// BOINC takes a file's execute bit from the server's copy.
    fn add_program(
        &mut self,
        bytes: &[u8],
        os: Os,
        logical_name: &str,
        is_main: bool,
    ) -> Result<()> {
        Ok(set_mode(&self.add(bytes, os.exe_suffix(), logical_name, is_main)?, 0o755)?)
    }

    fn add(
        &mut self,
        bytes: &[u8],
        suffix: &str,
        logical_name: &str,
        is_main: bool,
    ) -> Result<PathBuf> {
        let file = ShippedFile { size: bytes.len() as u64, sha256: Digest::of(bytes) };
        let name = file.sha256.shipped_name(suffix);
        let path = self.folder.join(&name);
        fs_err::write(&path, bytes)?;
        self.list(name, logical_name, file, is_main);
        Ok(path)
    }

    fn list(
        &mut self,
        physical_name: String,
        logical_name: &str,
        file: ShippedFile,
        main_program: bool,
    ) {
        if self.shipped.insert(physical_name.clone(), file).is_none() {
            self.listed.push(VersionFile {
                physical_name,
                logical_name: logical_name.to_owned(),
                main_program,
            });
        }
    }
}

/// Writes the files that belong to no one cell, and gives their hashes.
pub fn project_files(
    folder: &Path,
    plan: &Plan,
    cells: &[Cell],
) -> Result<BTreeMap<TreePath, Digest>> {
    let recipe = plan.recipe;
    let names = |files: &[SlotFile]| files.iter().map(SlotFile::to_string).collect();
    // The scheduler foresees neither the download nor the install, so the bound has to.
    let largest =
        cells.iter().map(|cell| cell.download_size + cell.installed_size).max().unwrap_or(0);
    let slot = recipe.resources.slot_disk.map_or(DEFAULT_SLOT_DISK, |size| size.0);
    let templates = Templates {
        inputs: names(&recipe.workunit.inputs),
        outputs: names(&recipe.workunit.outputs),
        disk_bound: recipe.resources.disk.map_or(slot + largest, |size| size.0),
        max_output_size: recipe.workunit.max_output_size.map_or(DEFAULT_MAX_OUTPUT, |size| size.0),
    };
    let [input_path, output_path] = Manifest::template_paths(&plan.app);
    let mut files = vec![
        (PLAN_CLASS_FILE.to_owned(), server::plan_class_spec(&plan.classes).into_bytes()),
        (input_path, templates.input_xml().into_bytes()),
        (output_path, templates.output_xml().into_bytes()),
    ];
    let samples = recipe
        .folder
        .join(recipe.workunit.sample.as_ref().map_or(Manifest::SAMPLE_FOLDER, |folder| &folder.0));
    for name in templates.inputs.iter().filter(|name| samples.join(name).is_file()) {
        files.push((
            format!("{}/{name}", Manifest::SAMPLE_FOLDER),
            fs_err::read(samples.join(name))?,
        ));
    }
    let write = |(path, bytes): (String, Vec<u8>)| {
        let path = TreePath::new(path).map_err(anyhow::Error::msg)?;
        fs_err::create_dir_all(folder.join(path.parent().unwrap_or_default()))?;
        fs_err::write(path.under(folder), &bytes)?;
        Ok((path, Digest::of(&bytes)))
    };
    files.into_iter().map(write).collect()
}
