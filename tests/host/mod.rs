//! The real launchers under a stand-in client: the Linux one natively, the Windows one in Wine.

/// Makes a test for each system out of each function.
macro_rules! on_both_systems {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn linux() {
                super::$name(boincpack_target::Os::Linux)
            }

            #[test]
            fn windows() {
                super::$name(boincpack_target::Os::Windows)
            }
        }
    )*};
}

mod compiling;
mod control;
mod data;
mod disk;
mod downloads;
mod environment;
mod failures;
mod installing;
pub mod jobs;
mod kills;
mod outputs;
mod progress;
mod repairing;
mod restarting;
mod roles;
mod surroundings;
mod troubles;
mod trusting;
mod updating;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use boincpack_launcher::install::InstallStore;
use boincpack_pack::Root;
use boincpack_target::Os;
use boincpack_tools::Tool;
use boincpack_trial::stand_in::{RunningTask, StandInHost, StandInSlot};
use boincpack_trial::{Offer, TrialWorkunit};

use crate::support::{
    BOTH_SYSTEMS, LITTLE_OF_PYTHON, Mount, Sandbox, WINE, builder, lasting_folder, noise,
    output_of, wait_until,
};

/// A real Python whose three tasks run a script that the test sends as an input.
pub mod probe {
    use super::*;

    /// Wine is slow over each file, so pip and what only it needs are left out where they can be.
    const WITHOUT_PIP: &str = r#"exclude = [
        "**/{pip,pip-*,pip.exe,pip3*,wheel,wheel-*,wheel.exe}",
        "**/{asyncio,distutils,email,pydoc_data,unittest,venv,wsgiref,xml}","#;

    const MORE_OUTPUTS: &str = r#"outputs = ["result", "all.zip"]
        optional = ["all.zip"]
        archives = { "all.zip" = ["*.csv", "best"] }"#;
    const WAIVER: &str = r#""install-write:$APP/app/allowed" = "a cache that is safe to share""#;

    fn sandbox() -> Sandbox {
        let sandbox = Sandbox::lasting("probe");
        let recipe = include_str!("../fixtures/probe/recipe.toml");
        sandbox.write("r/recipe.toml", format!("{recipe}{}", crate::support::NO_TRIAL));
        sandbox.write("r/app/probe.py", include_str!("../fixtures/probe/app/probe.py"));
        sandbox.edit("r/recipe.toml", "[env]", &format!("[env]\n{LITTLE_OF_PYTHON}"));
        sandbox.ok("release r --quick --out with-pip");
        sandbox.edit("r/recipe.toml", "exclude = [", WITHOUT_PIP);
        sandbox.ok("release r --quick");
        let plain = sandbox.read("r/recipe.toml");
        for weight in ["weight = 30", "weight = 50"] {
            sandbox.edit("r/recipe.toml", weight, &format!("{weight}\nstdout = \"said\""));
        }
        sandbox.edit("r/recipe.toml", "outputs = [\"result\"]", MORE_OUTPUTS);
        sandbox.edit("r/recipe.toml", "[check.waive]", &format!("[check.waive]\n{WAIVER}"));
        sandbox.ok("release r --quick --out streams");
        sandbox.write("r/recipe.toml", plain);
        sandbox.edit("r/recipe.toml", "[env]", "[env]\npypi = [\"iniconfig\"]");
        sandbox.ok("release r --quick --version 1.01 --platform linux-cuda113 --out upgrade");
        sandbox
    }

    static SANDBOX: LazyLock<Sandbox> = LazyLock::new(sandbox);
    pub static RELEASE: LazyLock<PathBuf> = LazyLock::new(|| SANDBOX.path("dist"));
    pub static WITH_PIP: LazyLock<PathBuf> = LazyLock::new(|| SANDBOX.path("with-pip"));
    /// Its first and last task write to `said`, and it has more outputs.
    pub static STREAMS: LazyLock<PathBuf> = LazyLock::new(|| SANDBOX.path("streams"));
    /// With one more package.
    pub static UPGRADE: LazyLock<PathBuf> = LazyLock::new(|| SANDBOX.path("upgrade"));
}

/// Three versions of 90 MB of files in many frames, whose task checks them all: the first, one
/// with other app files, and one with a changed package.
static CHECKED: LazyLock<[PathBuf; 3]> = LazyLock::new(|| {
    let sandbox = Sandbox::lasting("checked");
    sandbox.recipe(BOTH_SYSTEMS, "from = \"env\"", "check");
    sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = [\"sums\"]");
    sandbox.write("r/env/bin/check.c", include_str!("../fixtures/check_tree.c"));
    let windows = boincpack_tools::install(builder(), Tool::WindowsCompiler)
        .unwrap()
        .program("x86_64-w64-mingw32-gcc");
    for (compiler, name) in [(Path::new("cc"), "check"), (&windows, "check.exe")] {
        output_of(
            Command::new(compiler)
                .args(["-O3", "-s", "check.c", "-o", name])
                .current_dir(sandbox.path("r/env/bin")),
        );
    }
    let file = |path: String, seed, len| {
        let bytes = noise(seed, len);
        sandbox.write(&format!("r/env/{path}"), &bytes);
        format!("{path} {len} {}\n", bytes.iter().map(|byte| u64::from(*byte)).sum::<u64>())
    };
    let small = (0..120).map(|number| {
        file(format!("share/p{}/f{number}", number % 12), number, number as usize * 3000)
    });
    let sums: String = small.chain([file("lib/large".into(), 1000, 68 << 20)]).collect();
    let release = |out: &str, sums: String| {
        sandbox.write("r/sums", sums);
        sandbox.ok(&format!("release r --quick --out {out}"));
        sandbox.path(out)
    };
    [
        release("first", sums.clone()),
        release("script", sums.clone() + "\n"),
        release("package", sums + &file("share/p0/new".into(), 2000, 10)),
    ]
});

/// A few files of each kind, and a task with one file for both progress and checkpoints.
pub static SHELL: LazyLock<PathBuf> = LazyLock::new(|| {
    let sandbox = Sandbox::lasting("shell");
    sandbox.recipe(r#"["linux-cuda113"]"#, "from = \"env\"", "work");
    sandbox.edit(
        "r/recipe.toml",
        "run = ",
        "fraction_done = \"state\"\ncheckpoint = \"state\"\nrun = ",
    );
    sandbox.write("r/env/bin/work", "#!/bin/sh\nprintf . >>runs\neval \"$1\"\n");
    sandbox.write("r/env/bin/helper", "#!/bin/sh\necho helped\n");
    sandbox.write("r/env/lib/deep/right", "right");
    sandbox.write("r/env/lib/large", noise(1, 20 << 20));
    fs::create_dir(sandbox.path("r/env/empty")).unwrap();
    std::os::unix::fs::symlink("lib/deep/right", sandbox.path("r/env/link")).unwrap();
    sandbox.ok("release r --quick");
    sandbox.path("dist")
});

pub fn script(sandbox: &Sandbox, offer: &Offer, text: &str) -> TrialWorkunit {
    let path = sandbox.path(&boincpack_pack::Digest::of(text.as_bytes()).short(8));
    // Tests that share a host may send the same text at once, and none may read it half written.
    boincpack_support::files::write_atomic(&path, text.as_bytes()).unwrap();
    offer.workunit(&[("run.py".to_owned(), path)]).unwrap()
}

fn offer_of(release: &Path, os: Os) -> Offer {
    Offer::open(release, &format!("{os}-cuda113")).unwrap()
}

/// A host that has downloaded one version.
struct Machine {
    host: StandInHost,
    offer: Offer,
    sandbox: Sandbox,
}

impl Machine {
    fn at(sandbox: Sandbox, data_dir: PathBuf, release: &Path, os: Os) -> Self {
        let host = StandInHost::new(data_dir, (os == Os::Windows).then(|| WINE.clone()));
        let offer = offer_of(release, os);
        host.download(&offer).unwrap();
        Self { host, offer, sandbox }
    }

    fn new(release: &Path, os: Os) -> Self {
        let sandbox = Sandbox::new();
        let data_dir = sandbox.path("data");
        Self::at(sandbox, data_dir, release, os)
    }

    /// A Linux host whose one task runs its first argument as a shell line.
    fn with_shell() -> Self {
        Self::new(&SHELL, Os::Linux)
    }

    /// Runs the launcher with no client, behind the words in `before`. Gives its exit status.
    fn run_alone(&self, slot: &StandInSlot, before: &[&str]) -> Option<i32> {
        let launcher = self.offer.version.main_program();
        let mut command = Command::new("env");
        command.args(before).arg(self.host.project_dir().join(launcher.file_name().unwrap()));
        command.args(&slot.arguments).current_dir(&slot.folder).output().unwrap().status.code()
    }

    fn shell_slot(&self, number: usize, line: &str) -> StandInSlot {
        let mut slot = self.slot(number);
        slot.arguments = vec![line.to_owned()];
        slot
    }

    /// A slot for `text` on a host that all such tests share, where the probe is installed.
    fn warm_slot(os: Os, text: &str) -> StandInSlot {
        fn warm(os: Os) -> Machine {
            let machine = Machine::at(
                Sandbox::lasting(&format!("warm-{os}-inputs")),
                lasting_folder(&format!("warm-{os}")),
                &probe::RELEASE,
                os,
            );
            succeeds(&machine.python_slot(0, ""));
            machine
        }
        static HOSTS: [LazyLock<Machine>; 2] =
            [LazyLock::new(|| warm(Os::Linux)), LazyLock::new(|| warm(Os::Windows))];
        static NEXT: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(1);
        HOSTS[usize::from(os == Os::Windows)]
            .python_slot(NEXT.fetch_add(1, std::sync::atomic::Ordering::SeqCst), text)
    }

    fn slot(&self, number: usize) -> StandInSlot {
        self.host.slot(number, &self.offer, &TrialWorkunit::default()).unwrap()
    }

    fn python_slot(&self, number: usize, text: &str) -> StandInSlot {
        self.host.slot(number, &self.offer, &script(&self.sandbox, &self.offer, text)).unwrap()
    }

    fn root(&self) -> PathBuf {
        InstallStore::new(&self.host.project_dir())
            .root(&InstallStore::names(&self.offer.version.index)[&Root::Env])
    }

    fn state(&self) -> PathBuf {
        InstallStore::new(&self.host.project_dir())
            .state(&InstallStore::names(&self.offer.version.index)[&Root::Env])
    }

    /// The installs' folder names.
    fn installs(&self) -> Vec<String> {
        let entries = fs::read_dir(self.host.project_dir().join("boincpack")).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name != "state").collect()
    }

    fn is_committed(&self) -> bool {
        ["written", "ready"].iter().any(|marker| self.state().join(marker).exists())
    }

    /// Starts a first install and freezes it once a frame is done, and before the last is.
    fn freeze_in_mid_install(&self, slot: &StandInSlot) -> RunningTask {
        for _ in 0..20 {
            let mut task = slot.start().unwrap();
            let frames = || {
                fs::read_to_string(self.state().join("journal"))
                    .unwrap_or_default()
                    .matches("frame")
                    .count()
            };
            wait_until("a frame is done", || frames() > 0);
            task.freeze();
            pause(0.5);
            let locate = |name: &str| self.offer.version.folder.join(name);
            let contents = boincpack_pack::Contents::open(
                &self.offer.version.index.trees[&Root::Env],
                Os::Linux,
                &locate,
            )
            .unwrap();
            if frames() / 2 + 3 < contents.frames().count() {
                return task;
            }
            drop(task);
            pause(0.5);
            fs::remove_dir_all(self.host.project_dir().join("boincpack")).unwrap();
            fs::write(slot.folder.join("stderr.txt"), "").unwrap();
            fs::remove_dir_all(slot.folder.join("boincpack-work")).unwrap();
        }
        panic!("the install was never caught in the middle");
    }
}

fn pause(seconds: f64) {
    std::thread::sleep(Duration::from_secs_f64(seconds));
}

#[track_caller]
fn exit_of(task: &mut RunningTask) -> i32 {
    wait_until("the launcher exits", || task.poll().unwrap().is_some());
    task.poll().unwrap().unwrap()
}

/// Waits for something that must happen while the task runs.
#[track_caller]
fn while_running(
    slot: &StandInSlot,
    task: &mut RunningTask,
    what: &str,
    mut is_so: impl FnMut(&RunningTask) -> bool,
) {
    wait_until(what, || {
        assert_eq!(task.poll().unwrap(), None, "it ended before {what}:\n{}", slot.stderr());
        is_so(task)
    });
}

#[track_caller]
fn assert_ends_well(slot: &StandInSlot, task: &mut RunningTask) {
    assert_eq!(
        (exit_of(task), slot.read("boinc_finish_called").as_deref()),
        (0, Some("0\n")),
        "{}",
        slot.stderr()
    );
}

/// Its figure must never have fallen.
#[track_caller]
fn assert_finishes(slot: &StandInSlot, task: &mut RunningTask) {
    assert_ends_well(slot, task);
    assert!(task.reports.is_sorted_by_key(|report| report.fraction_done), "{:?}", task.reports);
}

/// Runs the task to success and gives its log.
#[track_caller]
fn succeeds(slot: &StandInSlot) -> String {
    assert_finishes(slot, &mut slot.start().unwrap());
    slot.stderr()
}

/// The same for a job that may have to start over.
#[track_caller]
fn succeeds_after_setbacks(slot: &StandInSlot) -> String {
    assert_ends_well(slot, &mut slot.start().unwrap());
    slot.stderr()
}

/// Runs the task until it has written the file `sign`, and then has it quit.
#[track_caller]
fn quit_at(slot: &StandInSlot, sign: &str) {
    let mut task = slot.start().unwrap();
    while_running(slot, &mut task, sign, |_| slot.read(sign).is_some());
    task.request("quit");
    assert_eq!(exit_of(&mut task), 0);
}

fn lines_of(slot: &StandInSlot, name: &str) -> Vec<String> {
    slot.read(name).unwrap().lines().map(str::to_owned).collect()
}

fn is_about(found: f64, expected: f64) -> bool {
    (found - expected).abs() < 1e-9
}

#[track_caller]
fn fails(slot: &StandInSlot) -> String {
    assert_eq!(exit_of(&mut slot.start().unwrap()), 195, "{}", slot.stderr());
    slot.stderr()
}

/// Gives the delay that the launcher asked for, its reason, and whether that is a notice.
#[track_caller]
fn postponement(slot: &StandInSlot, task: &mut RunningTask) -> (u64, String, bool) {
    assert_eq!((exit_of(task), slot.read("boinc_finish_called")), (0, None), "{}", slot.stderr());
    let request = slot.read("boinc_temporary_exit").unwrap();
    let lines: Vec<&str> = request.lines().collect();
    (lines[0].parse().unwrap(), lines[1].to_owned(), lines.get(2) == Some(&"notice"))
}

#[track_caller]
fn postpones(slot: &StandInSlot) -> String {
    postponement(slot, &mut slot.start().unwrap()).1
}

fn touch(slot: &StandInSlot, name: &str) {
    fs::write(slot.folder.join(name), "").unwrap();
}

fn figure(task: &RunningTask) -> f64 {
    task.reports.last().map_or(0.0, |report| report.fraction_done)
}
