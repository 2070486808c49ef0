//! Locked packages for which a lock gives the files, and no index.
//!
//! By its name and version alone, such a package could be a stranger's on the public index.

use std::collections::BTreeSet;

use boincpack_recipe::{WheelPython, build_tag};

use crate::draft::{Draft, SourceLine};
use crate::provenance::LockedFiles;
use crate::python_version::Hosts;

/// The public index and its mirrors keep each file under its hash, in three parts.
fn is_public(address: &str) -> bool {
    let folders = address.split('#').next().unwrap_or_default().rsplit('/').skip(1).take(3);
    let is_hash = |folder: &&str| folder.chars().all(|c| c.is_ascii_hexdigit());
    folders.filter(is_hash).map(str::len).eq([60, 2, 2])
}

fn file_name(address: &str) -> String {
    let path = address.split(['#', '?']).next().unwrap_or_default();
    path.rsplit('/').next().unwrap_or_default().replace("%2B", "+")
}

impl LockedFiles {
    fn best_for(&self, hosts: &Hosts) -> Option<&String> {
        let python = WheelPython { minor: hosts.python_minor, is_free_threaded: false };
        let merit = |address: &String| {
            let name = file_name(address);
            let worst = hosts.wheel_tags.iter().map(|tag| tag.fit(&name, python)).min()??;
            Some((worst, build_tag(&name)))
        };
        let wheels = self.files.iter().filter(|address| merit(address).is_some());
        let source = self.files.iter().find(|address| !file_name(address).ends_with(".whl"));
        wheels.max_by_key(|address| merit(address)).or(source)
    }
}

/// Names such a package by its file, unless the project says which index has it.
pub fn settle(draft: &mut Draft, hosts: &[Hosts]) {
    let mut replaced = BTreeSet::new();
    for package in std::mem::take(&mut draft.locked_files) {
        let LockedFiles { name, line, system, marker, files, lock } = &package;
        let is_tied = draft.packages.values().any(|packages| packages.index_for.contains_key(name));
        if is_tied
            || files.iter().all(|file| is_public(file) || draft.indexes.knows_server_of(file))
        {
            continue;
        }
        let place = SourceLine(lock, 0);
        replaced.insert((*system, line.clone()));
        draft.packages_for(*system).build.remove(name);
        let needs_it = |hosts: &&Hosts| {
            system.is_none_or(|system| system == hosts.system)
                && marker.evaluate(&hosts.markers, &[])
        };
        let chosen = Vec::from_iter(
            hosts.iter().filter(needs_it).map(|hosts| (hosts.system, package.best_for(hosts))),
        );
        let is_shared =
            chosen.len() == hosts.len() && chosen.iter().all(|(_, file)| *file == chosen[0].1);
        for (system, file) in chosen {
            match file {
                Some(file) => crate::requirements::add_requirement(place, &format!("{name} @ {file}"), (!is_shared).then_some(system), draft),
                None => draft.refuse(place, format!("no file of {name} is for {system} and this Python; name the platforms that it serves with --platform")),
            }
        }
        draft.note(place, "a package that is not from the public index is named by its file");
    }
    for (system, packages) in &mut draft.packages {
        packages.pypi.0.retain(|line, _| !replaced.contains(&(*system, line.clone())));
    }
}
