//! A file as it stands under one install folder.

use std::io::{self, Read};

use crate::listing::{splice, total_len};
use crate::relocate::RelocationSite;
use crate::{Extent, Hasher, ListedFile, PackError, TreePath};

/// A file whose relocations have become literal extents, so that writing it needs no search.
pub struct RelocatedFile<'a> {
    /// The file as it is listed.
    pub file: &'a ListedFile,
    /// Its bytes under this install folder.
    pub extents: Vec<Extent>,
    filled: Vec<(&'a RelocationSite, Vec<u8>)>,
}

impl<'a> RelocatedFile<'a> {
    /// Writes `prefix` into each of the file's relocations.
    pub fn new(path: &TreePath, file: &'a ListedFile, prefix: &[u8]) -> Result<Self, PackError> {
        let mut filled = Vec::new();
        if let Some(relocations) = &file.relocations {
            for site in &relocations.sites {
                let bytes = relocations.filled(site, prefix);
                let bytes = bytes.map_err(|placeholder_len| PackError::PrefixTooLong {
                    path: path.to_string(),
                    prefix_len: prefix.len(),
                    placeholder_len,
                })?;
                filled.push((site, bytes));
            }
        }
        let replacements = filled
            .iter()
            .map(|(site, bytes)| (site.offset, site.original.len() as u64, bytes.clone()));
        let extents = splice(&file.extents, replacements, file.size());
        Ok(Self { file, extents, filled })
    }

    /// Its size on disk.
    pub fn size(&self) -> u64 {
        total_len(&self.extents)
    }

    /// Whether `installed` is exactly this file. Each relocation is compared, then hashed as it
    /// was packed, so one hash serves every install folder.
    pub fn matches(&self, installed: &mut dyn Read) -> io::Result<bool> {
        let mut hasher = Hasher::default();
        let mut position = 0;
        for (site, expected) in &self.filled {
            hasher.read_from(&mut installed.take(site.offset - position))?;
            let mut found = Vec::new();
            installed.take(expected.len() as u64).read_to_end(&mut found)?;
            if found != *expected {
                return Ok(false);
            }
            hasher.update(&site.original);
            position = site.offset + site.original.len() as u64;
        }
        hasher.read_from(installed)?;
        Ok(hasher.finish() == self.file.sha256)
    }
}
