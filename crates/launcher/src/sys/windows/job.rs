//! Running a task in a job object, which Windows empties when our handle to it closes.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use boincpack_support::files::patiently;
use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, FILETIME, HANDLE, WAIT_OBJECT_0};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JOBOBJECTINFOCLASS, JobObjectBasicAccountingInformation, JobObjectBasicProcessIdList,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject,
    TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, CREATE_SUSPENDED, GetCurrentProcess, GetPriorityClass, GetProcessTimes,
    OpenProcess, PROCESS_SUSPEND_RESUME, PROCESS_SYNCHRONIZE, SetPriorityClass,
    WaitForSingleObject,
};

use super::{checked, console, ticks};
use crate::sys::{Exit, Streams};

const TICKS_PER_SECOND: f64 = 1e7;
const MOST_POLLS_FOR_STRAGGLERS: u32 = 300;

// The only calls that stop all of a process's threads at once.
#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtSuspendProcess(process: HANDLE) -> i32;
    fn NtResumeProcess(process: HANDLE) -> i32;
}

fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    checked((!handle.is_null()).into())?;
    // SAFETY: the system has just given us this handle, and nothing else closes it.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

fn open_process(pid: u32, access: u32) -> io::Result<OwnedHandle> {
    // SAFETY: takes no pointer.
    owned(unsafe { OpenProcess(access, 0, pid) })
}

pub fn is_alive(pid: u32) -> bool {
    match open_process(pid, PROCESS_SYNCHRONIZE) {
        Ok(process) => {
            // SAFETY: the handle is open.
            let state = unsafe { WaitForSingleObject(process.as_raw_handle(), 0) };
            state != WAIT_OBJECT_0
        }
        Err(error) => error.raw_os_error() == Some(ERROR_ACCESS_DENIED as i32),
    }
}

pub fn own_cpu_time() -> f64 {
    let [mut created, mut exited, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: the four pointers are to live structs.
    unsafe {
        GetProcessTimes(GetCurrentProcess(), &mut created, &mut exited, &mut kernel, &mut user)
    };
    (ticks(kernel) + ticks(user)) as f64 / TICKS_PER_SECOND
}

pub struct ProcessTree {
    job: OwnedHandle,
    task: Child,
    suspended: HashMap<u32, OwnedHandle>,
    polls_since_end: u32,
}

impl ProcessTree {
    /// `task` has a cleared environment.
    pub fn spawn(task: Command, streams: Streams) -> io::Result<Self> {
        let mut task = console::through_keeper(&task)?;
        // SAFETY: both pointers may be null.
        let job = owned(unsafe { CreateJobObjectW(null(), null()) })?;
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        let class = JobObjectExtendedLimitInformation;
        let size = size_of_val(&limits) as u32;
        // SAFETY: the handle is open, and the pointer is to a live struct of that class and size.
        checked(unsafe {
            SetInformationJobObject(job.as_raw_handle(), class, (&raw const limits).cast(), size)
        })?;

        // It starts suspended, so that it has no child before it is in the job. With a console
        // of its own, its Ctrl-C events reach no process outside the task.
        task.creation_flags(CREATE_SUSPENDED | CREATE_NO_WINDOW)
            .stdin(streams.input.map(File::open).transpose()?.map_or(Stdio::null(), Stdio::from))
            .stdout(streams.output)
            .stderr(streams.errors);
        let mut task = patiently(|| task.spawn())?;
        // SAFETY: both handles are open.
        let assigned =
            checked(unsafe { AssignProcessToJobObject(job.as_raw_handle(), task.as_raw_handle()) });
        if let Err(error) = assigned {
            return task.kill().and(Err(error));
        }
        // SAFETY: the handles are open. A child does not inherit every priority, so it is set.
        unsafe {
            SetPriorityClass(task.as_raw_handle(), GetPriorityClass(GetCurrentProcess()));
            NtResumeProcess(task.as_raw_handle());
        }
        Ok(Self { job, task, suspended: HashMap::new(), polls_since_end: 0 })
    }

    /// `answer` must be plain integers laid out as `class` says. It stays as it is on failure.
    fn query<T>(&self, class: JOBOBJECTINFOCLASS, answer: &mut T) {
        let size = size_of::<T>() as u32;
        let answer = std::ptr::from_mut(answer).cast();
        // SAFETY: the handle is open, and the system writes at most `size` bytes.
        unsafe {
            QueryInformationJobObject(self.job.as_raw_handle(), class, answer, size, null_mut())
        };
    }

    fn members(&self) -> Vec<u32> {
        // Two 32-bit counts, then the ids.
        let mut list = [0u64; 4096];
        self.query(JobObjectBasicProcessIdList, &mut list);
        list[1..].iter().take((list[0] >> 32) as usize).map(|pid| *pid as u32).collect()
    }

    pub fn suspend(&mut self) {
        loop {
            let before = self.suspended.len();
            for pid in self.members() {
                if !self.suspended.contains_key(&pid)
                    && let Ok(process) = open_process(pid, PROCESS_SUSPEND_RESUME)
                {
                    // SAFETY: the handle is open.
                    unsafe { NtSuspendProcess(process.as_raw_handle()) };
                    self.suspended.insert(pid, process);
                }
            }
            if self.suspended.len() == before {
                return;
            }
        }
    }

    pub fn resume(&mut self) {
        for (_, process) in self.suspended.drain() {
            // SAFETY: the handle is open.
            unsafe { NtResumeProcess(process.as_raw_handle()) };
        }
    }

    /// How many polls pass between two reads of a task's progress file.
    pub const POLLS_PER_READ: u32 = 5;

    /// Runs `read` on a file of the task's while the task stands still, as Windows refuses to
    /// replace or remove a file that is open.
    pub fn read_unnoticed<T>(&mut self, read: impl FnOnce() -> T) -> T {
        /// For a call that the task had begun. A sleep would last 15 ms.
        const SETTLING: Duration = Duration::from_millis(1);
        let was_running = self.suspended.is_empty();
        self.suspend();
        let stopped = Instant::now();
        while stopped.elapsed() < SETTLING {
            std::thread::yield_now();
        }
        let outcome = read();
        if was_running {
            self.resume();
        }
        outcome
    }

    pub fn kill(&mut self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.job.as_raw_handle(), 1) };
    }

    pub fn cpu_time(&self) -> f64 {
        let mut account = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        self.query(JobObjectBasicAccountingInformation, &mut account);
        (account.TotalUserTime + account.TotalKernelTime) as f64 / TICKS_PER_SECOND
    }

    /// Trials run this launcher under Wine, which keeps no account of it.
    pub fn peak_memory(&self) -> Option<u64> {
        None
    }

    /// Once this gives an exit, every descendant has been ended.
    pub fn try_wait(&mut self) -> io::Result<Option<Exit>> {
        let Some(status) = self.task.try_wait()? else {
            return Ok(None);
        };
        self.kill();
        // They end in their own time, and hold files and GPU memory until they have.
        self.polls_since_end += 1;
        let is_over = self.members().is_empty() || self.polls_since_end > MOST_POLLS_FOR_STRAGGLERS;
        is_over.then(|| console::exit_of(status.code().unwrap_or(1))).transpose()
    }
}
