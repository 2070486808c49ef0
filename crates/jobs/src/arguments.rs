//! Cutting a table's cell into arguments.

use anyhow::{Result, bail, ensure};

/// Quotes group words as in a shell. But what a shell would silently drop stays: a `#`, the
/// backslashes in `C:\data` and `\d+`, and the apostrophe in `O'Brien`.
pub fn split(line: &str) -> Result<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut open_quote = None;
    let mut previous = ' ';
    let mut characters = line.chars().peekable();
    while let Some(current) = characters.next() {
        let next = characters.peek().copied().unwrap_or_default();
        let mut keep = |kept: Option<char>| word.get_or_insert_default().extend(kept);
        match (open_quote, current, next) {
            (None, '\\', '"' | '\'' | ' ') | (Some('"'), '\\', '"') => keep(characters.next()),
            (Some(quote), ..) if current == quote => open_quote = None,
            (None, '\'', _) if previous.is_alphanumeric() && next.is_alphanumeric() => {
                keep(Some(current))
            }
            (None, '\'' | '"', _) => {
                keep(None);
                open_quote = Some(current);
            }
            (None, '–' | '—' | '“' | '„' | '‘', _) if previous == ' ' || previous == '=' =>
            {
                bail!(
                    "its arguments have `{current}`, as a spreadsheet corrects text; type plain hyphens and quotes, or put it in plain quotes"
                )
            }
            (None, ' ' | '\t' | '\n', _) => words.extend(word.take()),
            _ => keep(Some(current)),
        }
        previous = current;
    }
    ensure!(
        open_quote.is_none(),
        "its arguments open a quote and do not close it; close it, or put a backslash before it"
    );
    words.extend(word);
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_group_and_nothing_else_is_dropped() {
        for (line, words) in [
            (r#" --a="b c"  '' 'd "e"'"#, &["--a=b c", "", r#"d "e""#][..]),
            (r"C:\data\\x \d+ #1 $HOME <&>", &[r"C:\data\\x", r"\d+", "#1", "$HOME", "<&>"]),
            ("O'Brien it's", &["O'Brien", "it's"]),
            (r#"'it'"'"'s' 5\' a\ b "\"""#, &["it's", "5'", "a b", "\""]),
        ] {
            assert_eq!(split(line).unwrap(), words);
        }
        assert!(["5' end", "–label x", "-l “a b”"].iter().all(|line| split(line).is_err()));
    }
}
