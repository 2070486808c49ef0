//! Key files.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boincpack_boinc::signing::{PrivateKey, PublicKey};
use boincpack_model::SignedWith;
use boincpack_support::decoding::read_text;
use boincpack_support::files::set_mode;
use boincpack_support::interrupts::uninterrupted;
use boincpack_support::progress::Reporter;

use crate::manifest::PUBLIC_KEY_FILE;

const PRIVATE_KEY_FILE: &str = "code_sign_private";

/// A private key, and whether it is the project's or a throwaway.
pub struct SigningKey {
    pub(crate) key: PrivateKey,
    pub(crate) kind: SignedWith,
}

impl SigningKey {
    /// Reads a key file.
    pub fn read(path: &Path) -> Result<Self> {
        // An error would show the path.
        ensure!(
            !path.to_string_lossy().trim_start().starts_with("1024\n")
                && path.as_os_str().len() < 1000,
            "--key takes a file's name; put the key's own text in BOINCPACK_KEY"
        );
        Ok(Self::new(read_private(path)?))
    }

    /// `source` says where the text is from.
    pub fn parse(source: &str, text: &str) -> Result<Self> {
        let key = PrivateKey::parse(text.trim_start_matches('\u{feff}'));
        Ok(Self::new(key.with_context(|| format!("cannot sign with {source}"))?))
    }

    /// A number that only this key holds, by which a stray copy of it is known in any format.
    pub fn secret(&self) -> Vec<u8> {
        self.key.secret_bytes()
    }

    fn new(key: PrivateKey) -> Self {
        let development =
            development_folder().and_then(|folder| read_private(&folder.join(PRIVATE_KEY_FILE)));
        let is_development =
            development.is_ok_and(|development| development.public() == key.public());
        let kind = if is_development { SignedWith::DevelopmentKey } else { SignedWith::ProjectKey };
        Self { key, kind }
    }

    /// The user's own throwaway key, made at first use, outside any checkout and output.
    pub fn development(reporter: &dyn Reporter) -> Result<Self> {
        let folder = development_folder()?;
        let path = folder.join(PRIVATE_KEY_FILE);
        // Should two first runs race, one makes the key and both use it.
        let made = if path.exists() { Ok(()) } else { generate(&folder).map(drop) };
        let key = Self::read(&path).map_err(|error| made.err().unwrap_or(error))?;
        reporter.note(&format!(
            "No --key given: signing with the development key {}, which no project should trust.",
            path.display()
        ));
        Ok(key)
    }
}

fn development_folder() -> Result<PathBuf> {
    let data = dirs::data_dir()
        .context("there is no home folder for a development key; give --key or --unsigned")?;
    Ok(data.join("boincpack").join("development-key"))
}

fn read_private(path: &Path) -> Result<PrivateKey> {
    PrivateKey::parse(&read_text(path)?)
        .with_context(|| format!("cannot sign with {}", path.display()))
}

/// Reads a public key's file.
pub fn read_public(path: &Path) -> Result<PublicKey> {
    PublicKey::parse(&read_text(path)?)
        .with_context(|| format!("cannot verify with {}", path.display()))
}

/// Makes a key pair under BOINC's usual names, and gives the private and the public path.
pub fn generate(folder: &Path) -> Result<[PathBuf; 2]> {
    let paths = [PRIVATE_KEY_FILE, PUBLIC_KEY_FILE].map(|name| folder.join(name));
    for path in &paths {
        ensure!(
            path.symlink_metadata().is_err(),
            "{} exists, and a key is never overwritten: clients that trust it would refuse every \
             later version. Name another folder",
            path.display()
        );
    }
    fs_err::create_dir_all(folder)?;
    let key = PrivateKey::generate()?;
    if !folder.join(".gitignore").exists() {
        fs_err::write(folder.join(".gitignore"), format!("/{PRIVATE_KEY_FILE}\n"))?;
    }
    let halves = [(&paths[0], key.to_text()?, 0o600), (&paths[1], key.public().to_text(), 0o644)];
    uninterrupted(|| {
        halves.into_iter().try_for_each(|(path, text, mode)| -> Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(text.as_bytes())?;
            set_mode(file.path(), mode)?;
            file.as_file().sync_all()?;
            file.persist_noclobber(path)
                .with_context(|| format!("cannot write {}", path.display()))?;
            Ok(())
        })
    })?;
    Ok(paths)
}
