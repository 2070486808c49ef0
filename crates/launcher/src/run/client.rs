//! The task's side of BOINC's app API.

use boincpack_boinc::shared_memory::{MessageChannel, SharedMemory, TaskStatus};
use boincpack_boinc::xml::Element;

use super::slot::Slot;
use crate::sys;

/// Thirty seconds of our own polls. Used only for a client that gave no process id.
const POLLS_WITHOUT_HEARTBEAT: u32 = 300;

pub enum ClientRequest {
    Suspend,
    Resume,
    Quit,
    Abort,
    /// The client has died.
    Gone,
}

pub struct Client {
    shared_memory: SharedMemory,
    pid: Option<u32>,
    silent_polls: u32,
}

impl Client {
    pub fn attach(slot: &Slot) -> Option<Self> {
        let shared_memory = sys::attach(&slot.folder(), &slot.init)?;
        Some(Self { shared_memory, pid: slot.init.client_pid, silent_polls: 0 })
    }

    /// To be called ten times a second.
    pub fn poll(&mut self) -> Option<ClientRequest> {
        let has_beaten = self.shared_memory.receive(MessageChannel::Heartbeat).is_some();
        self.silent_polls = if has_beaten { 0 } else { self.silent_polls.saturating_add(1) };
        let message = self.shared_memory.receive(MessageChannel::Control).unwrap_or_default();
        let requests = [
            ("abort", ClientRequest::Abort),
            ("quit", ClientRequest::Quit),
            ("suspend", ClientRequest::Suspend),
            ("resume", ClientRequest::Resume),
        ];
        let request = requests.into_iter().find(|(tag, _)| Element(&message).flag(tag));
        let is_alive = self.pid.map_or(self.silent_polls < POLLS_WITHOUT_HEARTBEAT, sys::is_alive);
        request.map(|(_, request)| request).or((!is_alive).then_some(ClientRequest::Gone))
    }

    /// The client reads once a second, and again when we have exited. So the last report takes the
    /// place of one that is still unread, or its CPU time would be lost.
    pub fn report(&self, status: TaskStatus, is_last: bool) {
        if is_last {
            self.shared_memory.receive(MessageChannel::TaskStatus);
        }
        self.shared_memory.send(MessageChannel::TaskStatus, &status.to_message());
    }
}
