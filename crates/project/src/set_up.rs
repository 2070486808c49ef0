//! `publish --set-up`: what an app needs in a project besides its versions.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::xml::{Element, Token, tokens};
use boincpack_model::{Channel, Manifest};
use boincpack_pack::Digest;
use boincpack_server::database::Parameter::{Number, Text};
use boincpack_server::{CHECK, COLLECT, COMPARE, PACE, PROGRAM};
use boincpack_support::text::{last_lines, listed};
use serde::Serialize;

use crate::Project;
use crate::daemons::{ASSIMILATOR, Daemons, Programs, VALIDATOR};
use crate::shell::ProjectLock;

/// Without it, one volunteer can get every replica of a job, and agree with themselves.
pub(crate) const ONE_RESULT_PER_USER: &str = "one_result_per_user_per_wu";

/// One change that sets a project up.
#[derive(Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum SetUpStep {
    /// Change one of the project's files.
    Edit {
        /// Its path in the project.
        path: &'static str,
        /// Where the file is kept as it was.
        copy: String,
        /// What changes, in words.
        changes: Vec<String>,
        /// The whole new file.
        #[serde(skip)]
        bytes: Vec<u8>,
    },
    /// Add the app to the database.
    Register,
    /// Add one of BOINC's platforms to the database, which has none at first.
    RegisterPlatform {
        /// Its name.
        name: String,
        /// What volunteers see of it.
        title: String,
    },
    /// Keep the beta app to the volunteers who take test work.
    MarkBeta,
    /// Install our program in `bin`.
    Program {
        /// Its bytes.
        #[serde(skip)]
        bytes: Vec<u8>,
    },
    /// Run `bin/start`.
    Start,
}

/// The steps of a set-up, and what is left for a person.
#[derive(Default)]
pub(crate) struct SetUp {
    /// `update_versions` needs these.
    pub first: Vec<SetUpStep>,
    /// A feeder exits if it finds no version, so these come after it.
    pub last: Vec<SetUpStep>,
    pub advice: Vec<String>,
}

pub(crate) fn how_to_register(release: &Manifest) -> String {
    let app = &release.app;
    let beta = u8::from(release.channel == Channel::Beta);
    format!(
        "To register {app}, run `publish --set-up`. Or add this to project.xml and run bin/xadd:\n  {}\n\
         Then, in the project's database:\n  UPDATE app SET beta={beta}, fraction_done_exact=1 WHERE name='{app}';",
        app_element(app)
    )
}

fn app_element(app: &str) -> String {
    format!("<app><name>{app}</name><user_friendly_name>{app}</user_friendly_name></app>")
}

impl Project<'_> {
    /// `program` is the server's program on this machine.
    pub(crate) fn plan_set_up(&self, release: &Manifest, program: &Path) -> Result<SetUp> {
        let app = release.app.as_str();
        let mut set_up = SetUp::default();
        let registered = self.query("SELECT beta FROM app WHERE name = ?", &[Text(app)])?;
        match registered.first() {
            None => set_up.first.extend(
                self.listing_in_project_file(app)?.into_iter().chain([SetUpStep::Register]),
            ),
            Some(row) if release.channel == Channel::Beta && row.text(0) == "0" => {
                set_up.first.push(SetUpStep::MarkBeta)
            }
            Some(_) => {}
        }
        set_up.first.extend(self.lacking_platforms(release)?);
        set_up.first.extend(self.program_update(program)?);

        // Another run may have changed it while this one waited for its turn.
        let before = self.shell.read("config.xml")?.context("the project has no config.xml")?;
        let (after, changes) = self.completed_config(&before, release)?;
        let daemons = Daemons::of(Element(&after));
        set_up.last.extend((after != before).then(|| edit("config.xml", &before, after, changes)));
        for role in [&VALIDATOR, &ASSIMILATOR] {
            let others = daemons.with_role(role, app).filter(|daemon| !daemon.is_ours());
            set_up.advice.extend(others.map(|daemon| {
                format!("The project's own {} serves {app}: {}", role.name, daemon.command)
            }));
        }
        if self.is_stopped()? {
            set_up.advice.push("Somebody has stopped the project, so it stays stopped. To start it, run bin/start there.".to_owned());
        } else if !self.stopped(&daemons, app)?.is_empty() {
            set_up.last.push(SetUpStep::Start);
        }
        Ok(set_up)
    }

    pub(crate) fn is_stopped(&self) -> Result<bool> {
        Ok(!self.shell.text("if [ -e stop_daemons ]; then echo yes; fi", &[])?.is_empty())
    }

    /// `None` if the project has this very program, under all its names.
    pub(crate) fn program_update(&self, program: &Path) -> Result<Option<SetUpStep>> {
        const HASH: &str =
            r#"for name; do if [ -f "bin/$name" ]; then sha256sum <"bin/$name"; fi; done"#;
        let bytes = fs_err::read(program)?;
        let names = [PROGRAM, CHECK, COMPARE, COLLECT, PACE];
        let is_there =
            self.shell.text(HASH, &names)?.matches(&Digest::of(&bytes).to_string()).count()
                == names.len();
        Ok((!is_there).then_some(SetUpStep::Program { bytes }))
    }

    fn lacking_platforms(&self, release: &Manifest) -> Result<Vec<SetUpStep>> {
        let mut lacking =
            BTreeSet::from_iter(release.cells.iter().map(|cell| cell.boinc_platform.clone()));
        for known in self.query("SELECT name FROM platform", &[])? {
            lacking.remove(&known.text(0));
        }
        let listing = self.shell.read("project.xml")?.unwrap_or_default();
        let steps = lacking.into_iter().map(|name| {
            let listed = Element(&listing)
                .children("platform")
                .find(|listed| listed.text("name").as_ref() == Some(&name));
            let title =
                listed.and_then(|listed| listed.text("user_friendly_name")).unwrap_or(name.clone());
            SetUpStep::RegisterPlatform { name, title }
        });
        Ok(steps.collect())
    }

    fn listing_in_project_file(&self, app: &str) -> Result<Option<SetUpStep>> {
        let Some(before) = self.shell.read("project.xml")? else { return Ok(None) };
        if Element(&before)
            .children("app")
            .any(|listed| listed.text("name").as_deref() == Some(app))
        {
            return Ok(None);
        }
        let after = with_lines(&before, "boinc", &[app_element(app)])
            .context("project.xml has no </boinc>; mend it")?;
        Ok(Some(edit("project.xml", &before, after, vec![format!("list {app}")])))
    }

    /// Also says what has changed.
    fn completed_config(
        &self,
        before: &[u8],
        release: &Manifest,
    ) -> Result<(Vec<u8>, Vec<String>)> {
        let unreadable =
            "config.xml is not as BOINC writes it; check that it has <boinc> and <config>";
        let mut config = before.to_vec();
        let mut changes = Vec::new();
        let daemons = Daemons::of(Element(before));
        let mut lines = daemons.lacking_lines(release, Programs::Ours);
        let installed = self.shell.text("[ ! -d bin ] || ls bin", &[])?;
        for role in daemons.missing(&release.app) {
            ensure!(
                !lines.concat().contains(role.runner)
                    || installed.lines().any(|name| name == role.runner),
                "the project has no bin/{}; copy it there from the sched folder of BOINC's build",
                role.runner
            );
            changes.push(format!("add the {} for {}", role.name, release.app));
        }
        if !daemons.has_pacer() {
            lines.push(format!("<daemon><cmd>{PACE}</cmd><output>{PACE}.log</output><pid_file>{PACE}.pid</pid_file></daemon>"));
            changes.push(
                "add the pacer, which sends a batch in waves and pauses a bad one".to_owned(),
            );
        }
        if !lines.is_empty() {
            if Element(&config).child("daemons").is_none() {
                config = without(&config, "daemons");
                config = with_lines(
                    &config,
                    "boinc",
                    &["<daemons>".to_owned(), "</daemons>".to_owned()],
                )
                .context(unreadable)?;
            }
            config = with_lines(&config, "daemons", &lines).context(unreadable)?;
        }
        if release.workunit.limits.real_quorum().is_some()
            && !Element(&config).flag(ONE_RESULT_PER_USER)
        {
            let line = format!("<{ONE_RESULT_PER_USER}>1</{ONE_RESULT_PER_USER}>");
            config = with_lines(&without(&config, ONE_RESULT_PER_USER), "config", &[line])
                .context(unreadable)?;
            changes.push(format!(
                "turn on {ONE_RESULT_PER_USER}, so that no volunteer agrees with themselves. This holds for the whole project"
            ));
        }
        Ok((config, changes))
    }

    pub(crate) fn set_up(
        &self,
        lock: &ProjectLock,
        step: &SetUpStep,
        release: &Manifest,
    ) -> Result<()> {
        let app = release.app.as_str();
        match step {
            SetUpStep::Edit { path, copy, bytes, .. } => {
                // The copy keeps the file's permissions, as it may hold a password.
                let keep = r#"plain "$2"; cp -pL "$1" "$2"; sync "$2""#;
                self.shell.change(lock, keep, &[path, copy], |_| Ok(()))?;
                self.put_as_before(lock, path, bytes)
            }
            // BOINC's `xadd` would also reset what an administrator has changed in other apps.
            SetUpStep::Register => {
                let add = "INSERT INTO app (create_time, name, user_friendly_name, beta) VALUES (UNIX_TIMESTAMP(), ?, ?, ?)";
                self.query(
                    add,
                    &[Text(app), Text(app), Number((release.channel == Channel::Beta).into())],
                )
                .map(drop)
            }
            SetUpStep::RegisterPlatform { name, title } => {
                let add = "INSERT INTO platform (create_time, name, user_friendly_name) VALUES (UNIX_TIMESTAMP(), ?, ?)";
                self.query(add, &[Text(name), Text(title)]).map(drop)
            }
            SetUpStep::MarkBeta => {
                self.query("UPDATE app SET beta = 1 WHERE name = ?", &[Text(app)]).map(drop)
            }
            SetUpStep::Program { bytes } => self.install_program(lock, bytes),
            SetUpStep::Start => self.start_daemons(lock, app),
        }
    }

    /// It takes the old one's place only once it has run there. A validator that could not run it
    /// would find every result invalid.
    fn install_program(&self, lock: &ProjectLock, bytes: &[u8]) -> Result<()> {
        const INSTALL: &str = r#"new=$1; program=$2; shift 2
            "$new" >/dev/null || { rm "$new"; exit 1; }
            mv -f "$new" "bin/$program"
            for role; do [ "$(readlink "bin/$role")" = "$program" ] || ln -sfn "$program" "bin/$role"; done"#;
        let new = format!("bin/{PROGRAM}.new");
        self.put(lock, [&new, &Digest::of(bytes).to_string(), "755"], bytes)?;
        let installed = self.shell.change(
            lock,
            INSTALL,
            &[&new, PROGRAM, CHECK, COMPARE, COLLECT, PACE],
            |_| Ok(()),
        );
        installed.map(drop).with_context(|| {
            format!("cannot install bin/{PROGRAM}, which needs a server with x86-64 Linux")
        })
    }

    fn start_daemons(&self, lock: &ProjectLock, app: &str) -> Result<()> {
        // The daemons must keep neither our lock nor our connection.
        const START: &str = r#"log=boincpack/start.log; plain $log
            setsid -w bin/start </dev/null >$log 2>&1 9>&- || { cat $log >&2; exit 1; }; cat $log"#;
        self.reporter.step("Starting the daemons", 0);
        let log = self.shell.change(lock, START, &[], |_| Ok(())).context("bin/start failed")?;
        let config = self.shell.read("config.xml")?.unwrap_or_default();
        let daemons = Daemons::of(Element(&config));
        // It returns once it has forked, which is before each child has become its daemon.
        let started = Instant::now();
        let mut stopped = self.stopped(&daemons, app)?;
        while !stopped.is_empty() && started.elapsed() < Duration::from_secs(10) {
            std::thread::sleep(Duration::from_millis(200));
            stopped = self.stopped(&daemons, app)?;
        }
        if !stopped.is_empty() {
            bail!(
                "bin/start has left no {} running; the project's log folder may say why. It printed:\n{}",
                listed(stopped),
                last_lines(log.as_bytes(), 10)
            );
        }
        Ok(())
    }
}

fn edit(path: &'static str, before: &[u8], bytes: Vec<u8>, changes: Vec<String>) -> SetUpStep {
    SetUpStep::Edit {
        path,
        copy: format!("{path}.before-{}", Digest::of(before).short(8)),
        changes,
        bytes,
    }
}

/// With `lines` at the end of the element `tag`, indented and ended as the file's own are.
fn with_lines(xml: &[u8], tag: &str, lines: &[String]) -> Option<Vec<u8>> {
    let (close, _) = tokens(xml).find(|(_, token)| *token == Token::Close(tag))?;
    let (before, after) = xml.split_at(close.start);
    let indent = String::from_iter(
        before.iter().rev().take_while(|byte| b" \t".contains(byte)).map(|byte| char::from(*byte)),
    );
    let line_end = if xml.contains(&b'\r') { "\r\n" } else { "\n" };
    let added = String::from_iter(lines.iter().map(|line| format!("    {line}{line_end}{indent}")));
    Some([before, added.as_bytes(), after].concat())
}

/// Without any element `tag`, or the space before it.
fn without(xml: &[u8], tag: &str) -> Vec<u8> {
    let empty =
        tokens(xml).filter(|(_, token)| *token == Token::Empty(tag)).map(|(place, _)| place);
    match Element(xml).located(tag).map(|(place, _)| place).chain(empty).next() {
        Some(place) => {
            without(&[xml[..place.start].trim_ascii_end(), &xml[place.end..]].concat(), tag)
        }
        None => xml.to_vec(),
    }
}
