//! The part of the report in which a download can be explored. `explorer.js` draws it.

use std::collections::HashMap;

use boincpack_model::{Cell, FileDownload, Manifest, PackageDownload};
use boincpack_pack::{HostPath, Root};
use boincpack_recipe::literal_pattern;
use maud::{Markup, PreEscaped, html};
use serde_json::{Value, json};

/// Nothing, for a release that does not say where its bytes go.
pub fn of(release: &Manifest) -> Markup {
    let cells = release.original_cells().filter(|cell| !cell.download_by_package.is_empty());
    let cells = Vec::from_iter(cells.map(describe_cell));
    if cells.is_empty() {
        return Markup::default();
    }
    // Without a `<`, no name can end the element or open a comment in it.
    let data = Value::from(cells).to_string().replace('<', "\\u003c");
    html! {
        (PreEscaped(include_str!("explorer.html")))
        script type="application/json" id="cells" { (PreEscaped(data)) }
        script { (PreEscaped(include_str!("explorer.js"))) }
    }
}

fn describe_cell(cell: &Cell) -> Value {
    let installed =
        cell.packages.iter().map(|listed| (listed.owner.to_string(), listed.installed_size));
    let installed: HashMap<String, u64> = installed.collect();
    let describe_package = |PackageDownload { package, size, files }: &PackageDownload| {
        json!({
            "name": package,
            "size": size,
            "installed": installed.get(package),
            "files": Vec::from_iter(files.iter().map(describe_file)),
        })
    };
    json!({
        "name": cell.name(),
        "size": cell.download_size,
        "isSplit": cell.group.is_some(),
        "packages": Vec::from_iter(cell.download_by_package.iter().map(describe_package)),
    })
}

fn describe_file(
    FileDownload { path, size, installed_size, split_saving }: &FileDownload,
) -> Value {
    // `exclude` reaches only the environment.
    let is_in_environment = HostPath::parse(path).is_none_or(|path| path.root == Root::Env);
    json!({
        "name": path,
        "size": size,
        "installed": installed_size,
        "split": split_saving,
        "pattern": is_in_environment.then(|| literal_pattern(path)),
    })
}
