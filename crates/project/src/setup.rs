//! What an app needs in a project besides its versions, and the lines that provide it.

use boincpack_boinc::xml::{Element, escape};
use boincpack_model::{Channel, Manifest};

use crate::Risk;

/// A daemon without which an app's results are never done.
pub struct Role {
    name: &'static str,
    /// What its program's name holds.
    sign: &'static str,
    /// BOINC's own program for the role, by today's name and then by earlier ones.
    samples: &'static [&'static str],
}

const VALIDATOR: Role =
    Role { name: "validator", sign: "valid", samples: &["sample_bitwise_validator"] };
const ASSIMILATOR: Role = Role {
    name: "assimilator",
    sign: "assim",
    samples: &["batch_collect_assimilator", "sample_assimilator"],
};

/// Whether a command starts one of BOINC's validators that take any two results to agree.
fn compares_nothing(words: &[&str]) -> bool {
    let has = |name: &str| words.iter().any(|word| word.ends_with(name));
    has("sample_trivial_validator")
        || has("sample_substr_validator")
        || has("script_validator") && !has("-compare_script")
}

pub(crate) fn how_to_register(release: &Manifest) -> String {
    let app = &release.app;
    let beta = u8::from(release.channel == Channel::Beta);
    format!(
        "To register {app}, add this to project.xml and run bin/xadd:\n  \
         <app><name>{app}</name><user_friendly_name>{app}</user_friendly_name></app>\n\
         Then, in the project's database:\n  UPDATE app SET beta={beta}, fraction_done_exact=1 WHERE name='{app}';"
    )
}

/// The command lines of the daemons that a project's `config.xml` starts.
pub(crate) struct Daemons(Vec<String>);

impl Daemons {
    pub fn of(config: Element) -> Self {
        let enabled = config.children("daemon").filter(|daemon| !daemon.flag("disabled"));
        Self(enabled.filter_map(|daemon| daemon.text("cmd")).collect())
    }

    /// The words of each command that has this role for `app`, and the place of the app's name.
    fn all(&self, role: &Role, app: &str) -> impl Iterator<Item = (Vec<&str>, usize)> {
        self.0.iter().filter_map(move |command| {
            let words = Vec::from_iter(command.split_whitespace());
            let names_app = |pair: &[&str]| ["--app", "-app"].contains(&pair[0]) && pair[1] == app;
            let flag = words.windows(2).position(names_app)?;
            let has_role = words[..flag].iter().any(|word| word.to_lowercase().contains(role.sign));
            has_role.then_some((words, flag + 1))
        })
    }

    pub fn missing(&self, app: &str) -> Vec<&'static Role> {
        [&VALIDATOR, &ASSIMILATOR]
            .into_iter()
            .filter(|role| self.all(role, app).next().is_none())
            .collect()
    }

    /// With a quorum, such a validator makes a wrong result canonical as readily as a right one.
    pub fn blind_validator(&self, release: &Manifest) -> Option<(Risk, String)> {
        let quorum = release.workunit.limits.quorum.filter(|quorum| *quorum > 1)?;
        let (words, _) =
            self.all(&VALIDATOR, &release.app).find(|(words, _)| compares_nothing(words))?;
        let cause = format!(
            "the quorum is {quorum}, and `{}` takes any results to agree, so wrong ones would become canonical; \
             in config.xml, use {} or a validator of your own",
            words.join(" "),
            VALIDATOR.samples[0]
        );
        Some((Risk::BlindValidator, cause))
    }

    /// The lines that `config.xml` lacks for the app of `release`, if any. They follow the other
    /// channel's daemons where it has sound ones. `programs` are those in the project's `bin`.
    pub fn how_to_complete(&self, release: &Manifest, programs: &[&str]) -> Option<String> {
        let app = release.app.as_str();
        let other_app = release.channel.other().app(release.name());
        let missing = self.missing(app);
        let lines = missing.iter().map(|role| {
            let installed = role.samples.iter().find(|sample| programs.contains(sample));
            let sample = (vec![*installed.unwrap_or(&role.samples[0]), "--app", app], 2);
            let of_other = self.all(role, &other_app).find(|(words, _)| !compares_nothing(words));
            let (mut words, place) = of_other.unwrap_or(sample);
            words[place] = app;
            if role.name == VALIDATOR.name && release.workunit.limits.credit.is_some() && !words.contains(&"--credit_from_wu") {
                words.push("--credit_from_wu");
            }
            // Without files of its own, a second daemon of one program does not start.
            format!(
                "\n  <daemon><cmd>{}</cmd><output>{app}_{name}.log</output><pid_file>{app}_{name}.pid</pid_file></daemon>",
                escape(&words.join(" ")),
                name = role.name
            )
        });
        let names = Vec::from_iter(missing.iter().map(|role| role.name)).join(" and no ");
        (!missing.is_empty()).then(|| {
            format!(
                "config.xml starts no {names} for {app}, so its workunits would never be done. \
                 Add this under <daemons>, and run bin/start:{}",
                lines.collect::<String>()
            )
        })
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
        let lacking = |daemons: &str| {
            Daemons::of(Element(daemons.as_bytes()))
                .how_to_complete(&release, &["sample_assimilator"])
        };
        let theirs = format!(
            "<daemon><cmd>my_validator -d 2 -app {other_app}</cmd></daemon>
             <daemon><cmd>sample_assimilator --app {app}</cmd><disabled>1</disabled></daemon>"
        );
        let lines = lacking(&theirs).unwrap();
        assert!(lines.contains(&format!("<cmd>my_validator -d 2 -app {app}</cmd>")), "{lines}");
        assert!(lines.contains(&format!("<cmd>sample_assimilator --app {app}</cmd>")), "{lines}");
        assert_eq!(lacking(&lines), None);
        for blind in ["sample_trivial_validator", "../bin/script_validator --init_script check"] {
            let lines = lacking(&theirs.replace("my_validator", blind)).unwrap();
            assert!(
                lines.contains(&format!("<cmd>sample_bitwise_validator --app {app}<")),
                "{lines}"
            );
        }
    }
}
