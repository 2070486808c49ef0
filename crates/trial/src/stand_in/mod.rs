//! The client's side of BOINC's app API, played for one task at a time, natively or in Wine.

mod task;

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use anyhow::{Context, Result};
use boincpack_boinc::shared_memory::{MEMORY_SIZE, SharedMemory};
use boincpack_boinc::xml::Writer;
use boincpack_boinc::{init_data, slot};
use boincpack_pack::Digest;
use boincpack_support::files::{is_executable, unless_missing, write_program};
use boincpack_tools::Sandbox;

use crate::client::ACCOUNT_KEY;
use crate::opencl::TrialDevice;
use crate::wine::Wine;
use crate::{Offer, TrialWorkunit};
pub use task::RunningTask;
pub(crate) use task::exit_code;
use task::{TaskProcess, read_number};

/// A data directory with one project in it.
#[derive(Clone)]
pub struct StandInHost {
    /// The data directory.
    pub data_dir: PathBuf,
    /// The Wine to run tasks in, for a Windows host.
    pub wine: Option<Wine>,
    /// The namespaces to run them in, for a bare host.
    pub(crate) sandbox: Option<Sandbox>,
    /// Its card, for an OpenCL cell.
    pub(crate) device: Option<TrialDevice>,
}

/// A task's slot, and how the task is to be started there.
pub struct StandInSlot {
    /// The slot's folder.
    pub folder: PathBuf,
    host: StandInHost,
    /// The way from the slot to the program that is started.
    pub(crate) main_program: PathBuf,
    init_data: String,
    /// The task's command line.
    pub arguments: Vec<String>,
    /// Elements of `init_data.xml` that take the place of the usual ones.
    pub init_overrides: String,
    /// Variables that the task's main program gets.
    pub variables: Vec<(String, String)>,
    /// Without this there is no shared memory, and `init_data.xml` holds only the project directory.
    pub has_client: bool,
    /// With this, Ctrl-C at the terminal does not reach the task.
    pub(crate) has_own_process_group: bool,
}

impl StandInHost {
    /// A host whose tasks run among this machine's own files.
    pub fn new(data_dir: PathBuf, wine: Option<Wine>) -> Self {
        Self { data_dir, wine, sandbox: None, device: None }
    }

    /// A command that runs `program` on this host. Only one that `has_terminal` can reach ours.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>, has_terminal: bool) -> Command {
        let Some(mut sandbox) = self.sandbox.clone() else {
            return self.with_device(Command::new(program));
        };
        let mut command = sandbox.add((!has_terminal).then_some("--new-session")).command(program);
        // The ways to the network and to the card, where the host has those.
        let is_passed_on = |name: &str| name.ends_with("_PROXY") || name.starts_with("CUDA_");
        let inherited = std::env::vars_os();
        let inherited =
            inherited.filter(|(name, _)| is_passed_on(&name.to_string_lossy().to_uppercase()));
        command.env_clear().env("PATH", "/usr/bin:/bin").envs(inherited);
        self.with_device(command)
    }

    fn with_device(&self, mut command: Command) -> Command {
        command.envs(self.device.iter().flat_map(|device| device.variables.clone()));
        // A bare host has those libraries in its system's folder.
        if self.sandbox.is_some() {
            command.env_remove("LD_LIBRARY_PATH");
        }
        command
    }

    /// The same for Wine, to which a program is still to be added.
    pub(crate) fn wine_command(&self, wine: &Wine, has_terminal: bool) -> Command {
        let program = crate::programs::find("wine").and_then(|program| program.canonicalize().ok());
        self.with_device(match program.filter(|_| self.sandbox.is_some()) {
            Some(program) => wine.set_up(self.command(program, has_terminal)),
            None => wine.command(),
        })
    }

    /// The project's folder in the data directory.
    pub fn project_dir(&self) -> PathBuf {
        self.data_dir.join("projects/stand-in")
    }

    /// The way from a slot to a file in the project's folder.
    pub(crate) fn path_from_slot(name: impl AsRef<Path>) -> PathBuf {
        Path::new("../../projects/stand-in").join(name)
    }

    /// Copies the files that the project directory lacks, and gives the bytes that this took.
    pub fn download(&self, offer: &Offer) -> Result<u64> {
        fs_err::create_dir_all(self.project_dir())?;
        let names = offer.version.files.iter().map(|file| &file.physical_name);
        let missing = names.filter(|name| !self.project_dir().join(name).exists());
        missing
            .map(|name| {
                let from = offer.version.folder.join(name);
                let to = self.project_dir().join(name);
                let metadata = fs_err::metadata(&from)?;
                if is_executable(&metadata) {
                    write_program(&to, |file| file.write_all(&fs_err::read(&from)?))?;
                } else {
                    fs_err::copy(from, to)?;
                }
                Ok(metadata.len())
            })
            .sum()
    }

    /// Sets a task up in a fresh slot with this number.
    pub fn slot(
        &self,
        number: usize,
        offer: &Offer,
        workunit: &TrialWorkunit,
    ) -> Result<StandInSlot> {
        let folder = self.data_dir.join(format!("slots/{number}"));
        unless_missing(fs_err::remove_dir_all(&folder))?;
        fs_err::create_dir_all(&folder)?;
        for file in &offer.version.files {
            fs_err::write(
                folder.join(&file.logical_name),
                slot::link_to(&Self::path_from_slot(&file.physical_name)),
            )?;
        }
        for (name, path) in &workunit.inputs {
            let place = folder.join(name);
            fs_err::create_dir_all(place.parent().unwrap_or(&folder))?;
            fs_err::copy(path, place)?;
        }
        let mut xml = Writer::default();
        xml.value("app_name", &offer.app)
            .value("app_version", offer.version_number)
            .value("authenticator", ACCOUNT_KEY);
        let vendor = offer.cell.needs.accelerator.vendor();
        xml.value("ncpus", offer.cpus)
            .value("gpu_device_num", if vendor.is_some() { 0 } else { -1 });
        if let Some(cards) = offer.device {
            let real = self.device.as_ref().and_then(|device| device.real.as_ref());
            xml.value("gpu_type", cards.vendor.resource())
                .value("gpu_opencl_dev_index", real.map_or(0, |real| real.among_gpus));
        }
        xml.optional("totalGlobalMem", offer.card.map(|card| card.ram_mib << 20));
        Ok(StandInSlot {
            main_program: Self::path_from_slot(
                offer.version.main_program().file_name().unwrap_or_default(),
            ),
            folder,
            host: self.clone(),
            init_data: xml.into_text(),
            arguments: offer.command_line(workunit),
            init_overrides: String::new(),
            variables: Vec::new(),
            has_client: true,
            has_own_process_group: false,
        })
    }
}

impl StandInSlot {
    /// The text of a file in the slot, if it is there.
    pub fn read(&self, name: &str) -> Option<String> {
        std::fs::read(self.folder.join(name))
            .ok()
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The task's log so far.
    pub fn stderr(&self) -> String {
        self.read(slot::STDERR_FILE).unwrap_or_default()
    }

    /// Why the task asked to be started again later, if it did.
    pub fn postponement(&self) -> Option<String> {
        Some(self.read(slot::TEMPORARY_EXIT_FILE)?.lines().nth(1).unwrap_or_default().to_owned())
    }

    /// Whether a client would count this exit as success.
    pub fn has_succeeded(&self, status: i32) -> bool {
        status == 0 && self.read(slot::FINISH_FILE).is_some()
    }

    /// Starts the task, for the first time or again.
    pub fn start(&self) -> Result<RunningTask> {
        let mapped = self.folder.join(slot::MAPPED_FILE);
        for path in [&mapped, &self.folder.join(slot::TEMPORARY_EXIT_FILE)] {
            unless_missing(fs_err::remove_file(path))?;
        }
        let mut shared_memory = None;
        if self.has_client {
            fs_err::write(&mapped, [0; MEMORY_SIZE])?;
            shared_memory = Some(SharedMemory::map_file(&mapped)?);
        }
        let process = match &self.host.wine {
            None => self.start_natively()?,
            Some(wine) => self.start_in_wine(wine)?,
        };
        Ok(RunningTask::new(process, shared_memory))
    }

    fn write_init_data(
        &self,
        project_dir: &str,
        client_pid: &str,
        shared_memory: &str,
    ) -> Result<()> {
        let mut xml = format!(
            "<app_init_data>\n{}<project_dir>{project_dir}</project_dir>\n",
            self.init_overrides
        );
        if self.has_client {
            xml += &format!(
                "<client_pid>{client_pid}</client_pid>\n{shared_memory}\n{}",
                self.init_data
            );
        }
        Ok(fs_err::write(self.folder.join(init_data::FILE_NAME), xml + "</app_init_data>\n")?)
    }

    fn spawn(&self, command: &mut Command) -> std::io::Result<Child> {
        if self.has_own_process_group {
            command.process_group(0);
        }
        command.spawn()
    }

    fn start_natively(&self) -> Result<TaskProcess> {
        // A process that does nothing but be the client, and that ends when we do.
        let client = self.spawn(Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::null()))?;
        // In a sandbox, the first process does that.
        let client_pid = if self.host.sandbox.is_some() { 1 } else { client.id() };
        self.write_init_data(
            &self.host.project_dir().display().to_string(),
            &client_pid.to_string(),
            "<shm_key>-1</shm_key>",
        )?;
        let stderr = fs_err::OpenOptions::new()
            .append(true)
            .create(true)
            .open(self.folder.join(slot::STDERR_FILE))?;
        let mut command = self.host.command("nice", false);
        command
            .arg(&self.main_program)
            .args(&self.arguments)
            .current_dir(&self.folder)
            .envs(self.variables.clone());
        let task = self
            .spawn(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr.into_file()))?;
        Ok(TaskProcess::Native { client, task })
    }

    fn start_in_wine(&self, wine: &Wine) -> Result<TaskProcess> {
        let name = Digest::of_json(&(&self.folder, std::time::SystemTime::now())).short(16);
        let program = self.main_program.display().to_string().replace('/', "\\");
        let words: Vec<String> = [&program]
            .into_iter()
            .chain(&self.arguments)
            .map(|word| format!("\"{word}\""))
            .collect();
        let mut command = self.host.wine_command(wine, false);
        command
            .arg(wine.client())
            .arg(format!("shm_{name}"))
            .arg(words.join(" "))
            .current_dir(&self.folder)
            .envs(self.variables.clone());
        let mut client =
            self.spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()))?;
        let lines = BufReader::new(client.stdout.take().expect("piped")).lines();
        let (sender, output) = mpsc::channel();
        std::thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let pid = read_number(&output).context(
            "Wine cannot start programs; remove the cache's tools/wine-* folder and try again",
        )?;
        self.write_init_data(
            &Wine::path(&self.host.project_dir()),
            &pid.to_string(),
            &format!("<comm_obj_name>{name}</comm_obj_name>"),
        )?;
        let mut process = TaskProcess::InWine { client, output };
        process.order(b'g', 0);
        Ok(process)
    }
}
