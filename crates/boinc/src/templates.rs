//! The templates from which a project makes workunits.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::validation::{OutputRules, Validation};
use crate::xml::Writer;

/// The files and limits of an app's workunits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Templates {
    /// The inputs' names in the slot.
    pub inputs: Vec<String>,
    /// Those inputs that hosts and the server keep, for other workunits to share.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sticky: Vec<String>,
    /// The outputs' names in the slot.
    pub outputs: Vec<String>,
    /// Those inputs that a job may lack, and those outputs that it may end without.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub optional: Vec<String>,
    /// In a chain, the input that each of these outputs becomes for the next step.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub chain: BTreeMap<String, String>,
    /// The most disk that a task may use, in bytes.
    pub disk_bound: u64,
    /// The largest output that is uploaded, in bytes.
    pub max_output_size: u64,
    /// The recipe's rules for its outputs.
    #[serde(default, skip_serializing_if = "Validation::is_empty")]
    pub validation: Validation,
    /// The limits that the recipe states.
    #[serde(flatten)]
    pub limits: Limits,
}

/// A template overrules `create_work`'s flags, so what is absent here is left to them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// The floating-point operations that a task is expected to take.
    pub fpops_estimate: Option<f64>,
    /// The operations after which the client aborts it.
    pub fpops_bound: Option<f64>,
    /// The most memory that it may use, in bytes.
    pub memory_bound: Option<u64>,
    /// How long a host has to return it.
    pub deadline_seconds: Option<u64>,
    /// How many failed results a workunit may have.
    pub max_error_results: Option<u32>,
    /// How many results it may have in all.
    pub max_total_results: Option<u32>,
    /// How many successful results it may have without agreement.
    pub max_success_results: Option<u32>,
    /// How many results must agree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quorum: Option<u32>,
    /// How many hosts get the workunit at first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replication: Option<u32>,
    /// Only `create_work` takes this one.
    pub credit: Option<f64>,
}

impl Limits {
    /// What `create_work` assumes.
    pub const USUAL_DEADLINE_SECONDS: f64 = 7.0 * 86_400.0;
    /// The same for a job's operations.
    pub const USUAL_FPOPS_ESTIMATE: f64 = 3.6e12;
    /// The same for its memory.
    pub const USUAL_MEMORY_BOUND: u64 = 500_000_000;

    /// The quorum, if results must agree.
    pub fn real_quorum(&self) -> Option<u32> {
        self.quorum.filter(|quorum| *quorum > 1)
    }
}

impl Templates {
    /// The text of the input template.
    pub fn input_xml(&self) -> String {
        self.input_xml_keeping(&self.sticky, self.limits.replication.map(i64::from))
    }

    /// The same, but the server deletes no input. It would even delete one that a running job shares.
    /// A held job asks for a negative number of results, so that none is made until the sign is turned.
    pub fn input_xml_of_batch(&self, is_held: bool) -> String {
        let replication = i64::from(self.limits.replication.unwrap_or(1));
        self.input_xml_keeping(&self.inputs, Some(if is_held { -replication } else { replication }))
    }

    fn input_xml_keeping(&self, kept: &[String], replication: Option<i64>) -> String {
        Writer::document("input_template", |template| {
            for (number, name) in self.inputs.iter().enumerate() {
                template.element("file_info", |xml| {
                    xml.value("number", number)
                        .flag("sticky", self.sticky.contains(name))
                        .flag("no_delete", kept.contains(name));
                });
            }
            template.element("workunit", |workunit| {
                for (number, name) in self.inputs.iter().enumerate() {
                    workunit.element("file_ref", |xml| {
                        xml.value("file_number", number)
                            .value("open_name", name)
                            .flag("copy_file", true);
                    });
                }
                let limits = &self.limits;
                workunit
                    .optional("rsc_fpops_est", limits.fpops_estimate)
                    .optional("rsc_fpops_bound", limits.fpops_bound)
                    .optional("rsc_memory_bound", limits.memory_bound)
                    .value("rsc_disk_bound", self.disk_bound)
                    .optional("delay_bound", limits.deadline_seconds)
                    .optional("min_quorum", limits.quorum)
                    .optional("target_nresults", replication)
                    .optional("max_error_results", limits.max_error_results)
                    .optional("max_total_results", limits.max_total_results)
                    .optional("max_success_results", limits.max_success_results);
            });
        })
    }

    /// The text of the output template.
    pub fn output_xml(&self) -> String {
        Writer::document("output_template", |template| {
            for number in 0..self.outputs.len() {
                template.element("file_info", |xml| {
                    xml.markup(format_args!("<name><OUTFILE_{number}/></name>"))
                        .flag("generated_locally", true)
                        .flag("upload_when_present", true)
                        .value("max_nbytes", self.max_output_size)
                        .markup("<url><UPLOAD_URL/></url>");
                });
            }
            template.element("result", |result| {
                for (number, name) in self.outputs.iter().enumerate() {
                    result.element("file_ref", |xml| {
                        xml.markup(format_args!("<file_name><OUTFILE_{number}/></file_name>"))
                            .value("open_name", name)
                            .flag("copy_file", true)
                            .flag("optional", self.is_optional_output(name));
                    });
                }
            });
        }) + &self.validation.to_comment()
    }

    /// What a server reads from that template.
    pub fn output_rules(&self) -> OutputRules {
        OutputRules::of_template(&self.output_xml()).expect("we read what we write")
    }

    /// If an input has the same name, `optional` means that.
    pub fn is_optional_output(&self, name: &String) -> bool {
        self.optional.contains(name) && !self.inputs.contains(name)
    }

    /// The inputs that every job has.
    pub fn required_inputs(&self) -> impl Iterator<Item = &String> {
        self.inputs.iter().filter(|name| !self.optional.contains(name))
    }

    /// The command that makes a workunit, run in the project's folder.
    pub fn create_work(&self, app: &str, [input, output]: &[String; 2]) -> String {
        let credit =
            self.limits.credit.map_or(String::new(), |credit| format!(" --credit {credit}"));
        let files = (1..=self.inputs.len()).map(|number| format!(" STAGED_FILE_{number}"));
        format!(
            "bin/create_work --appname {app} --wu_template {input} --result_template {output}{credit}{}",
            files.collect::<String>()
        )
    }
}
