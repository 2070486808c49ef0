//! Which package has one of NVIDIA's libraries, for a message to name.

use boincpack_model::{Owner, Source, normalise_name};
use boincpack_support::text::listed;

/// A library, its conda package, and its extra of the `cuda-toolkit` wheel.
const TOOLKIT: [(&str, &str, &str); 9] = [
    ("cublas", "libcublas", "cublas"),
    ("cublaslt", "libcublas", "cublas"),
    ("cudart", "cuda-cudart", "cudart"),
    ("cufft", "libcufft", "cufft"),
    ("curand", "libcurand", "curand"),
    ("cusolver", "libcusolver", "cusolver"),
    ("cusparse", "libcusparse", "cusparse"),
    ("nvjitlink", "libnvjitlink", "nvjitlink"),
    ("nvrtc", "cuda-nvrtc", "nvrtc"),
];
/// A library outside the toolkit, its conda package, and its wheel without CUDA's number.
const OTHERS: [(&str, &str, &str); 4] = [
    ("cudnn", "cudnn", "nvidia-cudnn-cu"),
    ("cutensor", "cutensor", "cutensor-cu"),
    ("cutensormg", "cutensor", "cutensor-cu"),
    ("nccl", "nccl", "nvidia-nccl-cu"),
];
/// CuPy links to few of these, and opens the others as it runs.
const OPENED_BY_CUPY: &str = "cublas,cudart,cufft,curand,cusolver,cusparse,nvrtc";

/// The edit that brings `library` to a package of the same kind as `user`, with this major version of CUDA.
pub fn edit_that_adds(library: &str, user: &Owner, cuda: u32) -> Option<String> {
    let name = library.to_lowercase();
    let stem = name.trim_start_matches("lib").split(['.', '_']).next()?.trim_end_matches("64");
    let find = |table: &[(&str, &'static str, &'static str)]| {
        table.iter().find(|(known, ..)| *known == stem).map(|(_, conda, wheel)| (*conda, *wheel))
    };
    let (conda, wheel) = match find(&TOOLKIT) {
        Some((conda, extra)) => {
            let extras = if user.name.starts_with("cupy") { OPENED_BY_CUPY } else { extra };
            (conda, format!("cuda-toolkit[{extras}]=={cuda}.*"))
        }
        None => find(&OTHERS).map(|(conda, wheel)| (conda, format!("{wheel}{cuda}")))?,
    };
    match user.source {
        // Before CUDA 12, the toolkit is one conda package, and has no such wheel.
        _ if cuda < 12 => None,
        Source::Pypi => Some(format!("add \"{wheel}\" to [env] pypi")),
        Source::Conda => Some(format!("add \"{conda}\" to [env] conda")),
        Source::Files | Source::Data | Source::Hub => None,
    }
}

/// A warning, if the locked packages with these names hold CuPy and not all that it will load.
pub fn lacking_for_cupy(conda: &[&str], wheels: &[&str], cuda: u32) -> Option<String> {
    let wheels = Vec::from_iter(wheels.iter().map(|name| normalise_name(name)));
    let is_wheel = wheels.iter().any(|name| name == "cupy" || name.starts_with("cupy-cuda"));
    // Each of these two brings all of them.
    let is_whole = conda.contains(&"cupy") || conda.contains(&"cudatoolkit");
    if is_whole || !is_wheel && !conda.contains(&"cupy-core") {
        return None;
    }
    let is_locked = |library: &str, package: &str| {
        let wheel = match library {
            "cudart" => "nvidia-cuda-runtime".to_owned(),
            "nvrtc" => "nvidia-cuda-nvrtc".to_owned(),
            _ => format!("nvidia-{library}"),
        };
        conda.contains(&package)
            || wheels.contains(&format!("{wheel}-cu{cuda}"))
            || wheels.contains(&wheel)
    };
    let lacking = TOOLKIT.iter().filter(|(library, package, _)| {
        OPENED_BY_CUPY.split(',').any(|opened| opened == *library) && !is_locked(library, package)
    });
    let lacking = Vec::from_iter(lacking.map(|(library, ..)| *library));
    let fix = match (is_wheel, cuda) {
        (_, ..12) => "add \"cudatoolkit\" to [env] conda".to_owned(),
        (true, _) => format!("add \"cuda-toolkit[{}]=={cuda}.*\" to [env] pypi", lacking.join(",")),
        (false, _) => "add \"cupy\" to [env] conda".to_owned(),
    };
    (!lacking.is_empty()).then(|| {
        format!(
            "CuPy loads {} when it needs them, and neither a package nor a host has them; {fix}",
            listed(lacking)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cupy_is_told_what_it_lacks_from_either_source() {
        let wheels = [
            "cupy_cuda12x",
            "nvidia-cublas-cu12",
            "nvidia-cuda-runtime-cu12",
            "nvidia-cuda-nvrtc-cu12",
        ];
        let told = lacking_for_cupy(&["libcufft"], &wheels, 12).unwrap();
        assert!(
            told.ends_with("\"cuda-toolkit[curand,cusolver,cusparse]==12.*\" to [env] pypi"),
            "{told}"
        );
        let rest = ["libcufft", "libcurand", "libcusolver", "libcusparse"];
        assert_eq!(lacking_for_cupy(&rest, &wheels, 12), None);
        assert_eq!(lacking_for_cupy(&["cudatoolkit"], &["cupy-cuda11x"], 11), None);
        assert_eq!(lacking_for_cupy(&["cupy", "cupy-core"], &[], 12), None);
        assert_eq!(lacking_for_cupy(&[], &["numpy"], 12), None);
    }

    #[test]
    fn a_library_of_either_system_gives_a_package_of_its_users_kind() {
        let edit = |library, source| edit_that_adds(library, &Owner::new(source, "app", "1"), 12);
        assert_eq!(
            edit("cublasLt64_12.dll", Source::Pypi).unwrap(),
            "add \"cuda-toolkit[cublas]==12.*\" to [env] pypi"
        );
        assert_eq!(edit("libnccl.so.2", Source::Conda).unwrap(), "add \"nccl\" to [env] conda");
        assert_eq!(edit("libOpenCL.so.1", Source::Pypi), None);
    }
}
