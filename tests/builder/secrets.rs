//! No key, password or token ships.

use super::{LINUX, ready_folder, with_packages};
use crate::support::channel::Package;
use crate::support::{Sandbox, output_of};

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

/// The files that a failed release names for this kind of finding.
fn refused(sandbox: &Sandbox, kind: &str) -> Vec<String> {
    let (status, output, errors) = sandbox.run("release r --quick --no-checks --unsigned");
    assert!(status == 1 && !sandbox.path("dist").exists(), "{output}{errors}");
    let start = format!("error [{kind}] ");
    let findings = output.lines().filter_map(|line| line.strip_prefix(&start)?.split_once(": "));
    findings.map(|(file, _)| file.to_owned()).collect()
}

fn pem_key(sandbox: &Sandbox) -> String {
    output_of(sandbox.command("openssl").args(["genpkey", "-algorithm", "ed25519"]))
}

#[test]
fn each_kind_of_private_key_stops_the_release_and_its_public_half_does_not() {
    let sandbox = with_app_folder();
    let script = "cd r/app; mkdir private public
        openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -keyout private/rsa -out public/cert
        openssl ecparam -genkey -name prime256v1 -out private/ec
        openssl ec -in private/ec -outform DER -out private/ec.der
        openssl rsa -in private/rsa -traditional -outform DER -out private/rsa.der
        openssl rsa -in private/rsa -traditional -aes128 -passout pass:abcd -out private/locked
        openssl pkcs8 -topk8 -in private/rsa -nocrypt -outform DER -out private/pkcs8.der
        openssl pkcs8 -topk8 -in private/rsa -passout pass:abcd -outform DER -out private/locked.der
        openssl pkcs12 -export -inkey private/rsa -in public/cert -passout pass:a -out private/p12
        ssh-keygen -q -t ed25519 -N '' -f private/ssh; mv private/ssh.pub public
        iconv -t UTF-16 private/ssh >private/wide; base64 private/ssh >private/base64
        tar -czf private/tgz private/ssh
        openssl pkcs12 -export -nokeys -in public/cert -passout pass:a -out public/p12
        openssl x509 -in public/cert -outform DER -out public/cert.der
        openssl req -new -key private/rsa -subj /CN=a -outform DER -out public/request.der
        openssl pkey -in private/rsa -pubout -outform DER -out public/rsa.der
        ls -d private/*";
    let private = output_of(sandbox.command("sh").args(["-ec", script]).env("LC_ALL", "C"));
    let expected = Vec::from_iter(private.lines().map(|name| format!("$APP/app/{name}")));
    assert_eq!((refused(&sandbox, "private-key"), expected.len()), (expected, 12));
}

#[test]
fn secrets_are_found_in_the_app_its_samples_its_variables_and_an_adopted_environment() {
    let sandbox = with_app_folder();
    sandbox.add_tables("[workunit]\ninputs = [\"kaggle.json\"]");
    sandbox.edit("r/recipe.toml", "[env]", "[env]\nvariables = { WANDB_API_KEY = \"made-up\" }");
    sandbox.write("r/sample/kaggle.json", r#"{"username": "me", "key": "made-up"}"#);
    sandbox.write("r/env/pip.conf", "[global]\nindex-url = https://me:made-up@h.example/simple\n");
    sandbox.write("r/env/.condarc", "channels: [conda-forge]\n");
    sandbox.write("r/app/.env", "OMP_NUM_THREADS=1\n");
    let wide = "\u{feff}machine h.example\r\npassword made-up\r\n".encode_utf16();
    sandbox.write("r/app/_netrc", Vec::from_iter(wide.flat_map(u16::to_le_bytes)));
    sandbox.write(".pgpass", "h:5432:db:me:made-up\n");
    output_of(sandbox.command("tar").args(["-czf", "r/app/home.tgz", ".pgpass"]));
    let files = [
        "$APP/app/_netrc",
        "$APP/app/home.tgz",
        "$ENV/pip.conf",
        "recipe.toml",
        "sample/kaggle.json",
    ];
    assert_eq!(refused(&sandbox, "credentials"), files);
    assert!(!sandbox.run("release r --quick").1.contains("made-up@"));

    let waivers = files.map(|file| format!("\"credentials:{file}\" = \"public\"\n")).concat();
    sandbox.edit("r/recipe.toml", "[check.waive]\n", &format!("[check.waive]\n{waivers}"));
    assert_eq!(sandbox.json(RELEASE)["format"], 3);
    sandbox.ok("verify dist");
}

#[test]
fn an_adopted_packages_keys_pass_and_the_users_own_beside_them_do_not() {
    let sandbox = with_app_folder();
    let site = "lib/python3.9/site-packages";
    sandbox.edit("r/recipe.toml", "[env]", "[env]\nbytecode = false");
    sandbox.write("r/env/lib/python3.9/os.py", "");
    let record = r#"{"name": "proxy", "version": "1", "files": ["ssl/demo.key"]}"#;
    sandbox.write("r/env/conda-meta/proxy-1-0.json", record);
    sandbox.write(&format!("r/env/{site}/web-1.dist-info/RECORD"), "web/demo.key,,\n");
    let own = "lab/deploy.key,,\nlab-1.dist-info/direct_url.json,,\n";
    sandbox.write(&format!("r/env/{site}/lab-1.dist-info/RECORD"), own);
    sandbox.write(&format!("r/env/{site}/lab-1.dist-info/direct_url.json"), "{}");
    let theirs =
        ["ssl/demo.key", &format!("{site}/web/demo.key"), "lib/python3.9/test/keycert.pem"];
    let ours =
        ["etc/server.key", &format!("{site}/lab/deploy.key"), &format!("{site}/web/mine.key")];
    for path in theirs.iter().chain(&ours) {
        sandbox.write(&format!("r/env/{path}"), pem_key(&sandbox));
    }
    assert_eq!(refused(&sandbox, "private-key"), ours.map(|path| format!("$ENV/{path}")));
    sandbox.edit("r/recipe.toml", "[env]", &format!("[env]\nexclude = {ours:?}"));
    assert_eq!(sandbox.json(RELEASE)["format"], 3);
}

#[test]
fn a_locked_packages_keys_pass() {
    let key = pem_key(&Sandbox::new());
    let package = Package::new("linux-64", "web", "1")
        .file("ssl/demo.key", key.as_str())
        .file("lib/web/tests/id_rsa", key.as_str())
        .file("lib/web/tests/.netrc", "machine h.example password made-up");
    let sandbox = with_packages(LINUX, "\"web\"", vec![package]);
    let findings = sandbox.json("release r --quick --no-checks")["cells"][0]["checks"].clone();
    assert_eq!(findings["findings"], serde_json::json!([]));
}
