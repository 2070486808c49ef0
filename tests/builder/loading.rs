//! What a real Python will and will not load.

use crate::support::{LITTLE_OF_PYTHON, NO_TRIAL, Sandbox, assert_has, output_of};

/// A task that imports `module`, with Python 3.`minor`.
fn importing(platform: &str, minor: u32, module: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let env = format!("conda = [\"python=3.{minor}\"]\nbytecode = false\n{LITTLE_OF_PYTHON}");
    sandbox.recipe(&format!("[\"{platform}\"]"), &env, "python\", \"$APP/app/main.py");
    sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = [\"app\"]");
    sandbox.write("r/app/main.py", format!("import {module}\n"));
    sandbox
}

/// The DLL that `_sqlite3` needs lies only in a folder of the app's, which is on `PATH`.
fn with_sqlite_on_path(minor: u32) -> Sandbox {
    let sandbox = importing("windows-cpu", minor, "_sqlite3");
    sandbox.ok("release r --quick");
    sandbox.ok(&format!("unpack {} --to e", sandbox.cell("dist", 0)));
    let library = std::fs::read(sandbox.path("e/Library/bin/sqlite3.dll")).unwrap();
    sandbox.write("r/app/dlls/sqlite3.dll", library);
    let settings =
        "variables = { PATH = \"$APP/app/dlls\" }\nexclude = [\"Library/bin/sqlite3.*\",";
    sandbox.edit("r/recipe.toml", "exclude = [", settings);
    sandbox
}

#[test]
fn the_check_searches_path_on_windows_only_where_python_does() {
    needs!(boincpack_trial::is_installed("wine"), "Wine");
    let refusal = ["error [missing-library] $ENV/DLLs/_sqlite3.pyd", "os.add_dll_directory"];
    for (minor, heeds_the_variable) in [(9, true), (12, false)] {
        let sandbox = with_sqlite_on_path(minor);
        sandbox.fails("check r", &refusal);
        sandbox.edit(
            "r/recipe.toml",
            "{ PATH",
            "{ CONDA_DLL_SEARCH_MODIFICATION_ENABLE = \"1\", PATH",
        );
        // From here on, a trial shows that Python agrees.
        sandbox.edit("r/recipe.toml", NO_TRIAL, "");
        if !heeds_the_variable {
            sandbox.fails("check r", &refusal);
            let adds = "import os\nos.add_dll_directory(os.path.join(os.path.dirname(__file__), 'dlls'))\n";
            sandbox.edit("r/app/main.py", "import", &format!("{adds}import"));
        }
        assert_has(&sandbox.ok("check r"), &["For the recipe"]);
    }
}

#[test]
fn a_tasks_own_program_still_searches_path_on_windows() {
    let sandbox = importing("windows-cpu", 12, "os");
    sandbox.ok("release r --quick");
    sandbox.ok(&format!("unpack {} --to e", sandbox.cell("dist", 0)));
    // A module's file serves as a program that needs sqlite3.dll.
    for (from, to) in
        [("DLLs/_sqlite3.pyd", "tool.exe"), ("Library/bin/sqlite3.dll", "dlls/sqlite3.dll")]
    {
        sandbox.write(
            &format!("r/app/{to}"),
            std::fs::read(sandbox.path(&format!("e/{from}"))).unwrap(),
        );
    }
    sandbox.edit("r/recipe.toml", "python\", \"$APP/app/main.py", "$APP/app/tool.exe");
    sandbox.edit("r/recipe.toml", "exclude = [", "exclude = [\"**/{_,}sqlite3.*\",");
    sandbox.fails("check r", &["[missing-library] $APP/app/tool.exe", "add that folder to PATH"]);
    sandbox.edit("r/recipe.toml", "[env]", "[env]\nvariables = { PATH = \"$APP/app/dlls\" }");
    sandbox.ok("check r");
}

#[test]
fn a_module_that_needs_an_executable_stack_is_refused() {
    let sandbox = importing("linux-cpu", 9, "os");
    let nested = "int call(int (*f)(void)) { return f(); }\n\
                  int answer(int n) { int inner(void) { return n; } return call(inner); }";
    sandbox.write("a.c", nested);
    output_of(sandbox.command("cc").args(["-shared", "-fPIC", "a.c", "-o", "r/app/fast.so"]));
    sandbox.fails("check r", &["error [executable-stack] $APP/app/fast.so"]);
}
