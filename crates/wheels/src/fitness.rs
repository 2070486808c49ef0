//! Reading a wheel that no index has vouched for, and holding it against the platform.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use boincpack_binaries::Binary;
use boincpack_cache::{download, fetch_and_unpack};
use boincpack_model::normalise_name;
use boincpack_pack::Digest;
use boincpack_packages::{metadata_field, read_member};
use boincpack_recipe::{DirectRequirement, WheelOrigin, WheelPin, WheelPlatform};
use boincpack_target::Os;
use boincpack_tree::{Files, Item};

use crate::{WheelResolver, layout};

impl WheelResolver<'_> {
    /// The pin of a wheel in the cache. Fails if the platform's hosts cannot run it.
    pub(crate) fn pin_of_file(
        &self,
        file: String,
        sha256: Digest,
        origin: WheelOrigin,
        built_with: Vec<String>,
    ) -> Result<WheelPin> {
        let files = self.open(&file, sha256)?;
        let metadata = metadata_of(&files)?;
        let field = |name| {
            metadata_field(&metadata, name)
                .next()
                .with_context(|| format!("{file} states no {name}"))
        };
        let name = normalise_name(field("Name")?);
        let version = field("Version")?.to_owned();
        let platform = &self.platform.name;
        let os = self.platform.os;
        let fits = self.wheel_tag.fit(&file, self.python.for_wheels()).is_some();
        match origin {
            WheelOrigin::Wheel { .. } => ensure!(
                fits,
                "{file} is not for Python {} on {platform}; list it only for the systems that it serves, as under [env.when.linux]",
                self.python_version
            ),
            _ if fits && !is_only_for_other_system(&files, os) => {
                self.check_glibc(&file, &files)?
            }
            WheelOrigin::Index { .. } => bail!(
                "it is compiled, and {file} does not serve {platform}. Build {name} {version} on {os} with \
                 `pip wheel`, and put that wheel in a folder that [env] indexes lists; or take it from conda"
            ),
            _ => bail!(
                "it is compiled, and {file} does not serve {platform}. Build it on {os} with `pip wheel`, list \
                 that file under [env.when.{os}] pypi, and move this requirement under [env.when.{}]",
                Os::HOST
            ),
        }
        Ok(WheelPin { name, version, file, sha256, built_with, origin: Some(origin) })
    }

    /// The path of a wheel that has just been fetched or built.
    pub(crate) fn cached(&self, pin: &WheelPin) -> Result<PathBuf> {
        download::cached(self.builder.cache, pin.sha256)?
            .with_context(|| format!("{} has left the cache; try again", pin.file))
    }

    /// The packages that a wheel asks for by their places.
    pub(crate) fn needed_by_url(&self, pin: &WheelPin) -> Result<Vec<String>> {
        let metadata = metadata_of(&self.open(&pin.file, pin.sha256)?)?;
        let needs = metadata_field(&metadata, "Requires-Dist");
        Ok(needs.filter_map(|line| DirectRequirement::parse(line).ok()??.name).collect())
    }

    fn open(&self, file: &str, sha256: Digest) -> Result<Files> {
        let gone = |_: &[usize]| bail!("{file} has left the cache; try again");
        Ok(fetch_and_unpack(self.builder, &[(file, sha256)], gone)?.remove(0))
    }

    /// A wheel from the builder's own compiler does not say which glibc it needs.
    fn check_glibc(&self, file: &str, files: &Files) -> Result<()> {
        let WheelPlatform::Manylinux { glibc_minor } = self.wheel_tag else {
            return Ok(());
        };
        for (path, item) in files {
            let Item::File(member) = item else { continue };
            let needed =
                Binary::read(member.content.open()?)?.and_then(|binary| binary.linking?.glibc);
            if let Some((major, minor)) = needed.filter(|needed| *needed > (2, glibc_minor)) {
                bail!(
                    "{path} in {file} needs glibc {major}.{minor}, and hosts of {} may have 2.{glibc_minor}. Set CC and \
                     CXX to compilers for that, such as conda-forge's gcc and gxx with sysroot_linux-64=2.{glibc_minor}, \
                     and for C++ add libstdcxx to [env] conda; or supply a manylinux wheel",
                    self.platform.name
                );
            }
        }
        Ok(())
    }
}

fn metadata_of(files: &Files) -> Result<String> {
    let path = format!("{}/METADATA", layout::dist_info(files)?);
    read_member(files, &path)?.with_context(|| format!("it has no {path}, so it is not a wheel"))
}

/// Some builds compile a library and still call their wheel pure.
fn is_only_for_other_system(files: &Files, os: Os) -> bool {
    let has = |endings: &[&str]| {
        files.keys().any(|path| endings.iter().any(|end| path.as_str().ends_with(end)))
    };
    let for_linux = has(&[".so"]);
    let for_windows = has(&[".dll", ".pyd"]);
    let (own, foreign) = match os {
        Os::Linux => (for_linux, for_windows),
        Os::Windows => (for_windows, for_linux),
    };
    os != Os::HOST && foreign && !own
}
