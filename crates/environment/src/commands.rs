//! Turning entry points into commands: scripts on Linux, and `.exe` files on Windows.

use std::io::{Cursor, Write};

use anyhow::Result;
use boincpack_cache::Builder;
use boincpack_packages::{EntryPoint, Package, Python, generated};
use boincpack_target::Os;
use boincpack_tree::{Item, tree_path};
use boincpack_wheels::stored_member;

/// Adds each package's commands to its files. A file that the package ships itself wins.
pub fn write_all(builder: Builder, python: &Python, packages: &mut [Package]) -> Result<()> {
    let any = packages.iter().any(|package| !package.entry_points.is_empty());
    let stub = match python.os {
        Os::Windows if any => Some(boincpack_tools::windows_script_stub(builder)?),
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
fn windows_program(stub: &[u8], script: &[u8]) -> Result<Item> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("__main__.py", stored_member())?;
    zip.write_all(script)?;
    let shebang = b"#!<launcher_dir>\\..\\python.exe\r\n";
    generated(&[stub, shebang, zip.finish()?.get_ref()].concat(), true)
}
