//! Whether the GPU code can run on every card and driver that a plan class admits.

use boincpack_analysis::{CardSupport, GpuLibrary, Subject, toolkit_of};
use boincpack_binaries::fatbin::Code;
use boincpack_boinc::server::{GpuNeeds, PlanClass};
use boincpack_recipe::{MajorMinor, RECIPE_FILE};
use boincpack_tree::HostPath;

use crate::{Finding, FindingKind};

pub(crate) fn check(
    subject: &Subject,
    libraries: &[GpuLibrary],
    class: &PlanClass,
) -> Vec<Finding> {
    let Some(needs) = &class.gpu else {
        return Vec::new();
    };
    let mut findings = Vec::from_iter(newer_runtimes(subject, libraries, needs));
    for library in libraries.iter().filter(|library| library.is_main || library.is_loaded) {
        let cards = library.coverage(needs).cards.into_iter();
        let unserved = cards.filter(|(_, support)| *support == CardSupport::None);
        let unserved: Vec<String> = unserved.map(|(card, _)| card.to_string()).collect();
        if !unserved.is_empty() {
            let finding = FindingKind::GpuCode.error(
                &library.path,
                format!("it holds nothing that runs on compute capability {}", unserved.join(", ")),
                "use another build, or set min_compute_capability or max_compute_capability under [resources]",
            );
            findings.push(finding.fatal_if(library.is_main));
        }
    }
    if !libraries.is_empty() && needs.ram_mib.is_none() {
        let cause = "it states no GPU memory, so the smallest cards get work";
        findings.push(FindingKind::GpuMemory.warning(
            RECIPE_FILE,
            cause,
            "set [resources] gpu_ram",
        ));
    }
    if libraries.is_empty() && !subject.host.paths().any(gives_kernels_at_run_time) {
        findings.push(FindingKind::GpuCode.warning(
            RECIPE_FILE,
            "its tasks take a GPU, and nothing in the cell holds GPU code",
            "pin a CUDA build of the main package, or use a CPU platform",
        ));
    }
    findings
}

/// What a split has to leave whole.
pub(crate) fn left_whole(subject: &Subject, libraries: &[GpuLibrary]) -> Vec<Finding> {
    let warn = |library: &GpuLibrary| {
        let containers = library.splittable(subject.host.open(&library.path)?.data);
        let whole = containers.iter().filter(|container| !container.is_understood).count();
        let cause = format!(
            "{whole} of its {} containers are not fully understood, and stay whole",
            containers.len()
        );
        (whole > 0).then(|| FindingKind::GpuSplit.warning(&library.path, cause, "none is needed"))
    };
    libraries.iter().filter_map(warn).collect()
}

/// A compiler of GPU code, or kernels in a file of their own.
fn gives_kernels_at_run_time(path: &HostPath) -> bool {
    let name = path.name().to_lowercase();
    ["nvrtc", "nvvm"].iter().any(|compiler| name.contains(compiler))
        || [".ptx", ".cubin", ".fatbin", ".cl"].iter().any(|ending| name.ends_with(ending))
}

fn newer_runtimes(subject: &Subject, libraries: &[GpuLibrary], needs: &GpuNeeds) -> Vec<Finding> {
    let shared = subject.host.files().filter_map(|file| {
        let name = file.path.name();
        let in_name = name.strip_prefix("libcudart.so.").filter(|version| version.contains('.'));
        // Since CUDA 11, a DLL's name and a soname keep one number for a whole major version.
        let is_runtime = name.starts_with("libcudart.so") || name.starts_with("cudart64_");
        let is_packaged = is_runtime && file.owner.name.contains("cuda");
        let version = in_name.or(is_packaged.then_some(&file.owner.version)).or_else(|| {
            name.strip_prefix("libcudart.so.").or(name.strip_prefix("cudart64_")?.get(..2))
        });
        Some((file.path, version?.parse::<MajorMinor>().ok()?.as_cuda_version()))
    });
    // A runtime that is linked in shows only in the PTX, and runs on any driver of its major version.
    let linked = libraries.iter().filter(|library| library.is_loaded).filter_map(|library| {
        let entries = library.containers.iter().flat_map(|container| &container.entries);
        let toolkits = entries.filter_map(|entry| match entry.code {
            Code::Ptx { version } => Some(toolkit_of(version) / 1000 * 1000),
            _ => None,
        });
        Some((&library.path, toolkits.max()?))
    });
    let newer = shared.chain(linked).filter(|(_, version)| *version > needs.min_cuda_version);
    let shown = |version: u32| format!("{}.{}", version / 1000, version % 1000 / 10);
    let refuse = |(path, version)| {
        let (needed, lowest) = (shown(version), shown(needs.min_cuda_version));
        FindingKind::CudaRuntime.error(
            path,
            format!(
                "it needs a driver for CUDA {needed}, and the class admits drivers for {lowest}"
            ),
            format!("pin a build for CUDA {lowest}, or use a platform for CUDA {needed}"),
        )
    };
    newer.map(refuse).collect()
}
