//! Reading a folder on the builder as a package's files.

use std::io;
use std::path::Path;

use anyhow::Result;
use boincpack_pack::write::{Input, InputFile};
use boincpack_support::files::{is_executable, tree_size};
use rayon::prelude::*;
use walkdir::{DirEntry, WalkDir};

use crate::cache::Cache;
use crate::package::found_path;
use crate::store::{Files, NOT_A_FILE};

const GIT_FOLDER: &str = ".git";

#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    Keep,
    Follow,
}

/// Everything at or under `start`, by its path from `root`. What cannot be read or shipped is
/// listed as such, since the recipe may exclude it.
pub fn read(cache: &Cache, root: &Path, start: &Path, links: Links) -> Result<Files> {
    let mut walk = WalkDir::new(start).follow_links(links == Links::Follow).into_iter();
    let mut entries = Vec::new();
    while let Some(entry) = walk.next() {
        if entry
            .as_ref()
            .is_ok_and(|entry| entry.file_name() == GIT_FOLDER && entry.file_type().is_dir())
        {
            walk.skip_current_dir();
        }
        match entry {
            Err(error) if error.path().is_none_or(|path| path == root) => return Err(error.into()),
            Ok(entry) if entry.path() == root => {}
            entry => entries.push(entry),
        }
    }
    let found = entries.par_iter().map(|entry| {
        let (place, input) = match entry {
            Ok(entry) => (entry.path(), input(cache, entry).unwrap_or_else(unreadable)),
            Err(error) => (error.path().unwrap_or(start), unreadable(error)),
        };
        let parts =
            Vec::from_iter(place.strip_prefix(root)?.iter().map(|part| part.as_encoded_bytes()));
        let (path, fault) = found_path(&parts.join(&b'/'))?;
        Ok((path, fault.map_or(input, Input::Unshippable)))
    });
    // In order, as a folder that cannot be listed comes twice, and the second time as an error.
    let mut files = Files::new();
    files.extend(found.collect::<Result<Vec<_>>>()?);
    Ok(files)
}

fn unreadable(error: impl std::fmt::Display) -> Input {
    Input::Unshippable(format!("cannot be read ({error})"))
}

fn input(cache: &Cache, entry: &DirEntry) -> io::Result<Input> {
    let (path, kind) = (entry.path(), entry.file_type());
    if entry.file_name() == GIT_FOLDER {
        return Ok(Input::LeftOut { rule: GIT_FOLDER, size: tree_size(path) });
    }
    if kind.is_dir() {
        return Ok(Input::Folder);
    }
    if kind.is_symlink() {
        return Ok(match fs_err::read_link(path)?.to_str() {
            Some(target) => Input::Symlink(target.replace(std::path::MAIN_SEPARATOR, "/")),
            None => Input::Unshippable("links to a name that is not UTF-8".to_owned()),
        });
    }
    if !kind.is_file() {
        return Ok(Input::Unshippable(NOT_A_FILE.to_owned()));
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
