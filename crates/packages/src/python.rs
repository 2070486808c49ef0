//! The Python that a tree holds, and the distributions installed for it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use boincpack_model::normalise_name;
use boincpack_pack::TreePath;
use boincpack_recipe::WheelPython;
use boincpack_target::Os;
use boincpack_tree::{Files, tree_path};
use pep508_rs::{MarkerEnvironment, MarkerEnvironmentBuilder};
use serde::Serialize;

use crate::package::{Package, read_member};

/// The Python in an environment.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Python {
    /// The system that it is for.
    pub os: Os,
    /// The 9 of 3.9.
    pub minor: u32,
    /// The standard library's folder.
    pub stdlib: String,
    /// Whether it is built without the global lock.
    // A lock holds a fingerprint of the fields above, so later ones stay out of that.
    #[serde(skip)]
    pub is_free_threaded: bool,
    #[serde(skip)]
    site_packages: String,
}

impl Python {
    pub(crate) fn find(os: Os, packages: &[Package]) -> Option<Self> {
        let stated = packages.iter().find_map(|package| package.site_packages.clone());
        Self::among(os, packages.iter().flat_map(|package| package.files.keys()), stated)
    }

    /// `stated` is the folder of its packages, if its own record names one.
    pub(crate) fn among<'a>(
        os: Os,
        mut paths: impl Iterator<Item = &'a TreePath>,
        stated: Option<String>,
    ) -> Option<Self> {
        paths.find_map(|path| {
            let path = path.as_str();
            let (version, stdlib) = match os {
                Os::Windows => (path.strip_prefix("python3")?.strip_suffix(".dll")?, "Lib"),
                Os::Linux => {
                    let stdlib = path.strip_suffix("/os.py")?;
                    (stdlib.strip_prefix("lib/python3.")?, stdlib)
                }
            };
            Some(Self {
                os,
                minor: version.trim_end_matches('t').parse().ok()?,
                stdlib: stdlib.to_owned(),
                is_free_threaded: version.ends_with('t'),
                site_packages: stated.clone().unwrap_or(format!("{stdlib}/site-packages")),
            })
        })
    }

    /// The folder of its packages.
    pub fn site_packages(&self) -> String {
        self.site_packages.clone()
    }

    /// What a wheel's tags are held against.
    pub fn for_wheels(&self) -> WheelPython {
        WheelPython { minor: self.minor, is_free_threaded: self.is_free_threaded }
    }

    /// The folder of their commands.
    pub fn scripts(&self) -> &'static str {
        match self.os {
            Os::Linux => "bin",
            Os::Windows => "Scripts",
        }
    }

    /// The first line of a script that this Python runs. On Windows only a launcher reads it.
    pub fn shebang(&self) -> String {
        format!("#!{}/bin/python3.{}", crate::package::PLACEHOLDER, self.minor)
    }

    /// What `packages` provide, by normalised name, read from their own metadata: conda's names
    /// differ from Python's too often to be used.
    pub fn distributions(&self, packages: &[Package]) -> Result<BTreeMap<String, Distribution>> {
        let site_packages = self.site_packages() + "/";
        let mut found = BTreeMap::new();
        for package in packages {
            for path in package.files.keys() {
                let is_metadata = strip_prefix_ignoring_case(path.as_str(), &site_packages)
                    .is_some_and(|rest| match rest.split_once('/') {
                        Some((folder, "METADATA")) => folder.ends_with(".dist-info"),
                        Some((folder, "PKG-INFO")) => folder.ends_with(".egg-info"),
                        Some(_) => false,
                        None => rest.ends_with(".egg-info"),
                    });
                if is_metadata && let Some(text) = read_member(&package.files, path.as_str())? {
                    found.extend(Distribution::parse(&text));
                }
            }
        }
        Ok(found)
    }
}

/// The `python_site_packages_path` of conda's record of Python, as a path in a tree.
pub(crate) fn checked_site_packages(stated: Option<&str>) -> Result<Option<String>> {
    let path =
        stated.map(|path| tree_path(path.replace('\\', "/").trim_end_matches('/'))).transpose();
    let path =
        path.context("Python's python_site_packages_path is no folder within its environment")?;
    Ok(path.map(|path| path.to_string()))
}

/// Packages for Windows spell their folders in any case.
pub fn strip_prefix_ignoring_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// A Python package that an environment has.
#[derive(Serialize)]
pub struct Distribution {
    /// Its version.
    pub version: String,
    /// The metadata lines that declare extras and their requirements.
    pub extras: Vec<String>,
}

impl Distribution {
    fn parse(metadata: &str) -> Option<(String, Self)> {
        let field = |name| metadata_field(metadata, name).next();
        let extras = headers(metadata).filter(|line| {
            let marker = line.strip_prefix("Requires-Dist:").and_then(|r| r.split_once(';'));
            line.starts_with("Provides-Extra:") || marker.is_some_and(|(_, m)| m.contains("extra"))
        });
        let distribution = Self {
            version: field("Version")?.to_owned(),
            extras: extras.map(str::to_owned).collect(),
        };
        Some((normalise_name(field("Name")?), distribution))
    }
}

fn headers(metadata: &str) -> impl Iterator<Item = &str> {
    metadata.lines().take_while(|line| !line.is_empty())
}

/// Each value of one field in a distribution's `METADATA` or `PKG-INFO`.
pub fn metadata_field<'a>(metadata: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    headers(metadata)
        .filter_map(move |line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

/// The licence that a distribution's metadata names. `License` often holds a whole text instead.
pub fn licence(metadata: &str) -> Option<String> {
    let starts = ["License-Expression:", "Classifier: License :: OSI Approved ::", "License:"];
    let named =
        starts.iter().find_map(|start| headers(metadata).find_map(|line| line.strip_prefix(start)));
    named.map(str::trim).filter(|name| !["", "UNKNOWN"].contains(name)).map(str::to_owned)
}

/// Bytecode that came with a package is checked against file times that no install keeps.
pub(crate) fn is_foreign_bytecode(path: &TreePath) -> bool {
    path.as_str().split('/').any(|part| part == "__pycache__")
}

/// Leaves out all such bytecode.
pub fn leave_out_foreign_bytecode(files: &mut Files) {
    let foreign = files.iter_mut().filter(|(path, _)| is_foreign_bytecode(path));
    foreign.for_each(|(_, item)| item.leave_out("__pycache__"));
}

/// What a Python of this version says of a host.
pub fn host_markers(os: Os, python_version: &str) -> Result<MarkerEnvironment> {
    let [os_name, platform_machine, platform_system, sys_platform] = match os {
        Os::Linux => ["posix", "x86_64", "Linux", "linux"],
        Os::Windows => ["nt", "AMD64", "Windows", "win32"],
    };
    let markers = MarkerEnvironmentBuilder {
        implementation_name: "cpython",
        implementation_version: python_version,
        os_name,
        platform_machine,
        platform_python_implementation: "CPython",
        platform_release: "",
        platform_system,
        platform_version: "",
        python_full_version: python_version,
        python_version: &Vec::from_iter(python_version.split('.').take(2)).join("."),
        sys_platform,
    };
    Ok(markers.try_into()?)
}
