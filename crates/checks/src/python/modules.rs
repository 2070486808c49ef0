//! Finding a module among a platform's files, by Python's rules.

use std::collections::{BTreeSet, HashMap};

use boincpack_pack::HostPath;
use boincpack_target::Os;

/// Public modules that CPython may have built in, and which then have no file.
const BUILT_IN: &str = "array atexit audioop binascii builtins cmath errno faulthandler gc itertools \
    marshal math mmap parser sys time zipimport zlib";

/// Packages that are not named as they are imported.
const PROVIDERS: [(&str, &str); 22] = [
    ("Bio", "biopython"),
    ("Crypto", "pycryptodome"),
    ("OpenGL", "pyopengl"),
    ("OpenSSL", "pyopenssl"),
    ("PIL", "pillow"),
    ("absl", "absl-py"),
    ("attr", "attrs"),
    ("bs4", "beautifulsoup4"),
    ("cv2", "opencv (conda) or opencv-python-headless"),
    ("dateutil", "python-dateutil"),
    ("distutils", "setuptools"),
    ("dotenv", "python-dotenv"),
    ("git", "gitpython"),
    ("mpl_toolkits", "matplotlib"),
    ("pkg_resources", "setuptools<81"),
    ("serial", "pyserial"),
    ("skimage", "scikit-image"),
    ("sklearn", "scikit-learn"),
    ("torch", "pytorch (conda) or torch"),
    ("win32api", "pywin32"),
    ("yaml", "pyyaml"),
    ("zmq", "pyzmq"),
];

const ONLY_ON_LINUX: &str = "fcntl grp posix pwd resource syslog termios";
const ONLY_ON_WINDOWS: &str = "msvcrt nt winreg winsound";

pub struct Modules {
    paths: BTreeSet<HostPath>,
    pub minor: u32,
    pub os: Os,
    /// setuptools serves distutils through a hook.
    has_distutils_hook: bool,
}

#[derive(Default)]
pub struct Module {
    /// The file that runs. A namespace package has none.
    pub file: Option<HostPath>,
    /// Where its submodules are.
    pub folders: Vec<HostPath>,
}

fn lists(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

impl Modules {
    pub fn new(paths: BTreeSet<HostPath>, minor: u32, os: Os) -> Self {
        let has_distutils_hook = paths.iter().any(|path| path.name() == "distutils-precedence.pth");
        Self { paths, minor, os, has_distutils_hook }
    }

    /// For each name, those of `folders` that hold something of that name, with any ending.
    pub fn holders(&self, folders: &BTreeSet<HostPath>) -> HashMap<String, BTreeSet<HostPath>> {
        let mut holders: HashMap<String, BTreeSet<HostPath>> = HashMap::new();
        let roots = BTreeSet::from_iter(folders.iter().map(|folder| folder.root));
        for path in self.paths.iter().filter(|path| roots.contains(&path.root)) {
            for held in std::iter::successors(Some(path.clone()), HostPath::parent) {
                if let Some(folder) = held.parent().filter(|folder| folders.contains(folder)) {
                    let name = held.name().split('.').next().unwrap_or_default();
                    holders.entry(name.to_owned()).or_default().insert(folder);
                }
            }
        }
        holders
    }

    /// Whether Python has this top-level module with no file of that name.
    pub fn is_built_in(&self, name: &str) -> bool {
        let own = match self.os {
            Os::Linux => "posix pwd",
            Os::Windows => ONLY_ON_WINDOWS,
        };
        name.starts_with('_')
            || lists(BUILT_IN, name)
            || lists(own, name)
            || (name == "distutils" && self.has_distutils_hook)
    }

    /// The module `name` in the first of `folders` that has it.
    pub fn find<'a>(
        &self,
        name: &str,
        folders: impl IntoIterator<Item = &'a HostPath>,
    ) -> Option<Module> {
        let minor = self.minor;
        let tag = self.os.python_module_tag();
        let endings = match self.os {
            Os::Linux => [format!(".cpython-3{minor}-{tag}.so"), ".abi3.so".into(), ".so".into()],
            Os::Windows => [format!(".cp3{minor}-{tag}.pyd"), ".pyd".into(), ".pyw".into()],
        };
        let file_in = |folder: &HostPath, stem: &str| {
            let endings = endings.iter().map(String::as_str).chain([".py", ".pyc"]);
            endings
                .map(|ending| folder.join(&format!("{stem}{ending}")))
                .find(|path| self.paths.contains(path))
        };
        let mut namespace = Vec::new();
        for folder in folders {
            let package = folder.join(name);
            if let Some(file) = file_in(&package, "__init__") {
                return Some(Module { file: Some(file), folders: vec![package] });
            }
            if let Some(file) = file_in(folder, name) {
                return Some(Module { file: Some(file), folders: Vec::new() });
            }
            let first_within = self.paths.range(package.join("")..).next();
            if first_within.is_some_and(|path| path.is_within(&package)) {
                namespace.push(package);
            }
        }
        (!namespace.is_empty()).then_some(Module { file: None, folders: namespace })
    }

    /// How to get a top-level module that is missing.
    pub fn advice(&self, name: &str) -> String {
        match PROVIDERS.iter().find(|(module, _)| *module == name) {
            Some((_, package)) => format!("add `{package}` to [env]"),
            None if lists(ONLY_ON_LINUX, name) || lists(ONLY_ON_WINDOWS, name) => {
                format!("Python on {} has no such module; import it under `if` or `try`", self.os)
            }
            None => {
                format!("add its package, perhaps `{name}`, to [env], or its file to [app] files")
            }
        }
    }
}
