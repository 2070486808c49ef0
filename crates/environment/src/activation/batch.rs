//! The assignments in a Windows batch file, and the conditions around them.

use boincpack_packages::strip_prefix_ignoring_case;

use super::conditions::{Blocks, Truth};
use super::session::{PREFIX, Session, ShellValue, is_name};

pub fn read(script: &str, session: &mut Session, is_reached: Truth) {
    let mut blocks = Blocks::default();
    blocks.open(is_reached);
    for mut line in script.lines().map(|line| line.trim().trim_start_matches('@')) {
        if after_word(line, "rem").is_some() || line.starts_with(':') {
            continue;
        }
        let mut is_in_else = false;
        if let Some(rest) = line.strip_prefix(')') {
            let otherwise = after_word(rest.trim_start(), "else");
            line = otherwise.unwrap_or_default();
            is_in_else = otherwise.is_some();
            if !is_in_else {
                blocks.close();
            }
        }
        let (condition, command) = condition_and_command(line, session);
        let opens = command.ends_with('(');
        if is_in_else || opens {
            if !is_in_else {
                blocks.open(Truth::Yes);
            }
            blocks.branch(condition);
        }
        let runs = if opens { Truth::No } else { blocks.runs().min(condition) };
        if is_in_else && !opens {
            blocks.close();
        }
        let lower = command.to_ascii_lowercase();
        let leaves =
            lower.starts_with("exit") || ["goto :eof", "goto:eof"].contains(&lower.as_str());
        match runs {
            Truth::No => {}
            Truth::Yes if leaves => return,
            _ if leaves => session.skipped.push("whether the script returns early".to_owned()),
            _ => run(command, runs, session),
        }
    }
}

/// What follows `word`, if the text starts with it.
fn after_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let rest = strip_prefix_ignoring_case(text, word)?;
    (rest.is_empty() || rest.starts_with([' ', '\t', '('])).then_some(rest.trim_start())
}

/// Whether a line's command runs, and that command.
fn condition_and_command<'a>(line: &'a str, session: &Session) -> (Truth, &'a str) {
    let test = after_word(line, "if");
    if test.is_none() && after_word(line, "for").is_none() {
        return (Truth::Yes, line);
    }
    let is_plain = |command: &str| {
        let is_one = !command.to_ascii_lowercase().contains(") else") && !command.contains(" & ");
        is_one && after_word(command, "if").is_none() && after_word(command, "for").is_none()
    };
    if let Some((truth, command)) =
        test.and_then(|test| evaluate(test, session)).filter(|(_, rest)| is_plain(rest))
    {
        let within_brackets = command.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        return (truth, within_brackets.unwrap_or(command).trim().trim_start_matches('@'));
    }
    let lower = line.to_ascii_lowercase();
    let starts = [" set ", "(set ", "@set ", " call ", " goto "].map(|word| lower.find(word));
    let command = starts.into_iter().flatten().min().map(|at| &line[at + 1..]);
    (Truth::Unknown, if line.ends_with('(') { "(" } else { command.unwrap_or_default() })
}

/// The test after `if`, and what follows it. `None` for a form that we do not follow.
fn evaluate<'a>(test: &'a str, session: &Session) -> Option<(Truth, &'a str)> {
    let any_case = after_word(test, "/i");
    let test = any_case.unwrap_or(test);
    let (is_negated, test) = after_word(test, "not").map_or((false, test), |rest| (true, rest));
    let (truth, rest) = if let Some((path, rest)) = after_word(test, "exist").and_then(first_word) {
        (session.exists(&expand(path, session)), rest)
    } else if let Some((name, rest)) = after_word(test, "defined").and_then(first_word) {
        let value = session.value_of(name);
        (if value.is_certain() { (!value.text.is_empty()).into() } else { Truth::Unknown }, rest)
    } else {
        let (left, rest) = first_word(test)?;
        let (right, rest) = first_word(rest.strip_prefix("==")?.trim_start())?;
        let [left, right] = [left, right].map(|side| expand(side, session));
        let is_equal = left.text == right.text
            || any_case.is_some() && left.text.eq_ignore_ascii_case(&right.text);
        (
            if left.is_certain() && right.is_certain() { is_equal.into() } else { Truth::Unknown },
            rest,
        )
    };
    Some((if is_negated { !truth } else { truth }, rest))
}

/// A word without its quotes, and the rest.
fn first_word(text: &str) -> Option<(&str, &str)> {
    let (word, rest) = match text.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"')?,
        None => text.split_at(text.find([' ', '='])?),
    };
    Some((word, rest.trim_start()))
}

fn run(command: &str, runs: Truth, session: &mut Session) {
    if let Some(script) = after_word(command, "call") {
        let path = expand(script.trim_matches('"'), session);
        return session.include("call", &path, runs, read);
    }
    if strip_prefix_ignoring_case(command, "goto").is_some() {
        return session.skipped.push("the lines that `goto` passes over".to_owned());
    }
    let Some((name, value)) =
        after_word(command, "set").and_then(|text| unquoted(text).split_once('='))
    else {
        return;
    };
    match (is_name(name), value) {
        (true, "") => session.unset(name, runs != Truth::Yes),
        (true, _) => session.assign(name, expand(value, session), true, runs != Truth::Yes),
        // Such as `set /a` and `set /p`.
        (false, _) => session.skipped.push(name.to_owned()),
    }
}

/// In `set "A=b"`, the quotes and all after the last are no part of the value.
fn unquoted(assignment: &str) -> &str {
    match assignment.strip_prefix('"') {
        Some(rest) => rest.rsplit_once('"').map_or(rest, |(within, _)| within),
        None => assignment,
    }
}

fn expand(written: &str, session: &Session) -> ShellValue {
    let mut value = ShellValue::default();
    let mut rest = written;
    while let Some((before, after)) = rest.split_once('%') {
        value.text += before;
        let (name, remainder) = after.split_once('%').unwrap_or(("?", ""));
        match name {
            "" => value.text.push('%'),
            _ if is_name(name) => value.append(session.value_of(name)),
            _ => value.needs_shell = true,
        }
        rest = remainder;
    }
    value.text += rest;
    // The launcher gives a path its system's separators again.
    if value.text.contains(PREFIX) {
        value.text = value.text.replace('\\', "/").replace('"', "");
    }
    value
}
