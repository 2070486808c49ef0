//! The files that a project's server reads: `version.xml`, plan classes and templates.

use crate::ComputeCapability;
use crate::xml::{Element, Writer};

pub const VERSION_FILE: &str = "version.xml";
pub const PLAN_CLASS_FILE: &str = "plan_class_spec.xml";
/// From 6.0 the client shares a mapped file; from 7.5 it adds no `--device` argument.
pub const API_VERSION: &str = "7.17.0";

#[derive(Clone, Debug, PartialEq)]
pub struct VersionFile {
    pub physical_name: String,
    pub logical_name: String,
    pub main_program: bool,
}

pub fn version_xml(files: &[VersionFile]) -> String {
    Writer::document("version", |version| {
        for file in files {
            version.element("file", |xml| {
                xml.value("physical_name", &file.physical_name)
                    .value("logical_name", &file.logical_name)
                    .flag("main_program", file.main_program);
            });
        }
        version.value("api_version", API_VERSION);
    })
}

pub fn parse_version_xml(xml: &[u8]) -> Result<Vec<VersionFile>, String> {
    let version = Element(xml).child("version").ok_or("it has no complete <version>")?;
    let files = version.all("file").map(|file| {
        let physical_name = file.text("physical_name").ok_or("a <file> has no <physical_name>")?;
        let logical_name = file.text("logical_name").unwrap_or(physical_name.clone());
        crate::check_name(&physical_name, 255)?;
        crate::check_name(&logical_name, 255)?;
        Ok(VersionFile { physical_name, logical_name, main_program: file.flag("main_program") })
    });
    let files = files.collect::<Result<Vec<_>, String>>()?;
    match files.iter().filter(|file| file.main_program).count() {
        1 => Ok(files),
        count => Err(format!("it has {count} main programs instead of one")),
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlanClass {
    pub name: String,
    pub cpus: f64,
    pub gpu: Option<GpuNeeds>,
    /// 2.17 is 217. Windows hosts count as 0, so their classes must not set it.
    pub min_libc_version: Option<u32>,
    /// Of the classes that fit a host, the scheduler prefers the highest.
    pub rank: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GpuNeeds {
    pub min_capability: ComputeCapability,
    pub max_capability: Option<ComputeCapability>,
    /// 11.3 is 11030.
    pub min_cuda_version: u32,
    /// 465.19 is 46519.
    pub min_driver_version: u32,
    pub ram_mib: Option<u64>,
}

pub fn plan_class_spec(classes: &[PlanClass]) -> String {
    Writer::document("plan_classes", |spec| {
        for class in classes {
            spec.element("plan_class", |xml| {
                xml.value("name", &class.name);
                if let Some(gpu) = &class.gpu {
                    xml.value("gpu_type", "nvidia")
                        .flag("cuda", true)
                        .value("min_nvidia_compcap", gpu.min_capability.number())
                        .optional("max_nvidia_compcap", gpu.max_capability.map(|c| c.number()))
                        .value("min_cuda_version", gpu.min_cuda_version)
                        .value("min_driver_version", gpu.min_driver_version)
                        .optional("min_gpu_ram_mb", gpu.ram_mib)
                        .optional("gpu_ram_used_mb", gpu.ram_mib);
                }
                xml.value("avg_ncpus", class.cpus)
                    .optional("min_ncpus", (class.cpus > 1.0).then(|| class.cpus.ceil()))
                    .optional("min_libc_version", class.min_libc_version)
                    .value("projected_flops_scale", class.rank);
            });
        }
    })
}

/// The files and limits of an app's workunits.
#[derive(Clone, Debug, PartialEq)]
pub struct Templates {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub disk_bound: u64,
    pub max_output_size: u64,
}

impl Templates {
    pub fn input_xml(&self) -> String {
        Writer::document("input_template", |template| {
            for number in 0..self.inputs.len() {
                template.element("file_info", |xml| {
                    xml.value("number", number);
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
                workunit.value("rsc_disk_bound", self.disk_bound);
            });
        })
    }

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
                            .flag("copy_file", true);
                    });
                }
            });
        })
    }

    pub fn parse(input_xml: &[u8], output_xml: &[u8]) -> Option<Self> {
        let names = |xml| -> Option<Vec<String>> {
            Element(xml).all("file_ref").map(|file| file.text("open_name")).collect()
        };
        Some(Self {
            inputs: names(input_xml)?,
            outputs: names(output_xml)?,
            disk_bound: Element(input_xml).number::<f64>("rsc_disk_bound")? as u64,
            max_output_size: Element(output_xml).number::<f64>("max_nbytes").unwrap_or(0.0) as u64,
        })
    }
}
