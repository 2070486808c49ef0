mod keeper;
mod names;
mod processes;
mod shared_memory;

use std::ffi::{CString, OsStr};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI32, Ordering};
use std::{fs, io};

use boincpack_boinc::init_data::InitData;
use boincpack_boinc::shared_memory::SharedMemory;
use boincpack_boinc::slot;

use super::{FileFacts, Memory, Stamp};
pub use keeper::{ProcessTree, run_helper_if_asked};
pub use names::{forget_plain_name, plain_name, temporary_folder, usable_path};
pub use processes::{is_alive, own_cpu_time};

pub const OUT_OF_MEMORY: [i32; 1] = [libc::ENOMEM];
/// Too many open files, for the process or the system, and too many processes or threads.
pub const OUT_OF_HANDLES: [i32; 3] = [libc::EMFILE, libc::ENFILE, libc::EAGAIN];

static SIGNAL: AtomicI32 = AtomicI32::new(0);

fn checked(result: libc::c_int) -> io::Result<()> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Notes the signals that ask us to end, so that we can end the task and say why first.
pub fn prepare_process() {
    extern "C" fn note(signal: libc::c_int) {
        SIGNAL.store(signal, Ordering::Relaxed);
    }
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::signal(signal, note as *const () as libc::sighandler_t) };
    }
}

pub fn pending_signal() -> Option<i32> {
    Some(SIGNAL.load(Ordering::Relaxed)).filter(|signal| *signal != 0)
}

/// The client restarts a task that a signal ended, so it must see the signal.
pub fn die_of(signal: i32) -> ! {
    // SAFETY: neither call takes a pointer.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    std::process::exit(128 + signal)
}

pub fn attach(slot: &Path, _: &InitData) -> Option<SharedMemory> {
    SharedMemory::map_file(&slot.join(slot::MAPPED_FILE)).ok()
}

/// Takes BOINC's lock on a slot, in the kind that its own programs use. `None` if it is taken.
pub fn lock_slot(path: &Path) -> io::Result<Option<fs::File>> {
    let file = open_for_writing(path, 0o644)?;
    let whole_file =
        libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    // SAFETY: the descriptor is open, and the pointer is to a live `flock`.
    let locked = checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLK, &whole_file) });
    Ok(locked.ok().map(|()| file))
}

pub fn file_facts(path: &Path) -> io::Result<FileFacts> {
    let found = fs::symlink_metadata(path)?;
    Ok(FileFacts {
        is_plain_file: found.is_file(),
        size: found.len(),
        mode: found.mode() & 0o7777,
        names: found.nlink(),
    })
}

pub fn allocated_size(_: &Path, file: &fs::Metadata) -> u64 {
    file.blocks() * 512
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
}

/// Puts one file, or one folder's list of names, on disk.
pub fn flush_one(path: &Path) -> io::Result<()> {
    fs::File::open(path)?.sync_all()
}

/// Whether standard error already leads to `file`, as it does under a client.
pub fn stderr_is(file: &fs::File) -> bool {
    let identity = |file: &fs::File| file.metadata().ok().map(|found| (found.dev(), found.ino()));
    io::stderr().as_fd().try_clone_to_owned().is_ok_and(|fd| identity(&fd.into()) == identity(file))
}

/// Creates the file if need be. It never truncates it, and never waits for a pipe in its place.
pub fn open_for_writing(path: &Path, mode: u32) -> io::Result<fs::File> {
    let mut options = fs::File::options();
    options
        .write(true)
        .create(true)
        .truncate(false)
        .mode(mode)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)
}

pub fn write_at(file: &fs::File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// A program that writes the card's compute capability and memory. It is put at `place`.
pub fn card_probe(place: &Path) -> io::Result<std::process::Command> {
    let program = include_bytes!(concat!(env!("OUT_DIR"), "/card-probe"));
    write_at(&open_for_writing(place, 0o755)?, program, 0)?;
    Ok(std::process::Command::new(place))
}

/// Linux files need no permission to be sparse.
pub fn allow_holes(_: &fs::File) {}

pub const CAN_FLUSH_BESIDE_TASKS: bool = true;

/// Puts the files on disk. They share a file system, and one call for all of it is far quicker.
pub fn flush_files(files: &[PathBuf], _tick: &dyn Fn() -> io::Result<()>) -> io::Result<()> {
    let Some(last) = files.last() else {
        return Ok(());
    };
    let folder = fs::File::open(last.parent().unwrap_or(last))?;
    // SAFETY: the descriptor is open.
    checked(unsafe { libc::syncfs(folder.as_raw_fd()) })
}

pub fn stamp(path: &Path) -> Option<Stamp> {
    let found = fs::metadata(path).ok()?;
    let time = found.mtime().wrapping_mul(1_000_000_000).wrapping_add(found.mtime_nsec());
    Some(Stamp { time, size: found.len() })
}

/// A number that changes with any write, even if the writer puts the file's time back.
pub fn change_stamp(path: &Path) -> Option<u64> {
    let found = fs::symlink_metadata(path).ok()?;
    let times = [found.ctime(), found.ctime_nsec(), found.mtime(), found.mtime_nsec()];
    Some(super::fold(&[super::fold(&times.map(i64::cast_unsigned)), found.ino(), found.len()]))
}

/// The longest path under a folder that a client can remove. On Linux it has no such limit.
pub fn room_for_removal(_folder: &Path) -> Option<usize> {
    None
}

/// Where the programs that every host has are found. The last is NixOS's.
pub fn system_folders() -> Vec<PathBuf> {
    ["/usr/bin", "/bin", "/usr/sbin", "/sbin", "/run/current-system/sw/bin"].map(Into::into).into()
}

/// The size of the disk that holds `path`, and the bytes free on it.
pub fn disk_space(path: &Path) -> io::Result<(u64, u64)> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let mut disk = std::mem::MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: the path ends in NUL, and the struct is read only after the call has filled it.
    let disk = unsafe {
        checked(libc::statvfs(path.as_ptr(), disk.as_mut_ptr()))?;
        disk.assume_init()
    };
    Ok((disk.f_blocks.saturating_mul(disk.f_frsize), disk.f_bavail.saturating_mul(disk.f_frsize)))
}

pub fn memory() -> Option<Memory> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
    let field = |name: &str| -> Option<u64> {
        let value = text.lines().find_map(|line| line.strip_prefix(name))?;
        Some(value.split_whitespace().next()?.parse::<u64>().ok()? << 10)
    };
    let available = field("MemAvailable:").or(field("MemFree:"))?;
    Some(Memory {
        available,
        total: field("MemTotal:")?,
        can_commit: available + field("SwapFree:")?,
    })
}

/// The paths that the client's bytes may stand for, the likeliest first.
pub fn decode_path(bytes: &[u8]) -> Vec<PathBuf> {
    vec![OsStr::from_bytes(bytes).into()]
}

/// One spelling for a folder, however it was reached.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path)
}
