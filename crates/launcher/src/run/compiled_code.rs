//! The caches of the GPU driver and of other run-time compilers. A host's tasks share those whose
//! keys cover all that went into the code.
//!
//! Each compiler guards its own files against a second task. We remove files only while no task
//! uses any.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use boincpack_support::files::tree_size;

use crate::install::{open_lock, remove};
use crate::sys;

/// The driver keeps to this limit by itself.
const DRIVER_LIMIT: &str = "1073741824";
/// The variable that names each of the other shared caches, and its folder.
const OTHERS: [(&str, &str); 4] = [
    ("OPENMM_CACHE_DIR", "openmm"),
    ("AMD_COMGR_CACHE_DIR", "amd"),
    ("NEO_CACHE_DIR", "intel"),
    ("POCL_CACHE_DIR", "pocl"),
];
/// Those that could give one workunit another's code, and so stay in the slot. Numba and Triton
/// compile the values of globals in, and CuPy does not look at the headers that a kernel includes.
const UNSHARED: [(&str, &str); 3] =
    [("CUPY_CACHE_DIR", "cupy"), ("NUMBA_CACHE_DIR", "numba"), ("TRITON_CACHE_DIR", "triton")];
/// One of those is emptied once it holds more than this.
const LIMIT: u64 = 250_000_000;
const LONGEST_PATH_WITHIN: usize = 160;

/// Where one task keeps the code that it compiles.
pub struct CompiledCode {
    folder: PathBuf,
    /// The folder in the slot.
    own: PathBuf,
    /// Keeps other tasks from removing anything.
    _in_use: Option<fs::File>,
}

impl CompiledCode {
    /// The caches in `shared`. If those cannot be had, the task compiles anew into `own`.
    pub fn open(shared: &Path, own: PathBuf) -> Self {
        make_folders(&own, &UNSHARED);
        let lock = join_tasks(shared);
        if lock.is_none() {
            make_folders(&own, &OTHERS);
        }
        let folder = if lock.is_some() { shared.to_owned() } else { own.clone() };
        Self { folder, own, _in_use: lock }
    }

    /// Empties the caches in `shared`, unless a task is using them.
    pub fn clear(shared: &Path) {
        if let Ok(lock) = open_lock(&lock_file(shared))
            && lock.try_lock().is_ok()
        {
            let _ = remove(shared);
        }
    }

    pub fn name_to(&self, command: &mut Command, uses_opencl: bool) {
        let folder = sys::usable_path(&self.folder, LONGEST_PATH_WITHIN);
        let own = sys::usable_path(&self.own, LONGEST_PATH_WITHIN);
        // For OpenCL, NVIDIA's driver is not known to notice a change of an included header.
        command.env("CUDA_CACHE_PATH", if uses_opencl { &own } else { &folder }.join("driver"));
        command.env("CUDA_CACHE_MAXSIZE", DRIVER_LIMIT);
        for (variable, name) in OTHERS {
            command.env(variable, folder.join(name));
        }
        for (variable, name) in UNSHARED {
            command.env(variable, own.join(name));
        }
    }
}

fn lock_file(shared: &Path) -> PathBuf {
    shared.with_extension("lock")
}

/// A task stays away from a cache that is too large and in use. So the last of its users ends,
/// and the next task can empty it.
fn join_tasks(shared: &Path) -> Option<fs::File> {
    let lock = open_lock(&lock_file(shared)).ok()?;
    for (_, name) in OTHERS {
        if tree_size(&shared.join(name)) > LIMIT {
            lock.try_lock().ok()?;
            remove(&shared.join(name)).ok()?;
            lock.unlock().ok()?;
        }
    }
    lock.try_lock_shared().ok()?;
    make_folders(shared, &OTHERS).then_some(lock)
}

/// OpenMM does not make its own.
fn make_folders(folder: &Path, caches: &[(&str, &str)]) -> bool {
    caches.iter().all(|(_, name)| fs::create_dir_all(folder.join(name)).is_ok())
}
