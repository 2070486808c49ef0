//! Reading a folder on the builder as a package's files.

use std::path::Path;

use anyhow::{Context, Result, bail};
use boincpack_pack::write::{Input, InputFile};
use boincpack_support::files::is_executable;
use rayon::prelude::*;
use walkdir::{DirEntry, WalkDir};

use crate::cache::Cache;
use crate::package::tree_path;
use crate::store::Files;

#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    Keep,
    Follow,
}

/// Everything at or under `start`, by its path from `root`.
pub fn read(cache: &Cache, root: &Path, start: &Path, links: Links) -> Result<Files> {
    let walk = WalkDir::new(start).follow_links(links == Links::Follow).into_iter();
    let entries = walk.filter_entry(|entry| entry.file_name() != ".git");
    let entries: Vec<DirEntry> = entries.collect::<Result<_, _>>()?;
    (entries.par_iter().filter(|entry| entry.path() != root))
        .map(|entry| {
            let relative = entry.path().strip_prefix(root)?;
            let parts: Option<Vec<&str>> = relative.iter().map(|part| part.to_str()).collect();
            let parts = parts.with_context(|| {
                format!("the name {} is not Unicode; rename it", entry.path().display())
            })?;
            Ok((tree_path(parts.join("/"))?, input(cache, entry)?))
        })
        .collect()
}

fn input(cache: &Cache, entry: &DirEntry) -> Result<Input> {
    let (path, kind) = (entry.path(), entry.file_type());
    if kind.is_dir() {
        return Ok(Input::Folder);
    }
    if kind.is_symlink() {
        return Ok(Input::Symlink(fs_err::read_link(path)?.to_string_lossy().replace('\\', "/")));
    }
    if !kind.is_file() {
        bail!(
            "{} is a device, pipe or socket, which cannot be shipped; move it away",
            path.display()
        );
    }
    let metadata = entry.metadata()?;
    let content = cache.known_files.content(path, &metadata)?;
    Ok(Input::File(InputFile::plain(content, is_executable(&metadata))))
}

/// Files that have been through Windows have no execute bit, so programs are known by their start.
pub fn mark_programs(files: &mut Files) -> Result<()> {
    for input in files.values_mut() {
        if let Input::File(file) = input {
            file.executable |=
                file.content.starts_with(b"#!")? || file.content.starts_with(b"\x7fELF")?;
        }
    }
    Ok(())
}
