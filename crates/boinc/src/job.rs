//! `job.xml`, in the form that BOINC's stock wrapper reads too.

use crate::xml::{Element, Writer};

/// Its name in a slot.
pub const LOGICAL_NAME: &str = "job.xml";
/// What the stock wrapper fills in on a command line, and the launcher does not.
pub const WRAPPER_MACROS: [&str; 4] =
    ["$PROJECT_DIR", "$NTHREADS", "$GPU_DEVICE_NUM", "boinc_resolve("];

/// One `<task>`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobTask {
    /// The program, by its name in the slot.
    pub application: String,
    /// The program's arguments.
    pub command_line: String,
    /// Its share of the job's progress, against the other tasks' weights.
    pub weight: f64,
    /// The file in which it writes its progress.
    pub fraction_done_filename: Option<String>,
    /// The file whose change means that it has checkpointed.
    pub checkpoint_filename: Option<String>,
    /// The seconds after which it is ended and counts as finished.
    pub time_limit: Option<f64>,
}

/// The text of a `job.xml` that runs these tasks in order.
pub fn to_xml(tasks: &[JobTask]) -> String {
    // The wrapper's code for "leave the priority as the client set it".
    const NORMAL_PRIORITY: u32 = 3;
    Writer::document("job_desc", |job| {
        for task in tasks {
            job.element("task", |xml| {
                xml.value("application", &task.application)
                    .value("command_line", &task.command_line)
                    .value("weight", task.weight)
                    .optional("fraction_done_filename", task.fraction_done_filename.as_ref())
                    .optional("checkpoint_filename", task.checkpoint_filename.as_ref())
                    .optional("time_limit", task.time_limit)
                    .value("priority", NORMAL_PRIORITY)
                    .flag("multi_process", true)
                    .flag("append_cmdline_args", true);
            });
        }
    })
}

/// The tasks of a `job.xml`, or why it cannot be run.
pub fn parse(xml: &[u8]) -> Result<Vec<JobTask>, String> {
    let job = Element(xml).child("job_desc");
    let tasks = job.ok_or("it has no complete <job_desc>")?.children("task");
    let tasks: Vec<JobTask> = tasks.map(parse_task).collect::<Result<_, _>>()?;
    match tasks.is_empty() {
        true => Err("it has no <task>".to_owned()),
        false => Ok(tasks),
    }
}

fn parse_task(task: Element) -> Result<JobTask, String> {
    let amount = |tag: &str| match task.text(tag) {
        None => Ok(None),
        Some(text) => match text.parse::<f64>() {
            Ok(value) if (0.0..1e15).contains(&value) => Ok(Some(value)),
            _ => Err(format!("<{tag}> holds `{text}`, which is not a number from 0 up")),
        },
    };
    Ok(JobTask {
        application: task.text("application").ok_or("a <task> has no <application>")?,
        command_line: task.text("command_line").unwrap_or_default(),
        weight: amount("weight")?.unwrap_or(1.0),
        fraction_done_filename: task.text("fraction_done_filename"),
        checkpoint_filename: task.text("checkpoint_filename"),
        time_limit: amount("time_limit")?.filter(|limit| *limit > 0.0),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_reads_back_and_damage_is_named() {
        let tasks = [JobTask {
            application: "boincpack".into(),
            command_line: "task train".into(),
            weight: 97.5,
            fraction_done_filename: Some("progress".into()),
            checkpoint_filename: None,
            time_limit: Some(60.0),
        }];
        let xml = to_xml(&tasks);
        assert_eq!(parse(xml.as_bytes()).unwrap(), tasks);
        assert!(parse(xml.replace("97.5", "97,5").as_bytes()).unwrap_err().contains("97,5"));
        assert!(parse(&xml.as_bytes()[..40]).is_err());
    }
}
