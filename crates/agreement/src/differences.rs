//! How two files differ, and the tolerance under which they would agree.

use std::fmt;

use boincpack_boinc::validation::Tolerance;

/// Numbers that are further apart than this fraction are taken to be noise around zero.
const LARGEST_RELATIVE: f64 = 1e-2;
/// For equal numbers that are only written differently.
const SMALLEST_RELATIVE: f64 = 1e-15;

/// Why two results do not agree on the files of one rule.
#[derive(Clone, Debug, PartialEq)]
pub struct Disagreement {
    /// The rule's key under `[validate]`, or the output's name if it has no rule.
    pub key: String,
    /// The first difference that counts, with its file and place.
    pub cause: String,
    /// One under which they would agree, if only their numbers differ.
    pub tolerance: Option<Tolerance>,
}

/// Leaves one for each key, with a tolerance that covers all of that key's.
pub fn merged(all: impl IntoIterator<Item = Disagreement>) -> Vec<Disagreement> {
    let mut kept: Vec<Disagreement> = Vec::new();
    for next in all {
        let Some(earlier) = kept.iter_mut().find(|earlier| earlier.key == next.key) else {
            kept.push(next);
            continue;
        };
        match (&mut earlier.tolerance, next.tolerance) {
            (Some(wider), Some(other)) => {
                wider.relative = wider.relative.max(other.relative);
                wider.absolute = wider.absolute.max(other.absolute);
            }
            (Some(_), None) => *earlier = next,
            (None, _) => {}
        }
    }
    kept
}

/// What comparing two files has found so far.
pub struct Differences {
    /// `None` if they must be equal.
    allowed: Option<Tolerance>,
    first: Option<String>,
    /// `None` once more than numbers differ.
    needed: Option<Tolerance>,
}

impl Differences {
    pub fn new(allowed: Option<Tolerance>) -> Self {
        Self { allowed, first: None, needed: Some(Tolerance::default()) }
    }

    /// Two numbers that are not written alike.
    pub fn numbers(&mut self, a: f64, b: f64, what: fmt::Arguments) {
        if a.is_nan() && b.is_nan() {
            return;
        }
        let gap = if a == b { 0.0 } else { (a - b).abs() };
        if !gap.is_finite() {
            return self.fatal(what);
        }
        let larger = a.abs().max(b.abs());
        let admits =
            |allowed: Tolerance| gap == 0.0 || gap <= allowed.absolute + allowed.relative * larger;
        if self.allowed.is_some_and(admits) {
            return;
        }
        self.first.get_or_insert_with(|| what.to_string());
        match &mut self.needed {
            Some(needed) if gap > LARGEST_RELATIVE * larger => {
                needed.absolute = needed.absolute.max(gap)
            }
            Some(needed) if gap > 0.0 => needed.relative = needed.relative.max(gap / larger),
            _ => {}
        }
    }

    /// A difference of alignment, which any tolerance lets pass.
    pub fn spacing(&mut self, what: fmt::Arguments) {
        self.numbers(0.0, 0.0, what);
    }

    /// A difference that no tolerance lets pass.
    pub fn fatal(&mut self, what: impl fmt::Display) {
        if self.needed.take().is_some() {
            self.first = Some(what.to_string());
        }
    }

    pub fn is_fatal(&self) -> bool {
        self.needed.is_none()
    }

    /// The first difference, and the tolerance that would do with some room to spare.
    pub fn finish(self) -> Option<(String, Option<Tolerance>)> {
        let allowed = self.allowed.unwrap_or_default();
        let power_of_ten_above = |gap: f64| {
            let exponent = (2.0 * gap).log10().ceil();
            if gap == 0.0 { 0.0 } else { format!("1e{exponent}").parse().unwrap_or(f64::MAX) }
        };
        let tolerance = self.needed.map(|needed| {
            let absolute = power_of_ten_above(needed.absolute).max(allowed.absolute);
            let least = if absolute == 0.0 { SMALLEST_RELATIVE } else { 0.0 };
            let relative = power_of_ten_above(needed.relative).max(allowed.relative).max(least);
            Tolerance { relative, absolute }
        });
        Some((self.first?, tolerance))
    }
}
