//! The variables that give a task the same surroundings on every host, within its slot and its CPUs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use boincpack_support::files::{attempt, symlink};

use crate::install::remove;

/// The only variables that come from the host: its way to the network and to the card, and what
/// Windows says of itself. A name that ends in `*` stands for a family.
const INHERITED: &str = "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY \
    CUDA_DEVICE_ORDER CUDA_VISIBLE_DEVICES CUDA_MPS_* \
    ALLUSERSPROFILE COMMONPROGRAM* COMPUTERNAME OS PROCESSOR_* \
    PROGRAMDATA PROGRAMFILES* PROGRAMW6432 SYSTEMDRIVE SYSTEMROOT WINDIR WINE*";

const FIXED: [(&str, &str); 9] = [
    // `LANG` and not `LC_ALL`, so that any of a recipe's own takes precedence.
    ("LANG", "C.UTF-8"),
    ("TZ", "UTC"),
    ("USER", "boinc"),
    ("LOGNAME", "boinc"),
    ("USERNAME", "boinc"),
    ("PYTHONDONTWRITEBYTECODE", "1"),
    ("PYTHONHASHSEED", "0"),
    ("PYTHONUNBUFFERED", "1"),
    ("PYTHONUTF8", "1"),
];

/// What each runtime and library reads to size its pool of threads or workers.
const THREAD_COUNTS: &str = "BOINCPACK_THREADS NUMBER_OF_PROCESSORS \
    OMP_NUM_THREADS MKL_NUM_THREADS OPENBLAS_NUM_THREADS BLIS_NUM_THREADS \
    PYTHON_CPU_COUNT LOKY_MAX_CPU_COUNT DASK_NUM_WORKERS NUMEXPR_NUM_THREADS NUMBA_NUM_THREADS \
    OPENMM_CPU_THREADS TF_NUM_INTRAOP_THREADS TF_NUM_INTEROP_THREADS NPROC MAX_JOBS \
    OPENCV_FOR_THREADS_NUM ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS VTK_SMP_MAX_THREADS \
    RAYON_NUM_THREADS TOKIO_WORKER_THREADS POLARS_MAX_THREADS GOMAXPROCS DOTNET_PROCESSOR_COUNT \
    JULIA_NUM_THREADS JULIA_CPU_THREADS \
    MC_CORES R_DATATABLE_NUM_THREADS RCPP_PARALLEL_NUM_THREADS R_PARALLELLY_AVAILABLECORES_FALLBACK";

/// `PYTHONUSERBASE` is where the environment's settings send a task's own `pip install`.
const HOMES: [&str; 6] =
    ["HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "PYTHONUSERBASE", "R_USER"];
/// joblib would otherwise take `/dev/shm`.
const TEMPORARY_FOLDERS: [&str; 4] = ["TMPDIR", "TEMP", "TMP", "JOBLIB_TEMP_FOLDER"];

/// How the names of the libraries of NVIDIA's driver start. `libdxcore` is WSL's.
const DRIVER_LIBRARIES: [&str; 6] = [
    "libcuda.so",
    "libnvidia-",
    "libcudadebugger.so",
    "libnvcuvid.so",
    "libnvoptix.so",
    "libdxcore.so",
];

/// The same for OpenCL's loader, and for what AMD's, Intel's and Mesa's drivers load.
const OPENCL_LIBRARIES: &str = "libOpenCL.so libamdocl libamd_comgr libhsa libdrm libigdrcl libigc libigdfcl \
    libigdgmm libopencl-clang libRusticlOpenCL libMesaOpenCL";

pub struct Surroundings {
    pub home: PathBuf,
    pub temporary: PathBuf,
    pub threads: u32,
}

impl Surroundings {
    /// Gives `command` these variables and no others.
    pub fn apply_to(&self, command: &mut Command) {
        command.env_clear().envs(inherited(INHERITED));
        command.envs(FIXED);
        command.envs(HOMES.map(|name| (name, &self.home)));
        command.envs(TEMPORARY_FOLDERS.map(|name| (name, &self.temporary)));
        command.envs(THREAD_COUNTS.split(' ').map(|name| (name, self.threads.to_string())));
        if cfg!(windows) {
            command.env("PATHEXT", ".COM;.EXE;.BAT;.CMD");
            command.env("COMSPEC", crate::sys::system_folders()[0].join("cmd.exe"));
        }
    }

    /// Java takes its folders and language from the account, and not from variables. A later
    /// option takes precedence, so the recipe's `own` come last.
    pub fn java_options(&self, own: Option<OsString>) -> OsString {
        let mut options = OsString::from(format!(
            "-XX:ActiveProcessorCount={} -XX:-UsePerfData -Duser.name=boinc -Duser.language=en \
             -Duser.country=US -Duser.timezone=UTC -Dfile.encoding=UTF-8 \
             \"-Duser.home={}\" \"-Djava.io.tmpdir={}\" ",
            self.threads,
            self.home.display(),
            self.temporary.display()
        ));
        options.extend(own);
        options
    }
}

/// The host's variables that have these names.
pub fn inherited(names: &str) -> impl Iterator<Item = (OsString, OsString)> {
    env::vars_os().filter(|(name, _)| {
        let name = name.to_string_lossy().to_ascii_uppercase();
        names.split(' ').any(|known| {
            known.strip_suffix('*').map_or(name == known, |start| name.starts_with(start))
        })
    })
}

/// Whether a library of this name comes with NVIDIA's driver.
pub fn is_driver_library(name: &str) -> bool {
    DRIVER_LIBRARIES.iter().any(|start| name.starts_with(start))
}

/// Whether it comes with any vendor's OpenCL driver.
pub fn is_opencl_library(name: &str) -> bool {
    is_driver_library(name) || OPENCL_LIBRARIES.split(' ').any(|start| name.starts_with(start))
}

/// The folders in the host's `LD_LIBRARY_PATH`.
pub fn hosts_library_folders() -> Vec<PathBuf> {
    let searched = env::var_os("LD_LIBRARY_PATH").filter(|_| cfg!(unix)).unwrap_or_default();
    env::split_paths(&searched).filter(|folder| folder.is_absolute()).collect()
}

/// The host's `LD_LIBRARY_PATH` may be what leads to the GPU driver, but any other library on it
/// would replace a shipped one. So `folder` gets links to the driver's alone. Says whether it has any.
pub fn link_driver_libraries(folder: &Path, is_of_driver: fn(&str) -> bool) -> io::Result<bool> {
    attempt("remove", folder, || remove(folder))?;
    for entry in hosts_library_folders().into_iter().flat_map(fs::read_dir).flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let link = folder.join(&name);
        if is_of_driver(&name) && !link.is_symlink() {
            let target = entry.path().to_string_lossy().into_owned();
            attempt("create", &link, || fs::create_dir_all(folder).and(symlink(&target, &link)))?;
        }
    }
    Ok(folder.is_dir())
}
