//! Every host gives a task the same surroundings, and the task stays within its slot and its CPUs.

use super::*;
use crate::support::assert_has;
use crate::support::channel::Package;

on_both_systems!(
    two_hosts_give_the_same_variables_and_pools_fit_the_reserved_cpus,
    console_programs_speak_utf8_in_a_folder_with_an_accent
);

fn two_hosts_give_the_same_variables_and_pools_fit_the_reserved_cpus(os: Os) {
    let text = "def first():\n    import multiprocessing\n    \
                names = 'LANG LC_ALL LC_NUMERIC TZ USER USERNAME NVIDIA_TF32_OVERRIDE LD_LIBRARY_PATH PATH'\n    \
                append('seen', repr([os.environ.get(name, '').replace(os.getcwd(), '') for name in names.split()] + [hash('a')]))\n    \
                print('workers', multiprocessing.cpu_count(), 'at', time.strftime('%H:%M', time.localtime(0)))\n";
    let seen =
        [("de_DE.UTF-8", "CET-1", "/opt/a"), ("C", "EST5", "/opt/b")].map(|(locale, zone, own)| {
            let mut slot = Machine::warm_slot(os, text);
            let path = format!("{own}:{}", std::env::var("PATH").unwrap());
            let mut variables =
                vec![("LANG", locale), ("LC_NUMERIC", locale), ("TZ", zone), ("PATH", &path)];
            variables.extend(
                ["USER", "NVIDIA_TF32_OVERRIDE", "LD_LIBRARY_PATH"].map(|name| (name, own)),
            );
            slot.variables = variables
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect();
            slot.init_overrides = "<ncpus>5</ncpus>".into();
            assert_has(&succeeds(&slot), &["workers 5 at 00:00"]);
            slot.read("seen").unwrap()
        });
    assert_eq!(seen[0], seen[1]);
}

fn console_programs_speak_utf8_in_a_folder_with_an_accent(os: Os) {
    let sandbox = Sandbox::new();
    let data_dir = sandbox.path("données");
    let machine = Machine::at(sandbox, data_dir, &probe::RELEASE, os);
    let line = if os == Os::Linux { "pwd" } else { "cd" };
    let text = format!(
        "def first():\n    here = subprocess.check_output('{line}', shell=True, text=True)\n    \
         assert os.path.samefile(here.strip(), '.'), here\n"
    );
    succeeds(&machine.python_slot(0, &text));
}

#[test]
fn of_the_hosts_libraries_only_the_drivers_reach_a_task() {
    let machine = Machine::with_shell();
    for name in ["libcuda.so.1", "libnvidia-nvvm.so.4", "libcudart.so.12", "libcublas.so.12"] {
        machine.sandbox.write(&format!("toolkit/{name}"), name);
    }
    let mut slot = machine.shell_slot(0, "echo found $(cat $LD_LIBRARY_PATH/*) end");
    let toolkit = machine.sandbox.path("toolkit").display().to_string();
    slot.variables.push(("LD_LIBRARY_PATH".into(), toolkit));
    assert_has(&succeeds(&slot), &["found libcuda.so.1libnvidia-nvvm.so.4 end"]);
}

#[test]
fn the_accounts_mask_and_limits_do_not_reach_a_task() {
    let machine = Machine::with_shell();
    let seen = ["umask 077; ulimit -Sn 100; ulimit -Ss 1000", "umask 002"].map(|settings| {
        let slot = machine.shell_slot(0, "{ umask; ulimit -n; ulimit -s; } >seen");
        let before = ["sh", "-c", &format!("{settings}; exec \"$@\""), "-"];
        assert_eq!(machine.run_alone(&slot, &before), Some(0), "{}", slot.stderr());
        slot.read("seen").unwrap()
    });
    assert_eq!(seen[0], seen[1]);
}

#[test]
fn a_script_may_name_its_folders_with_no_quotes_wherever_they_are() {
    let sandbox = Sandbox::new();
    let script =
        "#!/bin/sh\nhelper=@/bin/helper\ncd $HOME && cd $TMPDIR && $helper $BOINCPACK_ENV\n";
    Package::new("linux-64", "own", "1")
        .relocated("bin/work", "text", script)
        .file("bin/helper", "#!/bin/sh\necho \"helped in $1.\"\n")
        .publish(&sandbox.path("r/channel"));
    sandbox.recipe(r#"["linux-cpu"]"#, "channels = [\"./channel\"]\nconda = [\"own\"]", "work");
    sandbox.ok("release r --quick");
    let offer = Offer::open(&sandbox.path("dist"), "linux-cpu").unwrap();
    for name in ["BOINC data", "it's (a) $dir*"] {
        let host = StandInHost::new(sandbox.path(name), None);
        host.download(&offer).unwrap();
        for number in 0..2 {
            let log = succeeds(&host.slot(number, &offer, &TrialWorkunit::default()).unwrap());
            let name = log.split_once("helped in ").unwrap().1.split_once(".\n").unwrap().0;
            assert!(!Path::new(name).is_symlink() && !log.contains("restoring"), "{log}");
        }
    }
}

#[test]
fn a_task_leaves_nothing_in_shared_memory_however_it_ends() {
    let text = "def first():\n    import multiprocessing, multiprocessing.shared_memory as shared\n    \
                block = shared.SharedMemory(create=True, size=1 << 20)\n    \
                lock = multiprocessing.get_context('spawn').Lock()\n    \
                append('new', f'{block.name} sem.{lock._semlock.name[1:]}'); os.rename('new', 'names')\n    \
                wait_for('never')\n";
    let endings: [fn(&mut RunningTask); 2] =
        [|task| assert!(task.request("quit")), RunningTask::kill];
    for end in endings {
        let slot = Machine::warm_slot(Os::Linux, text);
        let mut task = slot.start().unwrap();
        while_running(&slot, &mut task, "it has shared memory", |_| slot.read("names").is_some());
        let names = slot.read("names").unwrap();
        let left =
            || names.split(' ').filter(|name| Path::new("/dev/shm").join(name).exists()).count();
        let anothers = tempfile::NamedTempFile::new_in("/dev/shm").unwrap().into_temp_path();
        assert_eq!(left(), 2);
        end(&mut task);
        wait_until("both are gone", || left() == 0);
        assert!(anothers.exists());
    }
}
