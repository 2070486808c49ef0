//! No signing key ships.

use std::process::Command;

use super::{LINUX, ready_folder};
use crate::support::{Sandbox, assert_has, output_of};

const RELEASE: &str = "release r --quick --no-checks --key keys/code_sign_private";

fn with_app_folder() -> Sandbox {
    let sandbox = ready_folder(LINUX);
    sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = [\"app\"]");
    sandbox.write("r/app/main.py", "");
    sandbox.ok("keygen");
    sandbox
}

#[test]
fn a_signing_key_stops_the_release_however_it_was_saved() {
    let sandbox = with_app_folder();
    sandbox.ok("keygen other");
    let key = sandbox.read("other/code_sign_private");
    let piped = |line: &str| {
        let mut shell = sandbox.command("sh");
        shell.args(["-c", &format!("{line} <other/code_sign_private")]).output().unwrap().stdout
    };
    let forms: [Vec<u8>; 18] = [
        format!("\u{feff}{}", key.replace('\n', "\r\n")).into(),
        key.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        key.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        key.to_uppercase().replace('\n', " ").into(),
        key.replace('\n', "").into(),
        format!("# face added\n# {}", key.replace('\n', "\n# ")).into(),
        serde_json::json!({ "key": key }).to_string().into(),
        [&vec![0; 5 << 20], key.as_bytes()].concat(),
        piped("base64"),
        piped("gzip"),
        piped("(gzip | base64)"),
        piped("(echo '# the key'; base64 | sed 's/^/  /')"),
        piped("(base64 | iconv -t UTF-16)"),
        serde_json::json!({ "key": String::from_utf8(piped("base64")).unwrap() })
            .to_string()
            .into(),
        piped("(base64 >k; tar -c k)"),
        piped("(gzip >k; python3 -m zipfile -c k.zip k; tar -cz k.zip)"),
        piped(
            "python3 -c 'import sys; sys.stdout.buffer.write(bytes.fromhex(sys.stdin.read()[4:-2]))'",
        ),
        piped(
            "python3 -c 'import sys, zipfile; z = zipfile.ZipFile(sys.stdout.buffer, \"w\", 8); z.writestr(\"k\", sys.stdin.read()); z.close()'",
        ),
    ];
    for form in forms {
        sandbox.write("r/app/notes", form);
        sandbox.fails(RELEASE, &["$APP/app/notes is a private signing key or holds one"]);
    }
    sandbox.write("r/app/notes", sandbox.read("other/code_sign_public"));
    sandbox.ok(RELEASE);

    sandbox.write("r/env/etc/key", &key);
    sandbox.fails(RELEASE, &["$ENV/etc/key is a private signing key or holds one"]);
    sandbox.write("r/env/etc/key", "");
    sandbox.edit("r/recipe.toml", "[env]", &format!("[env]\nvariables = {{ KEY = {key:?} }}"));
    sandbox.fails(RELEASE, &["recipe.toml is a private signing key or holds one"]);
}

#[test]
fn another_key_is_a_warning_among_the_apps_files_and_passes_in_a_package() {
    let sandbox = with_app_folder();
    let pem = output_of(Command::new("openssl").args(["genpkey", "-algorithm", "ed25519"]));
    sandbox.write("r/env/lib/test/server.pem", &pem);
    assert!(!sandbox.ok(RELEASE).contains("private-key"));
    sandbox.write("r/app/deploy.pem", &pem);
    assert_has(&sandbox.ok(RELEASE), &["warning [private-key] $APP/app/deploy.pem"]);
    assert_has(&sandbox.ok("release r --quick"), &["warning [private-key] $APP/app/deploy.pem"]);
}
