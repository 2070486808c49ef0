//! What the tests share: a scratch folder in which to run the command line, and patient waiting.

pub mod channel;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use boincpack_cache::{Builder, Cache};
use boincpack_model::Manifest;
use boincpack_pack::Digest;
use boincpack_pipeline::launchers::{self, Program};
use boincpack_release::read_manifest;
use boincpack_support::files::write_program;
use boincpack_support::progress::Silent;
use boincpack_trial::wine::Wine;

pub const BOINCPACK: &str = env!("CARGO_BIN_EXE_boincpack");

pub const BOTH_SYSTEMS: &str = r#"["linux-cuda113", "windows-cuda113"]"#;

pub const NO_TRIAL: &str = "[check.waive]\ntrial = \"made-up programs\"\n";

/// For `[env]`, where a test needs a real Python but little of what comes with it.
pub const LITTLE_OF_PYTHON: &str = r#"exclude = [
    "**/{test,idlelib,tkinter,ensurepip,lib2to3,setuptools,turtledemo}",
    "{,Library/}lib/*{tcl,tk,tdbc,thread2,python3.9.so}*",
    "share/{terminfo,zoneinfo}",
    "Tools",
]"#;

static CACHE: LazyLock<Cache> =
    LazyLock::new(|| Cache::open(&Cache::default_root().unwrap()).unwrap());

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn builder() -> Builder<'static> {
    Builder { cache: &CACHE, reporter: &Silent }
}

pub static WINE: LazyLock<Wine> = LazyLock::new(|| Wine::prepare(builder()).unwrap());

/// Both launchers and the server's program, built once for all tests.
pub static LAUNCHERS: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = lasting_folder("launchers");
    for program in Program::all() {
        let built = launchers::find_or_build(builder(), program).unwrap();
        fs::copy(&built, folder.join(built.file_name().unwrap())).unwrap();
    }
    folder
});

/// An empty folder that outlives one test, and is emptied by the next run.
pub fn lasting_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// Ends a test that this machine cannot run, and puts it on the list with which `ci/test` ends.
macro_rules! skip {
    ($reason:expr) => {{
        $crate::support::note_skipped($reason);
        return;
    }};
}

/// Skips a test that lacks something which `ci/install` provides. Once that has run, it fails.
macro_rules! needs {
    ($is_there:expr, $what:literal) => {
        if !$is_there {
            let has_installed = std::env::var_os("BOINCPACK_INSTALLED").is_some();
            assert!(!has_installed, concat!($what, " is missing, though ci/install has run"));
            skip!(concat!($what, " is missing; run ci/install"));
        }
    };
}

/// Says so past the test runner's capture.
pub fn note_skipped(reason: &str) {
    let line = format!("{}: {reason}\n", std::thread::current().name().unwrap_or_default());
    std::io::stderr().write_all(format!("SKIPPED {line}").as_bytes()).unwrap();
    if let Some(list) = std::env::var_os("BOINCPACK_SKIPPED") {
        fs::File::options().append(true).open(list).unwrap().write_all(line.as_bytes()).unwrap();
    }
}

/// Whether `strace` can watch a program here. A container may forbid that.
pub fn can_trace() -> bool {
    let traced = Command::new("strace").args(["-o", "/dev/null", "true"]).output();
    traced.is_ok_and(|output| output.status.success())
}

/// Ends a test that needs a bare host, where namespaces are forbidden.
macro_rules! needs_namespaces {
    () => {
        if let Err(why) = boincpack_tools::Sandbox::new($crate::support::builder()).unwrap() {
            skip!(&why.0);
        }
    };
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

/// The limit only keeps a broken build from hanging; no test measures speed.
#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(240), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(3));
    }
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

pub fn flip_a_byte(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(path, bytes).unwrap();
}

/// Bytes that compress to about half.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let block: Vec<u8> = (0..len.min(1 << 16).div_ceil(32) as u64)
        .flat_map(|n| Digest::of_json(&(seed, n)).0)
        .collect();
    let block: Vec<u8> = block.iter().map(|byte| byte & 0x0f).collect();
    let mut bytes = block.repeat(len.div_ceil(block.len().max(1)));
    bytes.truncate(len);
    for (number, chunk) in bytes.chunks_mut(4096).enumerate() {
        chunk[0] = number as u8 ^ (number >> 8) as u8;
    }
    bytes
}

/// Every file and link under `root`, by hash.
pub fn snapshot(root: &Path) -> BTreeMap<String, Digest> {
    let entries = walkdir::WalkDir::new(root).into_iter().map(Result::unwrap);
    let hash = |path: &Path| match fs::read_link(path) {
        Ok(target) => Digest::of_json(&target),
        Err(_) => Digest::of_file(path).unwrap(),
    };
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    files
        .map(|entry| {
            (entry.path().strip_prefix(root).unwrap().display().to_string(), hash(entry.path()))
        })
        .collect()
}

pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub struct Sandbox {
    pub root: PathBuf,
    pub variables: Vec<(&'static str, String)>,
    _guard: Option<tempfile::TempDir>,
}

impl Sandbox {
    /// Shares the user's cache, for tests that need real packages or tools.
    pub fn new() -> Self {
        let guard = tempfile::tempdir().unwrap();
        Self { root: guard.path().to_owned(), variables: Vec::new(), _guard: Some(guard) }
    }

    pub fn with_own_cache() -> Self {
        let mut sandbox = Self::new();
        sandbox.variables.push(("BOINCPACK_CACHE", sandbox.path("cache").display().to_string()));
        sandbox
    }

    /// With the user's cache after all, which has the tools of a trial.
    pub fn sharing_cache(mut self) -> Self {
        self.variables.retain(|(name, _)| *name != "BOINCPACK_CACHE");
        self
    }

    pub fn lasting(name: &str) -> Self {
        Self { root: lasting_folder(name), variables: Vec::new(), _guard: None }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub fn write(&self, relative: &str, bytes: impl AsRef<[u8]>) {
        write(&self.path(relative), bytes);
    }

    pub fn write_script(&self, relative: &str, text: &str) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        write_program(&path, |file| file.write_all(text.as_bytes())).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    pub fn edit(&self, relative: &str, from: &str, to: &str) {
        let text = self.read(relative);
        assert_has(&text, &[from]);
        self.write(relative, text.replace(from, to));
    }

    /// Writes `r/recipe.toml`: `env` follows `[env]`, and the one task runs `program`.
    pub fn recipe(&self, platforms: &str, env: &str, program: &str) {
        let app = format!("[app]\nname = \"Demo\"\nversion = \"4.04\"\nplatforms = {platforms}\n");
        let task = format!("[[task]]\nname = \"work\"\nrun = [\"{program}\"]\n");
        self.write("r/recipe.toml", format!("{app}\n{task}\n[env]\n{env}\n{NO_TRIAL}"));
    }

    /// Adds whole tables to `r/recipe.toml`.
    pub fn add_tables(&self, tables: &str) {
        self.edit("r/recipe.toml", "[env]", &format!("{tables}\n[env]"));
    }

    /// A program that runs here, with the sandbox's variables.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env("BOINCPACK_LAUNCHERS", &*LAUNCHERS);
        // As `cargo xtask` does, so that our own recipes are found.
        command.env("CARGO_MANIFEST_DIR", env!("CARGO_MANIFEST_DIR"));
        command.env("XDG_DATA_HOME", self.path("data-home")).envs(self.variables.clone());
        command
    }

    /// Runs a command line, split at spaces. Gives its status, output and errors.
    pub fn run(&self, line: &str) -> (i32, String, String) {
        let output = self.command(BOINCPACK).args(line.split(' ')).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        (output.status.code().unwrap(), text(&output.stdout), text(&output.stderr))
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let (status, output, errors) = self.run(line);
        assert_eq!(status, 0, "`{line}`:\n{output}{errors}");
        output
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    /// Asserts a failure whose message holds all of `parts`.
    #[track_caller]
    pub fn fails(&self, line: &str, parts: &[&str]) {
        let (status, output, errors) = self.run(line);
        assert_eq!(status, 1, "`{line}`:\n{output}{errors}");
        assert_has(&(output + &errors), parts);
    }

    pub fn manifest(&self, release: &str) -> Manifest {
        read_manifest(&self.path(release)).unwrap()
    }

    /// The folder of a release's cell, within the sandbox.
    pub fn cell(&self, release: &str, number: usize) -> String {
        format!("{release}/{}", self.manifest(release).cells[number].folder)
    }

    pub fn largest_pack(&self, release: &str, number: usize) -> PathBuf {
        let files = self.manifest(release).cells.remove(number).files;
        let packs = files.into_iter().filter(|(name, _)| name.ends_with(".pack"));
        self.path(&self.cell(release, number))
            .join(packs.max_by_key(|(_, file)| file.size).unwrap().0)
    }
}

/// A small file system of its own, for as long as this lives.
pub struct Mount(PathBuf);

impl Mount {
    pub fn new(folder: &Path, size: &str) -> Option<Self> {
        fs::create_dir_all(folder).unwrap();
        let output = Command::new("mount")
            .args(["-t", "tmpfs", "-o", &format!("size={size}"), "tmpfs"])
            .arg(folder)
            .output();
        output.ok()?.status.success().then(|| Self(folder.to_owned()))
    }

    /// An ext4 disk in the file `image`. Unlike in memory, even a new folder takes a block there.
    pub fn ext4(folder: &Path, image: &Path, size: u64) -> Option<Self> {
        fs::create_dir_all(folder).unwrap();
        fs::File::create(image).unwrap().set_len(size).unwrap();
        let options = ["-q", "-b", "4096", "-m", "0", "-O", "^has_journal"];
        output_of(Command::new("/usr/sbin/mkfs.ext4").args(options).arg(image));
        let output = Command::new("mount").args(["-o", "loop"]).arg(image).arg(folder).output();
        output.ok()?.status.success().then(|| Self(folder.to_owned()))
    }

    /// Takes every free block, with the file that it gives.
    pub fn fill(&self) -> PathBuf {
        let mut filler = fs::File::create(self.0.join("filler")).unwrap();
        for size in [1 << 20, 4096] {
            while filler.write_all(&vec![1; size]).and_then(|()| filler.sync_all()).is_ok() {}
        }
        self.0.join("filler")
    }

    pub fn resize(&self, size: &str) {
        output_of(Command::new("mount").args(["-o", &format!("remount,size={size}")]).arg(&self.0));
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}
