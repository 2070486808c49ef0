//! Giving a task a console that speaks UTF-8, whatever the volunteer's language is.
//!
//! Console programs write in their console's code page, which only a process within that console
//! can set. So the task's parent is a second copy of the launcher, the keeper.

use std::ffi::OsString;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::process::Command;

use boincpack_support::files::patiently;
use windows_sys::Win32::Foundation::ERROR_INVALID_PARAMETER;
use windows_sys::Win32::Globalization::CP_UTF8;
use windows_sys::Win32::System::Console::{
    SetConsoleCP, SetConsoleCtrlHandler, SetConsoleOutputCP,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetPriorityClass, SetPriorityClass,
};

use crate::sys::Exit;

const KEEPER_FLAG: &str = "--boincpack-keep";
/// The keeper's exit status if the task never started. The low bits hold the system's error.
const NOT_STARTED: u32 = 0xe0b9_0000;
const ERROR_BITS: u32 = 0xffff;

/// The command that starts the keeper, which then starts `task`.
pub fn through_keeper(task: &Command) -> io::Result<Command> {
    let mut keeper = Command::new(std::env::current_exe()?);
    keeper.arg(KEEPER_FLAG).arg(task.get_program()).args(task.get_args()).env_clear();
    keeper.envs(task.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Ok(keeper)
}

/// How the task ended, by the keeper's exit status. An error says why it never started.
pub fn exit_of(status: i32) -> io::Result<Exit> {
    match status as u32 & !ERROR_BITS {
        NOT_STARTED => Err(io::Error::from_raw_os_error((status as u32 & ERROR_BITS) as i32)),
        _ => Ok(Exit::Code(status)),
    }
}

/// Becomes the keeper, and never returns, if that is what the arguments ask for.
pub fn run_if_asked(arguments: &[OsString]) {
    /// Catches a Ctrl-C that the task sends. Ignoring it would pass on to the task.
    unsafe extern "system" fn outlive(_event: u32) -> i32 {
        1
    }
    let [flag, program, arguments @ ..] = arguments else { return };
    if flag != KEEPER_FLAG {
        return;
    }
    // SAFETY: the only pointer is to a function that does nothing.
    unsafe {
        SetConsoleCP(CP_UTF8);
        SetConsoleOutputCP(CP_UTF8);
        SetConsoleCtrlHandler(Some(outlive), 1);
    }
    let mut task = Command::new(program);
    task.args(arguments);
    let ended = patiently(|| task.spawn()).and_then(|mut child| {
        // SAFETY: both handles are open. A child does not inherit every priority, so it is set.
        unsafe { SetPriorityClass(child.as_raw_handle(), GetPriorityClass(GetCurrentProcess())) };
        child.wait()
    });
    std::process::exit(match ended {
        Ok(status) => status.code().unwrap_or(1),
        Err(error) => {
            let code = error.raw_os_error().map_or(ERROR_INVALID_PARAMETER, |code| code as u32);
            (NOT_STARTED | code & ERROR_BITS) as i32
        }
    })
}
