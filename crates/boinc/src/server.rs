//! The files that a project's server reads: `version.xml` and the templates.

pub use crate::templates::{Limits, Templates};
use crate::xml::{Element, Writer};

/// The list of an app version's files, in its folder.
pub const VERSION_FILE: &str = "version.xml";
/// The project's plan classes, in its root folder.
pub const PLAN_CLASS_FILE: &str = "plan_class_spec.xml";
/// The one tag of a plan class of which the scheduler heeds every copy.
pub const REPEATABLE_TAG: &str = "cpu_feature";
/// A project's feeder exits once it has loaded this many app versions.
pub const MOST_LOADED_VERSIONS: usize = 100;
/// It also exits if it meets more apps than this that are not deprecated.
pub const MOST_LOADED_APPS: usize = 10;
/// The scheduler holds 262,143 bytes of a version's XML. A file takes this much with a long URL.
pub const MOST_VERSION_FILES: usize = 262_143 / 690;
/// From 6.0 the client shares a mapped file; from 7.5 it adds no `--device` argument.
pub const API_VERSION: &str = "7.17.0";

/// Whether a feeder can load this many versions in each channel.
pub fn both_channels_fit(versions: usize) -> bool {
    2 * versions < MOST_LOADED_VERSIONS
}

/// One file of an app version.
#[derive(Clone, Debug, PartialEq)]
pub struct VersionFile {
    /// Its name in the project's download folder.
    pub physical_name: String,
    /// Its name in a slot.
    pub logical_name: String,
    /// Whether the client starts this one.
    pub main_program: bool,
}

/// The text of `version.xml` for these files.
pub fn version_xml(files: &[VersionFile], needs_network: bool) -> String {
    Writer::document("version", |version| {
        for file in files {
            version.element("file", |xml| {
                xml.value("physical_name", &file.physical_name)
                    .value("logical_name", &file.logical_name)
                    .flag("main_program", file.main_program);
            });
        }
        version.value("api_version", API_VERSION).flag("needs_network", needs_network);
    })
}

/// The files that a `version.xml` lists, or what is wrong with it.
pub fn parse_version_xml(xml: &[u8]) -> Result<Vec<VersionFile>, String> {
    let version = Element(xml).child("version").ok_or("it has no complete <version>")?;
    let files = version.children("file").map(|file| {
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

/// A volunteer's `app_config.xml` that runs two of the app's tasks on each GPU. Each of
/// `classes` gets an entry of its own, so that one vendor's cards can be set apart.
pub fn two_tasks_per_gpu(app: &str, cpus: f64, classes: &[&str]) -> String {
    Writer::document("app_config", |config| {
        config.element("app", |xml| {
            // Leaving this out would overrule the server's setting.
            xml.value("name", app).flag("fraction_done_exact", true);
            xml.element("gpu_versions", |xml| {
                xml.value("gpu_usage", 0.5).value("cpu_usage", cpus);
            });
        });
        for class in classes {
            config.element("app_version", |xml| {
                xml.value("app_name", app).value("plan_class", class);
                xml.value("avg_ncpus", cpus).value("ngpus", 0.5);
            });
        }
    })
}
