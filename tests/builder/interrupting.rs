//! An interrupted command leaves the old result or the new.

use super::{LINUX, ready_folder};
use crate::support::{BOINCPACK, Sandbox, can_trace, output_of, snapshot};

/// Sends `signal` to `line` at each of its renames in turn, each time starting from `old`.
fn interrupt_at_every_rename(sandbox: &Sandbox, line: &str, signal: &str) {
    let restore = || output_of(sandbox.command("sh").args(["-c", "rm -rf dist; cp -a old dist"]));
    let visible = || {
        let mut files = snapshot(&sandbox.path("dist"));
        files.retain(|path, _| !path.starts_with('.'));
        files
    };
    restore();
    let old = visible();
    sandbox.ok(line);
    let new = visible();
    assert_ne!(old, new);
    for rename in 1.. {
        restore();
        let inject = format!("inject=rename,renameat,renameat2:signal={signal}:when={rename}");
        // A shell starts a job in the background with SIGINT ignored, and we may be part of one.
        let mut strace = sandbox.command("env");
        strace.args(["--default-signal=INT", "strace"]);
        strace.args(["-o", "/dev/null", "-e", &inject, BOINCPACK]).args(line.split(' '));
        if strace.output().unwrap().status.success() {
            return assert!(rename > 3);
        }
        if signal == "KILL" {
            sandbox.ok("verify dist");
        }
        assert!([&old, &new].contains(&&visible()), "`{line}`, {signal} at rename {rename}");
    }
}

#[test]
fn ctrl_c_and_kills_leave_a_whole_release() {
    needs!(boincpack_trial::is_installed("strace"), "strace");
    if !can_trace() {
        skip!("this machine lets no process trace another");
    }
    let sandbox = ready_folder(LINUX);
    sandbox.ok("keygen");
    sandbox.ok("release r --quick --no-checks --out old");
    sandbox.write("old/notes.txt", "not ours");
    sandbox.write("r/env/new", "");
    for signal in ["INT", "KILL"] {
        for line in [
            "release r --quick --no-checks",
            "release r --quick --no-checks --version 5.00",
            "sign dist --key keys/code_sign_private",
        ] {
            interrupt_at_every_rename(&sandbox, line, signal);
        }
    }
}

#[test]
fn a_dry_run_gives_the_number_that_the_real_run_takes() {
    let sandbox = ready_folder(LINUX);
    sandbox.ok("release r --quick --out old");
    let line = "release r --quick --version auto --previous old";
    for expected in ["4.04", "4.05"] {
        assert_eq!(sandbox.json(&format!("{line} --dry-run --out unmade"))["version"], expected);
        assert_eq!(sandbox.json(line)["version"], expected);
        sandbox.write("r/env/new", "");
    }
    assert!(!sandbox.path("unmade").exists());
}
