//! The list of checks on an assembled platform.

use anyhow::Result;
use boincpack_analysis::{Analysis, Subject};
use boincpack_cache::Builder;
use boincpack_model::{Accelerator, Finding, PlanClass};

use crate::{cpu_drivers, data, gpu, leftovers, native, python, secrets, tasks, toolkit};

/// What is looked at even with `--no-checks`. Secrets stop a release even then. A signing key among the files is an error outright,
/// which no waiver can let pass. `secret` is a part of the key that signs this release.
pub fn required_checks(
    builder: Builder,
    subject: &Subject,
    analysis: &Analysis,
    secret: Option<&[u8]>,
    is_split: bool,
) -> Result<Vec<Finding>> {
    let mut findings = secrets::check(builder.cache, subject, secret)?;
    findings.extend(leftovers::not_carried_over(subject.environment));
    findings.extend(cpu_drivers::check(subject)?);
    if is_split {
        findings.extend(gpu::left_whole(&analysis.gpu_libraries));
    }
    Ok(findings)
}

/// Every other static check. `class` admits all the hosts that get this platform.
pub fn optional_checks(
    builder: Builder,
    subject: &Subject,
    analysis: &Analysis,
    class: &PlanClass,
) -> Result<Vec<Finding>> {
    let mut findings = tasks::check(subject)?;
    findings.extend(data::check(subject)?);
    findings.extend(python::check(builder, subject, analysis.import_path.as_ref())?);
    findings.extend(native::missing_libraries(subject, analysis)?);
    findings.extend(native::broken_programs(subject, analysis));
    findings.extend(native::unstated_needs(subject, analysis, class));
    findings.extend(native::executable_stacks(subject, analysis));
    match &class.accelerator {
        Accelerator::None | Accelerator::OpenCl(_) => {}
        Accelerator::Cuda(needs) => {
            findings.extend(gpu::check(subject, &analysis.gpu_libraries, needs)?);
            findings.extend(toolkit::check(subject, &analysis.gpu_libraries, needs));
        }
    }
    findings.extend(leftovers::check(subject)?);
    Ok(findings)
}
