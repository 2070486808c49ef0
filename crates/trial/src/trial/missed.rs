//! What a job wanted that a bare host lacks, and the line of the recipe that would give it.

use std::path::Path;

use boincpack_checks::supplying::{self, stem};
use boincpack_model::{Finding, FindingKind};

#[derive(Clone, Debug, PartialEq)]
pub enum Missed {
    Program(String),
    Library(String),
    File(String),
    /// A path outside the slot that it tried to write to.
    Write(String),
    /// A name or address that it tried to reach.
    Network(String),
    /// A data folder with no space or accent in its path.
    PlainName,
}

impl Missed {
    /// What the shell, the loader and other programs say that they missed.
    pub fn in_log(log: &str) -> Vec<Self> {
        let mut missed = Vec::new();
        for thing in log.lines().filter_map(Self::in_line) {
            if !missed.contains(&thing) {
                missed.push(thing);
            }
        }
        missed
    }

    fn in_line(line: &str) -> Option<Self> {
        if let Some(rest) = line.strip_suffix(": command not found") {
            return Some(Self::Program(rest.rsplit(": ").next()?.to_owned()));
        }
        if let Some((_, rest)) = line.split_once("error while loading shared libraries: ") {
            return Some(Self::Library(rest.split(':').next()?.to_owned()));
        }
        // The last path is the one at fault. One before it may be the script's own.
        let path =
            line.rsplit([' ', ':', '\'', '"', '‘', '’']).find(|word| word.starts_with('/'))?;
        if ["/proc/", "/sys/", "/dev/"].iter().any(|start| path.starts_with(start)) {
            None
        } else if line.contains("Read-only file system") {
            Some(Self::Write(path.to_owned()))
        } else if line.contains("No such file or directory") && Path::new(path).is_file() {
            let program = path.strip_prefix("/usr/bin/").or(path.strip_prefix("/bin/"));
            Some(program.map_or(Self::File(path.to_owned()), |name| Self::Program(name.to_owned())))
        } else {
            None
        }
    }

    /// Whether it is sure to be why a job with this log failed. Programs look for much that they can do without.
    fn is_blamed_by(&self, log: &str) -> bool {
        let is_part_of_name = |c: char| c.is_alphanumeric() || "+-_".contains(c);
        let has_word = |name: &str| log.split(|c| !is_part_of_name(c)).any(|word| word == name);
        match self {
            Self::Network(_) | Self::PlainName => true,
            Self::Program(name) => has_word(name) || name.contains('.') && log.contains(name),
            Self::Library(name) => {
                has_word(stem(name)) || has_word(stem(name).trim_start_matches("lib"))
            }
            Self::File(path) | Self::Write(path) => {
                let ends_there = |(at, _)| {
                    !log[at + path.len()..].starts_with(|c| c == '/' || is_part_of_name(c))
                };
                log.match_indices(path.as_str()).any(ends_there)
            }
        }
    }

    /// Whether it may be why the job works on the builder.
    fn is_likely(&self) -> bool {
        !matches!(self, Self::File(path) if !Path::new(path).is_file())
    }

    fn name(&self) -> &str {
        match self {
            Self::Program(name)
            | Self::Library(name)
            | Self::File(name)
            | Self::Write(name)
            | Self::Network(name) => name,
            Self::PlainName => "",
        }
    }

    fn what(&self) -> String {
        match self {
            Self::Program(name) => format!("the program {name}"),
            Self::Library(name) => format!("the library {name}"),
            Self::File(path) => format!("the file {path}"),
            Self::Write(path) => format!("to write to {path}"),
            Self::PlainName => {
                "a folder with no space or accent in its path, as it passed in one, and failed twice in one with both".to_owned()
            }
            Self::Network(place) => format!("to reach {place} over the network"),
        }
    }

    fn fix(&self) -> String {
        match self {
            Self::Program(name) => supplying::program(name),
            Self::Library(name) => supplying::library(name),
            Self::File(path) => supplying::file(path),
            Self::Write(_) => "write to the working directory or $TMPDIR, as systemd lets BOINC write nowhere else".to_owned(),
            Self::PlainName => "put quotes around each path in a script, and give relative paths to a library that misreads accents".to_owned(),
            Self::Network(_) => "name what it downloads under [data], or if it must be online, set [resources] network = true".to_owned(),
        }
    }

    /// For a job that went on without it.
    pub fn done_without(&self) -> Finding {
        let cause = format!(
            "the job wanted {} and went on without, so its result may depend on the host",
            self.what()
        );
        FindingKind::Trial.error(self.name(), cause, self.fix())
    }
}

/// The same as [`explain`] gives, for a job that wanted a model from the Hugging Face hub.
fn hub_download(traced: &[Missed], log: &str, scripts: &str) -> Option<(String, String)> {
    let is_hub = |thing: &Missed| matches!(thing, Missed::Network(place) if place.contains("huggingface.co"));
    let signs =
        ["LocalEntryNotFoundError", "OfflineModeIsEnabled", "connect to 'https://huggingface.co"];
    if !traced.iter().any(is_hub) && !signs.iter().any(|sign| log.contains(sign)) {
        return None;
    }
    let is_in_id = |c: char| c.is_ascii_alphanumeric() || "._-/".contains(c);
    let is_id = |text: &&str| {
        text.matches('/').count() == 1 && !text.starts_with(['/', '.']) && !text.ends_with('/')
    };
    let in_url = log.split(|c| !is_in_id(c)).find_map(|word| {
        let path = word.split_once("/resolve/").or(word.split_once("/revision/"))?.0;
        Some(&path[path.rmatch_indices('/').nth(1)?.0 + 1..])
    });
    // A traceback may show the script's own line, or else the name of a constant.
    let is_file = |text: &str| {
        text.rsplit_once('.')
            .is_some_and(|(_, ending)| ending.chars().all(|c| c.is_ascii_lowercase()))
    };
    let mut quoted = [log, scripts].into_iter().flat_map(|text| text.split(['"', '\'']));
    let quoted = quoted.find(|text| text.chars().all(is_in_id) && is_id(text) && !is_file(text));
    let id = in_url.or(quoted).unwrap_or("OWNER/MODEL");
    let fix = format!(
        "add these lines, under another name if that one is taken, and pick one format of weights with `include`. \
         If the recipe has the model, add the file to its `include`, and have the script pass no cache_dir or local_dir:\n\
         [data.model]\nfrom = \"hf://{id}\""
    );
    Some(("It wanted to download a model from the Hugging Face hub.".to_owned(), fix))
}

/// A sentence on what a failed job missed, and the fix for that. `traced` is in the order of time.
/// `scripts` is the text of the app's own Python files.
pub fn explain(traced: &[Missed], log: &str, scripts: &str) -> Option<(String, String)> {
    const MOST_NAMED: usize = 3;
    // The launcher's own words, such as `free`, name no program.
    let log =
        &Vec::from_iter(log.lines().filter(|line| !line.starts_with("boincpack: "))).join("\n");
    if let Some(advice) = hub_download(traced, log, scripts) {
        return Some(advice);
    }
    let mut blamed = Missed::in_log(log);
    let more =
        traced.iter().rev().filter(|thing| thing.is_blamed_by(log) && !blamed.contains(thing));
    blamed.extend(Vec::from_iter(more.cloned()));
    let is_sure = !blamed.is_empty();
    if !is_sure {
        blamed.extend(traced.iter().rev().filter(|thing| thing.is_likely()).cloned());
    }
    blamed.truncate(MOST_NAMED);
    let wanted = Vec::from_iter(blamed.iter().map(Missed::what)).join(", and ");
    let mut fixes = Vec::from_iter(blamed.iter().map(Missed::fix));
    fixes.dedup();
    match is_sure {
        true => Some((format!("It wanted {wanted}."), fixes.join("; "))),
        false => Some((
            format!("That may be because it wanted {wanted}."),
            format!("mend what the log shows, or {}", fixes.first()?),
        )),
    }
}
