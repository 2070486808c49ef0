//! Limits, and what goes wrong on a builder.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{LINUX, ready_folder, with_packages};
use crate::support::channel::{Package, serve};
use crate::support::{BOINCPACK, Mount, Sandbox, noise, snapshot, wait_until};

pub fn with_data() -> Sandbox {
    with_packages(
        LINUX,
        "\"data\"",
        vec![Package::new("noarch", "data", "1").file("data", noise(1, 3_000_000))],
    )
}

#[test]
fn what_is_beyond_the_limits_is_refused_unread() {
    let sandbox = ready_folder(LINUX);
    let mut header = tar::Header::new_gnu();
    header.set_path("huge").unwrap();
    header.set_size(1 << 40);
    header.set_cksum();
    sandbox.write("r/bomb.tar", header.as_bytes());
    sandbox.edit("r/recipe.toml", "\"env\"", "\"bomb.tar\"");
    sandbox.fails("release r", &["bomb.tar", "more than 200.00 GB"]);
    sandbox.add_tables(&format!("deep = {}", "[".repeat(100_000)));
    sandbox.fails("release r", &["recipe.toml"]);
    std::fs::File::create(sandbox.path("r/recipe.toml")).unwrap().set_len(1 << 36).unwrap();
    for line in ["release r", "lint r/recipe.toml"] {
        sandbox.fails(line, &["recipe.toml is larger than 32.0 MB"]);
    }
}

#[test]
fn deep_or_long_expressions_are_refused_wherever_they_stand() {
    let sandbox = ready_folder(LINUX);
    let deep = |inner: &str| format!("{}{inner}{}", "(".repeat(100_000), ")".repeat(100_000));
    let long = format!("a; {}os_name=='x'", "os_name=='y' or ".repeat(100_000));
    for (name, text, limit) in [
        ("r.txt", format!("a; {}", deep("os_name=='x'")), "32 deep"),
        ("r.txt", long, "8000 bytes"),
        ("e.yml", format!("dependencies:\n - numpy {}", deep("1")), "32 deep"),
    ] {
        sandbox.write(name, text);
        sandbox.fails(&format!("init new --from {name}"), &[name, limit]);
    }
    for list in [
        format!("conda = [\"a {}\"]", deep("1")),
        format!("exclude = [\"{}\"]", "{a,".repeat(100_000)),
    ] {
        sandbox.recipe(LINUX, &list, "tool");
        sandbox.fails("lock r", &["recipe.toml", "32 deep"]);
    }
}

#[test]
fn a_second_release_is_told_to_wait_and_a_kill_harms_nothing() {
    let sandbox = with_data();
    sandbox.ok("release r --quick");
    let before = snapshot(&sandbox.path("dist"));
    let is_holding = Arc::new(AtomicBool::new(true));
    let is_asked = Arc::new(AtomicBool::new(false));
    let flags = (is_holding.clone(), is_asked.clone());
    let server = serve(&sandbox.path("r"), move |_| {
        flags.1.store(true, Ordering::SeqCst);
        wait_until("the test lets go", || !flags.0.load(Ordering::SeqCst));
        None
    });
    sandbox.edit("r/recipe.toml", "./channel", &format!("{}./channel", server.url()));
    sandbox.ok("clean");
    let mut first = sandbox
        .command(BOINCPACK)
        .args(["release", "r", "--quick"])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("it downloads", || is_asked.load(Ordering::SeqCst));
    sandbox.fails("release r --quick", &["another release is writing to dist"]);
    // SAFETY: takes no pointer, and the process is our own child.
    unsafe { libc::kill(first.id() as i32, libc::SIGTERM) };
    assert!(!first.wait().unwrap().success());
    assert_eq!(snapshot(&sandbox.path("dist")), before);
    is_holding.store(false, Ordering::SeqCst);
    sandbox.ok("release r --quick");
    assert!(snapshot(&sandbox.path("dist")) == before && !sandbox.path("dist/.staging").exists());
}

#[test]
fn a_full_disk_is_named_and_leaves_nothing_half_written() {
    for folder in ["cache", "dist"] {
        let sandbox = with_data();
        let Some(mount) = Mount::new(&sandbox.path(folder), "1m") else {
            skip!("mounting a file system needs root")
        };
        sandbox.fails("release r --quick", &["No space left"]);
        assert!(!sandbox.path("dist/release.json").exists() && !sandbox.path("dist/apps").exists());
        mount.resize("50m");
        sandbox.ok("release r --quick");
        sandbox.ok("verify dist");
    }
}

#[test]
fn the_host_of_an_interrupted_try_is_cleared_by_the_next() {
    let sandbox = ready_folder(r#"["linux-cpu"]"#);
    sandbox.write(
        "r/env/bin/tool",
        format!(
            "#!/bin/sh\ncd {}\n[ -e started ] && exit\ntouch started\nsleep 200\n",
            sandbox.root.display()
        ),
    );
    sandbox.ok("release r --quick");
    let mut first = sandbox.command(BOINCPACK).arg("try").stderr(Stdio::null()).spawn().unwrap();
    wait_until("the task starts", || sandbox.path("started").exists());
    first.kill().unwrap();
    first.wait().unwrap();
    let scratch = sandbox.path("cache/v1/scratch");
    let host = std::fs::read_dir(&scratch).unwrap().next().unwrap().unwrap().path();
    // The client still writes its state after its last line of log.
    wait_until("the client and its task have gone too", || {
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        let mut folders = processes.flat_map(|process| process.path().join("cwd").read_link());
        !folders.any(|folder| folder.starts_with(&host))
    });
    sandbox.ok("try");
    assert_eq!(std::fs::read_dir(scratch).unwrap().count(), 0);
}
