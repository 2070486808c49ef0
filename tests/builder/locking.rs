use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use boincpack_trial::http::Response;

use super::{LINUX, with_packages};
use crate::support::channel::{Package, serve};
use crate::support::{BOTH_SYSTEMS, assert_has, flip_a_byte, snapshot};

fn data(version: &str) -> Package {
    Package::new("noarch", "data", version).file("share/data", version)
}

#[test]
fn packages_are_solved_for_the_target() {
    let kernels = |version, cuda| Package::new("linux-64", "kernels", version).depends(&[cuda]);
    let packages =
        vec![kernels("1", "__cuda >=10"), kernels("2", "__cuda >=11"), kernels("3", "__cuda >=12")];
    let sandbox = with_packages(r#"["linux-cuda102", "linux-cuda113"]"#, "\"kernels\"", packages);
    let lock = &sandbox.json("lock r")["platforms"];
    assert_eq!(lock["linux-cuda102"]["conda"][0]["file"], "linux-64/kernels-1-0.conda");
    assert_eq!(lock["linux-cuda113"]["conda"][0]["file"], "linux-64/kernels-2-0.conda");
}

#[test]
fn a_lock_holds_until_its_own_platform_changes() {
    let sandbox = with_packages(BOTH_SYSTEMS, "\"data\"", vec![data("1")]);
    sandbox.fails("release r --quick --locked", &["recipe.lock is stale for linux-cuda113"]);
    assert_has(
        &sandbox.ok("release r --dry-run"),
        &["apps/Demobeta/4.04/windows_x86_64__Demobeta_windows_cuda113"],
    );
    assert!(!sandbox.path("r/recipe.lock").exists() && !sandbox.path("dist").exists());
    sandbox.ok("lock r");

    data("2").publish(&sandbox.path("r/channel"));
    Package::new("noarch", "more", "1").publish(&sandbox.path("r/channel"));
    sandbox.edit("r/recipe.toml", "[env]", "[env.when.windows]\nconda = [\"more\"]\n[env]");
    sandbox.ok("release r --quick --locked --platform linux-cuda113");
    sandbox.fails("release r --quick --locked", &["stale for windows-cuda113"]);
    sandbox.ok("lock r");
    assert!(!sandbox.read("r/recipe.lock").contains("data-2"));
    sandbox.ok("lock r --upgrade");
    assert!(!sandbox.read("r/recipe.lock").contains("data-1"));
}

#[test]
fn downloads_retry_and_a_warm_cache_needs_no_server() {
    let sandbox = with_packages(LINUX, "\"data\"", vec![data("1")]);
    let tries = AtomicUsize::new(0);
    let server = serve(&sandbox.path("r"), move |path| {
        match path.ends_with("data-1-0.conda").then(|| tries.fetch_add(1, Ordering::SeqCst))? {
            0 => Some(Response::new(503, "")),
            1 => Some(Response { len: 5000, ..Response::new(200, "cut short") }),
            2 => Some(Response::new(200, "other bytes")),
            _ => None,
        }
    });
    sandbox.edit("r/recipe.toml", "./channel", &format!("{}channel", server.url()));
    sandbox.ok("release r --quick --out online");
    assert!(!sandbox.read("r/recipe.lock").contains("127.0.0.1"));
    drop(server);
    sandbox.ok("release r --quick --locked --out offline");
    assert_eq!(snapshot(&sandbox.path("online")), snapshot(&sandbox.path("offline")));
}

#[test]
fn a_file_that_differs_from_the_lock_is_refused() {
    let sandbox = with_packages(LINUX, "\"data\"", vec![data("1")]);
    sandbox.ok("lock r");
    flip_a_byte(&sandbox.path("r/channel/noarch/data-1-0.conda"));
    sandbox.fails(
        "release r --quick",
        &["noarch/data-1-0.conda", "not the file that the index lists"],
    );
    let server = serve(&sandbox.path("r"), |_| None);
    sandbox.edit("r/recipe.toml", "./channel", &format!("{}channel", server.url()));
    sandbox.fails("release r --quick", &["noarch/data-1-0.conda", "SHA-256", "the lock says"]);
}

#[test]
fn a_damaged_cache_never_reaches_a_release() {
    let sandbox = with_packages(LINUX, "\"data\"", vec![data("1")]);
    sandbox.ok("release r --quick --out before");
    for (path, _) in snapshot(&sandbox.path("cache")) {
        let path = sandbox.path("cache").join(path);
        if path.ends_with("data") {
            fs::write(&path, vec![b'x'; fs::read(&path).unwrap().len()]).unwrap();
        } else if path.ends_with("file")
            || path.extension().is_some_and(|extension| extension == "pack")
        {
            flip_a_byte(&path);
        }
    }
    sandbox.ok("release r --quick --out after");
    assert_eq!(snapshot(&sandbox.path("before")), snapshot(&sandbox.path("after")));
}

#[test]
fn a_lock_of_conda_packages_alone_fetches_none_but_python() {
    let sandbox = with_packages(LINUX, "\"data\"", vec![data("1")]);
    fs::remove_file(sandbox.path("r/channel/noarch/data-1-0.conda")).unwrap();
    sandbox.ok("lock r");
    assert_has(&sandbox.read("r/recipe.lock"), &["data-1-0.conda"]);
    sandbox.fails("release r --quick", &["data-1-0.conda"]);
}
