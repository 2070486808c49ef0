//! Reading TOML that people write, with errors that point at the line.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, anyhow};
use boincpack_support::text::read_text;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    parse(path, &read_text(path)?)
}

pub fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let message = explain(error.message().trim());
        match error.span() {
            Some(span) if span != (0..0) => {
                let number = text.as_bytes()[..span.start].split(|b| *b == b'\n').count();
                let line = text.lines().nth(number - 1).unwrap_or_default().trim();
                let hint = match line.contains('\\') && line.contains('"') {
                    true => "\n  Within \"\", a backslash starts an escape; write paths with / or within ''",
                    false => "",
                };
                anyhow!("{}, line {number}: {message}\n    {line:.200}{hint}", path.display())
            }
            _ => anyhow!("{}: {message}", path.display()),
        }
    })
}

fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let Some(first) = quoted.next() else {
        return message.to_owned();
    };
    if message.starts_with("unknown field") {
        format!("unknown key `{first}`. {}", suggest(first, quoted))
    } else if message.starts_with("missing field") {
        format!("`{first}` is required and missing; add it")
    } else {
        message.to_owned()
    }
}

/// A sentence that names the nearest of `known`, then all of them.
pub fn suggest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let likeness = |name: &str| strsim::jaro_winkler(&unknown.to_lowercase(), name);
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) => format!("Did you mean `{nearest}`? Known: {}", known.join(", ")),
        None => "None is known here".to_owned(),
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
