//! Sizes and durations as people write and read them.

/// A size in decimal units, such as `1.88 GB`.
pub fn bytes(count: u64) -> String {
    match count {
        0..1_000 => format!("{count} B"),
        1_000..1_000_000 => format!("{:.0} kB", count as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} MB", count as f64 / 1e6),
        _ => format!("{:.2} GB", count as f64 / 1e9),
    }
}

/// A rough duration, such as `40 s`, `25 min`, `5 h` or `3 days`.
pub fn duration(seconds: u64) -> String {
    match seconds {
        0..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        7200..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    }
}

/// Reads `4 GiB` (powers of 1024) or `4GB` (powers of 1000). A bare number or `4G` is ambiguous.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let scale = |unit: &str| match unit {
        "b" => Some(1.0),
        "kb" => Some(1e3),
        "mb" => Some(1e6),
        "gb" => Some(1e9),
        "tb" => Some(1e12),
        "kib" => Some(2f64.powi(10)),
        "mib" => Some(2f64.powi(20)),
        "gib" => Some(2f64.powi(30)),
        "tib" => Some(2f64.powi(40)),
        _ => None,
    };
    match quantity(text, scale) {
        Some(size) => Ok(size.round() as u64),
        None => Err(format!(
            "`{text}` is not a size; write a number and a unit, such as \"4 GiB\" or \"1.5 GB\""
        )),
    }
}

/// Reads `90 s`, `10 min`, `1.5 h` or `2 days` as seconds.
pub fn parse_duration(text: &str) -> Result<f64, String> {
    let scale = |unit: &str| match unit {
        "s" | "sec" | "second" | "seconds" => Some(1.0),
        "m" | "min" | "minute" | "minutes" => Some(60.0),
        "h" | "hour" | "hours" => Some(3600.0),
        "d" | "day" | "days" => Some(86_400.0),
        _ => None,
    };
    quantity(text, scale).filter(|s| *s > 0.0).ok_or_else(|| {
        format!("`{text}` is not a duration; write it like \"90 s\", \"10 min\" or \"2 h\"")
    })
}

fn quantity(text: &str, scale: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let value = number.parse::<f64>().ok()? * scale(&unit.trim().to_ascii_lowercase())?;
    (value < 1e18).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_need_an_unambiguous_unit() {
        assert_eq!(parse_size("4 GiB"), Ok(4 << 30));
        assert_eq!(parse_size("4GB"), Ok(4_000_000_000));
        assert_eq!(parse_size(" 1.5 mb "), Ok(1_500_000));
        for bad in ["4", "4G", "1,5 GB", "-1 GB", "GB", ""] {
            assert!(parse_size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn durations_are_seconds() {
        assert_eq!(parse_duration("10 min"), Ok(600.0));
        assert_eq!(parse_duration("1.5h"), Ok(5400.0));
        assert!(parse_duration("0 s").is_err());
    }
}
