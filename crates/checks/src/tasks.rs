//! Whether each task's command line names things that a host will have.

use anyhow::Result;
use boincpack_boinc::job::WRAPPER_MACROS;
use boincpack_environment::recipe::FILE_NAME as RECIPE;
use boincpack_pack::{Os, Task};

use crate::shipped::File;
use crate::{Finding, Kind, Subject};

pub fn check(subject: &Subject) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for task in &subject.job.tasks {
        findings.extend(task.run.iter().filter_map(|word| check_word(subject, task, word)));
        if let (Os::Linux, Some(program)) =
            (subject.platform.os, subject.shipped.open(&task.run[0]))
        {
            findings.extend(check_first_line(subject, program)?);
        }
    }
    Ok(findings)
}

fn check_word(subject: &Subject, task: &Task, word: &str) -> Option<Finding> {
    let (name, app) = (&task.name, &subject.environment.app);
    if let Some(unfilled) = WRAPPER_MACROS.iter().find(|unfilled| word.contains(**unfilled)) {
        let cause = format!("task `{name}` holds {unfilled}, which only BOINC's wrapper fills in");
        let fix = "use $SLOT, $APP, device 0, or the variable BOINCPACK_THREADS";
        return Some(Kind::TaskPath.error(RECIPE, cause, fix));
    }
    let is_input = subject.job.inputs.iter().any(|input| input.as_str() == word);
    if !is_input && word.contains('/') && app.nodes.contains_key(word) {
        let cause = format!("task `{name}` names {word}, but runs in the slot");
        return Some(Kind::TaskPath.error(RECIPE, cause, format!("write $APP/{word}")));
    }
    // A whole word, or the value of an option.
    let value = word.split_once('=').filter(|_| word.starts_with('-')).map_or(word, |pair| pair.1);
    let has = |path: &str| {
        subject
            .shipped
            .real_path(path)
            .is_some_and(|path| path.strip_prefix("$APP/").is_none_or(|path| app.has(path)))
    };
    // It may go on as a list or a shell line.
    let is_shipped = !value.starts_with("$APP/")
        || has(value)
        || value.split([' ', ':', ';', ',']).next().is_some_and(has);
    let cause = format!("task `{name}` names {value}, which is not shipped");
    (!is_shipped).then(|| Kind::TaskPath.error(RECIPE, cause, "check its spelling and [app] files"))
}

fn check_first_line(subject: &Subject, program: File) -> Result<Option<Finding>> {
    let content = &program.input.content;
    let start = content.read_range(0, content.size().min(1024))?;
    let start = program.relocated(&String::from_utf8_lossy(&start));
    let Some(line) = start.split('\n').next().and_then(|line| line.strip_prefix("#!")) else {
        return Ok(None);
    };
    if line.ends_with('\r') {
        let cause = "it has Windows line ends, with which Linux cannot start it";
        return Ok(Some(Kind::Interpreter.error(program.path, cause, "save it with LF")));
    }
    let mut words = line.split_whitespace().filter(|word| !word.starts_with('-'));
    let is_there = match words.next().unwrap_or_default() {
        "/bin/sh" | "/bin/bash" => true,
        "/usr/bin/env" => words.next().is_some_and(|name| {
            let holds = |folder| subject.shipped.open(&format!("{folder}/{name}")).is_some();
            ["sh", "bash"].contains(&name) || subject.job.path.iter().any(holds)
        }),
        path => subject.shipped.open(path).is_some(),
    };
    Ok((!is_there).then(|| {
        Kind::Interpreter.error(
            program.path,
            format!("it starts with `#!{line}`, which is not in the environment"),
            "start it with `#!/usr/bin/env NAME`, and add that program to [env]",
        )
    }))
}
