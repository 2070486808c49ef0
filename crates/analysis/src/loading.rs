//! Following each program's and extension module's libraries, as the target's loader would.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use anyhow::Result;
use boincpack_binaries::Binary;
use boincpack_binaries::linking::Linking;
use boincpack_pack::{HostPath, Root};
use boincpack_recipe::{Platform, matcher};
use boincpack_target::Os;
use boincpack_tree::HostFile;

use crate::{Subject, python_dlls};

/// Back ends that their packages try, and do without if they do not load.
const OPTIONAL: [&str; 4] = [
    "**/{_tkinter,_crypt,nis}.*",
    "**/{tclsh,wish}*",
    "**/numba/np/ufunc/{tbbpool,omppool}.*",
    "**/{test,tests}",
];

/// The DLLs that every edition of Windows 10 has.
const WINDOWS_DLLS: &str = include_str!("windows_dlls.txt");

/// What loads when the tasks run, or when some other programs do.
#[derive(Default)]
pub struct Loaded {
    /// Every binary that is loaded.
    pub reached: BTreeSet<HostPath>,
    /// Those that Python opens as it runs: its modules, and what they need.
    pub opened_by_python: BTreeSet<HostPath>,
    /// Whether Python, on Windows, looks for those without `PATH`.
    pub python_ignores_path: bool,
    /// The libraries that neither the trees nor the host's system supply.
    pub missing: Vec<MissingLibrary>,
    /// Each library that does not ship, with a binary that needs it.
    pub(crate) from_host: BTreeSet<(HostPath, String)>,
}

/// A library that the loader looks for in vain.
pub struct MissingLibrary {
    /// The name by which it is asked for.
    pub library: String,
    /// The binary that asks for it.
    pub needed_by: HostPath,
    /// The program or module whose loading led there.
    pub start: HostPath,
    /// Whether it would be found but for an exclusion.
    pub is_excluded: bool,
}

impl Loaded {
    pub(crate) fn of(subject: &Subject, binaries: &BTreeMap<HostPath, Binary>) -> Result<Self> {
        let os = subject.platform.os;
        let host = &subject.host;
        let mut loader = Loader { subject, binaries, loaded: Self::default() };
        let python = match os {
            Os::Linux => "bin/python",
            Os::Windows => "python.exe",
        };
        let python = host.open(&Root::Env.join(python));
        let programs = subject.job.tasks.iter().filter_map(|task| host.open_written(&task.run[0]));
        for program in programs {
            loader.load(program, &mut LoadingProcess::default());
        }
        if let Some(python) = python {
            let mut python_process = LoadingProcess::default();
            loader.load(python, &mut python_process);
            python_process.in_place_of_path = python_dlls::folders_in_place_of_path(subject)?;
            loader.loaded.python_ignores_path = python_process.in_place_of_path.is_some();
            let at_start = std::mem::take(&mut loader.loaded.reached);
            let optional = matcher(OPTIONAL, os)?;
            let modules = host.files().filter(|file| is_python_module(file.path, os));
            for module in modules.filter(|module| !optional.is_match(&module.path.inside)) {
                loader.load(module, &mut python_process.clone());
            }
            loader.loaded.opened_by_python = loader.loaded.reached.clone();
            loader.loaded.reached.extend(at_start);
        }
        loader.finish()
    }

    /// What loads if each file that `is_wanted` is loaded by itself.
    pub(crate) fn of_each(
        subject: &Subject,
        binaries: &BTreeMap<HostPath, Binary>,
        is_wanted: impl Fn(&HostFile) -> bool,
    ) -> Result<Self> {
        let os = subject.platform.os;
        let optional = matcher(OPTIONAL, os)?;
        let mut loader = Loader { subject, binaries, loaded: Self::default() };
        for file in subject.host.files().filter(|file| binaries.contains_key(file.path)) {
            if is_wanted(&file) && !optional.is_match(&file.path.inside) {
                loader.load(file, &mut LoadingProcess::default());
            }
        }
        loader.finish()
    }
}

/// Whether a binary has the name of a Linux library.
pub(crate) fn is_shared_object(path: &HostPath) -> bool {
    path.name().ends_with(".so") || path.name().contains(".so.")
}

/// Whether a binary is a program for `os`. An app may ship those of both systems to each.
pub(crate) fn is_program(file: &HostFile, os: Os) -> bool {
    let name = file.path.name().to_lowercase();
    let is_for_windows = [".exe", ".dll", ".pyd"].iter().any(|ending| name.ends_with(ending));
    match os {
        Os::Linux => file.data.executable && !is_for_windows && !is_shared_object(file.path),
        Os::Windows => name.ends_with(".exe"),
    }
}

/// Whether it is an extension module, or a library that a Python package keeps for `ctypes`.
pub fn is_python_module(path: &HostPath, os: Os) -> bool {
    let is_among_modules = path.root == Root::App
        || path.has_folder_named("site-packages")
        || path.has_folder_named("lib-dynload")
        || path.inside.starts_with("DLLs/");
    let endings: &[&str] = match os {
        Os::Linux => &[".so"],
        Os::Windows => &[".pyd", ".dll"],
    };
    // A wheel's bundled libraries load only through its modules, and by their search path.
    is_among_modules
        && endings.iter().any(|ending| path.inside.ends_with(ending))
        && !path.folder().inside.ends_with(".libs")
}

struct Loader<'a> {
    subject: &'a Subject<'a>,
    binaries: &'a BTreeMap<HostPath, Binary>,
    loaded: Loaded,
}

/// What a process remembers between one load and the next.
#[derive(Clone, Default)]
struct LoadingProcess {
    /// Whether each library that it has looked for ships. None is looked for twice.
    ships: HashMap<String, bool>,
    /// The folders that its program passes on to all that it loads.
    passed_on: Vec<HostPath>,
    /// On Windows, the folders that it searches if it does not search `PATH`.
    in_place_of_path: Option<Vec<HostPath>>,
}

/// A file that is about to be loaded.
struct PendingLoad<'a> {
    file: HostFile<'a>,
    /// The folder that it was found in, which a link may not lead to.
    origin: HostPath,
    /// The folders that those before it pass on.
    inherited: Vec<HostPath>,
}

/// Where one file's libraries are looked for.
struct SearchPath {
    folders: Vec<HostPath>,
    /// The folders that those libraries inherit.
    passed_on: Vec<HostPath>,
}

impl<'a> Loader<'a> {
    /// Loads `start` and all that it needs into `process`, breadth first.
    fn load(&mut self, start: HostFile<'a>, process: &mut LoadingProcess) {
        let inherited = std::mem::take(&mut process.passed_on);
        let mut queue =
            VecDeque::from([PendingLoad { file: start, origin: start.path.folder(), inherited }]);
        while let Some(load) = queue.pop_front() {
            let Some(Binary { linking: Some(linking), .. }) = self.binaries.get(load.file.path)
            else {
                continue;
            };
            let SearchPath { folders, passed_on } = self.search_path(&load, linking, process);
            if load.file.path == start.path {
                process.passed_on.clone_from(&passed_on);
            }
            self.loaded.reached.insert(load.file.path.clone());
            process.ships.extend(linking.soname.iter().map(|name| (name.clone(), true)));
            for library in linking.needed.iter().chain(&linking.interpreter) {
                if !process.ships.contains_key(library) {
                    let found = self.find(library, &folders, &load, start.path);
                    process.ships.insert(library.clone(), found.is_some());
                    let inherited = passed_on.clone();
                    queue.extend(found.map(|(file, origin)| PendingLoad {
                        file,
                        origin,
                        inherited,
                    }));
                }
                if !process.ships[library] {
                    self.loaded.from_host.insert((load.file.path.clone(), library.clone()));
                }
            }
        }
    }

    /// The library that `load` asks for, and the folder where it was found. Notes it if it is missing.
    fn find(
        &mut self,
        library: &str,
        folders: &[HostPath],
        load: &PendingLoad,
        start: &HostPath,
    ) -> Option<(HostFile<'a>, HostPath)> {
        let Subject { host, environment, .. } = self.subject;
        let places: Vec<HostPath> = match library.contains('/') {
            true => load.expand(library).into_iter().collect(),
            false => folders.iter().map(|folder| folder.join(library)).collect(),
        };
        let found = places.iter().find_map(|place| Some((host.open(place)?, place.folder())));
        if found.is_none() {
            let was_left_out =
                |place: HostPath| environment.excluded_paths.contains(&place.inside.to_lowercase());
            let real = places.iter().filter_map(|place| host.real_path(place));
            let is_excluded = real.filter(|place| place.root == Root::Env).any(was_left_out);
            self.loaded.missing.push(MissingLibrary {
                library: library.to_owned(),
                needed_by: load.file.path.clone(),
                start: start.clone(),
                is_excluded,
            });
        }
        found
    }

    /// What was loaded. The libraries that every host has are not missing.
    fn finish(mut self) -> Result<Loaded> {
        let Platform { os, system_libraries, .. } = self.subject.platform;
        let of_windows = WINDOWS_DLLS.split_whitespace().filter(|_| *os == Os::Windows);
        let system = matcher(of_windows.chain(system_libraries.iter().map(String::as_str)), *os)?;
        self.loaded.missing.retain(|missing| !system.is_match(&missing.library));
        Ok(self.loaded)
    }

    fn search_path(
        &self,
        load: &PendingLoad,
        linking: &Linking,
        process: &LoadingProcess,
    ) -> SearchPath {
        let Subject { platform, job, .. } = self.subject;
        let expanded = |folders: &[String]| {
            Vec::from_iter(folders.iter().filter_map(|folder| load.expand(folder)))
        };
        let parsed = |folders: &[String]| {
            Vec::from_iter(folders.iter().filter_map(|folder| HostPath::parse(folder)))
        };
        let from_variable = |name| parsed(&self.subject.folders_in(name));
        let own = match platform.os {
            Os::Windows => vec![load.origin.clone()],
            Os::Linux if linking.runpath.is_empty() => expanded(&linking.rpath),
            Os::Linux => Vec::new(),
        };
        let passed_on = [own, load.inherited.clone()].concat();
        let folders = match platform.os {
            Os::Windows => match &process.in_place_of_path {
                Some(folders) => [passed_on.clone(), folders.clone()].concat(),
                None => [passed_on.clone(), parsed(&job.path), from_variable("PATH")].concat(),
            },
            Os::Linux if linking.runpath.is_empty() => {
                [passed_on.clone(), from_variable("LD_LIBRARY_PATH")].concat()
            }
            Os::Linux => [from_variable("LD_LIBRARY_PATH"), expanded(&linking.runpath)].concat(),
        };
        SearchPath { folders, passed_on }
    }
}

impl PendingLoad<'_> {
    /// A path that the file names, as the loader fills it in. `None` if it is the host's own.
    fn expand(&self, written: &str) -> Option<HostPath> {
        let relocated = self.file.relocated(written);
        let origin = self.origin.to_string();
        HostPath::parse(&relocated.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin))
    }
}
