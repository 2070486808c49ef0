//! OpenCL drivers that compute on the processor. With one in its environment, a GPU task could use that.

use std::collections::BTreeMap;

use anyhow::Result;
use boincpack_analysis::Subject;
use boincpack_model::{Finding, FindingKind};
use boincpack_recipe::matcher;

/// pocl's, Intel's and Oclgrind's.
const LIBRARIES: [&str; 2] =
    ["{,lib}{pocl,intelocl,oclgrind-rt}*.dll", "lib{pocl,intelocl,oclgrind-rt}*.so*"];

/// One finding for each package that holds one.
pub fn check(subject: &Subject) -> Result<Vec<Finding>> {
    if !subject.platform.uses_gpu() {
        return Ok(Vec::new());
    }
    let is_driver = matcher(LIBRARIES, subject.platform.os)?;
    let files = subject.host.files().filter(|file| is_driver.is_match(file.path.name()));
    let by_package = BTreeMap::from_iter(files.map(|file| (file.owner.to_string(), file.path)));
    let findings = by_package.into_iter().map(|(package, path)| {
        FindingKind::CpuDriver.error(
            path,
            format!("{package} is an OpenCL driver for the processor, so a GPU task could compute there"),
            "take it out of [env], or list it under [env.when.cpu]; the trial brings a stand-in of its own",
        )
    });
    Ok(findings.collect())
}
