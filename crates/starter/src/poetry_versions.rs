//! Poetry's own way to write versions, such as `^1.2 || ~3.0`, turned into the standard one.

use boincpack_support::text::check_expression_size;
use pep508_rs::pep440_rs::{Operator, Version, VersionSpecifiers};

/// The ranges of which one must hold.
pub fn ranges(text: &str) -> Result<Vec<VersionSpecifiers>, String> {
    check_expression_size(text)?;
    let refusal = || format!("`{text}` is not a range of versions; write it like ^1.2");
    let choices = text.split('|').filter(|choice| !choice.trim().is_empty());
    let ranges: Option<Vec<_>> = choices.map(range).collect();
    ranges.filter(|ranges| !ranges.is_empty()).ok_or_else(refusal)
}

/// Commas or spaces stand between its bounds, and a space may follow an operator.
fn range(text: &str) -> Option<VersionSpecifiers> {
    let mut bounds = Vec::new();
    let mut operator = "";
    for word in text.split([',', ' ']).filter(|word| !word.is_empty()) {
        let version = word.trim_start_matches(['^', '~', '<', '>', '=', '!']);
        if version.len() < word.len() {
            operator = &word[..word.len() - version.len()];
        }
        if !version.is_empty() {
            bounds.extend(standard(std::mem::take(&mut operator), version)?);
        }
    }
    operator.is_empty().then(|| bounds.join(",").parse().ok())?
}

fn standard(operator: &str, written: &str) -> Option<Vec<String>> {
    let stem = written.trim_end_matches(['*', 'x', 'X', '.']);
    let wildcard = if stem.len() < written.len() { ".*" } else { "" };
    if stem.is_empty() {
        return Some(Vec::new());
    }
    let version: Version = stem.parse().ok()?;
    let numbers = version.release();
    // From the version up to the next change of the number at `place`.
    let up_to = |place: usize| {
        let next = numbers[..place].iter().copied().chain([numbers[place].saturating_add(1)]);
        vec![format!(">={version}"), format!("<{}", Version::new(next).with_epoch(version.epoch()))]
    };
    let last = numbers.len() - 1;
    Some(match operator {
        "^" => up_to(numbers.iter().position(|number| *number != 0).unwrap_or(last).min(2)),
        "~" => up_to(last.min(1)),
        "~=" if last == 0 => up_to(0),
        "" | "=" | "==" => vec![format!("=={version}{wildcard}")],
        "!=" | "<>" => vec![format!("!={version}{wildcard}")],
        _ => vec![format!("{operator}{version}")],
    })
}

/// For a Python's version, `3.11` stands for each of its patch releases.
pub fn of_python(text: &str) -> Result<Vec<VersionSpecifiers>, String> {
    let widened = |range: VersionSpecifiers| match &range[..] {
        [only] if *only.operator() == Operator::Equal && only.version().release().len() < 3 => {
            format!("{only}.*").parse().unwrap_or(range)
        }
        _ => range,
    };
    Ok(ranges(text)?.into_iter().map(widened).collect())
}

/// The marker for a dependency's `python`. It is empty if any Python will do.
pub fn python_marker(text: &str) -> Result<String, String> {
    let all_of = |range: &VersionSpecifiers| {
        let tests = range.iter().map(|bound| {
            let version = bound.version();
            let key =
                if version.release().len() < 3 { "python_version" } else { "python_full_version" };
            let star = if matches!(bound.operator(), Operator::EqualStar | Operator::NotEqualStar) {
                ".*"
            } else {
                ""
            };
            format!("{key} {} '{version}{star}'", bound.operator())
        });
        Vec::from_iter(tests).join(" and ")
    };
    let choices = Vec::from_iter(of_python(text)?.iter().map(all_of));
    Ok(if choices.contains(&String::new()) { String::new() } else { choices.join(" or ") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_poetrys_spellings_gives_its_range() {
        for (text, expected) in [
            ("*", ""),
            ("^1.2.3", ">=1.2.3, <2"),
            ("^0.2.3", ">=0.2.3, <0.3"),
            ("^0.0.3", ">=0.0.3, <0.0.4"),
            ("^0.0", ">=0.0, <0.1"),
            ("^0", ">=0, <1"),
            ("~1.2.3", ">=1.2.3, <1.3"),
            ("~1", ">=1, <2"),
            ("~=1.2", "~=1.2"),
            ("1.2.x", "==1.2.*"),
            ("2.1.0+cu121", "==2.1.0+cu121"),
            (">= 1.2 < 1.5,", ">=1.2, <1.5"),
            ("^1 || ^3.1b2", ">=1, <2 | >=3.1b2, <4"),
        ] {
            let found = Vec::from_iter(ranges(text).unwrap().iter().map(ToString::to_string));
            assert_eq!(found.join(" | "), expected);
        }
        assert!(["", "^", "new", "=>1"].iter().all(|text| ranges(text).is_err()));
    }

    #[test]
    fn a_dependencys_python_becomes_a_marker() {
        assert_eq!(
            python_marker("3.9 || >=3.11.2,<4").unwrap(),
            "python_version == '3.9.*' or python_full_version >= '3.11.2' and python_version < '4'"
        );
    }
}
