//! The caches of run-time compilers, which outlive a task.

use super::*;
use crate::support::assert_has;

on_both_systems!(a_later_task_finds_only_the_caches_that_are_keyed_by_content);

fn a_later_task_finds_only_the_caches_that_are_keyed_by_content(os: Os) {
    let names = "names = 'CUDA_CACHE_PATH CUPY_CACHE_DIR NUMBA_CACHE_DIR OPENMM_CACHE_DIR TRITON_CACHE_DIR'\n\
                 kernels = [Path(os.environ[name], 'kernel') for name in names.split()]\n";
    let write = "for kernel in kernels:\n    kernel.parent.mkdir(exist_ok=True)\n    kernel.write_text(kernel.parent.name)";
    let read = "print(*(kernel.read_text() for kernel in kernels if kernel.exists()), os.environ['CUDA_CACHE_MAXSIZE'])";
    let machine = Machine::new(&probe::RELEASE, os);
    succeeds(&machine.python_slot(0, &format!("{names}{write}")));
    assert_has(
        &succeeds(&machine.python_slot(0, &format!("{names}{read}"))),
        &["driver openmm 1073741824"],
    );
}

#[test]
fn a_cache_that_is_too_large_is_emptied_but_never_under_a_running_task() {
    let machine = Machine::with_shell();
    let grow = "truncate -s 300M $OPENMM_CACHE_DIR/big";
    let wait = "until [ -e go ]; do sleep 0.1; done";
    let first = machine
        .shell_slot(0, &format!("{grow}; touch grown; {wait}; test -e $OPENMM_CACHE_DIR/big"));
    let mut running = first.start().unwrap();
    wait_until("the cache has grown", || first.folder.join("grown").exists());
    let show = "echo $OPENMM_CACHE_DIR has $(ls $OPENMM_CACHE_DIR | wc -l)";
    assert_has(
        &succeeds(&machine.shell_slot(1, show)),
        &["slots/1/boincpack-work/compiled/openmm has 0"],
    );
    touch(&first, "go");
    assert_finishes(&first, &mut running);
    let shared = machine.state().join("compiled/openmm");
    assert_has(&succeeds(&machine.shell_slot(1, show)), &[&format!("{} has 0", shared.display())]);
}

#[test]
fn caches_go_after_two_failures_in_a_row_and_with_their_install() {
    let machine = Machine::with_shell();
    let kernel = machine.state().join("compiled/openmm/kernel");
    let compile = "touch $OPENMM_CACHE_DIR/kernel";
    fails(&machine.shell_slot(0, &format!("{compile}; false")));
    assert!(kernel.exists());
    fails(&machine.shell_slot(0, "false"));
    assert!(!kernel.exists());

    succeeds(&machine.shell_slot(0, compile));
    struct Quiet;
    impl boincpack_launcher::install::InstallHost for Quiet {}
    assert!(kernel.exists() && InstallStore::new(&machine.host.project_dir()).sweep(&[], &Quiet));
    assert!(!machine.state().exists() && machine.installs().is_empty());
}
