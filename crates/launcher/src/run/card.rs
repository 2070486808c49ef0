//! Keeping a task off a card that lacks what it needs, or whose GPU code this version does not hold.

use boincpack_pack::{Job, OpenClFloor};
use boincpack_target::{ComputeCapability, Vendor};

use super::log::log;
use super::opencl::{self, Device};
use super::probe;
use super::role::Role;
use super::supervisor::Supervisor;
use super::task_env::visible_device;
use super::trouble::{Trouble, wait_out};
use crate::Error;

/// What a task has been given.
pub struct Served {
    /// Its tier of GPU memory.
    pub tier: Option<String>,
    /// Its card, if that is used through OpenCL.
    pub device: Option<Device>,
}

/// What the driver says of the assigned card.
struct Card {
    capability: ComputeCapability,
    mebibytes: Option<u64>,
}

/// Returns if the task may run. `earlier_tier` is the one that the job began with. BOINC may give a
/// task another card each time.
pub fn postpone_unless_served(
    supervisor: &Supervisor,
    job: &Job,
    earlier_tier: Option<String>,
) -> Result<Served, Error> {
    match job.opencl {
        Some(floor) => through_opencl(supervisor, job, floor, earlier_tier),
        None => Ok(Served { tier: through_cuda(supervisor, job, earlier_tier)?, device: None }),
    }
}

fn through_opencl(
    supervisor: &Supervisor,
    job: &Job,
    floor: OpenClFloor,
    earlier_tier: Option<String>,
) -> Result<Served, Error> {
    let device = match opencl::find(&supervisor.slot, supervisor.has_client)? {
        Ok(device) => device,
        // Going on would mean on another device, which may be the processor.
        Err(reason) if !can_be_postponed(supervisor) => return Err(Error::Failed(reason)),
        Err(reason) => return Err(postpone(supervisor, reason)),
    };
    let mut state = supervisor.state();
    state.host.card = Some(device.name.clone());
    state.host.driver = Some(device.driver.clone());
    drop(state);
    let tier = earlier_tier.or_else(|| tier_for(&tiers_of(job), device.mebibytes));
    match opencl::misfit(&device, floor).or(lack_of_memory(job, tier.as_deref(), device.mebibytes))
    {
        Some(misfit) => wait_for_another(supervisor, &misfit)?,
        None => log(&format!("the card is {}, with {} MiB", device.name, device.mebibytes)),
    }
    Ok(Served { tier, device: Some(device) })
}

/// Gives the tier.
fn through_cuda(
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
    let lack = card.mebibytes.and_then(|has| lack_of_memory(job, tier.as_deref(), has));
    let misfit = match (job.cards, lack) {
        (Some(cards), _) if !cards.contains(card.capability) => format!(
            "compute capability {}, and this version is for {} {}",
            card.capability,
            cards.lowest,
            cards.highest.map_or("and up".to_owned(), |highest| format!("to {highest}")),
        ),
        (_, Some(lack)) => lack,
        _ => {
            let memory = card.mebibytes.map_or(String::new(), |has| format!(" and {has} MiB"));
            log(&format!("GPU {device} has compute capability {}{memory}", card.capability));
            return Ok(tier);
        }
    };
    wait_for_another(supervisor, &misfit).map(|()| tier)
}

fn lack_of_memory(job: &Job, tier: Option<&str>, has: u64) -> Option<String> {
    let of_tier = tiers_of(job).into_iter().find(|(name, _)| Some(*name) == tier);
    let least = of_tier.map(|(_, least)| least).or(job.least_gpu_mib)?;
    (has < least).then(|| format!("{has} MiB of memory, and this task needs {least}"))
}

/// The client's model is that of the best card, which this one need not be.
fn note_assigned_card(supervisor: &Supervisor, capability: ComputeCapability) {
    let host = &mut supervisor.state().host;
    if host.capability.replace(capability.to_string()) != host.capability {
        host.card = None;
    }
}

fn can_be_postponed(supervisor: &Supervisor) -> bool {
    supervisor.role == Role::Main && supervisor.has_client
}

/// Returns only where the task cannot be postponed.
fn wait_for_another(supervisor: &Supervisor, misfit: &str) -> Result<(), Error> {
    let init = &supervisor.slot.init;
    let device = init.gpu_device_num.unwrap_or(0);
    let other_vendor = init.gpu_vendor.filter(|vendor| *vendor != Vendor::Nvidia);
    let reason = format!(
        "GPU {device} has {misfit}. In cc_config.xml, add an exclude_gpu for {}device_num {device} and app {}. If you changed cards, abort this task.",
        other_vendor.map_or(String::new(), |vendor| format!("type {}, ", vendor.resource())),
        init.app_name.as_deref().unwrap_or("this one")
    );
    if can_be_postponed(supervisor) {
        return Err(postpone(supervisor, reason));
    }
    log(&format!("{reason} Going on, as this task cannot be postponed."));
    Ok(())
}

/// Ends the process, or gives the error with which the task is to fail.
fn postpone(supervisor: &Supervisor, reason: String) -> Error {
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
        if let Err(error) = wait_out(supervisor, &trouble) {
            return error;
        }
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
    let visible = visible_device(device, std::env::var("CUDA_VISIBLE_DEVICES").ok());
    let answer = probe::ask(&supervisor.slot.work_folder(), |mut probe| {
        probe.env("CUDA_VISIBLE_DEVICES", visible);
        probe
    });
    let numbers = answer.ok()??.as_chunks().0.first_chunk()?.map(u64::from_le_bytes);
    let [major @ 1..=99, minor @ 0..=9, bytes] = numbers else {
        return None;
    };
    let capability = ComputeCapability { major: major as _, minor: minor as _ };
    Some(Card { capability, mebibytes: (bytes > 0).then_some(bytes >> 20) })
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
