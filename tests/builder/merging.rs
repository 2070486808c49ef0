//! `matrix`, `merge`, `promote` and automatic numbers, with no project.

use serde_json::json;

use super::{LINUX, ready_folder};
use crate::support::{BOTH_SYSTEMS, assert_has, noise, snapshot};

#[test]
fn cells_built_apart_and_merged_equal_one_build() {
    let mut sandbox = ready_folder(BOTH_SYSTEMS);
    sandbox.add_tables("[workunit]\ninputs = [\"in\"]\n[resources]\ngpu_tiers = { small = \"2 GB\", large = \"8 GB\" }");
    sandbox.write("r/sample/in", "sample");
    sandbox.write("r/env/data", noise(1, 100_000));
    assert_eq!(sandbox.json("matrix r --locked")["include"], json!([]));
    sandbox.ok("release r --quick --unsigned --out whole");
    for cell in sandbox.json("matrix r --locked")["include"].as_array().unwrap() {
        let platform = cell["platform"].as_str().unwrap();
        sandbox.variables.push((
            "BOINCPACK_CACHE",
            sandbox.path(&format!("cache-{platform}")).display().to_string(),
        ));
        sandbox.ok(&format!(
            "release r --quick --unsigned --locked --platform {platform} --out {platform}"
        ));
    }
    sandbox.ok("merge windows-cuda113 linux-cuda113 --out merged");
    assert_eq!(snapshot(&sandbox.path("merged")), snapshot(&sandbox.path("whole")));

    sandbox.fails("merge whole linux-cuda113", &["two of the releases hold linux-cuda113"]);
    let rebuild = "release r --quick --unsigned --platform linux-cuda113 --out linux-cuda113";
    sandbox.ok(&format!("{rebuild} --version 4.05"));
    sandbox.fails("merge windows-cuda113 linux-cuda113", &["differ in their version", "4.05"]);
    sandbox.edit("r/recipe.toml", "platforms = [", "platforms = [\"linux-cuda102\", ");
    sandbox.ok("lock r");
    sandbox.ok(rebuild);
    sandbox.fails("merge windows-cuda113 linux-cuda113", &["differ in their lock"]);
    assert!(!sandbox.path("dist").exists());
}

#[test]
fn a_promoted_beta_equals_a_stable_build_and_downloads_nothing() {
    let sandbox = ready_folder(BOTH_SYSTEMS);
    sandbox.ok("release r --quick --out beta");
    sandbox.ok("release r --quick --channel stable --version 4.07 --out direct");
    std::fs::remove_dir_all(sandbox.path("data-home")).unwrap();
    sandbox.ok("promote beta --out stable --dry-run");
    assert!(!sandbox.path("stable").exists());
    sandbox.ok("promote beta --out stable --version 4.07");
    assert_eq!(snapshot(&sandbox.path("stable")), snapshot(&sandbox.path("direct")));
    assert_eq!(sandbox.json("diff beta stable")["cells"][0]["download_size"], 0);
    sandbox.fails("promote stable --out again", &["stable already"]);
}

#[test]
fn an_automatic_number_moves_only_with_the_content() {
    let sandbox = ready_folder(LINUX);
    assert_eq!(sandbox.run("release r --version auto").0, 2);
    sandbox.ok("release r --quick --version 4.99");
    let next =
        || sandbox.json("release r --quick --version auto --previous dist")["version"].clone();
    assert_eq!(next(), "4.99");
    sandbox.write("r/env/new", "");
    assert_eq!(next(), "5.00");
    assert_has(&sandbox.read("dist/announcement.txt"), &["if you have 4.99"]);
    sandbox.add_tables("[resources]\ngpu_ram = \"4 GiB\"");
    assert_eq!(next(), "5.01");
    sandbox.ok("verify dist");
}

#[test]
fn a_key_in_a_variable_signs_and_reaches_no_output_or_child() {
    let mut sandbox = ready_folder(LINUX);
    sandbox.edit("r/recipe.toml", crate::support::NO_TRIAL, "");
    sandbox.write("r/env/bin/tool", "#!/bin/sh\n[ -z \"$BOINCPACK_KEY\" ]\n");
    sandbox.ok("keygen");
    let key = sandbox.read("keys/code_sign_private");
    let secret = key.lines().nth(10).unwrap();
    sandbox.variables.push(("BOINCPACK_KEY", key.replace('\n', "\r\n")));
    sandbox.ok("release r --quick");
    sandbox.ok("verify dist --key keys/code_sign_public");
    sandbox.variables.push(("BOINCPACK_KEY", key[..1000].to_owned()));
    for line in ["sign dist".to_owned(), format!("sign dist --key {key}")] {
        let (status, output, errors) = sandbox.run(&line);
        assert!(
            status == 1 && errors.contains("BOINCPACK_KEY") && !(output + &errors).contains(secret)
        );
    }
}
