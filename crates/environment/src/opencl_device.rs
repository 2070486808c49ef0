//! Keeping pyopencl to the device that BOINC has assigned. Most scripts take the first that they see.

use anyhow::Result;
use boincpack_model::{Owner, Source};
use boincpack_packages::{Package, Python, generated};
use boincpack_tree::{Files, tree_path};

/// The module that does this, and the line by which Python imports it as it starts.
pub fn package(python: &Python) -> Result<Package> {
    let mut files = Files::new();
    for (name, text) in [
        ("boincpack_opencl.py", include_str!("boincpack_opencl.py")),
        ("boincpack-opencl.pth", "import boincpack_opencl\n"),
    ] {
        files.insert(
            tree_path(format!("{}/{name}", python.site_packages()))?,
            generated(text.as_bytes(), false)?,
        );
    }
    Ok(Package::new(Owner::new(Source::Files, "the choice of a card", ""), files))
}
