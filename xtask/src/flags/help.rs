//! `--help`: the commands by job, each with its examples.

use clap::CommandFactory;

use super::Cli;

/// Some commands that serve one job.
pub struct CommandGroup {
    pub job: &'static str,
    /// Each command's name, and examples of what follows it.
    pub commands: &'static [(&'static str, &'static [&'static str])],
}

pub const GROUPS: [CommandGroup; 6] = [
    CommandGroup {
        job: "Build a release",
        commands: &[
            (
                "init",
                &[
                    "my-app",
                    ". --from environment.yml",
                    "my-app --from job.xml --from old.txz --platform linux-cuda113",
                ],
            ),
            ("lock", &["--upgrade numpy"]),
            (
                "release",
                &[
                    "--quick",
                    "--locked --unsigned --version auto --project me@server:projects/mine",
                ],
            ),
            ("keygen", &["keys"]),
            ("sign", &["dist --key keys/code_sign_private"]),
        ],
    },
    CommandGroup {
        job: "Test it and look into it",
        commands: &[
            ("check", &["--platform linux-cpu", "dist --input run.py=batch/run.py"]),
            (
                "try",
                &[
                    "dist",
                    "dist --card 8.6 --input config.json=mine.json -- --seed 7",
                    "dist --gpu amd",
                    "--result 1234 --project me@server:projects/mine",
                ],
            ),
            ("shell", &["--platform linux-cpu", "dist --platform windows-cpu -- python --version"]),
            ("hosts", &["dist"]),
            ("diff", &["dist next"]),
            ("verify", &["dist --key keys/code_sign_public"]),
            ("unpack", &["dist/apps/MyApp/1.00/x86_64-pc-linux-gnu__MyApp_linux_cpu --to env"]),
        ],
    },
    CommandGroup {
        job: "Run it on a project",
        commands: &[
            (
                "publish",
                &[
                    "dist --project me@server:projects/mine --dry-run",
                    "dist --project me@server:projects/mine --set-up",
                    "dist --project me@server:projects/mine --retire --test",
                ],
            ),
            ("status", &["--project me@server:projects/mine --html status.html"]),
            ("failures", &["--project me@server:projects/mine --batch first"]),
            (
                "promote",
                &[
                    "dist --out stable",
                    "--app MyApp --project me@server:projects/mine --version auto --out stable",
                ],
            ),
            ("rollback", &["--app MyApp --to 1.04 --project me@server:projects/mine --retire"]),
            ("retire", &["--app MyApp --project me@server:projects/mine"]),
        ],
    },
    CommandGroup {
        job: "Compute a batch of jobs",
        commands: &[
            ("batch try", &["inputs --first 4 --out tried"]),
            (
                "batch submit",
                &[
                    "inputs --app MyApp --name first --project me@server:projects/mine",
                    "jobs.csv --app MyApp --name long --project me@server:projects/mine --steps 20 -- --picoseconds 500",
                ],
            ),
            ("batch status", &["first --watch --project me@server:projects/mine"]),
            ("batch fetch", &["first --out results --project me@server:projects/mine"]),
            ("batch retry", &["first --project me@server:projects/mine"]),
            ("batch resume", &["first --project me@server:projects/mine"]),
            ("batch cancel", &["first --project me@server:projects/mine"]),
            ("batch remove", &["first --project me@server:projects/mine"]),
        ],
    },
    CommandGroup {
        job: "Build in CI",
        commands: &[
            ("matrix", &[". --locked"]),
            ("merge", &["linux windows --out dist"]),
            ("launchers", &["--out launchers"]),
        ],
    },
    CommandGroup {
        job: "Other tools",
        commands: &[
            ("lint", &["app_config.xml templates/MyApp_in"]),
            ("patch", &["my-env/Lib/site-packages/torch/lib"]),
            ("bench", &["xgboost --same-files"]),
            ("clean", &["--keep 10GB"]),
            ("schema", &["recipe"]),
            ("completions", &["bash"]),
        ],
    },
];

const FIRST_STEPS: &str = "To start:
  boincpack init my-app && cd my-app
  boincpack release --quick
  boincpack try

`boincpack COMMAND --help` shows a command's flags and examples.";

/// A line for each example.
pub fn examples(command: &str, endings: &[&str], indent: &str) -> String {
    endings.iter().map(|ending| format!("{indent}boincpack {command} {ending}\n")).collect()
}

/// `name` may be a command within a command, as in `batch try`.
pub fn find<'a>(root: &'a clap::Command, name: &str) -> Option<&'a clap::Command> {
    name.split(' ').try_fold(root, |command, word| command.find_subcommand(word))
}

fn with_examples(command: clap::Command, name: &str, examples: String) -> clap::Command {
    match name.split_once(' ').unwrap_or((name, "")) {
        ("", _) => command.after_help(examples),
        (word, rest) => command.mut_subcommand(word, |inner| with_examples(inner, rest, examples)),
    }
}

/// The command line, with its help.
pub fn command() -> clap::Command {
    let mut root = Cli::command();
    let mut listing = String::new();
    for CommandGroup { job, commands } in GROUPS {
        listing += &format!("{job}:\n");
        for (name, endings) in commands {
            // Some commands need Unix.
            let Some(command) = find(&root, name) else { continue };
            listing += &format!("  {name:<12} {}\n", command.get_about().unwrap_or_default());
            let examples = format!("Examples:\n{}", examples(name, endings, "  ").trim_end());
            root = with_examples(root, name, examples);
        }
        listing += "\n";
    }
    let template = format!(
        "{{about}}\n\nUsage: {{usage}}\n\n{listing}Options:\n{{options}}\n\n{FIRST_STEPS}\n"
    );
    root.help_template(template)
}

#[cfg(all(test, unix))]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_command_is_in_a_group_and_has_examples_that_parse() {
        let root = command();
        let shown = root.get_subcommands().filter(|command| !command.is_hide_set());
        let grouped = || GROUPS.iter().flat_map(|group| group.commands);
        let names = shown.flat_map(|command| {
            let inner = command.get_subcommands().map(move |inner| format!("{command} {inner}"));
            inner.chain((!command.has_subcommands()).then(|| command.to_string()))
        });
        assert_eq!(
            BTreeSet::from_iter(names),
            BTreeSet::from_iter(grouped().map(|(name, _)| name.to_string()))
        );
        for (name, endings) in grouped() {
            assert!(!endings.is_empty(), "{name}");
            for line in examples(name, endings, "").lines() {
                root.clone().try_get_matches_from(line.split(' ')).unwrap();
            }
        }
    }
}
