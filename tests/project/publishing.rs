//! What works without a database, here and over SSH.

use std::net::{TcpListener, TcpStream};

use super::{Server, build, recipe_and_project, sql, start_database, steps};
use crate::support::{Sandbox, assert_has, flip_a_byte, output_of, snapshot, wait_until};

#[test]
fn publishing_copies_what_is_missing_and_twice_is_once() {
    let sandbox = recipe_and_project();
    let theirs = "<plan_classes>\n<!-- keep me -->\n<plan_class><name>theirs</name></plan_class>\n";
    sandbox.write("p/plan_class_spec.xml", format!("{theirs}</plan_classes>\n"));
    sandbox.write("p/templates/Demobeta_out", "in use");
    build(&sandbox, "one", "");
    let before = snapshot(&sandbox.path("p"));
    assert_has(
        &sandbox.ok("publish dist --project p --dry-run"),
        &["Would publish", "volunteers download"],
    );
    assert_eq!(snapshot(&sandbox.path("p")), before);

    assert_has(
        &sandbox.ok("publish dist --project p"),
        &["beta=1", "  bin/update_versions", "templates/Demobeta_out_4.04"],
    );
    assert_eq!(snapshot(&sandbox.path("p/apps")), snapshot(&sandbox.path("dist/apps")));
    assert_eq!(sandbox.read("p/templates/Demobeta_out"), "in use");
    assert_has(&sandbox.read("p/plan_class_spec.xml"), &[theirs, "Demobeta_windows_cuda113"]);
    sandbox.ok("lint p/plan_class_spec.xml");
    sandbox.ok("verify p/boincpack/releases/Demobeta/4.04");
    let once = snapshot(&sandbox.path("p"));
    assert_eq!(steps(&sandbox.json("publish dist --project p")), [""; 0]);
    assert_eq!(snapshot(&sandbox.path("p")), once);

    build(&sandbox, "two", "--version auto --project p");
    let second = sandbox.json("publish dist --project p");
    let uploads = steps(&second).into_iter().filter(|step| *step == "upload").count();
    assert_eq!(
        (&second["version"], uploads),
        (&"4.05".into(), 3),
        "one pack, and each cell's index"
    );
    assert_eq!(sandbox.json("status --project p")["versions"][0]["state"], "superseded");
    sandbox.fails("retire --project p", &["cannot use the database"]);
}

#[test]
fn wrong_keys_bytes_and_numbers_are_refused_and_change_nothing() {
    let sandbox = recipe_and_project();
    sandbox.ok("keygen other");
    build(&sandbox, "one", "--version 4.10");
    sandbox.ok("publish dist --project p");
    let before = snapshot(&sandbox.path("p"));
    let refused = |parts: &[&str]| sandbox.fails("publish dist --project p", parts);
    for (flags, cause) in [
        ("", "development key"),
        (" --unsigned", "not signed"),
        (" --key other/code_sign_private", "another key"),
    ] {
        sandbox.ok(&format!("release r --quick --version 5.00{flags}"));
        refused(&[cause]);
    }
    for (flags, cause) in [
        ("--version 4.09", "has reached 4.10"),
        ("--version 4.10", "never reused"),
        ("--version 4.10 --channel stable", "Demobeta 4.10 exists with other content"),
    ] {
        build(&sandbox, "two", flags);
        refused(&[cause]);
    }
    build(&sandbox, "one", "--version 4.11");
    let pack = sandbox.largest_pack("dist", 0);
    flip_a_byte(&pack);
    refused(&["damaged"]);
    assert_eq!(snapshot(&sandbox.path("p")), before);
    flip_a_byte(&pack);
    flip_a_byte(&sandbox.path("p/download").join(pack.file_name().unwrap()));
    refused(&["other bytes than ours"]);
}

#[test]
fn files_that_a_project_has_are_signed_without_its_key() {
    let sandbox = recipe_and_project();
    build(&sandbox, "one", "");
    sandbox.ok("publish dist --project p");
    sandbox.add_tables("[resources]\nmin_compute_capability = \"6.0\"");
    let unsigned = "release r --quick --unsigned --version auto --project p";
    sandbox.ok(unsigned);
    sandbox.ok("sign dist --project p");
    assert_eq!(sandbox.json("publish dist --project p")["version"], "4.05");
    sandbox.write("r/env/new", "");
    sandbox.ok(unsigned);
    sandbox.fails("sign dist --project p", &["is new to the project", "--key"]);
}

/// Gives the server, and points boincpack's `ssh` at it alone.
pub fn start_sshd(sandbox: &mut Sandbox) -> Server {
    for key in ["host", "user"] {
        output_of(sandbox.command("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", key]));
    }
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let root = sandbox.root.display().to_string();
    let settings = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {root}/host\nAuthorizedKeysFile {root}/user.pub\n\
         StrictModes no\nPidFile none\nPasswordAuthentication no\nLogLevel ERROR\n"
    );
    // The default key exchange is slow enough to be most of this test's time.
    let path = std::env::var("PATH").unwrap();
    sandbox.write(
        "sshd_config",
        format!("{settings}KexAlgorithms curve25519-sha256\nSetEnv \"PATH={path}\"\n"),
    );
    sandbox.write("known_hosts", format!("[127.0.0.1]:{port} {}", sandbox.read("host.pub")));
    // Only root needs this folder, and only root can make it.
    let _ = std::fs::create_dir("/run/sshd");
    let server = Server(
        sandbox.command("/usr/sbin/sshd").args(["-D", "-f", "sshd_config"]).spawn().unwrap(),
    );
    wait_until("sshd listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let ssh = format!(
        "ssh -F none -p {port} -i {root}/user -o IdentitiesOnly=yes -o UserKnownHostsFile={root}/known_hosts -o BatchMode=yes"
    );
    sandbox.variables.push(("BOINCPACK_SSH", ssh));
    server
}

#[test]
fn a_project_over_ssh_takes_a_beta_and_promotes_it_from_its_own_copy() {
    let mut sandbox = recipe_and_project();
    let _servers = (start_database(&sandbox), start_sshd(&mut sandbox));
    let name = "it's$(x);é";
    std::os::unix::fs::symlink("p", sandbox.path(name)).unwrap();
    let project = format!("--project 127.0.0.1:{}", sandbox.path(name).display());
    build(&sandbox, "one", "");
    sandbox.ok(&format!("publish dist {project}"));
    sandbox.ok(&format!("promote --app Demo --out stable --allow untested {project}"));
    sandbox.ok("promote dist --out expected");
    assert_eq!(snapshot(&sandbox.path("stable")), snapshot(&sandbox.path("expected")));
    sandbox.ok(&format!("publish stable {project}"));
    sandbox.ok("verify p/boincpack/releases/Demo/4.04");
    assert_eq!(sql(&sandbox, "SELECT COUNT(*) FROM app_version"), "4");
    sandbox.fails(&format!("status {project}/gone"), &["cannot open the project"]);
}
