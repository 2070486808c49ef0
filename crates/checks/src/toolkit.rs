//! Whether CUDA's runtime and compilers suit the drivers and cards that a plan class admits.

use boincpack_analysis::{GpuLibrary, Subject, gpu_compilers, toolkit_of};
use boincpack_binaries::fatbin::Code;
use boincpack_model::{CudaNeeds, Finding, FindingKind};
use boincpack_pack::HostPath;
use boincpack_support::text::listed;
use boincpack_target::{MajorMinor, cuda};
use boincpack_tree::HostFile;

pub(crate) fn check(
    subject: &Subject,
    libraries: &[GpuLibrary],
    needs: &CudaNeeds,
) -> Vec<Finding> {
    let driver = MajorMinor::of_cuda_version(needs.min_cuda_version);
    let mut findings = newer_runtimes(subject, libraries, driver);
    for (path, version) in gpu_compilers(subject) {
        if version > driver {
            findings.push(newer_compiler(path, version, driver));
        }
        findings.extend(refused_cards(path, version, needs));
    }
    findings
}

fn newer_runtimes(subject: &Subject, libraries: &[GpuLibrary], driver: MajorMinor) -> Vec<Finding> {
    let shared = subject.host.files().filter_map(|file| {
        let version = runtime_version(file)?;
        let is_relaxed = subject.recipe.resources.older_drivers;
        Some((file.path, if is_relaxed { cuda::oldest_compatible(version) } else { version }))
    });
    // A runtime that is linked in shows only in the PTX, and runs on any driver of its major version.
    let linked = libraries.iter().filter(|library| library.is_loaded).filter_map(|library| {
        let entries = library.standard_containers().flat_map(|container| &container.entries);
        let majors = entries.filter_map(|entry| match entry.code {
            Code::Ptx { version } => Some(MajorMinor::of_cuda_version(toolkit_of(version)).0),
            _ => None,
        });
        Some((&library.path, MajorMinor(majors.max()?, 0)))
    });
    let refuse = |(path, needed): (&HostPath, MajorMinor)| {
        FindingKind::CudaRuntime.error(
            path,
            format!(
                "it needs a driver for CUDA {needed}, and the class admits drivers for {driver}"
            ),
            format!("pin a build for CUDA {driver}, or use a platform for CUDA {needed}"),
        )
    };
    shared.chain(linked).filter(|(_, needed)| *needed > driver).map(refuse).collect()
}

fn runtime_version(file: HostFile) -> Option<MajorMinor> {
    let name = file.path.name();
    let in_name = name.strip_prefix("libcudart.so.").filter(|version| version.contains('.'));
    // Since CUDA 11, a DLL's name and a soname keep one number for a whole major version.
    let is_runtime = name.starts_with("libcudart.so") || name.starts_with("cudart64_");
    let is_packaged = is_runtime && file.owner.name.contains("cuda");
    let version = in_name.or(is_packaged.then_some(&file.owner.version)).or_else(|| {
        name.strip_prefix("libcudart.so.").or(name.strip_prefix("cudart64_")?.get(..2))
    });
    version?.parse().ok()
}

fn newer_compiler(path: &HostPath, version: MajorMinor, driver: MajorMinor) -> Finding {
    let cause = format!(
        "this compiler writes PTX for CUDA {version}, which the class's drivers for {driver} refuse"
    );
    // Within one major version, the class has been narrowed unless the recipe says that it needs no PTX.
    let is_of_same_major = version.0 == driver.0;
    let fix = match is_of_same_major {
        true => "drop [resources] older_drivers, unless the app compiles only to cubins".to_owned(),
        false => format!("use a build for CUDA {driver}, or a platform for CUDA {version}"),
    };
    FindingKind::CudaRuntime.error(path, cause, fix).fatal_if(!is_of_same_major)
}

fn refused_cards(path: &HostPath, version: MajorMinor, needs: &CudaNeeds) -> Option<Finding> {
    let cards = needs.cards.known_cards();
    let refused = Vec::from_iter(cards.filter(|card| !cuda::compiles_for(version, *card)));
    // For a card that is too new, a program can ask for older PTX. For one too old, nothing helps.
    let is_any_too_old = refused.iter().any(|card| cuda::first_for_card(*card) <= version);
    (!refused.is_empty()).then(|| {
        FindingKind::GpuCompiler.error(
            path,
            format!(
                "the run-time compiler of CUDA {version} refuses compute capability {}, so compiling for such a card fails",
                listed(&refused)
            ),
            "set min_compute_capability or max_compute_capability under [resources], or waive \
             this if the app compiles nothing or asks for an older architecture",
        ).fatal_if(is_any_too_old)
    })
}
