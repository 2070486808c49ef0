//! The lines of a recipe that would ship a program, library or file.

/// The conda-forge packages of common programs, libraries and files. A name alone is both.
const PROGRAMS: &str = "awk=gawk gawk find=findutils xargs=findutils diff=diffutils cmp=diffutils tar gzip \
    gunzip=gzip zcat=gzip xz bzip2 zip unzip perl git curl wget make bc file ffmpeg ffprobe=ffmpeg \
    cc=gcc gcc c++=gxx g++=gxx gfortran java=openjdk R=r-base Rscript=r-base python python3=python \
    ps=procps-ng pgrep=procps-ng free=procps-ng lscpu=util-linux flock=util-linux dot=graphviz mpirun=openmpi";
const LIBRARIES: &str = "libmagic libsndfile libgmp=gmp libxml2 libgomp=libgcc libgfortran libGL=libgl libEGL=libegl \
    libX11=xorg-libx11 libXext=xorg-libxext libXrender=xorg-libxrender libglib-2=libglib libgthread-2=libglib \
    libcrypt=libxcrypt libssl=openssl libcrypto=openssl libblas liblapack libopenblas libfftw3=fftw \
    libhdf5=hdf5 libOpenCL=ocl-icd libnuma";
const FOLDERS: &str =
    "zoneinfo=tzdata fonts=fonts-conda-forge ssl=ca-certificates pki=ca-certificates";

fn package_in(table: &'static str, name: &str) -> Option<&'static str> {
    let mut pairs = table.split(' ').map(|entry| entry.split_once('=').unwrap_or((entry, entry)));
    pairs.find(|(known, _)| *known == name).map(|(_, package)| package)
}

fn add(package: Option<&str>, name: &str) -> String {
    match package {
        Some(package) => format!("add \"{package}\" to [env] conda"),
        None => format!("add the package that has {name} to [env] conda"),
    }
}

/// A library's name without `.so` and its version.
pub fn stem(library: &str) -> &str {
    library.split('.').next().unwrap_or(library)
}

/// How to ship the program of this name.
pub fn program(name: &str) -> String {
    add(package_in(PROGRAMS, name), name) + ", and run it by its name alone"
}

/// How to ship the Linux library of this name. conda's own programs find it by themselves.
pub fn library(name: &str) -> String {
    add(package_in(LIBRARIES, stem(name)), name)
        + ", and for a program of your own, set LD_LIBRARY_PATH = \"$ENV/lib\" under [env.variables]"
}

/// How to ship what a job looked for at this path.
pub fn file(path: &str) -> String {
    match path.split('/').find_map(|part| package_in(FOLDERS, part)) {
        Some(package) => add(Some(package), path),
        None => "list the file under [app] files, and open it under $BOINCPACK_APP".to_owned(),
    }
}
