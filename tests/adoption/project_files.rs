//! `init` on the files of uv, pixi and conda-lock.

use boincpack_recipe::Lock;
use boincpack_tools::Tool;

use super::init::{WAYS_TO_SAVE, recipe};
use crate::support::{Sandbox, assert_has, builder, output_of};

/// A folder such as the public index and its mirrors keep a file in.
const PUBLIC: &str =
    "https://files.example/ab/cd/0123456789abcdef0123456789abcdef0123456789abcdef0123456789ab";

/// Asserts what a file gives under another name than its own, however it was saved.
#[track_caller]
fn assert_gives(name: &str, text: &str, platforms: &[&str], env: toml::Table) {
    for save in WAYS_TO_SAVE {
        let sandbox = Sandbox::new();
        sandbox.write(&format!("app/{name}"), save(text));
        sandbox.ok(&format!("init app --from app/{name}"));
        let recipe = recipe(&sandbox);
        assert_eq!(recipe["env"].as_table(), Some(&env));
        assert_eq!(recipe["app"]["platforms"], toml::Value::from(platforms.to_vec()));
    }
}

#[test]
fn a_pyproject_keeps_its_sources_and_its_index_for_one_package() {
    let text = r#"
[project]
requires-python = ">=3.10,<3.12"
dependencies = ["torch>=2.7", "My_Lib[x]>=1 ; os_name == 'posix'", "tools"]

[tool.uv]
extra-index-url = ["https://wheels.example/lab"]
override-dependencies = ["idna==2.0"]

[tool.uv.sources]
torch = [{ index = "own", marker = "sys_platform != 'darwin'" }, { git = "https://code.example/t", extra = "new" }]
my-lib = { git = "https://code.example/lib", tag = "v1", subdirectory = "py" }
tools = { path = "../tools", editable = true }

[[tool.uv.index]]
name = "own"
url = "https://wheels.example/cu130"
explicit = true
"#;
    let env = toml::toml! {
        channels = ["conda-forge"]
        conda = ["python=3.11"]
        pypi = ["torch>=2.7", "My_Lib[x] @ git+https://code.example/lib@v1#subdirectory=py ; os_name == 'posix'", "../tools"]
        overrides = ["idna==2.0"]
        indexes = ["https://wheels.example/lab"]
        index_for = { torch = "https://wheels.example/cu130" }
    };
    assert_gives("other.toml", text, &["linux-cuda13", "windows-cuda13"], env);
}

#[test]
fn a_pylock_keeps_its_versions_commits_and_python() {
    let text = r#"
lock-version = "1.0"
default-groups = ["default"]

[[packages]]
name = "a"
version = "1.2"
marker = "'default' in dependency_groups and sys_platform == 'linux'"
wheels = [{ url = "https://files.example/a-1.2-cp311-cp311-linux_x86_64.whl" }]

[[packages]]
name = "b"
version = "3"
sdist = { url = "https://files.example/b-3.tar.gz" }

[[packages]]
name = "c"
vcs = { type = "git", url = "https://code.example/c", commit-id = "abc" }

[[packages]]
name = "d"
version = "1"
marker = "'test' in extras"
"#;
    let env = toml::toml! {
        channels = ["conda-forge"]
        conda = ["python=3.11"]
        pypi = ["a==1.2 ; sys_platform == 'linux'", "b==3", "c @ git+https://code.example/c@abc"]
        build = ["b"]
    };
    assert_gives(
        "pylock.dev.toml",
        &text.replace("https://files.example", PUBLIC),
        &["linux-cpu", "windows-cpu"],
        env,
    );
}

#[test]
fn a_pixi_manifest_gives_its_default_environment() {
    let text = r#"
[workspace]
channels = [{ channel = "lab", priority = -1 }, "conda-forge"]
platforms = ["linux-64", "osx-arm64"]

[system-requirements]
cuda = "12"

[dependencies]
python = "3.12.*"
six = "*"
a = { version = ">= 1.2", build = "*mkl*" }

[pypi-dependencies]
b = { version = "<3", extras = ["x"] }
own = { path = ".", editable = true }

[target.linux-64.dependencies]
nccl = "*"
six = "<2"

[target.osx-arm64.dependencies]
mlx = "*"

[feature.more.dependencies]
c = "==1"

[feature.test.dependencies]
pytest = "*"

[environments]
default = ["more"]
test = { features = ["test"] }

[activation.env]
DATA = "$CONDA_PREFIX/share"
"#;
    let env = toml::toml! {
        channels = ["conda-forge", "lab"]
        conda = ["a >=1.2 *mkl*", "python 3.12.*", "c ==1"]
        pypi = ["b[x]<3", "."]
        variables = { DATA = "$ENV/share" }
        when = { linux = { conda = ["nccl", "six <2"] }, windows = { conda = ["six"] } }
    };
    assert_gives("old.toml", text, &["linux-cuda12"], env);
}

#[test]
fn condas_lists_keep_their_exact_builds() {
    let url = "https://conda.example/own/win-64/python-3.11.9-h1_0.conda";
    let expected = |pypi: Vec<&str>| {
        let mut env = toml::toml! {
            channels = ["https://conda.example/own"]
            conda = []
            pypi = []
            when = { windows = { conda = ["python ==3.11.9 h1_0"] } }
        };
        env["when"]["windows"]
            .as_table_mut()
            .unwrap()
            .extend((!pypi.is_empty()).then(|| ("pypi".to_owned(), pypi.into())));
        env
    };
    let explicit = format!("# platform: win-64\n\n@EXPLICIT\n{url}#{}\n\n", "0".repeat(32));
    assert_gives("spec.txt", &explicit, &["windows-cpu"], expected(vec![]));

    let package = |name, version, manager, url: &str, category| {
        format!(
            "- name: {name}\n  version: '{version}'\n  manager: {manager}\n  platform: win-64\n  dependencies: {{}}\n  url: {url}\n  \
             hash:\n    md5: '{}'\n    sha256: '{}'\n  category: {category}\n  optional: {}\n",
            "0".repeat(32),
            "0".repeat(64),
            category != "main"
        )
    };
    let lock = format!(
        "version: 1\nmetadata:\n  content_hash:\n    win-64: '{}'\n  channels:\n  - url: own\n    used_env_vars: []\n  \
         platforms:\n  - win-64\n  sources:\n  - environment.yml\npackage:\n{}{}{}",
        "0".repeat(64),
        package("python", "3.11.9", "conda", url, "main"),
        package("a", "1", "pip", &format!("{PUBLIC}/a-1-py3-none-any.whl"), "main"),
        package("b", "1", "pip", "https://files.example/b-1-py3-none-any.whl", "dev")
    );
    assert_gives("lab.lock", &lock, &["windows-cpu"], expected(vec!["a==1"]));

    let env = toml::toml! {
        channels = ["conda-forge"]
        conda = ["python=3.11.9"]
        pypi = ["a==1.0"]
    };
    let export =
        "# $ conda create --name <env> --file <this file>\npython=3.11.9=h1_0\na=1.0=pypi_0\n";
    assert_gives("list.txt", export, &["linux-cpu", "windows-cpu"], env);
}

#[test]
fn a_lock_that_is_alone_or_damaged_is_named() {
    for (text, cause) in [
        ("[[package]]\nname = 'a'\n[metadata]\nlock-version = '2'\n", "pyproject.toml"),
        ("version = 1\n[[package]]\nname = 'a'\n", "pyproject.toml"),
        ("version: 6\nenvironments: 3\n", "run `pixi lock` again"),
        ("metadata: {}\npackage: []\n", "run conda-lock again"),
        ("# platform: osx-arm64\n@EXPLICIT\n", "give a list for linux-64"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("some.lock", text);
        sandbox.fails("init app --from some.lock", &["some.lock", cause]);
    }
}

/// Releases the project, and gives the name and version of each package that ships.
fn shipped_versions(sandbox: &Sandbox) -> String {
    sandbox.ok("init app --platform linux-cpu");
    sandbox.ok("release app --quick");
    let packages = sandbox.manifest("dist").cells.remove(0).packages;
    packages
        .iter()
        .map(|package| format!("{} {}, ", package.owner.name, package.owner.version))
        .collect()
}

#[test]
fn a_project_of_the_real_uv_ships_its_locked_versions_and_itself() {
    let sandbox = Sandbox::new();
    let tool = boincpack_tools::install(builder(), Tool::Uv).unwrap();
    let uv = |line: &str| {
        let mut uv = sandbox.command(tool.program("uv"));
        output_of(
            uv.args(line.split(' '))
                .env("UV_PYTHON", tool.program("python"))
                .env("UV_CACHE_DIR", sandbox.path("uv")),
        )
    };
    uv("init --package --vcs none --name own app");
    uv("add --project app --no-sync idna==3.6 cowsay==5.0");
    uv("add --project app --no-sync --dev iniconfig");
    sandbox.edit("app/pyproject.toml", "idna==3.6", "idna");
    uv("lock --project app");
    let shipped = shipped_versions(&sandbox);
    assert_has(&shipped, &["idna 3.6,", "cowsay 5.0,", "own 0.1.0,", "python 3.12."]);
    assert!(!shipped.contains("iniconfig"));
}

#[test]
fn a_flat_project_still_builds_beside_what_init_adds_and_keeps_its_tag_and_its_ignored_files_out() {
    let sandbox = Sandbox::new();
    let project = "[project]\nname = 'own'\ndynamic = ['version']\n[tool.setuptools_scm]\n\
                   [build-system]\nrequires = ['setuptools', 'setuptools-scm']\nbuild-backend = 'setuptools.build_meta'\n";
    sandbox.write("app/pyproject.toml", project);
    sandbox.write("app/own/__init__.py", format!("# {:?}", sandbox.root));
    sandbox.write("app/scripts/lib/pyproject.toml", "[project]\nname = 'other'\nversion = '1'\n[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n");
    sandbox.ok("init app --platform linux-cpu");
    sandbox.write("app/scripts/lib/other/__init__.py", "");
    sandbox.write("app/scripts/lib/other/local.env", "private");
    sandbox.edit("app/.gitignore", "/dist/", "*.env\n/dist/");
    sandbox.edit("app/recipe.toml", "[\".\"]", "[\".\", \"./scripts/lib\"]\nbytecode = false");
    sandbox.write("app/recipe.lock", "format = 1\n");
    for line in [
        "init",
        "add .",
        "-c user.name=Test -c user.email=test@example.org commit -m first",
        "tag v3.0",
    ] {
        output_of(sandbox.command("git").args(["-C", "app"]).args(line.split(' ')));
    }
    sandbox.ok("release app --quick --no-checks");
    assert_has(&sandbox.read("app/recipe.lock"), &["own-3.0-py3-none-any.whl"]);
    sandbox.ok(&format!("unpack {} --to e", sandbox.cell("dist", 0)));
    let other = sandbox.path("e/lib/python3.13/site-packages/other");
    assert!(other.join("__init__.py").exists() && !other.join("local.env").exists());
}

#[test]
fn a_project_of_the_real_pixi_ships_its_locked_builds() {
    let sandbox = Sandbox::new();
    let tool = boincpack_tools::install(builder(), Tool::Named("pixi")).unwrap();
    let pixi = |line: &str| {
        output_of(
            sandbox
                .command(tool.program("pixi"))
                .args(line.split(' '))
                .env("PIXI_CACHE_DIR", sandbox.path("pixi")),
        )
    };
    pixi("init app --platform linux-64");
    // With a table of its own, pixi asks no server which Python package each conda one is.
    sandbox.write("app/names.json", "{}");
    let table = format!(
        "[workspace]\nconda-pypi-map = {{ conda-forge = {:?} }}",
        sandbox.path("app/names.json")
    );
    sandbox.edit("app/pixi.toml", "[workspace]", &table);
    pixi("add --manifest-path app --no-install python=3.11 six");
    pixi("add --manifest-path app --no-install --pypi idna==3.6");
    sandbox.edit("app/pixi.toml", "==3.6", "*");
    assert_has(&shipped_versions(&sandbox), &["idna 3.6,", "six ", "python 3.11."]);
    let theirs = sandbox.read("app/pixi.lock");
    let ours = Lock::read(&sandbox.path("app/recipe.lock")).unwrap();
    let pins = &ours.platform["linux-cpu"].conda;
    assert!(pins.iter().all(|pin| theirs.contains(&pin.sha256.to_string())));
    assert_eq!(theirs.matches("\n- conda: ").count(), pins.len());
}
