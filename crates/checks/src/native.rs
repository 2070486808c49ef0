//! Following each program's and extension module's libraries, as the target's loader would.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use anyhow::Result;
use boincpack_binaries::linking::{self, Linking};
use boincpack_boinc::server::PlanClass;
use boincpack_environment::matcher;
use boincpack_environment::platform::MajorMinor;
use boincpack_pack::Os;
use rayon::prelude::*;

use crate::shipped::{File, folder_of, name_of};
use crate::{Finding, Kind, Subject};

/// Back ends that their packages try, and do without if they do not load.
const OPTIONAL: [&str; 3] =
    ["**/{_tkinter,_crypt,nis}.*", "**/numba/np/ufunc/{tbbpool,omppool}.*", "**/{test,tests}"];

/// What loads when the tasks run.
#[derive(Default)]
pub struct Loaded {
    /// Every x86-64 program and library, loaded or not.
    pub(crate) binaries: BTreeMap<String, Linking>,
    pub(crate) reached: BTreeSet<String>,
    missing: Vec<Missing>,
}

struct Missing {
    library: String,
    needed_by: String,
    root: String,
}

/// A file being loaded, with the folders that those before it pass on.
struct Step<'a> {
    file: File<'a>,
    /// The folder that it was found in, which a link may not lead to.
    origin: String,
    inherited: Vec<String>,
}

impl Loaded {
    pub fn of(subject: &Subject) -> Result<Self> {
        let os = subject.platform.os;
        let files: Vec<File> = subject.shipped.files().collect();
        let binaries = files.par_iter().map(|file| {
            let linking = linking::read(file.input.content.open()?);
            Ok(linking.map(|linking| (file.path.to_owned(), linking)))
        });
        let binaries = binaries.filter_map(Result::transpose).collect::<Result<_>>()?;
        let mut loaded = Self { binaries, ..Self::default() };

        let python = if os == Os::Linux { "$ENV/bin/python" } else { "$ENV/python.exe" };
        let python = subject.shipped.open(python);
        let programs =
            subject.job.tasks.iter().filter_map(|task| subject.shipped.open(&task.run[0]));
        for program in programs.chain(python) {
            loaded.follow(subject, program, None);
        }
        let optional = matcher(OPTIONAL, os)?;
        let modules = files.into_iter().filter(|file| python.is_some() && is_module(file.path, os));
        for module in modules.filter(|module| !optional.is_match(module.path)) {
            loaded.follow(subject, module, python);
        }
        let system = matcher(&subject.platform.system_libraries, os)?;
        loaded.missing.retain(|missing| !system.is_match(&missing.library));
        Ok(loaded)
    }

    /// Loads `root` breadth first, into a process of `host` if it is a module.
    fn follow(&mut self, subject: &Subject, root: File, host: Option<File>) {
        let mut names = HashSet::new();
        let mut inherited = Vec::new();
        for start in host.into_iter().chain([root]) {
            let origin = folder_of(start.path).to_owned();
            let mut queue = VecDeque::from([Step { file: start, origin, inherited }]);
            inherited = Vec::new();
            while let Some(step) = queue.pop_front() {
                let Some(linking) = self.binaries.get(step.file.path) else {
                    continue;
                };
                let (folders, passed_on) = search_path(subject, &step, linking);
                if step.file.path == start.path {
                    inherited.clone_from(&passed_on);
                }
                self.reached.insert(step.file.path.to_owned());
                names.extend(linking.soname.clone());
                let needed = linking.needed.iter().chain(&linking.interpreter);
                for library in needed.filter(|library| names.insert(library.to_string())) {
                    let places = match library.contains('/') {
                        true => vec![expand(library, &step)],
                        false => {
                            folders.iter().map(|folder| format!("{folder}/{library}")).collect()
                        }
                    };
                    let found = places.iter().find_map(|at| Some((at, subject.shipped.open(at)?)));
                    match found {
                        Some((place, file)) => queue.push_back(Step {
                            file,
                            origin: folder_of(place).to_owned(),
                            inherited: passed_on.clone(),
                        }),
                        None if start.path == root.path => self.missing.push(Missing {
                            library: library.clone(),
                            needed_by: step.file.path.to_owned(),
                            root: root.path.to_owned(),
                        }),
                        None => {}
                    }
                }
            }
        }
    }

    /// The newest glibc that anything loaded needs, as plan classes write it, and what needs it.
    pub fn glibc(&self) -> Option<(u32, &str)> {
        let needs = self.reached.iter().filter_map(|path| {
            let (major, minor) = self.binaries[path].glibc?;
            Some((MajorMinor(major, minor).in_hundreds(), path.as_str()))
        });
        needs.max()
    }

    pub(crate) fn findings(&self, subject: &Subject, class: &PlanClass) -> Vec<Finding> {
        let mut by_name: HashMap<String, Vec<File>> = HashMap::new();
        for path in subject.shipped.paths() {
            let file = subject.shipped.open(path).filter(|to| self.binaries.contains_key(to.path));
            by_name.entry(name_of(path).to_lowercase()).or_default().extend(file);
        }
        let elsewhere = |missing: &Missing| by_name.get(&missing.library.to_lowercase());
        // A package may load a library by its path first, and the loader then knows it by name.
        let is_preloaded = |missing: &Missing| {
            let owner = subject.shipped.open(&missing.root).map(|root| root.owner);
            let mut copies = elsewhere(missing).into_iter().flatten();
            is_module(&missing.root, subject.platform.os)
                && copies.any(|copy| Some(copy.owner) == owner || self.reached.contains(copy.path))
        };
        let mut lacking: Vec<_> = self.missing.iter().filter(|m| !is_preloaded(m)).collect();
        lacking.sort_by_key(|missing| (&missing.needed_by, &missing.library));
        lacking.dedup_by_key(|missing| (&missing.needed_by, &missing.library));
        let describe = |missing: &Missing| {
            let fix = match elsewhere(missing).and_then(|copies| copies.first()) {
                Some(copy) => format!(
                    "it is in {}; add that folder to {} under [env.variables]",
                    folder_of(copy.path),
                    if subject.platform.os == Os::Linux { "LD_LIBRARY_PATH" } else { "PATH" }
                ),
                None => "add the package that has it, keep it from an exclusion, or exclude this \
                         file if the app never loads it"
                    .to_owned(),
            };
            let cause =
                format!("it needs {}, which a host's loader will not find", missing.library);
            Kind::MissingLibrary.error(&missing.needed_by, cause, fix)
        };
        lacking.into_iter().map(describe).chain(self.unstated_glibc(subject, class)).collect()
    }

    /// A class that Windows shares cannot ask for any glibc.
    fn unstated_glibc(&self, subject: &Subject, class: &PlanClass) -> Option<Finding> {
        let (needed, file) = self.glibc().filter(|_| class.min_libc_version.is_none())?;
        let assumed = subject.platform.virtual_version("__glibc")?;
        (needed > assumed.in_hundreds()).then(|| {
            let (major, minor, class) = (needed / 100, needed % 100, &class.name);
            Kind::Glibc.error(
                file,
                format!(
                    "it needs glibc {major}.{minor}, which the shared class {class} cannot ask for"
                ),
                "give Linux a class of its own under [plan_classes]",
            )
        })
    }
}

/// An extension module, or a library that a Python package keeps for `ctypes`.
fn is_module(path: &str, os: Os) -> bool {
    let is_python = ["/site-packages/", "/lib-dynload/", "$ENV/DLLs/", "$APP/"];
    let endings: &[&str] = if os == Os::Linux { &[".so"] } else { &[".pyd", ".dll"] };
    // A wheel's bundled libraries load only through its modules, and by their search path.
    is_python.iter().any(|part| path.contains(part))
        && endings.iter().any(|end| path.ends_with(end))
        && !folder_of(path).ends_with(".libs")
}

fn expand(folder: &str, step: &Step) -> String {
    let folder = step.file.relocated(folder);
    folder.replace("${ORIGIN}", &step.origin).replace("$ORIGIN", &step.origin)
}

/// Where a file's libraries are sought, and the folders that they inherit.
fn search_path(subject: &Subject, step: &Step, linking: &Linking) -> (Vec<String>, Vec<String>) {
    let expanded = |folders: &[String]| Vec::from_iter(folders.iter().map(|f| expand(f, step)));
    let own = match subject.platform.os {
        Os::Windows => vec![step.origin.clone()],
        Os::Linux if linking.runpath.is_empty() => expanded(&linking.rpath),
        Os::Linux => Vec::new(),
    };
    let passed_on = [own, step.inherited.clone()].concat();
    let folders = match subject.platform.os {
        Os::Windows => {
            [passed_on.clone(), subject.job.path.clone(), subject.folders_in("PATH")].concat()
        }
        Os::Linux if linking.runpath.is_empty() => {
            [passed_on.clone(), subject.folders_in("LD_LIBRARY_PATH")].concat()
        }
        Os::Linux => [subject.folders_in("LD_LIBRARY_PATH"), expanded(&linking.runpath)].concat(),
    };
    (folders, passed_on)
}
