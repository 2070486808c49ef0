//! Having a build compile for the platform's hosts, and not for the builder.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use boincpack_support::files::{is_executable, write_program};
use boincpack_support::process::{prepended, text_variable, variable};
use boincpack_target::ProcessorLevel;

/// The builder's choice of compilers counts. Its tuning, such as -march=native, must not reach volunteers.
pub const COMPILER_VARIABLES: [&str; 3] = ["CC", "CXX", "FC"];
const USUAL_COMPILERS: [&str; 7] = ["cc", "c++", "gcc", "g++", "clang", "clang++", "gfortran"];
const FLAG_VARIABLES: [&str; 3] = ["CFLAGS", "CXXFLAGS", "FFLAGS"];
/// What stands before each compiler.
pub const FILTER: &str = include_str!("filter_compiler.py");

/// Gives `build` compilers that go through the filter, which `python` runs. They lie in `scratch`.
/// `hidden` are the folders whose names must get into no module.
pub fn set_up(
    build: &mut Command,
    python: &Path,
    level: ProcessorLevel,
    scratch: &Path,
    hidden: [&Path; 2],
) -> Result<()> {
    let folder = scratch.join("compilers");
    let filter = folder.join("filter.py");
    fs_err::create_dir_all(&folder)?;
    fs_err::write(&filter, FILTER)?;
    let [python, filter] = [python, &filter].map(|path| path.display().to_string());
    let write_stand_in = |path: &Path, compiler: &[String]| -> Result<String> {
        let words = [&python, "-I", &filter, &level.to_string()].map(str::to_owned);
        let line = shlex::try_join(words.iter().chain(compiler).map(String::as_str))?;
        fs_err::create_dir_all(path.parent().unwrap_or(&folder))?;
        write_program(path, |file| writeln!(file, "#!/bin/sh\nexec {line} \"$@\""))?;
        Ok(shlex::try_quote(&path.to_string_lossy())?.into_owned())
    };
    let searched = variable("PATH").unwrap_or_default();
    for name in USUAL_COMPILERS {
        let mut places = std::env::split_paths(&searched).map(|folder| folder.join(name));
        if places.any(|place| place.metadata().is_ok_and(|file| is_executable(&file))) {
            write_stand_in(&folder.join(name), &[name.to_owned()])?;
        }
    }
    build.env("PATH", prepended("PATH", [folder.clone()])?);
    let linkers = [Some(("LDSHARED", "cc")), Some(("LDCXXSHARED", "c++")), None];
    for (name, linker) in COMPILER_VARIABLES.into_iter().zip(linkers) {
        let mut chosen = None;
        if let Some(line) = text_variable(name) {
            let words = shlex::split(&line)
                .with_context(|| format!("{name} has an open quote; close it"))?;
            // Builds tell compilers apart by their names.
            let program = words.iter().rfind(|word| !word.starts_with('-')).map(Path::new);
            let own_name = program.and_then(Path::file_name).unwrap_or(name.as_ref());
            chosen = Some(write_stand_in(&folder.join(name).join(own_name), &words)?);
        }
        build.envs(chosen.iter().map(|compiler| (name, compiler)));
        build.envs(linker.map(|(name, usual)| {
            (name, format!("{} -shared -pthread", chosen.as_deref().unwrap_or(usual)))
        }));
    }
    let maps = hidden.map(|path| format!("-ffile-prefix-map={}=.", path.display()));
    let flags = format!("-O2 -g0 -DNDEBUG {}", shlex::try_join(maps.iter().map(String::as_str))?);
    build.envs(FLAG_VARIABLES.map(|name| (name, &flags)));
    Ok(())
}
