//! The usual ways of shipping an environment: one archive, unpacked in each task's slot.

use std::path::Path;
use std::process::Command;
use std::str::FromStr;

use anyhow::Result;
use boincpack_cache::Builder;
use boincpack_environment::tools::{self, Tool};
use boincpack_support::files::unless_missing;
use boincpack_support::process::prepended;

use crate::measure::{disk_use, kept_or_timed, run, timed};
use crate::ours::Unpacked;
use crate::report::Way;

/// A usual way of shipping an environment.
#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    /// A tar file with xz, unpacked by every task.
    Txz,
    /// A tar file with zstd.
    Zstd,
    /// conda-pack's archive.
    CondaPack,
}

impl FromStr for Peer {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "txz" => Ok(Self::Txz),
            "zstd" => Ok(Self::Zstd),
            "conda-pack" => Ok(Self::CondaPack),
            _ => Err("the peers are txz, zstd and conda-pack"),
        }
    }
}

/// Shell lines, in which `$TREE`, `$ARCHIVE` and `$THREADS` are set. Unpacking runs in the slot.
struct Method {
    name: &'static str,
    extension: &'static str,
    tools: &'static [&'static str],
    pack: &'static str,
    unpack: &'static str,
}

impl Peer {
    fn method(self) -> Method {
        match self {
            Self::Txz => Method {
                name: "tar + xz -6, two 7za passes",
                extension: "txz",
                tools: &["xz", "7zip"],
                pack: r#"tar -C "$TREE" --sort=name -c . | xz -6 -T"$THREADS" > "$ARCHIVE""#,
                // The last flag lets 7-Zip make the environment's links, which it otherwise refuses.
                unpack: r#"7za x -mmt="$THREADS" "$ARCHIVE" && 7za x ./*.tar -snld20 && rm ./*.tar"#,
            },
            Self::Zstd => Method {
                name: "tar + zstd -19",
                extension: "tar.zst",
                tools: &["zstd"],
                pack: r#"tar -C "$TREE" --sort=name -c . | zstd -19 -T"$THREADS" > "$ARCHIVE""#,
                unpack: r#"zstd -dc "$ARCHIVE" | tar -x"#,
            },
            Self::CondaPack => Method {
                name: "conda-pack",
                extension: "tar.gz",
                tools: &["conda-pack"],
                // It takes a folder for an environment only if that has a history.
                pack: r#"install -D /dev/null "$TREE/conda-meta/history" && python -m conda_pack.cli --quiet --force \
                    --prefix "$TREE" --output "$ARCHIVE" --n-threads "$THREADS" && rm -r "$TREE/conda-meta""#,
                unpack: r#"tar -xzf "$ARCHIVE" && if [ -x bin/python ]; then bin/python bin/conda-unpack; fi"#,
            },
        }
    }

    pub(crate) fn measure(self, builder: Builder, tree: &Unpacked, work: &Path) -> Result<Way> {
        let method = self.method();
        let threads = std::thread::available_parallelism()?;
        let archive = work.join(format!("{}-{threads}.{}", tree.id.short(16), method.extension));
        let mut path = Vec::new();
        for tool in method.tools {
            path.push(tools::install(builder, Tool::Named(tool))?.root.join("bin"));
        }
        let path = prepended("PATH", path)?;
        let shell = |line: &str, folder: &Path| {
            let mut bash = Command::new("bash");
            bash.args(["-o", "pipefail", "-c", line]).current_dir(folder).env("PATH", &path);
            run(bash
                .env("TREE", &tree.folder)
                .env("ARCHIVE", &archive)
                .env("THREADS", threads.to_string()))
        };

        let record = archive.with_added_extension("json");
        if !archive.exists() {
            unless_missing(fs_err::remove_file(&record))?;
        }
        builder.reporter.step(&format!("Packing with {}", method.name), 0);
        let packing = kept_or_timed(&record, || shell(method.pack, work))?;

        builder.reporter.step(&format!("Starting from {}", method.name), 0);
        let slot = tree.folder.with_file_name("slot");
        fs_err::create_dir_all(&slot)?;
        let ((), unpacking) = timed(|| shell(method.unpack, &slot))?;
        let started = std::time::Instant::now();
        run(Command::new(slot.join(&tree.probe[0])).args(&tree.probe[1..]))?;
        let first_start_seconds = unpacking.seconds + started.elapsed().as_secs_f64();
        let download = fs_err::metadata(&archive)?.len();
        let unpacked = disk_use(&slot)?;
        fs_err::remove_dir_all(slot)?;
        Ok(Way {
            name: method.name.to_owned(),
            download,
            packing: Some(packing),
            first_start_seconds,
            later_start_seconds: unpacking.seconds,
            disk_for_one_task: download + unpacked,
            disk_for_four_tasks: download + 4 * unpacked,
            peak_memory: None,
        })
    }
}
