//! `init` on the files of Poetry, PDM and setuptools.

use super::init::{WAYS_TO_SAVE, recipe};
use crate::support::{Sandbox, assert_has};

/// Asserts what a project's files give, however they were saved. Only the channels are left out.
#[track_caller]
fn assert_give(files: &[(&str, &str)], expected: toml::Table) {
    for save in WAYS_TO_SAVE {
        let sandbox = Sandbox::new();
        files.iter().for_each(|(name, text)| sandbox.write(&format!("app/{name}"), save(text)));
        sandbox.ok("init app");
        let mut env = recipe(&sandbox)["env"].as_table().unwrap().clone();
        env.remove("channels");
        assert_eq!(env, expected);
    }
}

const POETRY: &str = r#"
[tool.poetry]
name = "My-Own"

[tool.poetry.dependencies]
python = "~3.11"
a = { version = "^1.2", extras = ["x"] }
b = [{ version = "1.0", platform = "linux" }, { version = "~2.1", markers = "os_name == 'nt'", python = "^3.9" }]
c = { git = "git@code.example:lab/c.git", branch = "main" }
d = { version = "*", optional = true }

[tool.poetry.group.dev.dependencies]
e = "*"
"#;

#[test]
fn a_poetry_project_gives_its_ranges_and_itself() {
    let expected = toml::toml! {
        conda = ["python=3.11"]
        pypi = [
            "a[x]>=1.2,<2", "b==1.0 ; sys_platform == 'linux'",
            "b>=2.1,<2.2 ; (python_version >= '3.9' and python_version < '4') and (os_name == 'nt')",
            "c @ git+ssh://git@code.example/lab/c.git@main", "."
        ]
    };
    assert_give(&[("pyproject.toml", POETRY), ("src/my_own/__init__.py", "")], expected);
}

#[test]
fn a_poetry_lock_gives_its_main_group_whether_or_not_it_names_groups() {
    let lock = r#"
[[package]]
name = "a"
version = "1.4"
groups = ["main"]
dependencies = { F = "*" }

[[package]]
name = "c"
version = "1"
groups = ["main"]
source = { type = "git", url = "https://code.example/c", reference = "main", resolved_reference = "abc" }

[[package]]
name = "d"
version = "1"
groups = ["main"]
markers = "extra == \"more\""

[[package]]
name = "e"
version = "1"
groups = ["dev"]

[[package]]
name = "f"
version = "3"
groups = ["main", "dev"]
markers = { main = "os_name == \"nt\" or extra == \"more\"" }
files = [{ file = "f-3.tar.gz" }]
"#;
    let expected = toml::toml! {
        conda = ["python=3.11"]
        pypi = ["a==1.4", "c @ git+https://code.example/c@abc", "f==3 ; os_name == 'nt'"]
        build = ["f"]
    };
    assert_give(&[("pyproject.toml", POETRY), ("poetry.lock", lock)], expected);

    let project = Vec::from_iter(POETRY.lines().filter(|line| !line.starts_with("b ="))).join("\n");
    let older = Vec::from_iter(lock.lines().filter(|line| !line.starts_with("groups"))).join("\n");
    let expected = toml::toml! {
        conda = ["python=3.11"]
        pypi = ["a[x]>=1.2,<2", "c @ git+https://code.example/c@abc"]
        build = ["f"]
        constraints = ["a==1.4", "f==3"]
    };
    assert_give(&[("pyproject.toml", &project), ("poetry.lock", &older)], expected);

    for (stale, cause) in
        [("^1.5", "no version of a"), ("^1.2\" }\ng = { version = \"1", "lacks g")]
    {
        let sandbox = Sandbox::new();
        sandbox.write("app/pyproject.toml", POETRY.replace("^1.2", stale));
        sandbox.write("app/poetry.lock", lock);
        sandbox.fails("init app", &["poetry.lock", cause]);
    }
}

#[test]
fn a_pdm_lock_gives_its_default_group() {
    let project = "[project]\nrequires-python = '==3.12.*'\ndependencies = ['a[x]', 'lib @ file:///${PROJECT_ROOT}/lib']\n\
                   [build-system]\nrequires = []\n[tool.pdm]\ndistribution = false\nresolution.overrides = { b = '>=2' }\n";
    let lock = r#"
package = [
    { name = "a", version = "1", groups = ["default"] },
    { name = "a", version = "1", groups = ["default"], extras = ["x"] },
    { name = "b", version = "2.5", groups = ["default", "dev"], marker = "os_name == \"nt\"" },
    { name = "c", version = "1", groups = ["default"], git = "https://code.example/c", ref = "main", revision = "abc" },
    { name = "e", version = "1", groups = ["dev"] },
    { name = "lib", version = "1", groups = ["default"], path = "lib" },
]
"#;
    let expected = toml::toml! {
        conda = ["python=3.12"]
        pypi = ["a==1", "b==2.5 ; os_name == 'nt'", "c @ git+https://code.example/c@abc", "./lib"]
        overrides = ["b==2.5 ; os_name == 'nt'"]
    };
    assert_give(&[("pyproject.toml", project), ("pdm.lock", lock)], expected);
    let expected = toml::toml! {
        conda = ["python=3.12"]
        pypi = ["a[x]", "./lib"]
        overrides = ["b>=2"]
    };
    assert_give(&[("pyproject.toml", project)], expected);
}

#[test]
fn a_setup_script_is_read_and_never_run() {
    let script = "import setuptools\nraise SystemExit(1)\nNEEDS = ['a==1']\n\
                  setuptools.setup(install_requires=NEEDS + ['b>=2  # why'], python_requires='>=3.6.*,<3.12')\n";
    let expected = || {
        toml::toml! {
            conda = ["python=3.11"]
            pypi = ["a==1", "b>=2", "."]
        }
    };
    assert_give(&[("setup.py", script)], expected());
    let settings = "[options]\npython_requires = <3.12\ninstall_requires =\n    a==1\n    b>=2\n";
    assert_give(&[("setup.cfg", settings), ("pyproject.toml", "[tool.black]")], expected());

    let sandbox = Sandbox::new();
    sandbox.write(
        "app/setup.py",
        script.replace("setuptools.s", "NEEDS.remove('a==1')\nsetuptools.s"),
    );
    assert_has(&sandbox.ok("init app"), &["setup.py: this computes its requirements"]);
    assert_eq!(recipe(&sandbox)["env"]["pypi"], toml::Value::from(vec!["."]));
    sandbox.write("other/setup.py", "\nprint 'old'");
    sandbox.fails("init other", &["setup.py cannot be read", "line 2"]);
}
