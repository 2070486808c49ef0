//! Noticing the builder's own programs that a job runs.
//!
//! The job's `PATH` has a stand-in for each of them before the system's folders, which notes its name and then runs it.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use boincpack_launcher::events::TRIAL_PROGRAMS_VARIABLE;
use boincpack_model::{Finding, FindingKind};
use boincpack_recipe::RECIPE_FILE;
use boincpack_support::files::{is_executable, write_program};
use boincpack_support::text::listed;

/// What no usual Linux system is without, and what comes with the driver.
const ON_EVERY_HOST: &str = "sh dash bash coreutils env nice [ test true false echo printf sleep date uname nproc id \
    whoami pwd ls cat cp mv rm ln mkdir rmdir mktemp touch chmod stat df du sync readlink realpath basename \
    dirname head tail cut tr sort uniq wc tee seq expr dd timeout printenv md5sum sha256sum kill grep sed \
    ldconfig ldconfig.real ldd getconf nvidia-smi";
/// Notes its own name, takes its folder out of `PATH`, and runs the real program of that name.
const STAND_IN: &str = r#"echo "${0##*/}" >>"$here/.used"
case $PATH in *"$here":*) PATH=${PATH%%"$here":*}${PATH##*"$here":} ;; esac
exec "${0##*/}" "$@"
"#;

pub struct BorrowedPrograms {
    folder: PathBuf,
}

impl BorrowedPrograms {
    /// Puts the stand-ins into `folder`.
    pub fn watch(folder: &Path) -> Result<Self> {
        let stand_in = folder.join(".stand-in");
        let script =
            format!("#!/bin/sh\nhere={}\n{STAND_IN}", shlex::try_quote(&folder.to_string_lossy())?);
        write_program(&stand_in, |file| file.write_all(script.as_bytes()))?;
        let searched = boincpack_launcher::system_folders().into_iter();
        for entry in searched.flat_map(std::fs::read_dir).flatten().flatten() {
            let is_program =
                entry.path().metadata().is_ok_and(|file| file.is_file() && is_executable(&file));
            if is_program && !is_on_every_host(&entry.file_name().to_string_lossy()) {
                // Fails if an earlier folder has a program of this name.
                let _ = std::os::unix::fs::symlink(&stand_in, folder.join(entry.file_name()));
            }
        }
        Ok(Self { folder: folder.to_owned() })
    }

    /// The variable to start the launcher with.
    pub fn variable(&self) -> (String, String) {
        (TRIAL_PROGRAMS_VARIABLE.to_owned(), self.folder.to_string_lossy().into_owned())
    }

    /// `seen_running` are the names of more programs, such as those started by their full paths.
    pub fn finding(&self, seen_running: &BTreeSet<String>) -> Option<Finding> {
        let noted = std::fs::read_to_string(self.folder.join(".used")).unwrap_or_default();
        let all = noted.lines().chain(seen_running.iter().map(String::as_str));
        let names = BTreeSet::from_iter(all.filter(|name| !is_on_every_host(name)));
        (!names.is_empty()).then(|| {
            FindingKind::HostProgram.warning(
                RECIPE_FILE,
                format!(
                    "the job ran the builder's own {}, which a host may lack",
                    listed(names)
                ),
                "add the packages that have them to [env] conda, such as gawk for awk, and run them by name",
            )
        })
    }
}

fn is_on_every_host(name: &str) -> bool {
    ON_EVERY_HOST.split_whitespace().any(|known| known == name)
}
