//! Help with what is mistyped.

use std::collections::BTreeSet;

use crate::text::listed;

/// A longer list would hide the message.
const MOST_LISTED: usize = 40;

/// A sentence that names the nearest of `known` if one is near, and then all of them.
pub fn suggest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let (unknown, known) = (unknown.to_lowercase(), Vec::from_iter(known));
    let all = match known.len() {
        0 => return "None is known here".to_owned(),
        1..=MOST_LISTED => format!("Known: {}", listed(&known)),
        count => {
            format!("Known: {}, and {} more", listed(&known[..MOST_LISTED]), count - MOST_LISTED)
        }
    };
    let slips = |name: &str| strsim::damerau_levenshtein(&unknown, &name.to_lowercase());
    let most_slips = (unknown.chars().count() / 3).clamp(1, 2);
    let letters = |name: &str| BTreeSet::from_iter(name.chars());
    // Even a short name may have two of the right letters in the wrong places.
    let is_near =
        |name: &str| slips(name) <= if letters(name) == letters(&unknown) { 2 } else { most_slips };
    match known.iter().min_by_key(|name| slips(name)).filter(|name| is_near(name)) {
        Some(nearest) => format!("Did you mean `{nearest}`? {all}"),
        None => all,
    }
}

/// What a word processor, a web page or a chat has left in a line that a parser refuses, and what to do.
pub fn pasted_mark(line: &str) -> Option<String> {
    if line.trim_start().starts_with("```") {
        return Some("this line is a Markdown fence; remove it".to_owned());
    }
    line.chars().find_map(|mark| {
        let (name, advice) = match mark {
            '\u{a0}' | '\u{202f}' => ("a no-break space", "type a plain space in its place"),
            '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => {
                ("an invisible character", "remove it")
            }
            '\u{2018}'..='\u{201f}' => ("a curly quote", "type a straight one in its place"),
            '\u{2010}'..='\u{2015}' | '\u{2212}' => ("a typeset dash", "type `-` in its place"),
            _ if mark.is_whitespace() && !mark.is_ascii() => {
                ("an unusual space", "type a plain space in its place")
            }
            _ => return None,
        };
        Some(format!("this line holds {name} (U+{:04X}); {advice}", u32::from(mark)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_name_is_suggested() {
        let known = ["run", "weight", "linux-cuda12", "linux-cuda113"];
        let suggested = |unknown| suggest(unknown, known).split('`').nth(1).map(str::to_owned);
        for (unknown, nearest) in
            [("rnu", "run"), ("Wieght", "weight"), ("linux-cuda1133", "linux-cuda113")]
        {
            assert_eq!(suggested(unknown).as_deref(), Some(nearest));
        }
        for unknown in ["command", "width", "linux-cuda999", "mac", ""] {
            assert_eq!(suggested(unknown), None, "{unknown}");
        }
    }
}
