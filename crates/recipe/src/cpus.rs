//! How many CPUs a job takes.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Positive;

/// A number of CPUs, or a range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenCpus")]
pub struct Cpus {
    /// What every job has.
    pub least: Positive,
    /// The end of a range.
    pub most: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "write a number of CPUs, or a range such as \"2-16\"")]
enum WrittenCpus {
    Number(f64),
    Range(String),
}

impl TryFrom<WrittenCpus> for Cpus {
    type Error = String;

    fn try_from(written: WrittenCpus) -> Result<Self, String> {
        let text = match written {
            WrittenCpus::Number(number) => {
                return Ok(Self { least: number.try_into()?, most: None });
            }
            WrittenCpus::Range(text) => text,
        };
        let ends = Vec::from_iter(text.split(['-', '–']).map(|end| end.trim().parse::<u16>()));
        match ends[..] {
            [Ok(least), Ok(most)] if (1..=most).contains(&least) => Ok(Self {
                least: Positive(least.into()),
                most: (most > least).then_some(most.into()),
            }),
            _ => Err(format!(
                "`{text}` is no range of CPUs; write the fewest and the most, as in \"2-16\", or a number without quotes"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_has_two_whole_ends_in_order() {
        let range = |text: &str| {
            Cpus::try_from(WrittenCpus::Range(text.into())).map(|cpus| (cpus.least.0, cpus.most))
        };
        assert_eq!([range("2 - 16"), range("4-4")], [Ok((2.0, Some(16))), Ok((4.0, None))]);
        for bad in ["16-2", "0-4", "2-", "1.5-4", "4", "2-4-8"] {
            assert!(range(bad).is_err(), "{bad}");
        }
    }
}
