//! Asking the host's OpenCL loader for its GPUs.

use windows_sys::Win32::System::LibraryLoader::{GetProcAddress, LoadLibraryW};

const MOST: usize = 64;
const TEXT_SIZE: usize = 256;
const GPU: u64 = 4;
const ANY_DEVICE: u64 = 0xffff_ffff;
const PLATFORM_NAME: u32 = 0x902;
const MEMORY: u32 = 0x101f;
const DOUBLES: u32 = 0x1032;
/// The name, vendor, driver, profile and version.
const TEXTS: std::ops::Range<u32> = 0x102b..0x1030;

type Handle = usize;
type Unknown = unsafe extern "system" fn() -> isize;
type Platforms = extern "system" fn(u32, &mut [Handle; MOST], &mut u32) -> i32;
type Devices = extern "system" fn(Handle, u64, u32, &mut [Handle; MOST], &mut u32) -> i32;
type Info = extern "system" fn(Handle, u32, usize, &mut [u8; TEXT_SIZE], Option<&mut usize>) -> i32;

/// A record for each, as `run/opencl/listing.rs` reads them.
pub fn records() -> Option<Vec<u8>> {
    // SAFETY: each name ends in NUL, and each function gets the signature that OpenCL documents.
    let (platforms_of, devices_of, platform_info, device_info) = unsafe {
        let loader =
            Some(LoadLibraryW(windows_sys::w!("OpenCL.dll"))).filter(|loader| !loader.is_null())?;
        let named = |name: &std::ffi::CStr| GetProcAddress(loader, name.as_ptr().cast());
        (
            std::mem::transmute::<Unknown, Platforms>(named(c"clGetPlatformIDs")?),
            std::mem::transmute::<Unknown, Devices>(named(c"clGetDeviceIDs")?),
            std::mem::transmute::<Unknown, Info>(named(c"clGetPlatformInfo")?),
            std::mem::transmute::<Unknown, Info>(named(c"clGetDeviceInfo")?),
        )
    };
    let ask = |info: Info, of: Handle, name: u32| {
        let mut answer = [0; TEXT_SIZE];
        info(of, name, TEXT_SIZE, &mut answer, None);
        answer
    };
    let mut records = Vec::new();
    let platforms = handles(|list, count| platforms_of(MOST as u32, list, count));
    for (place, platform) in platforms.iter().enumerate() {
        let [gpus, devices] = [GPU, ANY_DEVICE].map(|kind| {
            handles(|list, count| devices_of(*platform, kind, MOST as u32, list, count))
        });
        for (number, gpu) in gpus.iter().enumerate() {
            let among_all = devices.iter().position(|device| device == gpu).unwrap_or(number);
            records.extend(b"\0opencl\n");
            records.extend(
                [platforms.len(), place, number, among_all].map(usize::to_le_bytes).concat(),
            );
            for name in [MEMORY, DOUBLES] {
                records.extend(&ask(device_info, *gpu, name)[..8]);
            }
            records.extend(ask(platform_info, *platform, PLATFORM_NAME));
            records.extend(TEXTS.flat_map(|name| ask(device_info, *gpu, name)));
        }
    }
    Some(records)
}

fn handles(fill: impl FnOnce(&mut [Handle; MOST], &mut u32) -> i32) -> Vec<Handle> {
    let mut list = [0; MOST];
    let mut count = 0;
    let has_failed = fill(&mut list, &mut count) != 0;
    list.into_iter().take(if has_failed { 0 } else { count as usize }).collect()
}
