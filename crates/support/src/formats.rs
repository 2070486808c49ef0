//! The versions of a stored format that a reader takes.

use std::fmt;

/// Every version from the first that was released to the newest that is known.
///
/// A writer uses the lowest version that can hold its content, so that older readers take all that
/// they can understand, and unchanged content keeps its bytes.
#[derive(Clone, Copy, Debug)]
pub struct FormatRange {
    /// The version that was released first.
    pub oldest: u32,
    /// The version that was added last.
    pub newest: u32,
}

impl FormatRange {
    /// Whether the reader takes the version that a file states.
    pub fn contains(self, version: u64) -> bool {
        (u64::from(self.oldest)..=u64::from(self.newest)).contains(&version)
    }
}

impl fmt::Display for FormatRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.oldest == self.newest {
            true => write!(f, "{}", self.newest),
            false => write!(f, "{} to {}", self.oldest, self.newest),
        }
    }
}
