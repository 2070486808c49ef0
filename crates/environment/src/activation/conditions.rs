//! Whether a line of a script runs, as far as that can be told without a host.

use std::ops::Not;

/// In this order, `min` is "and" and `max` is "or".
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    No,
    Unknown,
    Yes,
}

impl Not for Truth {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::No => Self::Yes,
            Self::Unknown => Self::Unknown,
            Self::Yes => Self::No,
        }
    }
}

impl From<bool> for Truth {
    fn from(is_so: bool) -> Self {
        if is_so { Self::Yes } else { Self::No }
    }
}

/// The blocks that enclose a line.
#[derive(Default)]
pub struct Blocks(Vec<Block>);

struct Block {
    /// Whether the script gets to the block at all.
    is_reached: Truth,
    /// Whether it takes the current branch, and whether it has taken this or an earlier one.
    takes_branch: Truth,
    has_taken: Truth,
}

impl Blocks {
    /// Whether a line here runs.
    pub fn runs(&self) -> Truth {
        self.0.last().map_or(Truth::Yes, |block| block.is_reached.min(block.takes_branch))
    }

    /// Starts a block, if `guard` holds.
    pub fn open(&mut self, guard: Truth) {
        let is_reached = self.runs().min(guard);
        self.0.push(Block { is_reached, takes_branch: Truth::Yes, has_taken: Truth::No });
    }

    /// Starts a branch, which runs if `condition` holds and no earlier branch has run.
    pub fn branch(&mut self, condition: Truth) {
        if let Some(block) = self.0.last_mut() {
            block.takes_branch = condition.min(!block.has_taken);
            block.has_taken = block.has_taken.max(condition);
        }
    }

    /// Starts what follows `else` or `elif`.
    pub fn otherwise(&mut self) {
        if let Some(block) = self.0.last_mut() {
            block.takes_branch = !block.has_taken;
        }
    }

    pub fn close(&mut self) {
        self.0.pop();
    }
}
