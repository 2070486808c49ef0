//! Dividing a POSIX shell script into commands and words, with their variables filled in.

use crate::conda::activation::session::{Session, ShellValue, is_name, is_name_character};

/// How deep `${A:-${B:-...}}` may go.
const DEEPEST_DEFAULT: usize = 8;

pub struct ShellReader<'a> {
    pub rest: &'a str,
}

impl<'a> ShellReader<'a> {
    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    /// Takes all up to the next `end`, and that too.
    fn until(&mut self, end: &str) -> &'a str {
        let (taken, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    /// Takes all up to the bracket that closes the one just read, and that too.
    fn until_closed(&mut self, open: char, close: char) -> &'a str {
        let mut depth = 1;
        let end = self.rest.find(|c| {
            depth += i32::from(c == open) - i32::from(c == close);
            depth == 0
        });
        let (taken, rest) =
            end.map_or((self.rest, ""), |end| (&self.rest[..end], &self.rest[end + 1..]));
        self.rest = rest;
        taken
    }

    /// The words of the next command, and the operator that ends it.
    pub fn command(&mut self, session: &Session) -> (Vec<ShellValue>, &'a str) {
        let (mut words, mut end_of_text) = (Vec::new(), None);
        loop {
            self.rest = self.rest.trim_start_matches([' ', '\t']);
            if self.rest.starts_with('#') {
                self.rest = &self.rest[self.rest.find('\n').unwrap_or(self.rest.len())..];
            }
            if let Some(rest) = self.rest.strip_prefix("\\\n") {
                self.rest = rest;
            } else if let Some(rest) =
                self.rest.strip_prefix("<<").filter(|rest| !rest.starts_with('<'))
            {
                self.rest = rest.trim_start_matches(['-', ' ']);
                end_of_text = Some(self.word(session, ends_word, 0).text);
            } else if self.rest.is_empty() || self.rest.starts_with(ends_word) {
                // A here-document is text, and not commands.
                while end_of_text
                    .as_ref()
                    .is_some_and(|end| !self.rest.is_empty() && self.until("\n").trim() != end)
                {
                }
                let length = match self.rest.starts_with("&&") || self.rest.starts_with("||") {
                    _ if end_of_text.is_some() || self.rest.is_empty() => 0,
                    true => 2,
                    false => 1,
                };
                let ending;
                (ending, self.rest) = self.rest.split_at(length);
                return (words, ending);
            } else {
                words.push(self.word(session, ends_word, 0));
            }
        }
    }

    fn word(&mut self, session: &Session, is_end: fn(char) -> bool, depth: usize) -> ShellValue {
        let (mut word, mut is_quoted) = (ShellValue::default(), false);
        while (is_quoted || !self.rest.starts_with(is_end))
            && let Some(character) = self.next()
        {
            match character {
                '"' => is_quoted = !is_quoted,
                '\'' if !is_quoted => word.text += self.until("'"),
                '\\' if is_quoted && !self.rest.starts_with(['$', '`', '"', '\\', '\n']) => {
                    word.text.push('\\')
                }
                '\\' => word.text.extend(self.next().filter(|escaped| *escaped != '\n')),
                '`' => {
                    self.until("`");
                    word.needs_shell = true;
                }
                '~' if !is_quoted && word.text.ends_with(['=', ':']) => word.needs_shell = true,
                '$' if !is_quoted && self.rest.starts_with('\'') => word.needs_shell = true,
                // As in `2>&1`, which ends no command.
                '>' if self.rest.starts_with('&') => {
                    word.text.extend([Some('>'), self.next()].into_iter().flatten())
                }
                '$' => word.append(self.expansion(session, depth)),
                plain => word.text.push(plain),
            }
        }
        word
    }

    /// What follows a `$`.
    fn expansion(&mut self, session: &Session, depth: usize) -> ShellValue {
        let needs_shell = ShellValue { needs_shell: true, ..ShellValue::default() };
        match self.rest.chars().next() {
            Some('(') => {
                self.next();
                self.until_closed('(', ')');
                needs_shell
            }
            Some('{') => {
                self.next();
                braced(self.until_closed('{', '}'), session, depth).unwrap_or(needs_shell)
            }
            Some('0'..='9' | '@' | '*' | '#' | '?' | '$' | '!' | '-') => {
                self.next();
                needs_shell
            }
            Some(first) if is_name_character(first) => {
                let (name, rest) = split_name(self.rest);
                self.rest = rest;
                session.value_of(name)
            }
            _ => ShellValue { text: "$".to_owned(), ..ShellValue::default() },
        }
    }
}

/// What stands within `${` and `}`. `None` for a form that we do not follow.
fn braced(within: &str, session: &Session, depth: usize) -> Option<ShellValue> {
    let (name, modifier) = split_name(within);
    let value = session.value_of(name);
    if modifier.is_empty() || value.needs_shell {
        return is_name(name).then_some(value);
    }
    let (operator, other) = modifier.trim_start_matches(':').split_at_checked(1)?;
    // Without a colon, a variable that is set to nothing counts as set.
    let is_lacking = value.text.is_empty() && (modifier.starts_with(':') || value.has_gap);
    match (operator, is_lacking) {
        ("-", false) | ("+", true) => Some(value),
        // What a single quote means here depends on the quotes around the braces.
        ("-" | "+", _) if depth < DEEPEST_DEFAULT && !other.contains('\'') => {
            let mut other = ShellReader { rest: other }.word(session, |_| false, depth + 1);
            other.has_gap |= other.text.is_empty();
            Some(other)
        }
        _ => None,
    }
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_name_character(c)).unwrap_or(text.len()))
}

fn ends_word(character: char) -> bool {
    " \t\n;&|()".contains(character)
}
