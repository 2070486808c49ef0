//! Cutting XML into tags and text.

use std::ops::Range;

use memchr::{memchr, memchr2, memmem};

/// A piece of XML.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// `<name>`.
    Open(&'a str),
    /// `</name>`.
    Close(&'a str),
    /// `<name/>`.
    Empty(&'a str),
    /// What stands between tags or within CDATA. Empty if it is not UTF-8.
    Text(&'a str),
    /// `<!-- ... -->`.
    Comment,
    /// `<? ... >`.
    Declaration,
    /// A `<` that starts no whole tag, or a comment that never ends.
    Unfinished,
}

/// A stretch in which `<` and `>` mean nothing.
#[derive(Clone, Copy)]
struct Enclosure {
    start: &'static str,
    end: &'static str,
    /// Makes the token of what stands within.
    token: fn(&str) -> Token,
}

const ENCLOSURES: [Enclosure; 3] = [
    Enclosure { start: "<!--", end: "-->", token: |_| Token::Comment },
    Enclosure { start: "<![CDATA[", end: "]]>", token: |within| Token::Text(within) },
    Enclosure { start: "<?", end: "?>", token: |_| Token::Declaration },
];

/// Each token, with its place in `xml`. White space between them is passed over.
pub fn tokens(xml: &[u8]) -> impl Iterator<Item = (Range<usize>, Token<'_>)> {
    // Each end is looked for in vain at most once, however many starts there are.
    let mut position = 0;
    let mut enclosures = ENCLOSURES.to_vec();
    std::iter::from_fn(move || {
        let start =
            position + xml[position..].iter().position(|byte| !byte.is_ascii_whitespace())?;
        let (token, len) = first_token(&xml[start..], &mut enclosures);
        position = start + len;
        Some((start..position, token))
    })
}

/// With spaces in the place of comments, so that offsets and lines hold.
pub fn without_comments(xml: &[u8]) -> Vec<u8> {
    let mut masked = xml.to_vec();
    for (place, _) in tokens(xml).filter(|(_, token)| *token == Token::Comment) {
        masked[place].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
    }
    masked
}

/// The token that `xml` starts with, and its length. An enclosure that never ends leaves the list.
fn first_token<'a>(xml: &'a [u8], enclosures: &mut Vec<Enclosure>) -> (Token<'a>, usize) {
    if let Some(found) = enclosures.iter().position(|kind| xml.starts_with(kind.start.as_bytes())) {
        let Enclosure { start, end, token } = enclosures[found];
        let rest = &xml[start.len()..];
        match memmem::find(rest, end.as_bytes()) {
            Some(len) => return (token(text(&rest[..len])), start.len() + len + end.len()),
            None => enclosures.remove(found),
        };
    }
    let Some(rest) = xml.strip_prefix(b"<") else {
        let len = memchr(b'<', xml).unwrap_or(xml.len());
        return (Token::Text(text(&xml[..len]).trim_end()), len);
    };
    match memchr2(b'<', b'>', rest) {
        Some(len) if rest[len] == b'>' => (tag(text(&rest[..len])), len + "<>".len()),
        _ => (Token::Unfinished, "<".len()),
    }
}

fn tag(between_brackets: &str) -> Token<'_> {
    let mut words = between_brackets.trim_matches('/').split(|c: char| c.is_ascii_whitespace());
    let name = words.next().unwrap_or_default();
    match between_brackets.as_bytes() {
        [b'?', ..] => Token::Declaration,
        [b'!', b'-', b'-', ..] | [b'!', b'[', ..] => Token::Unfinished,
        [b'/', ..] => Token::Close(name),
        [.., b'/'] => Token::Empty(name),
        _ => Token::Open(name),
    }
}

fn text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap_or_default()
}
