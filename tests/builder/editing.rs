//! The edits of binaries besides the DLL patch and the split, judged by binutils and by running them.

use std::process::Stdio;

use boincpack_tools::Tool;

use super::{WINDOWS, ready_folder, release_and_unpack};
use crate::support::{NO_TRIAL, Sandbox, WINE, assert_has, builder, output_of};

const CALLER: &str = "int answer(void);\nint main(void) { return answer() != 42; }";

fn run(sandbox: &Sandbox, line: &str) -> String {
    let mut words = line.split(' ');
    output_of(sandbox.command(words.next().unwrap()).args(words))
}

/// A recipe whose tried task calls a library made of `source`.
fn with_library(source: &str, flags: &str) -> Sandbox {
    let sandbox = ready_folder(r#"["linux-cpu"]"#);
    sandbox.edit("r/recipe.toml", NO_TRIAL, "");
    sandbox.write("a.c", source);
    sandbox.write("main.c", CALLER);
    run(&sandbox, &format!("cc -shared -fPIC a.c -o r/env/bin/liba.so {flags}"));
    run(&sandbox, "cc -g main.c -Lr/env/bin -la -Wl,-rpath,$ORIGIN -o r/env/bin/tool");
    sandbox
}

#[test]
fn stripping_takes_debug_and_symbol_sections_and_leaves_what_runs() {
    let sandbox = with_library("int answer(void) { return 42; }", "-g3");
    run(&sandbox, "cc -g -c a.c -o r/env/a.o");
    release_and_unpack(&sandbox, "whole");
    assert_has(&run(&sandbox, "readelf -SW whole/bin/liba.so"), &[".debug_info", ".symtab"]);

    sandbox.add_tables("[pack]\nstrip = true");
    release_and_unpack(&sandbox, "e");
    for file in ["bin/liba.so", "bin/tool"] {
        let sections = run(&sandbox, &format!("readelf -SW e/{file}"));
        assert!(!sections.contains(".debug") && !sections.contains("SYMTAB"), "{sections}");
        assert_has(&sections, &[".dynsym", ".eh_frame", ".comment"]);
        let [was, is] =
            ["whole", "e"].map(|tree| sandbox.path(tree).join(file).metadata().unwrap().len());
        assert!(is < was);
    }
    assert_has(&run(&sandbox, "nm -D e/bin/liba.so"), &["T answer"]);
    assert_has(&run(&sandbox, "nm e/a.o"), &["T answer"]);
    let cell = &sandbox.manifest("dist").cells[0];
    assert!(cell.checks.was_tried && cell.excluded["debug and symbol sections"].files == 2);
}

#[test]
fn a_stripped_mingw_program_and_its_dll_still_run() {
    let sandbox = ready_folder(WINDOWS);
    let compiler = boincpack_tools::install(builder(), Tool::WindowsCompiler).unwrap();
    let mingw = |name: &str, line: &str| {
        let program = compiler.program(&format!("x86_64-w64-mingw32-{name}"));
        output_of(sandbox.command(program).args(line.split(' ')))
    };
    sandbox.write("a.c", "int answer(void) { return 42; }");
    sandbox.write("main.c", CALLER);
    mingw("gcc", "-g -shared a.c -o r/env/a.dll");
    mingw("gcc", "-g main.c r/env/a.dll -o r/env/tool.exe");
    sandbox.add_tables("[pack]\nstrip = true");
    release_and_unpack(&sandbox, "e");
    for file in ["a.dll", "tool.exe"] {
        assert_has(&mingw("objdump", &format!("-ht r/env/{file}")), &[".debug_info"]);
        let stripped = mingw("objdump", &format!("-ht e/{file}"));
        assert!(stripped.contains("no symbols") && !stripped.contains(".debug"), "{stripped}");
    }
    // Wine's server would hold a pipe open.
    let mut wine = WINE.command();
    wine.arg(sandbox.path("e/tool.exe")).stdout(Stdio::null()).stderr(Stdio::null());
    assert!(wine.status().unwrap().success());
}

fn stack_of(sandbox: &Sandbox, library: &str) -> String {
    let headers = run(sandbox, &format!("readelf -lW {library}"));
    let line = headers.lines().find(|line| line.contains("GNU_STACK")).unwrap();
    line.split_whitespace().nth(6).unwrap().to_owned()
}

#[test]
fn a_needless_executable_stack_is_cleared_unless_the_recipe_keeps_it() {
    let names_a_loader = r#"const char loader[] __attribute__((section(".interp"))) = "/lib64/ld-linux-x86-64.so.2";"#;
    let sandbox = with_library(
        &format!("{names_a_loader}\nint answer(void) {{ return 42; }}"),
        "-z execstack",
    );
    let (_, findings, notes) = sandbox.run("release r --quick");
    assert_has(&notes, &["Cleared the executable-stack flag of liba.so"]);
    assert!(!findings.contains("[executable-stack]"), "{findings}");
    release_and_unpack(&sandbox, "cleared");
    assert_eq!(stack_of(&sandbox, "cleared/bin/liba.so"), "RW");

    sandbox.add_tables("[pack]\nkeep_executable_stack = true");
    assert_has(&sandbox.ok("check r"), &["warning [executable-stack] $ENV/bin/liba.so"]);
    release_and_unpack(&sandbox, "kept");
    assert_eq!(stack_of(&sandbox, "kept/bin/liba.so"), "RWE");
}

#[test]
fn a_library_that_runs_code_on_its_stack_keeps_it_and_is_reported() {
    let nested = "int call(int (*f)(void)) { return f(); }\nvolatile int six = 6;\n\
                  int answer(void) { int n = six; int inner(void) { return 7 * n; } return call(inner); }";
    for flags in ["-O0", "-O2", "-Os -fcf-protection"] {
        let sandbox = with_library(nested, flags);
        assert_has(
            &sandbox.ok("release r --quick"),
            &["warning [executable-stack]", "runs code on its stack"],
        );
        let release = sandbox.manifest("dist");
        assert!(release.cells[0].checks.was_tried);
    }
}

#[test]
fn bare_cubins_are_split_in_any_library_and_the_report_shows_what_else_is_large() {
    use boincpack_binaries::sample::{bare_cubin, fat_binary, library_of, library_with_data};
    let sandbox = ready_folder(super::LINUX);
    let frames = [70, 86, 120].map(|architecture| bare_cubin(architecture, 1_000_000)).concat();
    let code = fat_binary(&["sm_35", "compute_35"], 100);
    sandbox.write(
        "r/env/blas.dat",
        library_with_data(&code, &[frames.clone(), vec![1; 6_000_000]].concat()),
    );
    sandbox.write("r/env/main.dat", library_of(&code));
    sandbox.write("frames", &frames);
    sandbox.write("a.s", ".section .ldata,\"aw\"\n.incbin \"frames\"\n");
    run(&sandbox, "cc -shared a.s -Wl,-z,noexecstack -o r/env/libbare.so");
    sandbox.add_tables("[pack]\nsplit_gpu_code = true\ngpu_groups = [\"8.6\", \"9.0\"]");
    sandbox.ok("release r --quick");
    sandbox.ok("verify dist");
    assert_has(
        &sandbox.read("dist/report.html"),
        &["<td>$ENV/blas.dat</td><td>.cask_re</td><td>6.0 MB</td>"],
    );
    sandbox.ok(&format!("unpack {} --to e", sandbox.cell("dist", 1)));
    for name in ["blas.dat", "libbare.so"] {
        let file = std::fs::read(sandbox.path("e").join(name)).unwrap();
        let holds = |architecture| {
            let frame = bare_cubin(architecture, 1_000_000);
            file.windows(frame.len()).any(|bytes| bytes == frame)
        };
        assert_eq!([70, 86, 120].map(holds), [false, true, false], "{name}");
    }
}
