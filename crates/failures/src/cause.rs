//! Why a task has failed, by its exit status and its log.

use boincpack_support::text::printable;

use crate::Verdict;

const LONGEST_TITLE: usize = 400;

/// Why a task has failed.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    /// Equal for failures of one kind. It holds no path, number or address.
    pub key: String,
    /// One line, in this failure's own words.
    pub title: String,
}

/// A limit at which the client has given a task up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClientLimit {
    /// The disk that its slot may use.
    Disk,
    /// The operations that it may take.
    Time,
    /// The memory that the volunteer allows.
    Memory,
    /// The size of an output.
    Output,
}

impl ClientLimit {
    /// What the client writes into the log for an output that is too large.
    pub const OUTPUT_SIGN: &str = "<error_code>-131";

    /// The one that a task has run into, if any.
    pub fn of(exit_status: i64, log: &str) -> Option<Self> {
        match exit_status {
            196 => Some(Self::Disk),
            197 => Some(Self::Time),
            198 => Some(Self::Memory),
            _ => log.contains(Self::OUTPUT_SIGN).then_some(Self::Output),
        }
    }

    /// The recipe's key for it.
    pub fn key(self) -> &'static str {
        match self {
            Self::Disk => "[resources] slot_disk",
            Self::Time => "[workunit] fpops_bound",
            Self::Memory => "[resources] memory",
            Self::Output => "[workunit] max_output_size",
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Disk => "used more disk than it may",
            Self::Time => "ran for longer than it may",
            Self::Memory => "used more memory than its host allows",
            Self::Output => "wrote a larger output than it may",
        }
    }
}

impl Cause {
    /// The log may be any program's, and may be cut short.
    pub fn of(verdict: Verdict, exit_status: i64, log: &str) -> Self {
        if verdict == Verdict::Invalid {
            return Self::plain(
                "the validator rejected the result; its log on the server says why",
            );
        }
        if let Some(limit) = ClientLimit::of(exit_status, log) {
            return Self::plain(&format!("the task {}; see {}", limit.words(), limit.key()));
        }
        let log = &log
            .replace("&lt;", "<")
            .replace("&gt;", ">")
            .replace("&quot;", "\"")
            .replace("&amp;", "&");
        let cause = match after(log, "boincpack: failed: ") {
            Some(reason) => Self::of_launchers(reason, log),
            None => Self::of_others(exit_status, log),
        };
        match after(log, "boincpack: likely cause: ") {
            Some(likely) => cause.and(". Likely cause: ", Self::masked(likely)),
            None => cause,
        }
    }

    fn of_launchers(reason: &str, log: &str) -> Self {
        let headline = reason.split(". ").next().unwrap_or(reason);
        if headline.contains(" was ended by signal ") {
            Self::plain(headline)
        } else if headline.contains(" exited with status ") {
            let output = log.rsplit_once(reason).map_or(log, |(_, output)| output);
            // Python exits with 1 on an exception that nothing has handled.
            exception(log)
                .filter(|_| headline.ends_with(" status 1"))
                .unwrap_or_else(|| Self::plain(headline).with_error_in(output))
        } else {
            Self::masked(reason.trim_end_matches(". Its last output:"))
        }
    }

    /// For a log in which our launcher has named no failure.
    fn of_others(exit_status: i64, log: &str) -> Self {
        if let Some(signal) = after(log, "process got signal ") {
            return Self::plain(&format!(
                "ended by signal {}",
                signal.trim_end_matches("</message>")
            ));
        }
        exception(log).unwrap_or_else(|| {
            let message = log.rsplit_once("<message>").and_then(|(_, rest)| {
                let line = rest.lines().find(|line| !line.trim().is_empty())?;
                line.split('<').next().filter(|line| !line.contains("exit"))
            });
            let status = Self::plain(&format!("exit status {exit_status}"));
            match message {
                Some(message) => status.and(": ", Self::masked(message.trim())),
                None => status.with_error_in(log),
            }
        })
    }

    /// Adds the last line of `output` that tells of an error.
    fn with_error_in(self, output: &str) -> Self {
        const SIGNS: [&str; 9] = [
            "error",
            "exception",
            "fatal",
            "panic",
            "what():",
            "not found",
            "cannot ",
            "no such",
            "fault",
        ];
        // Java lists a trace's frames, and the client has its tags.
        let mut lines = output.lines().rev().map(str::trim).filter(|line| {
            !["boincpack: ", "at ", "<"].iter().any(|start| line.starts_with(start))
        });
        match lines.find(|line| SIGNS.iter().any(|sign| line.to_lowercase().contains(sign))) {
            Some(line) => self.and(": ", Self::masked(line)),
            None => self,
        }
    }

    fn plain(text: &str) -> Self {
        Self { key: text.to_owned(), title: printable(&format!("{text:.LONGEST_TITLE$}")) }
    }

    fn masked(text: &str) -> Self {
        Self { key: mask(text), ..Self::plain(text) }
    }

    fn and(self, joint: &str, more: Self) -> Self {
        Self { key: self.key + joint + &more.key, title: self.title + joint + &more.title }
    }
}

/// The rest of the last line that holds `sign`.
fn after<'a>(log: &'a str, sign: &str) -> Option<&'a str> {
    log.rsplit_once(sign)?.1.lines().next()
}

/// The last exception of Python's. Its place is known by its code, which keeps its words when lines
/// are added above it. Its message may name anything, so it counts only where there is no code.
fn exception(log: &str) -> Option<Cause> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let lines = without_ignored_exceptions(log);
    let at = lines
        .iter()
        .rposition(|line| line.trim_start().starts_with("File \"") && line.contains("\", line "))?;
    let (path, place) = lines[at].rsplit_once("\", line ")?;
    let file = path.rsplit(['/', '\\', '"']).next()?;
    let (number, function) = place.split_once(", in ").unwrap_or((place, "<module>"));
    let below = &lines[at + 1..];
    let code = below.first().filter(|line| indent(line) > indent(lines[at]));
    let raised = below
        .iter()
        .find(|line| {
            indent(line) <= indent(lines[at]) && line.trim().starts_with(char::is_alphabetic)
        })?
        .trim();
    let is_own_report = |line: &&str| {
        ["error:", "fatal"].iter().any(|start| line.trim().to_lowercase().starts_with(start))
    };
    if below.iter().filter(|line| line.trim() != raised).any(is_own_report) {
        return None;
    }
    let kind = raised.split(':').next()?;
    Some(Cause {
        key: format!(
            "{kind} {} {function} {}",
            file.replace(|c: char| c.is_ascii_digit(), ""),
            code.map_or_else(|| mask(raised), |code| code.trim().to_owned())
        ),
        ..Cause::plain(&format!("{raised:.250}, at {file}:{number} in {function}"))
    })
}

/// As it ends, Python reports those that objects raise while they are destroyed.
fn without_ignored_exceptions(log: &str) -> Vec<&str> {
    let mut ignored_at = None;
    let lines = log.lines().filter(|line| {
        let (text, indent) = (line.trim_start(), line.len() - line.trim_start().len());
        if text.starts_with("Exception ignored") {
            ignored_at = Some(indent);
            return false;
        }
        let is_ignored = ignored_at.is_some();
        ignored_at = ignored_at.filter(|start| indent > *start || text.starts_with("Traceback"));
        !is_ignored
    });
    lines.collect()
}

/// As `water.xyz` is, and `java.lang.Error` is not.
fn is_file_name(word: &str) -> bool {
    let ending = word.trim_end_matches(|c: char| !c.is_alphanumeric()).rsplit_once('.');
    ending.is_some_and(|(_, ending)| ending.len() <= 5 && ending.chars().all(char::is_lowercase))
}

/// Leaves out paths, quoted text, and words with a digit.
fn mask(text: &str) -> String {
    const UNITS: [&str; 9] = ["B", "bytes", "kB", "KiB", "MB", "MiB", "GB", "GiB", "s"];
    let mut words = Vec::from_iter(text.split_whitespace());
    // Either may hold spaces.
    for signs in [['/', '\\'], ['\'', '"']] {
        let has_sign = |word: &&str| word.contains(signs);
        if let Some((first, last)) =
            words.iter().position(has_sign).zip(words.iter().rposition(has_sign))
        {
            words.splice(first..=last, ["_"]);
        }
    }
    words.retain(|word| !UNITS.contains(&word.trim_end_matches([',', '.', ';', ')'])));
    let masked = words.into_iter().map(|word| {
        if word.contains(|c: char| c.is_ascii_digit()) || is_file_name(word) { "_" } else { word }
    });
    Vec::from_iter(masked).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn traceback(path: &str, line: u32, code: &str, raised: &str) -> String {
        format!(
            "Traceback (most recent call last):\n  File \"{path}\", line {line}, in main\n    {code}\n    ^^^\n{raised}\n"
        )
    }

    fn by_launcher(headline: &str, output: &str) -> String {
        format!(
            "{output}boincpack: failed: {headline}. Its last output:\n    {}\nboincpack: free disk 1 GB\n",
            output.replace('\n', "\n    ")
        )
    }

    #[test]
    fn each_kind_has_one_key_whatever_its_paths_numbers_and_addresses() {
        let exited = |output: &str| by_launcher("task t exited with status 1", output);
        let type_error = traceback(
            "/var/lib/boinc/app-1f/run.py",
            7,
            "y = f(x)",
            "TypeError: bad <A at 0x7f12>",
        );
        let kinds = [
            vec![
                (195, exited(&type_error)),
                (
                    195,
                    exited(&traceback(
                        r"C:\My Data\run.py",
                        9,
                        "y = f(x)",
                        "TypeError: bad benzene",
                    ))
                    .replace('\n', "\r\n"),
                ),
                (
                    195,
                    exited(&format!(
                        "{type_error}Exception ignored in: <x>\n{}",
                        traceback("a.py", 1, "z", "OSError")
                    )),
                ),
                (1, type_error.replace('<', "&lt;")),
            ],
            vec![(195, exited(&traceback("run.py", 8, "z = g(y)", "TypeError: bad")))],
            vec![(195, exited(&traceback("run.py", 7, "y = f(x)", "KeyError: 'a'")))],
            vec![(195, exited(&type_error) + "boincpack: likely cause: the GPU is out of memory")],
            vec![
                (195, exited("step 3\nError in read(\"/a b c/x\") : 12 MB short\nhalted\n")),
                (195, exited("step 9\nError in read(\"D:\\y\") : 1.5 GB short\n")),
            ],
            vec![(
                195,
                exited("Exception in thread \"main\" java.lang.Oops\n\tat a.Error.b(E.java:3)\n"),
            )],
            ["at 0xdead\n", &type_error]
                .map(|output| (195, by_launcher("task t was ended by signal 11 (SIGSEGV)", output)))
                .to_vec(),
            vec![(195, by_launcher("task t was ended by signal 4 (SIGILL)", ""))],
            ["9 s", "600 s"]
                .map(|time| {
                    (195, format!("boincpack: failed: the task has waited {time} for room\n"))
                })
                .to_vec(),
            vec![(196, type_error.clone()), (196, String::new())],
            ["water.xyz", "benzene.xyz"]
                .map(|file| (195, exited(&format!("{type_error}error: cannot open {file}\n"))))
                .to_vec(),
            vec![(197, String::new())],
            vec![(0, "<message>\nupload failure: <error_code>-131 (file size too big)".to_owned())],
            ["a1", "b2"]
                .map(|name| {
                    (-186, format!("<message>\napp_version download error: <file_name>{name}"))
                })
                .to_vec(),
            vec![(195, String::new())],
        ];
        let cause = |(status, log): &(i64, String)| Cause::of(Verdict::Failed, *status, log);
        let mut keys = std::collections::BTreeSet::new();
        for logs in &kinds {
            let key = cause(&logs[0]).key;
            logs.iter().for_each(|log| assert_eq!(cause(log).key, key));
            assert!(keys.insert(key), "{logs:?}");
        }
        assert_eq!(cause(&kinds[0][0]).title, "TypeError: bad <A at 0x7f12>, at run.py:7 in main");
        assert!(cause(&kinds[5][0]).title.ends_with("java.lang.Oops"));
        assert_eq!(
            cause(&(1, "error \u{1b}[2J".to_owned())).title,
            r"exit status 1: error \u{1b}[2J"
        );
    }
}
