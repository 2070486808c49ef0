//! Finds what would break on a host, for any target OS.
//!
//! Never runs anything of the target's, and never changes a tree.

mod finding;
pub mod gpu;
mod leftovers;
pub mod limits;
pub mod lint;
pub mod native;
pub mod python;
mod shipped;
mod tasks;

use anyhow::Result;
use boincpack_boinc::server::PlanClass;
use boincpack_environment::platform::Platform;
use boincpack_environment::recipe::Recipe;
use boincpack_environment::{Builder, Environment};
use boincpack_pack::Job;

pub use finding::{Finding, Kind, Severity, Waivers};
pub use leftovers::not_carried_over;
use shipped::Shipped;

/// One assembled cell, as the checks see it.
pub struct Subject<'a> {
    recipe: &'a Recipe,
    platform: &'a Platform,
    environment: &'a Environment,
    job: &'a Job,
    shipped: Shipped<'a>,
}

impl<'a> Subject<'a> {
    pub fn new(
        recipe: &'a Recipe,
        platform: &'a Platform,
        environment: &'a Environment,
        job: &'a Job,
    ) -> Self {
        Self { recipe, platform, environment, job, shipped: Shipped::new(environment, platform.os) }
    }

    /// Every static check. `loaded` and `libraries` are this subject's, and `class` is its own.
    pub fn check(
        &self,
        builder: Builder,
        (loaded, libraries): (&native::Loaded, &[gpu::Library]),
        class: &PlanClass,
    ) -> Result<Vec<Finding>> {
        let mut findings = tasks::check(self)?;
        findings.extend(python::check(builder, self)?);
        findings.extend(loaded.findings(self, class));
        findings.extend(gpu::check(self, libraries, class));
        findings.extend(leftovers::check(self)?);
        Ok(findings)
    }

    /// The folders in a variable such as `PYTHONPATH`, for any task.
    fn folders_in(&self, variable: &str) -> Vec<String> {
        let tables = self.job.tasks.iter().map(|task| &task.variables).chain([&self.job.variables]);
        let lists = tables.flatten().filter(|(name, _)| name.eq_ignore_ascii_case(variable));
        let folders = lists.flat_map(|(_, list)| list.split([':', ';']));
        folders.map(|folder| folder.trim_end_matches('/').to_owned()).collect()
    }
}
