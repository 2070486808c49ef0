use std::os::unix::fs::PermissionsExt;

use super::{LINUX, ready_folder};
use crate::support::{assert_has, snapshot};

#[test]
fn keygen_never_overwrites() {
    let sandbox = ready_folder(LINUX);
    sandbox.ok("keygen");
    let before = snapshot(&sandbox.path("keys"));
    sandbox.fails("keygen", &["keys/code_sign_private exists"]);
    assert_eq!(snapshot(&sandbox.path("keys")), before);
    assert_eq!(
        sandbox.path("keys/code_sign_private").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    sandbox
        .fails("release r --key keys/code_sign_public", &["keys/code_sign_public", "public half"]);
}

#[test]
fn the_development_key_is_made_once_and_stays_out_of_the_output() {
    let sandbox = ready_folder(LINUX);
    assert_has(&sandbox.run("release r --quick --out first").2, &["development key"]);
    assert_eq!(sandbox.json("release r --quick --out second")["signed_with"], "development_key");
    let output = snapshot(&sandbox.path("first"));
    assert_eq!(output, snapshot(&sandbox.path("second")));
    let private =
        snapshot(&sandbox.path("data-home"))["boincpack/development-key/code_sign_private"];
    assert!(!output.values().any(|hash| *hash == private));
}

#[test]
fn signing_later_equals_signing_at_once_and_verify_checks_it() {
    let sandbox = ready_folder(LINUX);
    sandbox.ok("keygen");
    sandbox.ok("keygen other");
    sandbox.ok("release r --quick --key keys/code_sign_private --out direct");
    sandbox.ok("release r --quick --unsigned");
    sandbox.fails("verify dist", &["not signed"]);
    sandbox.ok("sign dist --key keys/code_sign_private");
    assert_eq!(snapshot(&sandbox.path("dist")), snapshot(&sandbox.path("direct")));
    sandbox.ok("verify dist --key keys/code_sign_public");
    sandbox
        .fails("verify dist --key other/code_sign_public", &[".sig is not this key's signature"]);

    let signature = sandbox.largest_pack("dist", 0).with_added_extension("sig");
    std::fs::write(&signature, std::fs::read_to_string(&signature).unwrap().replace('\n', "\r\n"))
        .unwrap();
    sandbox.fails("verify dist", &[signature.file_name().unwrap().to_str().unwrap()]);
    sandbox.write(&format!("{}_old/version.xml", sandbox.cell("direct", 0)), "");
    sandbox.fails("verify direct", &["_old is not part of the release"]);
    sandbox.write(&format!("{}/notes.txt", sandbox.cell("direct", 0)), "");
    sandbox.fails(
        "sign direct --key keys/code_sign_private",
        &["notes.txt is not part of the release"],
    );
}
