//! The files by which a Linux host names its OpenCL drivers. Each holds a library's name or path.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use boincpack_support::files::attempt;

use crate::install::remove;
use crate::run::surroundings::hosts_library_folders;

/// Every loader reads this. Without it, conda's would look only in its own install.
pub const FOLDER_VARIABLE: &str = "OCL_ICD_VENDORS";

/// The libraries that the host's own loader would take. Windows lists them in its registry instead.
pub fn of_host() -> Vec<PathBuf> {
    let named =
        |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    let usual = named("OPENCL_VENDOR_PATH").unwrap_or("/etc/OpenCL/vendors".into());
    let is_listing = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "icd");
    let files = match named(FOLDER_VARIABLE) {
        Some(file) if is_listing(&file) => vec![usual.join(file)],
        Some(library) if !library.is_dir() => return vec![located(library)],
        folder => {
            let entries = fs::read_dir(folder.unwrap_or(usual)).into_iter().flatten().flatten();
            entries.map(|entry| entry.path()).filter(is_listing).collect()
        }
    };
    let texts = files.into_iter().flat_map(fs::read_to_string);
    texts.filter_map(|text| Some(located(text.lines().next()?.trim().into()))).collect()
}

/// A task does not get the host's `LD_LIBRARY_PATH`.
fn located(library: PathBuf) -> PathBuf {
    let mut places = hosts_library_folders().into_iter().map(|folder| folder.join(&library));
    places.find(|place| place.exists()).unwrap_or(library)
}

/// Makes `folder` name these libraries and no others.
pub fn write(folder: &Path, libraries: &[PathBuf]) -> io::Result<()> {
    attempt("remove", folder, || remove(folder))?;
    attempt("create", folder, || fs::create_dir_all(folder))?;
    libraries.iter().enumerate().try_for_each(|(place, library)| {
        let file = folder.join(format!("{place}.icd"));
        let line = [library.as_os_str().as_encoded_bytes(), b"\n"].concat();
        attempt("write", &file, || fs::write(&file, &line))
    })
}
