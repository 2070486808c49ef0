//! The task's side of BOINC's app API.

use boincpack_boinc::channels::{Channel, Channels, Status};
use boincpack_boinc::xml::Element;

use super::slot::Slot;
use crate::sys;

/// Thirty seconds of our own polls. Used only for a client that gave no process id.
const POLLS_WITHOUT_HEARTBEAT: u32 = 300;

pub enum Request {
    Suspend,
    Resume,
    Quit,
    Abort,
    /// The client has died.
    Gone,
}

pub struct Client {
    channels: Channels,
    pid: Option<u32>,
    silent_polls: u32,
}

impl Client {
    pub fn attach(slot: &Slot) -> Option<Self> {
        let channels = sys::attach(&slot.folder(), &slot.init)?;
        Some(Self { channels, pid: slot.init.client_pid, silent_polls: 0 })
    }

    /// To be called ten times a second.
    pub fn poll(&mut self) -> Option<Request> {
        let has_beaten = self.channels.receive(Channel::Heartbeat).is_some();
        self.silent_polls = if has_beaten { 0 } else { self.silent_polls.saturating_add(1) };
        let message = self.channels.receive(Channel::Control).unwrap_or_default();
        let requests = [
            ("abort", Request::Abort),
            ("quit", Request::Quit),
            ("suspend", Request::Suspend),
            ("resume", Request::Resume),
        ];
        let request = requests.into_iter().find(|(tag, _)| Element(&message).flag(tag));
        let is_alive = self.pid.map_or(self.silent_polls < POLLS_WITHOUT_HEARTBEAT, sys::is_alive);
        request.map(|(_, request)| request).or((!is_alive).then_some(Request::Gone))
    }

    /// The client reads once a second, and again when we have exited. So the last report takes the
    /// place of one that is still unread, or its CPU time would be lost.
    pub fn report(&self, status: Status, is_last: bool) {
        if is_last {
            self.channels.receive(Channel::Status);
        }
        self.channels.send(Channel::Status, &status.to_message());
    }
}
