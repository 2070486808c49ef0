//! Sets of data: where they come from, what a change costs, and what is said of them.

use std::collections::BTreeSet;

use boincpack_pack::{Index, Root};
use boincpack_release::VersionDir;
use boincpack_support::progress::Silent;

use super::ready_folder;
use crate::support::channel::{serve, zip_of};
use crate::support::{BOTH_SYSTEMS, NO_TRIAL, Sandbox, assert_has, noise, snapshot, workspace};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

fn with_data(platforms: &str, tables: &str) -> Sandbox {
    let sandbox = ready_folder(platforms);
    sandbox.add_tables(tables);
    sandbox
}

fn version(sandbox: &Sandbox, release: &str, cell: usize) -> VersionDir {
    VersionDir::open(&sandbox.path(&sandbox.cell(release, cell))).unwrap()
}

/// Installs the set `name` of `dist` into a folder of that name, and gives its files.
fn unpack(sandbox: &Sandbox, name: &str) -> Vec<String> {
    let version = version(sandbox, "dist", 0);
    let _ = std::fs::remove_dir_all(sandbox.path(name));
    version
        .unpack(&version.index.trees[&Root::data(name).unwrap()], &sandbox.path(name), &Silent)
        .unwrap();
    snapshot(&sandbox.path(name)).into_keys().collect()
}

/// Small float32 numbers, of which the bytes of the exponent are few.
fn weights(seed: u64, len: usize) -> Vec<u8> {
    let numbers = noise(seed, len);
    numbers
        .as_chunks()
        .0
        .iter()
        .flat_map(|bits| (i32::from_le_bytes(*bits) as f32 * 1e-11).to_le_bytes())
        .collect()
}

#[test]
fn a_change_downloads_little_more_than_itself_and_both_systems_share_the_packs() {
    let sandbox = with_data(BOTH_SYSTEMS, "[data.model]\nfrom = \"../weights\"");
    let mut bytes = weights(1, 150_000_000);
    sandbox.write("weights/model.bin", &bytes);
    (0..300).for_each(|number| {
        sandbox.write(&format!("weights/small/{number}"), noise(number, 100_000))
    });
    sandbox.ok("release r --quick --out first");
    let [windows, linux] = [0, 1].map(|cell| {
        version(&sandbox, "first", cell).index.trees.remove(&Root::data("model").unwrap()).unwrap()
    });
    assert_eq!(windows, linux);
    let packed: u64 = linux.packs.iter().map(|pack| pack.size).sum();
    assert!(packed < 30_000_000 + 150_000_000 * 84 / 100, "{packed}");
    let download = || {
        sandbox.ok("release r --quick");
        sandbox.json("diff first dist")["cells"][0]["download_size"].as_u64().unwrap()
    };
    sandbox.write("r/env/bin/tool", "#!/bin/sh\n");
    assert!(download() < 100_000);

    bytes.splice(70_000_001..70_000_001, weights(2, 400_000).into_iter().chain([7]));
    sandbox.write("weights/model.bin", &bytes);
    assert!(download() < 45_000_000);
    assert_has(&sandbox.ok("diff first dist"), &["model"]);
    sandbox.ok("verify dist --every-file");
    unpack(&sandbox, "model");
    assert_eq!(snapshot(&sandbox.path("model")), snapshot(&sandbox.path("weights")));
}

#[test]
fn a_file_an_archive_a_url_and_a_hub_model_are_pinned_picked_and_described() {
    let mut sandbox = ready_folder(r#"["linux-cpu"]"#);
    let zip = zip_of(
        &["a.csv", "d/b.csv", "notes.txt", "__MACOSX/._a.csv"]
            .map(|name| (name.to_owned(), name.into())),
    );
    for path in ["r/tables.zip", "r/model.pt", "web/my%20tables.zip"] {
        sandbox.write(path, &zip);
    }
    for (id, license) in [("me/tiny", "mit"), ("other", "cc0-1.0")] {
        let listing = format!(
            r#"{{"sha": "{COMMIT}", "gated": false, "cardData": {{"license": "{license}"}}, "siblings": [{{"rfilename": "w/a.bin"}}, {{"rfilename": "huge.h5"}}]}}"#
        );
        sandbox.write(&format!("web/api/models/{id}/revision/main?blobs=true"), listing);
        sandbox.write(&format!("web/{id}/resolve/{COMMIT}/w/a.bin"), id);
    }
    let server = serve(&sandbox.path("web"), |_| None);
    sandbox.variables.push(("HF_ENDPOINT", server.url()));
    sandbox.add_tables(&format!(
        "[data]\nfile.from = 'model.pt'\narchive = {{ from = 'tables.zip', include = ['**/*.csv'], license = 'CC-BY-4.0' }}\n\
         url = {{ from = '{}my%20tables.zip', exclude = ['d'] }}\n\
         hub = {{ from = 'hf://me/tiny', include = ['w'] }}\nsecond = {{ from = 'https://huggingface.co/other', exclude = ['*.h5'] }}",
        server.url()
    ));
    sandbox.fails("release r --quick --locked", &["stale for [data.hub]"]);
    sandbox.ok("release r --quick");
    assert_eq!(
        ["file", "archive", "url"].map(|name| unpack(&sandbox, name).join(" ")),
        ["model.pt", "a.csv d/b.csv", "a.csv notes.txt"]
    );
    unpack(&sandbox, "hub");
    assert_eq!(sandbox.read("hub/models--me--tiny/refs/main"), COMMIT);
    let variables = version(&sandbox, "dist", 0).index.job.variables;
    assert_eq!(
        (variables["HF_HUB_CACHE"].as_str(), variables["HF_HUB_OFFLINE"].as_str()),
        ("$DATA/hub", "1")
    );
    assert_eq!(
        sandbox.read(&(variables["BOINCPACK_DATA_SECOND"].replace("$DATA/", "") + "/w/a.bin")),
        "other"
    );

    let lock = sandbox.read("r/recipe.lock");
    assert!(
        lock.contains("format = 3") && lock.contains(COMMIT) && !lock.contains("127.0.0.1"),
        "{lock}"
    );
    assert_has(
        &sandbox.read("dist/announcement.txt"),
        &["me/tiny (", "under the licence mit", "archive (12 B), under the licence CC-BY-4.0"],
    );
    assert_has(
        &sandbox.read("dist/sbom.cdx.json"),
        &[&format!("pkg:huggingface/me/tiny@{COMMIT}"), "pkg:generic/archive@", "cc0-1.0"],
    );
    assert_has(&sandbox.read("dist/report.html"), &["me/tiny 0123456789ab (data)", "CC-BY-4.0"]);

    sandbox.write("web/my%20tables.zip", zip_of(&[("new".to_owned(), Vec::new())]));
    sandbox.ok("release r --quick --locked");
    sandbox.ok("clean");
    sandbox.fails("release r --quick", &["[data.url]", "lock --upgrade url", "and the lock says"]);
    sandbox.ok("lock r --upgrade url");
    sandbox.ok("release r --quick --locked");
    assert_eq!(unpack(&sandbox, "url"), ["new"]);

    sandbox.edit("web/api/models/other/revision/main?blobs=true", "false", "\"manual\"");
    sandbox.fails("lock r --upgrade second", &["other is gated", "download it yourself"]);
    sandbox.edit("r/recipe.toml", "me/tiny", "me/gone");
    sandbox.fails("lock r", &["[data.hub]", "gives no me/gone", "404"]);
}

#[test]
fn a_set_that_cannot_ship_is_refused_with_its_name() {
    let sandbox = with_data(r#"["linux-cpu"]"#, "");
    let recipe = sandbox.read("r/recipe.toml");
    sandbox.write("r/set/a", "1");
    sandbox.write("r/secret/.netrc", "machine example.org login me password s3cretpassword\n");
    sandbox.write("r/cut.tar.gz", "no archive");
    sandbox.write("r/huge/a", "");
    std::fs::File::create(sandbox.path("r/huge/a")).unwrap().set_len(1 << 40).unwrap();
    for (table, causes) in [
        ("[data.m]\nfrom = 'me/model'", ["[data.m]", "write hf://me/model"]),
        ("[data.m]\nfrom = 'huge'", ["[data.m]", "a set may have 100.00 GB"]),
        ("[data.m]\nfrom = 'cut.tar.gz'", ["[data.m]", "cannot unpack cut.tar.gz"]),
        ("[data.m]\nfrom = 'set'\ninclude = ['*.onnx']", ["`*.onnx`", "It has a"]),
        ("[data.m]\nfrom = 's3://bucket'", ["[data.m]", "https URL"]),
        ("[data.m]\nfrom = 'hf://a/b/c'", ["[data.m]", "names no model"]),
        ("[data.'../M']\nfrom = 'set'", ["../M", "small letters"]),
        ("[data.m]\nfrom = '..'", ["lies within", "--out"]),
        ("[data.m]\nfrom = 'secret'", ["$DATA/m/.netrc", "exclude"]),
        (
            "[data.m]\nfrom = 'set'\n[env.variables]\nA = '$DATA/m/b'",
            ["names $DATA/m/b", "the folders $DATA/m"],
        ),
    ] {
        sandbox.write("r/recipe.toml", format!("{recipe}\n{table}"));
        sandbox.fails("release r --quick", &causes);
    }
}

#[test]
fn the_announcement_counts_inputs_and_a_large_sticky_one_is_pointed_to_data() {
    let sandbox =
        with_data(r#"["linux-cpu"]"#, "[workunit]\ninputs = ['db', 'query']\nsticky = ['db']");
    let megabytes = |word: &str| {
        let text = sandbox.read("dist/announcement.txt");
        let size = text.lines().find_map(|line| line.trim().strip_prefix(word)).unwrap();
        boincpack_support::units::parse_size(size).unwrap() as f64 / 1e6
    };
    sandbox.ok("release r --quick");
    let before = ["Download:", "Disk:"].map(megabytes);
    sandbox.write("r/sample/db", vec![0; 30_000_000]);
    sandbox.write("r/sample/query", vec![0; 10_000_000]);
    assert_has(&sandbox.ok("release r --quick"), &["sticky input has 30.0 MB", "[data]"]);
    assert_eq!(
        [(megabytes("Download:") - before[0]).round(), megabytes("Disk:") - before[1]],
        [40.0, 50.0]
    );
}

#[test]
fn a_trial_that_wants_a_model_from_the_hub_prints_the_lines_to_add() {
    needs_namespaces!();
    let sandbox = ready_folder(r#"["linux-cpu"]"#).sharing_cache();
    sandbox.edit("r/recipe.toml", NO_TRIAL, "");
    let error = "OSError: We couldn't connect to 'https://huggingface.co' to load the files";
    sandbox.write("r/env/bin/tool", format!("#!/bin/sh\ncat >&2 <<END\n  model = AutoModel.from_pretrained(\"me/tiny-v2\")\n{error}\nEND\nexit 1\n"));
    sandbox.fails("check r", &["[data.model]", "from = \"hf://me/tiny-v2\""]);
    sandbox.edit("r/env/bin/tool", "\"me/tiny-v2\"", "MODEL");
    sandbox.write("r/main.py", "OUT = 'results/all.csv'\nMODEL = 'me/other-1.5B'\n");
    sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = ['main.py']");
    sandbox.fails("check r", &["from = \"hf://me/other-1.5B\""]);
}

#[test]
fn an_archive_gives_what_its_links_lead_to_and_all_its_streams_and_no_placeholder_ships() {
    let sandbox =
        with_data(r#"["linux-cpu"]"#, "[data.m]\nfrom = '../set.tar.bz2'\ninclude = ['snap']");
    sandbox.write("set/blobs/w", "weights");
    let script = "cd set; mkdir -p snap; ln -sf ../blobs/w snap/w.bin; ln -sfn ../blobs snap/all; tar cf ../t blobs snap; python3 -c \
        \"import bz2; t = open('../t', 'rb').read(); open('../set.tar.bz2', 'wb').write(bz2.compress(t[:1536]) + bz2.compress(t[1536:]))\"";
    let pack = || crate::support::output_of(sandbox.command("sh").args(["-c", script]));
    pack();
    sandbox.ok("release r --quick");
    assert_eq!(unpack(&sandbox, "m"), ["snap/all/w", "snap/w.bin"]);
    assert_eq!(sandbox.read("m/snap/w.bin"), "weights");
    sandbox.write("set/blobs/w", "version https://git-lfs.github.com/spec/v1\n");
    pack();
    sandbox.fails("release r --quick", &["git lfs pull"]);
    std::fs::remove_file(sandbox.path("set/blobs/w")).unwrap();
    pack();
    sandbox.fails("release r --quick", &["snap/w.bin is a link"]);
    sandbox.write("model.onnx", "\n<!DOCTYPE html>Sign in");
    sandbox.edit("r/recipe.toml", "set.tar.bz2'\ninclude = ['snap']", "model.onnx'");
    sandbox.fails("release r --quick", &["model.onnx is a web page"]);
}

#[test]
fn a_lock_an_index_and_packs_with_data_in_format_3_open() {
    let folder = workspace().join("tests/fixtures/format-3/data");
    let text = std::fs::read_to_string(folder.join("recipe.lock")).unwrap();
    assert_eq!(boincpack_recipe::Lock::parse(&folder, &text).unwrap().to_text().unwrap(), text);
    let index = Index::read(&folder.join("job.index")).unwrap();
    let tree = &index.trees[&Root::data("model").unwrap()];
    let contents =
        boincpack_pack::Contents::open(tree, index.os, &|name| folder.join(name)).unwrap();
    let mut blobs = BTreeSet::new();
    for (pack, frame) in contents.frames() {
        let mut reader = pack.read_frame(frame, None).unwrap();
        while let Some((blob, bytes)) = reader.next_blob().unwrap() {
            assert_eq!(boincpack_pack::Digest::of(bytes), blob.id);
            blobs.insert(format!("{:?}", blob.filter));
        }
    }
    assert_eq!(Vec::from_iter(blobs), ["None", "Some(Planes(Two))"]);
}
