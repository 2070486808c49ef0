//! Keeping a task's own `pip install` out of the install that all tasks share.
//!
//! `PIP_USER=1` would do that, but pip then refuses to work in a venv. So the setting goes into
//! the environment's own configuration file, which a venv does not read.

use anyhow::Result;
use boincpack_model::{Owner, Source};
use boincpack_packages::{Package, Python, generated};
use boincpack_target::Os;
use boincpack_tree::{Files, tree_path};

const SETTINGS: &str = "[install]\nuser = true\n";

/// pip refuses a place of the caller's beside that setting. Python runs this line as it starts.
const UNLESS_A_PLACE_IS_NAMED: &str = concat!(
    r#"import os, sys; words = getattr(sys, "argv", []); "install" in words and "#,
    r#"any([word.startswith(("-t", "--target", "--prefix")) for word in words] + "#,
    r#"[os.environ.get("PIP_TARGET"), os.environ.get("PIP_PREFIX")]) and "#,
    r#"os.environ.setdefault("PIP_USER", "0")"#,
    "\n"
);

/// The files that do this. `None` if one of `packages` has settings of its own for pip.
pub fn package(python: &Python, packages: &[Package]) -> Result<Option<Package>> {
    let settings = match python.os {
        Os::Linux => "pip.conf",
        Os::Windows => "pip.ini",
    };
    if packages.iter().any(|package| package.files.contains_key(settings)) {
        return Ok(None);
    }
    let start_up = format!("{}/boincpack-pip.pth", python.site_packages());
    let files = Files::from([
        (tree_path(settings.to_owned())?, generated(SETTINGS.as_bytes(), false)?),
        (tree_path(start_up)?, generated(UNLESS_A_PLACE_IS_NAMED.as_bytes(), false)?),
    ]);
    Ok(Some(Package::new(Owner::new(Source::Files, "settings for pip", ""), files)))
}
