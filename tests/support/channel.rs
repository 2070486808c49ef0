//! Made-up conda packages and wheels, in folders that serve as a channel and an index.

use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;

use boincpack_pack::Digest;
use serde_json::{Value, json};

pub const PLACEHOLDER: &str =
    "/build/placehold_placehold_placehold_placehold_placehold_placehold_placehold_pl";

pub struct Package {
    name: String,
    pub version: String,
    subdir: String,
    index: Value,
    paths: Vec<Value>,
    payload: tar::Builder<Vec<u8>>,
}

pub fn add_to_tar(tar: &mut tar::Builder<Vec<u8>>, path: &str, bytes: &[u8]) {
    let mut header = tar::Header::new_gnu();
    header.set_size(bytes.len() as u64);
    header.set_mode(if path.starts_with("bin/") { 0o755 } else { 0o644 });
    tar.append_data(&mut header, path, bytes).unwrap();
}

pub fn zip_of(files: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, bytes) in files {
        let stored = zip::write::SimpleFileOptions::default()
            .compression_method(zip::CompressionMethod::Stored);
        zip.start_file(
            path,
            stored.unix_permissions(if path.starts_with("bin/") { 0o755 } else { 0o644 }),
        )
        .unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

impl Package {
    pub fn new(subdir: &str, name: &str, version: &str) -> Self {
        let index = json!({ "name": name, "version": version, "build": "0", "build_number": 0, "subdir": subdir, "depends": [] });
        let name = name.to_owned();
        let version = version.to_owned();
        let subdir = subdir.to_owned();
        Self {
            name,
            version,
            subdir,
            index,
            paths: Vec::new(),
            payload: tar::Builder::new(Vec::new()),
        }
    }

    pub fn depends(mut self, specs: &[&str]) -> Self {
        self.index["depends"] = json!(specs);
        self
    }

    /// Sets one more field of its record.
    pub fn stating(mut self, key: &str, value: &str) -> Self {
        self.index[key] = json!(value);
        self
    }

    pub fn file(mut self, path: &str, bytes: impl AsRef<[u8]>) -> Self {
        add_to_tar(&mut self.payload, path, bytes.as_ref());
        self
    }

    /// `mode` is `text` or `binary`, and each `@` in `text` becomes the placeholder.
    pub fn relocated(mut self, path: &str, mode: &str, text: &str) -> Self {
        self.paths
            .push(json!({ "_path": path, "prefix_placeholder": PLACEHOLDER, "file_mode": mode }));
        self.file(path, text.replace('@', PLACEHOLDER))
    }

    pub fn link(mut self, path: &str, target: &str) -> Self {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Symlink);
        header.set_size(0);
        self.payload.append_link(&mut header, path, target).unwrap();
        self
    }

    /// Adds the package to the channel in `folder`, and gives its file's path there.
    pub fn publish(mut self, folder: &Path) -> String {
        let mut info = tar::Builder::new(Vec::new());
        add_to_tar(&mut info, "info/index.json", self.index.to_string().as_bytes());
        add_to_tar(
            &mut info,
            "info/paths.json",
            json!({ "paths": self.paths }).to_string().as_bytes(),
        );
        let stem = format!("{}-{}-0", self.name, self.version);
        let member = |kind, tar: tar::Builder<Vec<u8>>| {
            (
                format!("{kind}-{stem}.tar.zst"),
                zstd::bulk::compress(&tar.into_inner().unwrap(), 1).unwrap(),
            )
        };
        let archive = zip_of(&[member("info", info), member("pkg", self.payload)]);
        let file = format!("{}/{stem}.conda", self.subdir);
        super::write(&folder.join(&file), &archive);
        self.index["sha256"] = json!(Digest::of(&archive));
        self.index["size"] = json!(archive.len());
        for subdir in ["noarch", "linux-64", "win-64"] {
            let path = folder.join(subdir).join("repodata.json");
            let empty =
                json!({ "info": { "subdir": subdir }, "packages": {}, "packages.conda": {} });
            let mut list =
                fs::read(&path).map_or(empty, |bytes| serde_json::from_slice(&bytes).unwrap());
            if subdir == self.subdir {
                list["packages.conda"][format!("{stem}.conda")] = self.index.clone();
            }
            super::write(&path, list.to_string());
        }
        file
    }
}

/// Adds a wheel to the index in `folder`. `metadata` is extra header lines.
pub fn publish_wheel(
    folder: &Path,
    name: &str,
    version: &str,
    tag: &str,
    metadata: &str,
    files: &[(&str, &str)],
) {
    let info = format!("{name}-{version}.dist-info");
    let own = [
        (format!("{info}/RECORD"), String::new()),
        (
            format!("{info}/METADATA"),
            format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}"),
        ),
        (
            format!("{info}/WHEEL"),
            format!("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"),
        ),
    ];
    let given = files.iter().map(|(path, text)| (path.to_string(), text.to_string()));
    let wheel = zip_of(
        &own.into_iter()
            .chain(given)
            .map(|(path, text)| (path, text.into_bytes()))
            .collect::<Vec<_>>(),
    );
    let file = format!("{name}-{version}-{tag}.whl");
    let page = folder.join(name).join("index.html");
    let link = format!(
        "<a href=\"{}#sha256={}\">{file}</a>\n",
        file.replace('+', "%2B"),
        Digest::of(&wheel)
    );
    super::write(&folder.join(name).join(file), wheel);
    super::write(&page, fs::read_to_string(&page).unwrap_or_default() + &link);
}

/// Serves `folder` on loopback. `fault` may answer in a file's place.
pub fn serve(
    folder: &Path,
    fault: impl Fn(&str) -> Option<boincpack_trial::http::Response> + Send + Sync + 'static,
) -> boincpack_trial::http::Server {
    use boincpack_trial::http::{Response, Server};
    let folder = folder.to_owned();
    let server = Server::start(move |_, request| {
        let path = folder.join(request.target[1..].replace("%2B", "+"));
        let (path, headers) = if path.is_dir() {
            (path.join("index.html"), "Content-Type: text/html\r\n")
        } else {
            (path, "")
        };
        let file =
            || fs::read(&path).map_or(Response::new(404, ""), |bytes| Response::new(200, bytes));
        fault(&request.target).unwrap_or_else(|| Response { headers: headers.to_owned(), ..file() })
    });
    server.unwrap()
}
