//! `status` and `failures` on a project with a million results.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use boincpack_boinc::xml::Element;
use boincpack_project::Project;
use boincpack_server::database::Database;
use boincpack_server::database::Parameter::Text;
use boincpack_support::process::output_with_input;
use boincpack_support::progress::Reporter;

use crate::measure;
use crate::report::Goal;

/// With MariaDB's tables of numbers. `IGNORE` gives every other column a zero. One result in ten
/// fails, in one of seven ways, and each has a log and files' lists of a usual length.
const FILL: [&str; 3] = [
    r#"INSERT IGNORE INTO host (id, userid, os_name, p_fpops, misc)
       SELECT seq, seq, CONCAT('Linux ', seq % 9), 4e9, '{"gpus": []}' FROM seq_1_to_5000 WHERE ? <> ''"#,
    "INSERT IGNORE INTO workunit (id, appid, name, xml_doc, rsc_fpops_est, create_time, assimilate_state, transition_time)
     SELECT 10000000 + seq, (SELECT id FROM app WHERE name = ?), CONCAT('bench', seq),
        CONCAT('<file_ref><file_name>', MD5(seq), '</file_name><open_name>in</open_name></file_ref>', SPACE(300)), 1e13, UNIX_TIMESTAMP(), 2, 2147483647
     FROM seq_1_to_500000",
    r#"INSERT IGNORE INTO result (name, workunitid, appid, app_version_id, hostid, server_state, outcome, validate_state, exit_status,
        sent_time, received_time, elapsed_time, peak_working_set_size, peak_disk_usage, xml_doc_in, stderr_out)
     SELECT CONCAT('bench', seq), 10000000 + (seq + 1) DIV 2, v.appid, v.id, 1 + CRC32(seq) % 5000, 5, IF(seq % 10, 1, 3), seq % 10 > 0, IF(seq % 10, 0, 195),
        seq, seq + 500, 300 + seq % 99, 4e8, 1e7, SPACE(400),
        CONCAT(REPEAT(CONCAT('boincpack: starting task main', CHAR(10)), 15), IF(seq % 10, '', CONCAT_WS(CHAR(10),
            CONCAT('  File "/slots/', seq, '/run.py", line 7, in main'), CONCAT(CHAR(65 + seq % 7), 'Error: at ', seq),
            'boincpack: failed: task main exited with status 1', '')), 'boincpack: host: system=Linux')
     FROM seq_1_to_1000000, (SELECT appid, id FROM app_version WHERE appid = (SELECT id FROM app WHERE name = ?) ORDER BY id DESC LIMIT 1) v"#,
];

/// `root` is a project on this machine that offers `app`. It is left with these results, so it must be
/// one that no host has ever contacted.
pub fn run(root: &str, app: &str, reporter: &dyn Reporter) -> Result<Vec<Goal>> {
    let project = Project::open(root, reporter)?;
    let config = fs_err::read(Path::new(root).join("config.xml"))
        .context("name a project on this machine")?;
    ensure!(project.has_no_host()?, "{root} has hosts; make a project for the purpose");
    let database = Database::of(Element(&config)).context("config.xml names no database")?;
    reporter.step("Making a million results", 0);
    for statement in FILL {
        database.query(statement, &[Text(app)], |script, arguments, input| {
            let output = output_with_input(
                Command::new("sh").args(["-c", script, "sh"]).args(arguments),
                |stdin| stdin.write_all(input),
            )?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            Ok(output.stdout)
        })?;
    }
    let status = measure::seconds(|| {
        let project = Project::open(root, reporter)?;
        let lines = project.status(None)?;
        ensure!(
            project.alarms(&lines)?.is_empty() && project.estimates(&lines)?.len() == 1,
            "`status` has misread the results"
        );
        Ok(())
    })?;
    let failures = measure::seconds(|| {
        let apps = Project::open(root, reporter)?.failures(None, None)?;
        ensure!(
            apps.iter().map(|app| app.groups.len()).eq([7]),
            "`failures` has not found the seven causes"
        );
        Ok(())
    })?;
    Ok(vec![
        Goal::at_most("status", status, 5.0, " s"),
        Goal::at_most("failures", failures, 5.0, " s"),
    ])
}
