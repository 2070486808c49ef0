//! A requirement that says where its package is: in a repository, at a URL, or on the builder.

use boincpack_support::text::check_expression_size;
use pep508_rs::MarkerTree;

const ARCHIVE_ENDINGS: [&str; 5] = [".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip"];

/// The parts of `name[extras] @ place ; marker`, of which only the place is needed.
#[derive(Clone, Debug, PartialEq)]
pub struct DirectRequirement {
    /// The package's name, if it is given.
    pub name: Option<String>,
    /// The extras with their brackets, or nothing.
    pub extras: String,
    /// A URL or a path, without `git+`, the revision or what follows `#`.
    pub place: String,
    /// What lies there.
    pub kind: DirectKind,
    /// The folder within the source that holds the package.
    pub subdirectory: Option<String>,
    /// The hash that the file must have.
    pub sha256: Option<String>,
    /// The hosts that need it.
    pub marker: MarkerTree,
}

/// What a direct requirement names.
#[derive(Clone, Debug, PartialEq)]
pub enum DirectKind {
    /// A finished wheel.
    Wheel,
    /// An archive of source.
    Archive,
    /// A folder of source.
    Folder,
    /// A git repository, with a branch, tag or commit unless its default branch is meant.
    Git(Option<String>),
}

impl DirectRequirement {
    /// `None` for a name with optional versions.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        check_expression_size(text)?;
        let (wanted, marker) = split_marker(text);
        let (name, place) = match wanted.split_once('@') {
            Some((name, place)) if !name.contains(['/', '\\', ':', '+', '$']) => {
                (Some(name.trim()), place.trim())
            }
            _ => (None, wanted.trim()),
        };
        let (place, trailing_extras) = without_extras(place);
        let (place, fragment) = place.split_once('#').unwrap_or((place, ""));
        let is_place = place.starts_with('.')
            || place.starts_with("git+")
            || place.contains(['/', '\\'])
            || file_kind(place).is_some();
        if name.is_none() && !is_place {
            return Ok(None);
        }
        let option = |key: &str| {
            let mut values =
                fragment.split('&').filter_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
            values.next().map(str::to_owned)
        };
        let name = name.map(str::to_owned).or(option("egg"));
        let (name, extras) = without_extras(name.as_deref().unwrap_or_default());
        let name = (!name.is_empty()).then(|| name.trim().parse::<pep508_rs::PackageName>());
        let refuse = |cause: &str| format!("`{text}` {cause}");
        let (place, kind) = kind_of(&place.replace('\\', "/")).map_err(refuse)?;
        let marker = match marker.trim() {
            "" => MarkerTree::TRUE,
            marker => marker.parse().map_err(|_| {
                refuse("has no marker after its `;`; write one like sys_platform == 'linux'")
            })?,
        };
        Ok(Some(Self {
            name: name
                .transpose()
                .map_err(|_| refuse("has no package's name before its `@`"))?
                .map(|name| name.to_string()),
            extras: [extras, trailing_extras].into_iter().max().unwrap_or_default().to_owned(),
            place,
            kind,
            subdirectory: option("subdirectory"),
            sha256: option("sha256"),
            marker,
        }))
    }

    /// Whether its place is a URL, or starts with a variable that may hold one.
    pub fn is_url(&self) -> bool {
        self.place.contains("://") || self.place.starts_with("${")
    }
}

/// A requirement's text before its `;`, and the marker after that. A URL may hold a `;` of its own.
pub fn split_marker(text: &str) -> (&str, &str) {
    let starts_marker = |(before, after): &(&str, &str)| {
        !before.contains("://")
            || before.ends_with(char::is_whitespace)
            || after.starts_with(char::is_whitespace)
            || after.split(';').next().is_some_and(|test| test.contains(['\'', '"']))
    };
    let mut splits = text.match_indices(';').map(|(at, _)| (&text[..at], &text[at + 1..]));
    splits.find(starts_marker).unwrap_or((text, ""))
}

/// A repository's address, and the branch, tag or commit after its `@`.
pub fn split_revision(url: &str) -> (&str, Option<&str>) {
    // An `@` before the path belongs to a user's name.
    let path = match url.split_once("://") {
        Some((_, rest)) => {
            let server = url.len() - rest.len();
            // With no `/`, a variable holds the server and the path.
            let after_variable = rest.rfind("}@").filter(|at| !rest[at + 2..].starts_with("${"));
            rest.find('/').or(after_variable).map_or(url.len(), |at| server + at)
        }
        None => 0,
    };
    match url[path..].find('@') {
        Some(at) => (&url[..path + at], Some(&url[path + at + 1..])),
        None => (url, None),
    }
}

/// The text before a last `[extras]`, and those.
fn without_extras(text: &str) -> (&str, &str) {
    text.split_at(text.rfind('[').filter(|_| text.ends_with(']')).unwrap_or(text.len()))
}

fn file_kind(place: &str) -> Option<DirectKind> {
    let path = place.split('?').next().unwrap_or_default().to_lowercase();
    let is_archive = ARCHIVE_ENDINGS.iter().any(|ending| path.ends_with(ending));
    path.ends_with(".whl")
        .then_some(DirectKind::Wheel)
        .or(is_archive.then_some(DirectKind::Archive))
}

fn kind_of(place: &str) -> Result<(String, DirectKind), &'static str> {
    if let Some(url) = place.strip_prefix("git+") {
        let (url, revision) = split_revision(url);
        return match revision
            .is_some_and(|revision| revision.is_empty() || revision.starts_with('-'))
        {
            true => Err("names no branch, tag or commit after its `@`"),
            false => Ok((url.to_owned(), DirectKind::Git(revision.map(str::to_owned)))),
        };
    }
    let scheme = place.split_once("://").map(|(scheme, _)| scheme);
    match (file_kind(place), scheme) {
        _ if place.is_empty() => Err("names no place after its `@`"),
        (_, Some(scheme)) if scheme.contains('+') => {
            Err("is in a kind of repository that is not read; use git, or a folder")
        }
        (Some(kind), _) => Ok((place.to_owned(), kind)),
        (None, None | Some("file")) => Ok((place.to_owned(), DirectKind::Folder)),
        (None, Some(_)) => {
            Err("is neither a wheel nor an archive; for a repository, write git+ before it")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(text: &str) -> String {
        let DirectRequirement { name, extras, place, kind, subdirectory, .. } =
            DirectRequirement::parse(text).unwrap().unwrap();
        format!(
            "{}{extras} {place} {kind:?} {}",
            name.unwrap_or_default(),
            subdirectory.unwrap_or_default()
        )
    }

    #[test]
    fn each_of_pips_spellings_gives_its_parts() {
        for (text, expected) in [
            (".", ". Folder"),
            (r".\my lib[gpu] ; os_name == 'nt'", "[gpu] ./my lib Folder"),
            ("own-1-py3-none-any.whl", "own-1-py3-none-any.whl Wheel"),
            (
                "My_Lib[a,b]@https://x.example/a.TAR.GZ?t=1",
                "my-lib[a,b] https://x.example/a.TAR.GZ?t=1 Archive",
            ),
            ("a @ git+ssh://git@x.example/a.git", "a ssh://git@x.example/a.git Git(None)"),
            (
                "git+https://x.example/a@fix/b#egg=a[c]&subdirectory=d",
                "a[c] https://x.example/a Git(Some(\"fix/b\")) d",
            ),
            ("a @ git+${CODE}/a@v1", "a ${CODE}/a Git(Some(\"v1\"))"),
            ("a @ git+${CODE}@fix/b", "a ${CODE} Git(Some(\"fix/b\"))"),
            ("git+${CODE}@main", "${CODE} Git(Some(\"main\"))"),
            ("a @ git+https://${CODE}@v1", "a https://${CODE} Git(Some(\"v1\"))"),
            ("a @ git+https://${KEY}@x.example/a", "a https://${KEY}@x.example/a Git(None)"),
            (
                "a @ https://x.example/a;v=1/a.zip;os_name=='nt'",
                "a https://x.example/a;v=1/a.zip Archive",
            ),
        ] {
            assert_eq!(parts(text).trim(), expected);
        }
    }

    #[test]
    fn a_name_is_no_place_and_a_place_that_cannot_be_fetched_is_refused() {
        for text in ["numpy", "a.b[c]>=1.0", "a ; platform_version == 'x/y@z'"] {
            assert_eq!(DirectRequirement::parse(text), Ok(None));
        }
        for text in [
            "a @",
            "a b @ ./c",
            "hg+https://x.example/a",
            "https://x.example/a",
            "./a ; b",
            "git+https://x.example/a@-b",
        ] {
            assert!(DirectRequirement::parse(text).is_err(), "{text}");
        }
    }
}
