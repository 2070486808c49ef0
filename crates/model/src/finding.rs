//! What a check reports, and how a recipe waives it.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};
use boincpack_support::spelling::suggest;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantNames};

/// What a finding is about. Recipes waive findings by these names, so a name never changes.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FindingKind {
    /// A task names a file that it will not find.
    TaskPath,
    /// A script's first line names a program that hosts lack.
    Interpreter,
    /// A script does not compile.
    Syntax,
    /// A script imports a module that does not ship.
    MissingImport,
    /// A Python package lacks one that it requires.
    UnmetRequirement,
    /// Python would look for code outside the install.
    OutsidePath,
    /// A binary needs a library that its loader will not find.
    MissingLibrary,
    /// A binary needs a newer glibc, libstdc++ or libgcc than its class can ask for.
    Glibc,
    /// A link leads to nothing that any package has.
    DanglingLink,
    /// A file names a folder on the builder.
    BuilderPath,
    /// conda would run a script that hosts do not.
    PostLinkScript,
    /// Only a shell could set a package's variable.
    ActivationScript,
    /// A card that gets work has no code to run.
    GpuCode,
    /// Part of a library cannot be split.
    GpuSplit,
    /// A library needs a newer driver than its class asks for.
    CudaRuntime,
    /// The app's need of GPU memory is unstated or too low.
    GpuMemory,
    /// The estimate of work does not fit the deadline.
    Estimate,
    /// The release is more than BOINC's server can hold.
    BoincLimit,
    /// The trial run failed or was skipped.
    Trial,
    /// A task uses more CPUs than it reserves.
    Cpus,
    /// A task uses more memory than it declares.
    Memory,
    /// A task writes more than it declares.
    SlotDisk,
    /// An output is larger than BOINC will take.
    OutputSize,
    /// A task's progress stands still.
    Progress,
    /// BOINC would misread an XML file.
    Xml,
    /// A private key would ship.
    PrivateKey,
    /// A library asks for an executable stack, which today's glibc refuses.
    ExecutableStack,
    /// The compiler that runs on hosts refuses a card that gets work.
    GpuCompiler,
    /// A host fits several classes, and would download each.
    ClassOverlap,
    /// A card gets no work, though an older one does.
    ClassHole,
    /// No host gets a cell.
    ClassUnused,
    /// A host with a card also downloads the CPU platform.
    SecondDownload,
    /// A job adds or changes a file in its install, which later jobs would read.
    InstallWrite,
    /// A password or token would ship.
    Credentials,
    /// A job that is interrupted fails, or comes to another result.
    Resume,
    /// Compilers ship, and the job does not use them.
    UnusedCompilers,
    /// The server would reject the job's result, or find no two results to agree.
    Validate,
    /// An OpenCL driver for the processor would ship in a GPU app.
    CpuDriver,
}

/// How much a finding weighs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    /// It stops the release.
    Error,
    /// It is reported, and the release goes on.
    Warning,
    /// The recipe lets it pass.
    Waived,
}

/// One thing that is wrong, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    /// How much it weighs.
    pub severity: Severity,
    /// Its kind.
    #[serde(rename = "name")]
    pub kind: FindingKind,
    /// The file that it is about.
    pub file: String,
    /// The line in that file, where that is known.
    pub line: Option<u32>,
    /// What is wrong.
    pub cause: String,
    /// What to do.
    pub fix: String,
}

impl FindingKind {
    /// Its name in recipes and messages.
    pub fn name(self) -> &'static str {
        Self::VARIANTS[self as usize]
    }

    /// A finding of this kind that stops the release.
    pub fn error(
        self,
        file: impl fmt::Display,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Finding {
        let file = file.to_string();
        Finding {
            severity: Severity::Error,
            kind: self,
            file,
            line: None,
            cause: cause.into(),
            fix: fix.into(),
        }
    }

    /// A finding of this kind that is only reported.
    pub fn warning(
        self,
        file: impl fmt::Display,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Finding {
        self.error(file, cause, fix).fatal_if(false)
    }
}

impl Finding {
    /// Makes it an error or a warning.
    pub fn fatal_if(self, is_fatal: bool) -> Self {
        Self { severity: if is_fatal { Severity::Error } else { Severity::Warning }, ..self }
    }

    /// Whether it stops the release.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { severity, kind, file, line, cause, fix } = self;
        let line = line.map_or(String::new(), |line| format!(", line {line}"));
        let cause = cause.replace('\n', "\n    | ");
        write!(f, "{severity} [{}] {file}{line}: {cause}\n    fix: {fix}", kind.name())
    }
}

/// Reasons, by a finding's name or by `name:file`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Waivers(pub BTreeMap<String, String>);

impl Waivers {
    /// Takes a recipe's waivers. Each must name a finding and give a reason.
    pub fn new(reasons: &BTreeMap<String, String>) -> Result<Self> {
        for (key, reason) in reasons {
            let name = key.split(':').next().unwrap_or_default();
            ensure!(
                FindingKind::VARIANTS.contains(&name),
                "[check.waive] names `{name}`, which is no finding. {}",
                suggest(name, FindingKind::VARIANTS.iter().copied())
            );
            ensure!(!reason.trim().is_empty(), "[check.waive] `{key}` has no reason; write one");
        }
        Ok(Self(reasons.clone()))
    }

    /// Whether every finding of this kind is waived, in any file.
    pub fn covers_all(&self, kind: FindingKind) -> bool {
        self.0.contains_key(kind.name())
    }

    /// Marks the waived findings, and puts all in order, errors first.
    pub fn apply(&self, mut findings: Vec<Finding>) -> Vec<Finding> {
        for finding in &mut findings {
            let for_file = format!("{}:{}", finding.kind.name(), finding.file);
            if self.covers_all(finding.kind) || self.0.contains_key(&for_file) {
                finding.severity = Severity::Waived;
            }
        }
        findings.sort();
        findings.dedup();
        findings
    }
}
