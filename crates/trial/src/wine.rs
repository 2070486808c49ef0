//! A Wine prefix in which the Windows launcher runs, kept in the cache.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use boincpack_cache::Builder;
use boincpack_pack::Digest;
use boincpack_support::files::unless_missing;
use boincpack_support::text::last_lines;
use boincpack_tools::Tool;

const CLIENT_SOURCE: &str = include_str!("wine_client.c");
const SHELL_SOURCE: &str = include_str!("wine_shell.c");
const RANDOM_SOURCE: &str = include_str!("wine_random.c");

/// A Wine prefix that is ready to run programs.
#[derive(Clone)]
pub struct Wine {
    folder: PathBuf,
    /// Wine's server quits with its last program, and takes along any that is just starting. So one
    /// waits on its input for as long as this lives.
    _keep_alive: Option<Arc<Child>>,
}

impl Wine {
    /// Makes the prefix, unless the cache has it.
    pub fn prepare(builder: Builder) -> Result<Self> {
        ensure!(
            crate::is_installed("wine"),
            "Wine is not installed; on Debian or Ubuntu, install wine and wine64"
        );
        let id = Digest::of_json(&[CLIENT_SOURCE, RANDOM_SOURCE, SHELL_SOURCE]).short(12);
        let wine = Self {
            folder: builder.cache.root().join("tools").join(format!("wine-{id}")),
            _keep_alive: None,
        };
        let _lock = builder.cache.exclusive("wine")?;
        let marker = wine.folder.join(".complete");
        if marker.exists() {
            return wine.kept_alive();
        }
        unless_missing(fs_err::remove_dir_all(&wine.folder))?;
        fs_err::create_dir_all(&wine.folder)?;
        let gcc = boincpack_tools::install(builder, Tool::WindowsCompiler)?
            .program("x86_64-w64-mingw32-gcc");
        let compile = |flags: &[&str], source: &str, output: &Path| {
            let path = output.with_extension("c");
            fs_err::write(&path, source)?;
            let result = Command::new(&gcc).args(flags).arg(&path).arg("-o").arg(output).output();
            let result = result.context("cannot run the compiler for Windows")?;
            let errors = last_lines(&result.stderr, 20);
            ensure!(result.status.success(), "cannot compile {}: {errors}", path.display());
            Ok(())
        };
        builder.reporter.step("Setting up Wine", 0);
        let boot = wine
            .command()
            .args(["wineboot", "--init"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status();
        ensure!(
            boot.context("cannot start wine")?.success(),
            "Wine cannot make a prefix; try `wine wineboot` to see why"
        );
        compile(
            &["-municode", "-Wl,-u,NtSuspendProcess,-u,NtResumeProcess", "-lntdll"],
            CLIENT_SOURCE,
            &wine.client(),
        )?;
        compile(&["-municode"], SHELL_SOURCE, &wine.shell_helper())?;
        let random = wine.folder.join("prefix/drive_c/windows/system32/bcryptprimitives.dll");
        if !random.exists() {
            compile(&["-shared"], RANDOM_SOURCE, &random)?;
        }
        fs_err::write(marker, "")?;
        wine.kept_alive()
    }

    fn kept_alive(self) -> Result<Self> {
        let mut idle = self.command();
        idle.arg(self.client()).args(["-", "-"]).current_dir(&self.folder);
        let idle =
            idle.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { _keep_alive: Some(Arc::new(idle)), ..self })
    }

    pub(crate) fn client(&self) -> PathBuf {
        self.folder.join("wine_client.exe")
    }

    pub(crate) fn shell_helper(&self) -> PathBuf {
        self.folder.join("wine_shell.exe")
    }

    /// A `wine` command for this prefix, to which a program is still to be added.
    pub fn command(&self) -> Command {
        let mut wine = Command::new("wine");
        wine.env("WINEPREFIX", self.folder.join("prefix"))
            .env("WINEDEBUG", "-all")
            .env("LC_ALL", "C.UTF-8");
        // Without the first three Wine offers to download Mono and Gecko, and adds to the user's
        // menus. Its WMI crashes Python 3.12 and later, which do without. Its own C runtime lacks
        // functions that NumPy 2 calls, so conda's is preferred.
        let overrides = "mscoree,mshtml,winemenubuilder.exe,wbemprox=;ucrtbase=n,b";
        wine.env("WINEDLLOVERRIDES", overrides).env_remove("DISPLAY");
        // SAFETY: between fork and exec, this makes only system calls that take no pointer.
        unsafe { wine.pre_exec(fix_addresses) };
        wine
    }

    /// How a program in Wine spells an absolute path of ours.
    pub fn path(path: &Path) -> String {
        format!("Z:{}", path.display()).replace('/', "\\")
    }
}

/// Debian's Wine has no preloader, and about once in 8,000 starts Linux puts its heap where Windows
/// keeps a fixed page; the start then fails with error 1359. A container may forbid this remedy.
fn fix_addresses() -> std::io::Result<()> {
    const ASK: libc::c_ulong = 0xffff_ffff;
    // SAFETY: takes no pointer.
    unsafe { libc::personality((libc::personality(ASK) | libc::ADDR_NO_RANDOMIZE) as _) };
    Ok(())
}
