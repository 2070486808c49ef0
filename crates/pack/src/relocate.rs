//! Places where a file names its own install folder, and what a host writes there.

use memchr::memmem;
use serde::{Deserialize, Serialize};

/// The places where one file names its install folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Relocations {
    /// The text that stands for that folder.
    pub placeholder: String,
    /// The places, in order.
    pub sites: Vec<RelocationSite>,
}

/// One such place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RelocationSite {
    /// Where it starts in the file.
    pub offset: u64,
    /// How the folder is written there.
    pub style: Style,
    /// The bytes at `offset` as packed.
    #[serde(with = "hex")]
    pub original: Vec<u8>,
}

/// How an install folder is written into a file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Style {
    /// The file grows or shrinks.
    Text,
    /// As text, within a string in Python source.
    Python,
    /// A C string, padded with NULs to its old length.
    Binary,
    /// A script's first line, which the kernel reads with no quoting and a length limit.
    Shebang,
}

/// Linux before 5.1 reads no more of a `#!` line than this.
const LONGEST_SHEBANG: usize = 127;

impl Relocations {
    /// The bytes that take the place of `site`. A C string with no room for `prefix` gives the
    /// length of the longest prefix that fits.
    pub fn filled(&self, site: &RelocationSite, prefix: &[u8]) -> Result<Vec<u8>, usize> {
        let mut filled = replace(&site.original, self.placeholder.as_bytes(), prefix);
        match site.style {
            Style::Text => {}
            Style::Python => {
                for special in [b'\\', b'\'', b'"'] {
                    filled = replace(&filled, &[special], &[b'\\', special]);
                }
            }
            Style::Binary => {
                let uses = memmem::find_iter(&site.original, &self.placeholder).count();
                let padding = site.original.iter().rev().take_while(|b| **b == 0).count();
                let room = self.placeholder.len() + padding / uses.max(1);
                if prefix.len() > room {
                    return Err(room);
                }
                filled.resize(site.original.len(), 0);
            }
            Style::Shebang => {
                if filled.len() > LONGEST_SHEBANG || prefix.iter().any(u8::is_ascii_whitespace) {
                    return Ok(self.indirect_shebang(&site.original, prefix));
                }
            }
        }
        Ok(filled)
    }

    /// A first line for an interpreter whose path the kernel cannot read.
    fn indirect_shebang(&self, line: &[u8], prefix: &[u8]) -> Vec<u8> {
        let line = String::from_utf8_lossy(line);
        let command = line.split_once(&self.placeholder).map_or("", |(_, c)| c);
        let command = command.trim_end();
        let program = command.split([' ', '\t']).next().unwrap_or_default();
        let (folder, name) = program.rsplit_once('/').unwrap_or(("", program));
        if name.starts_with("python") {
            // After a form feed, Python sees a comment. The shell sees a command that it cannot
            // find, and goes on to the real one.
            let start = b"#!/bin/sh\n\x0c# 2>/dev/null; exec '".as_slice();
            let quoted = replace(prefix, b"'", b"'\\''");
            return [start, &quoted, b"'", command.as_bytes(), b" \"$0\" \"$@\""].concat();
        }
        let split = if command == program { "" } else { "-S " };
        let by_name = command[folder.len()..].trim_start_matches('/');
        format!("#!/usr/bin/env {split}{by_name}").into_bytes()
    }

    pub(crate) fn check(&self, file_size: u64) -> Result<(), &'static str> {
        // A short placeholder repeated many times would let a small site swell without bound.
        if self.placeholder.len() < 4 {
            return Err("has a placeholder that is too short");
        }
        let mut free_from = 0;
        for site in &self.sites {
            let end = site.offset.saturating_add(site.original.len() as u64);
            if site.offset < free_from || end > file_size || site.original.is_empty() {
                return Err("has relocations that overlap or lie outside it");
            }
            free_from = end;
        }
        Ok(())
    }
}

/// Replaces every `from` in `bytes`.
pub fn replace(bytes: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(bytes.len());
    let mut copied = 0;
    for offset in memmem::find_iter(bytes, from) {
        replaced.extend(&bytes[copied..offset]);
        replaced.extend(to);
        copied = offset + from.len();
    }
    replaced.extend(&bytes[copied..]);
    replaced
}
