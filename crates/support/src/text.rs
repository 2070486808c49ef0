//! Text on its way to a parser, or into a message.

/// Refuses a package specification or pattern on which a parser could run out of stack.
pub fn check_expression_size(text: &str) -> Result<(), String> {
    const LONGEST: usize = 8000;
    const DEEPEST: usize = 32;
    let depths = text.bytes().scan(0usize, |depth, byte| {
        match byte {
            b'(' | b'[' | b'{' => *depth += 1,
            b')' | b']' | b'}' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    if depths.max() > Some(DEEPEST) {
        return Err(format!("`{text:.40}...` has brackets more than {DEEPEST} deep; simplify it"));
    }
    if text.len() > LONGEST {
        return Err(format!("`{text:.40}...` is longer than {LONGEST} bytes; shorten it"));
    }
    Ok(())
}

/// The last `count` lines of a program's output, for an error message.
pub fn last_lines(output: &[u8], count: usize) -> String {
    let text = String::from_utf8_lossy(output);
    let lines: Vec<&str> = text.trim_end().lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// Hides the user, password, conda token and query of each URL in a message.
pub fn without_credentials(message: &str) -> String {
    let hide = |after_scheme: &str| {
        let (url, rest) = after_scheme
            .split_at(after_scheme.find([' ', '\n', '"', '`', ')']).unwrap_or(after_scheme.len()));
        let (url, query) = url.split_once('?').map_or((url, ""), |(url, _)| (url, "?***"));
        let mut parts: Vec<String> = url.split('/').map(str::to_owned).collect();
        if let Some((_, host)) = parts[0].rsplit_once('@') {
            parts[0] = format!("***@{host}");
        }
        if let Some(token) =
            parts.iter().position(|part| part == "t").and_then(|place| parts.get_mut(place + 1))
        {
            *token = "***".to_owned();
        }
        format!("://{}{query}{rest}", parts.join("/"))
    };
    let mut pieces = message.split("://");
    pieces.next().unwrap_or_default().to_owned() + &pieces.map(hide).collect::<String>()
}

/// The items with commas between.
pub fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_urls_secrets_are_hidden_and_the_rest_stays() {
        assert_eq!(
            without_credentials(
                "a@b: (https://me:p@ss@host/t/token/channel?key=1) and http://host/x@y z"
            ),
            "a@b: (https://***@host/t/***/channel?***) and http://host/x@y z"
        );
    }
}
