//! The `job.xml` of an app that runs under BOINC's wrapper.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use boincpack_boinc::job::{self, JobTask};
use boincpack_boinc::xml::{Element, tokens, without_comments};
use boincpack_recipe::SlotFile;
use boincpack_support::decoding::read_commented_text;

use crate::draft::{Draft, DraftTask, SourceLine};

/// Programs that only set an environment up, which the launcher now does.
const UNPACKERS: [&str; 7] = ["7z", "7za", "7zr", "tar", "unzip", "xz", "del"];

pub fn read(path: &Path, draft: &mut Draft) -> Result<()> {
    let masked =
        |text: &str| String::from_utf8_lossy(&without_comments(text.as_bytes())).into_owned();
    let xml = masked(&read_commented_text(path, masked)?).into_bytes();
    let tasks = job::parse(&xml)
        .map_err(|reason| anyhow!("{}: {reason}; run `lint` on it", path.display()))?;
    for tag in
        ["unzip_input", "zip_output"].into_iter().filter(|tag| Element(&xml).child(tag).is_some())
    {
        draft.notes.push(format!(
            "{}: <{tag}> is left out; do that in a task, as with `python -m zipfile`",
            path.display()
        ));
    }
    for (task, (place, element)) in tasks.into_iter().zip(Element(&xml).located("task")) {
        // Notes name the line of the first thing within the task.
        let first_within = tokens(&xml[place.clone()]).nth(1).map_or(0, |(at, _)| at.start);
        let before = &xml[..place.start + first_within];
        add_task(
            SourceLine(path, before.split(|byte| *byte == b'\n').count()),
            task,
            element,
            draft,
        );
    }
    ensure!(
        !draft.tasks.is_empty() || !draft.faults.is_empty(),
        "{} has no task but unpacking; add the one that does the work",
        path.display()
    );
    Ok(())
}

/// Without its folder and `.exe`.
fn program(path: &str) -> String {
    let name = path.rsplit(['/', '\\']).next().unwrap_or_default();
    name.strip_suffix(".exe").unwrap_or(name).to_owned()
}

/// As the wrapper does it: quotes group, and nothing escapes.
fn words(line: &str) -> Option<Vec<String>> {
    let (mut words, mut rest) = (Vec::new(), line.trim());
    while let Some(first) = rest.chars().next() {
        let (word, after) = match first {
            '"' | '\'' => rest[1..].split_once(first)?,
            _ => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
        };
        words.push(word.to_owned());
        rest = after.trim_start();
    }
    Some(words)
}

/// Only a plain command before the first real task can be taken for setting up.
fn only_unpacks(run: &[String], is_first: bool) -> bool {
    let line = run.join(" ");
    let looked_at = if ["cmd", "sh", "bash"].contains(&run[0].as_str()) { 3 } else { 1 };
    let is_unpacker =
        line.split(' ').take(looked_at).any(|word| UNPACKERS.contains(&program(word).as_str()));
    !line.contains(['&', ';', '|']) && (is_first && is_unpacker || line.contains("conda-unpack"))
}

fn add_task(place: SourceLine, task: JobTask, element: Element, draft: &mut Draft) {
    let in_slot = |text: &str| text.replace("$GPU_DEVICE_NUM", "0").replace("$PWD", "$SLOT");
    let Some(arguments) = words(&in_slot(&task.command_line)) else {
        return draft.refuse(place, "a quote in this task's command line is not closed");
    };
    let run: Vec<String> = [program(&task.application)].into_iter().chain(arguments).collect();
    if only_unpacks(&run, draft.tasks.is_empty()) {
        return draft.note(place, format!("`{}` is left out, as the launcher installs the environment. If it unpacks an input, put it back", run.join(" ")));
    }
    if element.flag("daemon") {
        let line = run.join(" ");
        return draft.note(
            place,
            format!("the daemon `{line}` is left out, as tasks run in turn; have a task start it"),
        );
    }
    if !element.flag("append_cmdline_args") {
        draft.note(place, "this task will get the workunit's command line too, as every task does");
    }
    if task.application.starts_with('/') {
        draft.note(
            place,
            format!("{} must now be in the environment, as no host's programs are used", run[0]),
        );
    }
    for name in job::WRAPPER_MACROS.iter().filter(|name| **name != "$GPU_DEVICE_NUM") {
        if String::from_utf8_lossy(element.0).contains(name) {
            draft.note(
                place,
                format!("{name} is not filled in any more; mend this task in the recipe"),
            );
        }
    }
    for tag in ["exec_dir", "stdin_filename", "stdout_filename", "stderr_filename"] {
        if element.child(tag).is_some() {
            draft.note(
                place,
                format!("<{tag}> is left out: tasks run in the slot, and write to the task's log"),
            );
        }
    }
    let mut variables = BTreeMap::new();
    for setting in element.texts("setenv") {
        let (name, value) = setting.split_once('=').unwrap_or((&setting, ""));
        if draft.takes_variable(place, name) {
            if value.contains("$PWD") {
                draft.note(place, format!("{name} leads into the slot; if it is to lead into the environment, write $ENV"));
            }
            variables.insert(name.to_owned(), in_slot(value));
        }
    }
    for name in task.fraction_done_filename.iter().chain(&task.checkpoint_filename) {
        SlotFile::try_from(name.clone())
            .err()
            .into_iter()
            .for_each(|error| draft.refuse(place, error));
    }
    let JobTask {
        weight,
        fraction_done_filename: fraction_done,
        checkpoint_filename: checkpoint,
        time_limit,
        ..
    } = task;
    draft.tasks.push(DraftTask {
        run,
        variables,
        weight: weight.max(0.001),
        fraction_done,
        checkpoint,
        time_limit,
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_group_words_and_only_a_plain_first_command_counts_as_unpacking() {
        assert_eq!(words(r#"a "b c" 'd"e' f\g"#).unwrap(), ["a", "b c", "d\"e", r"f\g"]);
        assert_eq!(words("a 'b"), None);
        let unpacks = |line, is_first| only_unpacks(&words(line).unwrap(), is_first);
        assert!(unpacks("7za x env.txz", true) && unpacks("cmd /c del env.tar", true));
        assert!(!unpacks("7za x input.7z", false) && !unpacks("sh -c 'tar xf a && run'", true));
    }
}
