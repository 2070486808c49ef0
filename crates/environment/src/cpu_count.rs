//! Having a Python before 3.13 follow `PYTHON_CPU_COUNT`, as later ones do by themselves.
//!
//! `multiprocessing` and `concurrent.futures` would otherwise start a worker for each core of the
//! volunteer's machine.

use anyhow::Result;
use boincpack_model::{Owner, Source};
use boincpack_packages::{Package, Python, generated};
use boincpack_tree::{Files, tree_path};

const FIRST_MINOR_WITH_VARIABLE: u32 = 13;

/// Python runs this line as it starts.
const FOLLOW_VARIABLE: &str = concat!(
    r#"import os; count = os.environ.get("PYTHON_CPU_COUNT", ""); count.isdigit() and "#,
    r#"setattr(os, "cpu_count", int(count).__int__)"#,
    "\n"
);

/// The file that does this, if `python` needs it.
pub fn package(python: &Python) -> Result<Option<Package>> {
    if python.minor >= FIRST_MINOR_WITH_VARIABLE {
        return Ok(None);
    }
    let start_up = tree_path(format!("{}/boincpack-cpus.pth", python.site_packages()))?;
    let files = Files::from([(start_up, generated(FOLLOW_VARIABLE.as_bytes(), false)?)]);
    Ok(Some(Package::new(Owner::new(Source::Files, "the count of CPUs", ""), files)))
}
