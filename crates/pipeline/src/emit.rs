//! Writing one app version's folder, as `update_versions` reads it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boincpack_boinc::job::{self as job_xml, JobTask};
use boincpack_boinc::server::{self, VersionFile};
use boincpack_model::ShippedFile;
use boincpack_pack::{Digest, Index, Job};
use boincpack_packer::CachedPack;
use boincpack_recipe::Recipe;
use boincpack_release::SharedFiles;
use boincpack_support::files::set_mode;
use boincpack_target::Os;

/// What one app version ships, besides the files that are made for it here.
pub struct VersionContents<'a> {
    pub launcher: &'a [u8],
    pub index: Index,
    pub steps: Vec<JobTask>,
    pub packs: Vec<&'a CachedPack>,
}

/// Writes one app version. Gives its shipped files and the hash of its `version.xml`.
pub fn version(
    folder: &Path,
    recipe: &Recipe,
    VersionContents { launcher, index, steps, packs }: &VersionContents,
    shared: &mut SharedFiles,
) -> Result<(BTreeMap<String, ShippedFile>, Digest)> {
    fs_err::create_dir_all(folder)?;
    let mut writer =
        VersionWriter { folder: folder.to_owned(), listed: Vec::new(), shipped: BTreeMap::new() };
    let os = index.os;
    let wrapper = recipe.wrapper(index.os);
    if let Some(path) = &wrapper {
        let bytes = fs_err::read(path).context("cannot read the wrapper that the recipe names")?;
        let magic: &[u8] = match os {
            Os::Linux => b"\x7fELF",
            Os::Windows => b"MZ",
        };
        ensure!(
            bytes.starts_with(magic),
            "{} is not a {os} program; check [wrapper] in the recipe",
            path.display()
        );
        writer.add_program(&bytes, os, &format!("boincpack-wrapper{}", os.exe_suffix()), true)?;
    }
    writer.add_program(launcher, os, &Job::launcher_name(os), wrapper.is_none())?;
    let steps = if wrapper.is_some() { &crate::job::steps_for_wrapper(steps) } else { steps };
    writer.add(job_xml::to_xml(steps).as_bytes(), ".xml", job_xml::LOGICAL_NAME, false)?;
    writer.add(&index.to_bytes(), Index::EXTENSION, Index::LOGICAL_NAME, false)?;
    for CachedPack { reference, path, .. } in packs {
        let name = reference.file_name();
        shared.copy(path, &folder.join(&name))?;
        writer.list(
            name.clone(),
            &name,
            ShippedFile { size: reference.size, sha256: reference.sha256 },
            false,
        );
    }
    let xml = server::version_xml(&writer.listed, recipe.resources.network);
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
