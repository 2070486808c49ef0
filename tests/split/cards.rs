//! Which version a card gets, and what the launcher does on another.

use boincpack_binaries::sample::{fat_binary, library_of};
use boincpack_boinc::slot::TEMPORARY_EXIT_FILE;
use boincpack_pack::Root;
use boincpack_support::files::sum_over_files;
use boincpack_tools::Tool;
use boincpack_trial::stand_in::StandInHost;
use boincpack_trial::{Offer, TrialWorkunit};

use super::split_recipe;
use crate::support::{BOTH_SYSTEMS, WINE, assert_has, builder, output_of, wait_until};

#[test]
fn the_real_client_runs_each_cards_class_and_another_card_gets_a_notice() {
    if std::path::Path::new("/dev/nvidiactl").exists() {
        skip!("this machine's own card would be used");
    }
    let sandbox = split_recipe(r#"["linux-cuda102", "linux-cuda113"]"#);
    sandbox.ok("release r --quick");
    for (card, cell) in [
        ("3.5", "113/sm35"),
        ("6.1", "113/sm61"),
        ("7.5", "113/sm75"),
        ("8.6", "113/sm86"),
        ("12.0", "113/sm90"),
    ] {
        let ran = sandbox.json(&format!("try dist --timeout 5min --card {card}"));
        let [outcome] = &ran["cells"].as_array().unwrap()[..] else { panic!("{ran}") };
        assert_eq!(outcome["platform"], format!("linux-cuda{cell}"));
        assert_has(
            outcome["stderr"].as_str().unwrap(),
            &[&format!("GPU 0 has compute capability {card}"), "hello"],
        );
    }
    sandbox.fails("try dist --card 2.0", &["no class"]);
    sandbox.fails(
        "try dist --timeout 5min --platform linux-cuda113/sm86 --card 6.1",
        &[
            "postponed",
            "capability 6.1, and this version is for 8.6 to 8.9",
            "exclude_gpu for device_num 0 and app Demobeta",
        ],
    );
}

#[test]
fn a_card_is_refused_where_no_platform_would_use_it() {
    let sandbox = crate::builder::ready_folder(r#"["linux-cpu"]"#);
    sandbox.ok("release r --quick");
    sandbox.fails("try dist --card 8.6", &["--card would change nothing", "linux-cpu"]);
}

#[test]
fn a_wrong_card_waits_ever_longer_and_a_silent_driver_stops_nothing() {
    let sandbox = split_recipe(BOTH_SYSTEMS);
    let mingw = boincpack_tools::install(builder(), Tool::WindowsCompiler)
        .unwrap()
        .program("x86_64-w64-mingw32-gcc");
    sandbox.write("tool.c", "int main(void) { return 0; }");
    output_of(sandbox.command(&mingw).args(["tool.c", "-o", "r/env/tool.exe"]));
    sandbox.ok("release r --quick");
    let stub = include_str!("../../crates/trial/src/stub_driver.c");
    for (platform, compiler, driver) in
        [("linux", "cc".as_ref(), "libcuda.so.1"), ("windows", mingw.as_path(), "nvcuda.dll")]
    {
        let offer =
            Offer::open(&sandbox.path("dist"), &format!("{platform}-cuda113/sm86")).unwrap();
        let host =
            StandInHost::new(sandbox.path(platform), (platform == "windows").then(|| WINE.clone()));
        host.download(&offer).unwrap();
        let mut slot = host.slot(0, &offer, &TrialWorkunit::default()).unwrap();
        slot.variables.push(("LD_LIBRARY_PATH".into(), ".".into()));
        let run = |start: &str| {
            sandbox.write(
                "driver.c",
                stub.replace(
                    "int cuInit(unsigned flags) {",
                    &format!("#include <unistd.h>\nint cuInit(unsigned flags) {{ {start};"),
                ),
            );
            let flags = [
                "driver.c",
                "-shared",
                "-fPIC",
                "-DMAJOR=6",
                "-DMINOR=1",
                "-DCUDA_VERSION=0",
                "-DMEMORY_MIB=0",
                "-o",
            ];
            output_of(sandbox.command(compiler).args(flags).arg(slot.folder.join(driver)));
            let mut task = slot.start().unwrap();
            wait_until("the launcher ends", || task.poll().unwrap().is_some());
            assert_eq!(task.poll().unwrap(), Some(0), "{}", slot.stderr());
            slot.read(TEMPORARY_EXIT_FILE)
        };
        for seconds in ["600\nGPU 0 has compute capability 6.1", "1200\n"] {
            let notice = run("").unwrap_or_else(|| panic!("{}", slot.stderr()));
            assert!(
                notice.starts_with(seconds) && notice.ends_with("\nnotice\n") && notice.len() < 255,
                "{notice}"
            );
        }
        assert!(!host.project_dir().join("boincpack").exists());
        for start in ["return 100", if platform == "linux" { "sleep(900)" } else { "_exit(3)" }] {
            assert_eq!(run(start), None);
        }
        assert_eq!(slot.stderr().matches("the driver did not say").count(), 2);
    }
}

#[test]
fn the_tier_and_the_least_memory_go_by_the_assigned_card() {
    let mingw = boincpack_tools::install(builder(), Tool::WindowsCompiler)
        .unwrap()
        .program("x86_64-w64-mingw32-gcc");
    let sandbox = crate::builder::ready_folder(BOTH_SYSTEMS);
    let show = r#"#include <stdio.h>
        #include <stdlib.h>
        int main(void) { printf("in tier %s\n", getenv("BOINCPACK_GPU_TIER") ?: "none"); }"#;
    sandbox.write("tool.c", show);
    sandbox.write("driver.c", include_str!("../../crates/trial/src/stub_driver.c"));
    let systems = [
        ("linux", "cc".as_ref(), "libcuda.so.1", "r/env/bin/tool"),
        ("windows", mingw.as_path(), "nvcuda.dll", "r/env/tool.exe"),
    ];
    for (_, compiler, _, program) in systems {
        output_of(sandbox.command(compiler).args(["tool.c", "-o", program]));
    }
    sandbox.add_tables("[resources]\ngpu_ram = '8 GiB'");
    sandbox.ok("release r --quick --out least");
    sandbox.edit("r/recipe.toml", "gpu_ram = '8 GiB'", "gpu_tiers = { s = '4 GiB', l = '8 GiB' }");
    sandbox.ok("release r --quick --out tiers");
    for (system, compiler, driver, _) in systems {
        let wine = (system == "windows").then(|| WINE.clone());
        let host = StandInHost::new(sandbox.path(system), wine);
        // The client always tells of a best card that has 8 GiB.
        for (release, mebibytes, said) in [
            ("least", 8000, "in tier none"),
            (
                "least",
                6000,
                "postponed for 600 s: GPU 0 has 6000 MiB of memory, and this task needs 7424",
            ),
            ("tiers", 8000, "in tier l"),
            ("tiers", 6000, "in tier s"),
            ("tiers", 3000, "postponed for 600 s: GPU 0 has 3000 MiB"),
        ] {
            let offer = Offer::open(&sandbox.path(release), &format!("{system}-cuda113")).unwrap();
            host.download(&offer).unwrap();
            let mut slot = host.slot(0, &offer, &TrialWorkunit::default()).unwrap();
            slot.variables.push(("LD_LIBRARY_PATH".into(), ".".into()));
            let flags = format!(
                "driver.c -shared -fPIC -DMAJOR=8 -DMINOR=6 -DCUDA_VERSION=0 -DMEMORY_MIB={mebibytes} -o"
            );
            output_of(
                sandbox.command(compiler).args(flags.split(' ')).arg(slot.folder.join(driver)),
            );
            let mut task = slot.start().unwrap();
            wait_until("the launcher ends", || task.poll().unwrap().is_some());
            assert_has(&slot.stderr(), &[said]);
        }
    }
}

#[test]
fn a_split_library_is_opened_about_once_a_frame() {
    needs!(boincpack_trial::is_installed("strace"), "strace");
    if !crate::support::can_trace() {
        skip!("this machine lets no process trace another");
    }
    let sandbox = split_recipe(r#"["linux-cuda113"]"#);
    let containers = fat_binary(&["sm_35", "sm_75", "compute_80"], 8_000).repeat(300);
    sandbox.write("r/env/gpu.dat", library_of(&containers));
    sandbox.ok("release r --quick");
    let version = Offer::open(&sandbox.path("dist"), "linux-cuda113/sm75").unwrap().version;
    let contents = version.contents(&version.index.trees[&Root::Env]).unwrap();
    let library = contents.entries().find(|entry| entry.path.as_str() == "gpu.dat").unwrap();
    assert!(library.file().unwrap().extents.len() > 300);
    let trace =
        ["-f", "-o", "trace", "-e", "trace=open,openat", crate::support::BOINCPACK, "unpack"];
    output_of(sandbox.command("strace").args(trace).arg(&version.folder).args(["--to", "e"]));
    let opens = sandbox.read("trace").matches("gpu.dat\", O_WRONLY").count();
    assert!((1..=contents.frames().count() + 1).contains(&opens), "{opens}");
}

#[test]
fn the_linux_probe_asks_for_no_glibc_version() {
    let sandbox = split_recipe(r#"["linux-cuda113"]"#);
    sandbox.ok("release r --quick");
    let offer = Offer::open(&sandbox.path("dist"), "linux-cuda113").unwrap();
    let host = StandInHost::new(sandbox.path("host"), None);
    host.download(&offer).unwrap();
    let slot = host.slot(0, &offer, &TrialWorkunit::default()).unwrap();
    let mut task = slot.start().unwrap();
    wait_until("the launcher ends", || task.poll().unwrap().is_some());
    let probe = std::fs::File::open(slot.folder.join("boincpack-work/card-probe")).unwrap();
    let linking = boincpack_binaries::Binary::read(probe).unwrap().unwrap().linking.unwrap();
    assert_eq!((linking.needed, linking.glibc), (vec!["libdl.so.2".to_owned()], None));
}

#[test]
fn holes_need_no_room_and_the_release_foresees_the_blocks_that_an_install_takes() {
    let sandbox = split_recipe(r#"["linux-cuda113"]"#);
    let code = fat_binary(&["sm_35", "sm_50", "sm_60", "sm_75", "compute_80"], 8_000_000);
    sandbox.write("r/env/gpu.dat", library_of(&code));
    sandbox.ok("release r --quick");
    let offer = Offer::open(&sandbox.path("dist"), "linux-cuda113/sm75").unwrap();
    let host = StandInHost::new(sandbox.path("host"), None);
    host.download(&offer).unwrap();
    let run_within = |mebibytes: f64| {
        let mut slot = host.slot(0, &offer, &TrialWorkunit::default()).unwrap();
        slot.init_overrides =
            format!("<disk_max_used_gb>{}</disk_max_used_gb>", mebibytes / 1024.0);
        let mut task = slot.start().unwrap();
        wait_until("the task ends", || task.poll().unwrap().is_some());
        slot.postponement()
    };
    assert_has(&run_within(6.0).unwrap(), &["needs 8.0 MB"]);
    std::fs::File::create(sandbox.path("host/sparse")).unwrap().set_len(1 << 30).unwrap();
    assert_eq!(run_within(20.0), None);

    let blocks =
        |_: &_, file: &std::fs::Metadata| 512 * std::os::unix::fs::MetadataExt::blocks(file);
    let used = sum_over_files(&host.project_dir().join("boincpack"), blocks);
    assert!(used.abs_diff(offer.cell.allocated_size.unwrap()) < 100_000, "{used}");
    assert!(offer.cell.installed_size > 4 * used);
}
