//! The software bill of materials, in CycloneDX 1.5.

use std::collections::{BTreeMap, BTreeSet};

use boincpack_model::{Manifest, PackageSummary, Source, normalise_name};
use serde_json::{Value, json};

/// It holds no time or serial number, so that equal releases have equal bills.
pub fn of(release: &Manifest) -> Value {
    let mut components = BTreeMap::new();
    let cells: BTreeSet<String> = release.cells.iter().map(|cell| cell.name()).collect();
    let mut dependencies = vec![json!({ "ref": "app", "dependsOn": cells })];
    for cell in &release.cells {
        let name = cell.name();
        let packages: BTreeMap<String, Value> =
            cell.packages.iter().filter_map(component).collect();
        dependencies.push(json!({ "ref": name, "dependsOn": Vec::from_iter(packages.keys()) }));
        components.extend(packages);
        let own = json!({ "type": "application", "bom-ref": name, "name": name, "version": release.version });
        components.insert(name, own);
    }
    json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {
            "tools": { "components": [{ "type": "application", "name": "boincpack", "version": env!("CARGO_PKG_VERSION") }] },
            "component": { "type": "application", "bom-ref": "app", "name": release.app, "version": release.version },
        },
        "components": Vec::from_iter(components.into_values()),
        "dependencies": dependencies,
    })
}

/// By its package URL. Files that belong to no package have none.
fn component(PackageSummary { owner, archive, .. }: &PackageSummary) -> Option<(String, Value)> {
    let encoded =
        |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let (kind, scheme, name) = match owner.source {
        Source::Conda => ("library", "conda", owner.name.clone()),
        Source::Pypi => ("library", "pypi", normalise_name(&owner.name)),
        Source::Data => ("data", "generic", owner.name.clone()),
        Source::Hub => ("machine-learning-model", "huggingface", owner.name.clone()),
        Source::Files => return None,
    };
    let name = Vec::from_iter(name.split('/').map(encoded)).join("/");
    let mut purl = format!("pkg:{scheme}/{name}@{}", encoded(&owner.version));
    let mut component = json!({ "type": kind, "name": owner.name, "version": owner.version });
    if let Some(archive) = archive {
        let (subdir, file) = archive.file.rsplit_once('/').unwrap_or(("", &archive.file));
        let qualifiers = [
            ("channel", archive.channel.as_deref().unwrap_or_default()),
            ("file_name", file),
            ("subdir", subdir),
        ];
        let qualifiers = qualifiers.iter().filter(|(_, value)| !value.is_empty());
        let qualifiers: Vec<String> =
            qualifiers.map(|(key, value)| format!("{key}={}", encoded(value))).collect();
        purl += &format!("?{}", qualifiers.join("&"));
        component["hashes"] = json!([{ "alg": "SHA-256", "content": archive.sha256 }]);
    }
    if let Some(license) = &owner.license {
        component["licenses"] = json!([{ "license": { "name": license } }]);
    }
    component["purl"] = json!(purl);
    component["bom-ref"] = json!(purl);
    Some((purl, component))
}
