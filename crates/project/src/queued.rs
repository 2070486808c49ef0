//! Keeping a version in service for every workunit that is queued.

use std::collections::BTreeSet;

use anyhow::Result;
use boincpack_boinc::slot::ARGUMENTS_FILE;
use boincpack_boinc::xml::{Element, escape};
use boincpack_model::Manifest;
use boincpack_server::database::Parameter::{Number, Text};
use boincpack_support::text::{counted, listed};

use crate::offered::{loaded, sent};
use crate::{AppVersion, Project, Risk};

/// The workunits of the app in the first parameter that may still need a host. A test batch ends with its version.
const QUEUED: &str = "appid = (SELECT id FROM app WHERE name = ?) AND assimilate_state = 0
    AND error_mask = 0 AND canonical_resultid = 0
    AND batch NOT IN (SELECT id FROM batch WHERE description LIKE 'boincpack test %')";

impl Project<'_> {
    pub(crate) fn queued_for_other_files(
        &self,
        release: &Manifest,
    ) -> Result<Option<(Risk, String)>> {
        let workunit = &release.workunit;
        let tag = |name: &str| format!("<open_name>{}</open_name>", escape(name));
        let arguments = release.reads_arguments_file().then_some(ARGUMENTS_FILE);
        let taken =
            Vec::from_iter(workunit.inputs.iter().map(String::as_str).chain(arguments).map(tag));
        let required = Vec::from_iter(workunit.required_inputs().map(|name| tag(name)));
        // A workunit fits if each of its inputs is one that is taken, and it has all that are required.
        let statement = format!(
            "SELECT result_template_file, COUNT(*),
                    (LENGTH(xml_doc) - LENGTH(REPLACE(xml_doc, '<open_name>', ''))) DIV 11 = 0{}{}
             FROM workunit WHERE {QUEUED} GROUP BY 1, 3",
            " + (LOCATE(?, xml_doc) > 0)".repeat(taken.len()),
            " AND LOCATE(?, xml_doc) > 0".repeat(required.len())
        );
        let parameters = taken.iter().chain(&required).chain([&release.app]).map(|text| Text(text));
        let mut count = 0;
        for row in self.query(&statement, &Vec::from_iter(parameters))? {
            let template = self.shell.read(&row.text(0))?.unwrap_or_default();
            let expected =
                Element(&template).children("file_ref").filter_map(|file| file.text("open_name"));
            if row.text(2) != "1"
                || BTreeSet::from_iter(expected)
                    != BTreeSet::from_iter(workunit.outputs.iter().cloned())
            {
                count += row.number::<u64>(1)?;
            }
        }
        let names = listed(workunit.inputs.iter().chain(&workunit.outputs));
        let too_old = if arguments.is_none() {
            ", or have a batch's arguments, which it is too old to read"
        } else {
            ""
        };
        let cause = format!(
            "{count} queued workunits name other files than {} {} does ({names}){too_old}; let them finish, or cancel them",
            release.app, release.version
        );
        Ok((count > 0).then_some((Risk::QueuedWorkunits, cause)))
    }

    /// What retiring would leave without a version that can run it. `after` are the versions that stay.
    pub(crate) fn stranded(
        &self,
        before: &[AppVersion],
        after: &[AppVersion],
    ) -> Result<Vec<(Risk, String)>> {
        let mut risks = Vec::new();
        let was_sent = BTreeSet::from_iter(sent(before).map(AppVersion::identity));
        let returning = sent(after).filter(|offered| !was_sent.contains(&offered.identity()));
        for (app, version) in
            BTreeSet::from_iter(returning.map(|offered| (&offered.app, offered.version)))
        {
            if let Some(release) = self.record(app, version)? {
                risks.extend(self.queued_for_other_files(&release)?);
            }
        }
        let apps = |versions| BTreeSet::from_iter(sent(versions).map(|offered| &offered.app));
        for app in apps(before).difference(&apps(after)) {
            let count: u64 = self
                .query(&format!("SELECT COUNT(*) FROM workunit WHERE {QUEUED}"), &[Text(app)])?[0]
                .number(0)?;
            let cause = format!(
                "{app} would have no version for its {}; let them finish, or cancel them",
                counted(count, "queued workunit")
            );
            risks.extend((count > 0).then_some((Risk::QueuedWorkunits, cause)));
        }
        Ok(risks)
    }

    /// A workunit that is pinned to a version which the feeder does not load keeps hosts from all of
    /// its app's work. It gets the newest of `versions` instead. Says whether there was one.
    pub(crate) fn repin(&self, versions: &[AppVersion], app: &str) -> Result<bool> {
        let own = || versions.iter().filter(|offered| offered.app == app);
        let loaded = BTreeSet::from_iter(loaded(versions).map(AppVersion::identity));
        let is_loaded = |offered: &&AppVersion| loaded.contains(&offered.identity());
        let Some(newest) = own().filter(is_loaded).map(|offered| offered.version).max() else {
            return Ok(false);
        };
        let pins = format!(
            "SELECT app_version_num, COUNT(*) FROM workunit WHERE {QUEUED} AND app_version_num NOT IN (0, ?) GROUP BY 1"
        );
        let mut has_repinned = false;
        for row in self.query(&pins, &[Text(app), Number(newest.number().into())])? {
            let pinned: u32 = row.number(0)?;
            let cells = Vec::from_iter(own().filter(|offered| offered.version.number() == pinned));
            if cells.is_empty() || !cells.iter().all(is_loaded) {
                let repin = format!(
                    "UPDATE workunit SET app_version_num = ? WHERE {QUEUED} AND app_version_num = ?"
                );
                self.query(
                    &repin,
                    &[Number(newest.number().into()), Text(app), Number(pinned.into())],
                )?;
                self.reporter.note(&format!(
                    "Pinning {} to {app} {newest}, as {} is no longer sent.",
                    counted(row.text(1), "queued workunit"),
                    boincpack_boinc::Version::from_number(pinned)
                ));
                has_repinned = true;
            }
        }
        Ok(has_repinned)
    }
}
