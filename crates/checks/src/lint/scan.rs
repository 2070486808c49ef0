//! Cutting XML into tags and text the way BOINC's parser does, with line numbers.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Open(&'a str),
    Close(&'a str),
    Empty(&'a str),
    Text(&'a str),
    /// A `<` or a comment that never ends.
    Unfinished,
}

pub fn tokens(xml: &str) -> Vec<(u32, Token<'_>)> {
    let (mut tokens, mut rest, mut line) = (Vec::new(), xml, 1);
    while let Some(start) = rest.find(|c: char| !c.is_ascii_whitespace()) {
        line += rest[..start].matches('\n').count() as u32;
        rest = &rest[start..];
        let (token, len) = next(rest);
        tokens.extend(token.map(|token| (line, token)));
        line += rest[..len].matches('\n').count() as u32;
        rest = &rest[len..];
    }
    tokens
}

/// The token at the start, if it is no comment or declaration, and its length.
fn next(xml: &str) -> (Option<Token<'_>>, usize) {
    let enclosed = [("<!--", "-->"), ("<![CDATA[", "]]>"), ("<?", ">"), ("<", ">")];
    let Some((start, end)) = enclosed.into_iter().find(|(start, _)| xml.starts_with(start)) else {
        let len = xml.find('<').unwrap_or(xml.len());
        return (Some(Token::Text(xml[..len].trim_end())), len);
    };
    let inside = xml[start.len()..].split_once(end).map(|(inside, _)| inside);
    let Some(inside) = inside.filter(|inside| start != "<" || !inside.contains('<')) else {
        return (Some(Token::Unfinished), xml.len());
    };
    let name = inside
        .trim_matches('/')
        .split(|c: char| c.is_ascii_whitespace())
        .next()
        .unwrap_or_default();
    let token = match start {
        "<" if inside.starts_with('/') => Some(Token::Close(name)),
        "<" if inside.ends_with('/') => Some(Token::Empty(name)),
        "<" => Some(Token::Open(name)),
        "<![CDATA[" => Some(Token::Text(inside)),
        _ => None,
    };
    (token, start.len() + inside.len() + end.len())
}
