//! Whether each task's command line names things that a host will have.

use anyhow::Result;
use boincpack_analysis::Subject;
use boincpack_boinc::job::WRAPPER_MACROS;
use boincpack_model::{Finding, FindingKind};
use boincpack_pack::{HostPath, Root, TaskCommand};
use boincpack_recipe::RECIPE_FILE;
use boincpack_tree::HostFile;

pub fn check(subject: &Subject) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for task in &subject.job.tasks {
        findings.extend(task.run.iter().filter_map(|word| check_word(subject, task, word)));
        if subject.platform.os.has_execute_bit()
            && let Some(program) = subject.host.open_written(&task.run[0])
        {
            findings.extend(check_first_line(subject, program)?);
        }
    }
    Ok(findings)
}

fn check_word(subject: &Subject, task: &TaskCommand, word: &str) -> Option<Finding> {
    let name = &task.name;
    let app = &subject.environment.trees[&Root::App];
    if let Some(unfilled) = WRAPPER_MACROS.iter().find(|unfilled| word.contains(**unfilled)) {
        let cause = format!("task `{name}` holds {unfilled}, which only BOINC's wrapper fills in");
        let fix = "use $SLOT, $APP, device 0, or the variable BOINCPACK_THREADS";
        return Some(FindingKind::TaskPath.error(RECIPE_FILE, cause, fix));
    }
    let is_input = subject.job.inputs.iter().any(|input| input.as_str() == word);
    if !is_input && word.contains('/') && app.nodes.contains_key(word) {
        let cause = format!("task `{name}` names {word}, but runs in the slot");
        return Some(FindingKind::TaskPath.error(
            RECIPE_FILE,
            cause,
            format!("write {}", Root::App.join(word)),
        ));
    }
    // A whole word, or the value of an option.
    let value = word.split_once('=').filter(|_| word.starts_with('-')).map_or(word, |pair| pair.1);
    let is_shipped = |written: &str| {
        let real = HostPath::parse(written).and_then(|path| subject.host.real_path(&path));
        real.is_some_and(|path| app.has(&path.inside))
    };
    let is_in_app = HostPath::parse(value).is_some_and(|path| path.root == Root::App);
    // It may go on as a list or a shell line.
    let first_word = value.split([' ', ':', ';', ',']).next().unwrap_or_default();
    let is_missing = is_in_app && !is_shipped(value) && !is_shipped(first_word);
    let cause = format!("task `{name}` names {value}, which is not shipped");
    is_missing.then(|| {
        FindingKind::TaskPath.error(RECIPE_FILE, cause, "check its spelling and [app] files")
    })
}

fn check_first_line(subject: &Subject, program: HostFile) -> Result<Option<Finding>> {
    let content = &program.data.content;
    let start = content.read_range(0, content.size().min(1024))?;
    let start = program.relocated(&String::from_utf8_lossy(&start));
    let Some(line) = start.split('\n').next().and_then(|line| line.strip_prefix("#!")) else {
        return Ok(None);
    };
    if line.ends_with('\r') {
        let cause = "it has Windows line ends, with which Linux cannot start it";
        return Ok(Some(FindingKind::Interpreter.error(program.path, cause, "save it with LF")));
    }
    let mut words = line.split_whitespace().filter(|word| !word.starts_with('-'));
    let is_there = match words.next().unwrap_or_default() {
        "/bin/sh" | "/bin/bash" => true,
        "/usr/bin/env" => words.next().is_some_and(|name| {
            let holds = |folder| subject.host.open_written(&format!("{folder}/{name}")).is_some();
            ["sh", "bash"].contains(&name) || subject.job.path.iter().any(holds)
        }),
        path => subject.host.open_written(path).is_some(),
    };
    Ok((!is_there).then(|| {
        FindingKind::Interpreter.error(
            program.path,
            format!("it starts with `#!{line}`, which is not in the environment"),
            "start it with `#!/usr/bin/env NAME`, and add that program to [env]",
        )
    }))
}
