//! The compilers of GPU code that run on hosts.

use boincpack_pack::HostPath;
use boincpack_target::MajorMinor;
use boincpack_tree::HostFile;

use crate::Subject;

/// Each version of NVRTC or NVVM that ships, the oldest first, with one of its files.
pub fn gpu_compilers<'a>(subject: &'a Subject) -> Vec<(&'a HostPath, MajorMinor)> {
    let mut compilers = Vec::from_iter(subject.host.files().filter_map(compiler_version));
    compilers.sort_by_key(|(path, version)| (*version, path.name().len()));
    compilers.dedup_by_key(|(_, version)| *version);
    compilers
}

/// NVRTC's or NVVM's version, if this file shows one. Only NVRTC's built-ins name the minor version.
fn compiler_version(file: HostFile<'_>) -> Option<(&HostPath, MajorMinor)> {
    let name = file.path.name();
    let package = &file.owner.name;
    let is_compiler =
        ["libnvrtc.so", "nvrtc64_", "libnvvm.so", "nvvm64_"].iter().any(|s| name.starts_with(s));
    let version = if let Some(version) = name.strip_prefix("libnvrtc-builtins.so.") {
        version.parse().ok()?
    } else if let Some(rest) = name.strip_prefix("nvrtc-builtins64_") {
        let number: u32 = rest.strip_suffix(".dll")?.parse().ok()?;
        MajorMinor(number / 10, number % 10)
    } else if is_compiler && ["cuda", "nvidia-"].iter().any(|start| package.starts_with(start)) {
        file.owner.version.parse().ok()?
    } else {
        return None;
    };
    Some((file.path, version))
}
