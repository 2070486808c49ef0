//! Finding prefix placeholders in a file of any size.

use std::io::{self, BufRead, BufReader, Seek, SeekFrom};

use memchr::memmem;

use crate::Content;
use boincpack_pack::relocate::{RelocationSite, Relocations, Style};

impl Content {
    /// Finds each place where a text file holds `placeholder`.
    pub fn text_relocations(&self, placeholder: &str) -> io::Result<Option<Relocations>> {
        let mut sites: Vec<RelocationSite> = Vec::new();
        for offset in self.find_all(placeholder)? {
            if is_covered(&sites, offset) {
                continue;
            }
            let is_shebang = offset < 8 && self.read_range(0, offset)?.trim_ascii_end() == b"#!";
            let (offset, style, original) = match is_shebang {
                true => (0, Style::Shebang, self.read_until(0, b'\n')?),
                false => (offset, Style::Text, placeholder.into()),
            };
            sites.push(RelocationSite { offset, style, original });
        }
        Ok(relocations(placeholder, sites))
    }

    /// `padding` is the number of NULs that an earlier install left behind each use, when it
    /// wrote `placeholder` over a longer one. They are room for the next prefix.
    pub fn binary_relocations(
        &self,
        placeholder: &str,
        padding: usize,
    ) -> io::Result<Option<Relocations>> {
        let mut sites: Vec<RelocationSite> = Vec::new();
        for offset in self.find_all(placeholder)? {
            if is_covered(&sites, offset) {
                continue;
            }
            let mut original = self.read_until(offset, 0)?;
            let end = offset + original.len() as u64;
            let spare = (padding * memmem::find_iter(&original, placeholder).count()) as u64;
            let is_nul = |bytes: Vec<u8>| bytes.iter().all(|byte| *byte == 0);
            if end + spare < self.size() && is_nul(self.read_range(end, spare + 1)?) {
                original.resize(original.len() + spare as usize, 0);
            }
            let style = Style::Binary;
            sites.push(RelocationSite { offset, style, original });
        }
        Ok(relocations(placeholder, sites))
    }

    fn find_all(&self, needle: &str) -> io::Result<Vec<u64>> {
        const BLOCK: u64 = 1 << 20;
        let mut offsets = Vec::new();
        if needle.is_empty() {
            return Ok(offsets);
        }
        for start in (0..self.size()).step_by(BLOCK as usize) {
            let len = (BLOCK + needle.len() as u64 - 1).min(self.size() - start);
            let block = self.read_range(start, len)?;
            offsets.extend(memmem::find_iter(&block, needle).map(|at| start + at as u64));
        }
        Ok(offsets)
    }

    fn read_until(&self, offset: u64, end: u8) -> io::Result<Vec<u8>> {
        let mut reader = BufReader::new(self.open()?);
        reader.seek(SeekFrom::Start(offset))?;
        let mut bytes = Vec::new();
        reader.read_until(end, &mut bytes)?;
        bytes.pop_if(|last| *last == end);
        Ok(bytes)
    }
}

fn is_covered(sites: &[RelocationSite], offset: u64) -> bool {
    sites.last().is_some_and(|last| offset < last.offset + last.original.len() as u64)
}

fn relocations(placeholder: &str, sites: Vec<RelocationSite>) -> Option<Relocations> {
    let placeholder = placeholder.to_owned();
    (!sites.is_empty()).then_some(Relocations { placeholder, sites })
}
