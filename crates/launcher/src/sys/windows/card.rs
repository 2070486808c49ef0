//! Asking the driver about a card, in a second copy of the launcher, which may hang or crash.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::Command;

use windows_sys::Win32::System::LibraryLoader::{GetProcAddress, LoadLibraryW};
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

const FLAG: &str = "--boincpack-card";

/// A program that writes the card's compute capability and memory, or with an argument OpenCL's GPUs.
pub fn card_probe(_place: &Path) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(FLAG).creation_flags(CREATE_NO_WINDOW);
    Ok(command)
}

/// Becomes the probe, and never returns, if that is what the arguments ask for.
pub fn run_if_asked(arguments: &[OsString]) {
    if arguments == [FLAG] {
        let answer = first_card().map(|numbers| numbers.map(u64::to_le_bytes).concat());
        let said = answer.map(|answer| io::stdout().write_all(&answer).and(io::stdout().flush()));
        std::process::exit(said.is_none().into());
    }
    if matches!(arguments, [flag, _] if flag == FLAG) {
        let records = super::opencl::records().unwrap_or_default();
        std::process::exit(
            io::stdout().write_all(&records).and(io::stdout().flush()).is_err().into(),
        );
    }
}

fn first_card() -> Option<[u64; 3]> {
    const MAJOR: i32 = 75;
    const MINOR: i32 = 76;
    type Unknown = unsafe extern "system" fn() -> isize;
    type Start = extern "system" fn(u32) -> i32;
    type Find = extern "system" fn(&mut i32, i32) -> i32;
    type Attribute = extern "system" fn(&mut i32, i32, i32) -> i32;
    type TotalMemory = extern "system" fn(&mut u64, i32) -> i32;
    // SAFETY: each name ends in NUL, and each function gets the signature that CUDA documents.
    let (start, find, attribute, total_memory) = unsafe {
        let driver =
            Some(LoadLibraryW(windows_sys::w!("nvcuda.dll"))).filter(|driver| !driver.is_null())?;
        let named = |name: &std::ffi::CStr| GetProcAddress(driver, name.as_ptr().cast());
        (
            std::mem::transmute::<Unknown, Start>(named(c"cuInit")?),
            std::mem::transmute::<Unknown, Find>(named(c"cuDeviceGet")?),
            std::mem::transmute::<Unknown, Attribute>(named(c"cuDeviceGetAttribute")?),
            std::mem::transmute::<Option<Unknown>, Option<TotalMemory>>(named(
                c"cuDeviceTotalMem_v2",
            )),
        )
    };
    let mut card = 0;
    let mut major = 0;
    let mut minor = 0;
    let is_answered = start(0) == 0
        && find(&mut card, 0) == 0
        && attribute(&mut major, MAJOR, card) == 0
        && attribute(&mut minor, MINOR, card) == 0;
    let mut memory = 0;
    let knows_memory = is_answered && total_memory.is_some_and(|ask| ask(&mut memory, card) == 0);
    is_answered.then_some([major as u64, minor as u64, if knows_memory { memory } else { 0 }])
}
