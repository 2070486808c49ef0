//! Help with what is mistyped.

use std::collections::BTreeSet;

use crate::text::listed;

/// A longer list would hide the message.
const MOST_LISTED: usize = 40;

/// A sentence that names the nearest of `known` if one is near, and then all of them.
pub fn suggest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let unknown = unknown.to_lowercase();
    let known = Vec::from_iter(known);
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
