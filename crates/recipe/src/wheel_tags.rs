//! Which of a release's wheels suits a target best.

use std::str::FromStr;

use boincpack_target::ONLY_X86_64;
use serde::Serialize;
use uv_platform_tags::{AbiTag, Arch, CPythonAbiVariants, LanguageTag, PlatformTag};

/// The newest kind of wheel that a platform's hosts can run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum WheelPlatform {
    /// 64-bit Windows.
    Windows,
    /// Hosts have at least glibc 2.`glibc_minor`.
    Manylinux {
        /// The 17 of 2.17.
        glibc_minor: u32,
    },
}

/// The CPython that a wheel must suit.
#[derive(Clone, Copy)]
pub struct WheelPython {
    /// The 9 of 3.9.
    pub minor: u32,
    /// Whether it is built without the global lock, and so loads only modules that are too.
    pub is_free_threaded: bool,
}

/// How well a wheel suits a target. The greater is the better, and the platform counts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WheelFit {
    platform: PlatformFit,
    python: PythonFit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum PlatformFit {
    Any,
    OwnSystem,
    /// Built for this minor version of glibc.
    Manylinux(u32),
}

/// Each number is the minor version of Python that the wheel was made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum PythonFit {
    AnyPython(u8),
    OwnCPython,
    StableAbi(u8),
    OwnAbi,
}

impl FromStr for WheelPlatform {
    type Err = String;

    fn from_str(tag: &str) -> Result<Self, String> {
        tag.parse().ok().as_ref().and_then(Self::of_tag).ok_or_else(|| {
            format!("`{tag}` is not a wheel tag that we know, as {ONLY_X86_64}; write win_amd64 or one like manylinux_2_17_x86_64")
        })
    }
}

impl WheelPlatform {
    /// uv's name for it.
    pub fn uv_name(self) -> String {
        match self {
            Self::Windows => "x86_64-pc-windows-msvc".to_owned(),
            Self::Manylinux { glibc_minor } => format!("x86_64-manylinux_2_{glibc_minor}"),
        }
    }

    fn of_tag(tag: &PlatformTag) -> Option<Self> {
        let glibc_minor = match tag {
            PlatformTag::WinAmd64 => return Some(Self::Windows),
            PlatformTag::Manylinux1 { arch: Arch::X86_64 } => 5,
            PlatformTag::Manylinux2010 { arch: Arch::X86_64 } => 12,
            PlatformTag::Manylinux2014 { arch: Arch::X86_64 } => 17,
            PlatformTag::Manylinux { major: 2, minor, arch: Arch::X86_64 } => u32::from(*minor),
            _ => return None,
        };
        Some(Self::Manylinux { glibc_minor })
    }

    /// How well a wheel suits `own` here. `None` if it cannot run.
    pub fn fit(self, file_name: &str, own: WheelPython) -> Option<WheelFit> {
        let mut fields = file_name.strip_suffix(".whl")?.rsplit('-');
        let platforms = fields.next()?;
        let abis = fields.next()?;
        let pythons = fields.next()?;
        let python_fits = tags(pythons)
            .flat_map(|python| tags(abis).filter_map(move |abi| python_fit(python, abi, own)));
        let platform_fits = tags(platforms).filter_map(|tag| self.platform_fit(&tag));
        Some(WheelFit { platform: platform_fits.max()?, python: python_fits.max()? })
    }

    fn platform_fit(self, tag: &PlatformTag) -> Option<PlatformFit> {
        match (self, tag, Self::of_tag(tag)) {
            (_, PlatformTag::Any, _) => Some(PlatformFit::Any),
            (Self::Windows, PlatformTag::WinAmd64, _)
            | (Self::Manylinux { .. }, PlatformTag::Linux { arch: Arch::X86_64 }, _) => {
                Some(PlatformFit::OwnSystem)
            }
            (
                Self::Manylinux { glibc_minor: have },
                _,
                Some(Self::Manylinux { glibc_minor: need }),
            ) => (need <= have).then_some(PlatformFit::Manylinux(need)),
            _ => None,
        }
    }
}

/// A wheel's build tag, in the order that the format gives to wheels which are otherwise the same.
pub fn build_tag(file_name: &str) -> Option<(u128, String)> {
    let [_, _, tag, _, _, _] = Vec::from_iter(file_name.split('-'))[..] else {
        return None;
    };
    let (number, rest) = tag.split_at(tag.find(|c: char| !c.is_ascii_digit()).unwrap_or(tag.len()));
    Some((number.parse().ok()?, rest.to_owned()))
}

/// The known tags in one field of a wheel's name, which has dots between them.
fn tags<Tag: FromStr>(field: &str) -> impl Iterator<Item = Tag> {
    field.split('.').filter_map(|tag| tag.parse().ok())
}

fn python_fit(python: LanguageTag, abi: AbiTag, own: WheelPython) -> Option<PythonFit> {
    let own_minor = u8::try_from(own.minor).ok()?;
    let is_own = python == LanguageTag::CPython { python_version: (3, own_minor) };
    match (python, abi) {
        (LanguageTag::CPython { python_version: (3, minor) }, AbiTag::Abi3) => {
            (minor <= own_minor && !own.is_free_threaded).then_some(PythonFit::StableAbi(minor))
        }
        (LanguageTag::Python { major: 3, minor }, AbiTag::None) => {
            (minor <= Some(own_minor)).then_some(PythonFit::AnyPython(minor.unwrap_or(0)))
        }
        (_, AbiTag::None) => is_own.then_some(PythonFit::OwnCPython),
        (_, AbiTag::CPython { python_version, variant }) => {
            let mut own_variant = CPythonAbiVariants::empty();
            own_variant.set(CPythonAbiVariants::Freethreading, own.is_free_threaded);
            let is_own_variant = variant.difference(CPythonAbiVariants::Pymalloc) == own_variant;
            (is_own && python_version == (3, own_minor) && is_own_variant)
                .then_some(PythonFit::OwnAbi)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_free_threaded_python_takes_only_its_own_modules() {
        let python = WheelPython { minor: 14, is_free_threaded: true };
        let fits = |tags| {
            WheelPlatform::Windows.fit(&format!("a-1-{tags}-win_amd64.whl"), python).is_some()
        };
        assert_eq!(
            ["cp314-cp314t", "py3-none", "cp314-cp314", "cp39-abi3"].map(fits),
            [true, true, false, false]
        );
    }

    #[test]
    fn build_tags_go_by_their_number_and_then_by_their_text() {
        let tags =
            ["", "2-", "2b-", "10-"].map(|tag| build_tag(&format!("a-1-{tag}py3-none-any.whl")));
        assert!(tags.is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn the_most_specific_wheel_that_can_run_wins() {
        let linux: WheelPlatform = "manylinux_2_17_x86_64".parse().unwrap();
        let python = WheelPython { minor: 9, is_free_threaded: false };
        let fit = |tags: &str| linux.fit(&format!("a-1.0-{tags}.whl"), python);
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
            "cp39-cp39t-manylinux1_x86_64",
            "cp39-cp39-manylinux2014_aarch64",
            "pp39-pypy39_pp73-manylinux1_x86_64",
        ] {
            assert_eq!(fit(unusable), None, "{unusable}");
        }
    }
}
