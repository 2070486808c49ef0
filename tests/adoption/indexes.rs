//! A package that a project takes from its own index is never swapped for a public one.

use super::init::recipe;
use crate::builder::indexes::TwoIndexes;
use crate::support::channel::{Package, serve};
use crate::support::{Sandbox, assert_has};

const PROJECT: &str = "[project]\nname = 'p'\nversion = '1'\nrequires-python = '==3.12.*'\n";
const UV_TIE: &str = "[tool.uv.sources]\nLib = { index = 'own' }\n[[tool.uv.index]]\nname = 'own'\nurl = 'OWN'\nexplicit = true\n";
const POETRY_SOURCE: &str =
    "[[tool.poetry.source]]\nname = 'own'\nurl = 'OWN'\npriority = 'explicit'\n";
const PYLOCK: &str = "lock-version = '1.0'\nrequires-python = '==3.12.*'\n[[packages]]\nname = 'lib'\nversion = '1'\n";

#[test]
fn each_file_keeps_a_package_to_its_index() {
    let needs = |name: &str, more: &str| format!("{PROJECT}dependencies = ['{name}']\n{more}");
    let pdm = "[[tool.pdm.source]]\nname = 'own'\nurl = 'OWN'\ninclude_packages = ['li*']\nexclude_packages = ['*']\n";
    let poetry =
        "[tool.poetry.dependencies]\npython = '~3.12'\nlib = { version = '*', source = 'own' }\n";
    let poetry_lock = "[[package]]\nname = 'lib'\nversion = '1'\ngroups = ['main']\nsource = { type = 'legacy', url = 'OWN' }\n";
    let uv_lock = "version = 1\nrequires-python = '==3.12.*'\n\
        [[package]]\nname = 'p'\nversion = '1'\nsource = { virtual = '.' }\ndependencies = [{ name = 'lib' }]\n\
        [[package]]\nname = 'lib'\nversion = '1'\nsource = { registry = 'OWN' }\nwheels = [{ url = 'OWN/lib/lib-1-py3-none-any.whl' }]\n";
    let pixi = "[dependencies]\npython = '3.12.*'\n[target.linux-64.pypi-dependencies]\nlib = { version = '*', index = 'OWN' }\n";
    let pixi_lock = "version: 6\nenvironments:\n  default:\n    channels: []\n    packages:\n      linux-64:\n      - pypi: OWN/lib/lib-1-py3-none-any.whl\n\
        packages:\n- pypi: OWN/lib/lib-1-py3-none-any.whl\n  name: lib\n  version: '1'\n";
    let poetry_group =
        "[tool.poetry.group.dev.dependencies]\nlib = { version = '*', source = 'own' }\n";
    let pdm_lock = "[[package]]\nname = 'lib'\nversion = '1'\ngroups = ['default']\nfiles = [{ url = 'OWN/lib/lib-1-py3-none-any.whl' }]\n";
    let own = |text: &str| text.to_owned();
    for files in [
        vec![("pyproject.toml", needs("lib", UV_TIE))],
        vec![("pyproject.toml", needs("top", UV_TIE))],
        vec![("pyproject.toml", needs("lib", UV_TIE)), ("requirements.txt", own("lib"))],
        vec![("pyproject.toml", needs("lib", "")), ("uv.toml", own("index-url = 'OWN'"))],
        vec![("pyproject.toml", needs("lib", "")), ("uv.lock", own(uv_lock))],
        vec![
            ("pyproject.toml", needs("lib", "")),
            ("../pyproject.toml", format!("[tool.uv.workspace]\nmembers = ['a*']\n{UV_TIE}")),
        ],
        vec![("pyproject.toml", needs("top", pdm))],
        vec![("pyproject.toml", format!("{poetry}{POETRY_SOURCE}"))],
        vec![("pyproject.toml", needs("lib", &format!("{poetry}{POETRY_SOURCE}")))],
        vec![("pyproject.toml", needs("lib", "")), ("poetry.lock", own(poetry_lock))],
        vec![("pyproject.toml", needs("lib", "")), ("pdm.toml", own("[pypi]\nurl = 'OWN'"))],
        vec![("pyproject.toml", needs("lib", "")), ("pdm.lock", own(pdm_lock))],
        vec![("pyproject.toml", needs("top", &format!("{poetry_group}{POETRY_SOURCE}")))],
        vec![("pylock.toml", format!("{PYLOCK}index = 'OWN'\n"))],
        vec![(
            "pylock.toml",
            format!("{PYLOCK}wheels = [{{ url = 'OWN/lib/lib-1-py3-none-any.whl' }}]\n"),
        )],
        vec![("pixi.toml", own(pixi))],
        vec![("pixi.lock", own(pixi_lock))],
        vec![("requirements.txt", own("-i PUBLIC\n--extra-index-url OWN\nlib"))],
        vec![("requirements.txt", own("--no-index\n-f ../own/lib\nlib"))],
    ] {
        let servers = TwoIndexes::start();
        for (name, text) in &files {
            servers.sandbox.write(&format!("app/{name}"), servers.filled(text));
        }
        servers.sandbox.write("app/.python-version", "3.12");
        servers.sandbox.ok("init app --platform linux-cpu");
        assert_eq!(servers.index_of_locked("app", "lib"), Some("own"), "{files:?}");
    }
}

#[test]
fn a_supplemental_source_comes_after_the_public_index() {
    let servers = TwoIndexes::start();
    let source = POETRY_SOURCE.replace("explicit", "supplemental");
    let project = format!("{PROJECT}dependencies = ['lib']\n{source}");
    servers.sandbox.write("app/pyproject.toml", servers.filled(&project));
    servers.sandbox.ok("init app --platform linux-cpu");
    assert_eq!(servers.index_of_locked("app", "lib"), Some("public"));
}

#[test]
fn an_index_that_cannot_be_followed_is_named() {
    for (name, text, said) in [
        (
            "requirements.txt",
            "-i https://a.example/s\n-i https://b.example/s\nlib",
            "another --index-url",
        ),
        ("pyproject.toml", "[[tool.rye.sources]]\nurl = 'https://a.example/s'", "rye.sources"),
        ("setup.py", "setup(dependency_links=['https://a.example/s'])", "dependency_links"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(&format!("app/{name}"), text);
        sandbox.fails("init app --platform linux-cpu", &[name, said]);
    }
}

#[test]
fn an_index_in_the_public_ones_place_is_the_only_one() {
    let servers = TwoIndexes::start();
    servers.sandbox.write("app/requirements.txt", servers.filled("-i OWN\ntop\n"));
    servers.sandbox.write("app/.python-version", "3.12");
    servers.sandbox.ok("init app --platform linux-cpu");
    servers.sandbox.fails("lock app", &["`top`", "default_index = false"]);
}

#[test]
fn a_conda_package_stays_with_the_channel_that_it_names() {
    let sandbox = Sandbox::with_own_cache();
    for (channel, version) in [("first", "2"), ("second", "1")] {
        Package::new("noarch", "lib", version).publish(&sandbox.path(channel));
    }
    Package::new("noarch", "python", "3.12").publish(&sandbox.path("first"));
    let server = serve(&sandbox.root, |_| None);
    let text = "dependencies: [python, 'AT/second::lib']\nchannels: ['AT/first', nodefaults]";
    sandbox.write("app/environment.yml", text.replace("AT/", &server.url()));
    sandbox.ok("init app --platform linux-cpu");
    sandbox.ok("lock app");
    assert_has(&sandbox.read("app/recipe.lock"), &["lib-1-0.conda"]);
}

#[test]
fn each_system_may_have_its_own_index() {
    let sandbox = Sandbox::new();
    let ties = "dependencies = ['torch']\n[tool.uv]\n\
        sources.torch = [{ index = 'a', marker = \"sys_platform == 'linux'\" }, { index = 'b', marker = \"sys_platform != 'linux'\" }]\n\
        index = [{ name = 'a', url = 'https://x.example/cu128', explicit = true }, { name = 'b', url = 'https://x.example/b', explicit = true, format = 'flat' }]\n";
    sandbox.write("app/pyproject.toml", format!("{PROJECT}{ties}"));
    sandbox.ok("init app");
    let expected = toml::toml! {
        linux.index_for.torch = "https://x.example/cu128"
        windows.index_for.torch = "links+https://x.example/b"
    };
    assert_eq!(recipe(&sandbox)["env"]["when"].as_table(), Some(&expected));
}
