//! Finding each file's rule, and applying it.

use std::io;
use std::path::Path;
use std::process::Command;

use boincpack_boinc::validation::{Comparison, OutputRules, Rule};
use boincpack_support::patterns::{Fit, fit};
use boincpack_support::text::printable;
use boincpack_support::units::bytes;

use crate::archive::Archive;
use crate::content::{Content, Kind, bad, first_other_byte, has_ending};
use crate::differences::Differences;
use crate::{Disagreement, array, merged, script, text};

/// An output may unpack to this many times the limit on its size.
const MOST_EXPANSION: u64 = 20;
/// An `.npz` in one of our archives is opened. An archive within that counts as plain bytes.
const MOST_NESTED: usize = 2;

/// Applies one workunit's rules. An error is trouble of this machine's, and says nothing of a result.
pub struct Judge<'a> {
    /// The rules.
    pub rules: &'a OutputRules,
    /// A folder for temporary files, by its absolute path.
    pub scratch: &'a Path,
    /// Makes the command that starts a recipe's script.
    pub command: &'a dyn Fn(&Path) -> Command,
}

/// Why a result is invalid.
#[derive(Clone, Debug, PartialEq)]
pub struct Invalid {
    /// The key of the rule under `[validate]`, or the output's name if it has no rule.
    pub key: String,
    /// What is wrong, and in which file.
    pub cause: String,
}

/// One file of a result, with its rule.
struct Subject {
    /// With the archives that hold it before it, as in `results.zip/a.csv`.
    path: String,
    /// That path, and its path within each of those archives.
    names: Vec<String>,
    key: String,
    rule: Rule,
    /// Whether a script that sees its whole archive says if it agrees.
    is_left_to_script: bool,
}

/// Why judging has ended early.
enum Stop {
    Invalid(Invalid),
    Trouble(io::Error),
}

impl Subject {
    fn is_archive(&self) -> bool {
        self.names.len() <= MOST_NESTED && has_ending(&self.path, &[".zip", ".npz"])
    }

    fn may_differ(&self) -> bool {
        self.rule.comparison == Comparison::Any || self.is_left_to_script
    }

    fn says(&self, what: impl std::fmt::Display) -> String {
        printable(&format!("{:.200}: {what}", self.path))
    }

    /// For an error in reading it.
    fn stop(&self, error: io::Error) -> Stop {
        match error.raw_os_error() {
            Some(_) => self.trouble(error),
            None => Stop::Invalid(Invalid { key: self.key.clone(), cause: self.says(error) }),
        }
    }

    fn trouble(&self, error: io::Error) -> Stop {
        Stop::Trouble(io::Error::other(self.says(error)))
    }

    fn differs(&self, what: impl std::fmt::Display) -> Disagreement {
        Disagreement { key: self.key.clone(), cause: self.says(what), tolerance: None }
    }
}

impl Judge<'_> {
    /// Why the output `name` makes its result invalid, if it does. `file` is `None` if it is missing.
    pub fn check(&self, name: &str, file: Option<&Path>) -> io::Result<Option<Invalid>> {
        let subject = self.output(name);
        let limit = self.rules.max_size;
        let outcome = match file {
            None if self.rules.optional.iter().any(|optional| optional == name) => Ok(()),
            None => Err(subject.stop(bad("it is missing"))),
            Some(file) if file.metadata()?.len() > limit => {
                Err(subject.stop(bad(format!("it is larger than {}", bytes(limit)))))
            }
            Some(file) => self.check_content(&subject, &mut Content::File(file), &mut self.room()),
        };
        match outcome {
            Ok(()) => Ok(None),
            Err(Stop::Invalid(invalid)) => Ok(Some(invalid)),
            Err(Stop::Trouble(error)) => Err(error),
        }
    }

    /// How two valid results disagree on the output `name`. It is empty if they agree.
    pub fn compare(&self, name: &str, files: [Option<&Path>; 2]) -> io::Result<Vec<Disagreement>> {
        let subject = self.output(name);
        let contents = files.map(|file| file.map(Content::File));
        match self.compare_contents(&subject, contents, &mut [self.room(); 2]) {
            Ok(disagreements) => Ok(disagreements),
            Err(Stop::Invalid(Invalid { key, cause })) => {
                Ok(vec![Disagreement { key, cause, tolerance: None }])
            }
            Err(Stop::Trouble(error)) => Err(error),
        }
    }

    fn room(&self) -> u64 {
        self.rules.max_size.saturating_mul(MOST_EXPANSION)
    }

    /// A key for the file itself goes before one for its folder, a whole name before a pattern, and
    /// a long pattern before a short. A key that covers the file's `archive` has had its turn there.
    fn best_rule(&self, names: &[String], archive: &[String]) -> Option<(String, Rule)> {
        let covers_any = |key, names: &[String]| names.iter().any(|name| covers(key, name));
        let rules = self.rules.validation.0.iter();
        let rules = rules.filter(|(key, _)| covers_any(key, names) && !covers_any(key, archive));
        let folders = names.iter().filter_map(|name| Some(name.rsplit_once('/')?.0.to_owned()));
        let folders = Vec::from_iter(folders);
        let best =
            rules.max_by_key(|(key, _)| (!covers_any(key, &folders), !is_pattern(key), key.len()));
        best.map(|(key, rule)| (key.clone(), rule.clone()))
    }

    fn output(&self, name: &str) -> Subject {
        let names = vec![name.to_owned()];
        let (key, rule) = self.best_rule(&names, &[]).unwrap_or((name.to_owned(), Rule::default()));
        Subject { path: name.to_owned(), names, key, rule, is_left_to_script: false }
    }

    /// A member with no rule of its own has its archive's.
    fn member(&self, archive: &Subject, name: &str) -> Subject {
        let longer = archive.names.iter().map(|start| format!("{start}/{name}"));
        let names = Vec::from_iter(longer.chain([name.to_owned()]));
        let own = self.best_rule(&names, &archive.names);
        let has_script = matches!(archive.rule.comparison, Comparison::Script(_));
        let is_left_to_script = own.is_none() && (has_script || archive.is_left_to_script);
        let (key, mut rule) = own.unwrap_or((archive.key.clone(), archive.rule.clone()));
        if is_left_to_script {
            rule.comparison = Comparison::Exact;
        }
        Subject { path: names[0].clone(), names, key, rule, is_left_to_script }
    }

    /// Whether it is an archive whose files may have rules of their own.
    fn may_hold_ruled_files(&self, subject: &Subject) -> bool {
        let leads_in = |key: &String| {
            is_pattern(key) || subject.names.iter().any(|name| fit(key, name) == Fit::Below)
        };
        let mut rules = self.rules.validation.0.iter();
        subject.is_archive()
            && (subject.names.len() == 1
                || rules.any(|(key, rule)| rule.comparison != Comparison::Any && leads_in(key)))
    }

    /// `room` is what may still be unpacked.
    fn check_content(
        &self,
        subject: &Subject,
        content: &mut Content,
        room: &mut u64,
    ) -> Result<(), Stop> {
        let stop = |error| subject.stop(error);
        if subject.rule.comparison == Comparison::Any && !self.may_hold_ruled_files(subject) {
            return Ok(());
        }
        if subject.is_archive() {
            let (path, _copy) = content.on_disk(self.scratch).map_err(stop)?;
            let mut archive = Archive::read(&path, room).map_err(stop)?;
            for (name, index) in std::mem::take(&mut archive.members) {
                self.check_content(
                    &self.member(subject, &name),
                    &mut Content::Member(&mut archive, index),
                    room,
                )?;
            }
        } else {
            check_numbers(subject, content).map_err(stop)?;
        }
        match self.ask_script(subject, [content])? {
            Some(objection) => Err(stop(bad(objection))),
            None => Ok(()),
        }
    }

    fn compare_contents(
        &self,
        subject: &Subject,
        contents: [Option<Content>; 2],
        rooms: &mut [u64; 2],
    ) -> Result<Vec<Disagreement>, Stop> {
        let stop = |error| subject.stop(error);
        let (mut a, mut b) = match contents {
            [Some(a), Some(b)] if !subject.may_differ() || self.may_hold_ruled_files(subject) => {
                (a, b)
            }
            [None, None] => return Ok(Vec::new()),
            _ if subject.may_differ() => return Ok(Vec::new()),
            _ => return Ok(vec![subject.differs("only one of them has it")]),
        };
        if matches!(subject.rule.comparison, Comparison::Script(_)) {
            let objection = self.ask_script(subject, [&mut a, &mut b])?;
            if objection.is_some() || !subject.is_archive() {
                return Ok(Vec::from_iter(objection.map(|objection| subject.differs(objection))));
            }
        }
        if !subject.is_archive() {
            return Ok(Vec::from_iter(compare_numbers(subject, &mut a, &mut b).map_err(stop)?));
        }
        let open = |content: &mut Content, room| {
            let (path, copy) = content.on_disk(self.scratch)?;
            Ok((Archive::read(&path, room)?, copy))
        };
        let [room_of_a, room_of_b] = &mut *rooms;
        let (mut a, _copy) = open(&mut a, room_of_a).map_err(stop)?;
        let (mut b, _copy) = open(&mut b, room_of_b).map_err(stop)?;
        let names = std::collections::BTreeSet::from_iter(
            a.members.keys().chain(b.members.keys()).cloned(),
        );
        let mut found = Vec::new();
        for name in names {
            let members = [&mut a, &mut b].map(|archive| {
                let index = *archive.members.get(&name)?;
                Some(Content::Member(archive, index))
            });
            let more = self.compare_contents(&self.member(subject, &name), members, rooms)?;
            found = merged(found.into_iter().chain(more));
        }
        Ok(found)
    }

    /// `None` also if the rule has no script.
    fn ask_script<const N: usize>(
        &self,
        subject: &Subject,
        contents: [&mut Content; N],
    ) -> Result<Option<String>, Stop> {
        let Comparison::Script(text) = &subject.rule.comparison else { return Ok(None) };
        let copies =
            contents.into_iter().map(|content| content.copy_named(&subject.path, self.scratch));
        let (paths, _copies): (Vec<_>, Vec<_>) =
            copies.collect::<io::Result<_>>().map_err(|error| subject.stop(error))?;
        script::objection(text, &paths, self.scratch, self.command)
            .map_err(|error| subject.trouble(error))
    }
}

fn is_pattern(key: &str) -> bool {
    key.contains(['*', '?'])
}

/// A pattern with no slash matches in any folder.
fn covers(key: &str, name: &str) -> bool {
    let last = name.rsplit('/').next().filter(|_| is_pattern(key) && !key.contains('/'));
    [name].into_iter().chain(last).any(|name| fit(key, name) == Fit::Covered)
}

fn check_numbers(subject: &Subject, content: &mut Content) -> io::Result<()> {
    match content.kind(&subject.path)? {
        Kind::Array => array::check(content.open()?, subject.rule.allow_nan),
        Kind::Text if !subject.rule.allow_nan => text::ensure_finite(content.open()?),
        // An archive's checksum is tested at its member's end.
        Kind::Text | Kind::Binary => io::copy(&mut content.open()?, &mut io::sink()).map(drop),
    }
}

fn compare_numbers(
    subject: &Subject,
    a: &mut Content,
    b: &mut Content,
) -> io::Result<Option<Disagreement>> {
    let Some(offset) = first_other_byte(a.open()?, b.open()?)? else { return Ok(None) };
    let mut differences = Differences::new(match subject.rule.comparison {
        Comparison::Within(tolerance) => Some(tolerance),
        _ => None,
    });
    match (a.kind(&subject.path)?, b.kind(&subject.path)?) {
        (Kind::Text, Kind::Text) => text::compare(a.open()?, b.open()?, &mut differences)?,
        (Kind::Array, Kind::Array) => array::compare(a.open()?, b.open()?, &mut differences)?,
        _ => differences.fatal(format!(
            "byte {offset} differs, and only the numbers in text, .npy and .npz can be read"
        )),
    }
    Ok(differences
        .finish()
        .map(|(what, tolerance)| Disagreement { tolerance, ..subject.differs(what) }))
}
