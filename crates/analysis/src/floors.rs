//! The oldest glibc and the least processor on which a platform's files run.
//!
//! A processor's level comes only from what a file states. The instructions in it tell nothing,
//! as many libraries pick theirs as they run.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use anyhow::Result;
use boincpack_binaries::Binary;
use boincpack_binaries::linking::Linking;
use boincpack_model::Source;
use boincpack_pack::{HostPath, Root};
use boincpack_target::{MajorMinor, ProcessorLevel};
use boincpack_tree::HostFile;
use memchr::memmem;
use regex::Regex;

use crate::loading::{is_program, is_shared_object};
use crate::{Loaded, Subject};

/// The newest symbol versions of the compiler's runtime that every distribution has from this minor
/// version of glibc on, by manylinux's policies: `GLIBCXX_3.4.N`, `CXXABI_1.3.N` and `GCC_N`.
const RUNTIMES: [(u32, [u32; 3]); 7] = [
    (17, [19, 7, 4]),
    (24, [22, 10, 4]),
    (27, [24, 11, 7]),
    (31, [28, 12, 7]),
    (34, [29, 13, 7]),
    (35, [30, 13, 12]),
    (39, [33, 15, 14]),
];
/// How each of those versions starts, with its library.
const SYMBOL_VERSIONS: [(&str, &str); 3] = [
    ("GLIBCXX_3.4.", "libstdc++.so.6"),
    ("CXXABI_1.3.", "libstdc++.so.6"),
    ("GCC_", "libgcc_s.so.1"),
];

/// The wheels whose manuals state a need, by the start of their names. No level has AVX alone.
const STATED_BY_MANUALS: [(&str, &str); 3] =
    [("jaxlib", "AVX"), ("tensorflow", "AVX"), ("pyarrow", "SSE4.2")];
/// What stands before and after the features that NumPy and Polars state, with the start of that file's name.
const STATED_IN_FILES: [(&str, &str, u8); 3] = [
    ("_multiarray_umath.", "built with baseline optimizations: \n(", b')'),
    ("build_feature_flags.py", "FEATURE_FLAGS = \"", b'"'),
    ("_cpu_check.py", "FEATURE_FLAGS = \"", b'"'),
];

/// What hosts must have at least.
pub struct Floors {
    /// glibc, which also vouches for the host's libstdc++ and libgcc.
    pub glibc: Option<Floor<MajorMinor>>,
    /// The processor.
    pub processor: Option<Floor<ProcessorLevel>>,
    /// The needs of the host's libstdc++ and libgcc for which no glibc vouches.
    pub out_of_reach: Vec<Floor<()>>,
}

/// A least version, and a file that needs it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Floor<T> {
    /// The version.
    pub least: T,
    /// The file.
    pub file: HostPath,
    /// What that asks for, in words.
    pub need: String,
}

impl<T> Floor<T> {
    /// The file and its need, as a clause.
    pub fn why(&self) -> String {
        format!("{} needs {}", self.file, self.need)
    }
}

impl Floors {
    pub(crate) fn of(
        subject: &Subject,
        binaries: &BTreeMap<HostPath, Binary>,
        by_tasks: &Loaded,
    ) -> Result<Self> {
        // A script may start any program, and that may open any of the app's libraries. conda's
        // solver has answered for its own files.
        let os = subject.platform.os;
        let by_scripts = Loaded::of_each(subject, binaries, |file| {
            let is_plugin =
                file.path.root == Root::App && os.has_glibc() && is_shared_object(file.path);
            (is_plugin || is_program(file, os))
                && file.owner.source != Source::Conda
                && !by_tasks.reached.contains(file.path)
        })?;
        let linking = |path: &HostPath| binaries[path].linking.as_ref();
        let reached = by_tasks.reached.union(&by_scripts.reached);

        let own_needs = reached.clone().filter_map(|file| {
            let (major, minor) = linking(file)?.glibc?;
            Some(Floor { least: MajorMinor(major, minor), file: file.clone(), need: "it".into() })
        });
        let mut glibc = Vec::from_iter(own_needs);
        let mut out_of_reach = Vec::new();
        for (file, library) in by_tasks.from_host.union(&by_scripts.from_host) {
            let newest = linking(file).and_then(|linking| runtime_need(linking, library));
            let Some((row, version)) = newest else { continue };
            let file = file.clone();
            let need = format!("{version} of the host's {library}");
            match RUNTIMES.get(row) {
                Some((minor, _)) => glibc.push(Floor { least: MajorMinor(2, *minor), file, need }),
                None => out_of_reach.push(Floor { least: (), file, need }),
            }
        }

        let lowest_of_family = lowest_levels(binaries);
        let noted = reached.filter_map(|file| {
            let is_certain =
                by_tasks.reached.contains(file) && !by_tasks.opened_by_python.contains(file);
            let own = linking(file)?.processor;
            let least = if is_certain { own } else { lowest_of_family[&family(file)] };
            Some(Floor { least, file: file.clone(), need: least.to_string() })
        });
        let processor = noted.chain(stated_levels(subject)?).max();
        Ok(Self { glibc: glibc.into_iter().max(), processor, out_of_reach })
    }
}

/// The newest symbol version that a binary needs of `library`, with the first of [`RUNTIMES`] to have it.
fn runtime_need<'a>(linking: &'a Linking, library: &str) -> Option<(usize, &'a String)> {
    let needs = linking.symbol_versions.iter().filter_map(|version| {
        let is_its_kind =
            |(start, owner): &(&str, &str)| version.starts_with(start) && *owner == library;
        let kind = SYMBOL_VERSIONS.iter().position(is_its_kind)?;
        let rest = &version[SYMBOL_VERSIONS[kind].0.len()..];
        let number: u32 = rest.split('.').next()?.parse().ok()?;
        Some((RUNTIMES.partition_point(|(_, newest)| newest[kind] < number), version))
    });
    needs.max()
}

/// A path without its words for kinds of processor. Files that share it are builds of one thing,
/// among which a script or a package picks.
fn family(path: &HostPath) -> String {
    static KIND: LazyLock<Regex> = LazyLock::new(|| {
        let kinds = r"x86[-_]64[-_]v\d|(sse|avx)[0-9a-z]*([_.](\d+|fma))*|generic";
        Regex::new(&format!(r"[/._-]+({kinds})?")).expect("it is valid")
    });
    KIND.replace_all(&path.to_string().to_lowercase(), "").into_owned()
}

fn lowest_levels(binaries: &BTreeMap<HostPath, Binary>) -> HashMap<String, ProcessorLevel> {
    let mut lowest = HashMap::new();
    for (path, binary) in binaries {
        if let Some(Linking { processor, .. }) = binary.linking {
            let level = lowest.entry(family(path)).or_insert(processor);
            *level = processor.min(*level);
        }
    }
    lowest
}

fn stated_levels(subject: &Subject) -> Result<Vec<Floor<ProcessorLevel>>> {
    // Polars takes the build for older processors if it has both, so the lowest of a name counts.
    let mut by_name = BTreeMap::<&str, Floor<ProcessorLevel>>::new();
    for file in subject.host.files() {
        if let Some((name, features)) = stated_features(&file)? {
            let least = ProcessorLevel::of_features(&features);
            let floor = Floor { least, file: file.path.clone(), need: least.to_string() };
            if by_name.get(name).is_none_or(|known| least < known.least) {
                by_name.insert(name, floor);
            }
        }
    }
    Ok(by_name.into_values().collect())
}

/// The features that a file states for its package, with the name of the rule that found them.
fn stated_features(file: &HostFile) -> Result<Option<(&'static str, String)>> {
    let name = file.path.name();
    if let Some((rule, before, after)) =
        STATED_IN_FILES.iter().find(|(start, ..)| name.starts_with(start))
    {
        let bytes = file.data.content.to_vec()?;
        let rest = memmem::find(&bytes, before.as_bytes()).map(|at| &bytes[at + before.len()..]);
        let features = rest.and_then(|rest| rest.split(|byte| byte == after).next());
        return Ok(features.map(|list| (*rule, String::from_utf8_lossy(list).into_owned())));
    }
    let is_compiled = name.ends_with(".so") || name.ends_with(".pyd");
    let mut stated =
        STATED_BY_MANUALS.iter().filter(|_| is_compiled && file.owner.source == Source::Pypi);
    let own = stated.find(|(start, _)| file.owner.name.starts_with(start));
    Ok(own.map(|(rule, features)| (*rule, features.to_string())))
}
