//! The last line of a task's log: the host as it was then. A project's database keeps only a host's
//! latest state, and no compute capability.

use std::fmt;

const START: &str = "boincpack: host: ";

/// What is not known is `None`, as is all of a card that the task was not given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostLine {
    /// The system, as the client names it.
    pub system: Option<String>,
    /// The card's maker.
    pub vendor: Option<String>,
    /// Its model.
    pub card: Option<String>,
    /// Its compute capability, such as `8.6`.
    pub capability: Option<String>,
    /// Its driver, such as `550.54`.
    pub driver: Option<String>,
}

impl HostLine {
    /// The last such line in a log.
    pub fn in_log(log: &str) -> Option<Self> {
        let line = log.lines().rev().find_map(|line| line.strip_prefix(START))?;
        let value = |key: &str| {
            let mut values =
                line.split("; ").filter_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
            values.next().map(|value| value.trim().to_owned())
        };
        let [system, vendor, card, capability, driver] =
            ["system", "vendor", "card", "capability", "driver"].map(value);
        Some(Self { system, vendor, card, capability, driver })
    }

    /// An NVIDIA driver, from BOINC's number for it.
    pub fn driver_of(number: u32) -> Option<String> {
        (number > 0).then(|| format!("{}.{:02}", number / 100, number % 100))
    }
}

/// Without the launcher's name, which the log adds.
impl fmt::Display for HostLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = |value: &str| value.replace(|c: char| c == ';' || c.is_control(), " ");
        write!(f, "host: system={}", plain(self.system.as_deref().unwrap_or("unknown")))?;
        for (key, value) in [
            ("vendor", &self.vendor),
            ("card", &self.card),
            ("capability", &self.capability),
            ("driver", &self.driver),
        ] {
            value.iter().try_for_each(|value| write!(f, "; {key}={}", plain(value)))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::init_data::InitData;

    use super::*;

    #[test]
    fn the_clients_facts_come_back_from_the_end_of_a_log() {
        let xml = "<host_info><os_name>Linux; card=x</os_name><coprocs><coproc_cuda><name>GTX 1080</name>
            <drvVersion>47005</drvVersion><major>6</major><minor>1</minor></coproc_cuda></coprocs></host_info>";
        let line = |more: &str| InitData::parse(format!("{xml}{more}").as_bytes()).host;
        let log = format!(
            "{START}driver=1\nboincpack: {}\r\n</stderr_txt>",
            line("<gpu_device_num>0</gpu_device_num>")
        );
        let [system, card, capability, driver] =
            ["Linux  card=x", "GTX 1080", "6.1", "470.05"].map(|text| Some(text.to_owned()));
        assert_eq!(
            HostLine::in_log(&log),
            Some(HostLine { system, vendor: None, card, capability, driver })
        );
        assert_eq!(line("").card, None);
        let on_amd = line("<gpu_type>ATI</gpu_type><gpu_device_num>0</gpu_device_num>");
        assert_eq!((on_amd.vendor.as_deref(), on_amd.card), (Some("AMD"), None));
    }
}
