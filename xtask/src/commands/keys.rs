//! Keys and signatures.

use std::path::Path;

use anyhow::Result;
use boincpack_model::Manifest;
use boincpack_pack::SplitFiles;
use boincpack_project::Project;
use boincpack_release::{Signer, keys, read_manifest};
use boincpack_support::text::counted;
use serde_json::json;

use crate::terminal::Terminal;
use crate::{flags, settings};

pub fn keygen(flags: &flags::KeygenFlags, terminal: &Terminal) -> Result<()> {
    let [private, public] = keys::generate(&flags.dir)?;
    terminal.print(&json!({ "private": private, "public": public }), || {
        format!(
            "{}: keep it offline, and keep a copy\n{}: goes in the project's keys/ folder",
            private.display(),
            public.display()
        )
    })
}

pub fn sign(flags: &flags::SignFlags, terminal: &Terminal) -> Result<()> {
    let key = settings::signing_key(flags.key.as_deref())?;
    let published =
        |place: &String| Project::open(place, terminal)?.published(&read_manifest(&flags.dir)?);
    let published = flags.project.as_ref().map(published).transpose()?;
    let manifest =
        Signer { key: key.as_ref(), published: published.as_ref() }.sign(&flags.dir, terminal)?;
    report("Signed", &manifest, &flags.dir, terminal)
}

pub fn verify(flags: &flags::VerifyFlags, terminal: &Terminal) -> Result<()> {
    let trusted = flags.key.as_deref().map(keys::read_public).transpose()?;
    let split_files = if flags.every_file { SplitFiles::Whole } else { SplitFiles::ByBlobs };
    let manifest = boincpack_release::verify(&flags.dir, trusted.as_ref(), split_files, terminal)?;
    report("Verified", &manifest, &flags.dir, terminal)
}

fn report(verb: &str, manifest: &Manifest, folder: &Path, terminal: &Terminal) -> Result<()> {
    let Manifest { app, version, signed_with, cells, .. } = manifest;
    let files: usize = cells.iter().map(|cell| cell.files.len()).sum();
    let data = json!({ "app": app, "version": version, "signed_with": signed_with, "cells": cells.len(), "files": files });
    terminal.print(&data, || {
        format!(
            "{verb} {app} {version} in {}: {} in {}.",
            folder.display(),
            counted(files, "file"),
            counted(cells.len(), "cell")
        )
    })
}
