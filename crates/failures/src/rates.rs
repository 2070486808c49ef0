//! How often a version fails, and how sure one can be that it does so more often than another.

use std::collections::{BTreeMap, BTreeSet};

/// One host's results are alike, so more of them add little.
const MOST_PER_HOST: u64 = 20;
/// The number of a host or a job that is not known.
const UNKNOWN: u64 = 0;

/// A result that is valid or has failed.
#[derive(Clone, Copy)]
pub struct Judged {
    /// The number of its host.
    pub host: u64,
    /// That of its workunit.
    pub job: u64,
    /// Which of the two.
    pub has_failed: bool,
}

/// The results that speak for or against a version.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// Those that have failed.
    pub failed: u64,
    /// Those, and the valid ones.
    pub all: u64,
    /// The hosts on which one has failed.
    pub failing_hosts: usize,
}

impl Tally {
    /// Counts the first results of each host. A job's failures count once, as its input may be at
    /// fault. The host that fails most is left out if it mostly fails.
    pub fn of(results: impl IntoIterator<Item = Judged>) -> Self {
        let mut hosts: BTreeMap<u64, (u64, u64)> = BTreeMap::new();
        let mut failed_jobs = BTreeSet::new();
        for Judged { host, job, has_failed } in results {
            if has_failed && job != UNKNOWN && !failed_jobs.insert(job) {
                continue;
            }
            let (failed, all) = hosts.entry(host).or_default();
            if *all < MOST_PER_HOST || host == UNKNOWN {
                *failed += u64::from(has_failed);
                *all += 1;
            }
        }
        let bad =
            hosts.iter().filter(|(host, (failed, all))| **host != UNKNOWN && 2 * failed > *all);
        if let Some((&worst, _)) = bad.max_by_key(|(_, (failed, _))| *failed) {
            hosts.remove(&worst);
        }
        Self {
            failed: hosts.values().map(|(failed, _)| failed).sum(),
            all: hosts.values().map(|(_, all)| all).sum(),
            failing_hosts: hosts.values().filter(|(failed, _)| *failed > 0).count(),
        }
    }

    /// The share that has failed.
    pub fn rate(self) -> f64 {
        self.failed as f64 / self.all.max(1) as f64
    }

    /// The true rate is below this with 95% confidence, by Wilson's score.
    pub fn highest_likely_rate(self) -> f64 {
        const Z: f64 = 1.645;
        let (rate, count) = (self.rate(), self.all.max(1) as f64);
        let spread = Z * (rate * (1.0 - rate) / count + Z * Z / (4.0 * count * count)).sqrt();
        (rate + Z * Z / (2.0 * count) + spread) / (1.0 + Z * Z / count)
    }

    /// How sure it is, from 0 to 1, that this fails more often than `other`. That is 1 less the
    /// chance of so many failures here if both were alike, by Fisher's exact test.
    pub fn certainty_of_being_worse(self, other: Self) -> f64 {
        let mut ln_factorials = vec![0.0];
        for number in 1..=self.all + other.all {
            ln_factorials.push(ln_factorials[number as usize - 1] + (number as f64).ln());
        }
        let ln_ways = |all: u64, some: u64| {
            ln_factorials[all as usize]
                - ln_factorials[some as usize]
                - ln_factorials[(all - some) as usize]
        };
        let failed = self.failed + other.failed;
        let chances = (self.failed..=failed.min(self.all)).map(|here| {
            (ln_ways(self.all, here) + ln_ways(other.all, failed - here)
                - ln_ways(self.all + other.all, failed))
            .exp()
        });
        (1.0 - chances.sum::<f64>()).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(failed: u64, all: u64) -> Tally {
        Tally { failed, all, failing_hosts: 0 }
    }

    #[test]
    fn one_bad_host_does_not_count_and_two_do() {
        let of = |bad: u64| {
            Tally::of((0..400).map(|number| Judged {
                host: 1 + number % 4,
                job: number,
                has_failed: number % 4 < bad,
            }))
        };
        assert_eq!([of(1), of(2)], [tally(0, 60), Tally { failing_hosts: 1, ..tally(20, 60) }]);
    }

    #[test]
    fn the_figures_are_the_textbooks() {
        // The lady who tasted tea: 17 of the 70 ways have three or four cups right.
        assert!((tally(3, 4).certainty_of_being_worse(tally(1, 4)) - 53.0 / 70.0).abs() < 1e-9);
        assert!(tally(0, 5).certainty_of_being_worse(tally(0, 1000)) < 1e-9);
        assert!(tally(5, 5).certainty_of_being_worse(tally(0, 0)) < 1e-9);
        assert!((tally(0, 10).highest_likely_rate() - 0.213).abs() < 1e-3);
    }
}
