//! How libraries tell a person what they are doing, without printing.

/// Receives the progress of a run. Steps follow one another and do not nest.
pub trait Reporter: Sync {
    /// Starts a step of `total` bytes, or of unknown length if that is 0.
    fn step(&self, _name: &str, _total: u64) {}
    /// Adds finished bytes to the current step.
    fn advance(&self, _bytes: u64) {}
    /// Says something that should stay on the screen.
    fn note(&self, _message: &str) {}
}

/// Reports nothing.
pub struct Silent;

impl Reporter for Silent {}
