//! OpenCL's classes and devices, a range of CPUs, and a recipe's own tags.

use std::path::PathBuf;
use std::sync::LazyLock;

use boincpack_model::Manifest;
use boincpack_pack::{Index, OpenClFloor};
use boincpack_target::Vendor;
use boincpack_trial::client::RealClient;
use boincpack_trial::opencl::{StandInCards, StandInDrivers};
use boincpack_trial::project::LoopbackProject;
use boincpack_trial::stand_in::{StandInHost, StandInSlot};
use boincpack_trial::{Offer, TrialWorkunit, is_installed};

use crate::builder::ready_folder;
use crate::support::{NO_TRIAL, Sandbox, assert_has, builder, output_of, wait_until, workspace};

const FLOOR: OpenClFloor = OpenClFloor { version: 102, double_precision: false };

/// Takes its device in each of the ways that scripts do, and knows nothing of BOINC.
const SCRIPT: &str = r#"import glob, sys, time
import numpy, pyopencl as cl
first = cl.get_platforms()[0].get_devices()
for context in cl.create_some_context(), cl.Context(first), cl.Context(dev_type=cl.device_type.GPU):
    assert context.devices == first and len(first) == 1 and isinstance(context, cl.Context)
class Own(cl.Context):
    name = "own"
assert Own(first).name == "own" and issubclass(type(context), cl.Context)
kind = "double" if "double" in sys.argv else "float"
program = cl.Program(context, f"__kernel void f(__global int *a) {{ {kind} x = 21; a[0] = 2 * x; }}").build()
queue, answer = cl.CommandQueue(context), numpy.zeros(1, "i4")
buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4)
program.f(queue, (1,), None, buffer)
cl.enqueue_copy(queue, answer, buffer)
print(answer[0], "on", first[0].name, file=sys.stderr)
open("out", "w").write(str(answer[0]))
if "together" in sys.argv:
    open("../../ran on " + first[0].name, "w")
    while len(glob.glob("../../ran on *")) < 3:
        time.sleep(0.1)
"#;

/// A recipe that `init` has begun, with the release that has passed its trials.
static PYOPENCL: LazyLock<(PathBuf, String)> = LazyLock::new(|| {
    let sandbox = Sandbox::lasting("pyopencl");
    sandbox.write(
        "given/environment.yml",
        "dependencies:\n  - python=3.12\n  - pocl\n  - pip:\n    - pyopencl[pocl]\n",
    );
    assert_has(&sandbox.ok("init given"), &["pocl is left out", "calls for the opencl platforms"]);
    let platforms = r#"["linux-opencl", "windows-opencl"]"#;
    assert_has(&sandbox.read("given/recipe.toml"), &[platforms, "\"pyopencl\""]);
    sandbox.recipe(
        platforms,
        "conda = [\"python=3.12\"]\npypi = [\"pyopencl\"]",
        "python\", \"$APP/main.py",
    );
    sandbox.edit("r/recipe.toml", NO_TRIAL, "");
    sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = [\"main.py\"]");
    sandbox.add_tables(
        "[workunit]\noutputs = [\"out\"]\nquorum = 2\n[resources]\ncpus = 0.2\ngpu_ram = \"2 GB\"",
    );
    sandbox.write("r/main.py", SCRIPT);
    let printed = sandbox.ok("release r --quick");
    (sandbox.path("dist"), printed)
});

fn cards(vendor: Vendor, count: u64) -> StandInCards {
    StandInCards { vendor, count, floor: FLOOR, ram_mib: 4096 }
}

#[test]
fn each_vendor_has_a_class_with_the_same_files_and_cuda_keeps_the_hosts_that_it_can_serve() {
    let sandbox = ready_folder(r#"["linux-cuda12", "linux-opencl"]"#);
    sandbox.edit("r/recipe.toml", "Demo", "Simulation");
    sandbox.add_tables("[resources]\ndouble_precision = true\n[class_tags]\nwhen.amd.ngpus = 0.5");
    sandbox.ok("release r --quick");
    let release = sandbox.manifest("dist");
    let cells = &release.cells[1..];
    let endings = cells
        .iter()
        .map(|cell| cell.plan_class.trim_start_matches("Simula_tionbeta_linux_opencl_"));
    assert_eq!(Vec::from_iter(endings), ["amd", "intel_gpu", "nvidia", "nvidia_oldcards"]);
    assert!(cells.iter().all(|cell| cell.files == cells[0].files
        && cell.needs.tags.is_empty() != cell.name().ends_with("amd")));
    for kind in boincpack_classes::hosts::kinds(&release) {
        assert!(kind.plan_classes.len() <= 1, "{kind:?}");
        assert!(
            !kind.example.fits(release.cells[0].runs_on())
                || kind.plan_classes == [release.cells[0].plan_class.clone()]
        );
    }
    assert_has(
        &sandbox.ok("hosts dist"),
        &["vendor", "Intel", "it needs double precision", "ngpus"],
    );
    assert_has(
        &sandbox.read("dist/announcement.txt"),
        &["Card: AMD, with a driver for OpenCL 1.2 or newer, and double"],
    );
    assert_has(&sandbox.read("dist/app_config.xml"), &["linux_opencl_intel_gpu"]);
    let old_card = Offer::for_card(&sandbox.path("dist"), "linux-opencl", "3.5".parse().ok());
    assert_eq!(old_card.unwrap().name(), "linux-opencl/nvidia");
    sandbox.ok("lint dist/plan_class_spec.xml dist/app_config.xml");

    sandbox.edit("r/recipe.toml", "[resources]", "[resources]\ngpu_vendors = [\"Intel\"]");
    sandbox.ok("release r --quick");
    assert_eq!(sandbox.manifest("dist").cells.len(), 2);
    sandbox.fails("try dist --gpu amd", &["no OpenCL cell for AMD"]);
    sandbox.write("r/env/lib/libpocl.so.2", "");
    sandbox.fails("release r --quick --no-checks", &["cpu-driver", "libpocl.so.2"]);
}

#[test]
fn a_recipes_tags_reach_its_classes_unless_the_scheduler_would_misread_them() {
    let sandbox = ready_folder(r#"["linux-cpu"]"#);
    let recipe = sandbox.read("r/recipe.toml");
    let with =
        |tags: &str| sandbox.write("r/recipe.toml", format!("{recipe}\n[class_tags]\n{tags}"));
    with(
        "cpu_feature = 'fma'\nwhen.cpu.cpu_feature = ['aes']\nwhen.linux.cpu_model_regex = '<A|B>'\nwhen.windows.user_id = 3",
    );
    sandbox.ok("release r --quick");
    let spec = sandbox.read("dist/plan_class_spec.xml");
    assert_has(&spec, &["<cpu_feature>fma<", "<cpu_feature>aes<", "<cpu_model_regex>&lt;A|B"]);
    assert!(!spec.contains("user_id"));
    for (tags, cause) in [
        ("min_core_client_verison = 7", "write <min_core_client_version>"),
        ("min_core_client_version = '7.20'", "no whole number"),
        ("cpu_model_regex = '(a'", "does not compile"),
        ("mem_usage_per_cpu_mb = 500", "would get arguments"),
        ("cpu_feature = 'AES'", "none lists the feature"),
        ("avg_ncpus = 2", "[resources] cpus"),
        ("'a><b' = 1", "letters, digits"),
        ("when.lunix.user_id = 1", "selects no platform"),
    ] {
        with(tags);
        sandbox.fails("release r --quick --no-checks", &[cause]);
    }
}

#[test]
fn a_range_of_cpus_is_one_class_whose_trial_sees_a_result_that_depends_on_the_threads() {
    needs_namespaces!();
    let sandbox = ready_folder(r#"["linux-cpu"]"#).sharing_cache();
    sandbox.write("r/env/bin/tool", "#!/bin/sh\necho $OMP_NUM_THREADS >out\n");
    sandbox.add_tables("[workunit]\noutputs = ['out']\nquorum = 2\n[resources]\ncpus = '2-16'");
    sandbox.ok("release r --quick");
    let spec = sandbox.read("dist/plan_class_spec.xml");
    assert_has(&spec, &["<min_ncpus>2<", "<max_threads>16<"]);
    assert!(!spec.contains("avg_ncpus"));
    sandbox.edit("r/recipe.toml", NO_TRIAL, "");
    sandbox.fails("check r", &["[validate]", "out"]);
    sandbox.edit("r/recipe.toml", "linux-cpu", "linux-opencl");
    sandbox.fails("check r", &["cpus is a range"]);
}

#[test]
fn an_unchanged_pyopencl_script_computes_on_a_stand_in_that_has_only_what_its_class_promises() {
    needs!(is_installed("boinc") && is_installed("wine"), "the BOINC client or Wine");
    needs_namespaces!();
    let (release, printed) = &*PYOPENCL;
    assert_eq!(printed.matches("a stand-in for an AMD card").count(), 2, "{printed}");
    let sandbox = Sandbox::new();
    let printed = sandbox.ok(&format!("try {} --gpu intel --keep kept", release.display()));
    for words in ["a stand-in for an Intel card", "42 on Stand-in for Intel", "vendor=Intel"] {
        assert_eq!(printed.matches(words).count(), 2, "{printed}");
    }
    let compiled = output_of(sandbox.command("find").args([
        "kept/linux-opencl-intel/host/data/projects",
        "-name",
        "f.so",
    ]));
    assert_has(&compiled, &["/pocl/"]);
    let line = format!("try {} --gpu nvidia --platform linux-opencl -- double", release.display());
    sandbox.fails(&line, &["set_double_precision_in_the_recipe"]);
}

#[test]
fn on_a_host_with_three_cards_of_two_vendors_each_task_runs_on_its_own() {
    needs!(is_installed("boinc") && is_installed("wine"), "the BOINC client or Wine");
    needs_namespaces!();
    let sandbox = Sandbox::new();
    let drivers = StandInDrivers::install(
        builder(),
        &sandbox.path("drivers"),
        &[cards(Vendor::Amd, 2), cards(Vendor::Intel, 1)],
    );
    let offers = ["amd", "amd", "intel"]
        .map(|vendor| Offer::open(&PYOPENCL.0, &format!("linux-opencl/{vendor}")).unwrap());
    let project = LoopbackProject::start(offers[0].public_key().unwrap()).unwrap();
    let workunit = TrialWorkunit { arguments: vec!["together".into()], ..TrialWorkunit::default() };
    let tasks = offers.each_ref().map(|offer| project.queue(offer, &workunit).unwrap());
    let client = RealClient::start_for_port(
        &sandbox.path("host"),
        project.port,
        None,
        &drivers.unwrap().variables,
    )
    .unwrap();
    wait_until("all three are reported", || {
        client.update().unwrap();
        std::thread::sleep(std::time::Duration::from_secs(1));
        let reports = &project.ledger().reports;
        reports.values().for_each(|report| assert_eq!(report.exit_status, 0, "{}", report.stderr));
        reports.len() == 3
    });
    let mut seen = tasks.map(|task| {
        let log = project.ledger().reports[&task].stderr.clone();
        log.lines()
            .find_map(|line| line.strip_prefix("42 on Stand-in for "))
            .expect(&log)
            .to_owned()
    });
    seen[..2].sort();
    assert_eq!(seen, ["AMD, card 0", "AMD, card 1", "Intel, card 0"]);
}

#[test]
fn a_task_waits_with_a_notice_if_its_driver_is_missing_or_hangs_or_its_card_lacks_something() {
    let sandbox = ready_folder(r#"["linux-opencl"]"#);
    sandbox.write("r/env/bin/tool", "#!/bin/sh\necho $BOINCPACK_GPU_TIER $HSA_X $BOINCPACK_OPENCL_PLATFORM $(cat $OCL_ICD_VENDORS*) >&2\n");
    sandbox.add_tables(
        "[resources]\ndouble_precision = true\ngpu_tiers = { small = '2 GiB', large = '8 GiB' }",
    );
    sandbox.ok("release r --quick");
    let offer = Offer::open(&sandbox.path("dist"), "linux-opencl/amd").unwrap();
    let host = StandInHost::new(sandbox.path("data"), None);
    host.download(&offer).unwrap();
    let slot_with = |number: usize, cards: &[StandInCards]| {
        let drivers =
            StandInDrivers::install(builder(), &sandbox.path(&number.to_string()), cards).unwrap();
        let mut slot = host.slot(number, &offer, &TrialWorkunit::default()).unwrap();
        slot.variables.extend(
            drivers.variables.into_iter().map(|(name, value)| (name, value.into_string().unwrap())),
        );
        slot.variables.push(("HSA_X".into(), "kept".into()));
        slot
    };
    let run = |slot: StandInSlot| {
        let mut task = slot.start().unwrap();
        wait_until("the launcher ends", || task.poll().unwrap().is_some());
        slot.read("boinc_temporary_exit").unwrap_or(slot.stderr())
    };
    let good = StandInCards {
        floor: OpenClFloor { double_precision: true, ..FLOOR },
        ..cards(Vendor::Amd, 1)
    };
    let alone = format!("small kept 0 {}\n", sandbox.path("0/stand-in-amd.so").display());
    assert_has(&run(slot_with(0, &[cards(Vendor::Intel, 2), good])), &[&alone]);
    assert_has(
        &run(slot_with(1, &[cards(Vendor::Intel, 1)])),
        &["does not show the AMD card", "\nnotice"],
    );
    assert_has(
        &run(slot_with(2, &[cards(Vendor::Amd, 1)])),
        &["no double precision", "type ATI", "\nnotice"],
    );
    assert_has(
        &run(slot_with(3, &[StandInCards { ram_mib: 1000, ..good }])),
        &["1000 MiB of memory"],
    );
    let hanging = slot_with(4, &[good]);
    output_of(
        sandbox.command("sh").args(["-c", "rm 4/stand-in-amd.so && mkfifo 4/stand-in-amd.so"]),
    );
    assert_has(&run(hanging), &["does not answer", "\nnotice"]);
}

#[test]
fn a_manifest_and_an_index_for_opencl_in_format_3_open() {
    let folder = workspace().join("tests/fixtures/format-3/opencl");
    let text = std::fs::read_to_string(folder.join("release.json")).unwrap();
    let classes = Manifest::parse("release.json", &text).unwrap().classes();
    let spec = std::fs::read_to_string(folder.join("plan_class_spec.xml")).unwrap();
    assert_eq!(boincpack_classes::plan_class_spec(&classes), spec);
    assert_eq!(Index::read(&folder.join("job.index")).unwrap().job.opencl, Some(FLOOR));
}
