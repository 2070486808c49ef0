//! Building the launcher for each OS and the server's program, so that their bytes do not depend on
//! where they were built.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use boincpack_cache::Builder;
use boincpack_cache::seals::{is_as_sealed, read_sealed, seal_folder, write_sealed};
use boincpack_pack::Digest;
use boincpack_support::files::{replace_with, set_mode, unless_missing};
use boincpack_support::process::{prepended, variable};
use boincpack_support::text::last_lines;
use boincpack_target::Os;
use boincpack_tools::{InstalledTool, Tool};
use walkdir::{DirEntry, WalkDir};

const PREBUILT_VARIABLE: &str = "BOINCPACK_LAUNCHERS";
/// Where the release archive and the wheel have these programs, from the folder of this one.
const SHIPPED_FOLDERS: [&str; 2] = ["launchers", "../libexec/boincpack"];

/// A program of ours that runs on another machine than the builder.
#[derive(Clone, Copy)]
pub enum Program {
    /// What hosts with this system run.
    Launcher(Os),
    /// What `publish` installs in a project.
    Server,
}

impl Program {
    /// Every one.
    pub fn all() -> impl Iterator<Item = Self> {
        Os::ALL.into_iter().map(Self::Launcher).chain([Self::Server])
    }

    fn os(self) -> Os {
        match self {
            Self::Launcher(os) => os,
            Self::Server => Os::Linux,
        }
    }

    fn package(self) -> &'static str {
        match self {
            Self::Launcher(_) => "boincpack-launcher",
            Self::Server => "boincpack-server",
        }
    }

    fn file_name(self) -> String {
        format!("{}{}", self.package(), self.os().exe_suffix())
    }

    fn title(self) -> String {
        match self {
            Self::Launcher(os) => format!("the {os} launcher"),
            Self::Server => "the server's program".to_owned(),
        }
    }
}

/// What the cache keeps beside the launcher's source.
const OUTPUTS: [&str; 3] = ["built", "target", "target.sha256"];
/// These programs' crates, by path in their workspace.
const SOURCE: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/launcher_source.rs"));

/// The program's path: from the folder in `BOINCPACK_LAUNCHERS`, from those that came with this
/// program, or else built from source.
pub fn find_or_build(builder: Builder, program: Program) -> Result<PathBuf> {
    let file_name = program.file_name();
    if let Some(folder) = variable(PREBUILT_VARIABLE) {
        let path = Path::new(&folder).join(file_name);
        ensure!(
            path.is_file(),
            "{} does not exist; put it there, or unset {PREBUILT_VARIABLE}",
            path.display()
        );
        return Ok(path);
    }
    let own = std::env::current_exe()?;
    let shipped = SHIPPED_FOLDERS.map(|folder| own.with_file_name(folder).join(&file_name));
    match shipped.into_iter().find(|path| path.is_file()) {
        Some(path) => Ok(path),
        None => from_source(builder, program),
    }
}

/// Builds every program, and copies them into `folder`.
pub fn export(builder: Builder, folder: &Path) -> Result<()> {
    fs_err::create_dir_all(folder)?;
    for program in Program::all() {
        let built = from_source(builder, program)?;
        let mut launcher = fs_err::File::open(&built)?;
        replace_with(&folder.join(built.file_name().unwrap_or_default()), |copy| {
            std::io::copy(&mut launcher, copy)?;
            copy.set_permissions(launcher.metadata()?.permissions())
        })?;
    }
    Ok(())
}

fn from_source(builder: Builder, program: Program) -> Result<PathBuf> {
    let file_name = program.file_name();
    ensure!(
        cfg!(target_os = "linux") && rustc(&["--version"]).is_some(),
        "launchers are built on Linux, with Rust; install the wheel, or set {PREBUILT_VARIABLE} to a folder that holds {file_name}"
    );
    let _lock = builder.cache.exclusive("launchers")?;
    let root = workspace(builder);
    let kept_for = |has_own_std: bool| {
        let id = Digest::of_json(&(
            SOURCE,
            include_str!("launchers.rs"),
            rustc(&["--version"]),
            has_own_std,
        ));
        root.join("built").join(id.short(16)).join(&file_name)
    };
    if read_sealed(&kept_for(true)).is_ok() {
        return Ok(kept_for(true));
    }
    let build = CargoBuild::prepare(builder, program, "build")?;
    builder.reporter.step(&format!("Building {}", program.title()), 0);
    let kept = kept_for(build.has_own_std);
    let triple = build.triple;
    build.run().with_context(|| format!("cannot build {}", program.title()))?;
    // Another version of boincpack may build in this folder next.
    let bytes = fs_err::read(root.join("target").join(triple).join("launcher").join(&file_name))?;
    fs_err::create_dir_all(kept.parent().unwrap_or(&root))?;
    write_sealed(&kept, &bytes)?;
    set_mode(&kept, 0o755)?;
    Ok(kept)
}

/// Runs clippy on the launcher as Windows sees it, which a run for this machine cannot.
pub fn lint_windows(builder: Builder) -> Result<()> {
    let _lock = builder.cache.exclusive("launchers")?;
    let mut build = CargoBuild::prepare(builder, Program::Launcher(Os::Windows), "clippy")?;
    build.cargo.args(["--", "--deny", "warnings"]);
    builder.reporter.step("Linting the windows launcher", 0);
    build.run()
}

fn workspace(builder: Builder) -> PathBuf {
    builder.cache.root().join("tools").join("launchers")
}

/// Makes the copy equal to our source. Unchanged files are left alone, so that cargo compiles only
/// what has changed.
fn write_source(root: &Path) -> Result<()> {
    let is_output = |entry: &DirEntry| {
        entry.depth() == 1 && OUTPUTS.iter().any(|name| entry.file_name() == *name)
    };
    let mut walk =
        WalkDir::new(root).min_depth(1).into_iter().filter_entry(|entry| !is_output(entry));
    while let Some(Ok(entry)) = walk.next() {
        let is_ours = SOURCE.iter().any(|(name, _)| root.join(name).starts_with(entry.path()));
        if !is_ours && entry.file_type().is_dir() {
            walk.skip_current_dir();
            fs_err::remove_dir_all(entry.path())?;
        } else if !is_ours {
            fs_err::remove_file(entry.path())?;
        }
    }
    for (name, text) in SOURCE {
        let path = root.join(name);
        let text = match *name {
            "Cargo.toml" => &text.replace(r#""xtask", "#, "").replace(r#", "fuzz""#, ""),
            _ => *text,
        };
        if !std::fs::read_to_string(&path).is_ok_and(|found| found == text) {
            fs_err::create_dir_all(path.parent().unwrap_or(root))?;
            fs_err::write(path, text)?;
        }
    }
    Ok(())
}

struct CargoBuild {
    cargo: Command,
    triple: &'static str,
    rust_flags: Vec<String>,
    target_folder: PathBuf,
    /// Whether it compiles the standard library, instead of taking the ready one.
    has_own_std: bool,
}

impl CargoBuild {
    fn prepare(builder: Builder, program: Program, subcommand: &str) -> Result<Self> {
        write_source(&workspace(builder))?;
        let mut build = Self::new(&workspace(builder), program, subcommand);
        match program.os() {
            Os::Linux => {}
            Os::Windows => build
                .link_for_windows(&boincpack_tools::install(builder, Tool::WindowsCompiler)?)?,
        }
        if let Err(error) = build.compile_std(builder) {
            let triple = build.triple;
            ensure!(has_ready_std(triple), "{error:#}. Run `rustup target add {triple}` instead");
            builder.reporter.note(&format!(
                "warning: the launcher will differ from other builders': {error:#}"
            ));
        }
        Ok(build)
    }

    fn new(workspace: &Path, program: Program, subcommand: &str) -> Self {
        let os = program.os();
        let triple = os.rust_triple();
        let flags: &[&str] = match os {
            Os::Linux => &["-Ctarget-feature=+crt-static", "-Crelocation-model=static"],
            Os::Windows => &["-Clink-arg=-Wl,--no-insert-timestamp"],
        };
        // Cargo mixes the path of the standard library's source into every symbol. As an open
        // descriptor, that folder has the same path on every builder.
        let mut cargo = Command::new("sh");
        cargo.args(["-c", r#"exec "$0" "$@" 9<"${STD_SOURCE:-.}" 8<"${IMPORT_LIBRARIES:-.}""#]);
        cargo.arg(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        // With no --locked, as the lock also lists the builder's crates. It still decides each version.
        cargo.args([
            subcommand,
            "--profile",
            "launcher",
            "--package",
            program.package(),
            "--target",
            triple,
        ]);
        cargo.args(["--target-dir", "target"]).current_dir(workspace);
        // A builder's own tuning, such as -march=native, must not reach volunteers.
        cargo
            .env_remove("CFLAGS")
            .env_remove("ZSTD_SYS_USE_PKG_CONFIG")
            .env_remove("CARGO_INCREMENTAL");
        cargo.env(format!("CFLAGS_{}", triple.replace('-', "_")), zstd_flags());
        let mut build = Self {
            cargo,
            triple,
            target_folder: workspace.join("target"),
            has_own_std: false,
            rust_flags: flags.iter().map(ToString::to_string).collect(),
        };
        let cargo_home = std::env::var_os("CARGO_HOME")
            .map(PathBuf::from)
            .or(dirs::home_dir().map(|home| home.join(".cargo")));
        let registries =
            std::fs::read_dir(cargo_home.unwrap_or_default().join("registry").join("src"));
        for registry in registries.into_iter().flatten().flatten() {
            build.hide_path(&registry.path(), "crates");
        }
        build.hide_path(workspace, ".");
        build
    }

    fn hide_path(&mut self, path: &Path, shown: &str) {
        self.rust_flags.push(format!("--remap-path-prefix={}={shown}", path.display()));
    }

    fn link_for_windows(&mut self, compiler: &InstalledTool) -> Result<()> {
        let program = |name| compiler.program(&format!("x86_64-w64-mingw32-{name}"));
        // The linker orders imports by their libraries' paths. This one sorts before any checkout.
        self.cargo
            .env("IMPORT_LIBRARIES", compiler.root.join("x86_64-w64-mingw32/sysroot/usr/lib"));
        self.rust_flags.push("-Clink-arg=-L/./proc/self/fd/8".to_owned());
        self.cargo
            .env("PATH", prepended("PATH", [compiler.root.join("bin")])?)
            .env("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_LINKER", program("gcc"))
            .env("CC_x86_64_pc_windows_gnu", program("gcc"))
            .env("AR_x86_64_pc_windows_gnu", program("ar"));
        Ok(())
    }

    /// The ready standard library differs with how Rust was installed, and may be missing for
    /// Windows. Cargo compiles one from source only behind these unstable switches.
    fn compile_std(&mut self, builder: Builder) -> Result<()> {
        let version = rustc(&["--version"]).context("cannot run rustc")?;
        let version = version.split(' ').nth(1).unwrap_or_default();
        let source = boincpack_tools::install(builder, Tool::RustSource(version))?;
        self.cargo.env("STD_SOURCE", source.root.join("lib/rustlib/src/rust/library"));
        self.cargo
            .args(["-Zbuild-std=std,panic_abort", "-Zbuild-std-features="])
            .env("RUSTC_BOOTSTRAP", "1")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", "/proc/self/fd/9");
        self.has_own_std = true;
        Ok(())
    }

    fn run(mut self) -> Result<()> {
        // Cargo trusts what it has compiled before, and would link a damaged file into the launcher.
        if !is_as_sealed(&self.target_folder) {
            unless_missing(fs_err::remove_dir_all(&self.target_folder))?;
        }
        let output = self
            .cargo
            .env("CARGO_ENCODED_RUSTFLAGS", self.rust_flags.join("\x1f"))
            .output()
            .context("cannot run cargo")?;
        let sealed = seal_folder(&self.target_folder);
        ensure!(output.status.success(), "{}", last_lines(&output.stderr, 60));
        sealed
    }
}

/// The decoder for distant matches suits our window. The launcher never compresses, and zstd's
/// compressors are most of the time that its C code takes to build.
fn zstd_flags() -> String {
    let compressors = ["DFAST", "GREEDY", "LAZY", "LAZY2", "BTLAZY2", "BTOPT", "BTULTRA"];
    let left_out = compressors.map(|name| format!("-DZSTD_EXCLUDE_{name}_BLOCK_COMPRESSOR"));
    format!("-DZSTD_FORCE_DECOMPRESS_SEQUENCES_LONG {}", left_out.join(" "))
}

fn rustc(arguments: &[&str]) -> Option<String> {
    let program: OsString = std::env::var_os("RUSTC").unwrap_or("rustc".into());
    let output = Command::new(program).args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn has_ready_std(triple: &str) -> bool {
    rustc(&["--print", "target-libdir", "--target", triple])
        .is_some_and(|folder| Path::new(&folder).is_dir())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_of_the_source_keeps_nothing_that_has_left_it() {
        let root = tempfile::tempdir().unwrap();
        let left_over =
            ["crates/launcher/src/run.rs", "crates/gone/Cargo.toml", ".cargo/config.toml"];
        for name in left_over.iter().chain(&["target/kept"]) {
            fs_err::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs_err::write(root.path().join(name), "").unwrap();
        }
        write_source(root.path()).unwrap();
        let files =
            WalkDir::new(root.path()).into_iter().flatten().filter(|entry| entry.path().is_file());
        assert_eq!(files.count(), SOURCE.len() + 1);
        assert!(
            root.path().join("target/kept").exists() && !root.path().join("crates/gone").exists()
        );
    }
}
