//! A lock says what it could not take, moves only what it is told to, and knows the target's Python.

use super::conflicts::assert_explains;
use super::{LINUX, release_and_unpack, with_packages};
use crate::support::channel::{Package, publish_wheel};
use crate::support::{Sandbox, assert_has};

fn with_wheels(python: &str, env: &str, wheels: &[(&str, &str, &str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, version, tag, metadata) in wheels {
        publish_wheel(
            &sandbox.path("r"),
            name,
            version,
            tag,
            metadata,
            &[(&format!("{name}.py"), "")],
        );
    }
    let env =
        format!("conda = [\"{python}\"]\nbytecode = false\nindexes = [\"own\", \"other\"]\n{env}");
    std::fs::create_dir_all(sandbox.path("r/other")).unwrap();
    sandbox.recipe(LINUX, &env, "python");
    sandbox
}

#[test]
fn a_wheel_that_glibc_holds_back_is_named_and_one_for_a_later_python_is_not() {
    let wheels = [
        ("own", "1", "cp39-cp39-manylinux2014_x86_64", ""),
        ("own", "2", "cp39-cp39-manylinux_2_28_x86_64", ""),
        ("other", "1", "py3-none-any", ""),
        ("other", "2", "cp312-cp312-manylinux2014_x86_64", "Requires-Python: >=3.12\n"),
    ];
    let sandbox = with_wheels("python=3.9", "pypi = [\"own\", \"other\"]", &wheels);
    let log = sandbox.run("lock r").2;
    assert_has(&log, &["gets own 1 and not 2, as that needs a newer glibc"]);
    assert!(!log.contains("gets other"), "{log}");
    sandbox.edit("r/recipe.toml", "[\"own\", \"other\"]\n[", "[\"own==2\"]\n[");
    let said =
        ["`own==2` need a newer glibc than hosts of linux-cuda113", "They fit on linux-cuda12"];
    assert_explains(&sandbox, &said, &[]);
}

#[test]
fn wheels_in_conflict_are_named_and_so_is_one_that_no_index_has() {
    let wheels = [
        ("own", "1", "py3-none-any", "Requires-Dist: other>=2\n"),
        ("other", "1", "py3-none-any", ""),
        ("other", "2", "py3-none-any", ""),
    ];
    let sandbox = with_wheels("python=3.9", "pypi = [\"own\", \"other<2\"]", &wheels);
    assert_explains(
        &sandbox,
        &["`own` and `other<2` cannot be installed together", "other>=2"],
        &[],
    );
    sandbox.edit("r/recipe.toml", "other<2", "No_Such_Package_Of_Boincpack>1");
    assert_explains(&sandbox, &["no index has `No_Such_Package_Of_Boincpack>1`"], &["`own`"]);
}

#[test]
fn a_package_for_another_python_names_that_python() {
    let sandbox = with_wheels(
        "python=3.9",
        "pypi = [\"own\"]",
        &[("own", "1", "cp310-cp310-manylinux2014_x86_64", "")],
    );
    sandbox.fails("lock r", &["With python=3.10, every package has a wheel"]);
}

#[test]
fn constraints_overrides_and_prereleases_bear_on_the_choice() {
    let wheels = ["1", "2", "3rc1"].map(|version| ("own", version, "py3-none-any", ""));
    for (keys, expected) in [
        ("", "2"),
        ("constraints = ['own<2', 'absent<1']", "1"),
        ("prereleases = true", "3rc1"),
        ("overrides = ['own==1']", "1"),
    ] {
        let sandbox = with_wheels("python=3.9", &format!("pypi = ['own']\n{keys}"), &wheels);
        assert_eq!(
            sandbox.json("lock r")["platforms"]["linux-cuda113"]["pypi"][0]["version"],
            expected
        );
    }
}

#[test]
fn a_free_threaded_python_gets_its_own_wheels_in_its_own_folder() {
    let tags = ["cp314-cp314", "cp39-abi3", "cp314-cp314t"]
        .map(|tag| format!("{tag}-manylinux2014_x86_64"));
    let wheels =
        [("own", "3", &*tags[0], ""), ("own", "2", &*tags[1], ""), ("own", "1", &*tags[2], "")];
    let sandbox = with_wheels("python-freethreading=3.14", "pypi = [\"own\"]", &wheels);
    release_and_unpack(&sandbox, "e");
    assert_has(&sandbox.read("r/recipe.lock"), &["own-1-cp314-cp314t"]);
    crate::support::output_of(sandbox.command("e/bin/python").args(["-I", "-c", "import own"]));
}

#[test]
fn an_upgrade_of_one_package_moves_no_other() {
    let package =
        |name, version| Package::new("noarch", name, version).file(&format!("{name}.txt"), version);
    let sandbox = with_packages(LINUX, "\"a\", \"b\"", vec![package("a", "1"), package("b", "1")]);
    sandbox.ok("lock r");
    for name in ["a", "b"] {
        package(name, "2").publish(&sandbox.path("r/channel"));
    }
    sandbox.fails("lock r --upgrade c", &["`c` is neither a recipe's folder nor a package"]);
    assert_has(&sandbox.run("lock r --upgrade A").2, &["moves a from 1 to 2."]);
    assert_has(&sandbox.read("r/recipe.lock"), &["a-2-0.conda", "b-1-0.conda"]);
    assert_has(&sandbox.run("lock --upgrade a r").2, &["nothing newer fits"]);
    sandbox.ok("lock --upgrade r");
    assert_has(&sandbox.read("r/recipe.lock"), &["b-2-0.conda"]);
}

#[test]
fn a_conda_package_that_glibc_holds_back_is_named() {
    let packages = vec![
        Package::new("linux-64", "a", "1"),
        Package::new("linux-64", "a", "2").depends(&["__glibc >=2.28"]),
    ];
    let sandbox = with_packages(LINUX, "\"a\"", packages);
    assert_has(
        &sandbox.run("lock r").2,
        &["gets a 1 and not 2, as its hosts may have no newer glibc than 2.17"],
    );
}

#[test]
fn the_processors_level_reaches_the_solver_and_the_class() {
    let for_level = |version, level: &str| {
        Package::new("linux-64", "a", version).depends(&[&format!("__archspec 1 {level}")])
    };
    let sandbox =
        with_packages(LINUX, "\"a\"", vec![for_level("1", "x86_64"), for_level("3", "x86_64_v3")]);
    sandbox.ok("release r --quick");
    assert!(
        sandbox.read("r/recipe.lock").contains("a-1-0")
            && !sandbox.read("dist/plan_class_spec.xml").contains("cpu_feature")
    );
    let platform = include_str!("../../platforms/linux-cuda113.toml");
    sandbox.write(
        "r/platforms/linux-cuda113.toml",
        platform.replace("__unix", "__archspec = \"x86_64_v3\"\n__unix"),
    );
    sandbox.ok("release r --quick");
    assert_has(&sandbox.read("r/recipe.lock"), &["a-3-0"]);
    assert_has(&sandbox.read("dist/plan_class_spec.xml"), &["<cpu_feature>avx2</cpu_feature>"]);
}

#[test]
fn packages_go_where_pythons_own_record_says() {
    let python = Package::new("linux-64", "python", "3.15")
        .file("lib/python3.15/os.py", "")
        .stating("python_site_packages_path", "lib/python/site-packages");
    let module = Package::new("noarch", "a", "1")
        .stating("noarch", "python")
        .file("site-packages/a.py", "here");
    let sandbox = with_packages(LINUX, "\"python\", \"a\"", vec![python, module]);
    sandbox.edit("r/recipe.toml", "[env]", "[env]\nbytecode = false");
    release_and_unpack(&sandbox, "e");
    assert_eq!(sandbox.read("e/lib/python/site-packages/a.py"), "here");
}

#[test]
fn a_package_comes_from_the_channel_that_it_names() {
    let sandbox = with_packages(LINUX, "\"./second::a\"", vec![Package::new("noarch", "a", "1")]);
    Package::new("noarch", "a", "2").publish(&sandbox.path("r/second"));
    sandbox.edit("r/recipe.toml", "\"./channel\"", "\"./channel\", \"./second\"");
    sandbox.ok("lock r");
    assert_has(&sandbox.read("r/recipe.lock"), &["a-2-0.conda"]);
}
