//! Keeping private keys out of a release. A key that volunteers have downloaded cannot be taken back.

use std::io::{self, BufReader, Read, Seek};

use anyhow::{Result, bail};
use base64::Engine;
use boincpack_boinc::signing::PrivateKey;
use boincpack_checks::{Finding, Kind};
use boincpack_environment::compression::decompressed;
use boincpack_environment::recipe::Recipe;
use boincpack_environment::{Environment, Source};
use boincpack_pack::Job;
use boincpack_pack::write::Content;
use memchr::memmem;
use rayon::prelude::*;

use crate::keys::SigningKey;

/// Of a package's files, only those up to this size are searched. The recipe's own all are.
const LARGEST_SEARCHED_IN_PACKAGES: u64 = 1 << 20;
/// How much of what a compressed file or archive holds is searched.
const MOST_EXPANDED: u64 = 256 << 20;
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
pub fn check(
    recipe: &Recipe,
    environment: &Environment,
    job: &Job,
    key: Option<&SigningKey>,
) -> Result<Vec<Finding>> {
    let search = Search { secret: key.map(|key| key.key.secret_bytes()) };
    let of_environment = environment.tree.files().filter(|(path, owner, file)| {
        let is_ours = path.as_str().contains("__pycache__/");
        !is_ours
            && (owner.source == Source::Files
                || file.content.size() <= LARGEST_SEARCHED_IN_PACKAGES)
    });
    let mut files = Vec::from_iter(
        of_environment.map(|(path, _, file)| (format!("$ENV/{path}"), file.content.clone())),
    );
    let from_packages = files.len();
    files.extend(
        environment
            .app
            .files()
            .map(|(path, _, file)| (format!("$APP/{path}"), file.content.clone())),
    );
    for (_, path) in recipe.samples() {
        files.push((path.display().to_string(), Content::of_file(&path)?));
    }
    let settings = serde_json::to_vec(&(job, &recipe.check.arguments))?;
    files.push((recipe.path().display().to_string(), Content::of_bytes(&settings)));

    let found: Vec<Option<Key>> =
        files.par_iter().map(|(_, content)| search.in_file(content)).collect::<io::Result<_>>()?;
    let mut findings = Vec::new();
    for (place, ((path, _), key)) in files.iter().zip(found).enumerate() {
        match key {
            Some(Key::Signing) => {
                bail!(
                    "{path} is a private signing key or holds one, and would be shipped; move it away"
                )
            }
            Some(Key::Other) if place >= from_packages => findings.push(Kind::PrivateKey.warning(
                path,
                "it holds a private key, which every volunteer will be able to read",
                "move it out of the app's files, unless it is meant to be public",
            )),
            _ => {}
        }
    }
    Ok(findings)
}

struct Search {
    /// Of the key that signs this release, by which it is known in any format.
    secret: Option<Vec<u8>>,
}

impl Search {
    fn in_file(&self, content: &Content) -> io::Result<Option<Key>> {
        let mut file = BufReader::new(content.open()?);
        let plain = self.in_stream(&mut file)?;
        file.rewind()?;
        // What only looks like an archive has been searched as it is.
        Ok(plain.max(self.in_archive(file).unwrap_or(None)))
    }

    fn in_archive(&self, mut file: impl io::BufRead + Seek) -> io::Result<Option<Key>> {
        if !file.fill_buf()?.starts_with(b"PK") {
            return decompressed(file)?
                .map_or(Ok(None), |inner| self.in_stream(inner.take(MOST_EXPANDED)));
        }
        let mut archive = zip::ZipArchive::new(file)?;
        let (mut found, mut left) = (None, MOST_EXPANDED);
        for number in 0..archive.len() {
            if let Ok(member) = archive.by_index(number) {
                let mut member = member.take(left);
                found = found.max(self.in_stream(&mut member).unwrap_or(None));
                left = member.limit();
            }
        }
        Ok(found)
    }

    fn in_stream(&self, mut stream: impl Read) -> io::Result<Option<Key>> {
        let (mut found, mut chunk) = (None, Vec::new());
        while (&mut stream).take(CHUNK).read_to_end(&mut chunk)? > 0 {
            let encoded = base64_blocks(&chunk).map(|decoded| self.in_bytes(&decoded));
            found = encoded.fold(found.max(self.in_bytes(&chunk)), Option::max);
            chunk.drain(..chunk.len().saturating_sub(OVERLAP));
        }
        Ok(found)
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
        if has_boinc_key || self.secret.as_deref().is_some_and(holds) {
            return Some(Key::Signing);
        }
        ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----", "PuTTY-User-Key-File"]
            .into_iter()
            .any(says)
            .then_some(Key::Other)
    }
}

/// A run of hex digits that is shorter is taken for part of the text around a key.
const SHORTEST_LINE: usize = 16;

/// The lines of hex digits, in lower case, without whatever an editor or a program put between them.
fn hex_digits(bytes: &[u8]) -> Vec<u8> {
    let text = Vec::from_iter(bytes.iter().filter(|byte| **byte != 0).map(u8::to_ascii_lowercase));
    let text = ["%0a", "%0d", "\\x0a"].into_iter().fold(text, |text, line_end| {
        boincpack_pack::relocate::replace(&text, line_end.as_bytes(), b"\n")
    });
    let runs = text.split(|byte| !byte.is_ascii_hexdigit());
    runs.filter(|run| run.len() >= SHORTEST_LINE).flatten().copied().collect()
}

/// What each long stretch of Base64 decodes to. PEM keys, and secrets kept for CI, are written so.
fn base64_blocks(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    /// The least that a 1024-bit private key takes.
    const SHORTEST: usize = 700;
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    let is_text = memchr::memchr(0, bytes).is_none();
    let blocks = bytes[..if is_text { bytes.len() } else { 0 }]
        .split(move |byte| !is_digit(byte) && !b"\r\n".contains(byte));
    blocks.filter(|block| block.len() >= SHORTEST).filter_map(move |block| {
        let digits = Vec::from_iter(block.iter().copied().filter(is_digit));
        base64::engine::general_purpose::STANDARD.decode(&digits[..digits.len() / 4 * 4]).ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_across_the_border_of_two_chunks_and_its_public_half_is_not() {
        let key = PrivateKey::generate().unwrap();
        let search = |text: &str| {
            let bytes = [&vec![b' '; CHUNK as usize - 400], text.as_bytes()].concat();
            Search { secret: None }.in_stream(&bytes[..]).unwrap()
        };
        assert_eq!(search(&key.to_text().unwrap()), Some(Key::Signing));
        assert_eq!(search(&key.public().to_text().repeat(4)), None);
    }
}
