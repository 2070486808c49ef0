//! A host that asks the scheduler for work and returns files, in a client's words.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use boincpack_boinc::xml::{Element, Writer};
use boincpack_classes::Host;
use boincpack_target::{MajorMinor, Os, Vendor};
use boincpack_trial::client::ACCOUNT_KEY;

use super::project::RealProject;

/// A project's default lets a host ask for work every six seconds.
const PAUSE: Duration = Duration::from_secs(7);

/// What a host does with a task.
pub enum Played {
    /// It returns this as the first output.
    Output(String),
    /// The task fails with this log.
    Failure(String),
    /// It never reports the task.
    Silence,
}

pub struct PlayedHost {
    pub os: Os,
    pub host: Host,
    /// Its processor's features, as a client lists them.
    pub features: &'static str,
    /// Its owner's key.
    pub account: String,
    /// The class of each task that it has got.
    pub classes: Vec<String>,
    /// Every file that it was told to download.
    pub files: BTreeSet<String>,
    pub id: u64,
    /// The reports of the tasks that it has finished since its last request.
    finished: String,
    requests: u32,
    last_request: Option<Instant>,
}

impl PlayedHost {
    pub fn new(os: Os, host: Host) -> Self {
        let (classes, files) = Default::default();
        Self {
            os,
            host,
            features: "fpu sse sse2 pni",
            account: ACCOUNT_KEY.to_owned(),
            finished: String::new(),
            classes,
            files,
            id: 0,
            requests: 0,
            last_request: None,
        }
    }

    /// Asks for one task. `number` tells it from other hosts of the same account.
    pub fn ask(&mut self, project: &RealProject, number: usize) {
        self.exchange(number, 1, |request| project.ask_scheduler(request));
    }

    /// Reports what it has finished, asks for so many `seconds` of work, and does that. `compute`
    /// gets a task's input `in`.
    pub fn work(
        &mut self,
        project: &RealProject,
        number: usize,
        seconds: u32,
        compute: impl Fn(&str) -> Played,
    ) {
        let reply = self.exchange(number, seconds, |request| project.post("cgi", request));
        let reply = Element(&reply);
        self.finished.clear();
        for task in reply.children("result") {
            let workunit = reply
                .children("workunit")
                .find(|workunit| workunit.text("name") == task.text("wu_name"))
                .unwrap();
            let input = workunit
                .children("file_ref")
                .find(|file| file.text("open_name").unwrap() == "in")
                .unwrap()
                .text("file_name");
            let url = reply
                .children("file_info")
                .find(|file| file.text("name") == input)
                .unwrap()
                .text("url")
                .unwrap();
            let output = compute(
                &project
                    .sandbox
                    .read(&format!("p/{}", url.strip_prefix(&project.web.url()).unwrap())),
            );
            let output = match output {
                Played::Output(text) => text,
                Played::Failure(log) => {
                    self.finished += &Writer::document("result", |xml| {
                        xml.value("name", task.text("name").unwrap())
                            .value("state", 3)
                            .value("exit_status", 195);
                        xml.markup(format_args!("<stderr_out>\n<![CDATA[\n<stderr_txt>\n{log}\n</stderr_txt>\n]]>\n</stderr_out>"));
                    });
                    continue;
                }
                Played::Silence => continue,
            };
            let file = format!(
                "<name>{}</name>\n<max_nbytes>1e8</max_nbytes>\n",
                task.text("file_name").unwrap()
            );
            let size = format!("<nbytes>{}</nbytes>\n", output.len());
            let upload = format!(
                "<data_server_request>\n<core_client_major_version>8</core_client_major_version>\n<file_upload>\n\
                 <file_info>\n{file}</file_info>\n{size}<offset>0</offset>\n<data>\n{output}"
            );
            assert_eq!(
                Element(&project.post("file_upload_handler", &upload)).number("status"),
                Some(0)
            );
            self.finished += &Writer::document("result", |xml| {
                xml.value("name", task.text("name").unwrap())
                    .value("state", 5)
                    .value("exit_status", 0);
                xml.value("final_cpu_time", 9).value("final_elapsed_time", 9);
                xml.markup(format_args!("<file_info>\n{file}{size}</file_info>"));
            });
        }
    }

    fn exchange(&mut self, number: usize, seconds: u32, send: impl Fn(&str) -> Vec<u8>) -> Vec<u8> {
        std::thread::sleep(
            self.last_request.map_or(Duration::ZERO, |last| PAUSE.saturating_sub(last.elapsed())),
        );
        let bytes = send(&self.request(number, seconds));
        self.requests += 1;
        self.last_request = Some(Instant::now());
        let reply = Element(&bytes);
        self.id = reply.number("hostid").unwrap_or(self.id);
        assert_ne!(self.id, 0, "{}", String::from_utf8_lossy(reply.0));
        self.classes.extend(reply.children("result").map(|task| task.text("plan_class").unwrap()));
        for version in reply.children("app_version") {
            self.files
                .extend(version.children("file_ref").filter_map(|file| file.text("file_name")));
        }
        bytes
    }

    fn request(&self, number: usize, seconds: u32) -> String {
        let libc = self.host.libc_version;
        let (platform, os_name, os_version) = match self.os {
            Os::Windows if self.host.is_old_windows => (
                "windows_x86_64",
                "Microsoft Windows 8.1",
                "Core x64 Edition, (06.03.9600.00)".to_owned(),
            ),
            Os::Windows => (
                "windows_x86_64",
                "Microsoft Windows 10",
                "Core x64 Edition, (10.00.19045.00)".to_owned(),
            ),
            Os::Linux if libc == 0 => ("x86_64-pc-linux-gnu", "Linux", "4.9.0-8-amd64".to_owned()),
            Os::Linux => (
                "x86_64-pc-linux-gnu",
                "Linux Debian",
                format!("Debian [6.1.0-9-amd64|libc {}.{}]", libc / 100, libc % 100),
            ),
        };
        Writer::document("scheduler_request", |xml| {
            xml.markup(&self.finished);
            xml.value("authenticator", &self.account)
                .value("hostid", self.id)
                .value("rpc_seqno", self.requests);
            xml.value("core_client_major_version", 8)
                .value("core_client_minor_version", 0)
                .value("core_client_release", 4);
            xml.value("platform_name", platform).value("client_cap_plan_class", 1);
            xml.value("work_req_seconds", seconds)
                .value("cpu_req_secs", seconds)
                .value("resource_share_fraction", 1);
            xml.element("time_stats", |xml| {
                xml.value("on_frac", 1).value("active_frac", 1).value("gpu_active_frac", 1);
            });
            xml.element("host_info", |xml| {
                xml.value("host_cpid", format!("{number:032x}"))
                    .value("domain_name", format!("host{number}"));
                xml.value("os_name", os_name).value("os_version", &os_version);
                xml.value("p_features", self.features)
                    .value("p_ncpus", 8)
                    .value("p_fpops", 4.5e9)
                    .value("p_iops", 9e9);
                xml.value("m_nbytes", 32e9)
                    .value("m_swap", 8e9)
                    .value("d_total", 1e12)
                    .value("d_free", 5e11);
            });
            xml.element("coprocs", |xml| self.write_card(xml, seconds));
        })
    }

    fn write_card(&self, xml: &mut Writer, seconds: u32) {
        let Host { card, opencl, .. } = self.host;
        let tag = match opencl.map(|device| device.vendor).or(card.map(|_| Vendor::Nvidia)) {
            None => return,
            Some(Vendor::Amd) => "coproc_ati",
            Some(Vendor::Intel) => "coproc_intel_gpu",
            Some(Vendor::Nvidia) => "coproc_cuda",
        };
        let ram_mib =
            card.map(|card| card.ram_mib).or(opencl.map(|device| device.ram_mib)).unwrap();
        xml.element(tag, |xml| {
            xml.value("count", 1)
                .value("name", "Played card")
                .value("available_ram", ram_mib << 20);
            xml.value("req_secs", seconds).value("peak_flops", 8e12);
            if let Some(card) = card {
                xml.value("have_cuda", 1).value("totalGlobalMem", ram_mib << 20);
                xml.value("cudaVersion", card.cuda_version)
                    .value("drvVersion", card.driver_version);
                xml.value("major", card.capability.major).value("minor", card.capability.minor);
            }
            if let Some(device) = opencl {
                xml.value("have_opencl", 1).element("coproc_opencl", |xml| {
                    xml.value("name", "Played card").value("global_mem_size", device.ram_mib << 20);
                    xml.value("double_fp_config", if device.double_precision { 63 } else { 0 });
                    let version = MajorMinor::of_hundreds(device.opencl_version);
                    xml.value("opencl_device_version", format!("OpenCL {version} played"));
                });
            }
        });
    }
}
