//! Whether a host's loader will find all that the programs and extension modules need.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use boincpack_analysis::{Analysis, Floor, Floors, MissingLibrary, Subject, is_python_module};
use boincpack_binaries::stack::ExecutableStack;
use boincpack_model::{Finding, FindingKind, Owner, PlanClass, Source};
use boincpack_pack::{HostPath, Root};
use boincpack_packages::nvidia_packages;
use boincpack_recipe::literal_pattern;
use memchr::memmem;

use crate::supplying;

/// What is known of all the libraries that ship under one name.
struct Copies<'a> {
    first: &'a HostPath,
    /// The packages that hold one.
    owners: BTreeSet<&'a Owner>,
    is_any_opened_by_python: bool,
    is_any_in_a_wheel: bool,
}

/// By their names in lower case.
fn shipped_libraries<'a>(subject: &'a Subject, analysis: &Analysis) -> HashMap<String, Copies<'a>> {
    let mut by_name = HashMap::new();
    for path in subject.host.paths() {
        let Some(file) = subject.host.open(path).filter(|file| {
            analysis.binaries.get(file.path).is_some_and(|binary| binary.linking.is_some())
        }) else {
            continue;
        };
        let copies = by_name.entry(path.name().to_lowercase()).or_insert(Copies {
            first: file.path,
            owners: BTreeSet::new(),
            is_any_opened_by_python: false,
            is_any_in_a_wheel: false,
        });
        // Nothing but the app's own scripts would look for a DLL among the app's files.
        if !(analysis.loaded.python_ignores_path && file.path.root == Root::App) {
            copies.owners.insert(file.owner);
            copies.is_any_opened_by_python |= analysis.loaded.opened_by_python.contains(file.path);
            copies.is_any_in_a_wheel |= file.owner.source == Source::Pypi;
        }
    }
    by_name
}

pub fn missing_libraries(subject: &Subject, analysis: &Analysis) -> Result<Vec<Finding>> {
    let os = subject.platform.os;
    let loaded = &analysis.loaded;
    let app_finds_dlls = loaded.python_ignores_path && scripts_find_dlls(subject)?;
    let shipped = shipped_libraries(subject, analysis);
    let copies_elsewhere = |missing: &MissingLibrary| shipped.get(&missing.library.to_lowercase());
    // A package may load a library by its path first, and the loader then knows it by name.
    let is_preloaded = |missing: &MissingLibrary| {
        let owner = subject.host.open(&missing.start).map(|module| module.owner);
        // From version 14 on, CuPy has NVIDIA's `cuda-pathfinder` find them in any wheel.
        let searches_wheels = owner.is_some_and(|owner| {
            let major = owner.version.split('.').next().and_then(|major| major.parse().ok());
            owner.name.starts_with("cupy") && major >= Some(14)
        });
        let is_found = |copies: &Copies| {
            app_finds_dlls
                || owner.is_some_and(|owner| copies.owners.contains(owner))
                || copies.is_any_opened_by_python
                || searches_wheels && copies.is_any_in_a_wheel
        };
        is_python_module(&missing.start, os) && copies_elsewhere(missing).is_some_and(is_found)
    };
    let describe = |missing: &MissingLibrary| {
        let fix = match copies_elsewhere(missing).map(|copies| copies.first) {
            Some(copy) if loaded.python_ignores_path && is_python_module(&missing.start, os) => {
                format!(
                    "it is in {}, and this Python does not search PATH; have the app's script pass that folder to os.add_dll_directory",
                    copy.folder()
                )
            }
            Some(copy) => format!(
                "it is in {}; add that folder to {} under [env.variables]",
                copy.folder(),
                os.library_path_variable()
            ),
            None => way_to_supply(subject, missing),
        };
        let cause = format!("it needs {}, which a host's loader will not find", missing.library);
        FindingKind::MissingLibrary.error(&missing.needed_by, cause, fix)
    };
    Ok(loaded.missing.iter().filter(|missing| !is_preloaded(missing)).map(describe).collect())
}

/// Whether the app adds folders of DLLs, or loads some by their paths. Which ones shows only as it runs.
fn scripts_find_dlls(subject: &Subject) -> Result<bool> {
    const CALLS: [&str; 3] = ["add_dll_directory(", "DLL(", "LoadLibrary("];
    let of_app = subject.environment.trees[&Root::App].files();
    for (_, _, script) in of_app.filter(|(path, ..)| path.as_str().ends_with(".py")) {
        let source = script.content.to_vec()?;
        if CALLS.iter().any(|call| memmem::find(&source, call.as_bytes()).is_some()) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn way_to_supply(subject: &Subject, missing: &MissingLibrary) -> String {
    let user = subject.host.open(&missing.needed_by).zip(subject.platform.cuda());
    let known = user.and_then(|(file, cuda)| {
        nvidia_packages::edit_that_adds(&missing.library, file.owner, cuda.0)
    });
    let is_known = known.is_some();
    let supply =
        known.unwrap_or("add the package that has it, or keep it from an exclusion".to_owned());
    match missing.start.root {
        Root::Env => {
            let pattern = literal_pattern(&missing.start.inside);
            format!("{supply}; or, if the app never loads it, add {pattern:?} to [env] exclude")
        }
        _ if subject.platform.os.has_glibc() && !is_known && !missing.is_excluded => {
            supplying::library(&missing.library)
        }
        _ => supply,
    }
}

/// Reports each program that no task names, and that cannot load. A script may start it.
pub fn broken_programs(subject: &Subject, analysis: &Analysis) -> Vec<Finding> {
    let describe = |missing: &MissingLibrary| {
        let MissingLibrary { library, start, .. } = missing;
        let (why, fix) = match missing.is_excluded {
            true => (
                "is excluded",
                format!(
                    "keep that library from the exclusion. Exclude {:?} too only if no script starts it on any host",
                    literal_pattern(&start.inside)
                ),
            ),
            false => ("a host's loader will not find", way_to_supply(subject, missing)),
        };
        FindingKind::MissingLibrary.error(start, format!("it needs {library}, which {why}"), fix)
    };
    analysis.broken_programs.iter().map(describe).collect()
}

/// Reports what a file needs of a host's system and its class does not ask for.
pub fn unstated_needs(subject: &Subject, analysis: &Analysis, class: &PlanClass) -> Vec<Finding> {
    let Floors { glibc, out_of_reach, .. } = &analysis.floors;
    let assumed = subject.platform.virtual_version("__glibc");
    // A class that Windows shares can ask for none.
    let unstated = glibc.iter().filter(|floor| {
        class.min_libc_version.is_none() && assumed.is_some_and(|assumed| floor.least > assumed)
    });
    let unstated = unstated.map(|Floor { least, file, .. }| {
        let name = &class.name;
        FindingKind::Glibc.error(
            file,
            format!("it needs glibc {least}, which the shared class {name} cannot ask for"),
            "give Linux a class of its own under [plan_classes]",
        )
    });
    let too_new = out_of_reach.iter().map(|Floor { file, need, .. }| {
        FindingKind::Glibc.error(
            file,
            format!("it needs {need}, which no class can ask for"),
            "add \"libstdcxx\" to [env] conda, and set LD_LIBRARY_PATH = \"$ENV/lib\" under [env.variables]",
        )
    });
    unstated.chain(too_new).collect()
}

/// Reports each library that will still ask for an executable stack when it ships.
pub fn executable_stacks(subject: &Subject, analysis: &Analysis) -> Vec<Finding> {
    let findings = analysis.binaries.iter().filter_map(|(path, binary)| {
        let (why, fix) = match binary.executable_stack? {
            ExecutableStack::Needed => (
                "it runs code on its stack",
                "build it with GCC 14's -ftrampoline-impl=heap, or pass no nested function as an argument",
            ),
            ExecutableStack::Unstated => (
                "it has no GNU_STACK header, and so asks for an executable stack",
                "link it with -z noexecstack",
            ),
            ExecutableStack::Needless { .. } if subject.recipe.pack.keep_executable_stack => (
                "it asks for an executable stack",
                "drop [pack] keep_executable_stack, or link it with -z noexecstack",
            ),
            ExecutableStack::Needless { .. } => return None,
        };
        let cause = format!("{why}; glibc 2.41 and later will not open such a library at run time");
        // A library that a program is linked with still loads as that program starts.
        let is_opened = analysis.loaded.opened_by_python.contains(path);
        Some(FindingKind::ExecutableStack.error(path, cause, fix).fatal_if(is_opened))
    });
    findings.collect()
}
