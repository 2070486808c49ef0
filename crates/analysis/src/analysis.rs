//! The one pass over a platform's files.

use std::collections::BTreeMap;

use anyhow::Result;
use boincpack_binaries::Binary;
use boincpack_model::ImportPath;
use boincpack_pack::{HostPath, Root};
use boincpack_support::progress::Reporter;
use boincpack_tree::HostFile;
use rayon::prelude::*;

use crate::loading::is_program;
use crate::{Floors, GpuLibrary, Loaded, MissingLibrary, Stubbed, Subject, gpu, import_path};

/// All that is known of a platform's files before any is transformed.
pub struct Analysis {
    /// Every program, library and object file, loaded or not.
    pub binaries: BTreeMap<HostPath, Binary>,
    /// What loads when the tasks run.
    pub loaded: Loaded,
    /// Of the programs that no task names, what the app's own lack, and what an exclusion has taken from any.
    pub broken_programs: Vec<MissingLibrary>,
    /// The oldest hosts on which the files run.
    pub floors: Floors,
    /// The binaries whose GPU code ships, the largest first.
    pub gpu_libraries: Vec<GpuLibrary>,
    /// The libraries in whose place a stub ships, by the recipe's patterns. They are not among `binaries`.
    pub stubbed: Vec<Stubbed>,
    /// Where its Python looks for modules, if it has one.
    pub import_path: Option<ImportPath>,
}

impl Analysis {
    /// Reads the headers of every file, and follows what they ask for.
    pub fn of(subject: &Subject, reporter: &dyn Reporter) -> Result<Self> {
        reporter.step(&format!("Examining {}", subject.platform.name), 0);
        let files: Vec<HostFile> = subject.host.files().collect();
        let read = |file: &HostFile| {
            let binary = Binary::read(file.data.content.open()?)?;
            Ok(binary.map(|binary| (file.path.clone(), binary)))
        };
        let mut binaries =
            files.par_iter().map(read).filter_map(Result::transpose).collect::<Result<_>>()?;
        let loaded = Loaded::of(subject, &binaries)?;
        let is_other = |file: &HostFile| {
            is_program(file, subject.platform.os) && !loaded.reached.contains(file.path)
        };
        let mut broken_programs = Loaded::of_each(subject, &binaries, is_other)?.missing;
        // A script may point the app's own program at a library that lies anywhere.
        let ships =
            |name: &str| subject.host.paths().any(|path| path.name().eq_ignore_ascii_case(name));
        broken_programs.retain(|missing| {
            missing.is_excluded || missing.start.root == Root::App && !ships(&missing.library)
        });
        let floors = Floors::of(subject, &binaries, &loaded)?;
        let stubbed = Stubbed::take_from(&mut binaries, subject)?;
        let gpu_libraries = gpu::libraries(subject, &binaries, &loaded)?;
        let import_path = import_path::of(subject)?;
        Ok(Self { binaries, loaded, broken_programs, floors, gpu_libraries, stubbed, import_path })
    }
}
