//! What a job never read of its install, as far as leaving that out is safe on other hosts.

use std::cmp::Reverse;
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use anyhow::Result;
use boincpack_model::{Finding, FindingKind, LargeFile};
use boincpack_recipe::{RECIPE_FILE, matcher};
use boincpack_support::text::listed;
use boincpack_support::units::bytes;
use boincpack_target::Os;
use walkdir::WalkDir;

const SMALLEST_LISTED: u64 = 1_000_000;
/// Every conda Python brings a linker, which is less than this.
const SMALLEST_COMPILER: u64 = 20_000_000;
const MOST_LISTED: usize = 10;
/// How the words start that mark a file as being for some processors or cards.
const KINDS_OF_HOST: &str =
    "sse avx mkl nvidia cuda cudnn cublas nvvm triton gpu sm_ ptx cubin fatbin kernel";
/// Where conda-forge's compilers and their sysroots lie.
const COMPILERS: [&str; 6] = [
    "x86_64-conda*",
    "bin/x86_64-conda*",
    "{lib,libexec}/gcc",
    "Library/x86_64-w64-mingw32",
    "Library/bin/x86_64-w64-mingw32-*",
    "Library/{lib,libexec}/gcc",
];

/// The files of an install after a job, and whether it has read each.
pub struct Reads<'a> {
    install: &'a Path,
    files: Vec<(LargeFile, bool)>,
}

impl<'a> Reads<'a> {
    /// `None` if no file at all shows a read, as on a disk mounted with `noatime`.
    pub fn of(install: &'a Path) -> Option<Self> {
        let entries = WalkDir::new(install).sort_by_file_name().into_iter().flatten();
        let files = Vec::from_iter(entries.filter_map(|entry| {
            let metadata = entry.metadata().ok().filter(Metadata::is_file)?;
            // A hole costs a volunteer nothing.
            let size = metadata.len().min(512 * metadata.blocks());
            let path = entry.path().strip_prefix(install).ok()?.display().to_string();
            Some((LargeFile { path, size }, has_been_read(&metadata)))
        }));
        (files.is_empty() || files.iter().any(|(_, is_read)| *is_read))
            .then_some(Self { install, files })
    }

    /// The largest first. Another processor or card may load any machine code, so that is never listed.
    pub fn largest_unread(&self) -> Vec<LargeFile> {
        let unread = self.files.iter().filter(|(file, is_read)| {
            !is_read
                && file.size >= SMALLEST_LISTED
                && !is_python_module(&file.path)
                && !is_for_some_hosts(&file.path)
                && !is_machine_code(&self.install.join(&file.path))
        });
        let mut unread = Vec::from_iter(unread.map(|(file, _)| file.clone()));
        unread.sort_by_key(|file| Reverse(file.size));
        unread.truncate(MOST_LISTED);
        unread
    }

    /// A warning if compilers ship, and the job has read none of their files.
    pub fn unused_compilers(&self, os: Os) -> Result<Option<Finding>> {
        let mut patterns = Vec::new();
        let mut size = 0;
        for pattern in COMPILERS {
            let matches = matcher([pattern], os)?;
            let own =
                Vec::from_iter(self.files.iter().filter(|(file, _)| matches.is_match(&file.path)));
            if own.iter().any(|(_, is_read)| *is_read) {
                return Ok(None);
            }
            size += own.iter().map(|(file, _)| file.size).sum::<u64>();
            patterns.extend((!own.is_empty()).then(|| format!("{pattern:?}")));
        }
        Ok((size >= SMALLEST_COMPILER).then(|| {
            FindingKind::UnusedCompilers.warning(
                RECIPE_FILE,
                format!(
                    "{} of compilers and their sysroot ship, and the job used none",
                    bytes(size)
                ),
                format!(
                    "unless other inputs have it compile, add {} to [env] exclude",
                    listed(patterns)
                ),
            )
        }))
    }
}

/// Even with `relatime`, Linux notes the first read or mapping after a file was written.
fn has_been_read(file: &Metadata) -> bool {
    (file.atime(), file.atime_nsec()) > (file.mtime(), file.mtime_nsec())
}

/// Importing one reads its source or its bytecode, and needs both to be there.
fn is_python_module(path: &str) -> bool {
    path.ends_with(".py") || path.ends_with(".pyc")
}

fn is_for_some_hosts(path: &str) -> bool {
    let path = path.to_lowercase();
    KINDS_OF_HOST.split(' ').any(|kind| {
        let starts_word =
            |(at, _)| !path[..at].ends_with(char::is_alphabetic) || path[..at].ends_with("lib");
        path.match_indices(kind).any(starts_word)
    })
}

/// Looking must not count as a read, as the next tier's trial has the same install.
fn is_machine_code(path: &Path) -> bool {
    let mut start = [0; 4];
    let file = File::options().read(true).custom_flags(libc::O_NOATIME).open(path);
    let is_read = file.and_then(|mut file| file.read_exact(&mut start)).is_ok();
    !is_read || start == *b"\x7fELF" || start.starts_with(b"MZ")
}
