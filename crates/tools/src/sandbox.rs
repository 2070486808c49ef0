//! Running a program in unprivileged namespaces, where it sees only what it is shown.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use boincpack_cache::Builder;
use boincpack_support::text::last_lines;

use crate::Tool;

/// bubblewrap's command line so far. It starts with no file and no network.
#[derive(Clone)]
pub struct Sandbox {
    words: Vec<OsString>,
}

/// Why this machine has no sandbox, in bubblewrap's words.
#[derive(Clone)]
pub struct Forbidden(pub String);

impl Forbidden {
    /// What the machine's owner can do about it.
    pub const HOW_TO_ALLOW: &str = "allow user namespaces. On Ubuntu, run `sudo sysctl -w \
        kernel.apparmor_restrict_unprivileged_userns=0`. Give Docker `--security-opt seccomp=unconfined \
        --security-opt apparmor=unconfined --security-opt systempaths=unconfined`";
}

impl Sandbox {
    /// An empty one, if this machine allows that.
    pub fn new(builder: Builder) -> Result<Result<Self, Forbidden>> {
        if !cfg!(target_os = "linux") {
            return Ok(Err(Forbidden("only Linux has namespaces".to_owned())));
        }
        let bubblewrap = crate::install(builder, Tool::Bubblewrap)?.program("bwrap");
        let mut sandbox = Self { words: vec![bubblewrap.clone().into()] };
        sandbox.add(["--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL"]);
        let mut probe = sandbox.clone();
        probe.show("/");
        for sandbox in [&mut sandbox, &mut probe] {
            sandbox.add(["--proc", "/proc", "--dev", "/dev"]);
        }
        let tried = probe.command(bubblewrap).arg("--version").stdin(Stdio::null()).output();
        let tried = tried.context("cannot start bubblewrap")?;
        Ok(match tried.status.success() {
            true => Ok(sandbox),
            false => Err(Forbidden(last_lines(&tried.stderr, 1))),
        })
    }

    /// Adds options of bubblewrap's. A later mount covers an earlier one.
    pub fn add(&mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> &mut Self {
        self.words.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    /// Lets it read a file or folder under its own path, if that exists.
    pub fn show(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.show_at(&path, &path)
    }

    /// The same under another path.
    pub fn show_at(&mut self, path: impl AsRef<Path>, place: impl AsRef<Path>) -> &mut Self {
        self.add(["--ro-bind-try".as_ref(), path.as_ref(), place.as_ref()])
    }

    /// Lets it write to a folder.
    pub fn lend(&mut self, folder: &Path) -> &mut Self {
        self.add(["--bind".as_ref(), folder, folder])
    }

    /// Lets it run the builder's own programs, with `folders` of `/usr` or all of that.
    pub fn show_system(&mut self, folders: &[&str]) -> &mut Self {
        let beside_usr = ["/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store"];
        for path in
            folders.iter().chain(&beside_usr).chain(&["/etc/alternatives", "/etc/ld.so.cache"])
        {
            match std::fs::read_link(path) {
                Ok(target) => self.add(["--symlink".as_ref(), target.as_path(), path.as_ref()]),
                Err(_) => self.show(path),
            };
        }
        self
    }

    /// Gives it the builder's network.
    pub fn share_network(&mut self) -> &mut Self {
        self.add(["--share-net"]).show("/etc/resolv.conf").show("/etc/hosts")
    }

    /// The same sandbox, started by another program with these arguments.
    pub fn under(&self, words: impl IntoIterator<Item: Into<OsString>>) -> Self {
        Self { words: words.into_iter().map(Into::into).chain(self.words.clone()).collect() }
    }

    /// A command that runs `program` inside. Its variables and working directory pass through.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).arg("--").arg(program);
        command
    }
}
