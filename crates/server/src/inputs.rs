//! Jobs' inputs in the download folder. Each is named by its content, so equal ones are there once.

use std::collections::BTreeSet;
use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use boincpack_pack::Digest;
use boincpack_support::files::{set_mode, unless_missing};

use crate::batch::Batch;
use crate::chains;
use crate::project::Project;
use crate::protocol::{JobFile, copy_and_describe, read_line};

pub fn name(sha256: Digest) -> String {
    format!("input-{}", sha256.short(32))
}

pub fn path(project: &Project, sha256: Digest) -> PathBuf {
    project.downloads.path(&name(sha256))
}

/// One that a crash has damaged counts as lacking.
pub fn lacking(project: &Project, batch: &Batch, numbers: &[usize]) -> Result<Vec<Digest>> {
    let jobs = batch.jobs()?;
    let inputs = numbers.iter().filter_map(|number| jobs.get(*number)).flat_map(|job| &job.inputs);
    let wanted = BTreeSet::from_iter(inputs.map(|input| input.sha256));
    let is_there =
        |sha256: Digest| Digest::of_file(&path(project, sha256)).is_ok_and(|found| found == sha256);
    Ok(wanted.into_iter().filter(|sha256| !is_there(*sha256)).collect())
}

/// The two ways by which an input arrives, which may be in use at once.
const UPLOADED: &str = "uploaded";
const CARRIED: &str = "carried";

fn incoming(project: &Project, batch: &Batch, way: &str) -> PathBuf {
    project.downloads.folder.join(format!(".boincpack-{way}-{}", batch.id))
}

pub fn receive(project: &Project, batch: &Batch, from: &mut dyn BufRead) -> Result<()> {
    let turn = fs_err::File::open(&batch.folder)?;
    turn.file().lock()?;
    while let Some(announced) = read_line::<JobFile>(from)? {
        let bytes = &mut Read::take(&mut *from, announced.size);
        ensure!(
            store_by_way_of(&incoming(project, batch, UPLOADED), project, &announced, bytes)?,
            "a job's {} has arrived damaged; submit again",
            announced.name
        );
    }
    Ok(())
}

/// For a file that the project has. Says whether its bytes were the right ones.
pub fn store(
    project: &Project,
    batch: &Batch,
    file: &JobFile,
    bytes: &mut dyn Read,
) -> Result<bool> {
    store_by_way_of(&incoming(project, batch, CARRIED), project, file, bytes)
}

/// A file gets its name only once it is whole.
fn store_by_way_of(
    incoming: &Path,
    project: &Project,
    file: &JobFile,
    bytes: &mut dyn Read,
) -> Result<bool> {
    let path = path(project, file.sha256);
    if let Some(folder) = path.parent().filter(|folder| !folder.exists()) {
        fs_err::create_dir_all(folder)?;
        // Whatever our umask, the web server must be able to read these.
        set_mode(folder, 0o2775)?;
    }
    let arrived = copy_and_describe(&file.name, bytes, &mut fs_err::File::create(incoming)?);
    if arrived.as_ref().ok() != Some(file) {
        fs_err::remove_file(incoming)?;
        return Ok(arrived.map(|_| false)?);
    }
    set_mode(incoming, 0o644)?;
    forget_md5(&path)?;
    fs_err::rename(incoming, &path)?;
    Ok(true)
}

/// `create_work` keeps a file's MD5 beside it.
fn forget_md5(path: &Path) -> Result<()> {
    Ok(unless_missing(fs_err::remove_file(path.with_extension("md5")))?)
}

/// Deletes those of a batch's inputs that no other batch has.
pub fn remove(project: &Project, batch: &Batch) -> Result<()> {
    let of = |batch: &Batch| {
        let jobs = batch.jobs()?;
        let mut inputs = chains::carried_outputs(batch, &jobs)?;
        inputs.extend(jobs.iter().flat_map(|job| &job.inputs).map(|input| input.sha256));
        anyhow::Ok(inputs)
    };
    let mut unused = of(batch)?;
    for other in Batch::all(project)?.iter().filter(|other| other.id != batch.id) {
        unused = &unused - &of(other)?;
    }
    for path in unused.into_iter().map(|sha256| path(project, sha256)) {
        forget_md5(&path)?;
        unless_missing(fs_err::remove_file(path))?;
    }
    Ok([UPLOADED, CARRIED]
        .iter()
        .try_for_each(|way| unless_missing(fs_err::remove_file(incoming(project, batch, way))))?)
}
