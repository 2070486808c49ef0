//! The bill of materials, the report and the announcement.

use super::{LINUX, ready_folder};
use crate::real_packages::XGBOOST;
use crate::support::{Sandbox, assert_has, output_of, workspace};

#[test]
fn the_bill_of_materials_is_valid_cyclonedx_and_licences_ship() {
    let sandbox = Sandbox::new();
    let python = workspace().join("target/linters/bin/python");
    needs!(python.exists(), "the validator");
    let validate = "import sys\nfrom cyclonedx.schema import SchemaVersion\n\
        from cyclonedx.validation.json import JsonStrictValidator\n\
        print(JsonStrictValidator(SchemaVersion.V1_5).validate_str(sys.argv[1]))";
    let bill = std::fs::read_to_string(XGBOOST.join("sbom.cdx.json")).unwrap();
    let verdict = |bill: &str| output_of(sandbox.command(&python).args(["-c", validate, bill]));
    assert_eq!(verdict(&bill), "None\n");
    assert_ne!(verdict(&bill.replace("SHA-256", "SHA256")), "None\n");
    assert_has(&bill, &["pkg:pypi/xgboost@1.6.2?", "pkg:conda/python@3.9", "\"Python-2.0\""]);
    let paths =
        boincpack_trial::Offer::open(&XGBOOST, "windows-cuda113").unwrap().version.paths().unwrap();
    assert!(paths.iter().any(|path| path.inside.starts_with("share/licenses/python/")));
}

#[test]
fn text_from_a_recipe_stays_text_and_volunteers_learn_what_they_need() {
    let sandbox = ready_folder(LINUX);
    sandbox.edit("r/recipe.toml", "made-up programs", "<script>a && b</script>");
    sandbox.add_tables("[resources]\ngpu_ram = \"4 GiB\"");
    sandbox.ok("release r --quick");
    let report = sandbox.read("dist/report.html");
    assert_has(&report, &["&lt;script&gt;a &amp;&amp; b", "had no trial run", "bin/create_work"]);
    assert!(!report.contains("<script>a") && !report.contains("://"));
    assert_has(
        &sandbox.read("dist/announcement.txt"),
        &["Download: ", "Disk: ", "Driver: 465.19", "GPU memory: 4096 MiB"],
    );
}
