//! What a check reports, and how a recipe waives it.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};
use boincpack_environment::suggest;
use serde::{Deserialize, Serialize};

macro_rules! kinds {
    ($($kind:ident $name:literal,)*) => {
        /// Recipes waive findings by these names, so a name never changes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Kind {
            $(#[serde(rename = $name)] $kind,)*
        }

        impl Kind {
            pub const NAMES: &[&str] = &[$($name),*];

            pub fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }
    };
}

kinds! {
    TaskPath "task-path",
    Interpreter "interpreter",
    Syntax "syntax",
    MissingImport "missing-import",
    UnmetRequirement "unmet-requirement",
    OutsidePath "outside-path",
    MissingLibrary "missing-library",
    Glibc "glibc",
    DanglingLink "dangling-link",
    BuilderPath "builder-path",
    PostLinkScript "post-link-script",
    ActivationScript "activation-script",
    GpuCode "gpu-code",
    GpuSplit "gpu-split",
    CudaRuntime "cuda-runtime",
    GpuMemory "gpu-memory",
    Estimate "estimate",
    BoincLimit "boinc-limit",
    Trial "trial",
    Cpus "cpus",
    Memory "memory",
    SlotDisk "slot-disk",
    OutputSize "output-size",
    Progress "progress",
    Xml "xml",
    PrivateKey "private-key",
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Waived,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    pub name: Kind,
    pub file: String,
    pub line: Option<u32>,
    pub cause: String,
    pub fix: String,
}

impl Kind {
    pub fn error(self, file: &str, cause: impl Into<String>, fix: impl Into<String>) -> Finding {
        let (file, cause, fix) = (file.to_owned(), cause.into(), fix.into());
        Finding { severity: Severity::Error, name: self, file, line: None, cause, fix }
    }

    pub fn warning(self, file: &str, cause: impl Into<String>, fix: impl Into<String>) -> Finding {
        self.error(file, cause, fix).fatal_if(false)
    }
}

impl Finding {
    pub fn fatal_if(self, is_fatal: bool) -> Self {
        Self { severity: if is_fatal { Severity::Error } else { Severity::Warning }, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["error", "warning", "waived"][*self as usize])
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { severity, name, file, line, cause, fix } = self;
        let line = line.map_or(String::new(), |line| format!(", line {line}"));
        let cause = cause.replace('\n', "\n    | ");
        write!(f, "{severity} [{}] {file}{line}: {cause}\n    fix: {fix}", name.name())
    }
}

/// Reasons, by a finding's name or by `name:file`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Waivers(pub BTreeMap<String, String>);

impl Waivers {
    pub fn new(reasons: &BTreeMap<String, String>) -> Result<Self> {
        for (key, reason) in reasons {
            let name = key.split(':').next().unwrap_or_default();
            ensure!(
                Kind::NAMES.contains(&name),
                "[check.waive] names `{name}`, which is no finding. {}",
                suggest(name, Kind::NAMES.iter().copied())
            );
            ensure!(!reason.trim().is_empty(), "[check.waive] `{key}` has no reason; write one");
        }
        Ok(Self(reasons.clone()))
    }

    pub fn covers_all(&self, kind: Kind) -> bool {
        self.0.contains_key(kind.name())
    }

    /// Marks the waived findings, and puts all in order, errors first.
    pub fn apply(&self, mut findings: Vec<Finding>) -> Vec<Finding> {
        for finding in &mut findings {
            let for_file = format!("{}:{}", finding.name.name(), finding.file);
            if self.covers_all(finding.name) || self.0.contains_key(&for_file) {
                finding.severity = Severity::Waived;
            }
        }
        findings.sort();
        findings.dedup();
        findings
    }
}
