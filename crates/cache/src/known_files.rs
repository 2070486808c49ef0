//! Hashing each large file once in a run, though the lock and every platform read it.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use boincpack_tree::Content;

/// Smaller files are many, and cost little more to hash again than to remember.
const SMALLEST_REMEMBERED: u64 = 64 << 10;

/// Never stored, so no run trusts a file's time from an earlier one.
#[derive(Default)]
pub struct KnownFiles(Mutex<HashMap<FileStamp, Content>>);

/// A file is taken to be the same while all of this is.
#[derive(PartialEq, Eq, Hash)]
struct FileStamp {
    path: PathBuf,
    size: u64,
    modified: SystemTime,
}

impl KnownFiles {
    pub fn content(&self, path: &Path, metadata: &Metadata) -> io::Result<Content> {
        if metadata.len() < SMALLEST_REMEMBERED {
            return Content::of_file(path);
        }
        let key = FileStamp {
            path: path.to_owned(),
            size: metadata.len(),
            modified: metadata.modified()?,
        };
        let known = || self.0.lock().expect("no holder panics");
        if let Some(content) = known().get(&key) {
            return Ok(content.clone());
        }
        let content = Content::of_file(path)?;
        known().insert(key, content.clone());
        Ok(content)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use boincpack_pack::Digest;

    use super::*;

    #[test]
    fn a_file_is_hashed_again_once_its_size_or_time_changes() {
        let folder = tempfile::tempdir().unwrap();
        let known = KnownFiles::default();
        let path = folder.path().join("file");
        let save = |byte: u8, len: usize, second: u64| {
            let bytes = vec![byte; len];
            std::fs::write(&path, &bytes).unwrap();
            let file = std::fs::File::options().write(true).open(&path).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second)).unwrap();
            Digest::of(&bytes)
        };
        let read = |known: &KnownFiles| known.content(&path, &path.metadata().unwrap()).unwrap();
        for (byte, len, second) in [(1, 100_000, 10), (2, 100_000, 20), (3, 100_001, 20)] {
            let saved = save(byte, len, second);
            assert_eq!(read(&known).sha256, saved);
        }

        // A change that hides goes unseen here, and is refused when the file is packed.
        let hidden = save(4, 100_001, 20);
        let remembered = read(&known);
        assert!(remembered.sha256 != hidden && remembered.check().is_err());
        assert_eq!(read(&KnownFiles::default()).sha256, hidden);
    }
}
