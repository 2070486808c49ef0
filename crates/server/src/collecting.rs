//! The script of BOINC's `script_assimilator`. BOINC deletes a workunit's uploads once this has
//! succeeded, and ends the daemon if it fails. So it fails only where going on would lose a result.

use std::path::PathBuf;

use anyhow::{Context, Result};
use boincpack_boinc::Version;
use boincpack_boinc::xml::Element;
use boincpack_failures::Verdict;
use boincpack_support::files::{replace_with, unless_missing, write_durable};

use crate::batch::{Batch, Event, Outcome};
use crate::database::Parameter::Number;
use crate::database::Row;
use crate::project::{Project, now};
use crate::protocol::{JobFile, Success, copy_and_describe};
use crate::validating::Rules;
use crate::{CHECK, results};

const WORKUNIT: &str =
    "SELECT w.name, w.batch, w.error_mask, w.canonical_resultid, w.result_template_file, a.name
    FROM workunit w JOIN app a ON a.id = w.appid WHERE w.id = ?";

/// A workunit's valid results, the canonical one first. An anonymous platform has no version's row.
const VALID_RESULTS: &str =
    "SELECT r.xml_doc_in, COALESCE(v.version_num, GREATEST(r.app_version_num, 1)),
        COALESCE(p.name, 'anonymous'), COALESCE(v.plan_class, ''), r.hostid, r.elapsed_time
    FROM workunit w JOIN result r ON r.workunitid = w.id
    LEFT JOIN app_version v ON v.id = r.app_version_id LEFT JOIN platform p ON p.id = v.platformid
    WHERE w.id = ? AND (r.validate_state = 1 OR r.id = w.canonical_resultid)
    ORDER BY r.id = w.canonical_resultid DESC";

struct Workunit {
    id: u64,
    name: String,
    batch: u64,
    template: String,
    app: String,
}

pub fn collect(project: &Project, arguments: &[String]) -> Result<()> {
    let id = match arguments {
        [flag, _mask, _name, id, ..] if flag == "--error" => Some(id),
        _ => arguments.first(),
    };
    let id =
        id.and_then(|id| id.parse().ok()).context("script_assimilator has named no workunit")?;
    let rows = project.query(WORKUNIT, &[Number(id)])?;
    let row = rows.first().with_context(|| format!("there is no workunit {id}"))?;
    let workunit = Workunit {
        id,
        name: row.text(0),
        batch: row.number(1)?,
        template: row.text(4),
        app: row.text(5),
    };
    let outcome = match row.text(3).as_str() {
        "0" if is_unlucky(project, id)? => Outcome::Unlucky(row.number(2)?),
        "0" => Outcome::GivenUp(row.number(2)?),
        _ => keep_outputs(project, &workunit)
            .with_context(|| format!("cannot keep the outputs of {}", workunit.name))?,
    };
    let batch = Batch::with_id(project, workunit.batch)?;
    if let Some(batch) = batch
        && let Some(attempt) = batch.attempt_of(&workunit.name)
    {
        return batch.record(&Event::Ended { attempt, time: now(), outcome });
    }
    // Of a workunit that was made by hand, only the folder of results tells.
    let cause = match outcome {
        Outcome::Succeeded(_) => return Ok(()),
        Outcome::GivenUp(error_mask) | Outcome::Unlucky(error_mask) => format!("{error_mask:#x}\n"),
        Outcome::Lost(cause) => cause + "\n",
    };
    let folder = results::folder(project, workunit.batch);
    fs_err::create_dir_all(&folder)?;
    Ok(write_durable(&folder.join(format!("{}_error", workunit.name)), cause.as_bytes())?)
}

/// Whether it was given up for too many errors or results, but has not failed on as many sound hosts as
/// it may. A host is unsound if it mostly fails in a batch that others succeed in.
fn is_unlucky(project: &Project, workunit: u64) -> Result<bool> {
    let failure = Verdict::IS_FAILURE;
    let statement = format!(
        "SELECT 1 FROM workunit w WHERE w.id = ? AND w.error_mask IN (2, 8, 10) AND w.max_error_results >= (
            SELECT COUNT(DISTINCT failed.hostid) FROM result failed WHERE failed.workunitid = w.id AND {failure} AND (
                NOT EXISTS (SELECT 1 FROM result WHERE batch = w.batch AND validate_state = 1)
                OR (SELECT SUM(validate_state = 1) >= SUM({failure}) FROM result WHERE hostid = failed.hostid AND batch = w.batch)))"
    );
    Ok(!project.query(&statement, &[Number(workunit)])?.is_empty())
}

fn keep_outputs(project: &Project, workunit: &Workunit) -> Result<Outcome> {
    fs_err::metadata(&project.uploads.folder)?;
    let rules = Rules::read(project, &workunit.template)?;
    let valid = project.query(VALID_RESULTS, &[Number(workunit.id)])?;
    let Some((canonical, others)) = valid.split_first() else {
        return Ok(Outcome::Lost("its valid result was purged".to_owned()));
    };
    let folder = results::folder(project, workunit.batch);
    fs_err::create_dir_all(&folder)?;
    let names = &rules.0.names;
    let copies = Vec::from_iter(
        names.iter().map(|name| folder.join(results::file_name(&workunit.name, name))),
    );
    let mut outputs = Vec::new();
    // The uploads stay, as BOINC compares late results with them.
    for ((name, upload), copy) in names.iter().zip(uploads(project, canonical)).zip(&copies) {
        if fs_err::exists(&upload)? {
            outputs.push(copy_durably(name, fs_err::File::open(upload)?, copy)?);
        }
    }
    fs_err::File::open(&folder)?.sync_all()?;

    // BOINC lets a host upload a file anew at any time, so the copies are judged once more.
    if has_our_validator(project, &workunit.app) {
        let mut objection = rules.check(&copies)?;
        if objection.is_none() {
            for other in others {
                objection = rules.compare(&copies, &uploads(project, other))?;
                if objection.is_none() {
                    break;
                }
            }
        }
        if let Some(objection) = objection {
            copies.iter().try_for_each(|copy| unless_missing(fs_err::remove_file(copy)))?;
            return Ok(Outcome::Lost(format!(
                "its outputs have changed since they were validated: {objection}"
            )));
        }
    }
    Ok(Outcome::Succeeded(Success {
        version: Version::from_number(canonical.number(1)?),
        platform: canonical.text(2),
        plan_class: canonical.text(3),
        host: canonical.number(4)?,
        seconds: canonical.number(5)?,
        outputs,
    }))
}

fn uploads(project: &Project, result: &Row) -> Vec<PathBuf> {
    Element(result.text(0).as_bytes())
        .texts("file_name")
        .map(|name| project.uploads.path(&name))
        .collect()
}

fn copy_durably(name: &str, mut from: fs_err::File, to: &std::path::Path) -> Result<JobFile> {
    let mut described = None;
    replace_with(to, |copy| {
        described = Some(copy_and_describe(name, &mut from, copy)?);
        copy.sync_all()
    })?;
    Ok(described.expect("the copy was made"))
}

fn has_our_validator(project: &Project, app: &str) -> bool {
    let has = |command: &str, wanted| command.split_whitespace().any(|word| word == wanted);
    project.daemons.iter().any(|command| has(command, CHECK) && has(command, app))
}
