//! The `job.xml` of an app that runs under BOINC's wrapper.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use boincpack_boinc::job::{self, JobTask};
use boincpack_boinc::xml::{Element, tokens, without_comments};
use boincpack_recipe::SlotFile;
use boincpack_support::decoding::read_commented_text;
use boincpack_target::Os;

use crate::draft::{Draft, DraftJob, DraftTask, SourceLine};

/// Programs that only set an environment up, which the launcher now does.
const UNPACKERS: [&str; 7] = ["7z", "7za", "7zr", "tar", "unzip", "xz", "del"];

pub fn read(path: &Path, draft: &mut Draft) -> Result<()> {
    let masked =
        |text: &str| String::from_utf8_lossy(&without_comments(text.as_bytes())).into_owned();
    let xml = masked(&read_commented_text(path, masked)?).into_bytes();
    let tasks = job::parse(&xml)
        .map_err(|reason| anyhow!("{}: {reason}; run `lint` on it", path.display()))?;
    for (tag, advice) in [
        ("unzip_input", "do that in a task, as with `python -m zipfile`"),
        ("zip_output", "name that zip file and its members under [workunit] archives"),
    ] {
        if Element(&xml).child(tag).is_some() {
            draft.note(SourceLine(path, 0), format!("<{tag}> is left out; {advice}"));
        }
    }
    let system = system_of(path, &tasks);
    let mut kept = Vec::new();
    for (task, (place, element)) in tasks.into_iter().zip(Element(&xml).located("task")) {
        // Notes name the line of the first thing within the task.
        let first_within = tokens(&xml[place.clone()]).nth(1).map_or(0, |(at, _)| at.start);
        let before = &xml[..place.start + first_within];
        let place = SourceLine(path, before.split(|byte| *byte == b'\n').count());
        kept.extend(convert(place, task, element, kept.is_empty(), draft));
    }
    ensure!(
        !kept.is_empty() || !draft.faults.is_empty(),
        "{} has no task but unpacking; add the one that does the work",
        path.display()
    );
    match draft.jobs.iter_mut().find(|job| job.system == system) {
        None => draft.jobs.push(DraftJob { system, tasks: kept }),
        Some(earlier) => {
            earlier.tasks.extend(kept);
            let advice = "if it is for the other system, put `linux` or `windows` in its name";
            draft.note(SourceLine(path, 0), format!("this job seems to be for {system} too, so its tasks follow the earlier one's; {advice}"));
        }
    }
    Ok(())
}

/// By the words in the file's name or its folder's, or else by its programs.
fn system_of(path: &Path, tasks: &[JobTask]) -> Os {
    let names = path.iter().rev().take(2).map(|name| name.to_string_lossy().to_lowercase());
    let named = |word: &str| match word {
        "linux" | "lin" => Some(Os::Linux),
        "windows" | "win" => Some(Os::Windows),
        _ => None,
    };
    let by_name =
        names.into_iter().find_map(|name| name.split(|c: char| !c.is_alphabetic()).find_map(named));
    let is_for_windows = |task: &JobTask| {
        let line = format!("{} {}", task.application, task.command_line).to_lowercase();
        line.contains(".exe") || line.contains(".bat") || program(&task.application) == "cmd"
    };
    by_name.unwrap_or(if tasks.iter().any(is_for_windows) { Os::Windows } else { Os::Linux })
}

/// Without its folder and `.exe`.
fn program(path: &str) -> String {
    let name = path.rsplit(['/', '\\']).next().unwrap_or_default();
    name.strip_suffix(".exe").unwrap_or(name).to_owned()
}

/// As the wrapper does it: quotes group, and nothing escapes.
fn words(line: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut rest = line.trim();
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

/// `None` for a task that is left out.
fn convert(
    place: SourceLine,
    task: JobTask,
    element: Element,
    is_first: bool,
    draft: &mut Draft,
) -> Option<DraftTask> {
    let in_slot = |text: &str| text.replace("$GPU_DEVICE_NUM", "0").replace("$PWD", "$SLOT");
    let Some(arguments) = words(&in_slot(&task.command_line)) else {
        draft.refuse(place, "a quote in this task's command line is not closed");
        return None;
    };
    let run: Vec<String> = [program(&task.application)].into_iter().chain(arguments).collect();
    if only_unpacks(&run, is_first) {
        draft.note(place, format!("`{}` is left out, as the launcher installs the environment. If it unpacks an input, put it back", run.join(" ")));
        return None;
    }
    if element.flag("daemon") {
        let line = run.join(" ");
        draft.note(
            place,
            format!("the daemon `{line}` is left out, as tasks run in turn; have a task start it"),
        );
        return None;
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
    for tag in ["exec_dir", "stderr_filename"] {
        if element.child(tag).is_some() {
            draft.note(
                place,
                format!("<{tag}> is left out: tasks run in the slot, and their errors go to the task's log"),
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
    let mut settings =
        BTreeMap::from_iter(task.time_limit.map(|limit| ("time_limit", format!("{limit} s"))));
    for key in ["fraction_done", "checkpoint", "stdin", "stdout"] {
        match element.text(&format!("{key}_filename")).map(SlotFile::try_from) {
            Some(Ok(SlotFile(name))) => drop(settings.insert(key, name)),
            Some(Err(error)) if key == "stdout" => {
                draft.note(place, format!("<stdout_filename> is left out: {error}"))
            }
            Some(Err(error)) => draft.refuse(place, error),
            None => {}
        }
    }
    Some(DraftTask { run, variables, weight: task.weight.max(0.001), settings })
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
