//! Judging what a Python requirement's marker will cost, before it is parsed.

use std::collections::{BTreeMap, BTreeSet};

/// A parser turns a marker into a diagram with a branch for each case. One that mixes `and` with
/// `or` can need as many as its tests have outcomes together.
pub fn cases_told_apart(text: &str) -> u64 {
    let mut values = BTreeMap::<String, BTreeSet<&str>>::new();
    let mut joints = BTreeSet::new();
    let mut words = Vec::new();
    let mut value = "";
    let marker = text.split_once(';').map_or(text, |(_, marker)| marker);
    for token in tokens(marker).into_iter().chain([""]) {
        match token {
            "and" | "or" | "" => {
                joints.insert(token);
                // An extra or a substring is there or not, whatever the others are.
                let stands_alone = words.contains(&"extra") || words.contains(&"in");
                let subject = words.concat() + if stands_alone { value } else { "" };
                values.entry(subject).or_default().insert(value);
                words.clear();
            }
            quoted if quoted.starts_with(['\'', '"']) => value = quoted,
            word => words.push(word),
        }
    }
    if !(joints.contains("and") && joints.contains("or")) {
        return 1;
    }
    values.values().fold(1, |cases: u64, values| cases.saturating_mul(values.len() as u64 + 1))
}

/// Its words, and its values with their opening quotes.
fn tokens(mut rest: &str) -> Vec<&str> {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || "_.".contains(c);
    let mut tokens = Vec::new();
    while let Some(start) = rest.find(|c: char| is_in_word(c) || "'\"".contains(c)) {
        rest = &rest[start..];
        let quote = rest.chars().next().filter(|first| !is_in_word(*first));
        let end = match quote {
            Some(quote) => rest[1..].find(quote).map(|at| at + 1),
            None => rest.find(|c| !is_in_word(c)),
        };
        let (token, after) = rest.split_at(end.unwrap_or(rest.len()));
        tokens.push(token);
        rest = quote.and_then(|quote| after.strip_prefix(quote)).unwrap_or(after);
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_extra_doubles_the_cases_and_each_value_adds_one() {
        for (marker, cases) in [
            ("a ; extra == 'a' or extra == 'b' or extra == 'c'", 1),
            ("(extra=='a' or extra=='b') and ('c' in os_name or extra==\"or\")", 16),
            ("(os_name == 'a' or os_name != 'b') and python_version < '3'", 6),
        ] {
            assert_eq!(cases_told_apart(marker), cases, "{marker}");
        }
    }
}
