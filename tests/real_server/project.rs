//! A project that BOINC's own tools make, with its default settings, in a network of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use boincpack_support::process::output_with_input;
use boincpack_trial::client::ACCOUNT_KEY;
use boincpack_trial::http::{self, Request, Response};
use boincpack_trial::isolation::Isolation;

use crate::project::Server;
use crate::support::{LAUNCHERS, Sandbox, output_of, wait_until};

/// Lives in the sandbox's folder `p`.
pub struct RealProject<'a> {
    pub sandbox: &'a Sandbox,
    pub web: http::Server,
    _database: Server,
    _network: Isolation,
}

impl<'a> RealProject<'a> {
    /// As `make_project` leaves it. `None`, with the test marked as skipped, if there is no server to make it with.
    pub fn fresh(sandbox: &'a Sandbox) -> Option<Self> {
        let Some(source) = std::env::var_os("BOINC_SERVER").map(PathBuf::from) else {
            crate::support::note_skipped("it needs a BOINC server; run ci/real-server");
            return None;
        };
        // Building these may need the network.
        std::sync::LazyLock::force(&LAUNCHERS);
        let network = Isolation::enter().unwrap().expect("a network of its own needs root");
        let database = start_database(sandbox);
        let root = sandbox.path("p");
        let web = http::Server::start(move |url, request| answer(&root, url, request)).unwrap();
        let mut make = sandbox.command(source.join("tools/make_project"));
        make.current_dir(source.join("tools")).env("USER", "root");
        let host = output_of(&mut Command::new("hostname"));
        make.args(["--no_query", "--db_host", "127.0.0.1", "--project_host", host.trim()]);
        make.args(["--url_base", &web.url(), "--html_user_url", &web.url(), "--project_root"]);
        output_of(make.arg(sandbox.path("p")).arg("demo"));
        Some(Self { sandbox, web, _database: database, _network: network })
    }

    /// The same with the apps Demo and Demobeta, and one volunteer.
    pub fn make(sandbox: &'a Sandbox) -> Option<Self> {
        let project = Self::fresh(sandbox)?;
        let apps = ["Demo", "Demobeta"].map(|app| {
            format!("<app><name>{app}</name><user_friendly_name>{app}</user_friendly_name></app>\n")
        });
        sandbox.edit("p/project.xml", "</boinc>", &(apps.concat() + "</boinc>"));
        project.run("bin/xadd");
        project.sql("UPDATE app SET beta = 1 WHERE name = 'Demobeta'");
        project.add_volunteer(ACCOUNT_KEY);
        Some(project)
    }

    /// One who takes test work.
    pub fn add_volunteer(&self, account_key: &str) {
        self.sql(&format!(
            "INSERT INTO user (email_addr, name, authenticator, global_prefs, project_prefs)
             VALUES ('{account_key}@localhost', '{account_key}', '{account_key}', '',
                     '<project_preferences><allow_beta_work>1</allow_beta_work></project_preferences>')"
        ));
    }

    /// A program of the project's, with arguments split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = self.sandbox.command(self.sandbox.path("p").join(words.next().unwrap()));
        command.current_dir(self.sandbox.path("p")).args(words);
        command
    }

    pub fn run(&self, line: &str) -> String {
        output_of(&mut self.command(line))
    }

    pub fn sql(&self, statements: &str) -> String {
        let statements = format!("SET sql_mode = ''; {statements}");
        output_of(database_client().args(["demo", "--execute", &statements])).trim().to_owned()
    }

    /// Publishes `dist`, and starts the daemons, with those that `publish` says are missing.
    pub fn publish_and_start(&self) {
        let (status, output, errors) = self.sandbox.run("publish dist --project p");
        assert_eq!(status, 0, "{output}{errors}");
        let daemons = Vec::from_iter(errors.lines().filter(|line| line.contains("<daemon>")));
        assert_eq!(daemons.len(), 2, "{errors}");
        self.sandbox.edit("p/config.xml", "</daemons>", &(daemons.concat() + "</daemons>"));
        assert!(!self.sandbox.run("publish dist --project p").2.contains("<daemon>"));
        self.start();
    }

    pub fn start(&self) {
        assert!(self.command("bin/start").stdout(Stdio::null()).status().unwrap().success());
    }

    /// Makes workunits from the templates that `publish` names for `dist`.
    pub fn create_work(&self, count: usize) {
        let advice = self.sandbox.ok("publish dist --project p --dry-run");
        let line = advice.lines().find(|line| line.contains("bin/create_work")).unwrap();
        let mut command = self.command(&format!("{} --stdin", line.trim()));
        let jobs = "--command_line x\n".repeat(count);
        let output =
            output_with_input(&mut command, |stdin| stdin.write_all(jobs.as_bytes())).unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// The scheduler's reply, at a time when the feeder has a task ready.
    pub fn ask_scheduler(&self, request: &str) -> Vec<u8> {
        wait_until("the feeder has a task", || {
            let shown = self.command("bin/show_shmem").output().unwrap().stdout;
            let is_task = |line: &str| {
                line.split_whitespace().nth(1) == Some("Demobeta") && !line.contains(':')
            };
            String::from_utf8_lossy(&shown).lines().any(is_task)
        });
        self.post("cgi", request)
    }

    /// The reply of one of its CGI programs.
    pub fn post(&self, program: &str, request: &str) -> Vec<u8> {
        run_cgi(&self.sandbox.path("p"), program, request.as_bytes())
    }
}

impl Drop for RealProject<'_> {
    fn drop(&mut self) {
        let _ = self.command("bin/stop").output();
    }
}

fn database_client() -> Command {
    let mut client = Command::new("mariadb");
    client.args(["--no-defaults", "--host=127.0.0.1", "--batch", "--skip-column-names"]);
    client
}

/// No other program is in this network, so it takes the usual port and asks for no password.
fn start_database(sandbox: &Sandbox) -> Server {
    let folder = sandbox.root.display();
    let options = format!(
        "--no-defaults --user=root --datadir={folder}/db --tmpdir={folder} --innodb-log-file-size=16M"
    );
    output_of(sandbox.command("mariadb-install-db").args(options.split(' ')));
    let mut server = sandbox.command("/usr/sbin/mariadbd");
    server.args(options.split(' ')).arg(format!("--socket={folder}/socket"));
    server.args([
        "--bind-address=127.0.0.1",
        "--skip-grant-tables",
        "--innodb-flush-log-at-trx-commit=0",
    ]);
    let server = Server(server.stderr(Stdio::null()).spawn().unwrap());
    wait_until("the database answers", || {
        database_client().arg("--execute=SELECT 1").output().unwrap().status.success()
    });
    server
}

/// What a web server would do for a client, to which it is also the proxy.
fn answer(root: &Path, url: &str, request: Request) -> Response {
    match request.target.strip_prefix(url) {
        Some("") => Response::new(200, format!("<scheduler>{url}demo_cgi/cgi</scheduler>")),
        Some(path @ ("demo_cgi/cgi" | "demo_cgi/file_upload_handler")) => {
            Response::new(200, run_cgi(root, &path["demo_cgi/".len()..], &request.body))
        }
        Some(path) if path.starts_with("download/") => fs::read(root.join(path))
            .map_or(Response::new(404, ""), |bytes| Response::new(200, bytes)),
        _ => Response::new(403, ""),
    }
}

/// Gives the body of its reply.
fn run_cgi(root: &Path, program: &str, body: &[u8]) -> Vec<u8> {
    let mut command = Command::new(root.join("cgi-bin").join(program));
    command.current_dir(root.join("cgi-bin")).env("REMOTE_ADDR", "127.0.0.1");
    command.env("REQUEST_METHOD", "POST").env("CONTENT_LENGTH", body.len().to_string());
    let reply = output_with_input(&mut command, |stdin| stdin.write_all(body)).unwrap().stdout;
    reply.into_iter().skip_while(|byte| *byte != b'<').collect()
}
