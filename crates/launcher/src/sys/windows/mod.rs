mod card;
mod console;
mod job;
mod opencl;

use std::ffi::{OsStr, OsString};
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::{fs, io};

use boincpack_boinc::init_data::InitData;
use boincpack_boinc::shared_memory::{MEMORY_SIZE, SharedMemory};
use boincpack_support::files::is_busy;
use windows_sys::Win32::Foundation::{FILETIME, HANDLE};
use windows_sys::Win32::Globalization::{CP_ACP, MultiByteToWideChar};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_ATTRIBUTE_DIRECTORY, FILE_ATTRIBUTE_READONLY,
    FILE_ATTRIBUTE_REPARSE_POINT, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES, FileBasicInfo, GetCompressedFileSizeW,
    GetDiskFreeSpaceExW, GetFileAttributesExW, GetFileExInfoStandard, GetFileInformationByHandle,
    GetFileInformationByHandleEx, GetShortPathNameW, INVALID_FILE_SIZE, WIN32_FILE_ATTRIBUTE_DATA,
};
use windows_sys::Win32::System::Diagnostics::Debug::{
    SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SetErrorMode,
};
use windows_sys::Win32::System::IO::DeviceIoControl;
use windows_sys::Win32::System::Ioctl::FSCTL_SET_SPARSE;
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::Memory::{FILE_MAP_ALL_ACCESS, MapViewOfFile, OpenFileMappingW};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

use super::{FileFacts, Memory, Stamp};
pub use card::card_probe;
pub use job::{ProcessTree, is_alive, own_cpu_time};

/// No memory, no room in the page file, and no quota for either.
pub const OUT_OF_MEMORY: [i32; 5] = [8, 14, 1454, 1455, 1816];
/// Too many open files, processes or threads, and no system resources.
pub const OUT_OF_HANDLES: [i32; 4] = [4, 89, 164, 1450];

const MAX_PATH: usize = 259;
const VERBATIM: &str = r"\\?\";

fn checked(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// A crash must end the task, and not wait for a click. Children inherit this.
pub fn prepare_process() {
    // SAFETY: takes no pointer.
    unsafe { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX) };
}

/// Becomes a helper, and never returns, if that is what the arguments ask for.
pub fn run_helper_if_asked(arguments: &[OsString]) {
    card::run_if_asked(arguments);
    console::run_if_asked(arguments);
}

pub fn pending_signal() -> Option<i32> {
    None
}

pub fn die_of(signal: i32) -> ! {
    std::process::exit(128 + signal)
}

pub fn attach(_slot: &Path, init: &InitData) -> Option<SharedMemory> {
    let name = init.comm_obj_name.as_ref()?;
    [r"Global\shm_", "shm_"].into_iter().find_map(|start| {
        let name = wide(format!("{start}{name}"));
        // SAFETY: the name ends in NUL. A view that is not null has the size asked for, is never
        // unmapped, and is only used as atomics.
        let memory = unsafe {
            let mapping = OpenFileMappingW(FILE_MAP_ALL_ACCESS, 0, name.as_ptr());
            let view = MapViewOfFile(mapping, FILE_MAP_ALL_ACCESS, 0, 0, MEMORY_SIZE);
            view.Value.cast::<[_; MEMORY_SIZE]>().as_ref()
        };
        memory.map(SharedMemory::new)
    })
}

/// Takes BOINC's lock on a slot, in the kind that its own programs use. `None` if it is taken.
pub fn lock_slot(path: &Path) -> io::Result<Option<fs::File>> {
    match fs::File::options().write(true).create(true).truncate(false).share_mode(0).open(path) {
        Err(error) if is_busy(&error) => Ok(None),
        opened => opened.map(Some),
    }
}

/// A handle that is in no other program's way. No link is followed.
fn open_for_facts(path: &Path) -> io::Result<fs::File> {
    let also_folders_and_links = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;
    let mut options = fs::File::options();
    options.access_mode(FILE_READ_ATTRIBUTES).custom_flags(also_folders_and_links).open(path)
}

/// A number that changes with any write. NTFS shows one even if the writer puts the file's time back.
pub fn change_stamp(path: &Path) -> Option<u64> {
    let file = open_for_facts(path).ok()?;
    let mut times = FILE_BASIC_INFO::default();
    let size = size_of_val(&times) as u32;
    // SAFETY: the handle is open, and the pointer is to a live struct of that class and size.
    checked(unsafe {
        GetFileInformationByHandleEx(
            file.as_raw_handle(),
            FileBasicInfo,
            (&raw mut times).cast(),
            size,
        )
    })
    .ok()?;
    // FAT does not change a folder's time when a name is added.
    let size = match times.FileAttributes & FILE_ATTRIBUTE_DIRECTORY {
        0 => file.metadata().ok()?.len(),
        _ => fs::read_dir(path).ok()?.count() as u64,
    };
    Some(super::fold(&[times.ChangeTime as u64, times.LastWriteTime as u64, size]))
}

pub fn file_facts(path: &Path) -> io::Result<FileFacts> {
    let file = open_for_facts(path)?;
    let mut found = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and the pointer is to a live struct.
    checked(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut found) })?;
    let has = |attributes: u32| found.dwFileAttributes & attributes != 0;
    Ok(FileFacts {
        // A file that Windows has compacted is a reparse point too.
        is_plain_file: !has(FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT)
            || file.metadata()?.is_file(),
        size: u64::from(found.nFileSizeHigh) << 32 | u64::from(found.nFileSizeLow),
        mode: if has(FILE_ATTRIBUTE_READONLY) { 0o555 } else { 0o777 },
        names: found.nNumberOfLinks.into(),
    })
}

/// Only the owner's write bit counts.
pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let mut permissions = fs::metadata(path)?.permissions();
    permissions.set_readonly(mode & 0o200 == 0);
    fs::set_permissions(path, permissions)
}

/// Puts one file on disk. NTFS logs a folder's names with it.
pub fn flush_one(path: &Path) -> io::Result<()> {
    fs::File::options().write(true).open(path)?.sync_all()
}

/// A Windows client redirects nothing.
pub fn stderr_is(_: &fs::File) -> bool {
    false
}

/// Creates the file if need be, and never truncates it.
pub fn open_for_writing(path: &Path, _mode: u32) -> io::Result<fs::File> {
    fs::File::options().write(true).create(true).truncate(false).open(path)
}

pub fn write_at(file: &fs::File, mut bytes: &[u8], mut offset: u64) -> io::Result<()> {
    while !bytes.is_empty() {
        match file.seek_write(bytes, offset)? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            count => (bytes, offset) = (&bytes[count..], offset + count as u64),
        }
    }
    Ok(())
}

pub fn allocated_size(path: &Path, file: &fs::Metadata) -> u64 {
    let mut high = 0;
    // SAFETY: the name ends in NUL, and the pointer is to a live integer.
    match unsafe { GetCompressedFileSizeW(wide(path).as_ptr(), &mut high) } {
        INVALID_FILE_SIZE => file.len(),
        low => u64::from(high) << 32 | u64::from(low),
    }
}

/// On a file system without sparse files, holes are simply zeros.
pub fn allow_holes(file: &fs::File) {
    // SAFETY: the handle is open, no buffer is passed, and the count goes to a live integer.
    unsafe {
        DeviceIoControl(
            file.as_raw_handle(),
            FSCTL_SET_SPARSE,
            null(),
            0,
            null_mut(),
            0,
            &mut 0,
            null_mut(),
        )
    };
}

/// Flushing takes a handle that can write, and while one is open no task can load that file.
pub const CAN_FLUSH_BESIDE_TASKS: bool = false;

/// Puts the files on disk. Emptying the drive's own cache is slow, so it is done once, at the end,
/// where the system has the call that allows that.
pub fn flush_files(files: &[PathBuf], tick: &dyn Fn() -> io::Result<()>) -> io::Result<()> {
    type FlushFunction =
        unsafe extern "system" fn(HANDLE, u32, *const u8, u32, *mut [usize; 2]) -> i32;
    const LEAVE_DRIVE_CACHE: u32 = 2;
    let ntdll = wide("ntdll");
    // SAFETY: both names end in NUL, and the function has this signature.
    let quick_flush: Option<FlushFunction> = unsafe {
        std::mem::transmute(GetProcAddress(
            GetModuleHandleW(ntdll.as_ptr()),
            c"NtFlushBuffersFileEx".as_ptr().cast(),
        ))
    };
    for (place, path) in files.iter().enumerate() {
        tick()?;
        // A file that another program holds is left to the system, which writes it within seconds.
        let Ok(file) = fs::File::options().write(true).open(path) else {
            continue;
        };
        let is_flushed = place + 1 < files.len()
            // SAFETY: the handle is open, and the status goes to a live block of the right size.
            && quick_flush.is_some_and(|flush| unsafe { flush(file.as_raw_handle(), LEAVE_DRIVE_CACHE, null(), 0, &mut [0; 2]) } >= 0);
        if !is_flushed {
            file.sync_data()?;
        }
    }
    Ok(())
}

fn ticks(time: FILETIME) -> u64 {
    u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime)
}

/// Takes no handle, which would make a task's rename onto the file fail.
pub fn stamp(path: &Path) -> Option<Stamp> {
    let path = wide(verbatim(&path.components().collect::<PathBuf>()));
    let mut facts = WIN32_FILE_ATTRIBUTE_DATA::default();
    // SAFETY: the path ends in NUL, and the pointer is to a live struct of the level asked for.
    checked(unsafe {
        GetFileAttributesExW(path.as_ptr(), GetFileExInfoStandard, (&raw mut facts).cast())
    })
    .ok()?;
    let size = u64::from(facts.nFileSizeHigh) << 32 | u64::from(facts.nFileSizeLow);
    Some(Stamp { time: ticks(facts.ftLastWriteTime) as i64, size })
}

/// The size of the disk that holds `path`, and the bytes free on it.
pub fn disk_space(path: &Path) -> io::Result<(u64, u64)> {
    let mut total = 0;
    let mut free = 0;
    let path = wide(verbatim(path));
    // SAFETY: the path ends in NUL, and the other pointers are null or to live integers.
    checked(unsafe { GetDiskFreeSpaceExW(path.as_ptr(), &mut free, &mut total, null_mut()) })?;
    Ok((total, free))
}

pub fn memory() -> Option<Memory> {
    let mut status =
        MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the pointer is to a live struct that states its own size.
    checked(unsafe { GlobalMemoryStatusEx(&mut status) }).ok()?;
    Some(Memory {
        available: status.ullAvailPhys,
        total: status.ullTotalPhys,
        can_commit: status.ullAvailPageFile,
    })
}

/// The paths that the client's bytes may stand for, the likeliest first.
pub fn decode_path(bytes: &[u8]) -> Vec<PathBuf> {
    let mut units = vec![0; bytes.len()];
    let len = bytes.len() as i32;
    // SAFETY: both buffers hold `len` items.
    let count =
        unsafe { MultiByteToWideChar(CP_ACP, 0, bytes.as_ptr(), len, units.as_mut_ptr(), len) };
    vec![
        OsString::from_wide(&units[..count as usize]).into(),
        String::from_utf8_lossy(bytes).into_owned().into(),
    ]
}

/// One spelling for a folder, however it was reached.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path).map(|real| plain(&real)).or_else(|_| std::path::absolute(path))
}

fn plain(path: &Path) -> PathBuf {
    match path.to_str().and_then(|text| text.strip_prefix(VERBATIM)) {
        Some(rest) => {
            rest.strip_prefix(r"UNC\").map_or(rest.into(), |share| format!(r"\\{share}").into())
        }
        None => path.to_owned(),
    }
}

fn verbatim(path: &Path) -> PathBuf {
    match plain(path).to_str() {
        Some(text) => match text.strip_prefix(r"\\") {
            Some(share) => format!(r"{VERBATIM}UNC\{share}").into(),
            None => format!("{VERBATIM}{text}").into(),
        },
        None => path.to_owned(),
    }
}

/// A spelling of `root` under which programs can open paths of `longest` bytes within it. Most
/// hosts limit ordinary paths to 260 characters: the 8.3 spelling helps, and a verbatim one has
/// no limit but is understood by fewer programs. The 8.3 spelling also has no semicolon, which would
/// split a list such as `PATH`.
pub fn usable_path(root: &Path, longest: usize) -> PathBuf {
    let has_room = |path: &Path| path.as_os_str().encode_wide().count() + 1 + longest <= MAX_PATH;
    if has_room(root) && !root.as_os_str().as_encoded_bytes().contains(&b';') {
        return root.to_owned();
    }
    let mut spellings = short_name(root).into_iter().chain([root.to_owned()]);
    spellings.find(|path| has_room(path)).unwrap_or_else(|| verbatim(root))
}

fn short_name(path: &Path) -> Option<PathBuf> {
    let long = wide(verbatim(path));
    let mut short = [0; MAX_PATH + 1];
    // SAFETY: the path ends in NUL, and the buffer holds as many units as stated.
    let count = unsafe { GetShortPathNameW(long.as_ptr(), short.as_mut_ptr(), short.len() as u32) };
    let units = short.get(..count as usize).filter(|units| !units.is_empty())?;
    Some(plain(Path::new(&OsString::from_wide(units))))
}

/// A spelling of an install or a slot that a script can use with no quotes, if the disk keeps 8.3 names.
pub fn plain_name(root: &Path) -> PathBuf {
    // The folder itself has a plain name, and may not be there yet.
    let short = || Some(short_name(root.parent()?)?.join(root.file_name()?));
    if super::is_plain_name(root) { root.to_owned() } else { short().unwrap_or(root.to_owned()) }
}

/// An 8.3 name goes with its folder.
pub fn forget_plain_name(_root: &Path) {}

/// The longest path under `folder` that a client can remove. It adds `\*` to list a folder.
pub fn room_for_removal(folder: &Path) -> Option<usize> {
    Some(
        (MAX_PATH - r"\*".len())
            .saturating_sub(plain(folder).as_os_str().encode_wide().count() + 1),
    )
}

/// Where the programs that every host has are found.
pub fn system_folders() -> Vec<PathBuf> {
    let root = PathBuf::from(std::env::var_os("SystemRoot").unwrap_or(r"C:\Windows".into()));
    let system = root.join("System32");
    vec![system.clone(), root, system.join("Wbem"), system.join(r"WindowsPowerShell\v1.0")]
}

pub fn temporary_folder(slot: &Path, relative: &str) -> PathBuf {
    const USUAL_DEPTH: usize = 100;
    usable_path(&slot.join(relative.replace('/', r"\")), USUAL_DEPTH)
}
