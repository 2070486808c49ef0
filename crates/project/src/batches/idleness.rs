//! Why a batch's jobs do not run or do not end.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use boincpack_boinc::server::Limits;
use boincpack_classes::{Host, HostCard, HostDevice};
use boincpack_model::{Cell, Channel, Manifest};
use boincpack_server::RESTING;
use boincpack_server::database::Parameter::{Number, Text};
use boincpack_server::database::Row;
use boincpack_server::protocol::{BatchStatus, Stage};
use boincpack_support::text::{counted, listed};
use boincpack_support::units::bytes;
use boincpack_target::Os;

use crate::Project;
use crate::cards::RecordedCard;

const RECENT_HOSTS: &str = "SELECT h.os_name, h.os_version, h.m_nbytes, h.d_free, h.userid,
        u.project_prefs LIKE '%<allow_beta_work>1%' OR u.project_prefs LIKE '%<allow_beta_work/>%', h.CARDS
    FROM host h JOIN user u ON u.id = h.userid WHERE h.rpc_time > UNIX_TIMESTAMP() - 7 * 86400
    ORDER BY h.rpc_time DESC LIMIT 20000";

const RESTING_HOSTS: &str = "SELECT DISTINCT h.host_id FROM host_app_version h JOIN app_version v ON v.id = h.app_version_id
    WHERE v.appid = (SELECT id FROM app WHERE name = ?) AND h.n_jobs_today >= ?";

/// What the database keeps of a host. It has neither a card's architecture nor a processor's features.
struct RecentHost {
    os: Option<Os>,
    os_version: String,
    memory: f64,
    free_disk: f64,
    user: u64,
    takes_beta: bool,
    /// The column that tells of its cards.
    cards: String,
}

impl RecentHost {
    fn of(row: &Row) -> Result<Self> {
        let os_name = row.text(0);
        Ok(Self {
            os: Os::ALL.into_iter().find(|os| os_name.to_lowercase().contains(&os.to_string())),
            os_version: row.text(1),
            memory: row.number(2)?,
            free_disk: row.number(3)?,
            user: row.number(4)?,
            takes_beta: row.text(5) == "1",
            cards: row.text(6),
        })
    }

    /// Where the database does not tell, it gets the benefit of the doubt.
    fn may_fit(&self, cell: &Cell) -> bool {
        // As in `Debian [6.1.0|libc 2.36 (Debian)]`, and `Core x64 Edition, (06.03.9600.00)`.
        let libc = self.os_version.split_once("libc ").and_then(|(_, rest)| {
            let mut numbers = rest.split(|c: char| !c.is_ascii_digit()).map(str::parse::<u32>);
            numbers.next()?.ok()?.checked_mul(100)?.checked_add(numbers.next()?.ok()?)
        });
        let accelerator = &cell.needs.accelerator;
        let recorded =
            accelerator.vendor().and_then(|vendor| RecordedCard::of(&self.cards, vendor));
        let ram_mib = recorded.as_ref().and_then(|card| card.ram_mib).unwrap_or(u64::MAX);
        let card = accelerator.nvidia().zip(recorded.as_ref()).map(|(needs, card)| HostCard {
            capability: needs.cards.lowest,
            cuda_version: needs.min_cuda_version,
            ram_mib,
            driver_version: card.driver.unwrap_or(0),
        });
        let opencl = recorded
            .and(accelerator.vendor())
            .map(|vendor| HostDevice { ram_mib, ..HostDevice::up_to_date(vendor) });
        let host = Host {
            is_old_windows: self.os_version.contains("(0"),
            libc_version: libc.unwrap_or(0),
            card,
            opencl,
        };
        self.os == Some(cell.os) && host.fits(&cell.needs)
    }

    /// What it lacks for any of `releases`, of which the last is the newest.
    fn lack(&self, releases: &[Manifest]) -> Option<String> {
        let newest = releases.last()?;
        let memory = newest.workunit.limits.memory_bound.unwrap_or(Limits::USUAL_MEMORY_BOUND);
        let disk = newest.workunit.disk_bound;
        Some(
            if !releases.iter().flat_map(|release| &release.cells).any(|cell| self.may_fit(cell)) {
                "a system, card and driver that fit (see `hosts`)".to_owned()
            } else if self.memory < memory as f64 {
                format!("{} of memory", bytes(memory))
            } else if self.free_disk < disk as f64 {
                format!("{} of free disk", bytes(disk))
            } else if newest.channel == Channel::Beta && !self.takes_beta {
                "an owner who has chosen to run test applications".to_owned()
            } else {
                return None;
            },
        )
    }
}

impl Project<'_> {
    /// Whether no host has ever contacted it.
    pub fn has_no_host(&self) -> Result<bool> {
        Ok(self.query("SELECT id FROM host LIMIT 1", &[])?.is_empty())
    }

    pub(super) fn hindrances(&self, batch: &BatchStatus) -> Result<Vec<String>> {
        let app = &batch.app;
        let mut found = Vec::new();
        if batch.unsubmitted > 0 {
            found.push(format!(
                "`batch submit` has stopped before {}; run it again",
                counted(batch.unsubmitted, "job")
            ));
        }
        if let Stage::Paused(cause) = &batch.stage {
            found.push(format!("it is paused, as {cause}. `failures` tells more. Mend the app and run `batch resume`, or `batch cancel` it if its inputs are wrong"));
        }
        if batch.open() == 0 || batch.is_paused() {
            return Ok(found);
        }
        let missing = self.daemons.missing(app).into_iter();
        found.extend(missing.map(|role| {
            format!("config.xml starts no {} for {app}; run `publish --set-up`", role.name)
        }));
        let stopped = self.stopped(&self.daemons, app)?.into_iter();
        found.extend(stopped.map(|name| format!("the {name} is down; run bin/start in the project, and read its log if it stops again")));
        found.extend(
            (!self.daemons.has_pacer())
                .then(|| "config.xml starts no pacer; run `publish --set-up`".to_owned()),
        );
        if batch.running == 0 {
            let resting = self.query(RESTING_HOSTS, &[Text(app), Number(RESTING)])?.len();
            found.extend((resting > 0 && batch.untested.is_none()).then(|| {
                format!("no work goes to {} for some hours, after failing task upon task; `failures` says why", counted(resting, "host"))
            }));
            // A version that is not ours may well serve the hosts.
            match self.offered_releases(app).ok() {
                Some(releases) if releases.is_empty() => {
                    found.push(format!("no version of {app} is offered; publish one"))
                }
                Some(releases) => found.extend(self.lack_of_hosts(&releases)?),
                None => {}
            }
        }
        Ok(found)
    }

    fn lack_of_hosts(&self, releases: &[Manifest]) -> Result<Option<String>> {
        let hosts = self.query(&RECENT_HOSTS.replace("CARDS", self.column_of_cards()?), &[])?;
        let mut lacks: BTreeMap<String, usize> = BTreeMap::new();
        let mut users = BTreeSet::new();
        for row in &hosts {
            let host = RecentHost::of(row)?;
            match host.lack(releases) {
                Some(lack) => *lacks.entry(lack).or_default() += 1,
                None => drop(users.insert(host.user)),
            }
        }
        let quorum =
            releases.last().and_then(|release| release.workunit.limits.real_quorum()).unwrap_or(1);
        Ok(match users.len() {
            _ if hosts.is_empty() => {
                Some("no host has contacted the project in the last 7 days".to_owned())
            }
            0 => {
                let lacks = lacks.iter().map(|(lack, count)| format!("{count} without {lack}"));
                Some(format!("no host of the last 7 days fits; there are {}", listed(lacks)))
            }
            count if count < quorum as usize => Some(format!(
                "the quorum takes {quorum} volunteers, and the hosts of the last 7 days that fit belong to {count}"
            )),
            _ => None,
        })
    }
}
