//! The commands that Python packages declare.

use anyhow::{Context, Result, ensure};

/// A command that calls a Python function.
pub struct EntryPoint {
    /// The command's name.
    pub name: String,
    /// The Python code that it runs.
    pub script: Vec<u8>,
}

impl EntryPoint {
    /// Reads `name = module:function`.
    pub fn parse(line: &str) -> Result<Self> {
        let malformed = || format!("the entry point `{line}` is not `name = module:function`");
        let (name, target) = line.split_once('=').with_context(malformed)?;
        let target = target.split('[').next().unwrap_or_default();
        let (module, function) = target.split_once(':').with_context(malformed)?;
        let name = name.trim();
        let module = module.trim();
        let function = function.trim();
        let is_dotted_name = |text: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "._".contains(c))
        };
        ensure!(is_dotted_name(module) && is_dotted_name(function), malformed());
        let imported = function.split('.').next().unwrap_or_default();
        let script = format!(
            "import sys\n\nfrom {module} import {imported}\n\n\
             if __name__ == \"__main__\":\n    sys.exit({function}())\n"
        );
        Ok(Self::of_script(name, script.as_bytes()))
    }

    /// A script that a wheel ships, less its first line.
    pub fn of_script(name: &str, script: &[u8]) -> Self {
        Self { name: name.to_owned(), script: script.to_vec() }
    }
}
