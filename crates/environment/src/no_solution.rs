//! Telling a solve that has no answer from one that could not be run.

use std::fmt;

use anyhow::Result;

/// No set of packages meets what was asked. It holds the solver's own words.
#[derive(Debug)]
pub struct NoSolution(pub String);

impl fmt::Display for NoSolution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NoSolution {}

/// `None` if there is no solution. Any other failure, such as the network's, stays an error.
pub fn if_solvable<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is::<NoSolution>() => Ok(None),
        other => other.map(Some),
    }
}
