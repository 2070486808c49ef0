//! Reading text as people's editors save it.

use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

const LARGEST_TEXT: u64 = 32_000_000;

/// Refuses what only lies in a file's place. Opening a pipe or reading a device may never end.
pub fn ensure_plain_file(path: &Path) -> io::Result<()> {
    let kind = match std::fs::metadata(path) {
        Ok(found) if found.is_file() => return Ok(()),
        Ok(found) if found.is_dir() => "a folder",
        Ok(_) => "a device, pipe or socket",
        Err(_) if path.is_symlink() => "a link that leads to no file",
        Err(_) => return fs_err::File::open(path).map(drop),
    };
    Err(io::Error::other(format!("{} is {kind}; put the file itself there", path.display())))
}

/// Whether anything has this name, be it a link that leads nowhere.
pub fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Refuses a file that is far larger than any settings, without reading it all.
pub fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    // A shell hands over a program's output under these names, as with `--key <(...)`.
    if !["/dev/stdin", "/dev/fd", "/proc/self/fd"].iter().any(|start| path.starts_with(start)) {
        ensure_plain_file(path)?;
    }
    let mut bytes = Vec::new();
    match fs_err::File::open(path)?.take(LARGEST_TEXT + 1).read_to_end(&mut bytes)? as u64 {
        ..=LARGEST_TEXT => Ok(bytes),
        _ => Err(io::Error::other(format!(
            "{} is larger than {}, the limit for text; check that it is the right file",
            path.display(),
            crate::units::bytes(LARGEST_TEXT)
        ))),
    }
}

/// Reads UTF-8 or UTF-16, with or without a byte order mark, and turns line ends into LF.
pub fn read_text(path: &Path) -> io::Result<String> {
    read_commented_text(path, str::to_owned)
}

/// Like [`read_text`], but a comment may be in any encoding. `without_comments` gives the rest of
/// a text. A stray byte there is refused, as its meaning could only be guessed.
pub fn read_commented_text(
    path: &Path,
    without_comments: impl Fn(&str) -> String,
) -> io::Result<String> {
    let (text, has_stray_bytes) = decode(&read_limited(path)?);
    if has_stray_bytes && without_comments(&text).contains(char::REPLACEMENT_CHARACTER) {
        let advice = "is neither UTF-8 nor UTF-16 text; save it as UTF-8";
        return Err(io::Error::new(
            io::ErrorKind::InvalidData,
            format!("{} {advice}", path.display()),
        ));
    }
    Ok(text)
}

/// Each line up to its first `#`, for text that its own parser cannot read.
pub fn before_hash_signs(text: &str) -> String {
    text.lines().filter_map(|line| line.split('#').next()).collect()
}

/// For a file that another program owns, where a stray byte must not stop us.
pub fn decode_lossy(bytes: &[u8]) -> String {
    decode(bytes).0
}

/// Excel saves CSV in Windows' code page unless it is told otherwise. Also says whether that was assumed.
pub fn decode_spreadsheet(bytes: &[u8]) -> (String, bool) {
    match decode(bytes) {
        (text, false) => (text, false),
        (_, true) => (decode(WINDOWS_1252.decode(bytes).0.as_bytes()).0, true),
    }
}

/// Also says whether any byte had to be replaced.
fn decode(bytes: &[u8]) -> (String, bool) {
    // A line that another program appended can leave half a UTF-16 unit at the end.
    let whole_units = &bytes[..bytes.len() / 2 * 2];
    let (text, _, has_stray_bytes) = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => UTF_16LE.decode(whole_units),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => UTF_16BE.decode(whole_units),
        _ => UTF_8.decode(bytes),
    };
    (text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"), has_stray_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_encoding_reads_the_same() {
        let wide = |text: &str, unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
            text.encode_utf16().flat_map(unit).collect()
        };
        for bytes in [
            b"a = '\xc3\xa9'\nb\n".to_vec(),
            b"\xef\xbb\xbfa = '\xc3\xa9'\r\nb\r\n".to_vec(),
            wide("\u{feff}a = 'é'\r\nb\r\n", u16::to_le_bytes),
            wide("\u{feff}a = 'é'\nb\n", u16::to_be_bytes),
            wide("a = 'é'\rb\r", u16::to_le_bytes),
            [wide("a = 'é'\nb\n", u16::to_le_bytes), b"\n".to_vec()].concat(),
        ] {
            assert_eq!(decode(&bytes), ("a = 'é'\nb\n".to_owned(), false));
        }
    }

    #[test]
    fn a_stray_byte_passes_in_a_comment_and_is_refused_in_a_value() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |bytes: &[u8]| {
            std::fs::write(file.path(), bytes).unwrap();
            let values = |text: &str| text.lines().filter(|line| !line.starts_with('#')).collect();
            read_commented_text(file.path(), values).map_err(|error| error.to_string())
        };
        assert!(read(b"# caf\xe9\nvalue\n").unwrap().ends_with("\nvalue\n"));
        assert!(read(b"# caf\xe9\na # caf\xe9\n\xe9").unwrap_err().contains("neither UTF-8"));
        assert_eq!(read("\u{fffd}".as_bytes()).unwrap(), "\u{fffd}");
    }
}
