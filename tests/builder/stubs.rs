//! Stubs for libraries that are never called, judged by binutils and by both systems' loaders.

use std::process::Stdio;

use boincpack_tools::Tool;

use super::{LINUX, WINDOWS, ready_folder, release_and_unpack};
use crate::support::{NO_TRIAL, Sandbox, WINE, assert_has, builder, output_of};

const LIBRARY: &str = "int setting = 7;\nconst char table[6000000] = \"a secret of its maker's\";\n\
                       int idle(void) { return table[setting]; }\nint other(void) { return 1; }";
const CALLER: &str = "int idle(void), other(void);\nint main(int count, char **words) { return count > 2 ? idle() : count > 1 && other(); }";
const READER: &str = "extern int setting;\nint main(void) { return setting; }";
const STUBS: &str = "[pack]\nunused_gpu_code = [\"**/*curand*\", \"**/libidel*\"]";

fn shell(sandbox: &Sandbox, line: &str) -> String {
    output_of(sandbox.command("sh").args(["-c", line]))
}

fn with_sources(platforms: &str) -> Sandbox {
    let sandbox = ready_folder(platforms).sharing_cache();
    for (name, source) in [("a.c", LIBRARY), ("main.c", CALLER), ("reader.c", READER)] {
        sandbox.write(name, source);
    }
    sandbox
}

#[test]
fn a_stub_loads_on_linux_and_a_call_names_the_library_the_function_and_the_line() {
    let sandbox = with_sources(LINUX);
    sandbox
        .write("versions", "ONE { global: idle; setting; local: *; }; TWO { global: other; } ONE;");
    let link = "-Lr/env/bin -l:libcurand.so.10 '-Wl,-z,now,-rpath,$ORIGIN'";
    shell(
        &sandbox,
        "cc -shared -fPIC a.c -Wl,-soname,libcurand.so.10,--version-script,versions -o r/env/bin/libcurand.so.10",
    );
    shell(&sandbox, &format!("cc main.c {link} -o r/env/bin/tool"));
    sandbox.add_tables(STUBS);
    assert_has(
        &sandbox.ok("release r --quick --verbose"),
        &["stubs for **/*curand* 6.0 MB", "`stubs for **/libidel*` left nothing out"],
    );
    release_and_unpack(&sandbox, "e");
    assert_has(
        &shell(&sandbox, "nm -D e/bin/libcurand.so.10; e/bin/tool"),
        &["T idle@@ONE", "T other@@TWO"],
    );
    assert_eq!(shell(&sandbox, "grep -c secret e/bin/libcurand.so.10; readelf -aW e/bin/libcurand.so.10 2>&1 >/dev/null").trim(), "0");
    let told = "libcurand.so.10 ships as a stub, and its function idle was called. Take \"**/*curand*\" out of [pack] unused_gpu_code.\n69";
    assert_has(&shell(&sandbox, "e/bin/tool a b 2>&1; echo $?"), &[told]);

    sandbox.ok("release r --quick --without unused-gpu-code");
    assert!(sandbox.manifest("dist").cells[0].installed_size > 6_000_000);
    shell(&sandbox, &format!("cc reader.c {link} -o r/env/bin/reader"));
    sandbox.fails(
        "release r --quick --no-checks",
        &["cannot be replaced by a stub", "bin/reader uses its variable setting"],
    );
}

#[test]
fn a_library_whose_cpp_class_another_needs_gets_no_stub() {
    let sandbox = with_sources(LINUX);
    let base = "struct Base { virtual int size(); };\n";
    sandbox.write("base.cc", format!("{base}int Base::size() {{ return 1; }}"));
    sandbox.write(
        "own.cc",
        format!("{base}struct Own : Base {{}};\nBase *make() {{ return new Own; }}"),
    );
    shell(&sandbox, "c++ -shared -fPIC base.cc -o r/env/bin/libcurand.so");
    shell(&sandbox, "c++ -shared -fPIC own.cc -Lr/env/bin -lcurand -o r/env/bin/libown.so");
    sandbox.add_tables(STUBS);
    sandbox.fails(
        "release r --quick --no-checks",
        &["libown.so has no copy of its C++ symbol _ZTI4Base"],
    );
}

#[test]
fn so_it_does_on_windows() {
    needs!(boincpack_trial::is_installed("wine"), "Wine");
    let sandbox = with_sources(WINDOWS);
    let gcc = boincpack_tools::install(builder(), Tool::WindowsCompiler)
        .unwrap()
        .program("x86_64-w64-mingw32-gcc");
    let compile = |words: &str| output_of(sandbox.command(&gcc).args(words.split(' ')));
    compile("-shared a.c -o r/env/curand64_10.dll");
    compile("main.c r/env/curand64_10.dll -o r/env/tool.exe");
    sandbox.add_tables(STUBS);
    release_and_unpack(&sandbox, "e");
    assert!(sandbox.path("e/curand64_10.dll").metadata().unwrap().len() < 4000);
    let run = |words: &[&str]| {
        // Wine's own services may inherit the streams, and would then keep a pipe open.
        let log = std::fs::File::create(sandbox.path("log")).unwrap();
        let mut wine = WINE.command();
        wine.arg(sandbox.path("e/tool.exe")).args(words).stdout(Stdio::null()).stderr(log);
        (wine.status().unwrap().code().unwrap(), sandbox.read("log"))
    };
    assert_eq!(run(&[]).0, 0);
    let (status, told) = run(&["a"]);
    assert_has(
        &format!("{status} {told}"),
        &["69 ", "curand64_10.dll ships as a stub, and its function other was called"],
    );

    compile("reader.c r/env/curand64_10.dll -o r/env/reader.exe");
    sandbox.fails("release r --quick", &["reader.exe uses its variable setting"]);
}

#[test]
fn with_a_card_check_finds_the_libraries_that_the_job_never_calls_and_a_call_that_is_passed_over() {
    needs_namespaces!();
    let mut sandbox = with_sources(r#"["linux-cuda12"]"#);
    sandbox.edit("r/recipe.toml", NO_TRIAL, "");
    shell(
        &sandbox,
        "cc -shared -fPIC a.c -o r/env/bin/libcublas.so && cc -shared -fPIC a.c -o r/env/bin/libcurand.so",
    );
    sandbox.write(
        "caller.c",
        "int other(void);\nvoid _exit(int);\nvoid _start(void) { other(); _exit(0); }",
    );
    shell(
        &sandbox,
        "cc caller.c -Lr/env/bin -Wl,--no-as-needed -lcublas -lcurand '-Wl,-rpath,$ORIGIN' -nostartfiles -o r/env/bin/linked",
    );
    sandbox.write("r/env/bin/tool", "#!/bin/sh\nlinked || true\n");
    assert!(!sandbox.ok("check r").contains("unused_gpu_code"));
    sandbox.write_script("bin/nvidia-smi", "#!/bin/sh\necho 8.6\n");
    sandbox.variables.push((
        "PATH",
        format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap()),
    ));
    assert_has(&sandbox.ok("check r"), &["unused_gpu_code = [\"**/libcurand.so\"]"]);
    sandbox.add_tables("[pack]\nunused_gpu_code = [\"bin\"]");
    sandbox.write("r/env/bin/tool", "#!/bin/sh\nlinked; sleep 1000\n");
    sandbox.fails("check r", &["has called a stub", "libcublas.so ships as a stub"]);
    sandbox.write("r/env/bin/tool", "#!/bin/sh\nlinked 2>errors || true\n");
    sandbox.fails("check r", &["the job went on after this: libcublas.so ships as a stub"]);
}
