//! A network that holds only loopback, for the calling thread and all that it starts.

use std::fs::File;
use std::marker::PhantomData;
use std::net::UdpSocket;
use std::os::fd::AsRawFd;

use anyhow::{Result, ensure};

/// The thread gets its network back when this is dropped.
pub struct Isolation {
    before: File,
    _stays_on_this_thread: PhantomData<*const ()>,
}

impl Isolation {
    /// `None` without the right to make a network namespace.
    pub fn enter() -> Result<Option<Self>> {
        let Ok(before) = File::open("/proc/thread-self/ns/net") else {
            return Ok(None);
        };
        // SAFETY: takes no pointer.
        if unsafe { libc::unshare(libc::CLONE_NEWNET) } != 0 {
            return Ok(None);
        }
        let isolation = Self { before, _stays_on_this_thread: PhantomData };
        let socket = UdpSocket::bind("0.0.0.0:0")?;
        // SAFETY: zeros are a valid `ifreq`, the socket is open, and the pointer is to a live struct.
        let result = unsafe {
            let mut request: libc::ifreq = std::mem::zeroed();
            request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
            request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
            libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS, &request)
        };
        ensure!(result == 0, "cannot bring up loopback: {}", std::io::Error::last_os_error());
        Ok(Some(isolation))
    }
}

impl Drop for Isolation {
    fn drop(&mut self) {
        // SAFETY: the descriptor is open.
        unsafe { libc::setns(self.before.as_raw_fd(), libc::CLONE_NEWNET) };
    }
}
