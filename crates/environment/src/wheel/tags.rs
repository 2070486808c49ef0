//! Which of a release's wheels suits a target best.

use std::str::FromStr;

use serde::Serialize;

use crate::platform::ONLY_X86_64;

/// The newest kind of wheel that a platform's hosts can run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum WheelPlatform {
    Windows,
    /// Hosts have at least glibc 2.`glibc_minor`.
    Manylinux {
        glibc_minor: u32,
    },
}

impl FromStr for WheelPlatform {
    type Err = String;

    fn from_str(tag: &str) -> Result<Self, String> {
        let glibc_minor = match tag.strip_suffix("_x86_64") {
            None if tag == "win_amd64" => return Ok(Self::Windows),
            None => None,
            Some("manylinux1") => Some(5),
            Some("manylinux2010") => Some(12),
            Some("manylinux2014") => Some(17),
            Some(name) => name.strip_prefix("manylinux_2_").and_then(|minor| minor.parse().ok()),
        };
        glibc_minor.map(|glibc_minor| Self::Manylinux { glibc_minor }).ok_or_else(|| {
            format!("`{tag}` is not a wheel tag that we know, as {ONLY_X86_64}; write win_amd64 or one like manylinux_2_17_x86_64")
        })
    }
}

impl WheelPlatform {
    pub fn uv_name(self) -> String {
        match self {
            Self::Windows => "x86_64-pc-windows-msvc".to_owned(),
            Self::Manylinux { glibc_minor } => format!("x86_64-manylinux_2_{glibc_minor}"),
        }
    }

    /// How well a wheel suits CPython 3.`python_minor` here. Higher is better; `None` cannot run.
    pub fn fit(self, file_name: &str, python_minor: u32) -> Option<(u32, u32)> {
        let mut tags = file_name.strip_suffix(".whl")?.rsplit('-');
        let (platforms, abis, pythons) = (tags.next()?, tags.next()?, tags.next()?);
        let pairs =
            pythons.split('.').flat_map(|python| abis.split('.').map(move |abi| (python, abi)));
        let python = pairs.filter_map(|(python, abi)| python_fit(python, abi, python_minor));
        let platform = platforms.split('.').filter_map(|tag| self.platform_fit(tag));
        Some((platform.max()?, python.max()?))
    }

    fn platform_fit(self, tag: &str) -> Option<u32> {
        match (self, tag.parse()) {
            _ if tag == "any" => Some(0),
            (Self::Windows, Ok(Self::Windows)) => Some(1),
            (Self::Manylinux { .. }, _) if tag == "linux_x86_64" => Some(1),
            (Self::Manylinux { glibc_minor: have }, Ok(Self::Manylinux { glibc_minor: need })) => {
                (need <= have).then_some(need)
            }
            _ => None,
        }
    }
}

fn python_fit(python: &str, abi: &str, minor: u32) -> Option<u32> {
    let at_most_ours = |prefix| python.strip_prefix(prefix)?.parse().ok().filter(|n| *n <= minor);
    let exact = format!("cp3{minor}");
    match abi {
        "abi3" => at_most_ours("cp3").map(|built_for: u32| 200 + built_for),
        "none" if python == exact => Some(100),
        "none" if python == "py3" => Some(0),
        "none" => at_most_ours("py3"),
        _ => (python == exact && abi.trim_end_matches('m') == exact).then_some(300),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_wheel_that_can_run_wins() {
        let linux: WheelPlatform = "manylinux_2_17_x86_64".parse().unwrap();
        let fit = |tags: &str| linux.fit(&format!("a-1.0-{tags}.whl"), 9);
        let worst_first = [
            "py2.py3-none-any",
            "cp39-cp39-manylinux1_x86_64",
            "cp36-abi3-manylinux2014_x86_64",
            "cp39-cp39-manylinux_2_17_x86_64.manylinux2014_x86_64",
        ];
        assert!(worst_first.map(|tags| fit(tags).unwrap()).is_sorted_by(|a, b| a < b));
        for unusable in [
            "cp39-cp39-manylinux_2_28_x86_64",
            "cp39-cp39-musllinux_1_1_x86_64",
            "cp39-cp39-win_amd64",
            "cp310-abi3-manylinux1_x86_64",
            "pp39-pypy39_pp73-manylinux1_x86_64",
        ] {
            assert_eq!(fit(unusable), None, "{unusable}");
        }
    }
}
