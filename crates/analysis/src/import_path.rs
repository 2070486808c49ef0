//! Where a platform's Python looks for modules.

use anyhow::Result;
use boincpack_model::ImportPath;
use boincpack_pack::{HostPath, Root};
use boincpack_packages::Python;
use boincpack_target::Os;

use crate::Subject;

pub fn of(subject: &Subject) -> Result<Option<ImportPath>> {
    let Some(python) = &subject.environment.python else {
        return Ok(None);
    };
    let stdlib = Root::Env.join(&python.stdlib);
    let extensions = match python.os {
        Os::Linux => stdlib.join("lib-dynload"),
        Os::Windows => Root::Env.join("DLLs"),
    };
    let added = added_folders(subject, python)?.into_iter().filter_map(|added| added.destination);
    let own =
        [stdlib, extensions, Root::Env.join(&python.site_packages())].into_iter().chain(added);
    let mut folders = subject.folders_in("PYTHONPATH");
    folders.extend(own.map(|folder| folder.to_string()));
    Ok(Some(ImportPath { minor: python.minor, folders }))
}

/// A line of a `.pth` or `.egg-link` file.
pub struct AddedFolder<'a> {
    /// The file that it stands in.
    pub file: &'a HostPath,
    /// The line as it is written.
    pub line: String,
    /// Where it leads, unless that is outside the install.
    pub destination: Option<HostPath>,
}

/// The folders that packages add to Python's search path.
pub fn added_folders<'a>(subject: &'a Subject, python: &Python) -> Result<Vec<AddedFolder<'a>>> {
    let site_packages = Root::Env.join(&python.site_packages());
    let adds_folders = |path: &HostPath| {
        (path.inside.ends_with(".pth") || path.inside.ends_with(".egg-link"))
            && path.folder() == site_packages
    };
    let mut added = Vec::new();
    for file in subject.host.files().filter(|file| adds_folders(file.path)) {
        for line in file.text()?.lines().map(str::trim_end) {
            if line.is_empty()
                || ["#", "import ", "import\t"].iter().any(|start| line.starts_with(start))
            {
                continue;
            }
            let path = line.replace('\\', "/");
            let is_absolute = path.starts_with(['/', '$']) || path.get(1..2) == Some(":");
            let path =
                if is_absolute { HostPath::parse(&path) } else { Some(site_packages.join(&path)) };
            let destination = path.and_then(|path| subject.host.real_path(&path));
            added.push(AddedFolder { file: file.path, line: line.to_owned(), destination });
        }
    }
    Ok(added)
}
