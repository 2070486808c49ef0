//! `init_data.xml`: what the client tells a task at each start.

use crate::host_line::HostLine;
use crate::xml::Element;
use boincpack_target::Vendor;

/// Its name in a slot.
pub const FILE_NAME: &str = "init_data.xml";

/// Has no `Debug`, as it holds the volunteer's account key.
#[derive(Clone, Default)]
pub struct InitData {
    /// Unescaped, and in the ANSI code page on Windows.
    pub project_dir: Option<Vec<u8>>,
    /// The app's name.
    pub app_name: Option<String>,
    /// The version's number: 4.04 is 404.
    pub app_version: Option<u32>,
    /// The version's plan class.
    pub plan_class: Option<String>,
    /// The client's process id.
    pub client_pid: Option<u32>,
    /// The GPU that the task is to use.
    pub gpu_device_num: Option<u32>,
    /// Its vendor.
    pub gpu_vendor: Option<Vendor>,
    /// Its place among the GPUs of its OpenCL platform.
    pub gpu_opencl_dev_index: Option<u32>,
    /// The memory of the host's best NVIDIA card in bytes, as the scheduler is told it.
    pub gpu_memory: Option<f64>,
    /// The CPUs that the client has reserved.
    pub ncpus: Option<f64>,
    /// The CPU seconds that the task had used at its last checkpoint.
    pub wu_cpu_time: f64,
    /// The name of the shared memory, on Windows.
    pub comm_obj_name: Option<String>,
    /// The volunteer's account key.
    pub authenticator: Option<String>,
    /// How much disk BOINC may use.
    pub disk_limits: DiskLimits,
    /// The host. The client describes only its best card.
    pub host: HostLine,
}

/// The volunteer's disk preferences. Zero means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DiskLimits {
    /// The most that BOINC may use, in GiB.
    pub max_used_gb: f64,
    /// The same as a share of the disk.
    pub max_used_percent: f64,
    /// What must stay free, in GiB.
    pub min_free_gb: f64,
}

impl InitData {
    /// Takes what it can; a field that is absent or damaged stays empty.
    pub fn parse(xml: &[u8]) -> Self {
        // Both hold free text from the project, where any tag may turn up.
        let own = without(&without(xml, "project_preferences"), "app_specific");
        let data = Element(&own);
        let text = |tag| data.text(tag).filter(|text| !text.is_empty());
        let amount = |tag| data.number(tag).filter(|n: &f64| n.is_finite() && *n > 0.0);
        let project_dir = data.child("project_dir").map(|path| path.0.to_vec());
        let gpu_device_num = data.number("gpu_device_num");
        let gpu_type = text("gpu_type");
        let gpu_vendor =
            Vendor::ALL.into_iter().find(|own| gpu_type.as_deref() == Some(own.resource()));
        let has_nvidia_card =
            gpu_device_num.is_some() && gpu_vendor.is_none_or(|own| own == Vendor::Nvidia);
        let card = data.child("coproc_cuda").filter(|_| has_nvidia_card);
        let of_card = |tag| card?.text(tag);
        Self {
            host: HostLine {
                system: text("os_name"),
                vendor: gpu_vendor.map(|vendor| vendor.title().to_owned()),
                card: of_card("name"),
                capability: of_card("major")
                    .zip(of_card("minor"))
                    .map(|(major, minor)| format!("{major}.{minor}")),
                driver: card.and_then(|card| HostLine::driver_of(card.number("drvVersion")?)),
            },
            project_dir: project_dir.filter(|path| !path.is_empty()),
            app_name: text("app_name"),
            app_version: data.number("app_version"),
            plan_class: text("plan_class"),
            client_pid: data.number("client_pid").filter(|pid| *pid != 0),
            gpu_device_num,
            gpu_vendor,
            gpu_opencl_dev_index: data.number("gpu_opencl_dev_index"),
            gpu_memory: amount("totalGlobalMem"),
            ncpus: amount("ncpus"),
            wu_cpu_time: amount("wu_cpu_time").unwrap_or(0.0),
            comm_obj_name: text("comm_obj_name"),
            authenticator: text("authenticator"),
            disk_limits: DiskLimits {
                max_used_gb: amount("disk_max_used_gb").unwrap_or(0.0),
                max_used_percent: amount("disk_max_used_pct").unwrap_or(0.0),
                min_free_gb: amount("disk_min_free_gb").unwrap_or(0.0),
            },
        }
    }
}

fn without(xml: &[u8], tag: &str) -> Vec<u8> {
    let start = memchr::memmem::find(xml, format!("<{tag}>").as_bytes());
    let end = memchr::memmem::rfind(xml, format!("</{tag}>").as_bytes());
    match (start, end) {
        (Some(start), Some(end)) if start < end => [&xml[..start], &xml[end..]].concat(),
        _ => xml.to_vec(),
    }
}

impl DiskLimits {
    /// How many more bytes BOINC may use, given the disk and what BOINC already has on it.
    pub fn room(self, total: u64, free: u64, used_by_boinc: u64) -> u64 {
        const GB: f64 = (1u64 << 30) as f64;
        let mut room = free as f64 - self.min_free_gb * GB;
        for limit in [self.max_used_gb * GB, total as f64 * self.max_used_percent / 100.0] {
            if limit > 0.0 {
                room = room.min(limit - used_by_boinc as f64);
            }
        }
        room as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_stay_raw_and_project_text_is_ignored() {
        let data = InitData::parse(
            b"<app_init_data><project_preferences><ncpus>64</ncpus></project_preferences>
              <project_dir>C:\\R&D \xe9\\p</project_dir><ncpus>2.5</ncpus>
              <gpu_device_num>-1</gpu_device_num></app_init_data>",
        );
        assert_eq!(data.project_dir.unwrap(), b"C:\\R&D \xe9\\p");
        assert_eq!((data.ncpus, data.gpu_device_num), (Some(2.5), None));
    }

    #[test]
    fn the_tightest_disk_limit_wins() {
        let room = |max_used_gb, max_used_percent, min_free_gb| {
            let limits = DiskLimits { max_used_gb, max_used_percent, min_free_gb };
            limits.room(100 << 30, 50 << 30, 8 << 30) >> 30
        };
        assert_eq!(room(0.0, 0.0, 0.0), 50);
        assert_eq!(room(10.0, 90.0, 1.0), 2);
        assert_eq!(room(0.0, 20.0, 1.0), 12);
        assert_eq!(room(0.0, 90.0, 45.0), 5);
        assert_eq!(room(5.0, 0.0, 0.0), 0);
    }
}
