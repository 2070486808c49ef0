//! Publishing: verify, lock the project, plan, and make the steps.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use boincpack_model::{Manifest, SignedWith};
use boincpack_pack::SplitFiles;
use boincpack_release::{own_public_key, read_manifest};

use crate::{Project, Publication, Risk};

/// How to publish.
#[derive(Clone, Copy)]
pub struct PublishOptions<'a> {
    /// The risks to run.
    pub allowed: &'a [Risk],
    /// Whether the app's older versions are deprecated once this one is in.
    pub retires: bool,
    /// Whether to register the app, and to add and start its daemons.
    pub sets_up: bool,
    /// The server's program on this machine, if the project is to have it.
    pub program: Option<&'a Path>,
    /// Whether to change nothing.
    pub is_dry_run: bool,
}

impl Project<'_> {
    /// Whether any of its daemons runs the server's program, which a publication then keeps current.
    pub fn runs_our_program(&self) -> bool {
        self.daemons.run_our_program()
    }

    /// Puts the release in `folder` into the project.
    pub fn publish(&self, folder: &Path, options: &PublishOptions) -> Result<Publication> {
        let PublishOptions { allowed, retires, sets_up, is_dry_run, .. } = *options;
        let release = self.verified(folder)?;
        self.warn_without_database("nothing guards its other apps and queued work");
        let lock = (!is_dry_run).then(|| self.shell.lock(self.reporter)).transpose()?;
        let publication = self.plan(folder, &release, options)?;
        if !sets_up && let Some(lacking) = self.missing_daemons(&release)? {
            self.reporter.note(&format!("warning: {lacking}"));
        }
        if let Some(lock) = lock {
            let made = publication
                .steps
                .iter()
                .try_for_each(|step| self.make(&lock, step, folder, &release));
            made.context(
                "publishing stopped. Mend the cause and publish again, which finishes it",
            )?;
            let has_repinned =
                self.has_database() && self.repin(&self.versions_in_database()?, &release.app)?;
            // Also with nothing to retire, as the last run may have ended just before this.
            if retires || has_repinned {
                self.have_database_reread(&lock, allowed)?;
            }
        }
        Ok(publication)
    }

    fn verified(&self, folder: &Path) -> Result<Manifest> {
        let shown = folder.display();
        let advice = "run `sign` on it with the project's private key";
        match read_manifest(folder)?.signed_with {
            SignedWith::Nothing => bail!("{shown} is not signed; {advice}"),
            SignedWith::DevelopmentKey => {
                bail!("{shown} is signed with a development key; {advice}")
            }
            SignedWith::ProjectKey => {}
        }
        let is_trusted = own_public_key(folder)? == self.key;
        ensure!(is_trusted, "{shown} is signed with another key than the project's; {advice}");
        boincpack_release::verify(folder, Some(&self.key), SplitFiles::ByBlobs, self.reporter)
    }
}
