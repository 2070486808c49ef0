//! Which of a release's files and templates a project lacks.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use boincpack_model::Manifest;
use boincpack_pack::Digest;
use boincpack_release::VersionDir;

use crate::{Project, PublishStep};

impl Project<'_> {
    pub(crate) fn uploads(&self, folder: &Path, release: &Manifest) -> Result<Vec<PublishStep>> {
        const HASH: &str = r#"while read -r name; do plain "$1/$name"
            if [ -e "$1/$name" ]; then echo "$name $(sha256sum <"$1/$name")"; fi; done"#;
        let mut missing = BTreeMap::new();
        for cell in &release.cells {
            let version = VersionDir::open(&cell.folder.under(folder))?;
            for (name, file) in &cell.files {
                let path = version.folder.join(name);
                let is_program = version.programs().any(|program| program == path);
                let step = PublishStep::Upload {
                    name: name.clone(),
                    size: file.size,
                    source: (path, file.sha256),
                    is_program,
                };
                missing.insert(name.as_str(), (file.sha256, step));
            }
        }
        let names: String = missing.keys().map(|name| format!("{name}\n")).collect();
        let found = self
            .shell
            .feed(HASH, &[&self.download_dir], |stdin| stdin.write_all(names.as_bytes()))?;
        for (name, hash) in
            String::from_utf8_lossy(&found).lines().filter_map(|line| line.split_once(' '))
        {
            ensure!(
                missing
                    .remove(name)
                    .is_none_or(|(sha256, _)| hash.starts_with(&sha256.to_string())),
                "{}/{name} in the project has other bytes than ours, and BOINC's names are immutable. \
                 If that copy is damaged, remove it and publish again",
                self.download_dir
            );
        }
        Ok(missing.into_values().map(|(_, step)| step).collect())
    }

    /// Gives their paths. One that differs from the project's gets the version in its name.
    pub(crate) fn templates(
        &self,
        folder: &Path,
        release: &Manifest,
        steps: &mut Vec<PublishStep>,
    ) -> Result<[String; 2]> {
        const LIST: &str = r#"plain "$1"; for path in "$1" "$1"_*; do if [ -f "$path" ]; then sha256sum "$path"; fi; done"#;
        let mut paths = Manifest::template_paths(&release.app);
        for path in &mut paths {
            let bytes = fs_err::read(folder.join(&*path))?;
            let listing = self.shell.text(LIST, &[path])?;
            let existing: Vec<(&str, &str)> =
                listing.lines().filter_map(|line| line.split_once("  ")).collect();
            if let Some((_, same)) =
                existing.iter().find(|(hash, _)| *hash == Digest::of(&bytes).to_string())
            {
                *path = same.to_string();
                continue;
            }
            let names = [path.clone(), format!("{path}_{}", release.version)];
            let free = names.iter().find(|name| existing.iter().all(|(_, taken)| taken != name));
            *path = free
                .with_context(|| {
                    format!("{} in the project is not this release's; move it away", names[1])
                })?
                .clone();
            steps.push(PublishStep::Template { path: path.clone(), bytes });
        }
        Ok(paths)
    }
}
