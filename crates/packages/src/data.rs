//! Reading a set of data as a package: from the builder, or as its lock pins it.

use std::ops::Bound;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use boincpack_cache::download::{self, Download};
use boincpack_cache::{Area, Builder, store};
use boincpack_model::{Owner, Source};
use boincpack_pack::{Digest, TreePath};
use boincpack_recipe::{DataFile, DataPin, DataSet, DataSource};
use boincpack_support::decoding::ensure_plain_file;
use boincpack_support::units::bytes;
use boincpack_tree::{Content, Files, Item, Origin, TreeFile, tree_path};
use rayon::prelude::*;
use url::Url;

use crate::folder::{self, LinkHandling};
use crate::{Package, hub};

/// A version's few hundred files would each have nearly a gigabyte.
const LARGEST_SET: u64 = 100_000_000_000;
/// By name, as PyTorch's files and `.npz` are zip files too, and must stay whole.
const ARCHIVE_ENDINGS: [&str; 11] = [
    ".zip", ".tar", ".tgz", ".txz", ".tzst", ".tbz", ".tbz2", ".tar.gz", ".tar.xz", ".tar.zst",
    ".tar.bz2",
];
/// What version control, the hub's tools and file managers leave in a folder.
const LEFTOVERS: [&str; 5] = [".git", ".cache", ".DS_Store", "__MACOSX", "Thumbs.db"];

/// Refuses a set of so many bytes, before any is read.
pub fn ensure_small_enough(size: u64) -> Result<()> {
    ensure!(
        size <= LARGEST_SET,
        "it has {}, and a set may have {}, as a BOINC version holds few files; pick fewer with `include`, or send each job its part as an input",
        bytes(size),
        bytes(LARGEST_SET)
    );
    Ok(())
}

/// `pin` is the lock's, which a set from a server has.
pub fn read(
    builder: Builder,
    name: &str,
    set: &DataSet,
    source: &DataSource,
    pin: Option<&DataPin>,
) -> Result<Package> {
    let pin = || pin.context("the lock lacks it; lock again");
    let files = match source {
        DataSource::Local(path) if path.is_dir() => of_folder(builder, set, path)?,
        DataSource::Local(path) => {
            let hint = if set.from.matches('/').count() == 1 && !set.from.starts_with(['.', '/']) {
                format!(". For a model on the hub, write hf://{}", set.from)
            } else {
                String::new()
            };
            ensure!(
                path.exists(),
                "{} does not exist; `from` is a path from the recipe's folder{hint}",
                path.display()
            );
            ensure_plain_file(path)?;
            ensure_small_enough(fs_err::metadata(path)?.len())?;
            let content = builder.cache.content_of(path, &fs_err::metadata(path)?)?;
            let name = tree_path(path.file_name().unwrap_or_default().to_string_lossy())?;
            of_file(builder, set, name, content, path)?
        }
        DataSource::Url(url) => {
            let [file] = &pin()?.files[..] else {
                bail!("the lock is damaged; delete it to solve anew")
            };
            let (content, path) = fetch(builder, name, file, url.clone())?;
            of_file(builder, set, file.path.clone(), content, &path)?
        }
        DataSource::Hub { id, revision } => {
            return of_hub(builder, name, set, id, revision, pin()?);
        }
    };
    ensure_no_placeholder(&files)?;
    let version = Digest::of_json(&files).short(12);
    Ok(Package::new(
        Owner { license: set.license.clone(), ..Owner::new(Source::Data, name, &version) },
        files,
    ))
}

/// Whether a file of this name is unpacked.
fn is_archive(name: &str) -> bool {
    ARCHIVE_ENDINGS.iter().any(|ending| name.to_lowercase().ends_with(ending))
}

/// What git or a server leaves in the place of a file that it has not fetched.
fn ensure_no_placeholder(files: &Files) -> Result<()> {
    for (path, item) in files {
        let Item::File(TreeFile { content, .. }) = item else { continue };
        ensure!(
            content.size() > 1024 || !content.starts_with(b"version https://git-lfs")?,
            "{path} is only Git LFS's pointer to that file; run `git lfs pull`"
        );
        if files.len() == 1 && !path.as_str().to_lowercase().contains("htm") {
            let start = content
                .read_range(0, content.size().min(100))?
                .trim_ascii_start()
                .to_ascii_lowercase();
            ensure!(
                !start.starts_with(b"<!doctype html") && !start.starts_with(b"<html"),
                "{path} is a web page, such as one that asks for a login; name the file itself in `from`"
            );
        }
    }
    Ok(())
}

/// Puts what each link leads to in its place, as in a folder. One that leads nowhere stays.
fn follow_links(files: &mut Files) -> Result<()> {
    const LONGEST_CHAIN: usize = 8;
    const MOST_FILES: usize = 1_000_000;
    for _ in 0..LONGEST_CHAIN {
        let links = Vec::from_iter(files.iter().filter_map(|(path, item)| match item {
            Item::Symlink(target) => Some((path.clone(), path.resolve_link(target)?)),
            _ => None,
        }));
        for (link, target) in links {
            let from_target =
                files.range::<str, _>((Bound::Included(target.as_str()), Bound::Unbounded));
            let copies = from_target
                .map_while(|(path, item)| Some((path.as_str().strip_prefix(&target)?, item)));
            let copies = copies.filter(|(rest, _)| rest.is_empty() || rest.starts_with('/'));
            let copies =
                Vec::from_iter(copies.map(|(rest, item)| (format!("{link}{rest}"), item.clone())));
            // What holds a link itself has its turn once that has been followed.
            if copies.is_empty() || copies.iter().any(|(_, item)| matches!(item, Item::Symlink(_)))
            {
                continue;
            }
            ensure!(
                files.len() + copies.len() <= MOST_FILES,
                "with its links followed it has over {MOST_FILES} files; pack fewer"
            );
            files.remove(&link);
            for (path, item) in copies {
                files.insert(tree_path(path)?, item);
            }
        }
    }
    Ok(())
}

fn is_leftover(path: &str) -> bool {
    path.split('/').any(|part| LEFTOVERS.contains(&part))
}

/// Only the files that are picked are read. Links are followed, as a snapshot in the hub's cache has only those.
fn of_folder(builder: Builder, set: &DataSet, root: &Path) -> Result<Files> {
    builder.reporter.step(&format!("Reading {}", root.display()), 0);
    let mut visits = folder::FolderVisits::default();
    let mut found = Vec::new();
    let walk = walkdir::WalkDir::new(root).follow_links(true).into_iter();
    for entry in walk.filter_entry(|entry| {
        entry.depth() == 0 || !is_leftover(&entry.file_name().to_string_lossy())
    }) {
        let (path, size) = match entry {
            Ok(entry) if entry.file_type().is_dir() => {
                visits.count(&entry)?;
                continue;
            }
            Ok(entry) => (entry.path().to_owned(), entry.metadata()?.len()),
            // It stops the release only if it is picked.
            Err(error) => {
                (error.path().filter(|path| *path != root).map(Path::to_owned).ok_or(error)?, 0)
            }
        };
        found.push((
            path.strip_prefix(root)?.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"),
            path,
            size,
        ));
    }
    set.pick(&mut found, |(name, ..)| name)?;
    ensure_small_enough(found.iter().map(|(.., size)| size).sum())?;
    let files = found
        .par_iter()
        .map(|(_, path, _)| folder::read(builder.cache, root, path, LinkHandling::Follow));
    Ok(files.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// An archive is unpacked, and any other file keeps its `name`.
fn of_file(
    builder: Builder,
    set: &DataSet,
    name: TreePath,
    content: Content,
    path: &Path,
) -> Result<Files> {
    let mut files = match is_archive(name.as_str()) {
        true => store::load_or_fill(builder.cache, Area::Unpacked, content.sha256, |writer| {
            writer.add_archive(path, "")
        })
        .with_context(|| format!("cannot unpack {name}"))?,
        false => Files::from([(name, Item::File(TreeFile::plain(content, false)))]),
    };
    follow_links(&mut files)?;
    let mut files = Vec::from_iter(files);
    files.retain(|(path, item)| !is_leftover(path.as_str()) && *item != Item::Folder);
    set.pick(&mut files, |(path, _)| path.as_str())?;
    if let Some((path, Item::Symlink(target))) =
        files.iter().find(|(_, item)| matches!(item, Item::Symlink(_)))
    {
        bail!(
            "{path} is a link to {target}, which leads to no file in the archive; exclude it, or pack what it leads to"
        );
    }
    let sizes = files
        .iter()
        .map(|(_, item)| if let Item::File(file) = item { file.content.size() } else { 0 });
    ensure_small_enough(sizes.fold(0, u64::saturating_add))?;
    Ok(files.into_iter().collect())
}

/// Lays the model out as the hub's libraries cache one.
fn of_hub(
    builder: Builder,
    name: &str,
    set: &DataSet,
    id: &str,
    revision: &str,
    pin: &DataPin,
) -> Result<Package> {
    let commit = pin.commit.as_deref().context("the lock is damaged; delete it to solve anew")?;
    let mut files = Files::new();
    let mut add = |path: String, content| {
        files.insert(tree_path(&path)?, Item::File(TreeFile::plain(content, false)));
        anyhow::Ok(())
    };
    for file in &pin.files {
        let (content, _) =
            fetch(builder, name, file, hub::file_url(id, commit, file.path.as_str())?)?;
        add(format!("{}/{}", hub::snapshot(id, commit), file.path), content)?;
    }
    for name in ["main", revision] {
        add(
            format!("{}/refs/{name}", hub::cache_folder(id)),
            Content::of_bytes(commit.as_bytes()),
        )?;
    }
    // Older releases of transformers write this if it is missing.
    add("version.txt".to_owned(), Content::of_bytes(b"1"))?;
    let license = set.license.clone().or(pin.license.clone());
    Ok(Package::new(Owner { license, ..Owner::new(Source::Hub, id, commit) }, files))
}

/// Also gives its place in the cache.
fn fetch(
    builder: Builder,
    set: &str,
    file: &DataFile,
    url: Url,
) -> Result<(Content, std::path::PathBuf)> {
    let DataFile { path: name, size, sha256 } = file;
    let mut path = download::cached(builder.cache, *sha256)?;
    if path.is_none() {
        download::fetch_all(builder, &[Download { name: name.to_string(), url, sha256: Some(*sha256), size: *size }])
            .with_context(|| format!("{name} is not to be had as it was locked; to take what is there now, run `lock --upgrade {set}`"))?;
        path = download::cached(builder.cache, *sha256)?;
    }
    let path = path.context("it left the cache")?;
    let size = fs_err::metadata(&path)?.len();
    Ok((Content::new(Origin::File { path: path.as_path().into(), offset: 0 }, size, *sha256), path))
}
