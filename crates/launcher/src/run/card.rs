//! Keeping a task off a card whose GPU code this version does not hold.

use std::io::Read;
use std::process::Stdio;
use std::time::Duration;

use boincpack_support::files::patiently;
use boincpack_target::{CardRange, ComputeCapability};

use super::Role;
use super::log::log;
use super::supervisor::Supervisor;
use super::task_env::visible_device;
use super::trouble::{Trouble, wait_out};
use crate::{Error, sys};

/// The driver gets 20 seconds, counted in polls, as the host may sleep.
const POLLS: u32 = 2000;
const POLL: Duration = Duration::from_millis(10);

/// Returns if the task may run. BOINC may give it another card next time.
pub fn postpone_unless_served(supervisor: &Supervisor, cards: CardRange) -> Result<(), Error> {
    let init = &supervisor.slot.init;
    let device = init.gpu_device_num.unwrap_or(0);
    let Some(card) = ask_driver(supervisor, device) else {
        log("the driver did not say which card this is; going on");
        return Ok(());
    };
    let found = format!("GPU {device} has compute capability {card}");
    if cards.contains(card) {
        log(&found);
        return Ok(());
    }
    let reason = format!(
        "{found}, and this version is for {} {}. In cc_config.xml, add an exclude_gpu for device_num {device} and app {}. If you changed cards, abort this task.",
        cards.lowest,
        cards.highest.map_or("and up".to_owned(), |highest| format!("to {highest}")),
        init.app_name.as_deref().unwrap_or("this one")
    );
    if supervisor.role != Role::Main || !supervisor.has_client {
        log(&format!("{reason} Going on, as this task cannot be postponed."));
        return Ok(());
    }
    // The wait doubles, as the client fails a task at its hundredth restart.
    let seconds = (2 * supervisor.state().progress.milestones.card_wait_seconds).clamp(600, 86_400);
    let _ = supervisor.record(|milestones| milestones.card_wait_seconds = seconds);
    let trouble = Trouble {
        awaited: "another card",
        reason,
        delay_seconds: seconds,
        is_notice: true,
        patience: None,
    };
    loop {
        wait_out(supervisor, &trouble)?;
    }
}

fn ask_driver(supervisor: &Supervisor, device: u32) -> Option<ComputeCapability> {
    let mut probe = sys::card_probe(&supervisor.slot.work("card-probe")).ok()?;
    probe.env(
        "CUDA_VISIBLE_DEVICES",
        visible_device(device, std::env::var("CUDA_VISIBLE_DEVICES").ok()),
    );
    let mut child = patiently(|| probe.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()).ok()?;
    for _ in 0..POLLS {
        if child.try_wait().ok()?.is_some() {
            let mut answer = Vec::new();
            child.stdout.take()?.take(3).read_to_end(&mut answer).ok()?;
            let [major @ 1..=99, minor @ 0..=9] = answer[..] else { return None };
            return Some(ComputeCapability { major: major.into(), minor: minor.into() });
        }
        std::thread::sleep(POLL);
    }
    let _ = child.kill();
    None
}
