//! Packages from source: an index's archive, a folder, a repository and a URL.

use std::fs;

use boincpack_cache::Area;
use boincpack_recipe::{Lock, WheelPin};

use super::{LINUX, release_and_unpack};
use crate::support::channel::{add_to_tar, publish_wheel, serve};
use crate::support::{BOTH_SYSTEMS, LITTLE_OF_PYTHON, Sandbox, assert_has, builder, output_of};

const PROJECT: &str =
    "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n";
const BACKEND: &str = include_str!("../fixtures/build_backend.py");

fn with_python(platforms: &str, env: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let env = format!("conda = [\"python=3.9\"]\nbytecode = false\n{env}\n{LITTLE_OF_PYTHON}");
    sandbox.recipe(platforms, &env, "python");
    sandbox
}

/// A module that no other test has, as they share a cache.
fn module(sandbox: &Sandbox, word: &str) -> String {
    format!("{word} = {:?}\n", sandbox.root)
}

/// Tells whether the backend has run since the last call. It can reach no file of ours, and so calls on loopback.
fn watch_builds(sandbox: &mut Sandbox) -> impl Fn() -> bool + use<> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    sandbox.variables.push(("BUILD_MARK", listener.local_addr().unwrap().port().to_string()));
    move || listener.incoming().map_while(Result::ok).count() > 0
}

fn write_package(sandbox: &Sandbox, folder: &str, word: &str) {
    for (name, text) in
        [("pyproject.toml", PROJECT), ("backend.py", BACKEND), ("own.py", &module(sandbox, word))]
    {
        sandbox.write(&format!("{folder}/{name}"), text);
    }
}

fn write_archive(sandbox: &Sandbox, path: &str) {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, text) in [
        ("pyproject.toml", PROJECT),
        ("backend.py", BACKEND),
        ("own.py", &module(sandbox, "packed")),
    ] {
        add_to_tar(&mut tar, &format!("own-1/{name}"), text.as_bytes());
    }
    sandbox.write("source.tar", tar.into_inner().unwrap());
    sandbox
        .write(path, sandbox.command("gzip").args(["-c", "source.tar"]).output().unwrap().stdout);
}

fn pin(sandbox: &Sandbox, platform: &str) -> WheelPin {
    let mut lock = Lock::read(&sandbox.path("r/recipe.lock")).unwrap();
    lock.platform.remove(platform).unwrap().pypi.into_iter().find(|pin| pin.name == "own").unwrap()
}

/// Leaves the cache as another builder's would be, for this wheel.
fn forget_wheel(sandbox: &Sandbox) {
    for area in [Area::Downloads, Area::Unpacked] {
        builder().cache.evict(area, pin(sandbox, "linux-cuda113").sha256).unwrap();
    }
}

fn shipped(sandbox: &Sandbox, folder: &str) -> String {
    release_and_unpack(sandbox, folder);
    sandbox.read(&format!("{folder}/lib/python3.9/site-packages/own.py"))
}

#[test]
fn only_what_the_recipe_names_is_built_and_a_pure_wheel_serves_both_systems() {
    let mut sandbox = with_python(BOTH_SYSTEMS, "pypi = [\"own\"]\nindexes = [\"wheels\"]");
    let has_run = watch_builds(&mut sandbox);
    write_archive(&sandbox, "r/wheels/own-1.tar.gz");
    sandbox.fails("lock r", &["\n    build = [\"own\"]"]);
    assert!(!has_run());

    sandbox.edit("r/recipe.toml", "pypi =", "build = [\"Own\"]\npypi =");
    sandbox.ok("lock r");
    assert!(has_run());
    assert_eq!(pin(&sandbox, "linux-cuda113"), pin(&sandbox, "windows-cuda113"));
    forget_wheel(&sandbox);
    let (_, _, log) = sandbox.run("release r --locked --quick --platform linux-cuda113");
    assert!(log.contains("Building own-1.tar.gz") && !log.contains("other bytes"), "{log}");
    assert_eq!(shipped(&sandbox, "e"), module(&sandbox, "packed"));

    // A wheel of that version wins, for the system that it is for.
    publish_wheel(&sandbox.path("r"), "own", "1", "cp39-cp39-win_amd64", "", &[]);
    sandbox.edit("r/recipe.toml", "[\"wheels\"]", "[\"wheels\", \"own\"]");
    sandbox.ok("lock r");
    assert_eq!(
        ["linux-cuda113", "windows-cuda113"].map(|name| pin(&sandbox, name).origin.is_some()),
        [true, false]
    );
}

#[test]
fn a_release_without_a_wheel_is_named_and_none_of_its_code_runs() {
    let mut sandbox = with_python(LINUX, "pypi = [\"own\"]\nindexes = [\"own\"]");
    let has_run = watch_builds(&mut sandbox);
    publish_wheel(&sandbox.path("r"), "own", "0.5", "py3-none-any", "", &[]);
    write_archive(&sandbox, "r/own/own-1.tar.gz");
    assert_has(
        &sandbox.run("lock r").2,
        &["gets own 0.5 and not 1, as there is no wheel of own", "build = [\"own\"]"],
    );
    assert!(!has_run());
    sandbox.edit("r/recipe.toml", "pypi =", "build = [\"own\"]\npypi =");
    assert_has(&sandbox.run("lock r --upgrade own").2, &["own from 0.5 to 1"]);
}

#[test]
fn a_changed_folder_is_built_again_and_stops_a_locked_release() {
    let sandbox = with_python(
        LINUX,
        "pypi = [\".[more]\", \"./absent ; os_name == 'nt'\"]\nindexes = [\"extra\"]",
    );
    write_package(&sandbox, "r", "first");
    sandbox.write("r/needs", "Provides-Extra: more\nRequires-Dist: extra; extra == 'more'\n");
    publish_wheel(&sandbox.path("r"), "extra", "1", "py3-none-any", "", &[("extra.py", "")]);
    assert_eq!(shipped(&sandbox, "a"), module(&sandbox, "first"));
    assert!(sandbox.path("a/lib/python3.9/site-packages/extra.py").exists());

    sandbox.write("r/notes.txt", "not in the wheel");
    assert_eq!(sandbox.json("lock r")["changed"], false);
    write_package(&sandbox, "r", "hotfix");
    sandbox.fails("release r --locked", &["the package in . has changed"]);
    assert_eq!(shipped(&sandbox, "b"), module(&sandbox, "hotfix"));
    assert!(!sandbox.path("r/__pycache__").exists());
}

#[test]
fn a_branch_is_locked_to_its_commit_wherever_the_repository_is() {
    let mut sandbox =
        with_python(LINUX, "pypi = [\"own @ git+${CODE}/repo@work#subdirectory=lib\"]");
    sandbox.variables.push(("CODE", format!("file://{}", sandbox.root.display())));
    let git = |line: &str| {
        let settings = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-C", "repo"];
        output_of(sandbox.command("git").args(settings).args(line.split(' ')))
    };
    let commit = |word| {
        write_package(&sandbox, "repo/lib", word);
        git("add .");
        git("commit -m change");
        git("rev-parse HEAD")
    };
    fs::create_dir(sandbox.path("repo")).unwrap();
    git("init --initial-branch main");
    commit("main");
    git("checkout -b work");
    let first = commit("first");
    git("checkout main");
    sandbox.ok("lock r");
    let lock = sandbox.read("r/recipe.lock");
    assert!(lock.contains(first.trim()) && !lock.contains("://"), "{lock}");

    git("checkout work");
    commit("second");
    forget_wheel(&sandbox);
    assert_eq!(shipped(&sandbox, "a"), module(&sandbox, "first"));
    sandbox.ok("lock r --upgrade own");
    assert_eq!(shipped(&sandbox, "b"), module(&sandbox, "second"));
    sandbox.edit("r/recipe.toml", "@work", "@absent");
    sandbox.fails("lock r", &["it has no `absent`"]);
}

#[test]
fn a_url_is_locked_by_its_hash_and_a_mirror_serves_it() {
    for file in ["own-1-py3-none-any.whl", "own-1.tar.gz"] {
        let sandbox = with_python(LINUX, "pypi = [\"PLACE\"]");
        let text = module(&sandbox, "packed");
        publish_wheel(
            &sandbox.path("served"),
            "own",
            "1",
            "py3-none-any",
            "",
            &[("own.py", &text)],
        );
        write_archive(&sandbox, "served/own/own-1.tar.gz");
        let [first, mirror] = [(); 2].map(|()| serve(&sandbox.path("served"), |_| None));
        sandbox.edit("r/recipe.toml", "PLACE", &format!("{}own/{file}", first.url()));
        sandbox.ok("lock r");
        assert!(!sandbox.read("r/recipe.lock").contains("127.0.0.1"));
        sandbox.edit("r/recipe.toml", &first.url(), &mirror.url());
        drop(first);
        assert_eq!(sandbox.json("lock r")["changed"], false);
        forget_wheel(&sandbox);
        assert_eq!(shipped(&sandbox, "e"), text);
        sandbox.edit("r/recipe.toml", file, &format!("{file}?tag=2"));
        sandbox.fails("release r --locked", &["is stale"]);
    }
}

#[test]
fn a_compiled_wheel_serves_only_its_own_system_and_glibc_and_has_the_same_bytes_each_time() {
    let sandbox = with_python(BOTH_SYSTEMS, "pypi = [\"./own\"]");
    let setup = "from setuptools import *\nsetup(name='own', version='1', ext_modules=[Extension('own', ['own.c'])])";
    sandbox.write("r/own/setup.py", setup);
    let source = format!(
        "#include <Python.h>\nstatic PyModuleDef own = {{PyModuleDef_HEAD_INIT, \"own\", __FILE__ {:?}}};\n\
         PyMODINIT_FUNC PyInit_own(void) {{ return PyModule_Create(&own); }}\n",
        sandbox.root
    );
    sandbox.write("r/own/own.c", &source);
    sandbox.fails(
        "lock r",
        &["it is compiled", "does not serve windows-cuda113", "[env.when.windows] pypi"],
    );

    sandbox.ok("lock r --platform linux-cuda113");
    assert!(
        pin(&sandbox, "linux-cuda113")
            .built_with
            .iter()
            .any(|tool| tool.starts_with("setuptools=="))
    );
    forget_wheel(&sandbox);
    let (_, _, log) = sandbox.run("release r --locked --quick --platform linux-cuda113");
    assert!(log.contains("Building ./own") && !log.contains("other bytes"), "{log}");
    sandbox.ok(&format!("unpack {} --to e", sandbox.cell("dist", 0)));
    output_of(sandbox.command("e/bin/python").args(["-c", "import own"]));
    let module =
        fs::read(sandbox.path("e/lib/python3.9/site-packages/own.cpython-39-x86_64-linux-gnu.so"))
            .unwrap();
    assert!(!String::from_utf8_lossy(&module).contains(builder().cache.root().to_str().unwrap()));

    sandbox.write(
        "r/own/own.c",
        source + "#include <sys/random.h>\nlong fill(void *to) { return getrandom(to, 1, 0); }",
    );
    sandbox
        .fails("lock r --platform linux-cuda113", &["needs glibc 2.25", "sysroot_linux-64=2.17"]);
}

#[test]
fn a_build_sees_no_key_wherever_that_is_kept() {
    needs_namespaces!();
    let mut sandbox =
        with_python(LINUX, "pypi = [\"own\"]\nbuild = [\"own\"]\nfind_links = [\".\"]");
    for folder in ["keys", "r/keys", "data-home/boincpack/development-key"] {
        sandbox.ok(&format!("keygen {folder}"));
    }
    let key = sandbox.read("keys/code_sign_private");
    sandbox.variables.extend([("BOINCPACK_KEY", key.clone()), ("SSH_KEY", key)]);
    sandbox
        .variables
        .push(("PATH", format!("{}:{}", sandbox.root.display(), std::env::var("PATH").unwrap())));
    sandbox
        .variables
        .push(("BUILD_MUST_NOT_SEE", sandbox.path("**/code_sign_private").display().to_string()));
    let has_run = watch_builds(&mut sandbox);
    write_archive(&sandbox, "r/own-1.tar.gz");
    sandbox.ok("lock r");
    assert!(has_run());
    // The backend does look.
    sandbox.variables.push(("BUILD_MUST_NOT_SEE", "/usr/bin/env".to_owned()));
    write_package(&sandbox, "r/lib", "first");
    sandbox.edit("r/recipe.toml", "pypi = [\"own\"]", "pypi = [\"./lib\"]");
    sandbox.fails("lock r", &["it sees"]);
}

#[test]
fn a_build_is_for_the_platforms_processor_and_keeps_no_search_path_of_the_builders() {
    let mut sandbox = with_python(r#"["linux-cpu"]"#, "pypi = [\"./own\"]");
    sandbox.write_script(
        "compilers/bin/cc",
        "#!/bin/sh\nexec gcc \"$@\" -Wl,-rpath,/opt/compilers/lib,-rpath,'$ORIGIN/..'\n",
    );
    sandbox.variables.push(("CC", sandbox.path("compilers/bin/cc").display().to_string()));
    sandbox.write("r/own/own.c", format!("#if defined __SSE4_2__ != WANTED\n#error\n#endif\nchar lib[] = {:?};\nchar *f(void) {{ return lib; }}", sandbox.root));
    for (flags, feature) in
        [("'-march=native', '-DWANTED=0'", None), ("'-mavx2', '-DWANTED=1'", Some("avx2"))]
    {
        let module = format!("Extension('own', ['own.c'], extra_compile_args=[{flags}])");
        sandbox.write(
            "r/own/setup.py",
            format!(
                "from setuptools import *\nsetup(name='own', version='1', ext_modules=[{module}])"
            ),
        );
        let folder = feature.unwrap_or("plain");
        release_and_unpack(&sandbox, folder);
        assert_eq!(sandbox.manifest("dist").cells[0].needs.processor.feature(), feature);
        let module =
            format!("{folder}/lib/python3.9/site-packages/own.cpython-39-x86_64-linux-gnu.so");
        let tags = output_of(sandbox.command("readelf").args(["-dW", "--dyn-syms", &module]));
        assert_has(&tags, &["path: [$ORIGIN/..]", " lib\n"]);
        assert!(
            !String::from_utf8_lossy(&fs::read(sandbox.path(&module)).unwrap())
                .contains("/opt/compilers")
        );
    }
}

#[test]
fn a_place_that_holds_no_package_is_named() {
    let sandbox = with_python(LINUX, "pypi = [\"./lib\"]");
    sandbox.fails("lock r", &["./lib", "is no folder"]);
    sandbox.write("r/lib/own.py", "");
    sandbox.fails("lock r", &["neither pyproject.toml nor setup.py"]);
    write_package(&sandbox, "r/lib", "first");
    sandbox.edit("r/recipe.toml", "./lib", "other @ ./lib");
    sandbox.fails("lock r", &["it holds own, and the recipe calls it other"]);
    sandbox.write("r/lib/backend.py", "raise SystemExit('no compiler here')");
    sandbox.fails("lock r", &["its build failed", "no compiler here"]);
}
