//! Telling from a project's packages which platforms it needs.

use crate::draft::{Draft, SourceLine};

#[derive(Default)]
pub struct Hints {
    /// The tag of the platforms that a line calls for outright.
    toolkit: Option<&'static str>,
    /// A line that asks for PyTorch 2 or for the newest, which count if no other line says more.
    new_pytorch: Option<String>,
    /// Lines that none of our platforms can serve.
    unserved: Vec<String>,
}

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
        if !is_old {
            self.hints.new_pytorch.get_or_insert(place.to_string());
        }
    }

    fn lacks_platform(&mut self, place: SourceLine, needed: &str) {
        self.hints.unserved.push(format!(
            "{place}: no platform of ours is for {needed}; pin a build for CUDA 13 or older, \
             or write a platform file and name it with --platform"
        ));
    }

    /// For a user who named none.
    pub fn choose_platforms(&mut self) -> Vec<String> {
        self.faults.append(&mut self.hints.unserved);
        if let (None, Some(place)) = (self.hints.toolkit, &self.hints.new_pytorch) {
            self.hints.toolkit = Some("cuda12");
            self.notes.push(format!(
                "{place}: PyTorch 2 calls for the cuda12 platforms. On Windows, only PyTorch's \
                 own index has a build for CUDA"
            ));
        }
        let toolkits =
            self.hints.toolkit.map_or(vec!["cuda102", "cuda113"], |toolkit| vec![toolkit]);
        let names = |os| toolkits.iter().map(move |toolkit| format!("{os}-{toolkit}"));
        ["linux", "windows"].into_iter().flat_map(names).collect()
    }
}
