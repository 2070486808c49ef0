//! The assignments in a Windows batch file.

use crate::conda::activation::session::{PREFIX, Session, ShellValue, is_name};
use crate::python::strip_prefix_ignoring_case;

pub fn read(script: &str, session: &mut Session) {
    let mut depth = 0i32;
    for line in script.lines().map(|line| line.trim().trim_start_matches('@')) {
        let lower = line.to_ascii_lowercase();
        let mut is_conditional = depth > 0;
        depth += i32::from(line.ends_with('(')) - i32::from(line.starts_with(')'));
        let mut command = line;
        if lower.starts_with("if ") || lower.starts_with("for ") {
            let starts = [" set ", "(set ", "@set ", " call "].map(|word| lower.find(word));
            command = starts.into_iter().flatten().min().map_or("", |at| &line[at + 1..]);
            is_conditional = true;
        }
        if strip_prefix_ignoring_case(command, "call ").is_some_and(|rest| !rest.starts_with(':')) {
            session.skip_other_script("call");
        }
        let assignment = strip_prefix_ignoring_case(command, "set ").map(str::trim_start);
        let Some((name, value)) = assignment.and_then(|text| unquoted(text).split_once('=')) else {
            continue;
        };
        match (is_name(name), value) {
            (true, "") => session.unset(name, is_conditional),
            (true, _) => session.assign(name, expand(value, session), true, is_conditional),
            // Such as `set /a` and `set /p`.
            (false, _) => session.skipped.push(name.to_owned()),
        }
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
    let (mut value, mut rest) = (ShellValue::default(), written);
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
