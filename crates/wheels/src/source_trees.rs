//! Laying out a package's source for a build: a commit of a repository, an archive, or a folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use boincpack_cache::Cache;
use boincpack_pack::Digest;
use boincpack_packages::folder::FolderVisits;
use boincpack_recipe::LOCK_FILE_NAME;
use boincpack_support::decoding::ensure_plain_file;
use boincpack_support::files::{is_executable, set_mode, symlink};
use boincpack_support::text::last_lines;
use boincpack_tree::{Files, Item};
use url::Url;
use walkdir::{DirEntry, WalkDir};

/// What builds and tools leave at the top of a source folder.
const LEFT_AT_TOP: [&str; 6] = ["build", "dist", ".boincpack", ".eggs", ".pixi", ".tox"];
/// A folder that holds one of these is an environment, a cache, a release or a store of keys.
const MARKS_OF_NO_SOURCE: [&str; 5] =
    ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "release.fingerprint", "code_sign_private"];

/// Runs git in `folder`, and gives what it prints.
fn git_in(folder: &Path, arguments: &[&str]) -> Result<String> {
    let mut git = Command::new("git");
    // The same bytes on any builder, and no prompt that nobody sees.
    git.args(["-c", "core.autocrlf=false", "-c", "core.eol=lf"]).env("GIT_TERMINAL_PROMPT", "0");
    // A hook that has started us has set these for its own repository.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let output =
        git.args(arguments).current_dir(folder).output().context("cannot start git; install it")?;
    ensure!(output.status.success(), "{}", last_lines(&output.stderr, 10));
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

/// Puts a revision, or else the default branch, into an empty folder. Gives its commit.
pub fn check_out(url: &Url, revision: Option<&str>, folder: &Path) -> Result<String> {
    let git = |arguments: &[&str]| git_in(folder, arguments);
    // With its history, from which many packages take their version.
    git(&["clone", "--quiet", "--no-checkout", "--", url.as_str(), "."])
        .context("cannot clone it; check its address and your access")?;
    let revision = revision.unwrap_or("HEAD");
    let commit_of = |name: &str| {
        git(&["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")])
    };
    let commit = commit_of(revision)
        .or_else(|_| {
            git(&["fetch", "--quiet", "--", "origin", revision])
                .and_then(|_| commit_of("FETCH_HEAD"))
        })
        .with_context(|| {
            format!("it has no `{revision}`; name a branch, tag or commit that it has")
        })?;
    git(&["checkout", "--quiet", "--detach", &commit])?;
    git(&["submodule", "--quiet", "update", "--init", "--recursive"])?;
    Ok(commit)
}

/// Writes an archive's files into an empty folder, and gives the folder that holds them all.
pub fn write_out(files: &Files, folder: &Path) -> Result<PathBuf> {
    for (path, item) in files {
        let place = path.under(folder);
        if let Item::File(file) = item {
            fs_err::create_dir_all(place.parent().unwrap_or(folder))?;
            file.content.check()?;
            std::io::copy(&mut file.content.open()?, &mut fs_err::File::create(&place)?)?;
            set_mode(&place, if file.executable { 0o755 } else { 0o644 })?;
        }
    }
    // Last, and never within another link, so that nothing is written through one.
    for (path, item) in files {
        let place = path.under(folder);
        if let Item::Symlink(target) = item
            && !place.ancestors().take_while(|above| *above != folder).any(Path::is_symlink)
        {
            fs_err::create_dir_all(place.parent().unwrap_or(folder))?;
            symlink(target, &place)?;
        }
    }
    let top = Vec::from_iter(fs_err::read_dir(folder)?.flatten().map(|entry| entry.path()));
    Ok(match &top[..] {
        [only] if only.is_dir() => only.clone(),
        _ => folder.to_owned(),
    })
}

/// The files of a folder that can bear on a build.
pub struct SourceFolder {
    root: PathBuf,
    files: Vec<PathBuf>,
    pub fingerprint: Digest,
}

impl SourceFolder {
    pub fn read(cache: &Cache, root: &Path) -> Result<Self> {
        ensure!(
            root.is_dir(),
            "{} is no folder; a path starts at the recipe's folder",
            root.display()
        );
        let walk = WalkDir::new(root).min_depth(1).follow_links(true).sort_by_file_name();
        let mut files = Vec::new();
        let mut hashes = Vec::new();
        let mut visits = FolderVisits::default();
        for entry in walk.into_iter().filter_entry(is_source) {
            let entry = match entry {
                // Such as an editor's lock, which is a link that leads nowhere.
                Err(error) if error.path().is_some_and(|path| !path.exists()) => continue,
                entry => entry?,
            };
            visits.count(&entry)?;
            // git would wait for ever on a pipe of this name.
            if entry.file_name() == ".gitignore" {
                ensure_plain_file(entry.path())?;
            }
            if entry.file_type().is_file() {
                let path = entry.path().strip_prefix(root)?;
                let metadata = entry.metadata()?;
                let name = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
                hashes.push((
                    name,
                    cache.content_of(entry.path(), &metadata)?.sha256,
                    is_executable(&metadata),
                ));
                files.push(path.to_owned());
            }
        }
        // What git ignores may be left out of the wheel.
        let ignored =
            git_in(root, &["ls-files", "--others", "--ignored", "--exclude-standard", "-z"])
                .unwrap_or_default();
        let ignored = HashSet::<&str>::from_iter(ignored.split('\0'));
        let hashes =
            Vec::from_iter(hashes.iter().map(|file| (file, ignored.contains(file.0.as_str()))));
        Ok(Self { root: root.to_owned(), files, fingerprint: Digest::of_json(&hashes) })
    }

    /// Where the folder stands in its repository's history, from which a build may take a version.
    pub fn history(&self) -> String {
        git_in(&self.root, &["describe", "--tags", "--always"]).unwrap_or_default()
    }

    /// A build runs on a copy, so that it leaves nothing in the folder and finds nothing of an
    /// earlier one. Gives the copy's place within `folder`.
    pub fn copy_to(&self, folder: &Path) -> Result<PathBuf> {
        let repository = git_in(&self.root, &["rev-parse", "--show-toplevel"]).ok();
        let mut copy_root = folder.to_owned();
        if let Some(top) = &repository {
            copy_root.push(git_in(&self.root, &["rev-parse", "--show-prefix"])?);
            git_in(folder, &["clone", "--quiet", "--shared", "--no-checkout", "--", top, "."])?;
        }
        for file in &self.files {
            let copy = copy_root.join(file);
            fs_err::create_dir_all(copy.parent().unwrap_or(folder))?;
            fs_err::copy(self.root.join(file), copy)?;
        }
        if let Some(top) = repository {
            imitate_work_tree(Path::new(&top), folder, &copy_root)?;
        }
        Ok(copy_root)
    }
}

/// Builds ask git which files are ignored, and whether any has changed. This has the clone at
/// `copy`, which holds only `package`, answer as the repository at `top` would.
fn imitate_work_tree(top: &Path, copy: &Path, package: &Path) -> Result<()> {
    let own_file =
        |name| git_in(top, &["rev-parse", "--git-path", name]).map(|path| top.join(path));
    let mut copied = vec![
        (own_file("index")?, copy.join(".git/index")),
        (own_file("info/exclude")?, copy.join(".git/info/exclude")),
    ];
    for above in package.strip_prefix(copy)?.ancestors().skip(1) {
        copied.push((top.join(above).join(".gitignore"), copy.join(above).join(".gitignore")));
    }
    for (from, to) in copied.into_iter().filter(|(from, _)| from.is_file()) {
        fs_err::create_dir_all(to.parent().unwrap_or(copy))?;
        fs_err::copy(from, to)?;
    }
    let absent = git_in(copy, &["ls-files", "--deleted", "-z"])?;
    for names in Vec::from_iter(absent.split_terminator('\0')).chunks(200) {
        git_in(copy, &[&["update-index", "--skip-worktree", "--"], names].concat())?;
    }
    Ok(())
}

fn is_source(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_left_over = entry.file_type().is_dir()
        && (name.ends_with(".egg-info")
            || entry.depth() == 1 && LEFT_AT_TOP.contains(&&*name)
            || MARKS_OF_NO_SOURCE.iter().any(|mark| entry.path().join(mark).exists()));
    !is_left_over && ![".git", "__pycache__", LOCK_FILE_NAME].contains(&&*name)
}
