//! CUDA fat binaries: containers that hold one kernel set, compiled for several architectures.
//!
//! NVIDIA does not publish the layout. Tests compare what we read with what `cuobjdump` lists.

mod entry;
mod frame;
mod scan;

use std::ops::Range;

pub use entry::{Architecture, Code, CodeEntry, Scope};
pub(crate) use entry::{entry_bytes, flag, generation, kind};
pub use frame::BareFrame;
pub use scan::{Section, read};
pub(crate) use scan::{read_sections, sections};

/// The magic number, version 1 and the header's length. The length of the entries follows.
pub(crate) const CONTAINER_START: [u8; 8] = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];
pub(crate) const CONTAINER_HEADER: u64 = 16;

/// One set of kernels, with an entry for each architecture.
#[derive(Clone, Debug, PartialEq)]
pub struct Container {
    /// Its header and entries, in the file.
    pub range: Range<u64>,
    /// Its entries, in order.
    pub entries: Vec<CodeEntry>,
    /// False if an entry's kind, version or flags are new to us, or the entries do not fill it.
    pub is_understood: bool,
    /// Whether it lies among the library's own data, where that library may find an entry by
    /// its offset. The others lie in the standard sections, and go to the driver whole.
    pub is_embedded: bool,
    /// Set if it is no real container, but one cubin in a zstd frame. That counts as embedded.
    pub bare: Option<BareFrame>,
}

impl Container {
    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// What a driver may load on `card`: the newest machine code that runs there, or else the
    /// newest such PTX. The newest of each scope counts: a driver has been seen to take `sm_90a`
    /// before `sm_90`, but NVIDIA states no order among them.
    pub fn choice(&self, card: Architecture) -> impl Iterator<Item = &CodeEntry> {
        let has_machine_code = self.entries.iter().any(|entry| entry.is_machine_code_for(card));
        self.newest_for(card, move |code| match code {
            Code::Cubin => true,
            Code::Ptx { .. } => !has_machine_code,
            Code::LtoIr | Code::Unknown => false,
        })
    }

    /// Every entry that must stay for `card`. No driver loads LTO IR, but a linker that runs on
    /// the host may ask for it. How a library chooses among its embedded entries is not known.
    pub fn needed_by(&self, card: Architecture) -> Vec<&CodeEntry> {
        if self.is_embedded {
            return self.entries.iter().filter(|entry| entry.runs_on(card)).collect();
        }
        self.choice(card).chain(self.newest_for(card, |code| code == Code::LtoIr)).collect()
    }

    /// Of the wanted entries that run on `card`, the newest of each scope.
    fn newest_for(
        &self,
        card: Architecture,
        is_wanted: impl Fn(Code) -> bool + Copy,
    ) -> impl Iterator<Item = &CodeEntry> {
        let usable = self.entries.iter().filter(move |e| is_wanted(e.code) && e.runs_on(card));
        usable.clone().filter(move |entry| {
            let mut rivals = usable.clone().filter(|rival| rival.scope == entry.scope);
            rivals.all(|rival| rival.architecture <= entry.architecture)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;
    use crate::sample::{fat_binary, library_of};

    fn container(names: &str) -> Container {
        let file = library_of(&fat_binary(&Vec::from_iter(names.split(' ')), 8));
        read(Cursor::new(file)).unwrap().remove(0)
    }

    fn names<'a>(entries: impl IntoIterator<Item = &'a CodeEntry>) -> String {
        Vec::from_iter(entries.into_iter().map(CodeEntry::to_string)).join(" ")
    }

    #[test]
    fn each_card_gets_what_nvidias_rules_give_it() {
        let old = "sm_60 sm_61 sm_75 compute_50 compute_75";
        let exact = "sm_90 sm_90a compute_90a sm_100a compute_80";
        let family = "sm_100f sm_103f compute_100f compute_120f";
        for (entries, card, expected) in [
            (old, 35, ""),
            (old, 52, "compute_50"),
            (old, 60, "sm_60"),
            (old, 62, "sm_61"),
            (old, 70, "compute_50"),
            (old, 75, "sm_75"),
            (old, 120, "compute_75"),
            (exact, 90, "sm_90 sm_90a"),
            (exact, 100, "sm_100a"),
            (exact, 103, "compute_80"),
            (family, 100, "sm_100f"),
            (family, 107, "sm_103f"),
            (family, 110, ""),
            (family, 121, "compute_120f"),
            (family, 130, ""),
            ("sm_100f sm_103", 103, "sm_100f sm_103"),
            ("lto_50 compute_50", 86, "compute_50"),
        ] {
            let container = container(entries);
            assert!(container.is_understood, "{entries}");
            assert_eq!(names(container.choice(card)), expected, "{entries} on {card}");
        }
    }

    #[test]
    fn lto_ir_stays_beside_machine_code_and_an_embedded_container_keeps_all_that_runs() {
        let mut container = container("lto_50 lto_80 lto_90 sm_75 sm_80 sm_86 compute_70");
        assert_eq!(names(container.needed_by(86)), "sm_86 lto_80");
        container.is_embedded = true;
        assert_eq!(names(container.needed_by(86)), "lto_50 lto_80 sm_80 sm_86 compute_70");
    }
}
