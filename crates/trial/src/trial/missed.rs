//! What a job wanted that a bare host lacks, and the line of the recipe that would give it.

use std::path::Path;

use boincpack_model::{Finding, FindingKind};

/// The conda-forge packages of common programs, libraries and files. A name alone is both.
const PROGRAMS: &str = "awk=gawk gawk find=findutils xargs=findutils diff=diffutils cmp=diffutils tar gzip \
    gunzip=gzip zcat=gzip xz bzip2 zip unzip perl git curl wget make bc file ffmpeg ffprobe=ffmpeg \
    cc=gcc gcc c++=gxx g++=gxx gfortran java=openjdk R=r-base Rscript=r-base python python3=python \
    ps=procps-ng pgrep=procps-ng free=procps-ng lscpu=util-linux flock=util-linux dot=graphviz mpirun=openmpi";
const LIBRARIES: &str = "libmagic libsndfile libgmp=gmp libxml2 libgomp libgfortran libGL=libgl libEGL=libegl \
    libX11=xorg-libx11 libXext=xorg-libxext libXrender=xorg-libxrender libglib-2=libglib libgthread-2=libglib \
    libcrypt=libxcrypt libssl=openssl libcrypto=openssl libblas liblapack libopenblas libfftw3=fftw \
    libhdf5=hdf5 libOpenCL=ocl-icd libnuma";
const FOLDERS: &str =
    "zoneinfo=tzdata fonts=fonts-conda-forge ssl=ca-certificates pki=ca-certificates";

#[derive(Clone, Debug, PartialEq)]
pub enum Missed {
    Program(String),
    Library(String),
    File(String),
    /// A path outside the slot that it tried to write to.
    Write(String),
    /// A name or address that it tried to reach.
    Network(String),
    /// A data folder with no space or accent in its path.
    PlainName,
}

impl Missed {
    /// What the shell and the loader say that they missed.
    pub fn in_log(log: &str) -> Vec<Self> {
        let mut missed = Vec::new();
        for line in log.lines() {
            let program =
                line.strip_suffix(": command not found").and_then(|rest| rest.rsplit(": ").next());
            let library = line.split_once("error while loading shared libraries: ");
            let library = library.and_then(|(_, rest)| rest.split(':').next());
            let thing = program
                .map(|name| Self::Program(name.into()))
                .or(library.map(|name| Self::Library(name.into())));
            missed.extend(thing.filter(|thing| !missed.contains(thing)));
        }
        missed
    }

    /// Whether it is sure to be why a job with this log failed. Programs look for much that they can do without.
    fn is_blamed_by(&self, log: &str) -> bool {
        let is_part_of_name = |c: char| c.is_alphanumeric() || "+-_".contains(c);
        let has_word = |name: &str| log.split(|c| !is_part_of_name(c)).any(|word| word == name);
        match self {
            Self::Network(_) | Self::PlainName => true,
            Self::Program(name) => has_word(name) || name.contains('.') && log.contains(name),
            Self::Library(name) => {
                has_word(stem(name)) || has_word(stem(name).trim_start_matches("lib"))
            }
            Self::File(path) | Self::Write(path) => {
                let ends_there = |(at, _)| {
                    !log[at + path.len()..].starts_with(|c| c == '/' || is_part_of_name(c))
                };
                log.match_indices(path.as_str()).any(ends_there)
            }
        }
    }

    /// Whether it may be why the job works on the builder.
    fn is_likely(&self) -> bool {
        !matches!(self, Self::File(path) if !Path::new(path).is_file())
    }

    fn name(&self) -> &str {
        match self {
            Self::Program(name)
            | Self::Library(name)
            | Self::File(name)
            | Self::Write(name)
            | Self::Network(name) => name,
            Self::PlainName => "",
        }
    }

    fn what(&self) -> String {
        match self {
            Self::Program(name) => format!("the program {name}"),
            Self::Library(name) => format!("the library {name}"),
            Self::File(path) => format!("the file {path}"),
            Self::Write(path) => format!("to write to {path}"),
            Self::PlainName => {
                "a folder with no space or accent in its path, as it passed in one".to_owned()
            }
            Self::Network(place) => format!("to reach {place} over the network"),
        }
    }

    fn fix(&self) -> String {
        let add = |package: Option<&str>| match package {
            Some(package) => format!("add \"{package}\" to [env] conda"),
            None => format!("add the package that has {} to [env] conda", self.name()),
        };
        match self {
            Self::Program(name) => add(package_in(PROGRAMS, name)) + ", and run it by its name alone",
            Self::Library(name) => add(package_in(LIBRARIES, stem(name))),
            Self::File(path) => match path.split('/').find_map(|part| package_in(FOLDERS, part)) {
                Some(package) => add(Some(package)),
                None => "list the file under [app] files, and open it under $BOINCPACK_APP".to_owned(),
            },
            Self::Write(_) => "write to the working directory or $TMPDIR, as systemd lets BOINC write nowhere else".to_owned(),
            Self::PlainName => "put quotes around each path in a script, and give relative paths to a library that misreads accents".to_owned(),
            Self::Network(_) => "list what it downloads under [app] files, or if it must be online, set [resources] network = true".to_owned(),
        }
    }

    /// For a job that went on without it.
    pub fn done_without(&self) -> Finding {
        let cause = format!(
            "the job wanted {} and went on without, so its result may depend on the host",
            self.what()
        );
        FindingKind::Trial.error(self.name(), cause, self.fix())
    }
}

fn stem(library: &str) -> &str {
    library.split('.').next().unwrap_or(library)
}

fn package_in(table: &'static str, name: &str) -> Option<&'static str> {
    let mut pairs = table.split(' ').map(|entry| entry.split_once('=').unwrap_or((entry, entry)));
    pairs.find(|(known, _)| *known == name).map(|(_, package)| package)
}

/// A sentence on what a failed job missed, and the fix for that. `traced` is in the order of time.
pub fn explain(traced: &[Missed], log: &str) -> Option<(String, String)> {
    const MOST_NAMED: usize = 3;
    // The launcher's own words, such as `free`, name no program.
    let log =
        &Vec::from_iter(log.lines().filter(|line| !line.starts_with("boincpack: "))).join("\n");
    let mut blamed = Missed::in_log(log);
    let more =
        traced.iter().rev().filter(|thing| thing.is_blamed_by(log) && !blamed.contains(thing));
    blamed.extend(Vec::from_iter(more.cloned()));
    let is_sure = !blamed.is_empty();
    if !is_sure {
        blamed.extend(traced.iter().rev().filter(|thing| thing.is_likely()).cloned());
    }
    blamed.truncate(MOST_NAMED);
    let wanted = Vec::from_iter(blamed.iter().map(Missed::what)).join(", and ");
    let mut fixes = Vec::from_iter(blamed.iter().map(Missed::fix));
    fixes.dedup();
    match is_sure {
        true => Some((format!("It wanted {wanted}."), fixes.join("; "))),
        false => Some((
            format!("That may be because it wanted {wanted}."),
            format!("mend what the log shows, or {}", fixes.first()?),
        )),
    }
}
