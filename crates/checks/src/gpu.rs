//! Whether the GPU code can run on every card that a plan class admits.

use anyhow::Result;
use boincpack_analysis::{GpuLibrary, Subject};
use boincpack_binaries::fatbin::Container;
use boincpack_model::{CardSupport, CudaNeeds, Finding, FindingKind};
use boincpack_pack::HostPath;
use boincpack_recipe::RECIPE_FILE;
use boincpack_support::text::listed;
use boincpack_support::units::bytes;
use boincpack_target::ComputeCapability;

pub(crate) fn check(
    subject: &Subject,
    libraries: &[GpuLibrary],
    needs: &CudaNeeds,
) -> Result<Vec<Finding>> {
    let in_use = libraries.iter().filter(|library| library.is_main || library.is_loaded);
    let mut findings =
        Vec::from_iter(in_use.filter_map(|library| unserved_cards(subject, library, needs)));
    if !libraries.is_empty() && needs.ram_mib.is_none() {
        let cause = "it states no GPU memory, so the smallest cards get work";
        findings.push(FindingKind::GpuMemory.warning(
            RECIPE_FILE,
            cause,
            "set [resources] gpu_ram",
        ));
    }
    let has_no_code = libraries.is_empty() && !subject.host.paths().any(gives_kernels_at_run_time);
    if has_no_code {
        findings.push(FindingKind::GpuCode.warning(
            RECIPE_FILE,
            "its tasks take a GPU, and nothing in the cell holds GPU code",
            "pin a CUDA build of the main package, or use a CPU platform",
        ));
    }
    findings.extend(cpu_only_pytorch(subject)?.map(|finding| finding.fatal_if(has_no_code)));
    Ok(findings)
}

fn unserved_cards(subject: &Subject, library: &GpuLibrary, needs: &CudaNeeds) -> Option<Finding> {
    let cards = library.coverage(needs).cards.into_iter();
    let (unserved, served): (Vec<_>, Vec<_>) =
        cards.partition(|(_, support)| *support == CardSupport::None);
    let [unserved, served] =
        [unserved, served].map(|cards| Vec::from_iter(cards.into_iter().map(|(card, _)| card)));
    (!unserved.is_empty()).then(|| {
        let mut fix =
            format!("use another build, or set {} under [resources]", bounds(&served, &unserved));
        if subject.recipe.resources.older_drivers {
            fix += ". If it has PTX or zstd for that card, drop older_drivers there";
        }
        let cause =
            format!("it holds nothing that runs on compute capability {}", listed(&unserved));
        FindingKind::GpuCode.error(&library.path, cause, fix).fatal_if(library.is_main)
    })
}

/// The keys that keep the `unserved` cards out, with their values if bounds can do that. Both lists are in order.
fn bounds(served: &[ComputeCapability], unserved: &[ComputeCapability]) -> String {
    match served.first().zip(served.last()) {
        Some((oldest, newest)) if !unserved.iter().any(|card| oldest < card && card < newest) => {
            let least = unserved
                .iter()
                .any(|card| card < oldest)
                .then(|| format!("min_compute_capability = \"{oldest}\""));
            let most = unserved
                .iter()
                .any(|card| card > newest)
                .then(|| format!("max_compute_capability = \"{newest}\""));
            Vec::from_iter(least.into_iter().chain(most)).join(" and ")
        }
        _ => "min_compute_capability or max_compute_capability".to_owned(),
    }
}

/// Other packages' GPU code would hide that the app's own has none.
fn cpu_only_pytorch(subject: &Subject) -> Result<Option<Finding>> {
    let mut files = subject.host.files();
    let Some(file) =
        files.find(|file| file.path.inside.ends_with("site-packages/torch/version.py"))
    else {
        return Ok(None);
    };
    let source = file.data.content.to_vec()?;
    let says_no_cuda = |line: &str| line.starts_with("cuda") && line.trim_end().ends_with("= None");
    Ok(String::from_utf8_lossy(&source).lines().any(says_no_cuda).then(|| {
        FindingKind::GpuCode.warning(
            file.path,
            format!("its tasks take a GPU, and {} is a CPU-only build of PyTorch", file.owner),
            "ask conda for pytorch-gpu, or add PyTorch's own index for this CUDA under [env] indexes",
        )
    }))
}

/// What a split has to leave whole, in one finding that names the library with the most.
pub(crate) fn left_whole(libraries: &[GpuLibrary]) -> Option<Finding> {
    let whole_size = |library: &GpuLibrary| -> u64 {
        let whole = library.containers.iter().filter(|container| !container.is_understood);
        whole.map(Container::size).sum()
    };
    let affected = Vec::from_iter(libraries.iter().filter(|library| whole_size(library) > 0));
    let worst = affected.iter().max_by_key(|library| whole_size(library))?;
    let whole = bytes(libraries.iter().map(whole_size).sum());
    let all = bytes(libraries.iter().map(GpuLibrary::size).sum());
    let place = match affected.len() {
        1 => "this library".to_owned(),
        count => format!("{count} libraries, of which this has the most"),
    };
    let cause =
        format!("{whole} of the {all} of GPU code is not understood and stays whole, in {place}");
    Some(FindingKind::GpuSplit.warning(&worst.path, cause, "none is needed"))
}

/// A compiler of GPU code, or kernels in a file of their own.
fn gives_kernels_at_run_time(path: &HostPath) -> bool {
    let name = path.name().to_lowercase();
    ["nvrtc", "nvvm"].iter().any(|compiler| name.contains(compiler))
        || [".ptx", ".cubin", ".fatbin", ".cl"].iter().any(|ending| name.ends_with(ending))
}
