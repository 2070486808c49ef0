//! What a task finds around it, wherever the data directory is.

use boincpack_boinc::slot::link_to;
use boincpack_pack::Root;

use super::*;
use crate::support::channel::publish_wheel;
use crate::support::{assert_has, snapshot};

on_both_systems!(
    the_host_stays_out_and_the_recipe_gets_in,
    tasks_run_from_awkward_places_and_write_nothing_into_the_install,
    linked_inputs_and_outputs_become_plain_files
);

fn the_host_stays_out_and_the_recipe_gets_in(os: Os) {
    let mut slot = Machine::warm_slot(os, include_str!("../fixtures/clean_environment.py"));
    let poisoned = "PYTHONPATH PYTHONHOME PYTHONUSERBASE PYTHONSTARTUP CONDA_PREFIX CONDA_DEFAULT_ENV PIP_TARGET XDG_CACHE_HOME OMP_NUM_THREADS";
    slot.variables =
        poisoned.split(' ').map(|name| (name.to_owned(), "/poison".to_owned())).collect();
    slot.variables.push(("CUDA_VISIBLE_DEVICES".into(), "4,6".into()));
    slot.init_overrides = "<ncpus>3.000000</ncpus><gpu_device_num>1</gpu_device_num>".into();
    slot.arguments = vec!["--rate".into(), "two words".into()];
    assert_has(&succeeds(&slot), &["the environment is clean"]);
}

#[test]
fn packages_activation_variables_reach_the_task() {
    let sandbox = Sandbox::new();
    sandbox.recipe(r#"["linux-cuda113"]"#, "from = \"env\"", "show");
    sandbox.write("r/env/bin/show", "#!/bin/sh\necho \"$FROM_JSON $(cat \"$DATA\")\"\n");
    sandbox.write("r/env/share/data", "found");
    sandbox.write("r/env/etc/conda/activate.d/a.sh", "export DATA=\"$CONDA_PREFIX/share/data\"\n");
    sandbox.write("r/env/etc/conda/env_vars.d/a.json", r#"{"FROM_JSON": "json"}"#);
    sandbox.ok("release r --quick");
    assert_has(&succeeds(&Machine::new(&sandbox.path("dist"), Os::Linux).slot(0)), &["json found"]);
}

fn tasks_run_from_awkward_places_and_write_nothing_into_the_install(os: Os) {
    for name in ["Données & 中文 it's".to_owned(), "long".repeat(50)] {
        let sandbox = Sandbox::new();
        // Python 3.9 for Windows cannot start from a long path, and Wine hides the short one.
        let room = if os == Os::Linux { 200 } else { 165 } - sandbox.root.as_os_str().len() - 1;
        let data_dir = sandbox.path(&name.chars().take(room).collect::<String>());
        let machine = Machine::at(sandbox, data_dir, &probe::WITH_PIP, os);
        succeeds(&machine.python_slot(0, ""));
        let before = snapshot(&machine.root());
        let slot = machine.python_slot(1, include_str!("../fixtures/awkward_places.py"));
        publish_wheel(&slot.folder, "own", "1.0", "py3-none-any", "", &[("own_module.py", "")]);
        assert_has(&succeeds(&slot), &["commands, workers and pip all ran"]);
        assert_eq!(snapshot(&machine.root()), before);
    }
}

/// Wine cannot start a program from such a path, so the task itself is not judged.
#[test]
fn the_windows_launcher_installs_past_260_characters_and_leaves_no_such_path() {
    let sandbox = Sandbox::new();
    let data_dir = sandbox.path(&"x".repeat(198 - sandbox.root.as_os_str().len()));
    let machine = Machine::at(sandbox, data_dir, &CHECKED[0], Os::Windows);
    let longest = boincpack_trial::wine::Wine::path(&machine.root().join("share/p11/f119"));
    assert!(longest.len() > 260);
    let mut slot = machine.slot(0);
    slot.arguments = vec![boincpack_pack::Job::INSTALL_FLAG.into()];
    assert_eq!(exit_of(&mut slot.start().unwrap()), 0);
    let version = &machine.offer.version;
    let plain = machine.sandbox.path("plain");
    version.unpack(&version.index.trees[&Root::Env], &plain, builder().reporter).unwrap();
    assert_eq!(snapshot(&machine.root()), snapshot(&plain));

    // A project reset could not remove such paths, so they go whenever no task needs them.
    let fits =
        |path: &String| boincpack_trial::wine::Wine::path(&machine.root().join(path)).len() < 258;
    let mut short = snapshot(&plain);
    short.retain(|path, _| fits(path));
    assert!(!short.is_empty());
    slot.arguments.clear();
    exit_of(&mut slot.start().unwrap());
    assert_eq!(snapshot(&machine.root()), short);
    let mut next = machine.slot(1);
    next.arguments = vec![boincpack_pack::Job::INSTALL_FLAG.into()];
    assert_eq!(exit_of(&mut next.start().unwrap()), 0);
    assert_eq!(snapshot(&machine.root()), snapshot(&plain));
    assert!(!machine.state().join("repairs").exists(), "that was no damage");
}

fn linked_inputs_and_outputs_become_plain_files(os: Os) {
    let slot = Machine::warm_slot(os, "");
    let project = slot.folder.join("../../projects/stand-in");
    let text = "def first():\n    append('run.py', '# changed')\n    assert not os.path.exists('result')\n    print('a plain input')\n";
    fs::write(project.join("linked_input"), text).unwrap();
    for (name, target) in [("run.py", "linked_input"), ("result", "linked_output")] {
        fs::write(
            slot.folder.join(name),
            link_to(&Path::new("../../projects/stand-in").join(target)),
        )
        .unwrap();
    }
    assert_has(&succeeds(&slot), &["a plain input"]);
    assert_eq!(fs::read_to_string(project.join("linked_input")).unwrap(), text);
    assert_eq!(fs::read_to_string(project.join("linked_output")).unwrap(), "done");
}

/// A heap this large meets Wine's fixed page in one start of 25, wherever addresses are random.
#[test]
fn no_start_under_wine_is_left_to_chance() {
    if !Command::new("setarch").args(["-R", "true"]).status().is_ok_and(|status| status.success()) {
        skip!("this machine does not let a process fix its addresses");
    }
    for _ in 0..100 {
        let mut wine = WINE.command();
        output_of(wine.arg("hostname").env("MALLOC_TOP_PAD_", "40000000"));
    }
}

#[test]
fn the_temporary_folder_leaves_room_for_a_deep_socket() {
    let sandbox = Sandbox::new();
    sandbox.recipe(r#"["linux-cuda113"]"#, "from = \"env\"", "show");
    sandbox
        .write("r/env/bin/show", "#!/bin/sh\necho >\"$TMPDIR/mark\" && test ${#TMPDIR} -le 39\n");
    sandbox.ok("release r --quick");
    let release = sandbox.path("dist");
    let data_dir = sandbox.path("d");
    let machine = Machine::at(sandbox, data_dir, &release, Os::Linux);
    let slot = machine.slot(0);
    succeeds(&slot);
    assert!(slot.read("boincpack-work/tmp/mark").is_some());
}
