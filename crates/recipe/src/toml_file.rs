//! Reading TOML that people write, with errors that point at the line.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::ops::Range;
use std::path::Path;
use std::str::FromStr;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use anyhow::{Result, anyhow};
use boincpack_support::decoding::{before_hash_signs, read_commented_text};
use boincpack_support::spelling::suggest;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};

/// An error shows no more of a line than this many bytes.
const LONGEST_QUOTE: usize = 200;
const BACKSLASH_HINT: &str =
    "\n  Within \"\", a backslash starts an escape; write paths with / or within ''";

/// Reads and parses a TOML file.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    parse(path, &read_toml_text(path)?)
}

/// The text of a TOML file, whose comments may be in any encoding.
pub fn read_toml_text(path: &Path) -> std::io::Result<String> {
    read_commented_text(path, |text| {
        text.parse::<toml::Table>()
            .map_or_else(|_| before_hash_signs(text), |values| values.to_string())
    })
}

/// Parses the text of the file at `path`.
pub fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let message = explain(error.message().trim());
        let Some(span) = error.span().filter(|span| *span != (0..0)) else {
            return anyhow!("{}: {message}", path.display());
        };
        let (number, line, marked) = line_around(text, span);
        let snippet = Snippet::source(line)
            .line_start(number)
            .annotation(AnnotationKind::Primary.span(marked));
        let shown = Renderer::plain()
            .term_width(2 * LONGEST_QUOTE)
            .render(&[Group::with_level(Level::ERROR).element(snippet)]);
        let hint = if line.contains('\\') && line.contains('"') { BACKSLASH_HINT } else { "" };
        anyhow!("{}, line {number}: {message}\n{shown}{hint}", path.display())
    })
}

/// The number and the start of the line in which `span` begins, and the part of that within `span`.
fn line_around(text: &str, span: Range<usize>) -> (usize, &str, Range<usize>) {
    let before = &text[..text.floor_char_boundary(span.start)];
    let start = before.rfind('\n').map_or(0, |line_end| line_end + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    let line = &line[..line.floor_char_boundary(LONGEST_QUOTE)];
    let in_line = |offset: usize| line.floor_char_boundary(offset.saturating_sub(start));
    (before.matches('\n').count() + 1, line, in_line(span.start)..in_line(span.end))
}

/// Puts serde's words for a value that does not fit into a recipe's.
fn what_to_write(message: &str) -> Option<String> {
    let (found, expected) = message.rsplit_once(", expected ")?;
    if !found.starts_with("invalid type") && !found.starts_with("invalid value") {
        return None;
    }
    let wanted = match expected.split(' ').collect::<Vec<_>>()[..] {
        ["f32" | "f64"] => "a number with no quotes, such as 2, 0.5 or 1e13",
        ["u8" | "u16" | "u32" | "u64" | "usize"] => {
            "a whole number with no sign or quotes, such as 2"
        }
        ["a", "nonzero", _] => "a whole number above 0, with no quotes",
        ["i32" | "i64"] => "a whole number with no quotes, such as 2",
        ["a", "boolean"] => "true or false, with no quotes",
        ["a", "string"] | ["path", "string"] | ["string", ..] => "one text in quotes",
        ["a", "sequence"] if found.ends_with("map") => {
            "a list; for a list of tables, as with tasks, double the brackets: [[task]]"
        }
        ["a", "sequence"] => "a list in square brackets, even of one value, such as [\"a\"]",
        ["a", "map" | "table"] | ["struct", ..] => {
            "a table: a [heading] with keys under it, or { key = value }"
        }
        _ => expected,
    };
    Some(format!("this value does not fit here; write {wanted}"))
}

fn explain(message: &str) -> String {
    if let Some(advice) = what_to_write(message) {
        return advice;
    }
    let mut quoted = message.split('`').skip(1).step_by(2);
    let Some(first) = quoted.next() else {
        return message.to_owned();
    };
    if message.starts_with("unknown field") {
        format!("unknown key `{first}`. {}", suggest(first, quoted))
    } else if message.starts_with("missing field") {
        format!("`{first}` is required and missing; add it")
    } else if message.starts_with("unknown variant") {
        format!("`{first}` is none of the choices. {}", suggest(first, quoted))
    } else {
        message.to_owned()
    }
}

/// A value written as a TOML string and checked as it is read, so that its error has a line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quoted<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Quoted<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<T: FromStr<Err: Display>> de::Visitor<'_> for Visitor<T> {
            type Value = Quoted<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("text in quotes: as a bare number, 4.10 is 4.1 and a size has no unit")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quoted<T>, E> {
                text.parse().map(Quoted).map_err(E::custom)
            }
        }
        deserializer.deserialize_str(Visitor(PhantomData))
    }
}

/// For `#[serde(deserialize_with)]`: a required [`Quoted`] value.
pub fn quoted<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(d: D) -> Result<T, D::Error> {
    Quoted::deserialize(d).map(|Quoted(value)| value)
}

/// For `#[serde(default, deserialize_with)]`: an optional [`Quoted`] value.
pub fn optional_quoted<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    quoted(deserializer).map(Some)
}
