//! Finding the OpenCL device that BOINC has assigned, and giving a task that one.

pub mod drivers;
mod listing;

use std::io;
use std::path::Path;
use std::process::Command;

use boincpack_boinc::init_data::InitData;
use boincpack_pack::OpenClFloor;
use boincpack_target::MajorMinor;

use super::probe;
use super::slot::Slot;
use super::surroundings::inherited;
pub use listing::Device;

/// In the launcher's folder: the drivers that a task is shown.
const DRIVERS_FOLDER: &str = "opencl";

/// What a host may have set for its drivers to work, or to hide a card from BOINC.
const DRIVER_VARIABLES: &str = "OCL_ICD_* OPENCL_LAYERS AMD_* GPU_* HSA_* ROC* DRI_PRIME RUSTICL_* POCL_* \
    IGC_* NEO* OVERRIDEDEFAULTFP64SETTINGS OVERRIDEGPUADDRESSSPACE ZE_*";

/// The host's GPUs, or `None` if a driver hangs. The probe's files go into `folder`.
pub fn list(
    folder: &Path,
    prepare: impl FnOnce(Command) -> Command,
) -> io::Result<Option<Vec<Device>>> {
    let output = probe::ask(folder, |mut probe| {
        probe.arg("--opencl");
        prepare(probe)
    })?;
    Ok(output.map(|output| Device::all_in(&output)))
}

/// The assigned device as the task will see it, or what is wrong, in words for the volunteer.
pub(super) fn find(slot: &Slot, has_client: bool) -> io::Result<Result<Device, String>> {
    let InitData { gpu_vendor, gpu_opencl_dev_index, gpu_device_num, .. } = slot.init;
    let Some(devices) = list(&slot.work_folder(), |probe| probe)? else {
        return Ok(Err(
            "The OpenCL driver does not answer. Restart the computer, or update the driver.".into(),
        ));
    };
    let device = match gpu_vendor.zip(gpu_opencl_dev_index) {
        Some((vendor, index)) => listing::assigned(&devices, vendor, index, gpu_device_num),
        // Someone has started the launcher by hand.
        None => devices.iter().find(|device| !has_client && device.vendor.is_some()),
    };
    let Some(device) = device else {
        let vendor = gpu_vendor.map_or(String::new(), |vendor| format!("{} ", vendor.title()));
        return Ok(Err(format!(
            "OpenCL does not show the {vendor}card for this task. Install its OpenCL driver, and restart BOINC."
        )));
    };
    if cfg!(unix) { with_its_driver_alone(slot, device).map(Ok) } else { Ok(Ok(device.clone())) }
}

/// Loaders differ in how they order platforms, and a task may bring its own. So it is shown one driver.
fn with_its_driver_alone(slot: &Slot, device: &Device) -> io::Result<Device> {
    let folder = slot.work(DRIVERS_FOLDER);
    let all = drivers::of_host();
    let seen_with = |libraries: &[_]| -> io::Result<Option<Device>> {
        drivers::write(&folder, libraries)?;
        let seen = list(&slot.work_folder(), |mut probe| {
            probe.env(drivers::FOLDER_VARIABLE, folder.join(""));
            probe
        })?;
        Ok(seen.into_iter().flatten().find(|seen| seen.is_same(device)))
    };
    if device.platforms == 1 {
        return drivers::write(&folder, &all).map(|()| device.clone());
    }
    for library in all.chunks(1) {
        // A loader that ignores our folder shows as many platforms as before.
        if let Some(seen) = seen_with(library)?.filter(|seen| seen.platforms < device.platforms) {
            return Ok(seen);
        }
    }
    Ok(seen_with(&all)?.unwrap_or(device.clone()))
}

/// What `device` has too little of. The scheduler has seen only the vendor's best card.
pub fn misfit(device: &Device, floor: OpenClFloor) -> Option<String> {
    let least = MajorMinor::of_hundreds(floor.version);
    match device.version.filter(|version| *version < least) {
        Some(version) => Some(format!("OpenCL {version}, and this task needs {least}")),
        None => (floor.double_precision && !device.double_precision)
            .then(|| "no double precision, which this task needs".to_owned()),
    }
}

/// Tells a task of its device. `work_folder` is the launcher's, by the name that the task knows.
pub(super) fn name_to(command: &mut Command, device: &Device, work_folder: &Path) {
    command.envs(inherited(DRIVER_VARIABLES));
    command.env("BOINCPACK_OPENCL_PLATFORM", device.platform.to_string());
    command.env("BOINCPACK_OPENCL_DEVICE", device.among_devices.to_string());
    command.env("BOINCPACK_OPENCL_NAME", &device.name);
    // pyopencl's own cache defeats the driver's, and a task that is killed leaves it locked.
    command.env("PYOPENCL_NO_CACHE", "1");
    command.envs(["NEO_CACHE_PERSISTENT", "AMD_COMGR_CACHE"].map(|name| (name, "1")));
    if cfg!(unix) {
        // Khronos's loader needs the slash at the end.
        command.env(drivers::FOLDER_VARIABLE, work_folder.join(DRIVERS_FOLDER).join(""));
    }
}
