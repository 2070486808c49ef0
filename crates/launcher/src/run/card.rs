//! Keeping a task off a card that lacks the memory for it, or whose GPU code this version does not hold.

use std::io::Read;
use std::process::Stdio;
use std::time::Duration;

use boincpack_pack::Job;
use boincpack_support::files::patiently;
use boincpack_target::ComputeCapability;

use super::log::log;
use super::role::Role;
use super::supervisor::Supervisor;
use super::task_env::visible_device;
use super::trouble::{Trouble, wait_out};
use crate::{Error, sys};

/// The driver gets 20 seconds, counted in polls, as the host may sleep.
const POLLS: u32 = 10_000;
const POLL: Duration = Duration::from_millis(2);

/// What the driver says of the assigned card.
struct Card {
    capability: ComputeCapability,
    mebibytes: Option<u64>,
}

/// Returns if the task may run, with the tier of GPU memory that it gets. `earlier_tier` is the one
/// that the job began with. BOINC may give a task another card each time.
pub fn postpone_unless_served(
    supervisor: &Supervisor,
    job: &Job,
    earlier_tier: Option<String>,
) -> Result<Option<String>, Error> {
    let init = &supervisor.slot.init;
    let device = init.gpu_device_num.unwrap_or(0);
    let tiers = tiers_of(job);
    let needs_memory = job.least_gpu_mib.is_some() || !tiers.is_empty();
    let must_ask = job.cards.is_some() || needs_memory && init.gpu_device_num.is_some();
    let card = must_ask.then(|| ask_driver(supervisor, device)).flatten();
    // The client's figure is that of the host's best card, by which the scheduler has chosen.
    let best = init.gpu_memory.map(|bytes| bytes as u64 >> 20);
    let mebibytes = card.iter().filter_map(|card| card.mebibytes).chain(best).min();
    let tier = earlier_tier.or_else(|| tier_for(&tiers, mebibytes.unwrap_or(0)));
    let Some(card) = card else {
        if must_ask {
            log("the driver did not say which card this is; going on");
        }
        return Ok(tier);
    };
    note_assigned_card(supervisor, card.capability);
    let of_tier = tiers.iter().find(|(name, _)| Some(*name) == tier.as_deref());
    let least = of_tier.map(|(_, least)| *least).or(job.least_gpu_mib);
    let misfit = match (job.cards, card.mebibytes.zip(least)) {
        (Some(cards), _) if !cards.contains(card.capability) => format!(
            "compute capability {}, and this version is for {} {}",
            card.capability,
            cards.lowest,
            cards.highest.map_or("and up".to_owned(), |highest| format!("to {highest}")),
        ),
        (_, Some((has, least))) if has < least => {
            format!("{has} MiB of memory, and this task needs {least}")
        }
        _ => {
            let memory = card.mebibytes.map_or(String::new(), |has| format!(" and {has} MiB"));
            log(&format!("GPU {device} has compute capability {}{memory}", card.capability));
            return Ok(tier);
        }
    };
    let reason = format!(
        "GPU {device} has {misfit}. In cc_config.xml, add an exclude_gpu for device_num {device} and app {}. If you changed cards, abort this task.",
        init.app_name.as_deref().unwrap_or("this one")
    );
    wait_for_another(supervisor, reason).map(|()| tier)
}

/// The client's model is that of the best card, which this one need not be.
fn note_assigned_card(supervisor: &Supervisor, capability: ComputeCapability) {
    let host = &mut supervisor.state().host;
    if host.capability.replace(capability.to_string()) != host.capability {
        host.card = None;
    }
}

/// Returns only where the task cannot be postponed.
fn wait_for_another(supervisor: &Supervisor, reason: String) -> Result<(), Error> {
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

/// Each tier's name and least MiB, the smallest first.
fn tiers_of(job: &Job) -> Vec<(&str, u64)> {
    let listed = job.variables.get(Job::TIERS_VARIABLE).map_or("", String::as_str).split(' ');
    let pairs = listed.filter_map(|tier| tier.split_once('='));
    pairs.filter_map(|(name, least)| Some((name, least.parse().ok()?))).collect()
}

/// The largest of `tiers` that a card fits, or else the smallest.
fn tier_for(tiers: &[(&str, u64)], mebibytes: u64) -> Option<String> {
    let fitting = tiers.iter().rfind(|(_, least)| *least <= mebibytes);
    fitting.or(tiers.first()).map(|(name, _)| name.to_string())
}

fn ask_driver(supervisor: &Supervisor, device: u32) -> Option<Card> {
    let mut probe = sys::card_probe(&supervisor.slot.work("card-probe")).ok()?;
    probe.env(
        "CUDA_VISIBLE_DEVICES",
        visible_device(device, std::env::var("CUDA_VISIBLE_DEVICES").ok()),
    );
    let mut child = patiently(|| probe.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()).ok()?;
    for _ in 0..POLLS {
        if child.try_wait().ok()?.is_some() {
            let mut answer = [[0; 8]; 3];
            child.stdout.take()?.read_exact(answer.as_flattened_mut()).ok()?;
            let [major @ 1..=99, minor @ 0..=9, bytes] = answer.map(u64::from_le_bytes) else {
                return None;
            };
            let capability = ComputeCapability { major: major as _, minor: minor as _ };
            return Some(Card { capability, mebibytes: (bytes > 0).then_some(bytes >> 20) });
        }
        std::thread::sleep(POLL);
    }
    let _ = child.kill();
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_gets_the_largest_tier_that_it_fits_and_an_unknown_one_the_smallest() {
        let tier =
            |mebibytes| tier_for(&[("s", 1843), ("m", 3686), ("l", 7424)], mebibytes).unwrap();
        assert_eq!([0, 3685, 3686, 7423, 24_000].map(tier), ["s", "s", "m", "m", "l"]);
    }
}
