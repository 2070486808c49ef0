//! A YAML file's values as they are written, each with its line.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use boincpack_support::decoding::before_hash_signs;
use boincpack_support::spelling::pasted_mark;
use yaml_rust2::parser::{Event, Parser};

use crate::draft::SourceLine;

const DEEPEST: usize = 16;
const LONGEST_KEY: usize = 200;
/// Aliases of aliases could otherwise fill memory.
const MOST_EVENTS: usize = 100_000;
const MOST_REPEATED_BYTES: usize = 32_000_000;

/// A value as it is written, so that 3.10 stays 3.10, with the keys that lead to it.
pub struct YamlValue {
    pub keys: Vec<String>,
    pub text: String,
    pub line: usize,
    /// That of the last key.
    pub key_line: usize,
}

enum Level {
    List,
    /// With the key whose value comes next, and its line.
    Map(Option<(String, usize)>),
}

/// The error for a lock that its own tool's reader refuses. Only such a tool writes one, so a pasted
/// mark anywhere in it is a likely cause.
pub fn refused_lock(path: &Path, text: &str, error: impl Display, advice: &str) -> anyhow::Error {
    let pasted = text.lines().zip(1..).find_map(|(line, number)| {
        Some(format!("\n  At line {number}, {}", pasted_mark(&before_hash_signs(line))?))
    });
    anyhow!("{}: {error}; {advice}{}", path.display(), pasted.unwrap_or_default())
}

/// Each event with its line, and with every alias written out.
fn events(path: &Path, text: &str) -> Result<Vec<(Event, usize)>> {
    let (mut parser, mut events) = (Parser::new_from_str(text), Vec::new());
    // Where each anchor's events lie, and the anchors and starts of the lists and maps that are open.
    let (mut anchored, mut open) = (HashMap::new(), Vec::new());
    let mut repeated = 0;
    loop {
        let (event, marker) = parser.next_token().map_err(|error| {
            let line = error.marker().line();
            // The parser may notice only in the next line.
            let suspects = text
                .lines()
                .zip(1..)
                .filter(|(_, number)| (line.saturating_sub(1)..=line).contains(number));
            for (written, number) in suspects {
                if let Some(cause) = pasted_mark(&before_hash_signs(written)) {
                    let place = SourceLine(path, number);
                    return anyhow!("{place}: this is not YAML ({}), and {cause}", error.info());
                }
            }
            let place = SourceLine(path, line);
            anyhow!("{place}: this is not YAML ({}); check its indenting and quotes", error.info())
        })?;
        let (place, start) = (SourceLine(path, marker.line()), events.len());
        ensure!(
            open.len() <= DEEPEST && start <= MOST_EVENTS,
            "{place}: this is nested more than {DEEPEST} deep, or too long; check that it is the right file"
        );
        match event {
            Event::StreamEnd => return Ok(events),
            Event::Alias(anchor) => {
                let range = anchored.get(&anchor).cloned();
                let range: std::ops::Range<usize> = range.with_context(|| {
                    format!("{place}: this alias is within its own anchor; write the value out")
                })?;
                for (event, _) in &events[range.clone()] {
                    repeated += if let Event::Scalar(text, ..) = event { text.len() } else { 0 };
                }
                ensure!(
                    repeated <= MOST_REPEATED_BYTES,
                    "{place}: its aliases repeat too much; check that it is the right file"
                );
                events.extend_from_within(range);
                continue;
            }
            Event::Scalar(_, _, anchor, _) => drop(anchored.insert(anchor, start..start + 1)),
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push((anchor, start))
            }
            Event::SequenceEnd | Event::MappingEnd => {
                anchored.extend(open.pop().map(|(anchor, first)| (anchor, first..start + 1)))
            }
            _ => {}
        }
        events.push((event, place.1));
    }
}

pub fn values(path: &Path, text: &str) -> Result<Vec<YamlValue>> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    for (event, line) in events(path, text)? {
        match (event, levels.last_mut()) {
            (Event::SequenceStart(..), _) => levels.push(Level::List),
            (Event::MappingStart(..), _) => levels.push(Level::Map(None)),
            (Event::Scalar(text, ..), Some(Level::Map(key @ None))) => {
                // Each value below it gets a copy.
                ensure!(
                    text.len() <= LONGEST_KEY,
                    "{}: this key is longer than {LONGEST_KEY} bytes; check that it is the right file",
                    SourceLine(path, line)
                );
                *key = Some((text, line));
            }
            (event @ (Event::Scalar(..) | Event::SequenceEnd | Event::MappingEnd), _) => {
                if let Event::Scalar(text, ..) = event {
                    let keys = levels.iter().filter_map(|level| {
                        if let Level::Map(key) = level { key.clone() } else { None }
                    });
                    let (keys, lines): (Vec<_>, Vec<_>) = keys.unzip();
                    let key_line = lines.last().copied().unwrap_or(line);
                    values.push(YamlValue { keys, text, line, key_line });
                } else {
                    levels.pop();
                }
                if let Some(Level::Map(key)) = levels.last_mut() {
                    *key = None;
                }
            }
            _ => {}
        }
    }
    Ok(values)
}
