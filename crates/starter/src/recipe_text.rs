//! A draft as a commented `recipe.toml`.

use std::collections::BTreeSet;

use boincpack_recipe::DEFAULT_CHANNEL;
use boincpack_target::Os;

use crate::draft::{Draft, DraftJob, DraftTask, Packages};
use crate::sample_app::SampleApp;

fn sample_task(app: &SampleApp, scripts: &str) -> String {
    let SampleApp { interpreter, script: [script, _], input: [input, _], checkpoint, output } = app;
    format!(
        r#"
# Tasks run in order, in the slot. $APP is where the app's files are installed.
[[task]]
name = "main"
run = ["{interpreter}", "$APP/{scripts}/{script}"]
# A file in which the task writes a number from 0 to 1, and one that changes at each checkpoint.
fraction_done = "progress"
checkpoint = "{checkpoint}"

# The trial run takes each input from the sample folder.
[workunit]
inputs = ["{input}"]
outputs = ["{output}"]
"#
    )
}

const LAST_TABLES: &str = r#"# A task's seconds times its host's FLOPS.
fpops_estimate = 1e13
deadline = "5 days"

# What a host must have. `boincpack check` measures these, and prints lines to paste here.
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

/// The line for a key that needs none if its list is empty.
fn list_if_any<'a>(key: &str, items: impl IntoIterator<Item = &'a String>) -> String {
    let items = Vec::from_iter(items.into_iter().cloned());
    if items.is_empty() { String::new() } else { list(key, &items) }
}

/// `scripts` and `samples` are the folders of the sample app and its input.
pub fn of(
    draft: &Draft,
    name: &str,
    platforms: &[String],
    app: &SampleApp,
    [scripts, samples]: [&str; 2],
) -> String {
    let tasks = match samples {
        _ if !draft.jobs.is_empty() => old_tasks(&draft.jobs),
        "sample" => sample_task(app, scripts),
        _ => sample_task(app, scripts) + &format!("sample = {}\n", quoted(samples)),
    };
    let shipped = if samples == "sample" {
        scripts.to_owned()
    } else {
        format!("{scripts}/{}", app.script[0])
    };
    let files = format!("{}files = [\"{shipped}\"]", if draft.jobs.is_empty() { "" } else { "# " });
    format!(
        "[app]\n# The beta channel is a second BOINC app, {name}beta.\nname = \"{name}\"\n\
         # In quotes, with two minor digits.\nversion = \"1.00\"\n\
         # Linux and Windows each have cuda102, cuda113, cuda12, cuda13, opencl and cpu.\n{}\
         # Your own scripts and data, beside this file.\n{files}\n{}{}{LAST_TABLES}",
        list("platforms", platforms),
        environment(draft),
        tasks
    )
}

fn environment(draft: &Draft) -> String {
    let mut text =
        "\n# The first release pins all of this in recipe.lock. Commit that too.\n[env]\n"
            .to_owned();
    let none = Packages::default();
    let Packages { conda, pypi, build, .. } = draft.packages.get(&None).unwrap_or(&none);
    let [conda, pypi] = [conda, pypi].map(|lines| Vec::from_iter(lines.texts().cloned()));
    let mut channels = draft.channels.clone();
    channels.extend(channels.is_empty().then(|| DEFAULT_CHANNEL.to_owned()));
    channels.extend(draft.channels_of_packages.iter().cloned());
    match &draft.archive {
        Some(archive) => text += &format!("from = {}\n", quoted(archive)),
        None => text += &(list_if_any("channels", &channels) + &list("conda", &conda)),
    }
    text +=
        &format!("# Python packages, such as \"numpy<2\" or \"./mylib\".\n{}", list("pypi", &pypi));
    text += &list_if_any("build", build);
    text += &list_if_any("constraints", draft.constraints.texts());
    text += &list_if_any("overrides", draft.overrides.texts());
    text.extend(draft.takes_prereleases.then_some("prereleases = true\n"));
    text += &list_if_any("indexes", &draft.indexes.searched);
    text.extend(draft.indexes.lacks_default.then_some(
        "# As in your project, no package comes from the public index.\ndefault_index = false\n",
    ));
    text += &list_if_any("find_links", &draft.indexes.pages);
    for (system, Packages { conda, pypi, build, index_for }) in &draft.packages {
        let table = system.map_or("env".to_owned(), |system| format!("env.when.{system}"));
        let lists = [
            list_if_any("conda", conda.texts()),
            list_if_any("pypi", pypi.texts()),
            list_if_any("build", build),
        ]
        .concat();
        if system.is_some() && !lists.is_empty() {
            text += &format!("\n[{table}]\n{lists}");
        }
        if !index_for.is_empty() {
            text += &format!(
                "\n# Each of these comes from its own index alone.\n[{table}.index_for]\n"
            );
            text.extend(
                index_for
                    .iter()
                    .map(|(name, index)| format!("{} = {}\n", quoted(name), quoted(index))),
            );
        }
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

/// A task's keys, a line each.
fn task_lines(DraftTask { run, variables, weight, settings }: &DraftTask) -> Vec<String> {
    let settings = settings.iter().map(|(key, value)| format!("{key} = {}\n", quoted(value)));
    let variables =
        variables.iter().map(|(name, value)| format!("variables.{name} = {}\n", quoted(value)));
    [list("run", run), format!("weight = {weight}\n")]
        .into_iter()
        .chain(settings)
        .chain(variables)
        .collect()
}

/// The jobs' tasks are paired in order. What a pair shares stands once, and the rest under each system.
fn old_tasks(jobs: &[DraftJob]) -> String {
    let mut text = String::new();
    for place in 0..jobs.iter().map(|job| job.tasks.len()).max().unwrap_or(0) {
        let lines_of = |job: &DraftJob| {
            job.tasks.get(place).map_or(vec!["skip = true\n".to_owned()], task_lines)
        };
        let by_system: Vec<(Os, Vec<String>)> =
            jobs.iter().map(|job| (job.system, lines_of(job))).collect();
        let is_shared = |line: &&String| by_system.iter().all(|(_, lines)| lines.contains(line));
        text += &format!("\n[[task]]\nname = \"task{}\"\n", place + 1);
        text.extend(by_system[0].1.iter().filter(is_shared).cloned());
        for (system, lines) in &by_system {
            text.extend(
                lines
                    .iter()
                    .filter(|line| !is_shared(line))
                    .map(|line| format!("when.{system}.{line}")),
            );
        }
    }
    let tasks = || jobs.iter().flat_map(|job| &job.tasks);
    let is_script = |word: &&String| {
        [".py", ".sh", ".bat"].iter().any(|ending| word.ends_with(ending))
            && !word.contains(['/', '\\', ' '])
    };
    let outputs = BTreeSet::from_iter(tasks().filter_map(|task| task.settings.get("stdout")));
    let read = tasks()
        .filter_map(|task| task.settings.get("stdin"))
        .filter(|name| !outputs.contains(name));
    let inputs =
        BTreeSet::from_iter(tasks().flat_map(|task| &task.run[1..]).filter(is_script).chain(read));
    let [inputs, outputs] =
        [inputs, outputs].map(|names| Vec::from_iter(names.into_iter().cloned()));
    format!(
        "{text}\n# List the names in your templates, and put one of each input in a folder named sample.\n[workunit]\n{}{}",
        list("inputs", &inputs),
        list("outputs", &outputs)
    )
}
