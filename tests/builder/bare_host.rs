//! What a job finds on the bare host, and what it is told when it wants more.

use std::io::Write;
use std::net::TcpListener;

use super::rehearsing::job;
use crate::support::{
    BOINCPACK, BOTH_SYSTEMS, LITTLE_OF_PYTHON, NO_TRIAL, Sandbox, assert_has, builder, output_of,
};

#[test]
fn a_job_cannot_read_the_signing_key_nor_anything_else_of_the_builders() {
    needs_namespaces!();
    let mut sandbox = job("", "");
    sandbox.ok("keygen keys");
    let key = sandbox.path("keys/code_sign_private");
    sandbox.variables.push(("BOINCPACK_KEY", sandbox.read("keys/code_sign_private")));
    let home = std::env::var("HOME").unwrap();
    let script = format!(
        "#!/bin/sh\nset -ex\nfor path in {} {} {home}/.cargo /etc/shadow /proc/*/root{0}; do test ! -e $path; done\n\
         test -z \"$(grep -ls BOINCPACK_KEY /proc/*/environ)\"\n\
         test $(id -u) != 0; test ! -w /tmp; test -d /tmp; test \"$(getconf GNU_LIBC_VERSION)\" = 'glibc 2.17'\n\
         test $(grep -c : /proc/net/dev) = 1; pwd -P | grep ' .*é'",
        key.display(),
        BOINCPACK
    );
    // The key's path is the only thing here that names the sandbox.
    sandbox.write("r/env/bin/tool", script);
    sandbox.ok("release r --quick");
    let checks = &sandbox.manifest("dist").cells[0].checks;
    assert!(checks.was_tried && !checks.lacked_bare_host);
    sandbox.fails(&format!("shell dist -- cat {}", key.display()), &["No such file"]);
}

#[test]
fn a_windows_job_sees_no_file_of_the_builders_either() {
    needs_namespaces!();
    needs!(boincpack_trial::is_installed("wine"), "Wine");
    let sandbox = job("[workunit]\noutputs = [\"out\"]", "");
    sandbox.edit("r/recipe.toml", "linux-cuda113", "windows-cpu");
    let [seen, hidden] =
        ["Z:/usr/bin/sh".into(), format!("Z:{BOINCPACK}")].map(|path| path.replace('/', "\\"));
    sandbox.write("r/env/work.bat", format!("if exist {seen} if not exist {hidden} echo >out\r\n"));
    sandbox.edit("r/recipe.toml", "[\"tool\"]", "[\"work\"]");
    assert_has(&sandbox.ok("check r"), &["For the recipe"]);
}

#[test]
fn the_glibc_is_the_oldest_that_the_class_admits() {
    needs_namespaces!();
    let sandbox = job("", "");
    let platform = include_str!("../../platforms/linux-cuda113.toml");
    for (least, found) in [("2.24", "2.28"), ("2.34", "2.34"), ("2.36", "2.39")] {
        sandbox.write(
            "r/platforms/linux-cuda113.toml",
            platform.replace("\"2.17\"", &format!("{least:?}")),
        );
        assert_eq!(sandbox.ok("shell r -- getconf GNU_LIBC_VERSION"), format!("glibc {found}\n"));
        assert_eq!(sandbox.ok("shell r -- locale charmap"), "UTF-8\n");
    }
}

#[test]
fn a_missing_program_is_named_with_its_package_even_if_the_job_goes_on() {
    needs_namespaces!();
    let sandbox = job("", "echo a | sed s/a/b/ | awk '{print}'; true");
    sandbox
        .fails("check r", &["error [trial] awk", "went on without", "add \"gawk\" to [env] conda"]);
    sandbox.write("r/env/bin/awk", "#!/bin/sh\n");
    sandbox.ok("check r");
    for (line, said) in [
        ("seq 3 | /usr/bin/xargs".to_owned(), "the program xargs and went on"),
        ("exec 2>job.log; perl".to_owned(), "the program perl and went on"),
        ("seq 3 >/tmp/list".to_owned(), "to write to /tmp/list and went on"),
        (format!("sort {BOINCPACK} | uniq"), "under [app] files"),
    ] {
        sandbox.write("r/env/bin/tool", format!("#!/bin/sh\n{line}; true\n"));
        sandbox.fails("check r", &[said]);
    }
    sandbox.write("r/env/bin/tool", "#!/bin/sh\nexec /usr/bin/xargs 2>/dev/null\n");
    sandbox.fails("check r", &["the program xargs", "\"findutils\""]);
}

fn python_job() -> Sandbox {
    let sandbox = Sandbox::new();
    let env = format!("conda = [\"python=3.9\"]\nbytecode = false\n{LITTLE_OF_PYTHON}");
    sandbox.recipe(r#"["linux-cpu"]"#, &env, "python\", \"$APP/main.py");
    sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = [\"main.py\"]");
    sandbox.edit("r/recipe.toml", NO_TRIAL, "");
    sandbox
}

#[test]
fn a_failed_job_is_told_what_it_missed_and_the_line_that_gives_it() {
    needs_namespaces!();
    if !crate::support::can_trace() {
        skip!("this machine forbids tracing");
    }
    let sandbox = python_job();
    for (script, said) in [
        (
            "import ctypes; ctypes.CDLL('libgmp.so.10')",
            ["the library libgmp.so.10", "add \"gmp\" to"],
        ),
        (
            "import ctypes.util; assert ctypes.util.find_library('magic')",
            ["the library libmagic.so", "add \"libmagic\" to"],
        ),
        (
            "import subprocess; subprocess.run(['ffmpeg'])",
            ["the program ffmpeg", "add \"ffmpeg\" to"],
        ),
        ("open('/data/table.csv')", ["the file /data/table.csv", "under [app] files"]),
        ("open('/tmp/scratch', 'w')", ["to write to /tmp/scratch", "$TMPDIR"]),
        (
            "import socket; socket.getaddrinfo('models.example', 443)",
            ["to reach models.example over", "network = true"],
        ),
        (
            "import os; assert not os.system('test -d $(pwd -P)')",
            ["no space or accent", "put quotes around"],
        ),
        ("1 / 0", ["status 195. Its log ends", "fix: mend what the log shows\n"]),
    ] {
        sandbox.write("r/main.py", script);
        sandbox.fails("check r", &said);
    }
}

#[test]
fn only_a_recipe_that_asks_for_the_network_gets_it_and_its_version_says_so() {
    needs_namespaces!();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    std::thread::spawn(move || {
        server.incoming().for_each(|peer| drop(peer.unwrap().write_all(b"!")))
    });
    let sandbox = job("", &format!("exec bash -c 'cat </dev/tcp/127.0.0.1/{port}'"));
    let place = format!("127.0.0.1, port {port}");
    sandbox.fails(
        "release r --quick",
        &[if crate::support::can_trace() { &place } else { "[trial]" }],
    );
    sandbox.add_tables("[resources]\nnetwork = true");
    sandbox.ok("release r --quick");
    assert_has(
        &sandbox.read(&format!("{}/version.xml", sandbox.cell("dist", 0))),
        &["<needs_network/>"],
    );
    assert_has(&sandbox.read("dist/announcement.txt"), &["Network: needed"]);
}

#[test]
fn a_platforms_own_system_library_comes_from_the_builder() {
    needs_namespaces!();
    let sandbox = job("", "ldconfig -p | grep libselinux.so.1");
    sandbox.fails("check r", &["error [trial]"]);
    let platform = include_str!("../../platforms/linux-cuda113.toml");
    sandbox.write(
        "r/platforms/linux-cuda113.toml",
        platform.replace("\"libstdc", "\"libselinux.so.1\", \"libstdc"),
    );
    sandbox.ok("check r");
}

#[test]
fn without_namespaces_the_cell_is_marked_and_not_published_unless_allowed() {
    let sandbox = job("[workunit]\noutputs = [\"out\"]", "");
    sandbox.write("r/env/bin/tool", format!("#!/bin/sh\necho {} >out\n", sandbox.root.display()));
    sandbox.ok("keygen p/keys");
    let mut release = match boincpack_tools::Sandbox::new(builder()).unwrap() {
        Ok(mut forbidding) => {
            forbidding.add(["--disable-userns", "--share-net", "--dev-bind", "/", "/"]);
            let inside = forbidding.command(BOINCPACK);
            let mut release = sandbox.command(inside.get_program());
            release.args(inside.get_args());
            release
        }
        Err(_) => sandbox.command(BOINCPACK),
    };
    let summary =
        output_of(release.args("release r --quick --key p/keys/code_sign_private".split(' ')));
    assert_has(&summary, &["passed, no bare host", "apparmor_restrict_unprivileged_userns=0"]);
    sandbox.fails("publish dist --project p", &["had no bare host", "--allow untried"]);
    sandbox.ok("publish dist --project p --allow untried");
}

#[test]
fn the_advice_for_a_library_of_a_helper_program_works_when_pasted() {
    let sandbox = job("", "$BOINCPACK_APP/wave.solver");
    sandbox.edit("r/recipe.toml", "from = \"env\"", "");
    sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = [\"env/bin/tool\", \"wave.solver\"]");
    sandbox.edit("r/recipe.toml", "[\"tool\"]", "[\"$APP/env/bin/tool\"]");
    sandbox.write("a.c", "#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }");
    output_of(sandbox.command("cc").args(["-fopenmp", "a.c", "-o", "r/wave.solver"]));
    sandbox.fails(
        "check r",
        &["[missing-library] $APP/wave.solver", "add \"libgcc\"", "LD_LIBRARY_PATH = \"$ENV/lib\""],
    );
    sandbox.edit(
        "r/recipe.toml",
        "[env]",
        "[env]\nconda = [\"libgcc\"]\nvariables.LD_LIBRARY_PATH = \"$ENV/lib\"",
    );
    assert_has(&sandbox.ok("check r"), &["For the recipe"]);
}

#[test]
fn a_compiled_program_needs_no_environment_and_differs_by_platform() {
    let sandbox = Sandbox::new();
    let recipe = format!(
        "[app]\nname = 'Demo'\nversion = '1.00'\nplatforms = {BOTH_SYSTEMS}\n\
         when.linux.files = ['solve']\nwhen.windows.files = ['solve.exe']\n\
         [[task]]\nname = 'work'\nrun = ['$APP/solve']\n[workunit]\noutputs = ['out']\n"
    );
    sandbox.write("r/recipe.toml", recipe);
    sandbox.write("a.cpp", "#include <fstream>\nint main() { std::ofstream(\"out\") << 1; }");
    output_of(sandbox.command("c++").args(["a.cpp", "-o", "r/solve"]));
    sandbox.write("a.c", "#include <stdio.h>\nint main() { return !fopen(\"out\", \"w\"); }");
    let mingw =
        boincpack_tools::install(builder(), boincpack_tools::Tool::WindowsCompiler).unwrap();
    output_of(sandbox.command(mingw.program("x86_64-w64-mingw32-gcc")).args([
        "a.c",
        "-o",
        "r/solve.exe",
    ]));
    sandbox.ok("release r --quick");
    let cells = sandbox.manifest("dist").cells;
    for (cell, name) in cells.iter().zip(["$APP/solve", "$APP/solve.exe"]) {
        let version =
            boincpack_release::VersionDir::open(&cell.folder.under(&sandbox.path("dist")));
        let paths = version.unwrap().paths().unwrap();
        assert!(
            cell.checks.was_tried && paths.iter().map(ToString::to_string).eq([name]),
            "{paths:?}"
        );
    }
    let report = sandbox.ok("check dist --platform Linux-CUDA113");
    assert!(
        report.contains("linux-cuda113: checks passed") && !report.contains("windows"),
        "{report}"
    );
    sandbox.fails("check dist --platform linux-cpu", &["has no platform `linux-cpu`"]);
}
