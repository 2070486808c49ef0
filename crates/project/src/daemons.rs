//! The daemons that an app needs in a project, and the lines that provide them.

use anyhow::Result;
use boincpack_boinc::xml::{Element, escape};
use boincpack_model::Manifest;
use boincpack_server::{CHECK, COLLECT, COMPARE, PACE};

use crate::{Project, Risk};

/// A daemon without which an app's results are never done.
pub struct Role {
    pub name: &'static str,
    /// What its program's name holds.
    sign: &'static str,
    /// BOINC's own program for the role, by today's name and then by earlier ones.
    samples: &'static [&'static str],
    /// BOINC's program that runs ours, and the words that tell it to.
    pub runner: &'static str,
    scripts: &'static [&'static str],
}

pub const VALIDATOR: Role = Role {
    name: "validator",
    sign: "valid",
    samples: &["sample_bitwise_validator"],
    runner: "script_validator",
    scripts: &["--init_script", CHECK, "--compare_script", COMPARE],
};
pub const ASSIMILATOR: Role = Role {
    name: "assimilator",
    sign: "assim",
    samples: &["batch_collect_assimilator", "sample_assimilator"],
    runner: "script_assimilator",
    scripts: &["--script", COLLECT],
};

/// Which programs a missing daemon is to have.
#[derive(Clone, Copy)]
pub(crate) enum Programs<'a> {
    Ours,
    /// BOINC's samples, of which those in this list are installed.
    Samples(&'a [&'a str]),
}

/// One that a project's `config.xml` starts.
pub(crate) struct Daemon {
    pub command: String,
    /// `None` if it runs on another machine.
    pid_file: Option<String>,
}

impl Daemon {
    fn words(&self) -> Vec<&str> {
        self.command.split_whitespace().collect()
    }

    fn program(&self) -> &str {
        program_of(&self.command)
    }

    /// The place of the app's name among its words, if it has `role` for `app`.
    fn serves(&self, role: &Role, app: &str) -> Option<usize> {
        let words = self.words();
        let names_app = |pair: &[&str]| ["--app", "-app"].contains(&pair[0]) && pair[1] == app;
        let flag = words.windows(2).position(names_app)?;
        words[..flag].iter().any(|word| word.to_lowercase().contains(role.sign)).then_some(flag + 1)
    }

    pub fn is_ours(&self) -> bool {
        self.words().iter().any(|word| [CHECK, COLLECT, PACE].contains(word))
    }

    pub fn is_sample(&self) -> bool {
        self.program().starts_with("sample_")
    }

    /// Whether it is one of BOINC's validators that take any two results to agree.
    fn compares_nothing(&self) -> bool {
        let has = |name: &str| self.words().iter().any(|word| word.ends_with(name));
        has("sample_trivial_validator")
            || has("sample_substr_validator")
            || has("script_validator") && !has("-compare_script")
    }
}

fn program_of(command: &str) -> &str {
    command.split_whitespace().next().unwrap_or_default().rsplit('/').next().unwrap_or_default()
}

pub(crate) struct Daemons(Vec<Daemon>);

impl Daemons {
    pub fn of(config: Element) -> Self {
        let settings = config.child("config").unwrap_or(config);
        let host = settings.text("host").unwrap_or_default();
        let pid_folder = settings.text(&format!("pid_{host}_dir")).unwrap_or(format!("pid_{host}"));
        let enabled = config.children("daemon").filter(|daemon| !daemon.flag("disabled"));
        let daemons = enabled.filter_map(|daemon| {
            let command = daemon.text("cmd")?;
            let name = daemon.text("pid_file").unwrap_or(format!("{}.pid", program_of(&command)));
            let path = if name.starts_with('/') { name } else { format!("{pid_folder}/{name}") };
            let is_here = daemon.text("host").is_none_or(|own| own == host);
            Some(Daemon { command, pid_file: is_here.then_some(path) })
        });
        Self(daemons.collect())
    }

    pub fn with_role(&self, role: &Role, app: &str) -> impl Iterator<Item = &Daemon> {
        self.0.iter().filter(move |daemon| daemon.serves(role, app).is_some())
    }

    pub fn missing(&self, app: &str) -> Vec<&'static Role> {
        [&VALIDATOR, &ASSIMILATOR]
            .into_iter()
            .filter(|role| self.with_role(role, app).next().is_none())
            .collect()
    }

    /// One serves all apps.
    pub fn has_pacer(&self) -> bool {
        self.0.iter().any(|daemon| daemon.program() == PACE)
    }

    pub fn run_our_program(&self) -> bool {
        self.0.iter().any(Daemon::is_ours)
    }

    /// With a quorum, such a validator makes a wrong result canonical as readily as a right one.
    pub fn blind_validator(&self, release: &Manifest) -> Option<(Risk, String)> {
        let quorum = release.workunit.limits.real_quorum()?;
        let blind =
            self.with_role(&VALIDATOR, &release.app).find(|daemon| daemon.compares_nothing())?;
        let cause = format!(
            "the quorum is {quorum}, and `{}` takes any results to agree, so wrong ones would become canonical; \
             take it out of config.xml, and run `publish --set-up`",
            blind.command
        );
        Some((Risk::BlindValidator, cause))
    }

    /// The elements that `config.xml` lacks for the app of `release`. Where the other channel has a
    /// sound daemon of the project's own, they follow that.
    pub fn lacking_lines(&self, release: &Manifest, programs: Programs) -> Vec<String> {
        let app = release.app.as_str();
        let other_app = release.channel.other().app(release.name());
        let lines = self.missing(app).into_iter().map(|role| {
            let is_own = |daemon: &&Daemon| !daemon.compares_nothing() && !role.samples.contains(&daemon.program());
            let of_other = self.with_role(role, &other_app).find(is_own);
            let mut words = match (of_other, programs) {
                (Some(daemon), _) => {
                    let mut words = daemon.words();
                    words[daemon.serves(role, &other_app).expect("it has that role")] = app;
                    words
                }
                (None, Programs::Ours) => [&[role.runner, "--app", app], role.scripts].concat(),
                (None, Programs::Samples(installed)) => {
                    let sample = role.samples.iter().find(|sample| installed.contains(sample));
                    vec![sample.unwrap_or(&role.samples[0]), "--app", app]
                }
            };
            if role.name == VALIDATOR.name && release.workunit.limits.credit.is_some() && !words.contains(&"--credit_from_wu") {
                words.push("--credit_from_wu");
            }
            // Without files of its own, a second daemon of one program does not start.
            format!(
                "<daemon><cmd>{}</cmd><output>{app}_{name}.log</output><pid_file>{app}_{name}.pid</pid_file></daemon>",
                escape(&words.join(" ")),
                name = role.name
            )
        });
        lines.collect()
    }
}

impl Project<'_> {
    /// What to do, if the app of `release` lacks a daemon.
    pub(crate) fn missing_daemons(&self, release: &Manifest) -> Result<Option<String>> {
        let missing =
            Vec::from_iter(self.daemons.missing(&release.app).iter().map(|role| role.name));
        if missing.is_empty() {
            return Ok(None);
        }
        let mut advice = format!(
            "config.xml starts no {} for {}, so its workunits would never be done. Run `publish --set-up`",
            missing.join(" and no "),
            release.app
        );
        // The samples know nothing of the recipe's rules.
        if release.workunit.validation.is_empty() {
            let programs = self.shell.text("[ ! -d bin ] || ls bin", &[])?;
            let lines = self
                .daemons
                .lacking_lines(release, Programs::Samples(&Vec::from_iter(programs.lines())));
            advice += &format!(
                ". Or add this under <daemons>, and run bin/start:\n  {}",
                lines.join("\n  ")
            );
        }
        Ok(Some(advice))
    }

    /// The names of those of `daemons` that `app` needs, and that should run on the project's own
    /// machine and do not.
    pub(crate) fn stopped(&self, daemons: &Daemons, app: &str) -> Result<Vec<&'static str>> {
        const COMMANDS: &str = r#"for path; do
            if [ -f "$path" ]; then { tr '\0\n' '  ' <"/proc/$(tr -cd 0-9 <"$path")/cmdline"; } 2>/dev/null || :; fi; echo; done"#;
        let mut needed = Vec::new();
        for (name, program) in
            [("feeder", "feeder"), ("transitioner", "transitioner"), ("pacer", PACE)]
        {
            needed.extend(
                daemons
                    .0
                    .iter()
                    .filter(|daemon| daemon.program().starts_with(program))
                    .map(|daemon| (name, daemon)),
            );
        }
        for role in [&VALIDATOR, &ASSIMILATOR] {
            needed.extend(daemons.with_role(role, app).map(|daemon| (role.name, daemon)));
        }
        needed.retain(|(_, daemon)| daemon.pid_file.is_some());
        let pid_files =
            Vec::from_iter(needed.iter().filter_map(|(_, daemon)| daemon.pid_file.as_deref()));
        let running = self.shell.text(COMMANDS, &pid_files)?;
        let stopped = needed
            .iter()
            .zip(running.lines())
            .filter(|((_, daemon), command)| !command.contains(daemon.program()));
        let mut names = Vec::from_iter(stopped.map(|((name, _), _)| *name));
        names.dedup();
        Ok(names)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_daemon_follows_the_other_channels_and_a_disabled_one_does_not_count() {
        let json = include_str!("../../../tests/fixtures/format-1/release/release.json");
        let release = Manifest::parse("release.json", json).unwrap();
        let app = &release.app;
        let other_app = release.channel.other().app(release.name());
        let lacking = |daemons: &str, programs| {
            Daemons::of(Element(daemons.as_bytes())).lacking_lines(&release, programs).concat()
        };
        let samples = Programs::Samples(&["sample_assimilator"]);
        let theirs = format!(
            "<daemon><cmd>my_validator -d 2 -app {other_app}</cmd></daemon>
             <daemon><cmd>sample_assimilator --app {app}</cmd><disabled>1</disabled></daemon>"
        );
        let lines = lacking(&theirs, samples);
        assert!(lines.contains(&format!("<cmd>my_validator -d 2 -app {app}</cmd>")), "{lines}");
        assert!(lines.contains(&format!("<cmd>sample_assimilator --app {app}</cmd>")), "{lines}");
        assert_eq!(lacking(&lines, samples), "");
        assert!(lacking(&theirs, Programs::Ours).contains("my_validator"));
        for stock in [
            "sample_trivial_validator",
            "../bin/script_validator --init_script check",
            "sample_bitwise_validator",
        ] {
            let theirs = theirs.replace("my_validator", stock);
            assert!(
                lacking(&theirs, samples)
                    .contains(&format!("<cmd>sample_bitwise_validator --app {app}<"))
            );
            assert!(lacking(&theirs, Programs::Ours).contains(CHECK));
        }
    }
}
