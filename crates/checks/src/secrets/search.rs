//! Searching one file for secrets, through the archives and encodings that may lie around them.

use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};

use base64::Engine;
use boincpack_boinc::signing::PrivateKey;
use boincpack_cache::compression::decompressed;
use boincpack_pack::relocate::replace;
use boincpack_tree::Content;
use memchr::memmem;
use percent_encoding::percent_decode;
use serde::{Deserialize, Serialize};

use super::{credentials, private_keys};

/// The worse comes later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Secret {
    /// A password or a token.
    Credentials,
    /// Such as one for SSH or TLS.
    PrivateKey,
    SigningKey,
}

/// A file that would ship.
#[derive(Serialize)]
pub struct Suspect {
    /// As a finding names it.
    pub path: String,
    pub content: Content,
    /// False for a file that is public already, in which only a signing key counts.
    pub is_private: bool,
}

/// How much of what a compressed file or archive holds is searched.
const MOST_EXPANDED: u64 = 256 << 20;
/// How many archives and encodings may lie around a key.
const MOST_LAYERS: u32 = 4;
/// An archive within another is read into memory, up to this size.
const LARGEST_INNER_ARCHIVE: u64 = 32 << 20;
const CHUNK: u64 = 4 << 20;
/// Chunks share this many bytes, which is more than a key takes however it is written.
const OVERLAP: usize = 32 << 10;

/// A search through one file.
pub struct Search<'a> {
    /// Of the key that signs this release, by which it is known in any format.
    secret: Option<&'a [u8]>,
    largest_decoded: usize,
    /// Whether more than a signing key is looked for.
    is_private: bool,
    /// How many more bytes may come out of archives.
    budget: u64,
    found: Option<Secret>,
}

impl<'a> Search<'a> {
    pub fn new(secret: Option<&'a [u8]>, largest_decoded: usize, is_private: bool) -> Self {
        Self { secret, largest_decoded, is_private, budget: MOST_EXPANDED, found: None }
    }

    /// The worst that the file holds.
    pub fn of(mut self, suspect: &Suspect) -> io::Result<Option<Secret>> {
        self.in_file(&suspect.path, BufReader::new(suspect.content.open()?), MOST_LAYERS)?;
        Ok(self.found)
    }

    /// `name` is empty for bytes that have none.
    fn in_file(
        &mut self,
        name: &str,
        mut file: impl BufRead + Seek,
        layers: u32,
    ) -> io::Result<()> {
        if self.is_private && credentials::are_in(name, &mut file)? {
            self.found = self.found.max(Some(Secret::Credentials));
        }
        file.rewind()?;
        self.in_stream(&mut file, layers)?;
        if layers > 0 {
            file.rewind()?;
            // What only looks like an archive has been searched as it is.
            let _ = self.in_archive(name, file, layers - 1);
        }
        Ok(())
    }

    fn in_archive(
        &mut self,
        name: &str,
        mut file: impl BufRead + Seek,
        layers: u32,
    ) -> io::Result<()> {
        let start = file.fill_buf()?;
        if start.starts_with(b"PK") {
            let mut archive = zip::ZipArchive::new(file)?;
            for number in 0..archive.len() {
                if let Ok(mut member) = archive.by_index(number) {
                    let name = String::from_utf8_lossy(member.name_raw()).into_owned();
                    self.in_member(&name, &mut member, layers);
                }
            }
        } else if is_tar(start) {
            self.in_tar(&mut file, layers)?;
        } else if let Some(mut expanded) = decompressed(file)? {
            let without_ending = name.rsplit_once('.').map_or("", |(stem, _)| stem);
            self.in_member(without_ending, &mut expanded, layers);
        }
        Ok(())
    }

    fn in_tar(&mut self, tar: &mut dyn Read, layers: u32) -> io::Result<()> {
        for member in tar::Archive::new(tar).entries()? {
            let mut member = member?;
            let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
            self.in_member(&name, &mut member, layers);
        }
        Ok(())
    }

    /// A member that is damaged or cut short is searched as far as it can be read.
    fn in_member(&mut self, name: &str, member: &mut dyn Read, layers: u32) {
        let mut start = Vec::new();
        let _ = member.take(self.budget.min(LARGEST_INNER_ARCHIVE)).read_to_end(&mut start);
        self.budget -= start.len() as u64;
        if (start.len() as u64) < LARGEST_INNER_ARCHIVE {
            let _ = self.in_file(name, Cursor::new(start), layers);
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
                for decoded in base64_readings(&chunk, self.is_private) {
                    self.in_member("", &mut &decoded[..], layers - 1);
                }
            }
            chunk.drain(..chunk.len().saturating_sub(OVERLAP));
        }
        Ok(())
    }

    fn in_bytes(&self, bytes: &[u8]) -> Option<Secret> {
        let holds = |part: &[u8]| memmem::find(bytes, part).is_some();
        // In UTF-16 and UTF-32, NULs stand between the characters.
        let says_in_width = |text: &str, width: usize| {
            let wide = Vec::from_iter(
                text.bytes().flat_map(|byte| [byte, 0, 0, 0].into_iter().take(width)),
            );
            holds(&wide[..=wide.len() - width])
        };
        let says_widely = |text: &str| says_in_width(text, 2) || says_in_width(text, 4);
        let zeros = "0".repeat(SHORTEST_LINE);
        let has_boinc_key = (holds(zeros.as_bytes()) || says_widely(&zeros))
            && PrivateKey::is_among(&hex_digits(bytes));
        let is_bare_numbers = BARE_NUMBERS.contains(&bytes.len())
            && PrivateKey::is_among(hex::encode(bytes).as_bytes());
        if has_boinc_key || is_bare_numbers || self.secret.is_some_and(holds) {
            return Some(Secret::SigningKey);
        }
        let has_other_key = || {
            private_keys::is_in(bytes)
                || private_keys::MARKS.into_iter().any(says_widely)
                    && private_keys::is_in(&replace(bytes, b"\0", b""))
        };
        (self.is_private && has_other_key()).then_some(Secret::PrivateKey)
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
fn base64_readings(bytes: &[u8], seeks_any_key: bool) -> Vec<Vec<u8>> {
    /// The least that a signing key takes, and that a key on an elliptic curve does.
    const SHORTEST_SIGNING_KEY: usize = 700;
    const SHORTEST_KEY: usize = 120;
    const SHORTEST_BASE64_LINE: usize = 60;
    let text = [("\0", ""), ("\\n", "\n"), ("\\r", "\n"), ("\\/", "/")]
        .into_iter()
        .fold(bytes.to_vec(), |text, (from, to)| replace(&text, from.as_bytes(), to.as_bytes()));
    let runs = text.split(|byte| !matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'/'..=b'9' | b'+'));
    let digits = Vec::from_iter(runs.filter(|run| run.len() >= SHORTEST_BASE64_LINE)).concat();
    if digits.len() < if seeks_any_key { SHORTEST_KEY } else { SHORTEST_SIGNING_KEY } {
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
            let mut search = Search::new(None, 0, true);
            search.in_stream(&mut &bytes[..], 0).unwrap();
            search.found
        };
        assert_eq!(search(&key.to_text().unwrap()), Some(Secret::SigningKey));
        assert_eq!(search(&key.public().to_text().repeat(4)), None);
    }
}
