//! Which index a package comes from, and which of its files.

use boincpack_pack::Digest;
use boincpack_tools::Tool;
use boincpack_trial::http::Server;

use super::LINUX;
use crate::support::channel::{Package, publish_wheel, serve};
use crate::support::{Sandbox, assert_has, builder, output_of};

const ANY: &str = "py3-none-any";
const PYTHON: &str = "conda = [\"python=3.12\"]\nbytecode = false";

/// A lab's index with `lib`, and a default one with strangers of that name and with `top`, which needs it.
pub struct TwoIndexes {
    pub sandbox: Sandbox,
    server: Server,
}

impl TwoIndexes {
    pub fn start() -> Self {
        let mut sandbox = Sandbox::new();
        for (index, name, version, needs) in [
            ("own", "lib", "1", ""),
            ("public", "lib", "1", ""),
            ("public", "lib", "2", ""),
            ("public", "top", "1", "Requires-Dist: lib\n"),
            ("public", "other", "1", ""),
        ] {
            publish_wheel(&sandbox.path(index), name, version, ANY, needs, &[("origin", index)]);
        }
        let server = serve(&sandbox.root, |_| None);
        // Once uv is at hand, a made-up Python will do, and is solved far sooner.
        boincpack_tools::install(builder(), Tool::Uv).unwrap();
        let python = Package::new("linux-64", "python", "3.12.1").file("lib/python3.12/os.py", "");
        python.publish(&sandbox.path("conda-forge"));
        sandbox.variables.push(("CONDA_CHANNEL_ALIAS", server.url()));
        sandbox.variables.push(("UV_DEFAULT_INDEX", format!("{}public", server.url())));
        // Settings that a builder may have for its own work.
        sandbox.variables.push(("UV_INDEX_STRATEGY", "unsafe-best-match".to_owned()));
        sandbox.variables.push(("UV_NO_SOURCES", "1".to_owned()));
        Self { sandbox, server }
    }

    /// With each index's address in the place of `OWN` and `PUBLIC`.
    pub fn filled(&self, text: &str) -> String {
        let start = self.server.url();
        text.replace("OWN", &format!("{start}own")).replace("PUBLIC", &format!("{start}public"))
    }

    fn write_recipe(&self, env: &str) {
        self.sandbox.recipe(LINUX, &self.filled(&format!("{PYTHON}\n{env}")), "python");
    }

    /// Locks a recipe, and says whose bytes it has for `package`.
    pub fn index_of_locked(&self, recipe: &str, package: &str) -> Option<&'static str> {
        let lock = self.sandbox.json(&format!("lock {recipe}"));
        let section = lock["platforms"].as_object()?.values().next()?;
        let pin = section["pypi"].as_array()?.iter().find(|pin| pin["name"] == package)?;
        ["own", "public"].into_iter().find(|index| {
            let file =
                self.sandbox.path(&format!("{index}/{package}/{}", pin["file"].as_str().unwrap()));
            Digest::of_file(&file).is_ok_and(|found| pin["sha256"] == found.to_string())
        })
    }
}

#[test]
fn a_tied_package_comes_from_its_index_whoever_needs_it() {
    let servers = TwoIndexes::start();
    for (env, expected) in [
        ("pypi = ['lib']", Some("public")),
        ("pypi = ['lib']\nindex_for.LIB = 'OWN'", Some("own")),
        ("pypi = ['lib']\nindex_for.lib = 'OWN'\nfind_links = ['PUBLIC/lib/']", Some("own")),
        ("pypi = ['top']\nindex_for = { lib = 'OWN', absent = 'OWN' }", Some("own")),
        ("pypi = ['top', 'lib ; os_name == \"nt\"']\nindex_for.lib = 'OWN'", Some("own")),
        ("pypi = ['top']\nindex_for.'l*' = 'OWN'", Some("own")),
        ("pypi = ['top']\nindex_for.lib = '../own/lib'", Some("own")),
        ("pypi = ['top']\nindex_for.lib = 'links+OWN/lib/'", Some("own")),
        ("pypi = ['top']\nindexes = ['../own/lib']", Some("own")),
        ("pypi = ['top']\nindexes = ['OWN']\nindex_for.lib = 'default'", Some("public")),
        ("pypi = ['lib']\noverrides = ['lib>=1']\nindex_for.lib = 'OWN'", Some("own")),
        ("pypi = ['top']\noverrides = ['lib>=1']\nindex_for.lib = 'OWN'", Some("own")),
        ("pypi = ['top']\nindexes = ['default', 'OWN']", Some("public")),
        ("pypi = ['other']\nindex_for.lib = 'OWN'", None),
    ] {
        servers.write_recipe(env);
        assert_eq!(servers.index_of_locked("r", "lib"), expected, "{env}");
        std::fs::remove_file(servers.sandbox.path("r/recipe.lock")).unwrap();
    }
}

#[test]
fn a_new_tie_makes_the_lock_stale_and_no_other_index_stands_in() {
    let servers = TwoIndexes::start();
    servers.write_recipe("pypi = ['top']");
    assert_eq!(servers.index_of_locked("r", "lib"), Some("public"));
    servers.write_recipe("pypi = ['top']\nindex_for.lib = 'OWN'");
    servers.sandbox.fails("release r --locked", &["stale"]);
    assert_eq!(servers.index_of_locked("r", "lib"), Some("own"));
    servers.write_recipe("pypi = ['other']\nindex_for.other = 'OWN'");
    servers.sandbox.fails("lock r", &["`index_for` gives for `other` does not have it"]);
    servers.write_recipe("index_for = { a_b = 'x', A-B = 'y' }");
    servers.sandbox.fails("lock r", &["`a-b` is named twice"]);
}

#[test]
fn no_conda_package_takes_a_tied_packages_place() {
    let servers = TwoIndexes::start();
    let record = "lib/python3.12/site-packages/lib-2.dist-info/METADATA";
    let lib = Package::new("linux-64", "lib", "2").file(record, "Name: lib\nVersion: 2\n");
    lib.publish(&servers.sandbox.path("conda-forge"));
    servers.write_recipe("pypi = ['top']\nindex_for.lib = 'OWN'");
    servers.sandbox.edit("r/recipe.toml", "\"python=3.12\"", "\"python=3.12\", \"lib\"");
    servers.sandbox.fails("lock r", &["ties `lib`", "a conda package would take its place"]);
}

#[test]
fn the_highest_build_of_a_wheel_is_locked() {
    let servers = TwoIndexes::start();
    let sandbox = &servers.sandbox;
    let add_build = |tag: &str| {
        let [first, copy] =
            ["", tag].map(|tag| sandbox.path(&format!("own/lib/lib-1-{tag}{ANY}.whl")));
        std::fs::copy(first, copy).unwrap();
    };
    servers.write_recipe("pypi = ['lib']\nindexes = ['../own/lib']");
    ["9-", "10-"].into_iter().for_each(add_build);
    sandbox.ok("lock r");
    assert_has(&sandbox.read("r/recipe.lock"), &["lib-1-10-py3"]);
    add_build("11-");
    assert_has(&sandbox.run("lock r").2, &["lib-1-11-py3-none-any.whl is newer"]);
}

#[test]
fn a_variable_may_hold_a_repository_or_its_branch() {
    let mut sandbox = Sandbox::new();
    sandbox.write("code/pyproject.toml", "[project]\nname = 'own'\nversion = '1'\n");
    sandbox.write("code/own.py", "");
    let git = |line: &str| {
        let author = ["-C", "code", "-c", "user.name=Test", "-c", "user.email=test@example.org"];
        output_of(sandbox.command("git").args(author).args(line.split(' ')))
    };
    for line in [
        "init -b main",
        "add .",
        "commit -m first",
        "branch fix/a",
        "commit --allow-empty -m second",
    ] {
        git(line);
    }
    let commit = git("rev-parse fix/a");
    sandbox.variables.push(("CODE", format!("file://{}", sandbox.path("code").display())));
    sandbox.variables.push(("BRANCH", "fix/a".to_owned()));
    for place in ["${CODE}@fix/a", "${CODE}@${BRANCH}"] {
        sandbox.recipe(LINUX, &format!("{PYTHON}\npypi = ['own @ git+{place}']"), "python");
        sandbox.ok("lock r");
        assert_has(&sandbox.read("r/recipe.lock"), &[commit.trim(), place]);
    }
}

#[test]
fn a_variables_value_is_in_no_message() {
    let TwoIndexes { mut sandbox, server: _channel } = TwoIndexes::start();
    let server = serve(&sandbox.root, |_| Some(boincpack_trial::http::Response::new(403, "")));
    sandbox.variables.push(("TOKEN", "Made Up Sesame".to_owned()));
    sandbox.variables.push(("UV_DEFAULT_INDEX", server.url()));
    let place = format!("{}${{TOKEN}}/lab", server.url());
    for env in [
        format!("channels = ['{place}']\nconda = ['own']"),
        format!("{PYTHON}\npypi = ['own']\nindexes = ['{place}']"),
        format!("{PYTHON}\npypi = ['own']\nindex_for.own = '{place}'"),
        format!("{PYTHON}\npypi = ['own']\nfind_links = ['{place}']"),
        format!("{PYTHON}\npypi = ['own']\nindexes = ['./${{TOKEN}}']"),
        format!("{PYTHON}\npypi = ['own @ git+{place}']"),
    ] {
        sandbox.recipe(LINUX, &env, "python");
        let (status, output, errors) = sandbox.run("lock r --verbose");
        assert!(status == 1 && !(output + &errors).contains("Sesame"), "{env}\n{errors}");
    }
}

#[test]
fn a_pipe_in_a_local_index_is_named() {
    let servers = TwoIndexes::start();
    let sandbox = &servers.sandbox;
    output_of(sandbox.command("mkfifo").arg("own/lib/lib-3-py3-none-any.whl"));
    for index in ["../own/lib".to_owned(), format!("file://{}", sandbox.path("own").display())] {
        servers.write_recipe(&format!("pypi = ['lib']\nindexes = ['{index}']"));
        sandbox.fails("lock r", &["lib-3-py3-none-any.whl is a device, pipe or socket"]);
    }
}

#[test]
fn a_build_takes_a_tied_tool_from_its_index() {
    let sandbox = Sandbox::new();
    // The public index has this name too, with higher numbers.
    publish_wheel(&sandbox.path("own"), "six", "0.1", ANY, "", &[]);
    let server = serve(&sandbox.root, |_| None);
    let project =
        "[build-system]\nrequires = ['six']\nbuild-backend = 'backend'\nbackend-path = ['.']\n";
    sandbox.write("r/lib/pyproject.toml", project);
    sandbox.write("r/lib/backend.py", include_str!("../fixtures/build_backend.py"));
    sandbox.write("r/lib/own.py", format!("# {:?}", sandbox.root));
    let env = format!("{PYTHON}\npypi = ['./lib']\nindex_for.six = '{}own'", server.url());
    sandbox.recipe(LINUX, &env, "python");
    sandbox.ok("lock r");
    assert_has(&sandbox.read("r/recipe.lock"), &["six==0.1"]);
}
