//! Jobs' inputs in the download folder. Each is named by its content, so equal ones are there once.

use std::collections::BTreeSet;
use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use boincpack_pack::Digest;
use boincpack_support::files::{set_mode, unless_missing};

use crate::batch::Batch;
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

fn incoming(project: &Project, batch: &Batch) -> PathBuf {
    project.downloads.folder.join(format!(".boincpack-incoming-{}", batch.id))
}

/// A file gets its name only once it is whole.
pub fn receive(project: &Project, batch: &Batch, from: &mut dyn BufRead) -> Result<()> {
    let turn = fs_err::File::open(&batch.folder)?;
    turn.file().lock()?;
    fs_err::create_dir_all(&project.downloads.folder)?;
    let incoming = incoming(project, batch);
    while let Some(announced) = read_line::<JobFile>(from)? {
        let mut bytes = Read::take(&mut *from, announced.size);
        let arrived =
            copy_and_describe(&announced.name, &mut bytes, &mut fs_err::File::create(&incoming)?);
        if arrived.as_ref().ok() != Some(&announced) {
            fs_err::remove_file(&incoming)?;
        }
        ensure!(
            arrived? == announced,
            "a job's {} has arrived damaged; submit again",
            announced.name
        );
        let path = path(project, announced.sha256);
        if let Some(folder) = path.parent().filter(|folder| !folder.exists()) {
            fs_err::create_dir_all(folder)?;
            // Whatever our umask, the web server must be able to read these.
            set_mode(folder, 0o2775)?;
        }
        set_mode(&incoming, 0o644)?;
        forget_md5(&path)?;
        fs_err::rename(&incoming, &path)?;
    }
    Ok(())
}

/// `create_work` keeps a file's MD5 beside it.
fn forget_md5(path: &Path) -> Result<()> {
    Ok(unless_missing(fs_err::remove_file(path.with_extension("md5")))?)
}

/// Deletes those of a batch's inputs that no other batch has.
pub fn remove(project: &Project, batch: &Batch) -> Result<()> {
    let of = |batch: &Batch| {
        let inputs = batch.jobs()?.into_iter().flat_map(|job| job.inputs);
        anyhow::Ok(BTreeSet::from_iter(inputs.map(|input| input.sha256)))
    };
    let mut unused = of(batch)?;
    for other in Batch::all(project)?.iter().filter(|other| other.id != batch.id) {
        unused = &unused - &of(other)?;
    }
    for path in unused.into_iter().map(|sha256| path(project, sha256)) {
        forget_md5(&path)?;
        unless_missing(fs_err::remove_file(path))?;
    }
    Ok(unless_missing(fs_err::remove_file(incoming(project, batch)))?)
}
