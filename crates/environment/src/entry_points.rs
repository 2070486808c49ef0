//! The commands that Python packages declare, as scripts on Linux and `.exe` files on Windows.

use std::io::{Cursor, Write};

use anyhow::{Context, Result, ensure};
use boincpack_pack::Os;
use boincpack_pack::write::Input;

use crate::package::{Package, generated, tree_path};
use crate::{Builder, Python, tools};

pub struct EntryPoint {
    name: String,
    script: Vec<u8>,
}

impl EntryPoint {
    /// Reads `name = module:function`.
    pub fn parse(line: &str) -> Result<Self> {
        let malformed = || format!("the entry point `{line}` is not `name = module:function`");
        let (name, target) = line.split_once('=').with_context(malformed)?;
        let target = target.split('[').next().unwrap_or_default();
        let (module, function) = target.split_once(':').with_context(malformed)?;
        let (name, module, function) = (name.trim(), module.trim(), function.trim());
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

/// Adds each package's commands to its files. A file that the package ships itself wins.
pub fn write_all(builder: Builder, python: &Python, packages: &mut [Package]) -> Result<()> {
    let any = packages.iter().any(|package| !package.entry_points.is_empty());
    let stub = match python.os {
        Os::Windows if any => Some(tools::windows_script_stub(builder)?),
        _ => None,
    };
    for package in packages {
        for EntryPoint { name, script } in package.entry_points.drain(..) {
            let path = tree_path(format!("{}/{name}{}", python.scripts(), python.os.exe_suffix()))?;
            let file = match &stub {
                Some(stub) => windows_program(stub, &script)?,
                None => generated(&[python.shebang().as_bytes(), b"\n", &script].concat(), true)?,
            };
            package.files.entry(path).or_insert(file);
        }
    }
    Ok(())
}

/// The stub runs the interpreter that its `#!` line names on the zip archive that follows. The
/// line is relative to the program, so the file needs no relocation.
fn windows_program(stub: &[u8], script: &[u8]) -> Result<Input> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("__main__.py", crate::wheel::stored_member())?;
    zip.write_all(script)?;
    let shebang = b"#!<launcher_dir>\\..\\python.exe\r\n";
    generated(&[stub, shebang, zip.finish()?.get_ref()].concat(), true)
}
