//! Telling from a project's packages which platforms it needs.

use boincpack_target::Os;

use crate::draft::{Draft, SourceLine};

/// Their usual builds use a card, and their names do not say so.
const GPU_WHEELS: [&str; 5] = ["xgboost", "cupy", "pycuda", "triton", "warp-lang"];
const GPU_CONDA_PACKAGES: [&str; 6] =
    ["openmm", "cupy", "pycuda", "jaxlib", "tensorflow", "xgboost"];
const OPENCL_PACKAGES: [&str; 4] = ["pyopencl", "gputools", "pyclesperanto", "reikna"];
/// Only such a package's build for the CPU speaks for the whole app.
const FRAMEWORKS: [&str; 6] = ["tensorflow", "jax", "torch", "pytorch", "xgboost", "py-xgboost"];
/// Their builds for CUDA are for Linux alone.
const NO_CUDA_ON_WINDOWS: [&str; 6] = ["jax", "tensorflow", "gpu4pyscf", "cudf", "cuml", "cugraph"];

impl Draft {
    /// `version` is the CUDA version that a line asks for, or `cpu`.
    pub fn call_for(&mut self, place: SourceLine, version: &str) {
        let mut numbers = version.split('.').map(|part| part.parse::<u32>().ok());
        let toolkit = match (numbers.next().flatten(), numbers.next().flatten()) {
            _ if version == "cpu" => "cpu",
            (Some(..=10), _) => "cuda102",
            (Some(11), Some(..=3)) => "cuda113",
            (Some(11 | 12), _) => "cuda12",
            (Some(13), _) => "cuda13",
            (Some(_), _) => return self.lacks_platform(place, &format!("CUDA {version}")),
            (None, _) => return,
        };
        match self.hints.toolkit.replace(toolkit) {
            None => self.note(place, format!("this calls for the {toolkit} platforms")),
            Some(other) if other != toolkit => {
                self.hints.toolkit = Some(if other == "cpu" { toolkit } else { other });
                let both = format!("this is for {toolkit}, and an earlier line for {other}");
                self.note(place, both + "; check [app] platforms");
            }
            Some(_) => {}
        }
    }

    /// `build` is a conda build or a wheel's local version: `py3.9_cuda11.3_0`, `cpu_mkl*`, `cu113`.
    pub fn call_for_build(&mut self, place: SourceLine, build: &str) {
        let after_cuda =
            build.split_once("cuda").map(|(_, rest)| rest).or(build.strip_prefix("cu"));
        if let Some(rest) = after_cuda {
            let version = rest.chars().take_while(|c| c.is_ascii_digit() || *c == '.');
            let digits: String = version.filter(|c| *c != '.').collect();
            let major_len = if digits.starts_with('9') { 1 } else { 2 };
            if let Some((major, minor)) = digits.split_at_checked(major_len) {
                self.call_for(place, &format!("{major}.{minor}"));
            }
        } else if build.contains("rocm") {
            self.lacks_platform(place, "ROCm");
        } else if build.split(['_', '*', '.']).any(|word| word == "cpu") {
            self.call_for(place, "cpu");
        }
    }

    /// `versions` is what follows PyTorch's name. Its builds for CUDA 10.2 and 11.3 end at 1.12.
    pub fn call_for_pytorch(&mut self, place: SourceLine, versions: &str) {
        let is_old = versions.split(',').any(|bound| {
            let bound = bound.replace(' ', "");
            let number = bound.trim_start_matches(['=', '<', '~']);
            number.starts_with("1.") || ["<2", "<2.0", "<2.0.0"].contains(&bound.as_str())
        });
        self.hints.has_old_pytorch |= is_old;
        if !is_old {
            self.hints.any_card.get_or_insert(format!(
                "{place}: PyTorch 2 calls for the cuda12 platforms. On Windows, only PyTorch's \
                 own index has a build for CUDA"
            ));
        }
    }

    /// Reads a wheel's name and extras: `cupy-cuda12x`, `jax[cuda12]`, `tensorflow-cpu`.
    pub fn call_for_python_package(
        &mut self,
        place: SourceLine,
        name: &str,
        extras: &[String],
        versions: &str,
    ) {
        self.call_for_opencl(place, name);
        if name == "torch" {
            self.call_for_pytorch(place, versions);
        }
        let words = name.split('-').skip(1).chain(extras.iter().flat_map(|extra| extra.split('-')));
        let mut uses_card = GPU_WHEELS.contains(&name);
        for word in words {
            let version = word.strip_prefix("cuda").or(word.strip_prefix("cu"));
            if version.is_some_and(|version| version.starts_with(|c: char| c.is_ascii_digit())) {
                self.call_for_build(place, word);
                uses_card = true;
            } else if word == "cpu"
                && name.split('-').next().is_some_and(|stem| FRAMEWORKS.contains(&stem))
            {
                self.call_for(place, "cpu");
            }
            uses_card |= ["cuda", "gpu"].contains(&word);
        }
        if uses_card {
            self.call_for_any_card(place, name);
        }
        if uses_card
            && name.split('-').next().is_some_and(|stem| NO_CUDA_ON_WINDOWS.contains(&stem))
        {
            let note =
                format!("{place}: Windows is left out, as {name} has no build for CUDA there");
            self.hints.not_on_windows.get_or_insert(note);
        }
    }

    /// For a conda package whose version and build say nothing of CUDA.
    pub fn call_for_conda_package(&mut self, place: SourceLine, name: &str) {
        self.call_for_opencl(place, name);
        if name.strip_suffix("-cpu").is_some_and(|stem| FRAMEWORKS.contains(&stem)) {
            self.call_for(place, "cpu");
        } else if GPU_CONDA_PACKAGES.contains(&name)
            || name.ends_with("-gpu")
            || name.starts_with("cuda-")
        {
            self.call_for_any_card(place, name);
        }
    }

    fn call_for_opencl(&mut self, place: SourceLine, name: &str) {
        if OPENCL_PACKAGES.contains(&name) {
            self.hints
                .opencl
                .get_or_insert(format!("{place}: {name} calls for the opencl platforms"));
        } else if name == "openmm" {
            self.note(place, "OpenMM also runs on AMD's and Intel's cards; to serve those, add linux-opencl and windows-opencl under [app] platforms");
        }
    }

    fn call_for_any_card(&mut self, place: SourceLine, name: &str) {
        self.hints.any_card.get_or_insert(format!(
            "{place}: {name} can use a card, so it calls for the cuda12 platforms"
        ));
    }

    fn lacks_platform(&mut self, place: SourceLine, needed: &str) {
        self.hints.unserved.push(format!(
            "{place}: no platform of ours is for {needed}; pin a build for CUDA 13 or older, \
             or write a platform file and name it with --platform"
        ));
    }

    /// For an app that takes a card, whose driver is the volunteer's.
    pub fn leave_out_cpu_drivers(&mut self) {
        let is_driver = |line: &str| {
            let name = line.rsplit("::").next().unwrap_or(line).to_lowercase();
            ["pocl", "intel-opencl-rt", "oclgrind"].iter().any(|start| name.starts_with(start))
        };
        for packages in self.packages.values_mut() {
            for list in [&mut packages.conda.0, &mut packages.pypi.0] {
                for (line, place) in std::mem::take(list) {
                    let kept = (!is_driver(&line))
                        .then(|| line.replace("[pocl]", "").replace("[oclgrind]", ""));
                    if kept.as_ref() != Some(&line) {
                        let driver =
                            if kept.is_some() { format!("the extra of {line}") } else { line };
                        self.notes.insert(format!("{place}: {driver} is left out, as a volunteer's card brings its own OpenCL driver"));
                    }
                    list.extend(kept.map(|line| (line, place)));
                }
            }
        }
    }

    /// For a user who named none.
    pub fn choose_platforms(&mut self) -> Vec<String> {
        self.faults.extend(self.hints.unserved.drain(..));
        let toolkits = match (self.hints.toolkit, self.hints.any_card.take()) {
            (Some("cpu") | None, _) if self.hints.opencl.is_some() => {
                self.notes.extend(self.hints.opencl.take());
                vec!["opencl"]
            }
            (Some(toolkit), _) => vec![toolkit],
            (None, _) if self.hints.has_old_pytorch => vec!["cuda102", "cuda113"],
            (None, Some(note)) => {
                self.notes.insert(note);
                vec!["cuda12"]
            }
            (None, None) => {
                self.notes.insert("no package is known to need a GPU; if yours does, write cuda12 for cpu under [app] platforms".to_owned());
                vec!["cpu"]
            }
        };
        if self.hints.opencl.is_some() {
            self.notes.insert("a package uses OpenCL; to serve AMD's and Intel's cards too, add the opencl platforms".to_owned());
        }
        let mut systems = Os::ALL.to_vec();
        systems.retain(|os| self.hints.systems.is_empty() || self.hints.systems.contains(os));
        if let (Some(note), 2) = (self.hints.not_on_windows.take(), systems.len()) {
            self.notes.insert(note);
            systems = vec![Os::Linux];
        }
        let names = |os| toolkits.iter().map(move |toolkit| format!("{os}-{toolkit}"));
        systems.into_iter().flat_map(names).collect()
    }
}
