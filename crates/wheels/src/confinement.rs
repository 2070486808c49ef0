//! The sandbox in which a package's build runs. It has the builder's toolchains and network, and
//! none of the places where people keep keys.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use boincpack_support::process::{text_variable, variable};
use boincpack_tools::{Forbidden, Sandbox};

use crate::WheelResolver;
use crate::compilers::COMPILER_VARIABLES;
use crate::indexes::Indexes;

/// What the loader, the resolver, TLS and uv read.
const SYSTEM_SETTINGS: &str = "ld.so.conf ld.so.conf.d nsswitch.conf passwd group os-release localtime \
    ssl/certs ssl/cert.pem pki/tls/certs pki/tls/cert.pem pki/ca-trust ca-certificates uv";
/// The same in the user's home, with Rust's toolchains.
const HOME_SETTINGS: &str = ".netrc .config/uv .config/pip .cargo/config.toml .rustup";
/// The variables that name such files, or the folders of toolchains and libraries.
const PATH_VARIABLES: &str = "NETRC SSL_CERT_FILE SSL_CERT_DIR UV_CONFIG_FILE RUSTUP_HOME CUDA_HOME \
    JAVA_HOME CONDA_PREFIX CONDA_BUILD_SYSROOT CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH \
    LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH PATH";

impl WheelResolver<'_> {
    /// The sandbox for uv and the builds that it starts, which may write to `scratch`. `None`, after a
    /// warning, where namespaces are forbidden.
    pub(crate) fn sandbox(&self, indexes: &Indexes, scratch: &Path) -> Result<Option<Sandbox>> {
        let mut sandbox = match Sandbox::new(self.builder)? {
            Ok(sandbox) => sandbox,
            Err(Forbidden(why)) => {
                self.builder.reporter.note(&format!(
                    "warning: a package's build can read all your files, as it has no sandbox ({why}); {}",
                    Forbidden::HOW_TO_ALLOW
                ));
                return Ok(None);
            }
        };
        sandbox.add(["--new-session", "--tmpfs", "/tmp"]).share_network();
        sandbox.show_system(&["/usr", "/sys"]);
        for name in SYSTEM_SETTINGS.split(' ') {
            sandbox.show(Path::new("/etc").join(name));
        }
        let home = dirs::home_dir();
        let private =
            [home.clone(), dirs::data_dir(), Some(".".into()), Some(self.recipe_folder.into())];
        let private = Vec::from_iter(private.into_iter().flatten().flat_map(std::fs::canonicalize));
        let holds_private = |path: &Path| {
            let real = std::fs::canonicalize(path);
            real.is_ok_and(|real| private.iter().any(|own| own.starts_with(&real)))
        };
        let mut shown = toolchain_paths();
        shown.extend(
            home.iter().flat_map(|home| HOME_SETTINGS.split(' ').map(|name| home.join(name))),
        );
        for folder in indexes.local_places() {
            // The recipe's own folder may serve as an index.
            let wheels = std::fs::read_dir(&folder)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path());
            match holds_private(&folder) {
                true => shown.extend(wheels.filter(|path| is_package_file(path))),
                false => shown.push(folder),
            }
        }
        shown.extend(borrowed_git_objects(scratch));
        shown.retain(|path| path.is_absolute() && path.exists() && !holds_private(path));
        shown.sort();
        // What lies within a folder that is shown already may be a link, which cannot be mounted on.
        shown.dedup_by(|path, folder| path.starts_with(folder));
        let is_system = |path: &Path| {
            ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/ssl/certs"]
                .iter()
                .any(|top| path.starts_with(top))
        };
        for path in shown.iter().filter(|path| !is_system(path)) {
            sandbox.show(path);
        }
        let uv_cache = self.builder.cache.root().join("uv");
        fs_err::create_dir_all(&uv_cache)?;
        sandbox.show(self.builder.cache.root()).lend(&uv_cache).lend(scratch);
        Ok(Some(sandbox))
    }
}

/// The builder's variables whose names tell of a secret, but for uv's own logins.
pub fn secret_variables() -> impl Iterator<Item = OsString> {
    std::env::vars_os().map(|(name, _)| name).filter(|name| {
        let name = name.to_string_lossy().to_uppercase();
        let signs = ["KEY", "TOKEN", "SECRET", "PASSW", "CREDENTIAL"];
        !name.starts_with("UV_") && signs.iter().any(|sign| name.contains(sign))
    })
}

fn is_package_file(path: &Path) -> bool {
    [".whl", ".tar.gz", ".zip"].iter().any(|ending| path.to_string_lossy().ends_with(ending))
}

/// The paths that the builder's variables name, each with the install whose `bin` it is.
fn toolchain_paths() -> Vec<PathBuf> {
    let lists = PATH_VARIABLES.split(' ').filter_map(variable);
    let mut paths =
        Vec::from_iter(lists.flat_map(|list| Vec::from_iter(std::env::split_paths(&list))));
    let compilers = COMPILER_VARIABLES.into_iter().filter_map(text_variable);
    for word in compilers.filter_map(|line| shlex::split(&line)).flatten() {
        let spellings = [std::fs::canonicalize(&word).ok(), Some(word.into())];
        paths.extend(
            spellings.iter().flatten().filter_map(|program| Some(program.parent()?.to_owned())),
        );
    }
    let is_install =
        |folder: &&Path| ["lib", "lib64", "libexec"].iter().any(|name| folder.join(name).is_dir());
    let installs =
        paths.iter().filter_map(|path| path.parent()).filter(is_install).map(Path::to_owned);
    [installs.collect(), paths.clone()].concat()
}

/// A copy of a folder in a repository shares that repository's objects.
fn borrowed_git_objects(scratch: &Path) -> Vec<PathBuf> {
    let list = std::fs::read_to_string(scratch.join("source/.git/objects/info/alternates"));
    list.unwrap_or_default().lines().map(PathBuf::from).collect()
}
