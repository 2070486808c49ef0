//! Where a tree's symbolic links lead, as the system would follow them.

use std::collections::HashMap;

use boincpack_pack::TreePath;

/// Linux gives up after this many links in one path.
const MOST_HOPS: u32 = 40;

/// Each link's target as written, by the link's path.
#[derive(Default)]
pub struct Links(HashMap<String, String>);

/// Why a path leads to no place in the tree.
#[derive(Debug, PartialEq)]
pub enum Astray {
    Outside,
    Circle,
}

impl Links {
    /// A link that was claimed under a linked folder is also known where it really lies.
    pub fn new<'a>(links: impl Iterator<Item = (&'a TreePath, &'a str)>) -> Self {
        let mut links = Vec::from_iter(links);
        links.sort_by_key(|(path, _)| path.ancestors().count());
        let mut known = Self::default();
        for (path, target) in &links {
            known.0.insert(path.to_string(), target.to_string());
        }
        for (path, target) in links {
            if let Ok(folder) = known.real_path(path.parent().unwrap_or_default()) {
                known.0.entry(joined(&folder, path.file_name())).or_insert(target.to_owned());
            }
        }
        known
    }

    /// Follows the links in every part of `path`.
    pub fn real_path(&self, path: &str) -> Result<String, Astray> {
        self.follow(String::new(), path, &mut 0)
    }

    /// The place that a link at `path` names. It may be another link, but has no `..`: that goes
    /// up from where the part before it really is.
    pub fn destination(&self, path: &TreePath, target: &str) -> Result<String, Astray> {
        let parts = Vec::from_iter(target.split('/'));
        let (upward, downward) =
            parts.split_at(parts.iter().rposition(|part| *part == "..").map_or(0, |last| last + 1));
        if target.is_empty() || target.starts_with('/') {
            return Err(Astray::Outside);
        }
        let folder = self.real_path(path.parent().unwrap_or_default())?;
        let start = self.follow(folder, &upward.join("/"), &mut 0)?;
        let names = downward.iter().filter(|part| !matches!(**part, "" | "."));
        Ok(names.fold(start, |place, name| joined(&place, name)))
    }

    fn follow(&self, mut place: String, path: &str, hops: &mut u32) -> Result<String, Astray> {
        if path.starts_with('/') {
            return Err(Astray::Outside);
        }
        for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
            place = match (part, self.0.get(&joined(&place, part))) {
                ("..", _) if place.is_empty() => return Err(Astray::Outside),
                ("..", _) => place.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned(),
                (_, None) => joined(&place, part),
                (_, Some(_)) if *hops >= MOST_HOPS => return Err(Astray::Circle),
                (_, Some(target)) => {
                    *hops += 1;
                    self.follow(place, target, hops)?
                }
            };
        }
        Ok(place)
    }
}

fn joined(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn going_up_starts_where_a_linked_folder_really_is() {
        let path = |text| TreePath::new(text).unwrap();
        let known = [(path("short"), "a/b/c"), (path("round"), "round"), (path("short/up"), "..")];
        let links = Links::new(known.iter().map(|(path, target)| (path, *target)));
        for (link, target, expected) in [
            ("x", "short/../file", Ok("a/b/file")),
            ("x", "short/file", Ok("short/file")),
            ("x", "a/b/c/up/../file", Ok("a/file")),
            ("short/x", "../../../file", Ok("file")),
            ("x", "a/../../file", Err(Astray::Outside)),
            ("x", "round/../file", Err(Astray::Circle)),
        ] {
            assert_eq!(links.destination(&path(link), target), expected.map(str::to_owned));
        }
    }
}
