//! What a failed job looked for in vain, from one more run under strace.

use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::Result;
use boincpack_cache::Builder;
use boincpack_launcher::run::is_driver_library;
use boincpack_tools::Tool;

use super::missed::Missed;
use super::run::TrialJob;
use crate::stand_in::StandInHost;

/// strace stops a thread at every call until it has made one of these, and each starts with the last.
const CALLS: &str = "connect,sendto,sendmmsg,set_robust_list";
/// What every program looks for, and does without.
const ROUTINE: [&str; 14] = [
    "/proc/",
    "/sys/",
    "/dev/",
    "/run/",
    "/var/run/",
    "/etc/ld.so",
    "/etc/localtime",
    "/etc/resolv.conf",
    "/etc/host.conf",
    "/etc/gai.conf",
    "/usr/lib/locale",
    "/usr/share/locale",
    "/usr/share/zoneinfo/UTC",
    "/usr/share/zoneinfo/posixrules",
];

/// Each thing once, the last one last. Nothing where tracing is forbidden.
///
/// This run's data folder has a plain name, so a job that passes now has missed just that.
pub fn missed_by(builder: Builder, job: TrialJob) -> Result<Vec<Missed>> {
    let Some(sandbox) = &job.host.sandbox else {
        return Ok(Vec::new());
    };
    let scratch = builder.cache.scratch()?;
    let trace = scratch.path().join("trace");
    let strace = boincpack_tools::install(builder, Tool::Strace)?.program("strace");
    // The files that Wine opens say little of those that its program wants.
    let files = if job.host.wine.is_some() { "" } else { "%file," };
    let flags = format!(
        "-f -qq -xx -s 400 --seccomp-bpf --signal=none --status=successful,failed --trace={files}{CALLS} -o"
    );
    let words = [strace.as_os_str()].into_iter().chain(flags.split(' ').map(AsRef::as_ref));
    let sandbox = Some(sandbox.under(words.chain([trace.as_os_str()])));
    let data_dir = job.host.data_dir.with_file_name("plain");
    let host = &StandInHost { sandbox, data_dir, ..job.host.clone() };
    fs_err::rename(&job.host.data_dir, &host.data_dir)?;
    let ran = TrialJob { host, ends_with_failed_task: true, ..job }.run();
    fs_err::rename(&host.data_dir, &job.host.data_dir)?;
    let (Ok(ran), Ok(trace)) = (ran, std::fs::File::open(trace)) else {
        return Ok(Vec::new());
    };
    if ran.failure.is_none() {
        // It may also fail only now and then.
        let again = TrialJob { ends_with_failed_task: true, ..job }.run()?;
        return Ok(Vec::from_iter(again.failure.map(|_| Missed::PlainName)));
    }
    let lines = BufReader::new(trace).lines().map_while(Result::ok);
    let calls = lines.map(|line| Call::parse(&line));
    // Until the launcher starts, the calls are bubblewrap's.
    let is_setting_up =
        |call: &Call| !files.is_empty() && !call.path().starts_with("../../projects");
    let mut missed = Vec::new();
    for thing in calls.skip_while(is_setting_up).flat_map(|call| call.missed(&host.data_dir)) {
        missed.retain(|known| *known != thing);
        missed.push(thing);
    }
    Ok(missed)
}

/// One line of the trace.
struct Call {
    /// The line without its strings.
    outline: String,
    strings: Vec<Vec<u8>>,
}

impl Call {
    /// Every byte of a string is written in hex, so a quote always starts or ends one.
    fn parse(line: &str) -> Self {
        let strings = line.split('"').skip(1).step_by(2);
        let strings =
            strings.map(|digits| hex::decode(digits.replace("\\x", "")).unwrap_or(digits.into()));
        Self { outline: line.split('"').step_by(2).collect(), strings: strings.collect() }
    }

    fn texts(&self) -> impl Iterator<Item = String> {
        self.strings.iter().map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    fn path(&self) -> String {
        self.texts().next().unwrap_or_default()
    }

    fn missed(&self, data_dir: &Path) -> Option<Missed> {
        let has = |part| self.outline.contains(part);
        if has(" sendto(") || has(" sendmmsg(") {
            return self
                .strings
                .iter()
                .find_map(|bytes| name_asked_for(bytes))
                .map(Missed::Network);
        }
        if has(" connect(") {
            let port = self.outline.split_once("_port=htons(")?.1.split(')').next()?;
            let is_missed = has("= -1 ") && port != "53";
            return is_missed.then(|| Missed::Network(format!("{}, port {port}", self.path())));
        }
        let path = self.path();
        let is_outside = path.starts_with('/') && !Path::new(&path).starts_with(data_dir);
        if !is_outside || ROUTINE.iter().any(|start| path.starts_with(start)) {
            return None;
        }
        if has("= -1 EROFS") {
            return Some(Missed::Write(path));
        }
        let (folder, name) = path.rsplit_once('/').filter(|_| has("= -1 ENOENT"))?;
        // The system's folders are searched last, so what they lack is nowhere.
        match folder {
            // Python's `find_library` asks a linker, as its last resort.
            "/usr/bin" | "/bin" if name == "ld" => {
                let library =
                    self.texts().find_map(|word| Some(word.strip_prefix("-l")?.to_owned()));
                library.map(|library| Missed::Library(format!("lib{library}.so")))
            }
            "/usr/bin" | "/bin" => Some(Missed::Program(name.to_owned())),
            "/usr/sbin" | "/sbin" => None,
            _ if is_driver_library(name) || folder.starts_with("/lib64") => None,
            "/usr/lib64" if name.contains(".so") => Some(Missed::Library(name.to_owned())),
            _ if folder.starts_with("/usr/lib64") || folder.starts_with("/usr/core") => None,
            _ => Some(Missed::File(path)),
        }
    }
}

/// The name in a DNS query.
fn name_asked_for(packet: &[u8]) -> Option<String> {
    const ONE_QUESTION: [u8; 4] = [0, 1, 0, 0];
    let (header, mut rest) = packet.split_at_checked(12)?;
    (header[2] == 1 && header[4..8] == ONE_QUESTION).then_some(())?;
    let mut labels = Vec::new();
    while let [length @ 1..64, after @ ..] = rest {
        let (label, after) = after.split_at_checked(usize::from(*length))?;
        labels.push(str::from_utf8(label).ok()?);
        rest = after;
    }
    (!labels.is_empty()).then(|| labels.join("."))
}
