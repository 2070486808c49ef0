//! Sets of data on a host.

use super::*;
use crate::support::{assert_has, flip_a_byte, noise};

#[test]
fn a_set_is_installed_once_for_two_apps_repaired_and_removed_when_none_has_it() {
    let sandbox = Sandbox::new();
    sandbox.recipe(
        r#"["linux-cuda113"]"#,
        "from = \"env\"\nvariables = { OWN = \"${DATA}/my-set/a\" }",
        "work",
    );
    sandbox.add_tables("[data.my-set]\nfrom = \"../far away\"");
    sandbox.write("r/env/bin/work", "#!/bin/sh\neval \"$1\"\n");
    sandbox.write("far away/a", "right");
    sandbox.write("far away/deep/large", noise(1, 9 << 20));
    let release = |out: &str| {
        sandbox.ok(&format!("release r --quick --out {out}"));
        sandbox.path(out)
    };
    let mut machine = Machine::new(&release("one"), Os::Linux);
    let sets = |machine: &Machine| {
        Vec::from_iter(machine.installs().into_iter().filter(|name| name.starts_with("data-")))
    };
    let reads_right = |machine: &Machine, slot, variable: &str| {
        let original = sandbox.path("far away/deep/large");
        succeeds(&machine.shell_slot(
            slot,
            &format!(
                "grep right \"$OWN\" && cmp \"${variable}/deep/large\" '{}'",
                original.display()
            ),
        ))
    };
    reads_right(&machine, 0, "BOINCPACK_DATA_MY_SET");
    let first = sets(&machine);

    sandbox.write(
        "r/recipe.toml",
        sandbox.read("r/recipe.toml").replace("my-set", "other").replace("Demo", "Second"),
    );
    sandbox.write("r/env/more", "");
    let old = machine.upgrade(&release("two"));
    machine.delete_files_of(&old);
    assert!(!reads_right(&machine, 1, "BOINCPACK_DATA_OTHER").contains("data-"));
    assert_eq!((first.len(), &sets(&machine)), (1, &first));

    flip_a_byte(&machine.host.project_dir().join("boincpack").join(&first[0]).join("deep/large"));
    assert_has(&reads_right(&machine, 2, "BOINCPACK_DATA_OTHER"), &["deep/large"]);

    sandbox.write("far away/deep/large", [noise(2, 1000), noise(1, 9 << 20)].concat());
    let old = machine.upgrade(&release("three"));
    machine.delete_files_of(&old);
    assert_has(
        &reads_right(&machine, 3, "BOINCPACK_DATA_OTHER"),
        &[&format!("removed the unused install {}", first[0])],
    );
    assert_eq!(sets(&machine).len(), 1);
}
