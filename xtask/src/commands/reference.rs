//! The pages of the manual that are made from the code, so that they cannot drift from it.

use anyhow::Result;
use boincpack_recipe::{Platform, Recipe};
use boincpack_support::text::listed;
use clap::Arg;
use serde_json::Value;

use crate::flags::ReferencePage;
use crate::flags::help::{self, CommandGroup, GROUPS};
use crate::terminal::Terminal;

/// Each table's heading, and its key in the recipe.
const RECIPE_TABLES: [(&str, &str); 8] = [
    ("[app]", "app"),
    ("[env]", "env"),
    ("[[task]]", "task"),
    ("[workunit]", "workunit"),
    ("[resources]", "resources"),
    ("[check]", "check"),
    ("[pack]", "pack"),
    ("[wrapper]", "wrapper"),
];

pub fn print(page: ReferencePage, terminal: &Terminal) -> Result<()> {
    let (name, text) = match page {
        ReferencePage::CommandLine => ("command-line", command_line()),
        ReferencePage::Keys => ("keys", keys()),
    };
    let text = format!("<!-- Made from the code by `cargo xtask reference {name}`. -->\n{text}");
    terminal.print(&text, || text.clone())
}

fn command_line() -> String {
    let root = help::command();
    let mut page = format!(
        "# Commands and flags\n\nThis page lists what `--help` shows. [Using the commands](commands.md) explains \
         their output, variables and limits.\n\nEvery command takes these flags:\n\n{}",
        flag_table(&root)
    );
    for CommandGroup { job, commands } in GROUPS {
        page += &format!("\n## {job}\n");
        for (name, endings) in commands {
            let Some(command) = help::find(&root, name) else { continue };
            page += &format!(
                "\n### `{name}`\n\n{}.\n\n{}\n{}",
                command.get_about().unwrap_or_default(),
                help::examples(name, endings, "    "),
                flag_table(command)
            );
        }
    }
    page
}

fn flag_table(command: &clap::Command) -> String {
    let rows = command.get_arguments().map(|flag| row(&flag_as_typed(flag), &flag_meaning(flag)));
    format!("| Argument | Meaning |\n|---|---|\n{}", rows.collect::<String>())
}

fn flag_as_typed(flag: &Arg) -> String {
    let value = flag.get_value_names().and_then(<[_]>::first).map(ToString::to_string);
    let value = value.unwrap_or_else(|| flag.get_id().as_str().to_uppercase());
    match flag.get_long() {
        Some(long) if flag.get_action().takes_values() => format!("--{long} {value}"),
        Some(long) => format!("--{long}"),
        None if flag.is_last_set() => format!("-- {value}"),
        None => value,
    }
}

fn flag_meaning(flag: &Arg) -> String {
    let help = flag.get_help().unwrap_or_default().to_string();
    let (meaning, stated_default) = help.split_once(" [default: ").unwrap_or((&help, ""));
    let mut text = format!("{meaning}.");
    if flag.get_action().takes_values() {
        let choices = flag.get_possible_values();
        if !choices.is_empty() {
            let names = choices.iter().map(|choice| format!("`{}`", choice.get_name()));
            text += &format!(" The choices are {}.", listed(names));
        }
        let default =
            flag.get_default_values().first().map(|value| format!("`{}`", value.display()));
        let default = default.or(stated_default.strip_suffix(']').map(str::to_owned));
        text.extend(default.map(|default| format!(" Default: {default}.")));
    }
    text
}

fn keys() -> String {
    let recipe = schemars::schema_for!(Recipe).to_value();
    let platform = schemars::schema_for!(Platform).to_value();
    let mut page = format!(
        "# Recipe keys\n\nThis page lists every key of `recipe.toml` and of a platform file. \
         [Recipes and platforms](recipes.md) explains how they work together.\n\n{}",
        key_table(&recipe)
    );
    for (heading, key) in RECIPE_TABLES {
        let table = key_table(definition(&recipe, &recipe["properties"][key]));
        page += &format!("\n## `{heading}`\n\n{table}");
    }
    page +=
        &format!("\n## A table under `[validate]`\n\n{}", key_table(&recipe["$defs"]["RuleTable"]));
    page += &format!("\n## `[data.NAME]`\n\n{}", key_table(&recipe["$defs"]["DataSet"]));
    let gpu = key_table(definition(&platform, &platform["properties"]["gpu"]));
    page + &format!("\n## Platform files\n\n{}\n### `[gpu]`\n\n{gpu}", key_table(&platform))
}

/// The table that a key holds: one, a list of them, or perhaps none.
fn definition<'a>(schema: &'a Value, key: &Value) -> &'a Value {
    let reference = [key, &key["items"], &key["anyOf"][0]].map(|place| place["$ref"].as_str());
    let pointer = reference.into_iter().flatten().next().and_then(|text| text.strip_prefix('#'));
    pointer.and_then(|pointer| schema.pointer(pointer)).unwrap_or(&Value::Null)
}

fn key_table(table: &Value) -> String {
    let required = table["required"].as_array().cloned().unwrap_or_default();
    let rows = table["properties"].as_object().into_iter().flatten().map(|(key, schema)| {
        let need = if required.contains(&key.as_str().into()) { " It is required." } else { "" };
        row(key, &format!("{}{need}", schema["description"].as_str().unwrap_or_default()))
    });
    format!("| Key | Meaning |\n|---|---|\n{}", rows.collect::<String>())
}

fn row(name: &str, meaning: &str) -> String {
    let [name, meaning] = [name, meaning].map(|text| text.replace('|', "\\|").replace('\n', " "));
    format!("| `{name}` | {meaning} |\n")
}
