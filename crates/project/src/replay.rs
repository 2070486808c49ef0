//! Fetching all that it takes to run one of a project's results here.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use boincpack_boinc::host_line::HostLine;
use boincpack_boinc::xml::Element;
use boincpack_boinc::{Version, check_name};
use boincpack_release::read_manifest;
use boincpack_server::database::Parameter::Number;
use boincpack_support::text::printable;
use boincpack_target::ComputeCapability;

use crate::Project;
use crate::failures::inputs_in;

const RESULT: &str = "SELECT a.name, v.version_num, p.name, v.plan_class, w.xml_doc, COALESCE(RIGHT(r.stderr_out, 400), '')
    FROM result r JOIN workunit w ON w.id = r.workunitid JOIN app_version v ON v.id = r.app_version_id
    JOIN app a ON a.id = v.appid JOIN platform p ON p.id = v.platformid WHERE r.id = ?";

/// One task as a host got it.
pub struct Replay {
    /// The folder of its release.
    pub release: PathBuf,
    /// The name of its cell.
    pub cell: String,
    /// Its card, if its log names one.
    pub card: Option<ComputeCapability>,
    /// Each input by its name in the slot. A batch's arguments are one of them.
    pub inputs: Vec<(String, PathBuf)>,
    /// Its workunit's command line.
    pub arguments: Vec<String>,
}

impl Project<'_> {
    /// What is not on this machine is copied into `scratch`.
    pub fn replay(&self, result: u64, scratch: &Path) -> Result<Replay> {
        let rows = self.query(RESULT, &[Number(result)])?;
        let row = rows.first().with_context(|| {
            format!("the project has no result {result} that was sent with one of its versions; `failures` gives such numbers")
        })?;
        let release = self.fetch(
            &row.text(0),
            Version::from_number(row.number(1)?),
            &scratch.join("release"),
        )?;
        let cells = read_manifest(&release)?.cells;
        let cell = cells
            .iter()
            .find(|cell| cell.boinc_platform == row.text(2) && cell.plan_class == row.text(3));
        let cell = cell.with_context(|| {
            format!("{} has no cell in the class {}", release.display(), row.text(3))
        })?;
        let xml = row.text(4);
        let mut inputs = Vec::new();
        for (number, (name, file)) in inputs_in(&xml).enumerate() {
            let copy = scratch.join(format!("input-{number}"));
            self.copy_input(&file, &copy).with_context(|| {
                format!("cannot fetch its input {}, which the project may have deleted; use `try --input`", printable(&name))
            })?;
            inputs.push((name, copy));
        }
        let command_line = Element(xml.as_bytes()).text("command_line").unwrap_or_default();
        let card = HostLine::in_log(&row.text(5)).and_then(|host| host.capability?.parse().ok());
        Ok(Replay {
            release,
            cell: cell.name(),
            card: card.filter(|_| cell.needs.accelerator.cuda().is_some()),
            inputs,
            arguments: words_of(&command_line)
                .into_iter()
                .filter(|word| word != "--passthrough_child")
                .collect(),
        })
    }

    fn copy_input(&self, name: &str, to: &Path) -> Result<()> {
        const SEND: &str = r#"for path in "$1"/*/"$2" "$1/$2"; do if [ -f "$path" ]; then exec cat "$path"; fi; done
            echo "$1 has no $2" >&2; exit 1"#;
        check_name(name, 255).map_err(anyhow::Error::msg)?;
        let mut copy = fs_err::File::create(to)?;
        self.shell.stream(
            SEND,
            &[&self.download_dir, name],
            |_| Ok(()),
            |bytes| Ok(std::io::copy(bytes, &mut copy).map(drop)?),
        )
    }
}

/// As the client cuts it: a quote counts only at a word's start, and nothing escapes one.
fn words_of(command_line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut rest = command_line.trim_start();
    while let Some(first) = rest.chars().next() {
        let (text, end) = match first {
            '"' | '\'' => (&rest[1..], rest[1..].find(first)),
            _ => (rest, rest.find([' ', '\t', '\n', '\r'])),
        };
        words.push(text[..end.unwrap_or(text.len())].to_owned());
        rest = end.map_or("", |end| text[end + 1..].trim_start());
    }
    words
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_line_is_cut_as_the_client_does() {
        assert_eq!(super::words_of(r#" a\b "c d" '' e="f g'"#), [r"a\b", "c d", "", "e=\"f", "g'"]);
    }
}
