//! What ships is what the sources hold now, whatever the cache holds.

use std::fs;

use boincpack_binaries::sample::SampleDll;

use super::{LINUX, WINDOWS, release_and_unpack, with_packages};
use crate::support::channel::{Package, publish_wheel};
use crate::support::{LITTLE_OF_PYTHON, Sandbox, assert_has, snapshot};

#[test]
fn a_rebuilt_local_wheel_ships_or_stops_a_locked_release() {
    let sandbox = Sandbox::new();
    let env =
        "conda = [\"python=3.9\"]\npypi = [\"own\"]\nindexes = [\"wheels/own\"]\nbytecode = false";
    sandbox.recipe(LINUX, &format!("{env}\n{LITTLE_OF_PYTHON}"), "python");
    let build = |version, text| {
        publish_wheel(
            &sandbox.path("r/wheels"),
            "own",
            version,
            "py3-none-any",
            "",
            &[("own.py", text)],
        );
    };
    let shipped = |folder: &str| {
        release_and_unpack(&sandbox, folder);
        sandbox.read(&format!("{folder}/lib/python3.9/site-packages/own.py"))
    };
    build("1", "first = 1");
    assert_eq!(shipped("a"), "first = 1");
    build("1", "hotfix = 1");
    sandbox.fails("release r --locked", &["own-1-py3-none-any.whl has been rebuilt"]);
    assert_eq!(shipped("b"), "hotfix = 1");

    build("2", "second = 1");
    assert_has(&sandbox.run("lock r").2, &["own-2-py3-none-any.whl is newer"]);
    fs::remove_file(sandbox.path("r/wheels/own/own-1-py3-none-any.whl")).unwrap();
    sandbox.fails("release r --locked", &["no longer in its folder"]);
    assert_eq!(shipped("c"), "second = 1");
}

#[test]
fn a_rebuilt_package_in_a_local_channel_ships_once_it_is_indexed() {
    let data = |text: &str| Package::new("noarch", "data", "1").file("data", text);
    let sandbox = with_packages(LINUX, "\"data\"", vec![data("first")]);
    sandbox.ok("release r --quick");
    let old_index = sandbox.read("r/channel/noarch/repodata.json");
    data("hotfix").publish(&sandbox.path("r/channel"));
    let new_index = sandbox.read("r/channel/noarch/repodata.json");
    sandbox.write("r/channel/noarch/repodata.json", old_index);
    sandbox.fails("release r --quick", &["data-1-0.conda", "index its folder again"]);
    sandbox.write("r/channel/noarch/repodata.json", new_index);
    release_and_unpack(&sandbox, "e");
    assert_eq!(sandbox.read("e/data"), "hotfix");
}

#[test]
fn no_changed_byte_in_the_cache_reaches_a_release() {
    let dll = Package::new("win-64", "gpu", "1")
        .file("cudnn64_8.dll", SampleDll::AS_NVIDIA_SHIPS.bytes());
    let sandbox = with_packages(WINDOWS, "\"gpu\"", vec![dll]);
    let release = "release r --quick --no-checks";
    sandbox.ok(release);
    assert_eq!(sandbox.manifest("dist").cells[0].patched.len(), 1);
    let expected = snapshot(&sandbox.path("dist"));
    let is_entry =
        |path: &String| ["unpacked/", "packs/"].iter().any(|start| path.starts_with(start));
    for name in snapshot(&sandbox.path("cache/v1")).into_keys().filter(is_entry) {
        let path = sandbox.path(&format!("cache/v1/{name}"));
        let len = path.metadata().unwrap().len() as usize;
        for place in (1..6).map(|sixth| len * sixth / 6).filter(|_| len > 0) {
            let mut bytes = fs::read(&path).unwrap();
            bytes[place] ^= 1;
            fs::write(&path, bytes).unwrap();
            sandbox.ok(release);
            assert_eq!(snapshot(&sandbox.path("dist")), expected, "byte {place} of {name}");
        }
    }
}

#[test]
fn a_damaged_tool_is_installed_again() {
    use boincpack_tools::Tool;
    let sandbox = Sandbox::new();
    let cache = boincpack_cache::Cache::open(&sandbox.path("cache")).unwrap();
    let builder = boincpack_cache::Builder { cache: &cache, ..crate::support::builder() };
    let root = boincpack_tools::install(builder, Tool::Named("ca-certificates")).unwrap().root;
    let whole = snapshot(&root);
    crate::support::flip_a_byte(&root.join("ssl/cacert.pem"));
    boincpack_tools::install(builder, Tool::Named("ca-certificates")).unwrap();
    assert_eq!(snapshot(&root), whole);
}

#[test]
fn a_channels_entry_with_endless_brackets_is_refused() {
    let spec = format!("tool {}1{}", "(".repeat(50_000), ")".repeat(50_000));
    let package = Package::new("noarch", "data", "1").depends(&[&spec]);
    with_packages(LINUX, "\"data\"", vec![package]).fails("lock r", &["data-1-0", "32 deep"]);
}

#[test]
fn a_requirement_for_amd64_reaches_windows() {
    let sandbox = Sandbox::new();
    let needs = "Requires-Dist: library<2; platform_machine == 'AMD64'\n\
                 Requires-Dist: absent; platform_machine == 'ARM64' or os_name == 'posix'\n\
                 Requires-Dist: pyyaml\n";
    for (name, version, needs) in
        [("toolkit", "1", needs), ("library", "1", ""), ("library", "2", "")]
    {
        publish_wheel(&sandbox.path("r/wheels"), name, version, "py3-none-any", needs, &[]);
    }
    let env = "conda = [\"python=3.9\", \"pyyaml\"]\nbytecode = false\npypi = [\"toolkit\"]\n\
               indexes = [\"wheels/toolkit\", \"wheels/library\"]";
    sandbox.recipe(super::WINDOWS, env, "python");
    let lock = sandbox.json("lock r");
    let wheels = lock["platforms"]["windows-cuda113"]["pypi"].as_array().unwrap().iter();
    let wheels = Vec::from_iter(wheels.map(|wheel| wheel["file"].as_str().unwrap()));
    assert_eq!(wheels, ["library-1-py3-none-any.whl", "toolkit-1-py3-none-any.whl"]);
}
