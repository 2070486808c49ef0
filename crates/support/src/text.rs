//! Reading text as people's editors save it.

use std::io::{self, Read};
use std::path::Path;

const LARGEST_TEXT: u64 = 32_000_000;

/// Refuses a file that is far larger than any settings, without reading it all.
pub fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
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
    decode(&read_limited(path)?).map_err(|line| {
        io::Error::new(
            io::ErrorKind::InvalidData,
            format!(
                "{}, line {line}: this is neither UTF-8 nor UTF-16 text; save the file as UTF-8",
                path.display()
            ),
        )
    })
}

/// For a file that another program owns, where a stray byte in a comment must not stop us.
pub fn decode_lossy(bytes: &[u8]) -> String {
    decode(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes).into_owned())
}

/// The error is the number of the first line that does not decode.
fn decode(bytes: &[u8]) -> Result<String, usize> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => std::str::from_utf8(bytes)
            .map_err(|error| bytes[..error.valid_up_to()].split(|b| *b == b'\n').count())?
            .to_owned(),
    };
    let text = text.trim_start_matches('\u{feff}');
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, usize> {
    let mut text = String::new();
    for character in char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit)) {
        text.push(character.map_err(|_| text.split('\n').count())?);
    }
    Ok(text)
}

/// Refuses a package specification or pattern on which a parser could run out of stack.
pub fn check_expression_size(text: &str) -> Result<(), String> {
    const LONGEST: usize = 8000;
    const DEEPEST: usize = 32;
    let depths = text.bytes().scan(0usize, |depth, byte| {
        match byte {
            b'(' | b'[' | b'{' => *depth += 1,
            b')' | b']' | b'}' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    if depths.max() > Some(DEEPEST) {
        return Err(format!("`{text:.40}...` has brackets more than {DEEPEST} deep; simplify it"));
    }
    if text.len() > LONGEST {
        return Err(format!("`{text:.40}...` is longer than {LONGEST} bytes; shorten it"));
    }
    Ok(())
}

/// The last `count` lines of a program's output, for an error message.
pub fn last_lines(output: &[u8], count: usize) -> String {
    let text = String::from_utf8_lossy(output);
    let lines: Vec<&str> = text.trim_end().lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// Hides the user, password, conda token and query of each URL in a message.
pub fn without_credentials(message: &str) -> String {
    let hide = |after_scheme: &str| {
        let (url, rest) = after_scheme
            .split_at(after_scheme.find([' ', '\n', '"', '`', ')']).unwrap_or(after_scheme.len()));
        let (url, query) = url.split_once('?').map_or((url, ""), |(url, _)| (url, "?***"));
        let mut parts: Vec<String> = url.split('/').map(str::to_owned).collect();
        if let Some((_, host)) = parts[0].rsplit_once('@') {
            parts[0] = format!("***@{host}");
        }
        if let Some(token) =
            parts.iter().position(|part| part == "t").and_then(|place| parts.get_mut(place + 1))
        {
            *token = "***".to_owned();
        }
        format!("://{}{query}{rest}", parts.join("/"))
    };
    let mut pieces = message.split("://");
    pieces.next().unwrap_or_default().to_owned() + &pieces.map(hide).collect::<String>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_urls_secrets_are_hidden_and_the_rest_stays() {
        assert_eq!(
            without_credentials(
                "a@b: (https://me:p@ss@host/t/token/channel?key=1) and http://host/x@y z"
            ),
            "a@b: (https://***@host/t/***/channel?***) and http://host/x@y z"
        );
    }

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
        ] {
            assert_eq!(decode(&bytes).unwrap(), "a = 'é'\nb\n");
        }
        assert_eq!(decode(b"fine\ncaf\xe9\n"), Err(2));
    }
}
