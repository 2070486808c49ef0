//! The manual's examples, run as they are written, and the schemas beside it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::project::start_database_for;
use crate::support::{BOINCPACK, Sandbox, assert_has, output_of, workspace, write};

/// The pages whose commands go on from one another, in the sample app.
const SMALL_PAGES: [&str; 8] = [
    "README.md",
    "docs/checks.md",
    "docs/projects.md",
    "docs/failing-tasks.md",
    "docs/hotfix.md",
    "docs/smaller-download.md",
    "docs/two-systems.md",
    "docs/commands.md",
];
pub const TUTORIAL: &str = "docs/tutorial.md";
const PYTORCH: &str = "docs/pytorch.md";
const GENERATED: [&str; 2] = ["command-line", "keys"];

pub fn text_of(page: &str) -> String {
    fs::read_to_string(workspace().join(page)).unwrap()
}

/// The fenced blocks: the words after each fence, and the contents.
fn fenced(text: &str) -> Vec<(String, String)> {
    let blocks = text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    blocks.map(|(words, body)| (words.to_owned(), body.to_owned())).collect()
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    fenced(&text_of(page))
        .into_iter()
        .filter(|(words, _)| words == language)
        .map(|(_, body)| body)
        .collect()
}

fn pages() -> Vec<String> {
    let names = fs::read_dir(workspace().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names
        .filter(|name| name.ends_with(".md"))
        .map(|name| format!("docs/{name}"))
        .chain(["README.md", "CONTRIBUTING.md"].map(str::to_owned))
        .collect()
}

/// Someone who does as the manual says, and has a project.
pub struct Reader<'a> {
    sandbox: &'a Sandbox,
    folder: PathBuf,
    /// Runs after each block of commands.
    afterwards: &'a str,
    /// All that the commands have printed.
    pub log: String,
}

/// What a mock project does by itself: it holds the key, and its volunteers return results.
const AS_A_PROJECT_WOULD: &str = "if [ -d keys ]; then cp -r keys \"$PROJECT\"; fi
    \"$PROJECT/sql\" 'INSERT INTO result (appid, app_version_id, outcome, validate_state) SELECT appid, id, 1, 1 FROM app_version'";

/// With boincpack on `PATH`, and the variables that the manual has its reader set.
pub fn readers_sandbox() -> Sandbox {
    let mut sandbox = Sandbox::new();
    let tool = Path::new(BOINCPACK).parent().unwrap().display();
    sandbox.variables.push(("PATH", format!("{tool}:{}", std::env::var("PATH").unwrap())));
    for (name, path) in [("PROJECT", "p"), ("KEY", "p/keys/code_sign_private")] {
        sandbox.variables.push((name, sandbox.path(path).display().to_string()));
    }
    sandbox
}

impl<'a> Reader<'a> {
    pub fn new(sandbox: &'a Sandbox, afterwards: &'a str) -> Self {
        Self { folder: sandbox.root.clone(), sandbox, afterwards, log: String::new() }
    }

    pub fn follow(&mut self, text: &str) {
        for (words, body) in fenced(text) {
            match words.split_once(' ').unwrap_or((&words, "")) {
                ("sh", "") => self.run(&body),
                ("sh", "fails") => self.run(&format!("if {}; then exit 1; fi", body.trim())),
                ("toml", "add") => self.add_to_recipe(&body),
                (_, "") => {}
                (_, mark) => write(&self.folder.join(mark.strip_prefix("file=").unwrap()), body),
            }
        }
    }

    fn run(&mut self, commands: &str) {
        let script = format!("exec 2>&1\n{commands}\n{}\npwd", self.afterwards);
        let mut bash = self.sandbox.command("bash");
        let output = bash.current_dir(&self.folder).args(["-ec", &script]).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success(), "{commands}\n{printed}");
        let (printed, folder) =
            printed.trim_end().rsplit_once('\n').unwrap_or(("", printed.trim()));
        println!("$ {}\n{printed}\n", commands.trim_end());
        self.log += printed;
        self.folder = folder.into();
    }

    fn add_to_recipe(&self, addition: &str) {
        let path = self.folder.join("recipe.toml");
        let mut recipe: toml::Table = fs::read_to_string(&path).unwrap().parse().unwrap();
        merge(&mut recipe, addition.parse().unwrap());
        write(&path, recipe.to_string());
    }
}

fn merge(table: &mut toml::Table, addition: toml::Table) {
    for (key, value) in addition {
        match (table.get_mut(&key), value) {
            (Some(toml::Value::Table(inner)), toml::Value::Table(more)) => merge(inner, more),
            (_, value) => drop(table.insert(key, value)),
        }
    }
}

#[test]
fn every_small_example_runs() {
    let is_followed =
        |page: &str| SMALL_PAGES.contains(&page) || [TUTORIAL, PYTORCH].contains(&page);
    assert!(pages().iter().all(|page| is_followed(page) || blocks(page, "sh").is_empty()));
    let sandbox = readers_sandbox();
    let mut reader = Reader::new(&sandbox, AS_A_PROJECT_WOULD);
    let _database = start_database_for(&sandbox, "my_app");
    SMALL_PAGES.iter().for_each(|page| reader.follow(&text_of(page)));
    assert_has(
        &reader.log,
        &[
            "linux-cpu succeeded under boinc",
            "windows-cpu succeeded under wine",
            "pi is about 3.14",
            "Published my_app 1.00",
            "Published my_app 1.02",
        ],
    );
    let download = |out| reader.sandbox.manifest(&format!("my-app/{out}")).cells[0].download_size;
    assert!(download("after") < download("before") * 19 / 20);
    assert_has(&reader.sandbox.read("my-app/boincpack.bash"), &["--split-gpu-code"]);
}

/// `ci/real-server` takes the rest of it.
#[test]
fn the_tutorial_runs_as_far_as_it_needs_no_server() {
    let sandbox = readers_sandbox();
    let mut reader = Reader::new(&sandbox, "");
    reader.follow(text_of(TUTORIAL).split_once("## 4.").unwrap().0);
    assert_has(&reader.log, &["linux-cpu succeeded under boinc", "| distance "]);
}

#[test]
#[ignore = "it downloads 4 GB; run ci/full-size"]
fn a_pytorch_script_runs_under_boinc() {
    let sandbox = readers_sandbox();
    let mut reader = Reader::new(&sandbox, "");
    reader.follow(&text_of(PYTORCH));
    assert_has(&reader.log, &["succeeded under boinc", "Waived: gpu-compiler"]);
}

#[test]
fn the_manual_has_at_most_27_000_words() {
    let is_written =
        |page: &String| !GENERATED.iter().any(|name| *page == format!("docs/{name}.md"));
    let words = pages()
        .into_iter()
        .filter(is_written)
        .map(|page| text_of(&page).split_whitespace().count());
    let words: usize = words.sum();
    assert!(words <= 27_000, "it has {words}; say each thing once");
}

/// As GitHub makes one of a heading.
fn anchor_of(heading: &str) -> String {
    let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().trim().to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for page in pages() {
        let text = text_of(&page);
        for link in text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let own = workspace().join(&page);
            let path = if file.is_empty() { own } else { own.with_file_name(file) };
            assert!(path.exists(), "{page} links to {link}");
            let has_anchor = || {
                let text = fs::read_to_string(&path).unwrap();
                text.lines()
                    .filter(|line| line.starts_with('#'))
                    .any(|line| anchor_of(line) == anchor)
            };
            assert!(anchor.is_empty() || has_anchor(), "{page} links to {link}");
        }
    }
}

#[test]
fn the_generated_pages_are_current() {
    for name in GENERATED {
        assert!(
            Sandbox::new().ok(&format!("reference {name}")) == text_of(&format!("docs/{name}.md")),
            "save the output of `reference {name}` as docs/{name}.md"
        );
    }
}

#[test]
fn every_recipe_example_loads() {
    let sandbox = Sandbox::new();
    let whole = blocks("docs/recipes.md", "toml").remove(0);
    for example in pages().iter().flat_map(|page| blocks(page, "toml")) {
        let mut recipe: toml::Table = whole.parse().unwrap();
        recipe.extend(example.parse::<toml::Table>().unwrap());
        sandbox.write("r/recipe.toml", recipe.to_string());
        sandbox.ok("matrix r");
    }
}

#[test]
fn the_schemas_are_current_and_tell_good_files_from_bad() {
    let sandbox = Sandbox::new();
    let python = workspace().join("target/linters/bin/python");
    let path = |kind: &str| workspace().join(format!("schemas/{kind}.json"));
    for kind in ["recipe", "platform"] {
        assert!(
            sandbox.ok(&format!("schema {kind}")) == fs::read_to_string(path(kind)).unwrap(),
            "save the output of `schema {kind}` in schemas/"
        );
    }
    needs!(python.exists(), "the validator");
    // One run for all, as the validator takes seconds to load.
    let script = "import json, sys, jsonschema\nfor schema, file in zip(sys.argv[1::2], sys.argv[2::2]):\n    \
        try:\n        jsonschema.validate(json.loads(file), json.load(open(schema)))\n        print('good')\n    \
        except jsonschema.ValidationError:\n        print('bad')";
    let mut validate = sandbox.command(&python);
    validate.args(["-c", script]);
    for (kind, file) in [
        ("recipe", "recipes/xgboost/recipe.toml"),
        ("recipe", "recipes/pythongpu/recipe.toml"),
        ("platform", "platforms/linux-cuda12.toml"),
    ] {
        let text = fs::read_to_string(workspace().join(file)).unwrap();
        for text in [text.clone(), format!("{text}\nunknown = 1")] {
            let json = serde_json::to_string(&text.parse::<toml::Table>().unwrap()).unwrap();
            validate.arg(path(kind)).arg(json);
        }
    }
    assert_eq!(output_of(&mut validate), "good\nbad\n".repeat(3));
}
