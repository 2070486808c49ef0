//! Text on its way to a parser, or into a message.

/// Refuses a package specification or pattern on which a parser could run out of stack or memory.
#[cfg(feature = "builder")]
pub fn check_expression_size(text: &str) -> Result<(), String> {
    const LONGEST: usize = 8000;
    const DEEPEST: usize = 32;
    const MOST_CASES: u64 = 20_000;
    if bracket_depth(text) > DEEPEST {
        return Err(format!("`{text:.40}...` has brackets more than {DEEPEST} deep; simplify it"));
    }
    if text.len() > LONGEST {
        return Err(format!("`{text:.40}...` is longer than {LONGEST} bytes; shorten it"));
    }
    if crate::markers::cases_told_apart(text) > MOST_CASES {
        return Err(format!(
            "`{text:.40}...` has a marker that tells more than {MOST_CASES} cases apart; simplify it"
        ));
    }
    Ok(())
}

/// How deep its brackets are nested.
pub fn bracket_depth(text: &str) -> usize {
    let depths = text.bytes().scan(0usize, |depth, byte| {
        match byte {
            b'(' | b'[' | b'{' => *depth += 1,
            b')' | b']' | b'}' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

/// The last `count` lines of a program's output, for an error message.
pub fn last_lines(output: &[u8], count: usize) -> String {
    let text = String::from_utf8_lossy(output);
    let lines: Vec<&str> = text.trim_end().lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// Somebody's text, with no character left that a terminal would obey.
pub fn printable(text: &str) -> String {
    let shown = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() };
    text.chars().map(shown).collect()
}

/// The items with commas between.
pub fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

/// As in `1 frame` and `2 successes`.
pub fn counted(count: impl ToString, noun: &str) -> String {
    match count.to_string() {
        one if one == "1" => format!("1 {noun}"),
        count if noun.ends_with('s') => format!("{count} {noun}es"),
        count => format!("{count} {noun}s"),
    }
}
