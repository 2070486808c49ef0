//! A draft as a commented `recipe.toml`.

use crate::draft::{Draft, DraftTask};

const SAMPLE_TASK: &str = r#"
# Tasks run in order, in the slot. $APP is where the app's files are installed.
[[task]]
name = "main"
run = ["python", "$APP/app/main.py"]
# A file in which the task writes a number from 0 to 1, and one that changes at each checkpoint.
fraction_done = "progress"
checkpoint = "checkpoint.json"

# The trial run takes each input from the sample folder.
[workunit]
inputs = ["config.json"]
outputs = ["result.json"]
"#;

const LAST_TABLES: &str = r#"# A task's seconds times its host's FLOPS.
fpops_estimate = 1e13
deadline = "5 days"

# What a host must have. Each release measures these, and prints lines to paste here.
[resources]
cpus = 1
memory = "2 GB"
# gpu_ram = "4 GiB"
"#;

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn list(key: &str, items: &[String]) -> String {
    let items: Vec<String> = items.iter().map(|item| quoted(item)).collect();
    match items.concat().len() {
        ..70 => format!("{key} = [{}]\n", items.join(", ")),
        _ => format!("{key} = [\n    {},\n]\n", items.join(",\n    ")),
    }
}

pub fn of(draft: &Draft, name: &str, platforms: &[String]) -> String {
    let files = if draft.tasks.is_empty() { "files = [\"app\"]" } else { "# files = [\"app\"]" };
    format!(
        "[app]\n# The beta channel is a second BOINC app, {name}beta.\nname = \"{name}\"\n\
         # In quotes, with two minor digits.\nversion = \"1.00\"\n\
         # Linux and Windows each have cuda102, cuda113, cuda12, cuda13 and cpu.\n{}\
         # Your own scripts and data, beside this file.\n{files}\n{}{}{LAST_TABLES}",
        list("platforms", platforms),
        environment(draft),
        if draft.tasks.is_empty() { SAMPLE_TASK.to_owned() } else { old_tasks(&draft.tasks) }
    )
}

fn environment(draft: &Draft) -> String {
    let mut text =
        "\n# The first release pins all of this in recipe.lock. Commit that too.\n[env]\n"
            .to_owned();
    let conda = draft.conda.get("").cloned().unwrap_or_default();
    match &draft.archive {
        Some(archive) => text += &format!("from = {}\n", quoted(archive)),
        None if draft.channels.is_empty() => {
            text += &format!("channels = [\"conda-forge\"]\n{}", list("conda", &conda))
        }
        None => text += &(list("channels", &draft.channels) + &list("conda", &conda)),
    }
    text += &format!("# Wheels, such as \"numpy<2\".\n{}", list("pypi", &draft.pypi));
    text.extend((!draft.indexes.is_empty()).then(|| list("indexes", &draft.indexes)));
    for (system, specs) in draft.conda.iter().filter(|(system, _)| !system.is_empty()) {
        text += &format!("\n[env.when.{system}]\n{}", list("conda", specs));
    }
    text.extend((!draft.variables.is_empty()).then_some("\n[env.variables]\n"));
    text.extend(
        draft
            .variables
            .iter()
            .map(|(name, value)| format!("{} = {}\n", quoted(name), quoted(value))),
    );
    text
}

fn old_tasks(tasks: &[DraftTask]) -> String {
    let mut text = String::new();
    for (number, DraftTask { run, variables, weight, fraction_done, checkpoint, time_limit }) in
        (1..).zip(tasks)
    {
        text += &format!(
            "\n[[task]]\nname = \"task{number}\"\n{}weight = {weight}\n",
            list("run", run)
        );
        for (key, value) in [
            ("fraction_done", fraction_done.clone()),
            ("checkpoint", checkpoint.clone()),
            ("time_limit", time_limit.map(|limit| format!("{limit} s"))),
        ] {
            text.extend(value.map(|value| format!("{key} = {}\n", quoted(&value))));
        }
        text.extend(
            variables.iter().map(|(name, value)| format!("variables.{name} = {}\n", quoted(value))),
        );
    }
    let mut scripts: Vec<String> = tasks
        .iter()
        .flat_map(|task| &task.run[1..])
        .filter(|word| word.ends_with(".py") && !word.contains('/'))
        .cloned()
        .collect();
    scripts.sort();
    scripts.dedup();
    format!(
        "{text}\n# List the names in your templates, and put one of each input in a folder named sample.\n[workunit]\n{}outputs = []\n",
        list("inputs", &scripts)
    )
}
