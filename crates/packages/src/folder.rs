//! Reading a folder on the builder as a package's files.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use boincpack_cache::{Cache, NOT_A_FILE};
use boincpack_support::files::{is_executable, tree_size};
use boincpack_tree::{Files, Item, TreeFile, found_path};
use rayon::prelude::*;
use walkdir::{DirEntry, WalkDir};

const GIT_FOLDER: &str = ".git";

/// What becomes of a symbolic link.
#[derive(Clone, Copy, PartialEq)]
pub enum LinkHandling {
    /// It stays a link.
    Keep,
    /// What it leads to takes its place.
    Follow,
}

/// Links to folders of links can make a few folders into millions.
#[derive(Default)]
pub struct FolderVisits(HashMap<PathBuf, u32>);

impl FolderVisits {
    const MOST: u32 = 100;

    /// Fails once links have led to one folder too often.
    pub fn count(&mut self, entry: &DirEntry) -> Result<()> {
        if entry.path_is_symlink() && entry.file_type().is_dir() {
            let folder = fs_err::canonicalize(entry.path())?;
            let visits = self.0.entry(folder.clone()).or_default();
            *visits += 1;
            ensure!(
                *visits <= Self::MOST,
                "links lead to {} in more than {} ways, and each would be a copy; remove some",
                folder.display(),
                Self::MOST
            );
        }
        Ok(())
    }
}

/// Everything at or under `start`, by its path from `root`. What cannot be read or shipped is
/// listed as such, since the recipe may exclude it.
pub fn read(cache: &Cache, root: &Path, start: &Path, links: LinkHandling) -> Result<Files> {
    let mut walk = WalkDir::new(start).follow_links(links == LinkHandling::Follow).into_iter();
    let mut entries = Vec::new();
    let mut visits = FolderVisits::default();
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
            entry => {
                entry.iter().try_for_each(|entry| visits.count(entry))?;
                entries.push(entry);
            }
        }
    }
    let found = entries.par_iter().map(|entry| {
        let (place, item) = match entry {
            Ok(entry) => (entry.path(), item(cache, entry).unwrap_or_else(unreadable)),
            Err(error) => (error.path().unwrap_or(start), unreadable(error)),
        };
        let parts =
            Vec::from_iter(place.strip_prefix(root)?.iter().map(|part| part.as_encoded_bytes()));
        let (path, fault) = found_path(&parts.join(&b'/'))?;
        Ok((path, fault.map_or(item, Item::Unshippable)))
    });
    // In order, as a folder that cannot be listed comes twice, and the second time as an error.
    let mut files = Files::new();
    files.extend(found.collect::<Result<Vec<_>>>()?);
    Ok(files)
}

fn unreadable(error: impl std::fmt::Display) -> Item {
    Item::Unshippable(format!("cannot be read ({error})"))
}

fn item(cache: &Cache, entry: &DirEntry) -> io::Result<Item> {
    let path = entry.path();
    let kind = entry.file_type();
    if entry.file_name() == GIT_FOLDER {
        return Ok(Item::LeftOut { rule: GIT_FOLDER, size: tree_size(path) });
    }
    if kind.is_dir() {
        return Ok(Item::Folder);
    }
    if kind.is_symlink() {
        return Ok(match fs_err::read_link(path)?.to_str() {
            Some(target) => Item::Symlink(target.replace(std::path::MAIN_SEPARATOR, "/")),
            None => Item::Unshippable("links to a name that is not UTF-8".to_owned()),
        });
    }
    if !kind.is_file() {
        return Ok(Item::Unshippable(NOT_A_FILE.to_owned()));
    }
    let metadata = entry.metadata()?;
    let content = cache.content_of(path, &metadata)?;
    Ok(Item::File(TreeFile::plain(content, is_executable(&metadata))))
}

/// Files that have been through Windows have no execute bit, so programs are known by their start.
pub fn mark_programs(files: &mut Files) -> Result<()> {
    for item in files.values_mut() {
        if let Item::File(file) = item {
            file.executable |=
                file.content.starts_with(b"#!")? || file.content.starts_with(b"\x7fELF")?;
        }
    }
    Ok(())
}
