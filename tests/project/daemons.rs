//! A mock project that is set up for batches, and the parts that BOINC's hosts and daemons play in it.

use std::path::PathBuf;

use boincpack_boinc::xml::Element;
use boincpack_server::{CHECK, COLLECT, COMPARE, Fanout, PACE};

use super::{Server, build, sql, start_database};
use crate::builder::ready_folder;
use crate::support::{Sandbox, output_of, write};

pub const WORKUNIT: &str = r#"[workunit]
inputs = ["in", "extra"]
outputs = ["out.csv", "logs/run.txt"]
optional = ["extra", "logs/run.txt"]
quorum = 2
fpops_estimate = 1e13

[validate]
"out.csv" = { relative = 1e-6 }
"logs/run.txt" = "any"
"#;

pub const SUBMIT: &str = "batch submit jobs --app Demobeta --name b --project p";
pub const FETCH: &str = "batch fetch b --out out --project p";

/// A project in `p` that offers Demobeta.
pub fn set_up_project() -> (Sandbox, Server) {
    set_up_project_with(r#"["linux-cpu"]"#, WORKUNIT)
}

pub fn set_up_project_with(platforms: &str, tables: &str) -> (Sandbox, Server) {
    let sandbox = ready_folder(platforms);
    sandbox.add_tables(tables);
    sandbox.ok("keygen p/keys");
    let database = start_database(&sandbox);
    build(&sandbox, "one", "");
    sandbox.ok("publish dist --project p --set-up");
    sandbox.write("p/tmp/.keep", "");
    sandbox.write("p/upload/.keep", "");
    (sandbox, database)
}

pub fn spread(sandbox: &Sandbox, folder: &str, name: &str) -> PathBuf {
    Fanout { folder: sandbox.path("p").join(folder), count: 1024 }.path(name)
}

/// One pass of the pacer.
pub fn pace(sandbox: &Sandbox) {
    let mut pacer = sandbox.command(sandbox.path("p/bin").join(PACE));
    output_of(pacer.current_dir(sandbox.path("p/tmp")).arg("--one_pass"));
}

pub fn batch_status(sandbox: &Sandbox, name: &str) -> serde_json::Value {
    sandbox.json(&format!("batch status {name} --project p"))["batches"][0].clone()
}

/// Results for the tables, as an `outcome`, a `validate_state` and an `exit_status`.
pub const VALID: &str = "1, 1, 0";
pub const FAILED: &str = "3, 0, 195";

/// Adds a result for each `seq` of `count`. The other arguments are SQL, and may go by that.
pub fn add_results(
    sandbox: &Sandbox,
    count: usize,
    [version, workunit, host]: [&str; 3],
    ending: &str,
    log: &str,
) {
    sql(sandbox, &format!(
        "INSERT INTO result (appid, app_version_id, workunitid, batch, hostid, sent_time, received_time, outcome, validate_state, exit_status, stderr_out)
         SELECT v.appid, v.id, {workunit}, COALESCE((SELECT batch FROM workunit w WHERE w.id = {workunit}), 0), {host},
            UNIX_TIMESTAMP(), UNIX_TIMESTAMP(), {ending}, {log}
         FROM seq_1_to_{count} JOIN app_version v ON v.id = {version} ORDER BY seq"
    ));
}

/// The launcher's log of a Python task that fails so, as SQL.
pub fn log_of(exception: &str, host_line: &str) -> String {
    format!(
        r#"CONCAT('boincpack: failed: task main exited with status 1. Its last output:\n      File "/slots/', seq, '/run.py", line 3, in main\n        step()\n    {exception} at 0x', seq, '\nboincpack: host: ', {host_line})"#
    )
}

/// A workunit that needs results.
pub struct Workunit<'a> {
    sandbox: &'a Sandbox,
    pub id: String,
    pub name: String,
    /// Each input's name in the slot, and its text in the download folder.
    pub inputs: Vec<(String, String)>,
    pub estimate: f64,
}

/// In the order in which they were made.
pub fn open_workunits(sandbox: &Sandbox) -> Vec<Workunit<'_>> {
    let rows = sql(
        sandbox,
        "SELECT id, name, rsc_fpops_est, xml_doc FROM workunit WHERE canonical_resultid + error_mask = 0 ORDER BY id",
    );
    let workunits = rows.lines().map(|row| {
        let [id, name, estimate, xml] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let xml = Element(xml.as_bytes());
        let texts = xml
            .texts("file_name")
            .map(|file| std::fs::read_to_string(spread(sandbox, "download", &file)).unwrap());
        let inputs = xml.texts("open_name").zip(texts).collect();
        Workunit {
            sandbox,
            id: id.to_owned(),
            name: name.to_owned(),
            inputs,
            estimate: estimate.parse().unwrap(),
        }
    });
    workunits.collect()
}

impl Workunit<'_> {
    pub fn input(&self, name: &str) -> Option<&str> {
        self.inputs.iter().find(|(own, _)| own == name).map(|(_, text)| text.as_str())
    }

    /// Adds a result with these outputs, and gives the paths that BOINC would pass on.
    pub fn upload(&self, replica: u32, outputs: [Option<&str>; 2]) -> Vec<PathBuf> {
        let Self { sandbox, id, name, .. } = self;
        let files = [0, 1].map(|number| format!("{name}_{replica}_r77_{number}"));
        let xml =
            String::from_iter(files.iter().map(|file| format!("<file_name>{file}</file_name>")));
        sql(sandbox, &format!(
            "INSERT INTO result (workunitid, name, xml_doc_in, hostid, sent_time, elapsed_time, app_version_id)
             SELECT {id}, '{name}_{replica}', '{xml}', {replica}, UNIX_TIMESTAMP() - 100, 2.5, MAX(id) FROM app_version"
        ));
        let paths = files.map(|file| spread(sandbox, "upload", &file));
        paths
            .iter()
            .zip(outputs)
            .for_each(|(path, text)| text.into_iter().for_each(|text| write(path, text)));
        paths.to_vec()
    }

    /// Runs one of the server's scripts as a daemon does, and gives its exit status.
    pub fn script(
        &self,
        role: &str,
        arguments: impl IntoIterator<Item: AsRef<std::ffi::OsStr>>,
    ) -> i32 {
        let mut script = self.sandbox.command(self.sandbox.path("p/bin").join(role));
        script
            .current_dir(self.sandbox.path("p/tmp"))
            .args(arguments)
            .output()
            .unwrap()
            .status
            .code()
            .unwrap()
    }

    /// Two hosts return `text`, and are found to agree. Gives the canonical result's paths.
    pub fn validate(&self, text: &str) -> Vec<PathBuf> {
        let results = [1, 2]
            .map(|replica| self.upload(replica, [Some(text), Some(&format!("host {replica}"))]));
        assert_eq!(
            [self.script(CHECK, &results[0]), self.script(COMPARE, results.concat())],
            [0, 0]
        );
        sql(self.sandbox, &format!(
            "UPDATE result SET validate_state = 1 WHERE workunitid = {0};
             UPDATE workunit SET canonical_resultid = (SELECT MIN(id) FROM result WHERE workunitid = {0}) WHERE id = {0}",
            self.id
        ));
        results[0].clone()
    }

    /// Then BOINC deletes the uploads.
    pub fn assimilate(&self, paths: &[PathBuf]) {
        assert_eq!(self.script(COLLECT, [&self.id.clone().into()].into_iter().chain(paths)), 0);
        sql(
            self.sandbox,
            &format!("UPDATE workunit SET assimilate_state = 2 WHERE id = {}", self.id),
        );
        paths.iter().for_each(|path| drop(std::fs::remove_file(path)));
    }

    /// Its output is its input.
    pub fn succeed(&self) {
        self.assimilate(&self.validate(self.input("in").unwrap()));
    }

    /// Its results have found no agreement.
    pub fn fail(&self) {
        self.give_up("4");
    }

    pub fn give_up(&self, error_mask: &str) {
        sql(
            self.sandbox,
            &format!("UPDATE workunit SET error_mask = {error_mask} WHERE id = {}", self.id),
        );
        assert_eq!(self.script(COLLECT, ["--error", error_mask, &self.name, &self.id, "1"]), 0);
    }
}
