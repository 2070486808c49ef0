//! Names and numbers that BOINC would misread if they were written any other way.

use boincpack_target::Vendor;
use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

/// An app version's number: 100 times the major plus the minor.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr,
)]
pub struct Version(u32);

impl Version {
    /// The version with this number: 404 is 4.04.
    pub fn from_number(number: u32) -> Self {
        Self(number)
    }

    /// Its number, as BOINC's database has it.
    pub fn number(self) -> u32 {
        self.0
    }

    /// After 4.99 comes 5.00.
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// What `update_versions` makes of a folder's name: 4.1 and 4.1.7 are 4.01, and 4 is 0.04.
    pub fn of_folder(name: &str) -> Option<Self> {
        let mut numbers = name.split('.').map(str::parse::<u32>);
        let first = numbers.next()?.ok()?;
        match numbers.next() {
            Some(minor) => first.checked_mul(100)?.checked_add(minor.ok()?).map(Self),
            None => Some(Self(first)),
        }
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match major_minor(text) {
            Some((major, minor, 2)) if major < 10_000_000 && major + minor > 0 => {
                Ok(Self(100 * major + minor))
            }
            Some((major, minor, 1)) => Err(format!(
                "version `{text}` is ambiguous; write \"{major}.0{minor}\" or \"{major}.{minor}0\""
            )),
            _ => Err(format!(
                "`{text}` is not a BOINC version; write a major and two minor digits, \
                 such as \"4.04\""
            )),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:02}", self.0 / 100, self.0 % 100)
    }
}

/// Also gives the number of digits in the minor.
fn major_minor(text: &str) -> Option<(u32, u32, usize)> {
    let (major, minor) = text.trim().split_once('.')?;
    let number = |part: &str| part.parse().ok().filter(|_| !part.starts_with('+'));
    Some((number(major)?, number(minor)?, minor.len()))
}

/// BOINC puts names into SQL and shell commands unescaped.
pub fn check_name(name: &str, longest: usize) -> Result<(), String> {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if name.is_empty() || !name.chars().all(is_safe) || name.contains("..") {
        return Err(format!(
            "BOINC cannot use the name `{name}`; use letters, digits, `_`, `-` and single dots"
        ));
    }
    if name.starts_with(['.', '-']) || name.ends_with('.') || name.len() > longest {
        return Err(format!(
            "BOINC cannot use the name `{name}`; use at most {longest} characters, \
             and start and end with a letter or digit"
        ));
    }
    Ok(())
}

/// BOINC guesses what a class needs from these words, anywhere in its name. A class has its `own`.
fn misread_words(own: &[&str]) -> impl Iterator<Item = &'static str> {
    /// Clients read these in any class.
    const SOFTWARE: [&str; 4] = ["opencl", "vbox", "docker", "wsl"];
    /// The scheduler and clients both look for `cuda` first, so only other classes are misread.
    const VENDORS: [&str; 6] = ["cuda", "nvidia", "ati", "amd", "intel_gpu", "apple_gpu"];
    let vendors = VENDORS.into_iter().filter(|_| !own.contains(&"cuda"));
    SOFTWARE.into_iter().chain(vendors).filter(|word| !own.contains(word))
}

/// Breaks up each word but its `own` that BOINC would misread in a plan class: `simulation` holds `ati`.
pub fn without_misread_words(name: &str, own: &[&str]) -> String {
    misread_words(own).fold(name.to_owned(), |name, word| {
        name.replace(word, &format!("{}_{}", &word[..1], &word[1..]))
    })
}

/// The vendor whose cards the scheduler books for a class of this name.
pub fn vendor_in_name(plan_class: &str) -> Option<Vendor> {
    let words = [
        ("cuda", Vendor::Nvidia),
        ("nvidia", Vendor::Nvidia),
        ("ati", Vendor::Amd),
        ("amd", Vendor::Amd),
        ("intel_gpu", Vendor::Intel),
    ];
    words.into_iter().find(|(word, _)| plan_class.contains(word)).map(|(_, vendor)| vendor)
}

/// The most characters in a plan class's name.
pub const LONGEST_PLAN_CLASS: usize = 63;

/// Refuses a name that would make BOINC mistake the class's hardware, for which its `own` words stand.
pub fn check_plan_class(name: &str, own: &[&str]) -> Result<(), String> {
    check_name(name, LONGEST_PLAN_CLASS)?;
    let mut misread = ["__"].into_iter().chain(misread_words(own));
    if let Some(word) = misread.find(|word| name.contains(word)) {
        return Err(format!(
            "BOINC would misread `{word}` in the plan class `{name}`; \
             choose another name under [plan_classes]"
        ));
    }
    if let Some(word) = own.iter().find(|word| !name.contains(**word)) {
        return Err(format!(
            "the plan class `{name}` must contain `{word}`, or hosts are not offered it"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_have_two_minor_digits() {
        for (text, number) in [("4.04", 404), ("4.10", 410), ("0.01", 1), ("12.00", 1200)] {
            let version: Version = text.parse().unwrap();
            assert_eq!((version.number(), version.to_string().as_str()), (number, text));
        }
        for bad in ["4", "4.1", "4.100", "4.1.7", "0.00", "v4.04", "4,04", "99999999.00"] {
            assert!(bad.parse::<Version>().is_err(), "{bad}");
        }
    }

    #[test]
    fn folders_are_numbered_as_update_versions_does() {
        let numbers = ["4.1", "4.1.7", "4.10", "4.100", "4", "old"].map(Version::of_folder);
        assert_eq!(
            numbers,
            [Some(401), Some(401), Some(410), Some(500), Some(4), None].map(|n| n.map(Version))
        );
        assert_eq!(Version(499).next().to_string(), "5.00");
    }

    #[test]
    fn plan_classes_hold_no_word_that_clients_misread() {
        assert_eq!(check_plan_class("cuda1131", &["cuda"]), Ok(()));
        for bad in ["gpu113", "cuda113__app", "cuda113_vboxer", "cuda 113"] {
            assert!(check_plan_class(bad, &["cuda"]).is_err(), "{bad}");
        }
        assert_eq!(check_plan_class("opencl_intel_gpu", &["opencl", "intel_gpu"]), Ok(()));
        for bad in ["intel_gpu", "simulation_opencl_intel_gpu", "cuda_opencl_intel_gpu"] {
            assert!(check_plan_class(bad, &["opencl", "intel_gpu"]).is_err(), "{bad}");
        }
        for word in ["ati", "amd", "intel_gpu", "apple_gpu", "nvidia", "cuda", "wsl", "docker"] {
            let name = format!("n{word}{word}_cpu");
            assert!(check_plan_class(&name, &[]).is_err(), "{name}");
            assert!(!without_misread_words(&name, &[]).contains(word), "{name}");
        }
        assert_eq!(without_misread_words("namd_newslab_cuda12", &["cuda"]), "namd_new_slab_cuda12");
    }
}
