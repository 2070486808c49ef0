//! The manual's examples, run as they are written, and the schemas beside it.

use std::fs;

use crate::project::start_database_for;
use crate::support::{BOINCPACK, Sandbox, assert_has, output_of, workspace};

/// The contents of a page's fenced blocks in one language.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(workspace().join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
        .collect()
}

fn pages() -> Vec<String> {
    let names = fs::read_dir(workspace().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names
        .filter(|name| name.ends_with(".md"))
        .map(|name| format!("docs/{name}"))
        .chain(["README.md".to_owned()])
        .collect()
}

#[test]
fn every_shell_example_runs() {
    const IN_ORDER: [&str; 5] = [
        "README.md",
        "docs/first-release.md",
        "docs/checks.md",
        "docs/projects.md",
        "docs/commands.md",
    ];
    assert!(
        pages()
            .iter()
            .all(|page| IN_ORDER.contains(&page.as_str()) || blocks(page, "sh").is_empty())
    );
    let mut sandbox = Sandbox::new();
    let _database = start_database_for(&sandbox, "my_app");
    let folder = std::path::Path::new(BOINCPACK).parent().unwrap().display();
    sandbox.variables.push(("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap())));
    sandbox.variables.push(("PROJECT", sandbox.path("p").display().to_string()));
    // What the reader's project does by itself: it holds the key, and its volunteers return results.
    let between = "\nif [ -d keys ]; then cp -r keys \"$PROJECT\"; fi
        \"$PROJECT/sql\" 'INSERT INTO result (appid, app_version_id, outcome, validate_state) SELECT appid, id, 1, 1 FROM app_version'\n";
    let script =
        IN_ORDER.iter().flat_map(|page| blocks(page, "sh")).collect::<Vec<_>>().join(between);
    let log = output_of(sandbox.command("bash").args(["-exc", &script]));
    assert_has(
        &log,
        &[
            "linux-cpu succeeded under boinc",
            "windows-cpu succeeded under wine",
            "pi is about 3.14",
            "Published my_app 1.00",
        ],
    );
    assert_has(&sandbox.read("my-app/boincpack.bash"), &["--split-gpu-code"]);
}

#[test]
fn every_recipe_example_loads() {
    let (sandbox, whole) = (Sandbox::new(), blocks("docs/recipes.md", "toml").remove(0));
    for example in pages().iter().flat_map(|page| blocks(page, "toml")) {
        let mut recipe: toml::Table = whole.parse().unwrap();
        recipe.extend(example.parse::<toml::Table>().unwrap());
        sandbox.write("r/recipe.toml", recipe.to_string());
        sandbox.ok("matrix r");
    }
}

#[test]
fn the_schemas_are_current_and_tell_good_files_from_bad() {
    let (sandbox, python) = (Sandbox::new(), workspace().join("target/linters/bin/python"));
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
