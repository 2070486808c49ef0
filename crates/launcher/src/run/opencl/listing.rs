//! OpenCL's GPUs as the probe lists them, and which of them BOINC means.

use boincpack_target::{MajorMinor, Vendor};

/// Starts each record, since a driver may print between them. Six 64-bit numbers follow, then six texts.
const MARK: &[u8] = b"\0opencl\n";
const TEXT_SIZE: usize = 256;

/// One GPU.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Device {
    /// How many platforms the host shows in all.
    pub platforms: u64,
    /// The place of its own among those.
    pub platform: u64,
    /// Its place among that platform's GPUs, which is how BOINC counts.
    pub among_gpus: u64,
    /// Its place among all of that platform's devices, which is how programs count.
    pub among_devices: u64,
    /// Its memory, in MiB.
    pub mebibytes: u64,
    /// Whether it has 64-bit floats.
    pub double_precision: bool,
    /// Its platform's name.
    pub platform_name: String,
    /// Its own.
    pub name: String,
    /// Its maker, if BOINC knows that.
    pub vendor: Option<Vendor>,
    /// Its driver's version.
    pub driver: String,
    /// Its version of OpenCL, if it states one properly.
    pub version: Option<MajorMinor>,
}

impl Device {
    /// Those in the probe's output.
    pub fn all_in(output: &[u8]) -> Vec<Self> {
        (0..output.len())
            .filter_map(|start| Self::parse(output[start..].strip_prefix(MARK)?))
            .collect()
    }

    fn parse(record: &[u8]) -> Option<Self> {
        let (numbers, texts) = record.split_at_checked(6 * 8)?;
        let [platforms, platform, among_gpus, among_devices, memory, doubles] =
            numbers.as_chunks().0.first_chunk()?.map(u64::from_le_bytes);
        let [platform_name, name, vendor, driver, _profile, version] =
            texts.as_chunks::<TEXT_SIZE>().0.first_chunk()?.map(|text| {
                let text = text.split(|byte| *byte == 0).next().unwrap_or_default();
                String::from_utf8_lossy(text).trim().to_owned()
            });
        Some(Self {
            platforms,
            platform,
            among_gpus,
            among_devices,
            mebibytes: memory >> 20,
            double_precision: doubles != 0,
            platform_name,
            name,
            vendor: Vendor::of_device(&vendor),
            driver,
            // As in `OpenCL 1.2 AMD-APP`.
            version: version.split(' ').nth(1).and_then(|number| number.parse().ok()),
        })
    }

    /// Whether `other` is this one, in a listing with other platforms.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.platform_name, &self.name, self.among_gpus)
            == (&other.platform_name, &other.name, other.among_gpus)
    }
}

/// BOINC's API takes the first platform whose GPU at `index` has this vendor. Where two platforms
/// have one, as with two kinds of Intel card, `number` tells them apart: it counts all of the vendor's.
pub fn assigned(
    devices: &[Device],
    vendor: Vendor,
    index: u32,
    number: Option<u32>,
) -> Option<&Device> {
    let of_vendor = || devices.iter().filter(|device| device.vendor == Some(vendor));
    let is_at_index = |device: &&Device| device.among_gpus == u64::from(index);
    let numbered = number.and_then(|number| of_vendor().nth(number as usize));
    numbered.filter(is_at_index).or_else(|| of_vendor().find(is_at_index))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_assigned_device_is_found_among_several_vendors_and_platforms() {
        use Vendor::*;
        let devices = [(0, 0, Intel), (1, 0, Amd), (1, 1, Amd), (2, 0, Intel)].map(
            |(platform, among_gpus, vendor)| Device {
                platform,
                among_gpus,
                vendor: Some(vendor),
                ..Device::default()
            },
        );
        let place = |vendor, index, number| {
            assigned(&devices, vendor, index, number)
                .map(|device| (device.platform, device.among_gpus))
        };
        assert_eq!(place(Amd, 1, Some(1)), Some((1, 1)));
        assert_eq!(place(Amd, 1, Some(0)), Some((1, 1)));
        assert_eq!(
            [None, Some(0), Some(1)].map(|number| place(Intel, 0, number)),
            [Some((0, 0)), Some((0, 0)), Some((2, 0))]
        );
        assert_eq!([place(Nvidia, 0, Some(0)), place(Amd, 2, Some(0))], [None, None]);
    }
}
