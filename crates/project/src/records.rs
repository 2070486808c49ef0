//! The releases that a project keeps, from which numbers, signatures, promotions and rollbacks come.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use boincpack_boinc::server::PLAN_CLASS_FILE;
use boincpack_boinc::{Version, check_name};
use boincpack_model::{Channel, Manifest};
use boincpack_release::{History, MANIFEST_FILE, Published};

use crate::Project;

const RECORDS: &str = "boincpack/releases";

/// A release's folder, whose `apps` is a link to the project's.
pub(crate) fn record_folder(app: &str, version: Version) -> String {
    format!("{RECORDS}/{app}/{version}")
}

/// The app and number that a record's folder is named for.
fn release_in(folder: &str) -> Option<(String, Version)> {
    let (app, version) = folder.strip_prefix(RECORDS)?.strip_prefix('/')?.split_once('/')?;
    Some((app.to_owned(), version.parse().ok()?))
}

impl Project<'_> {
    /// The app and number of each release that `publish` has stored.
    pub fn records(&self) -> Result<BTreeSet<(String, Version)>> {
        let listing = self.shell.text(r#"printf '%s\n' "$1"/*/*"#, &[RECORDS])?;
        Ok(listing.lines().filter_map(release_in).collect())
    }

    /// The plan classes that each stored release was built with, read in one go.
    pub(crate) fn recorded_class_files(&self) -> Result<BTreeMap<(String, Version), String>> {
        const READ: &str = r#"for folder in "$1"/*/*; do if [ -f "$folder/$2" ]; then
            printf '\0%s\n' "$folder"; head -c 1000000 <"$folder/$2"; fi; done"#;
        let text = self.shell.text(READ, &[RECORDS, PLAN_CLASS_FILE])?;
        let files = text.split('\0').filter_map(|file| {
            let (folder, xml) = file.split_once('\n')?;
            Some((release_in(folder)?, xml.to_owned()))
        });
        Ok(files.collect())
    }

    pub(crate) fn record(&self, app: &str, version: Version) -> Result<Option<Manifest>> {
        let path = format!("{}/{MANIFEST_FILE}", record_folder(app, version));
        let parse = |json: Vec<u8>| {
            Manifest::parse(&format!("{path} in the project"), &String::from_utf8_lossy(&json))
        };
        self.shell.read(&path)?.map(parse).transpose()
    }

    /// For a release of the app `name` in `channel`.
    pub fn history(&self, name: &str, channel: Channel) -> Result<History> {
        let survey = self.survey()?;
        let taken = survey.taken();
        let highest =
            |app: &str| taken.iter().rfind(|(other, _)| other == app).map(|(_, version)| *version);
        let record = |app: &str| highest(app).map_or(Ok(None), |version| self.record(app, version));
        let [own, other] = [channel, channel.other()].map(|channel| channel.app(name));
        let previous = record(&own)?;
        let is_retired = (survey.in_database.iter()).any(|offered| {
            offered.app == own && Some(offered.version) == highest(&own) && !offered.is_live
        });
        let ahead = record(&other)?.filter(|release| Some(release.version) > highest(&own));
        Ok(History {
            highest: highest(&own).max(highest(&other)),
            reusable: previous.clone().filter(|_| !is_retired).into_iter().chain(ahead).collect(),
            previous,
        })
    }

    /// The signatures that the project has for this release's files.
    pub fn published(&self, release: &Manifest) -> Result<Published> {
        const FIND: &str = r#"while read -r name; do for path in apps/*/*/*/"$name".sig; do
            if [ -f "$path" ]; then printf '%s:' "$name"; head -c 4096 <"$path"; printf ';'; break; fi; done; done"#;
        let names: BTreeSet<&String> =
            release.cells.iter().flat_map(|cell| cell.files.keys()).collect();
        let found = self
            .shell
            .feed(FIND, &[], |stdin| names.iter().try_for_each(|name| writeln!(stdin, "{name}")))?;
        let found = String::from_utf8_lossy(&found);
        let pairs = found.split(';').filter_map(|pair| pair.split_once(':'));
        let signatures =
            pairs.map(|(name, signature)| (name.to_owned(), signature.to_owned())).collect();
        Ok(Published { key: self.key.clone(), signatures })
    }

    /// A stored release as a folder here: the project's own, or else a copy in `scratch`.
    pub fn fetch(&self, app: &str, version: Version, scratch: &Path) -> Result<PathBuf> {
        check_name(app, 191).map_err(anyhow::Error::msg)?;
        let folder = record_folder(app, version);
        let known = || {
            format!(
                "{} has no release {app} {version} from `publish`; `status` lists what it has",
                self.place
            )
        };
        self.record(app, version)?.with_context(known)?;
        if let Some(root) = self.shell.local_root() {
            return Ok(Path::new(root).join(folder));
        }
        self.reporter.step(&format!("Fetching {app} {version}"), 0);
        let pack = r#"cd "$1"; tar -cf - "$2" $(ls | grep -vx apps)"#;
        let mut command = self.shell.command(pack, &[&folder, &format!("apps/{app}/{version}")])?;
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        let mut archive = tar::Archive::new(child.stdout.take().expect("piped"));
        let unpacked = archive
            .unpack(scratch)
            .and_then(|()| std::io::copy(&mut archive.into_inner(), &mut std::io::sink()));
        unpacked.with_context(|| format!("cannot fetch {folder}; try again"))?;
        ensure!(
            child.wait()?.success(),
            "cannot fetch {folder}; check that its files are still under apps/"
        );
        Ok(scratch.to_owned())
    }
}
