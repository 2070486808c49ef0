//! The assignments in a POSIX shell script, and the conditions around them.

use boincpack_support::text::bracket_depth;
use brush_parser::word::Parameter::Named;
use brush_parser::word::ParameterTestType::UnsetOrNull;
use brush_parser::word::{self, ParameterExpr, WordPiece, WordPieceWithSource};
use brush_parser::{ParserOptions, Token, tokenize_str};

use super::conditions::{Blocks, Truth};
use super::session::{Session, ShellValue, is_name};

/// The parser calls itself for each bracket.
const DEEPEST: usize = 16;

pub fn read(script: &str, session: &mut Session, is_reached: Truth) {
    let tokens = (bracket_depth(script) <= DEEPEST).then(|| tokenize_str(script).ok()).flatten();
    let Some(tokens) = tokens else {
        return session
            .skipped
            .push("any variable of this script, which does not parse,".to_owned());
    };
    let mut blocks = Blocks::default();
    blocks.open(is_reached);
    // Whether the last command succeeded, and the operator that followed it.
    let mut has_succeeded = Truth::Yes;
    let mut operator = "";
    let mut functions = 0i32;
    let mut subshells = 0u32;
    for command in tokens.split_inclusive(ends_command) {
        let ending = command.last().filter(|last| ends_command(last)).map_or("", Token::to_str);
        let words = command.iter().filter(|token| !ends_command(token));
        let mut words = Vec::from_iter(words.map(|word| value_of(word.to_str(), session)));
        // As in `A=(1 2)`.
        if let (Some(array), "(") = (words.last_mut(), ending) {
            array.needs_shell = true;
        }
        let guard = |operator| match operator {
            "&&" => has_succeeded,
            "||" => !has_succeeded,
            // Each part of a pipe runs apart, and so does a job in the background.
            "|" | "|&" | "&" => Truth::Unknown,
            _ => Truth::Yes,
        };
        let mut words = &words[..];
        let mut outcome = None;
        while let Some(first) = words.first() {
            match first.text.as_str() {
                "if" => blocks.open(guard(operator)),
                "then" => blocks.branch(has_succeeded),
                "elif" | "else" => blocks.otherwise(),
                // We follow neither loops nor calls of functions.
                "case" | "do" | "{" => blocks.open(guard(operator).min(Truth::Unknown)),
                "fi" | "esac" | "done" | "}" => {
                    blocks.close();
                    outcome = Some(Truth::Unknown);
                }
                _ => break,
            }
            functions += i32::from(first.text == "{") - i32::from(first.text == "}");
            words = &words[1..];
            operator = "";
        }
        let runs = blocks.runs().min(guard(operator));
        let returns = words.first().is_some_and(|word| word.text == "return") && functions == 0;
        match (returns, runs) {
            _ if words.is_empty() => {}
            // What a subshell sets ends with it.
            _ if subshells > 0 => outcome = Some(Truth::Unknown),
            (_, Truth::No) => outcome = Some(Truth::Unknown),
            (true, Truth::Yes) => return,
            (true, _) => session.skipped.push("whether the script returns early".to_owned()),
            (false, _) => outcome = Some(run(words, runs, session)),
        }
        has_succeeded = match (outcome, operator) {
            (None, _) => has_succeeded,
            (Some(outcome), "&&") => has_succeeded.min(outcome),
            (Some(outcome), "||") => has_succeeded.max(outcome),
            (Some(_), "|") => Truth::Unknown,
            (Some(outcome), _) => outcome,
        };
        match ending {
            "(" => subshells += 1,
            ")" => subshells = subshells.saturating_sub(1),
            _ => {}
        }
        // An operator at a line's end leads to the next line.
        if !words.is_empty() || outcome.is_some() {
            operator = ending;
        }
    }
}

/// A redirection counts as a word, and so makes its command one that we do not follow.
fn ends_command(token: &Token) -> bool {
    matches!(token, Token::Operator(operator, _) if !operator.contains(['<', '>']))
}

/// A word with its variables filled in.
fn value_of(word: &str, session: &Session) -> ShellValue {
    let pieces = word::parse(word, &ParserOptions::default());
    pieces.ok().and_then(|pieces| joined(pieces, session)).unwrap_or_else(|| {
        // Its name still shows which variable is at stake.
        ShellValue {
            text: word.trim_start_matches('"').to_owned(),
            needs_shell: true,
            ..ShellValue::default()
        }
    })
}

/// `None` if only a shell could tell.
fn joined(pieces: Vec<WordPieceWithSource>, session: &Session) -> Option<ShellValue> {
    let mut value = ShellValue::default();
    for WordPieceWithSource { piece, .. } in pieces {
        match piece {
            WordPiece::Text(text) if text.contains("=~") || text.contains(":~") => return None,
            WordPiece::Text(text) | WordPiece::SingleQuotedText(text) => value.text += &text,
            WordPiece::EscapeSequence(text) => value.text += &text[1..],
            WordPiece::DoubleQuotedSequence(pieces) => value.append(joined(pieces, session)?),
            WordPiece::ParameterExpansion(expression) => {
                value.append(expanded(expression, session)?)
            }
            _ => return None,
        }
    }
    Some(value)
}

/// `$A`, `${A:-b}` and `${A:+b}`.
fn expanded(expression: ParameterExpr, session: &Session) -> Option<ShellValue> {
    use ParameterExpr::{Parameter as Plain, UseAlternativeValue, UseDefaultValues};
    let is_default = matches!(expression, UseDefaultValues { .. });
    let (name, test, other) = match expression {
        Plain { parameter: Named(name), indirect: false } => return Some(session.value_of(&name)),
        UseDefaultValues {
            parameter: Named(name),
            indirect: false,
            test_type,
            default_value: other,
        }
        | UseAlternativeValue {
            parameter: Named(name),
            indirect: false,
            test_type,
            alternative_value: other,
        } => (name, test_type, other.unwrap_or_default()),
        _ => return None,
    };
    let value = session.value_of(&name);
    // Without a colon, a variable that is set to nothing counts as set.
    let is_lacking = value.text.is_empty() && (matches!(test, UnsetOrNull) || value.has_gap);
    if value.needs_shell || is_lacking != is_default {
        return Some(value);
    }
    // What a single quote means here depends on the quotes around the braces.
    let other =
        Some(other).filter(|other| !other.contains('\'')).map(|other| value_of(&other, session))?;
    Some(ShellValue { has_gap: other.has_gap || other.text.is_empty(), ..other })
}

/// Gives whether the command succeeds.
fn run(words: &[ShellValue], runs: Truth, session: &mut Session) -> Truth {
    let is_conditional = runs != Truth::Yes;
    let texts = Vec::from_iter(words.iter().map(|word| word.text.as_str()));
    let (assignments, is_exported) = match texts[..] {
        // As in `: ${A:=b}`.
        [":", ..] if words.iter().any(|word| word.needs_shell) => {
            session.skip_other_script(":");
            return Truth::Yes;
        }
        ["true" | ":", ..] | ["unset", "-f", ..] => return Truth::Yes,
        ["false", ..] => return Truth::No,
        ["!", _, ..] if texts[1] != "!" => return !run(&words[1..], runs, session),
        ["test", ..] => return test(&words[1..], session),
        ["[", .., "]"] | ["[[", .., "]]"] => return test(&words[1..words.len() - 1], session),
        [command @ ("." | "source"), _, ..] => {
            session.include(command, &words[1], runs, read);
            return Truth::Unknown;
        }
        ["eval", ..] | ["set", "-a", ..] | ["set", "-o", "allexport", ..] => {
            session.skip_other_script(if texts[0] == "set" { "set -a" } else { "eval" });
            return Truth::Unknown;
        }
        ["unset", ..] => {
            texts[1..].iter().for_each(|name| session.unset(name, is_conditional));
            return Truth::Yes;
        }
        ["export", ..] => (&words[1..], true),
        ["declare" | "typeset", "-x", ..] => (&words[2..], true),
        ["readonly" | "local" | "declare" | "typeset", ..]
            if words[1..].iter().all(|word| as_assignment(word).is_some()) =>
        {
            (&words[1..], false)
        }
        _ if words.iter().all(|word| as_assignment(word).is_some()) => (words, false),
        _ => return Truth::Unknown,
    };
    for word in assignments {
        match as_assignment(word) {
            Some((name, value)) => session.assign(name, value, is_exported, is_conditional),
            None if is_name(&word.text) && !word.needs_shell => {
                session.assign(&word.text, session.value_of(&word.text), true, is_conditional);
            }
            None => session.skip_other_script("export"),
        }
    }
    // An assignment ends as the command within it does.
    if words.iter().any(|word| word.needs_shell) { Truth::Unknown } else { Truth::Yes }
}

/// The arguments of `test`, in the forms that activation scripts use.
fn test(words: &[ShellValue], session: &Session) -> Truth {
    if !words.iter().all(ShellValue::is_certain) {
        return Truth::Unknown;
    }
    // Within `[[`, these may be patterns.
    let is_plain = |text: &str| !text.contains(['*', '?', '[']);
    match Vec::from_iter(words.iter().map(|word| word.text.as_str()))[..] {
        [left, "=" | "==", right] if is_plain(right) => (left == right).into(),
        [left, "!=", right] if is_plain(right) => (left != right).into(),
        ["!", next, ..] if next != "!" => !test(&words[1..], session),
        [text] | ["-n", text] => (!text.is_empty()).into(),
        ["-z", text] => text.is_empty().into(),
        ["-e" | "-r" | "-x", _] => session.exists(&words[1]),
        ["-d", _] => session.is_folder(&words[1]),
        ["-f", _] => session.exists(&words[1]).min(!session.is_folder(&words[1])),
        _ => Truth::Unknown,
    }
}

fn as_assignment(word: &ShellValue) -> Option<(&str, ShellValue)> {
    let (before, text) = word.text.split_once('=')?;
    // Only some shells know `A+=b`.
    let name = before.strip_suffix('+').unwrap_or(before);
    let needs_shell = word.needs_shell || name != before;
    is_name(name).then(|| (name, ShellValue { text: text.to_owned(), needs_shell, ..*word }))
}
