//! The count of an install's repairs, by which a job learns of one that another task has made.

use std::io::{self, Write};
use std::path::Path;

use boincpack_support::files::attempt;

use crate::plain;

const FILE: &str = "repairs";

/// One kind of repair, as the byte that is appended to the file for it.
#[derive(Clone, Copy, PartialEq)]
pub enum Repair {
    /// A task may have read what was not released: a file was changed, added or missing.
    Damage = b'.' as isize,
    /// Only such things as a mode or the install's own path were put right.
    Harmless = b'-' as isize,
}

/// How often any task has repaired a tree.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Repairs {
    /// Repairs of either kind.
    pub all: u64,
    /// Those after which all work in progress must be done again.
    pub of_damage: u64,
}

impl Repairs {
    pub(super) fn read(state: &Path) -> Self {
        let marks = plain::read(&state.join(FILE)).unwrap_or_default();
        let damage = marks.iter().filter(|mark| **mark != Repair::Harmless as u8);
        Self { all: marks.len() as u64, of_damage: damage.count() as u64 }
    }
}

impl Repair {
    /// To be called before the repair, which removes the only other evidence.
    pub fn count(self, state: &Path) -> io::Result<()> {
        let path = state.join(FILE);
        attempt("write", &path, || {
            let mut file = plain::open_to_append(&path)?;
            file.write_all(&[self as u8]).and_then(|()| file.sync_all())
        })
    }
}
