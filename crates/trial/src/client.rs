//! A real BOINC client, attached to a played project and to nothing else.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::signing::Md5Hex;
use boincpack_boinc::xml::{Element, Writer};
use boincpack_pack::relocate::replace;
use boincpack_support::files::write_program;
use boincpack_support::process::prepended;
use boincpack_support::text::last_lines;

use crate::offer::Card;
use crate::project::LoopbackProject;

/// The made-up account key that a test's client uses.
pub const ACCOUNT_KEY: &str = "5ec2e75ec2e75ec2e75ec2e75ec2e700";
const RPC_PASSWORD_FILE: &str = "gui_rpc_auth.cfg";
const LOG_FILE: &str = "client.log";
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(100);

/// BOINC's own client, running against a loopback project.
pub struct RealClient {
    /// Its data directory.
    pub data_dir: PathBuf,
    url: String,
    helpers: PathBuf,
    variables: Vec<(String, OsString)>,
    process: Option<Child>,
}

/// A task as the client sees it.
pub struct ClientTask {
    /// Its progress, from 0 to 1.
    pub fraction_done: f64,
    /// Its slot, once it has started.
    pub slot: Option<PathBuf>,
    /// A task that failed waits to be reported until the client is told to update.
    pub is_ready_to_report: bool,
    /// Why it asked to be postponed.
    pub postponed: Option<String>,
}

impl RealClient {
    /// Makes a data directory under `folder` and starts the client there.
    pub fn start(folder: &Path, project: &LoopbackProject, card: Option<Card>) -> Result<Self> {
        Self::start_for_port(folder, project.port, card, &[])
    }

    /// The same for any project that answers at this port of loopback, and acts as its proxy.
    /// The client gets `variables`, such as those that lead to OpenCL's drivers.
    pub fn start_for_port(
        folder: &Path,
        port: u16,
        card: Option<Card>,
        variables: &[(String, OsString)],
    ) -> Result<Self> {
        let url = format!("http://127.0.0.1:{port}/");
        ensure!(
            crate::is_installed("boinc"),
            "the BOINC client is not installed; on Debian or Ubuntu, install boinc-client"
        );
        let data_dir = folder.join("data");
        let helpers = folder.join("helpers");
        fs_err::create_dir_all(&data_dir)?;
        fs_err::create_dir_all(&helpers)?;
        configure(&data_dir, &url, port)?;
        // Newer clients start a test container whatever their settings say, which needs the network.
        for name in ["docker", "podman"] {
            write_program(&helpers.join(name), |file| file.write_all(b"#!/bin/sh\nexit 1\n"))?;
        }
        if let Some(card) = card.filter(|_| !Path::new("/dev/nvidiactl").exists()) {
            // CUDA's own runtime asks for libcuda.so.1, so tasks never see this one.
            fs_err::write(helpers.join("libcuda.so"), stub_driver(card))?;
        }
        let mut client =
            Self { data_dir, url, helpers, variables: variables.to_vec(), process: None };
        client.launch()?;
        Ok(client)
    }

    /// The project's folder in its data directory.
    pub fn project_dir(&self) -> PathBuf {
        let name = self.url.trim_start_matches("http://").trim_end_matches('/').replace(':', "_");
        self.data_dir.join("projects").join(name)
    }

    /// Starts the client again after [`Self::stop`], in the same data directory.
    pub fn launch(&mut self) -> Result<()> {
        let log = fs_err::OpenOptions::new()
            .append(true)
            .create(true)
            .open(self.data_dir.join(LOG_FILE))?
            .into_file();
        let before = |list| prepended(list, [self.helpers.clone()]);
        let port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let mut boinc = Command::new("boinc");
        boinc.args([
            "--allow_multiple_clients",
            "--gui_rpc_unix_domain",
            "--gui_rpc_port",
            &port.to_string(),
        ]);
        boinc
            .current_dir(&self.data_dir)
            .env("PATH", before("PATH")?)
            .env("LD_LIBRARY_PATH", before("LD_LIBRARY_PATH")?)
            .envs(self.variables.clone());
        for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
            boinc.env_remove(name).env_remove(name.to_uppercase());
        }
        // SAFETY: the hook makes one system call, which takes no pointer. It ends the client with us.
        unsafe { boinc.pre_exec(|| Ok(_ = libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM))) };
        self.process = Some(
            boinc
                .stdin(Stdio::null())
                .stdout(log.try_clone()?)
                .stderr(log)
                .spawn()
                .context("cannot start boinc")?,
        );
        let started = Instant::now();
        while let Err(error) = self.call("<get_cc_status/>") {
            self.ensure_running()?;
            ensure!(
                started.elapsed() < PATIENCE,
                "the client does not answer: {error:#}\n{}",
                self.log()
            );
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    /// Its process id, while it runs.
    pub fn process_id(&self) -> Option<u32> {
        self.process.as_ref().map(Child::id)
    }

    /// Fails, with the end of its log, if it has exited.
    pub fn ensure_running(&mut self) -> Result<()> {
        match self.process.as_mut().map(Child::try_wait).transpose()?.flatten() {
            Some(status) => {
                bail!("the client ended with {status}:\n{}", last_lines(self.log().as_bytes(), 20))
            }
            None => Ok(()),
        }
    }

    /// Asks the client to quit, as a shutdown does, and waits for that.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take()
            && matches!(process.try_wait(), Ok(None))
        {
            // SAFETY: takes no pointer, and the id is that of our own unreaped child.
            unsafe { libc::kill(process.id() as i32, libc::SIGTERM) };
            let _ = process.wait();
        }
    }

    /// All that it has logged.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.data_dir.join(LOG_FILE)).unwrap_or_default())
            .into_owned()
    }

    /// Makes sure that a scheduler request starts after this call does. The end of a request
    /// cancels any update that was asked for during it, so this first waits for an open one to end.
    pub fn update(&self) -> Result<()> {
        let started = Instant::now();
        while Element(&self.call("<get_project_status/>")?).flag("scheduler_rpc_in_progress") {
            ensure!(
                started.elapsed() < PATIENCE,
                "the scheduler does not answer the client, whose log ends:\n{}",
                last_lines(self.log().as_bytes(), 20)
            );
            std::thread::sleep(POLL);
        }
        self.call(&format!(
            "<project_update>\n<project_url>{}</project_url>\n</project_update>",
            self.url
        ))
        .map(drop)
    }

    /// `action` is `suspend`, `resume` or `abort`.
    pub fn control(&self, action: &str, task: &str) -> Result<()> {
        let request = format!(
            "<{action}_result>\n<project_url>{}</project_url>\n<name>{task}</name>\n</{action}_result>",
            self.url
        );
        self.call(&request).map(drop)
    }

    /// What it knows of the task with this name, if it has it.
    pub fn task(&self, name: &str) -> Result<Option<ClientTask>> {
        let reply = self.call("<get_results/>")?;
        let task = Element(&reply)
            .children("result")
            .find(|task| task.text("name").as_deref() == Some(name));
        Ok(task.map(|task| ClientTask {
            fraction_done: task.number("fraction_done").unwrap_or(0.0),
            slot: task.text("slot").map(|number| self.data_dir.join("slots").join(number)),
            is_ready_to_report: task.flag("ready_to_report"),
            postponed: task.text("scheduler_wait_reason"),
        }))
    }

    /// One call of the client's control protocol, over its socket in the data directory.
    fn call(&self, request: &str) -> Result<Vec<u8>> {
        const END: u8 = 3;
        // A socket's path holds 108 bytes, so it is reached through a handle on its folder.
        let folder = fs_err::File::open(&self.data_dir)?;
        let socket = UnixStream::connect(format!(
            "/proc/self/fd/{}/boinc_socket",
            std::os::fd::AsRawFd::as_raw_fd(&folder)
        ))?;
        socket.set_read_timeout(Some(Duration::from_secs(120)))?;
        let mut replies = BufReader::new(&socket);
        let mut exchange = |request: &str| -> Result<Vec<u8>> {
            (&socket).write_all(
                format!("<boinc_gui_rpc_request>\n{request}\n</boinc_gui_rpc_request>\n\x03")
                    .as_bytes(),
            )?;
            let mut reply = Vec::new();
            replies.read_until(END, &mut reply)?;
            Ok(reply)
        };
        let nonce =
            Element(&exchange("<auth1/>")?).text("nonce").context("the client gave no nonce")?;
        let password = fs_err::read_to_string(self.data_dir.join(RPC_PASSWORD_FILE))?;
        let Md5Hex(proof) = Md5Hex::of_reader((nonce + password.trim()).as_bytes())?;
        exchange(&format!("<auth2>\n<nonce_hash>{proof}</nonce_hash>\n</auth2>"))?;
        let reply = exchange(request)?;
        ensure!(!Element(&reply).flag("unauthorized"), "the client refused its own password");
        Ok(reply)
    }
}

impl Drop for RealClient {
    fn drop(&mut self) {
        self.stop();
    }
}

fn stub_driver(Card { capability, cuda_version, ram_mib }: Card) -> Vec<u8> {
    const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libcuda.so"));
    let numbers =
        [capability.major, capability.minor, cuda_version, ram_mib as u32].map(u32::to_ne_bytes);
    replace(LIBRARY, b"cardcardcardcard", numbers.as_flattened())
}

fn configure(data_dir: &Path, url: &str, port: u16) -> Result<()> {
    let account = Writer::document("account", |xml| {
        xml.value("master_url", url).value("authenticator", ACCOUNT_KEY);
    });
    fs_err::write(data_dir.join(format!("account_127.0.0.1_{port}.xml")), account)?;
    let config = Writer::document("cc_config", |xml| {
        xml.element("options", |options| {
            for name in [
                "no_info_fetch",
                "dont_contact_ref_site",
                "skip_cpu_benchmarks",
                "report_results_immediately",
                "dont_use_vbox",
            ] {
                options.value(name, 1);
            }
            options.value("max_file_xfers_per_project", 64).value("max_file_xfers", 64);
            // Our server is also the proxy, and refuses what is not for itself.
            options.element("proxy_info", |proxy| {
                proxy
                    .flag("use_http_proxy", true)
                    .value("http_server_name", "127.0.0.1")
                    .value("http_server_port", port);
            });
        });
    });
    fs_err::write(data_dir.join("cc_config.xml"), config)?;
    let preferences = Writer::document("global_preferences", |xml| {
        for name in ["run_on_batteries", "run_if_user_active", "run_gpu_if_user_active"] {
            xml.value(name, 1);
        }
        for name in ["suspend_cpu_usage", "disk_max_used_gb", "disk_min_free_gb"] {
            xml.value(name, 0);
        }
        for name in ["disk_max_used_pct", "ram_max_used_busy_pct", "ram_max_used_idle_pct"] {
            xml.value(name, 100);
        }
    });
    Ok(fs_err::write(data_dir.join("global_prefs_override.xml"), preferences)?)
}
