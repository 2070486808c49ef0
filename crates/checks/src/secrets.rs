//! Keeping private keys out of a release. A key that volunteers have downloaded cannot be taken back.

use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};

use crate::{Finding, FindingKind};
use anyhow::{Result, anyhow};
use base64::Engine;
use boincpack_analysis::Subject;
use boincpack_boinc::signing::PrivateKey;
use boincpack_cache::Cache;
use boincpack_cache::compression::decompressed;
use boincpack_pack::Digest;
use boincpack_pack::relocate::replace;
use boincpack_tree::{Content, Root, Source, Tree};
use memchr::memmem;
use percent_encoding::percent_decode;
use rayon::prelude::*;

/// Of a package's files, only those up to this size are searched. The recipe's own all are.
const LARGEST_SEARCHED_IN_PACKAGES: u64 = 1 << 20;
/// How much of what a compressed file or archive holds is searched.
const MOST_EXPANDED: u64 = 256 << 20;
/// How many archives and encodings may lie around a key.
const MOST_LAYERS: u32 = 4;
/// Base64 is decoded in files up to these sizes. Doing so in all source text would take seconds.
const LARGEST_DECODED: usize = 1 << 20;
const LARGEST_DECODED_IN_PACKAGES: usize = 16 << 10;
/// An archive within another is read into memory, up to this size.
const LARGEST_INNER_ARCHIVE: u64 = 32 << 20;
const CHUNK: u64 = 4 << 20;
/// Chunks share this many bytes, which is more than a key takes however it is written.
const OVERLAP: usize = 32 << 10;

/// The worse comes later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    /// Such as one for SSH or TLS.
    Other,
    Signing,
}

/// Refuses a signing key wherever it is, and warns of any other private key among the app's own files.
/// `secret` is a part of the key that signs this release.
pub fn check(cache: &Cache, subject: &Subject, secret: Option<&[u8]>) -> Result<Vec<Finding>> {
    let Subject { recipe, environment, job, .. } = subject;
    if let Some(path) = signing_key_in_packages(cache, &environment.tree, secret)? {
        return Err(refusal(&path));
    }
    let of_app = environment.app.files();
    let mut files =
        Vec::from_iter(of_app.map(|(path, _, file)| {
            (Root::App.of_tree_path(path).to_string(), file.content.clone())
        }));
    for (_, path) in recipe.samples() {
        files.push((path.display().to_string(), Content::of_file(&path)?));
    }
    let settings = serde_json::to_vec(&(job, &recipe.check.arguments))?;
    files.push((recipe.path().display().to_string(), Content::of_bytes(&settings)));

    let found = files.par_iter().map(|(_, content)| key_in(content, secret, LARGEST_DECODED));
    let found: Vec<Option<Key>> = found.collect::<io::Result<_>>()?;
    let mut findings = Vec::new();
    for ((path, _), key) in files.iter().zip(found) {
        match key {
            Some(Key::Signing) => return Err(refusal(path)),
            Some(Key::Other) => findings.push(FindingKind::PrivateKey.warning(
                path,
                "it holds a private key, which every volunteer will be able to read",
                "move it out of the app's files, unless it is meant to be public",
            )),
            None => {}
        }
    }
    Ok(findings)
}

fn refusal(path: &str) -> anyhow::Error {
    anyhow!("{path} is a private signing key or holds one, and would be shipped; move it away")
}

/// The path of the first file that holds one.
fn signing_key_in_packages(
    cache: &Cache,
    tree: &Tree,
    secret: Option<&[u8]>,
) -> Result<Option<String>> {
    let searched = tree.files().filter(|(path, owner, file)| {
        let is_ours = path.as_str().contains("__pycache__/");
        !is_ours
            && (owner.source == Source::Files
                || file.content.size() <= LARGEST_SEARCHED_IN_PACKAGES)
    });
    let (paths, contents): (Vec<_>, Vec<_>) =
        searched.map(|(path, _, file)| (path, &file.content)).unzip();
    let first = cache.remembered(&("signing keys", secret.map(Digest::of), &contents), || {
        let found = contents.par_iter().map(|content| {
            content.check()?;
            Ok(key_in(content, secret, LARGEST_DECODED_IN_PACKAGES)?)
        });
        let found: Vec<Option<Key>> = found.collect::<Result<_>>()?;
        Ok(found.iter().position(|key| *key == Some(Key::Signing)))
    })?;
    Ok(first.map(|place| Root::Env.of_tree_path(paths[place]).to_string()))
}

fn key_in(
    content: &Content,
    secret: Option<&[u8]>,
    largest_decoded: usize,
) -> io::Result<Option<Key>> {
    let mut search = KeySearch::new(secret, largest_decoded);
    search.in_file(BufReader::new(content.open()?), MOST_LAYERS).map(|()| search.found)
}

/// A search through one file.
struct KeySearch<'a> {
    /// Of the key that signs this release, by which it is known in any format.
    secret: Option<&'a [u8]>,
    largest_decoded: usize,
    /// How many more bytes may come out of archives.
    budget: u64,
    found: Option<Key>,
}

impl<'a> KeySearch<'a> {
    fn new(secret: Option<&'a [u8]>, largest_decoded: usize) -> Self {
        Self { secret, largest_decoded, budget: MOST_EXPANDED, found: None }
    }

    fn in_file(&mut self, mut file: impl BufRead + Seek, layers: u32) -> io::Result<()> {
        self.in_stream(&mut file, layers)?;
        if layers > 0 {
            file.rewind()?;
            // What only looks like an archive has been searched as it is.
            let _ = self.in_archive(file, layers - 1);
        }
        Ok(())
    }

    fn in_archive(&mut self, mut file: impl BufRead + Seek, layers: u32) -> io::Result<()> {
        let start = file.fill_buf()?;
        if start.starts_with(b"PK") {
            let mut archive = zip::ZipArchive::new(file)?;
            for number in 0..archive.len() {
                if let Ok(mut member) = archive.by_index(number) {
                    self.in_member(&mut member, layers);
                }
            }
        } else if is_tar(start) {
            self.in_tar(&mut file, layers)?;
        } else if let Some(mut expanded) = decompressed(file)? {
            self.in_member(&mut expanded, layers);
        }
        Ok(())
    }

    fn in_tar(&mut self, tar: &mut dyn Read, layers: u32) -> io::Result<()> {
        for member in tar::Archive::new(tar).entries()? {
            self.in_member(&mut member?, layers);
        }
        Ok(())
    }

    /// A member that is damaged or cut short is searched as far as it can be read.
    fn in_member(&mut self, member: &mut dyn Read, layers: u32) {
        let mut start = Vec::new();
        let _ = member.take(self.budget.min(LARGEST_INNER_ARCHIVE)).read_to_end(&mut start);
        self.budget -= start.len() as u64;
        if (start.len() as u64) < LARGEST_INNER_ARCHIVE {
            let _ = self.in_file(Cursor::new(start), layers);
            return;
        }
        let mut whole = start.as_slice().chain(member.take(self.budget));
        let _ = match is_tar(&start) && layers > 0 {
            true => self.in_tar(&mut whole, layers - 1),
            false => self.in_stream(&mut whole, layers),
        };
        self.budget = self.budget.min(whole.get_ref().1.limit());
    }

    fn in_stream(&mut self, stream: &mut dyn Read, layers: u32) -> io::Result<()> {
        let mut chunk = Vec::new();
        while stream.take(CHUNK).read_to_end(&mut chunk)? > 0 {
            self.found = self.found.max(self.in_bytes(&chunk));
            if layers > 0 && chunk.len() <= self.largest_decoded {
                for decoded in base64_readings(&chunk) {
                    self.in_member(&mut &decoded[..], layers - 1);
                }
            }
            chunk.drain(..chunk.len().saturating_sub(OVERLAP));
        }
        Ok(())
    }

    fn in_bytes(&self, bytes: &[u8]) -> Option<Key> {
        let holds = |part: &[u8]| memmem::find(bytes, part).is_some();
        // In UTF-16 and UTF-32, NULs stand between the characters.
        let says = |text: &str| {
            [1, 2, 4].into_iter().any(|width| {
                let wide = Vec::from_iter(
                    text.bytes().flat_map(|byte| [byte, 0, 0, 0].into_iter().take(width)),
                );
                holds(&wide[..=wide.len() - width])
            })
        };
        let has_boinc_key =
            says(&"0".repeat(SHORTEST_LINE)) && PrivateKey::is_among(&hex_digits(bytes));
        let is_bare_numbers = BARE_NUMBERS.contains(&bytes.len())
            && PrivateKey::is_among(hex::encode(bytes).as_bytes());
        if has_boinc_key || is_bare_numbers || self.secret.is_some_and(holds) {
            return Some(Key::Signing);
        }
        ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----", "PuTTY-User-Key-File"]
            .into_iter()
            .any(says)
            .then_some(Key::Other)
    }
}

fn is_tar(start: &[u8]) -> bool {
    start.get(257..262) == Some(b"ustar")
}

/// The sizes of a BOINC key's numbers as plain bytes, with or without a header.
const BARE_NUMBERS: std::ops::Range<usize> = 700..720;
/// A run of hex digits that is shorter is taken for part of the text around a key.
const SHORTEST_LINE: usize = 16;

/// The lines of hex digits, in lower case, without whatever an editor or a program put between them.
fn hex_digits(bytes: &[u8]) -> Vec<u8> {
    let narrow = replace(bytes, b"\0", b"");
    let text =
        replace(&Vec::from_iter(percent_decode(&narrow)).to_ascii_lowercase(), b"\\x0a", b"\n");
    let runs = text.split(|byte| !byte.is_ascii_hexdigit());
    runs.filter(|run| run.len() >= SHORTEST_LINE).flatten().copied().collect()
}

/// What the lines of Base64 decode to. PEM keys, and secrets kept for CI, are written so. Other
/// text may have slipped in before them, so each of the four alignments is tried.
fn base64_readings(bytes: &[u8]) -> Vec<Vec<u8>> {
    /// The least that a 1024-bit private key takes.
    const SHORTEST_KEY: usize = 700;
    const SHORTEST_BASE64_LINE: usize = 60;
    let text = [("\0", ""), ("\\n", "\n"), ("\\r", "\n"), ("\\/", "/")]
        .into_iter()
        .fold(bytes.to_vec(), |text, (from, to)| replace(&text, from.as_bytes(), to.as_bytes()));
    let runs = text.split(|byte| !matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'/'..=b'9' | b'+'));
    let digits = Vec::from_iter(runs.filter(|run| run.len() >= SHORTEST_BASE64_LINE)).concat();
    if digits.len() < SHORTEST_KEY {
        return Vec::new();
    }
    let decode_from = |start: usize| {
        let whole_groups = &digits[start..][..(digits.len() - start) / 4 * 4];
        base64::engine::general_purpose::STANDARD.decode(whole_groups).ok()
    };
    (0..4).filter_map(decode_from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_across_the_border_of_two_chunks_and_its_public_half_is_not() {
        let key = PrivateKey::generate().unwrap();
        let search = |text: &str| {
            let bytes = [&vec![b' '; CHUNK as usize - 400], text.as_bytes()].concat();
            let mut search = KeySearch::new(None, LARGEST_DECODED);
            search.in_stream(&mut &bytes[..], 0).unwrap();
            search.found
        };
        assert_eq!(search(&key.to_text().unwrap()), Some(Key::Signing));
        assert_eq!(search(&key.public().to_text().repeat(4)), None);
    }
}
