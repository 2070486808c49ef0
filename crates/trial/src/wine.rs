//! A Wine prefix in which the Windows launcher runs, kept in the cache.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use boincpack_cache::Builder;
use boincpack_pack::Digest;
use boincpack_support::files::{symlink, unless_missing};
use boincpack_support::text::last_lines;
use boincpack_tools::{Sandbox, Tool};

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
    /// Without the first three Wine offers to download Mono and Gecko, and adds to the user's
    /// menus. Its WMI crashes Python 3.12 and later, which do without. Its own C runtime lacks
    /// functions that NumPy 2 calls, so conda's is preferred.
    pub(crate) const OVERRIDES: &str = "mscoree,mshtml,winemenubuilder.exe,wbemprox=;ucrtbase=n,b";

    /// Makes the prefix, unless the cache has it, and starts Wine's server.
    pub fn prepare(builder: Builder) -> Result<Self> {
        Self::install(builder)?.kept_alive()
    }

    /// Only makes the prefix. A sandbox has a server of its own.
    pub(crate) fn install(builder: Builder) -> Result<Self> {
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
            return Ok(wine);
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
        // The server writes the registry as it ends.
        let _ = Command::new("wineserver").arg("-w").env("WINEPREFIX", wine.prefix()).status();
        fs_err::write(marker, "")?;
        Ok(wine)
    }

    /// The folder that Wine is installed under, such as `/usr`.
    fn install_folder() -> Option<PathBuf> {
        Some(crate::programs::find("wine")?.canonicalize().ok()?.ancestors().nth(2)?.to_owned())
    }

    /// Where it keeps its own libraries.
    pub(crate) fn library_folder() -> Option<PathBuf> {
        let install = Self::install_folder()?;
        let places = ["lib/x86_64-linux-gnu/wine", "lib64/wine", "lib/wine"]
            .map(|place| install.join(place));
        places.into_iter().find(|place| place.join("x86_64-unix").is_dir())
    }

    fn prefix(&self) -> PathBuf {
        self.folder.join("prefix")
    }

    /// Gives `sandbox` what Wine itself needs of the builder, and a prefix of its own under `folder`.
    pub(crate) fn show_to(&self, sandbox: &mut Sandbox, folder: &Path) -> Result<()> {
        let own = folder.join("prefix");
        fs_err::create_dir_all(own.join("dosdevices"))?;
        for name in ["system.reg", "user.reg", "userdef.reg"] {
            fs_err::copy(self.prefix().join(name), own.join(name))?;
        }
        // Otherwise a newer Wine would try to update the files that all sandboxes share.
        fs_err::write(own.join(".update-timestamp"), "disable")?;
        symlink("../drive_c", &own.join("dosdevices/c:"))?;
        symlink("/", &own.join("dosdevices/z:"))?;
        fs_err::write(
            folder.join("fonts.conf"),
            "<fontconfig><cachedir>/tmp</cachedir></fontconfig>",
        )?;

        sandbox.show_system(&[
            "/usr/bin",
            "/usr/lib",
            "/usr/lib32",
            "/usr/lib64",
            "/usr/libexec",
            "/usr/share/wine",
        ]);
        for install in Self::install_folder().filter(|install| install != Path::new("/usr")).iter()
        {
            for part in ["bin", "lib", "lib64", "share/wine"] {
                sandbox.show(install.join(part));
            }
        }
        // Its server's socket lies in /tmp.
        sandbox
            .add(["--tmpfs", "/tmp"])
            .show_at(folder.join("fonts.conf"), "/etc/fonts/fonts.conf");
        let drive = self.prefix().join("drive_c");
        sandbox
            .show(&self.folder)
            .add(["--bind".as_ref(), own.as_path(), &self.prefix()])
            .show(&drive);
        for part in ["users", "windows/temp"] {
            sandbox.add(["--tmpfs".as_ref(), drive.join(part).as_path()]);
        }
        Ok(())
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
        self.set_up(Command::new("wine"))
    }

    /// Gives a command that starts Wine the settings for this prefix.
    pub(crate) fn set_up(&self, mut wine: Command) -> Command {
        wine.env("WINEPREFIX", self.prefix()).env("WINEDEBUG", "-all").env("LC_ALL", "C.UTF-8");
        wine.env("WINEDLLOVERRIDES", Self::OVERRIDES).env_remove("DISPLAY");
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
