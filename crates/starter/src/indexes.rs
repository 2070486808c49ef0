//! Where a project's Python packages come from: its indexes, and the packages that are tied to one.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use boincpack_cache::Builder;
use boincpack_recipe::{PackagePattern, parse_requirement};
use boincpack_target::Os;
use boincpack_wheels::{DEFAULT_INDEX, PAGE_OF_LINKS, is_default_index};
use indexmap::IndexSet;
use pep508_rs::MarkerTree;
use url::Url;

use crate::draft::{Draft, SourceLine};
use crate::provenance::{Indexes, PlacedTie};
use crate::python_version::Hosts;

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    PageForEachPackage,
    /// One page of links, or a folder of wheels.
    Flat,
}

/// A package, and the one index that it may come from.
pub struct Tie<'a> {
    /// It may hold `*`.
    pub package: &'a str,
    pub index: &'a str,
    pub layout: Layout,
    pub marker: MarkerTree,
    pub system: Option<Os>,
    /// A lock's word counts only where the project's own file says nothing.
    pub is_from_lock: bool,
}

impl<'a> Tie<'a> {
    pub fn new(package: &'a str, index: &'a str) -> Self {
        let layout = Layout::PageForEachPackage;
        Self { package, index, layout, marker: MarkerTree::TRUE, system: None, is_from_lock: false }
    }

    pub fn of_lock(package: &'a str, index: &'a str) -> Self {
        Self { is_from_lock: true, ..Self::new(package, index) }
    }

    pub fn add_to(self, place: SourceLine, draft: &mut Draft) {
        let Self { package, index, layout, marker, system, is_from_lock } = self;
        let package = match PackagePattern::try_from(package.to_owned()) {
            Ok(package) => package,
            Err(error) => return draft.refuse(place, error),
        };
        let Some(mut index) = located(place, index, layout, draft) else { return };
        if layout == Layout::Flat && is_address(&index) {
            index.insert_str(0, PAGE_OF_LINKS);
        }
        let file = place.0.to_owned();
        draft.indexes.ties.push(PlacedTie { package, index, marker, system, is_from_lock, file });
    }
}

fn is_address(text: &str) -> bool {
    text.contains("://") || text.starts_with("${")
}

/// An index as the recipe writes it.
fn located(place: SourceLine, written: &str, layout: Layout, draft: &mut Draft) -> Option<String> {
    if written == DEFAULT_INDEX {
        return Some(written.to_owned());
    }
    let local =
        Url::parse(written).ok().filter(|url| url.scheme() == "file" && written.contains("://"));
    let folder = match local.and_then(|url| url.to_file_path().ok()) {
        Some(path) if path.is_dir() => path,
        _ if is_address(written) => return draft.address(place, written),
        _ => place.0.with_file_name(written.trim_start_matches("file:")),
    };
    if !folder.is_dir() {
        draft.refuse(place, format!("{} is no folder; correct its path", folder.display()));
        return None;
    }
    match layout {
        Layout::Flat => draft.path_from_recipe(&folder).ok().map(|path| match path.as_str() {
            "" | DEFAULT_INDEX => format!("./{path}"),
            _ => path,
        }),
        // A recipe takes a bare path for a folder of wheels.
        Layout::PageForEachPackage => {
            Some(Url::from_file_path(folder.canonicalize().ok()?).ok()?.into())
        }
    }
}

/// The name that PyTorch's indexes end in tells which CUDA they are for.
fn hint_from(place: SourceLine, address: &str, draft: &mut Draft) {
    draft.call_for_build(
        place,
        address.trim_end_matches('/').rsplit('/').next().unwrap_or_default(),
    );
}

/// An index that is searched before the default one.
pub fn add_index(place: SourceLine, address: &str, draft: &mut Draft) {
    let index = located(place, address, Layout::PageForEachPackage, draft);
    draft.indexes.searched.extend(index);
    hint_from(place, address, draft);
}

/// An index that takes the place of the default one.
pub fn replace_default(place: SourceLine, address: &str, draft: &mut Draft) {
    add_later_index(place, address, draft);
    draft.indexes.lacks_default = true;
}

/// An index that is searched after the project's others.
pub fn add_later_index(place: SourceLine, address: &str, draft: &mut Draft) {
    let index = located(place, address, Layout::PageForEachPackage, draft);
    draft.indexes.last.extend(index);
    hint_from(place, address, draft);
}

/// A page or a folder of wheels.
pub fn add_links(place: SourceLine, address: &str, draft: &mut Draft) {
    match located(place, address, Layout::Flat, draft) {
        Some(page) if is_address(&page) => drop(draft.indexes.pages.insert(page)),
        folder => draft.indexes.searched.extend(folder),
    }
}

impl Indexes {
    pub fn is_empty(&self) -> bool {
        self.searched.is_empty()
            && self.last.is_empty()
            && self.pages.is_empty()
            && self.ties.is_empty()
    }

    /// Whether the project has an index or page on the server of this file.
    pub fn knows_server_of(&self, file: &str) -> bool {
        let server = |text: &str| Url::parse(text).ok().map(|url| url.origin());
        let own = server(file);
        own.is_some() && self.searched.iter().chain(&self.pages).any(|index| server(index) == own)
    }
}

/// Lets the index of each listed package speak for the platforms.
pub fn add_hints(draft: &mut Draft) -> Result<()> {
    let lines = draft.packages.values().flat_map(|packages| packages.pypi.texts());
    let listed = HashSet::<String>::from_iter(
        lines.filter_map(|line| Some(parse_requirement(line).ok()?.name.to_string())),
    );
    let ours: MarkerTree = "sys_platform == 'linux' and platform_system == 'Linux' or sys_platform == 'win32' and platform_system == 'Windows'".parse()?;
    let is_used = |tie: &&PlacedTie| {
        (!tie.package.is_exact() || listed.contains(&tie.package.0))
            && !tie.marker.is_disjoint(&ours)
    };
    let used =
        draft.indexes.ties.iter().filter(is_used).map(|tie| (tie.file.clone(), tie.index.clone()));
    for (file, index) in IndexSet::<_>::from_iter(used) {
        hint_from(SourceLine(&file, 0), &index, draft);
    }
    Ok(())
}

/// Turns what the files have said into the recipe's `indexes`, `default_index` and `index_for`.
pub fn settle(draft: &mut Draft, hosts: &[Hosts], builder: Builder) -> Result<()> {
    let Indexes { searched, last, ties, .. } = &mut draft.indexes;
    let ties = std::mem::take(ties);
    let mut names = HashMap::new();
    for address in searched.iter().chain(&*last).chain(ties.iter().map(|tie| &tie.index)) {
        if !names.contains_key(address) {
            // The recipe leaves the default index unnamed, so that a mirror can serve it.
            let name = if is_default_index(builder, address)? { DEFAULT_INDEX } else { address };
            names.insert(address.clone(), name.to_owned());
        }
    }
    searched.append(last);
    *searched = searched.iter().map(|address| names[address].clone()).collect();
    let has_default = searched.contains(DEFAULT_INDEX);
    // It is searched last anyway.
    if searched.last().is_some_and(|index| index == DEFAULT_INDEX) {
        searched.pop();
    }
    draft.indexes.lacks_default &= !has_default;

    let Indexes { searched, pages, lacks_default, .. } = &draft.indexes;
    let all = searched.iter().chain(pages).map(String::as_str);
    let all = Vec::from_iter(all.chain((!lacks_default).then_some(DEFAULT_INDEX)));
    let only = if let [only] = all[..] { Some(only.to_owned()) } else { None };
    let mut tables = Vec::new();
    for hosts in hosts {
        let mut table = ties_on(hosts, &ties, &names, draft);
        // A tie to the only index says nothing, unless it is an exception to a pattern.
        if !table.keys().any(|name| name.contains('*')) {
            table.retain(|_, index| !only.as_ref().is_some_and(|only| is_same(only, index)));
        }
        tables.push((hosts.system, table));
    }
    for (system, table) in &tables {
        for (name, index) in table {
            let is_shared = tables.iter().all(|(_, other)| other.get(name) == Some(index));
            let packages = draft.packages_for((!is_shared).then_some(*system));
            packages.index_for.insert(name.clone(), index.clone());
        }
    }
    Ok(())
}

fn is_same(index: &str, other: &str) -> bool {
    index.trim_end_matches('/') == other.trim_end_matches('/')
}

fn ties_on(
    hosts: &Hosts,
    ties: &[PlacedTie],
    names: &HashMap<String, String>,
    draft: &mut Draft,
) -> BTreeMap<String, String> {
    let counts = |tie: &&PlacedTie| {
        tie.system.is_none_or(|system| system == hosts.system)
            && tie.marker.evaluate(&hosts.markers, &[])
    };
    let (locked, stated): (Vec<_>, Vec<_>) =
        ties.iter().filter(counts).partition(|tie| tie.is_from_lock);
    let mut table = BTreeMap::<String, String>::new();
    for tie in stated.into_iter().chain(locked) {
        let index = &names[&tie.index];
        let first = table.entry(tie.package.0.clone()).or_insert_with(|| index.clone());
        if !tie.is_from_lock && !is_same(first, index) {
            let package = &tie.package;
            draft.refuse(
                tie.file.display(),
                format!("{package} is tied both to {first} and to {index}; keep one"),
            );
        }
    }
    table
}
