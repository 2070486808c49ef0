//! The assignments in a POSIX shell script, and the conditions around them.

use super::conditions::{Blocks, Truth};
use super::session::{Session, ShellValue, is_name};
use super::shell_words::ShellReader;

pub fn read(script: &str, session: &mut Session, is_reached: Truth) {
    let (mut reader, mut blocks) = (ShellReader { rest: script }, Blocks::default());
    blocks.open(is_reached);
    // Whether the last command succeeded, and the operator that followed it.
    let (mut has_succeeded, mut operator) = (Truth::Yes, "");
    let (mut functions, mut subshells) = (0i32, 0u32);
    while !reader.rest.is_empty() {
        let (mut words, ending) = reader.command(session);
        // As in `A=(1 2)`.
        if let (Some(array), "(") = (words.last_mut(), ending) {
            array.needs_shell = true;
        }
        let guard = |operator| match operator {
            "&&" => has_succeeded,
            "||" => !has_succeeded,
            // Each part of a pipe runs apart, and so does a job in the background.
            "|" | "&" => Truth::Unknown,
            _ => Truth::Yes,
        };
        let (mut words, mut outcome) = (&words[..], None);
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
            (words, operator) = (&words[1..], "");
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
