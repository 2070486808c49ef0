//! Running shell lines in a project's folder. Values reach them only as arguments.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use boincpack_server::database::{Database, Parameter, Row};
use boincpack_support::process::{output_with_input, text_variable};
use boincpack_support::progress::Reporter;
use boincpack_support::text::last_lines;
use boincpack_support::units;

const SSH_VARIABLE: &str = "BOINCPACK_SSH";
/// A command that runs its further arguments where the project is, such as `docker exec -i NAME`.
const EXEC_VARIABLE: &str = "BOINCPACK_EXEC";

/// Every script may call `plain PATH` before it opens or replaces a file. Opening a pipe would
/// wait for ever, and reading a device need never end.
const PLAIN: &str = r#"plain() { [ -f "$1" ] || { [ ! -e "$1" ] && [ ! -L "$1" ]; } ||
    { echo "$1 is not a plain file; move it away" >&2; exit 1; }; }"#;
/// No file of settings, and no `release.json`, is larger.
const LARGEST_READ: usize = 32_000_000;

#[derive(Debug, PartialEq)]
pub struct Shell {
    host: Option<String>,
    root: String,
}

/// Keeps other runs from changing the project until it is dropped, or this process dies.
pub struct ProjectLock(Child);

impl Drop for ProjectLock {
    fn drop(&mut self) {
        // This closes its input, at which it ends.
        let _ = self.0.wait();
    }
}

impl Shell {
    /// As with `scp`, a colon before any slash ends a host's name.
    pub fn new(place: &str) -> Self {
        let colon = place.find("]:").map(|end| end + 1).or(place.find(':'));
        match colon.map(|at| (&place[..at], &place[at + 1..])) {
            Some((host, root)) if !host.contains('/') => Self {
                host: Some(host.replace(['[', ']'], "")),
                root: format!(
                    "{}{}",
                    if root.starts_with('/') { "" } else { "./" },
                    root.trim_start_matches("~/")
                ),
            },
            _ => Self { host: None, root: place.to_owned() },
        }
    }

    pub fn local_root(&self) -> Option<&str> {
        (self.host.is_none() && text_variable(EXEC_VARIABLE).is_none()).then_some(&self.root)
    }

    pub fn command(&self, script: &str, arguments: &[&str]) -> Result<Command> {
        let script = format!("set -eu; CDPATH= cd -- \"$1\"; shift\n{PLAIN}\n{script}");
        let words = [&["sh", "-c", &script, "sh", &self.root], arguments].concat();
        let mut line = command_in(EXEC_VARIABLE)?.unwrap_or_default();
        line.extend(words.iter().map(ToString::to_string));
        if let Some(host) = &self.host {
            let remote = shlex::try_join(line.iter().map(String::as_str))?;
            line = command_in(SSH_VARIABLE)?.unwrap_or(vec!["ssh".to_owned()]);
            line.extend(["--".to_owned(), host.clone(), remote]);
        }
        let mut command = Command::new(&line[0]);
        command.args(&line[1..]);
        Ok(command)
    }

    /// Gives what the script printed.
    pub fn feed(
        &self,
        script: &str,
        arguments: &[&str],
        input: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
    ) -> Result<Vec<u8>> {
        let mut command = self.command(script, arguments)?;
        let output = output_with_input(&mut command, input);
        let output =
            output.with_context(|| format!("cannot run {}", command.get_program().display()))?;
        ensure!(output.status.success(), "{}", complaint(&output));
        Ok(output.stdout)
    }

    /// Like [`Self::feed`], but `take` reads what the script prints as it comes. The script must
    /// read all its input first.
    pub fn stream<T>(
        &self,
        script: &str,
        arguments: &[&str],
        input: impl FnOnce(&mut dyn Write) -> io::Result<()>,
        take: impl FnOnce(&mut dyn BufRead) -> Result<T>,
    ) -> Result<T> {
        let mut command = self.command(script, arguments)?;
        let child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child =
            child.with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let sent = input(&mut child.stdin.take().expect("piped"));
        let mut output = BufReader::with_capacity(1 << 18, child.stdout.take().expect("piped"));
        let taken = sent.map_err(Into::into).and_then(|()| take(&mut output));
        // If there is more to read, we have stopped first, and the script's failure is only a symptom.
        let has_ended = output.fill_buf().is_ok_and(<[u8]>::is_empty);
        drop(output);
        let ending = child.wait_with_output()?;
        ensure!(ending.status.success() || !has_ended, "{}", complaint(&ending));
        taken
    }

    pub fn query(
        &self,
        database: &Database,
        statement: &str,
        parameters: &[Parameter],
    ) -> Result<Vec<Row>> {
        database.query(statement, parameters, |script, arguments, input| {
            self.feed(script, arguments, |stdin| stdin.write_all(input))
        })
    }

    /// Fails unless a script gets its input, which `docker exec` without `-i` drops.
    pub fn ensure_input_arrives(&self) -> Result<()> {
        if text_variable(EXEC_VARIABLE).is_some() {
            let echoed = self.feed("cat", &[], |stdin| stdin.write_all(b"a\n"))?;
            ensure!(
                echoed == b"a\n",
                "{EXEC_VARIABLE} does not pass input and output on unchanged; for docker exec, give -i and no -t"
            );
        }
        Ok(())
    }

    pub fn text(&self, script: &str, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.feed(script, arguments, |_| Ok(()))?).into_owned())
    }

    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        const READ: &str = r#"plain "$1"; if [ -e "$1" ]; then printf +; head -c "$2" <"$1"; fi"#;
        let bytes = self.feed(READ, &[path, &LARGEST_READ.to_string()], |_| Ok(()));
        let bytes = bytes.with_context(|| format!("cannot read {path} in the project"))?;
        ensure!(
            bytes.len() <= LARGEST_READ,
            "{path} in the project has {} or more; check that it is the right file",
            units::bytes(LARGEST_READ as u64)
        );
        Ok(bytes.strip_prefix(b"+").map(<[u8]>::to_vec))
    }

    /// A change may outlive a run that was killed, so each holds a lock of its own.
    pub fn change(
        &self,
        _: &ProjectLock,
        script: &str,
        arguments: &[&str],
        input: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
    ) -> Result<String> {
        let output = self.feed(
            &format!("exec 9>>boincpack/step.lock; flock 9\n{script}"),
            arguments,
            input,
        )?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    pub fn lock(&self, reporter: &dyn Reporter) -> Result<ProjectLock> {
        const HOLD: &str = "mkdir -p boincpack; plain boincpack/run.lock; plain boincpack/step.lock
            exec 8>>boincpack/run.lock
            flock -n 8 || { echo waiting; flock 8; }
            flock boincpack/step.lock true; echo held; cat";
        let mut holder =
            self.command(HOLD, &[])?.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(holder.stdout.take().expect("piped")).lines();
        let lock = ProjectLock(holder);
        let mut lines = lines.map_while(Result::ok).inspect(|line| {
            if line == "waiting" {
                reporter.note("Waiting for another run that is changing the project.");
            }
        });
        ensure!(
            lines.any(|line| line == "held"),
            "cannot lock the project; check that you may write to its folder"
        );
        Ok(lock)
    }
}

/// What a script that has failed has said, or else how it ended.
fn complaint(output: &Output) -> String {
    Some(last_lines(&output.stderr, 10))
        .filter(|said| !said.is_empty())
        .unwrap_or(format!("it ended with {}", output.status))
}

/// The words of the command line in `variable`, if that is set.
fn command_in(variable: &str) -> Result<Option<Vec<String>>> {
    let words = |line: String| {
        let words = shlex::split(&line).filter(|words| !words.is_empty());
        words.with_context(|| format!("{variable} is not a command line; check its quotes"))
    };
    text_variable(variable).map(words).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_names_a_host_as_scp_does() {
        for (place, host, root) in [
            ("./a:b", None, "./a:b"),
            ("me@host:/srv/a:b", Some("me@host"), "/srv/a:b"),
            ("host:~/projects/a", Some("host"), "./projects/a"),
            ("[::1]:a", Some("::1"), "./a"),
        ] {
            assert_eq!(
                Shell::new(place),
                Shell { host: host.map(str::to_owned), root: root.to_owned() }
            );
        }
    }
}
