//! That a class asks for all that its files need, and that exclusions break no program.

use boincpack_target::ProcessorLevel;

use super::{LINUX, WINDOWS, ready_folder};
use crate::support::{BOTH_SYSTEMS, Sandbox, assert_has, output_of};

const CPU: &str = r#"["linux-cpu"]"#;
const MAIN: &str = "int main(void) { return 0; }";

/// Compiles `source` into a path under `r/env`.
fn compile(sandbox: &Sandbox, source: &str, flags: &str, path: &str) {
    sandbox.write("a.c", source);
    let path = format!("r/env/{path}");
    sandbox.write(&path, "");
    std::fs::remove_file(sandbox.path(&path)).unwrap();
    output_of(sandbox.command("cc").args(["a.c", "-o", &path]).args(flags.split_whitespace()));
}

/// Makes the task's program need this symbol version of a made-up `library`, and nothing of glibc.
fn need_version(sandbox: &Sandbox, library: &str, version: &str) {
    sandbox.write("versions", format!("{version} {{ global: f; }};"));
    let flags = format!("-shared -nostdlib -Wl,--version-script=versions,-soname,{library}");
    compile(sandbox, "void f(void) {}", &flags, "../runtime.so");
    let flags = "-nostdlib r/runtime.so -Wl,-rpath,$ORIGIN/../lib";
    compile(sandbox, "void f(void); void _start(void) { f(); }", flags, "bin/tool");
}

fn levels(sandbox: &Sandbox) -> Vec<ProcessorLevel> {
    sandbox.manifest("dist").cells.iter().map(|cell| cell.needs.processor).collect()
}

#[test]
fn the_hosts_runtime_raises_the_glibc_unless_it_ships() {
    let sandbox = ready_folder(CPU);
    for (library, version, glibc) in [
        ("libstdc++.so.6", "GLIBCXX_3.4.24", 228),
        ("libstdc++.so.6", "CXXABI_1.3.13", 234),
        ("libgcc_s.so.1", "GCC_12.0.0", 235),
        ("libstdc++.so.6", "GLIBCXX_3.4.32", 239),
    ] {
        need_version(&sandbox, library, version);
        let summary = sandbox.ok("release r --quick");
        assert_eq!(
            sandbox.manifest("dist").cells[0].needs.min_libc_version,
            Some(glibc),
            "{version}"
        );
        let reason = format!("not 2.28, as $ENV/bin/tool needs {version} of the host's {library}");
        assert_eq!(summary.contains(&reason), glibc > 228, "{summary}");
    }
    need_version(&sandbox, "libstdc++.so.6", "GLIBCXX_3.4.99");
    sandbox.fails("release r --quick", &["error [glibc] $ENV/bin/tool", "add \"libstdcxx\""]);
    sandbox.write("r/env/lib/libstdc++.so.6", std::fs::read(sandbox.path("r/runtime.so")).unwrap());
    assert!(!sandbox.ok("release r --quick").contains("Hosts of"));
}

#[test]
fn a_program_that_only_a_script_starts_raises_the_glibc_too() {
    let sandbox = ready_folder(LINUX);
    compile(
        &sandbox,
        "#include <sys/random.h>\nint main(void) { return getrandom(0, 0, 0); }",
        "",
        "libexec/step",
    );
    assert_has(&sandbox.ok("release r --quick"), &["not 2.17, as $ENV/libexec/step needs it."]);
}

#[test]
fn a_note_raises_the_processor_unless_a_build_for_older_ones_ships_too() {
    let sandbox = ready_folder(CPU);
    compile(&sandbox, MAIN, "-mavx512f", "bin/picks-as-it-runs");
    compile(&sandbox, MAIN, "-Wl,-z,x86-64-v3", "bin.AVX2_256/solve");
    let summary = sandbox.ok("release r --quick");
    assert_has(
        &summary,
        &["need a processor with avx2, as $ENV/bin.AVX2_256/solve needs x86-64-v3"],
    );
    assert_has(&sandbox.read("dist/plan_class_spec.xml"), &["<cpu_feature>avx2<"]);
    assert_has(&sandbox.read("dist/announcement.txt"), &["with avx2"]);
    compile(&sandbox, MAIN, "", "bin.SSE2/solve");
    sandbox.ok("release r --quick");
    assert_eq!(levels(&sandbox), [ProcessorLevel::V1]);
    sandbox.edit("r/recipe.toml", "[\"tool\"]", "[\"$ENV/bin.AVX2_256/solve\"]");
    sandbox.ok("release r --quick");
    assert_eq!(levels(&sandbox), [ProcessorLevel::V3]);
}

#[test]
fn a_plugins_note_counts_and_a_version_in_a_name_is_no_processor() {
    for (flags, name) in [("-shared", "plug.so"), ("", "solver_v2")] {
        let sandbox = ready_folder(CPU);
        sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = [\"own\"]");
        compile(&sandbox, MAIN, "", "../own/solver");
        compile(&sandbox, MAIN, &format!("{flags} -Wl,-z,x86-64-v3"), &format!("../own/{name}"));
        sandbox.ok("release r --quick");
        assert_eq!(levels(&sandbox), [ProcessorLevel::V3], "{name}");
    }
}

/// A module that states NumPy's baseline as NumPy's own does.
pub fn write_baseline(sandbox: &Sandbox, path: &str, features: &str) {
    let text = format!("NumPy was built with baseline optimizations: \n({features}) but your");
    sandbox.write(&format!("r/{path}/_multiarray_umath.bin"), text);
}

#[test]
fn a_stated_baseline_counts_on_both_systems() {
    let sandbox = ready_folder(BOTH_SYSTEMS);
    for (features, level) in [("SSE SSE2 SSE3", ProcessorLevel::V1), ("X86_V2", ProcessorLevel::V2)]
    {
        write_baseline(&sandbox, "env", features);
        sandbox.ok("release r --quick");
        assert_eq!(levels(&sandbox), [level; 2]);
    }
}

#[test]
fn a_raised_processor_keeps_hosts_divided_and_a_shared_class_whole() {
    let platforms = r#"["linux-cuda102", "linux-cuda113", "windows-cuda113"]"#;
    let sandbox = ready_folder(platforms);
    write_baseline(&sandbox, "newer", "X86_V2");
    sandbox.edit("r/recipe.toml", "[app]", "[app]\nwhen.linux-cuda113.files = [\"newer\"]");
    sandbox.add_tables("[plan_classes]\ncuda113 = \"cuda1131\"");
    assert!(!sandbox.ok("release r --quick").contains("class-overlap"));
    assert_eq!(levels(&sandbox), [ProcessorLevel::V1, ProcessorLevel::V2, ProcessorLevel::V2]);
    assert!(sandbox.manifest("dist").cells[0].needs.leaves_hosts_to_others());
}

#[test]
fn an_exclusion_may_break_no_program_even_through_a_link() {
    let sandbox = ready_folder(CPU);
    compile(
        &sandbox,
        "int f(void) { return 0; }",
        "-shared -Wl,-soname,libf.so.1",
        "lib.SSE2/libf.so.1.0",
    );
    std::os::unix::fs::symlink("libf.so.1.0", sandbox.path("r/env/lib.SSE2/libf.so.1")).unwrap();
    let flags = "r/env/lib.SSE2/libf.so.1 -Wl,-rpath,$ORIGIN/../lib.SSE2";
    compile(&sandbox, "int f(void); int main(void) { return f(); }", flags, "bin.SSE2/solve");
    sandbox.edit("r/recipe.toml", "[env]", "[env]\nexclude = [\"lib.SSE2/libf.so.1.0\"]");
    sandbox.fails(
        "check r",
        &["error [missing-library] $ENV/bin.SSE2/solve", "libf.so.1, which is excluded"],
    );
    sandbox.edit("r/recipe.toml", "exclude = [", "exclude = [\"bin.SSE2\", ");
    sandbox.ok("check r");
}

#[test]
fn windows_has_its_own_dlls_and_no_compilers_runtime() {
    let sandbox = ready_folder(WINDOWS);
    let mingw =
        boincpack_tools::install(crate::support::builder(), boincpack_tools::Tool::WindowsCompiler)
            .unwrap();
    let gcc = |line: &str| {
        output_of(sandbox.command(mingw.program("x86_64-w64-mingw32-gcc")).args(line.split(' ')))
    };
    sandbox.write("f.c", "int f(void) { return 0; }");
    sandbox.write("main.c", "int f(void); int main(void) { return f(); }");
    for (dll, is_there) in
        [("ComBase.dll", true), ("shcore.dll", true), ("vcruntime140.dll", false)]
    {
        gcc(&format!("-shared f.c -o {dll}"));
        gcc(&format!("main.c {dll} -o r/env/tool.exe"));
        assert_eq!(sandbox.run("check r").1.contains("missing-library"), !is_there, "{dll}");
    }
}
