//! Whether each installed distribution has what its own metadata asks for.

use std::collections::HashMap;

use anyhow::Result;
use boincpack_analysis::Subject;
use boincpack_model::{Finding, FindingKind, Source, normalise_name};
use boincpack_pack::Root;
use boincpack_packages::{Python, host_markers, metadata_field};
use boincpack_support::text::check_expression_size;
use boincpack_tree::HostFile;
use pep508_rs::pep440_rs::Version;
use pep508_rs::{MarkerEnvironment, Requirement, VersionOrUrl};

pub fn check(subject: &Subject, python: &Python) -> Result<Vec<Finding>> {
    let site_packages = Root::Env.join(&python.site_packages());
    let is_metadata = |file: &HostFile| {
        let is_in_folder = ["METADATA", "PKG-INFO"].contains(&file.path.name());
        let record = if is_in_folder { &file.path.folder() } else { file.path };
        (record.inside.ends_with(".dist-info") || record.inside.ends_with(".egg-info"))
            && record.folder() == site_packages
    };
    let installed = subject.host.files().filter(is_metadata).map(|file| Ok((file, file.text()?)));
    let installed: Vec<(HostFile, String)> = installed.collect::<Result<_>>()?;
    let mut versions: HashMap<String, &str> = HashMap::new();
    // Some conda packages leave no metadata for Python.
    for file in subject.host.files().filter(|file| file.path.is_within(&site_packages)) {
        versions.entry(normalise_name(&file.owner.name)).or_insert(&file.owner.version);
    }
    for (_, text) in &installed {
        versions.extend(
            metadata_field(text, "Name").map(normalise_name).zip(metadata_field(text, "Version")),
        );
    }
    let markers = markers(subject, python)?;
    let mut findings = Vec::new();
    for (file, text) in &installed {
        let lines = metadata_field(text, "Requires-Dist");
        let requirements = lines
            .filter(|line| check_expression_size(line).is_ok())
            .filter_map(|line| line.parse().ok());
        for requirement in requirements.filter(|r: &Requirement| r.evaluate_markers(&markers, &[]))
        {
            let found = versions.get(requirement.name.as_ref());
            let version = found.map(|version| version.parse::<Version>());
            let (wanted, is_met) = match (&requirement.version_or_url, version) {
                (Some(VersionOrUrl::VersionSpecifier(range)), version) => (
                    range.to_string(),
                    version.is_some_and(|version| {
                        version.ok().is_none_or(|version| range.contains(&version))
                    }),
                ),
                _ => (String::new(), found.is_some()),
            };
            if !is_met {
                let name = &requirement.name;
                let has = found.copied().unwrap_or("none");
                let cause =
                    format!("{} needs {name}{wanted}, and the environment has {has}", file.owner);
                let finding = FindingKind::UnmetRequirement.error(
                    file.path,
                    cause,
                    format!("add `{name}{wanted}` to [env]"),
                );
                // conda's own lists overrule this metadata, and often with reason.
                findings.push(finding.fatal_if(file.owner.source != Source::Conda));
            }
        }
    }
    Ok(findings)
}

fn markers(subject: &Subject, python: &Python) -> Result<MarkerEnvironment> {
    let short = format!("3.{}", python.minor);
    let mut owners = subject.host.files().map(|file| file.owner);
    let exact =
        owners.find(|owner| owner.name == "python" && owner.version.parse::<Version>().is_ok());
    let full = exact.map_or(&short, |owner| &owner.version);
    host_markers(python.os, full)
}
