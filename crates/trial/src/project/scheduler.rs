//! What the played project's scheduler says, in the form that `update_versions` and a real one give.

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use boincpack_boinc::server::API_VERSION;
use boincpack_boinc::signing::Md5Hex;
use boincpack_boinc::xml::{Element, Writer};
use boincpack_support::files::is_executable;

use super::{Ledger, TaskReport};
use crate::{Offer, TrialWorkunit};

pub struct Work {
    pub xml: String,
    pub downloads: Vec<(String, PathBuf)>,
}

pub fn reply(request: &[u8], public_key: &str, ledger: &mut Ledger) -> String {
    const UPLOADED: u32 = 5;
    let request = Element(request);
    Writer::document("scheduler_reply", |xml| {
        xml.value("scheduler_version", 720)
            .value("project_name", "boincpack try")
            .value("request_delay", 0);
        if request.child("code_sign_key").is_none() {
            xml.markup(format_args!("<code_sign_key>\n{public_key}</code_sign_key>"));
        }
        for result in request.children("result") {
            let name = result.text("name").unwrap_or_default();
            xml.element("result_ack", |ack| {
                ack.value("name", &name);
            });
            let report = TaskReport {
                exit_status: result.number("exit_status").unwrap_or(-1),
                is_complete: result.number("state") == Some(UPLOADED),
                cpu_seconds: result.number("final_cpu_time").unwrap_or(0.0),
                stderr: without_markup(&result.text("stderr_out").unwrap_or_default()),
            };
            ledger.reports.insert(name, report);
        }
        xml.markup(std::mem::take(&mut ledger.unsent));
    })
}

fn without_markup(stderr_out: &str) -> String {
    let noise = ["<![CDATA[", "]]>", "<stderr_txt>", "</stderr_txt>", "<message>", "</message>"];
    let text = noise.iter().fold(stderr_out.to_owned(), |text, tag| text.replace(tag, ""));
    let lines =
        text.lines().filter(|line| !line.is_empty() && !line.starts_with("<core_client_version>"));
    lines.map(|line| format!("{line}\n")).collect()
}

pub fn work(url: &str, offer: &Offer, workunit: &TrialWorkunit, name: &str) -> Result<Work> {
    let mut xml = Writer::default();
    let mut downloads = Vec::new();
    let mut offer_file =
        |xml: &mut Writer, name: &str, path: PathBuf, proof: String| -> Result<()> {
            let metadata = fs_err::metadata(&path)?;
            xml.element("file_info", |file| {
                file.value("name", name)
                    .value("url", format_args!("{url}download/{name}"))
                    .value("nbytes", metadata.len());
                file.flag(
                    "executable",
                    is_executable(&metadata) && proof.starts_with("<file_signature>"),
                )
                .markup(proof);
            });
            downloads.push((name.to_owned(), path));
            Ok(())
        };
    xml.element("app", |app| {
        app.value("name", &offer.app).value("user_friendly_name", &offer.app);
    });
    for file in &offer.version.files {
        let path = offer.version.folder.join(&file.physical_name);
        let signature = fs_err::read_to_string(path.with_added_extension("sig"))
            .context("sign the release again")?;
        offer_file(
            &mut xml,
            &file.physical_name,
            path,
            format!("<file_signature>\n{signature}</file_signature>"),
        )?;
    }
    for (number, path) in workunit.inputs.values().enumerate() {
        let Md5Hex(md5) = Md5Hex::of_reader(fs_err::File::open(path)?)?;
        offer_file(
            &mut xml,
            &format!("{name}_in{number}"),
            path.clone(),
            format!("<md5_cksum>{md5}</md5_cksum>"),
        )?;
    }
    app_version(&mut xml, offer);
    task(&mut xml, url, offer, workunit, name)?;
    Ok(Work { xml: xml.into_text(), downloads })
}

fn app_version(xml: &mut Writer, offer: &Offer) {
    xml.element("app_version", |version| {
        version
            .value("app_name", &offer.app)
            .value("version_num", offer.version_number)
            .value("api_version", API_VERSION);
        version
            .value("platform", &offer.cell.boinc_platform)
            .value("plan_class", &offer.cell.plan_class);
        version.value("avg_ncpus", offer.cpus).value("flops", 1e9);
        if let Some(vendor) = offer.cell.needs.accelerator.vendor() {
            version.element("coproc", |gpu| {
                gpu.value("type", vendor.resource()).value("count", 1);
            });
        }
        for file in &offer.version.files {
            version.element("file_ref", |xml| {
                xml.value("file_name", &file.physical_name)
                    .value("open_name", &file.logical_name)
                    .flag("main_program", file.main_program);
            });
        }
    });
}

fn task(
    xml: &mut Writer,
    url: &str,
    offer: &Offer,
    workunit: &TrialWorkunit,
    name: &str,
) -> Result<()> {
    let copied = |xml: &mut Writer, file_name: String, open_name: &String| {
        xml.element("file_ref", |xml| {
            xml.value("file_name", file_name).value("open_name", open_name).flag("copy_file", true);
            xml.flag("optional", offer.templates.is_optional_output(open_name));
        });
    };
    xml.element("workunit", |xml| {
        xml.value("name", name)
            .value("app_name", &offer.app)
            .value("version_num", offer.version_number);
        xml.value("rsc_fpops_est", 1e11)
            .value("rsc_fpops_bound", 1e16)
            .value("rsc_memory_bound", 5e8);
        xml.value("rsc_disk_bound", offer.templates.disk_bound);
        let words = offer.command_line(workunit).into_iter().map(|word| format!("\"{word}\""));
        if !workunit.arguments.is_empty() {
            xml.markup(format_args!(
                "<command_line>{}</command_line>",
                Vec::from_iter(words).join(" ")
            ));
        }
        for (number, open_name) in workunit.inputs.keys().enumerate() {
            copied(xml, format!("{name}_in{number}"), open_name);
        }
    });
    for number in 0..offer.templates.outputs.len() {
        xml.element("file_info", |file| {
            file.value("name", format_args!("{name}_{number}"))
                .value("max_nbytes", offer.templates.max_output_size);
            file.value("upload_url", format_args!("{url}upload"));
        });
    }
    let deadline = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() + 7 * 24 * 3600;
    xml.element("result", |xml| {
        xml.value("name", name).value("wu_name", name).value("report_deadline", deadline);
        xml.value("platform", &offer.cell.boinc_platform)
            .value("version_num", offer.version_number)
            .value("plan_class", &offer.cell.plan_class);
        for (number, open_name) in offer.templates.outputs.iter().enumerate() {
            copied(xml, format!("{name}_{number}"), open_name);
        }
    });
    Ok(())
}
