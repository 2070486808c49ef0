//! Making a publication's steps. Each puts something whole in place by one rename, or nothing.

use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use boincpack_boinc::server::{PLAN_CLASS_FILE, VERSION_FILE};
use boincpack_model::Manifest;
use boincpack_pack::Digest;
use boincpack_release::{MANIFEST_FILE, PUBLIC_KEY_FILE, VersionDir};

use crate::offered::add_cells;
use crate::records::record_folder;
use crate::set_up::how_to_register;
use crate::shell::ProjectLock;
use crate::{Project, PublishStep};
use boincpack_server::database::Parameter::Text;

/// Arguments: the path, hash and mode, which may be `same`. The hash shows that the input was not cut short.
const PUT_FILE: &str = r#"plain "$1"; mkdir -p "$(dirname "$1")"
    path=$(readlink -f "$1"); new=${path%/*}/.boincpack-incoming
    rm -rf "$new"; [ "$3" != same ] || cp -p "$path" "$new"; cat >"$new"
    [ "$(sha256sum <"$new")" = "$2  -" ] || { rm "$new"; echo "$1 arrived damaged" >&2; exit 1; }
    [ "$3" = same ] || chmod "$3" "$new"; sync "$new"; mv -f "$new" "$path""#;

/// The first argument is a folder that BOINC's tools do not see. The archive's last member shows
/// that it is whole.
const UNPACK: &str = r#"new=$1; target=$2; shift 2; [ ! -e "$target" ] || { cat >/dev/null; exit 0; }
    rm -rf "$new"; mkdir -p "$new"; tar -xmf - -C "$new" --no-same-owner; rm "$new/.whole""#;
const LINK_FILES: &str = r#"downloads=$1; shift
    for signature in "$new"/*/*.sig; do
        file=${signature%.sig}; ln "$downloads/${file##*/}" "$file" 2>/dev/null || cp "$downloads/${file##*/}" "$file"
    done
    for program; do [ -x "$new/$program" ] || chmod 755 "$new/$program"; done"#;
const LINK_APPS: &str = r#"ln -s ../../../../apps "$new/apps""#;
const APPEAR: &str = r#"sync -f "$new"; mkdir -p "${target%/*}"; mv -T "$new" "$target""#;

/// It adds one cell at a time, so it runs in a session of its own, which outlives ours.
const UPDATE_VERSIONS: &str = r#"log=boincpack/update_versions.log; plain $log
    setsid -w bin/update_versions --noconfirm </dev/null >$log 2>&1 || { cat $log >&2; exit 1; }; cat $log"#;

const LONGEST_RELOAD: Duration = Duration::from_secs(2);

impl Project<'_> {
    pub(crate) fn make(
        &self,
        lock: &ProjectLock,
        step: &PublishStep,
        folder: &Path,
        release: &Manifest,
    ) -> Result<()> {
        let Manifest { app, version, .. } = release;
        match step {
            PublishStep::Upload { name, size, source: (path, sha256), is_program } => {
                self.reporter.step("Copying files to the project", *size);
                let target = format!("{}/{name}", self.download_dir);
                let mode = if *is_program { "755" } else { "644" };
                self.put(lock, [&target, &sha256.to_string(), mode], fs_err::File::open(path)?)
            }
            PublishStep::Template { path, bytes } => self.put_text(lock, path, bytes),
            PublishStep::PlanClasses { bytes, .. } => {
                let keep = r#"[ ! -e "$1" ] || [ -e "$2" ] || cp "$1" "$2""#;
                let copy = format!("{}/{PLAN_CLASS_FILE}.before", record_folder(app, *version));
                self.shell.change(lock, keep, &[PLAN_CLASS_FILE, &copy], |_| Ok(()))?;
                self.put_text(lock, PLAN_CLASS_FILE, bytes)
            }
            PublishStep::Record => {
                let files = release
                    .files
                    .keys()
                    .map(ToString::to_string)
                    .chain([MANIFEST_FILE, PUBLIC_KEY_FILE].map(str::to_owned));
                let arguments = ["boincpack/.incoming".to_owned(), record_folder(app, *version)];
                self.put_folder(lock, LINK_APPS, &arguments, folder, files.collect())
            }
            PublishStep::SetUp(step) => self.set_up(lock, step, release),
            PublishStep::Version => self.put_version(lock, folder, release),
            PublishStep::ExactProgress => self
                .query("UPDATE app SET fraction_done_exact = 1 WHERE name = ?", &[Text(app)])
                .map(drop),
            PublishStep::UpdateVersions => self.update_versions(lock, release),
            PublishStep::MakeRoom { versions } => {
                self.deprecate(lock, versions)?;
                // The feeder reads one app and system at a time. A reload that has counted these
                // must end before it can meet the new ones too.
                std::thread::sleep(LONGEST_RELOAD);
                Ok(())
            }
            PublishStep::Retire { versions } => self.deprecate(lock, versions),
        }
    }

    pub(crate) fn put_text(&self, lock: &ProjectLock, path: &str, bytes: &[u8]) -> Result<()> {
        self.put(lock, [path, &Digest::of(bytes).to_string(), "664"], bytes)
    }

    /// Replaces a file, and keeps its owner and permissions.
    pub(crate) fn put_as_before(&self, lock: &ProjectLock, path: &str, bytes: &[u8]) -> Result<()> {
        self.put(lock, [path, &Digest::of(bytes).to_string(), "same"], bytes)
    }

    pub(crate) fn put(
        &self,
        lock: &ProjectLock,
        arguments: [&str; 3],
        mut source: impl Read + Send,
    ) -> Result<()> {
        let put = self.shell.change(lock, PUT_FILE, &arguments, |stdin| {
            let mut buffer = vec![0; 1 << 20];
            loop {
                match source.read(&mut buffer)? {
                    0 => return Ok(()),
                    count => stdin
                        .write_all(&buffer[..count])
                        .map(|()| self.reporter.advance(count as u64))?,
                }
            }
        });
        put.map(drop).with_context(|| format!("cannot write {} in the project", arguments[0]))
    }

    fn put_version(&self, lock: &ProjectLock, folder: &Path, release: &Manifest) -> Result<()> {
        let target = format!("apps/{}/{}", release.app, release.version);
        let mut arguments =
            vec!["apps/.boincpack-incoming".to_owned(), target.clone(), self.download_dir.clone()];
        let mut files = Vec::new();
        for cell in &release.cells {
            let names = cell
                .files
                .keys()
                .map(|name| format!("{name}.sig"))
                .chain([VERSION_FILE.to_owned()]);
            let own = cell.folder.file_name();
            files.extend(names.map(|name| format!("{own}/{name}")));
            let version = VersionDir::open(&cell.folder.under(folder))?;
            arguments.extend(
                version
                    .programs()
                    .filter_map(|path| Some(format!("{own}/{}", path.file_name()?.display()))),
            );
        }
        self.put_folder(lock, LINK_FILES, &arguments, &folder.join(target), files)
    }

    /// Sends `files` from `source`, and has `finish` complete the folder before it appears.
    fn put_folder(
        &self,
        lock: &ProjectLock,
        finish: &str,
        arguments: &[String],
        source: &Path,
        files: Vec<String>,
    ) -> Result<()> {
        let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
        let put =
            self.shell.change(lock, &[UNPACK, finish, APPEAR].join("\n"), &arguments, |stdin| {
                let mut archive = tar::Builder::new(stdin);
                let mut add = |name: &str, bytes: &[u8]| -> io::Result<()> {
                    let mut header = tar::Header::new_gnu();
                    header.set_size(bytes.len() as u64);
                    header.set_mode(0o644);
                    archive.append_data(&mut header, name, bytes)
                };
                files.iter().try_for_each(|name| add(name, &fs_err::read(source.join(name))?))?;
                add(".whole", &[])?;
                archive.finish()
            });
        put.map(drop).with_context(|| format!("cannot make {} in the project", arguments[1]))
    }

    fn update_versions(&self, lock: &ProjectLock, release: &Manifest) -> Result<()> {
        self.reporter.step("Running update_versions", 0);
        let log = self
            .shell
            .change(lock, UPDATE_VERSIONS, &[], |_| Ok(()))
            .context("bin/update_versions failed")?;
        log.lines().for_each(|line| self.reporter.note(&format!("  | {line}")));
        // It exits with 0 whatever happens.
        let is_done = match self.has_database() {
            true => add_cells(release, &mut self.versions_in_database()?)? == 0,
            false => !["Error", "not found", "Can't", "not present"]
                .iter()
                .any(|sign| log.contains(sign)),
        };
        let advice = if log.contains("app not found") {
            how_to_register(release)
        } else {
            "Its output is above.".to_owned()
        };
        ensure!(is_done, "bin/update_versions did not add every cell. {advice}");
        Ok(())
    }
}
