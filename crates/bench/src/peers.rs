//! The usual ways of shipping an environment: archives that each task unpacks in its slot.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use boincpack_cache::Builder;
use boincpack_pack::Digest;
use boincpack_support::files::unless_missing;
use boincpack_support::process::prepended;
use boincpack_tools::Tool;
use strum::EnumString;

use crate::measure::{Cost, disk_use, kept_or_timed, prepare_start, run, seconds, size_of_files};
use crate::rounds::{Contender, Way};

/// A usual way of shipping an environment.
#[derive(Clone, Copy, PartialEq, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Peer {
    /// A tar file with xz, unpacked by every task.
    Txz,
    /// A tar file with zstd.
    Zstd,
    /// conda-pack's archive.
    CondaPack,
    /// The wheels as they are, installed by uv, and all else in a tar file with zstd.
    Uv,
}

/// Shell lines, in which `$TREE`, `$ARCHIVE` and `$THREADS` are set. Packing also has `$WHEELS`, a
/// folder, and `$NOT_FROM_WHEELS`, a list of paths. Unpacking runs in the slot.
struct Method {
    name: &'static str,
    extension: &'static str,
    tools: &'static [Tool<'static>],
    pack: &'static str,
    unpack: &'static str,
}

/// The whole environment, as the peers get it.
pub struct Unpacked {
    pub folder: PathBuf,
    /// Changes whenever the files do.
    pub id: Digest,
    /// The task that prints one line, with its program's path within the folder.
    pub probe: Vec<String>,
    /// A folder with a link to each wheel. It is absent if there are none.
    pub wheels: PathBuf,
    /// A file that lists the other packages' paths, each with a NUL after it.
    pub not_from_wheels: PathBuf,
}

impl Peer {
    fn method(self) -> Method {
        match self {
            Self::Txz => Method {
                name: "tar + xz -6, two 7za passes",
                extension: "txz",
                tools: &[Tool::Named("xz"), Tool::Named("7zip")],
                pack: r#"tar -C "$TREE" --sort=name -c . | xz -6 -T"$THREADS" > "$ARCHIVE""#,
                // The last flag lets 7-Zip make the environment's links, which it otherwise refuses.
                unpack: r#"7za x -mmt="$THREADS" "$ARCHIVE" && 7za x ./*.tar -snld20 && rm ./*.tar"#,
            },
            Self::Zstd => Method {
                name: "tar + zstd -19",
                extension: "tar.zst",
                tools: &[Tool::Named("zstd")],
                pack: r#"tar -C "$TREE" --sort=name -c . | zstd -19 -T"$THREADS" > "$ARCHIVE""#,
                unpack: r#"zstd -dc "$ARCHIVE" | tar -x"#,
            },
            Self::CondaPack => Method {
                name: "conda-pack",
                extension: "tar.gz",
                tools: &[Tool::Named("conda-pack")],
                // It takes a folder for an environment only if that has a history.
                pack: r#"install -D /dev/null "$TREE/conda-meta/history" && python -m conda_pack.cli --quiet --force \
                    --prefix "$TREE" --output "$ARCHIVE" --n-threads "$THREADS" && rm "$TREE/conda-meta/history""#,
                unpack: r#"tar -xzf "$ARCHIVE" && if [ -x bin/python ]; then bin/python bin/conda-unpack; fi"#,
            },
            Self::Uv => Method {
                name: "uv pip install",
                extension: "wheels",
                tools: &[Tool::Named("zstd"), Tool::Uv],
                pack: r#"rm -rf "$ARCHIVE" && mkdir "$ARCHIVE" && { ln -L "$WHEELS"/* "$ARCHIVE" || cp -n "$WHEELS"/* "$ARCHIVE"; } &&
                    tar -C "$TREE" --no-recursion --null -T "$NOT_FROM_WHEELS" -c | zstd -19 -T"$THREADS" > "$ARCHIVE/base.tar.zst""#,
                // Its cache stands beside the slots, so that a later task only links files.
                unpack: r#"zstd -dc "$ARCHIVE/base.tar.zst" | tar -x && uv pip install --quiet --no-config --offline \
                    --no-index --no-deps --cache-dir ../uv-cache --python bin/python "$ARCHIVE"/*.whl"#,
            },
        }
    }

    /// Makes its archive under `work`, unless a slow one is there from an earlier run.
    pub(crate) fn pack(self, builder: Builder, tree: &Unpacked, work: &Path) -> Result<PackedPeer> {
        let method = self.method();
        let threads = std::thread::available_parallelism()?.get();
        let archive = work.join(format!("{}-{threads}.{}", tree.id.short(16), method.extension));
        let mut path = Vec::new();
        for tool in method.tools {
            path.push(boincpack_tools::install(builder, *tool)?.root.join("bin"));
        }
        let shell = Shell { path: prepended("PATH", path)?, archive, threads };

        let record = shell.archive.with_added_extension("json");
        // A target stands against conda-pack's time, so that is taken in the same run as ours.
        if !shell.archive.exists() || self == Self::CondaPack {
            unless_missing(fs_err::remove_file(&record))?;
        }
        builder.reporter.step(&format!("Packing with {}", method.name), 0);
        let mut pack = shell.command(method.pack, work);
        pack.env("TREE", &tree.folder).env("WHEELS", &tree.wheels);
        pack.env("NOT_FROM_WHEELS", &tree.not_from_wheels);
        let packing = kept_or_timed(&record, || run(&mut pack))?;
        Ok(PackedPeer { peer: self, shell, packing, probe: tree.probe.clone() })
    }
}

struct Shell {
    /// With the peer's tools first.
    path: OsString,
    archive: PathBuf,
    threads: usize,
}

impl Shell {
    fn command(&self, line: &str, folder: &Path) -> Command {
        let mut bash = Command::new("bash");
        bash.args(["-o", "pipefail", "-c", line]).current_dir(folder).env("PATH", &self.path);
        bash.env("ARCHIVE", &self.archive).env("THREADS", self.threads.to_string());
        bash
    }
}

/// A peer whose archive is ready.
pub(crate) struct PackedPeer {
    peer: Peer,
    shell: Shell,
    packing: Cost,
    probe: Vec<String>,
}

impl PackedPeer {
    fn unpack_seconds(&self, slot: &Path) -> Result<f64> {
        fs_err::create_dir_all(slot)?;
        seconds(|| run(&mut self.shell.command(self.peer.method().unpack, slot)))
    }
}

impl Contender for PackedPeer {
    fn start(&self, host: &Path) -> Result<Way> {
        prepare_start(&self.shell.archive)?;
        let slot = host.join("0");
        let unpacking = self.unpack_seconds(&slot)?;
        let started = Instant::now();
        run(Command::new(slot.join(&self.probe[0])).args(&self.probe[1..]))?;
        let first_start_seconds = unpacking + started.elapsed().as_secs_f64();
        let download = size_of_files(&self.shell.archive)?;
        let first_task = disk_use(host)?;
        let (later_start_seconds, later_task) = match self.peer {
            Peer::Uv => (self.unpack_seconds(&host.join("1"))?, disk_use(host)? - first_task),
            _ => (unpacking, first_task),
        };
        Ok(Way {
            name: self.peer.method().name.to_owned(),
            download,
            packing: Some(self.packing),
            first_start_seconds,
            first_start_range: [first_start_seconds; 2],
            later_start_seconds,
            disk_for_one_task: download + first_task,
            disk_for_four_tasks: download + first_task + 3 * later_task,
            peak_memory: None,
        })
    }
}
