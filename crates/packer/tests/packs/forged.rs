//! Packs whose hashes are right and whose lists are hostile, or use what our writer does not.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use boincpack_pack::{Contents, Digest, PackRef, SplitFiles, TreePath, TreeRef};
use boincpack_packer::{Compression, PackInput, assemble_unchecked};
use boincpack_target::Os;
use boincpack_tree::{Content, Item, TreeFile};
use serde_json::{Value, json};

use super::{Depth, audit, install, scratch};

const BLOB: &[u8] = b"0123456789";

/// An honest pack that holds `BLOB`, with its frame's bytes and its listing.
fn honest(folder: &Path) -> (PackRef, Vec<u8>, Value) {
    let path = TreePath::new("honest").unwrap();
    let input = Item::File(TreeFile::plain(Content::of_bytes(BLOB), false));
    let pack = PackInput { entries: vec![(&path, &input)], loose: Vec::new() }
        .write(Compression::QUICK, folder, &|_| {})
        .unwrap()
        .reference;
    let frames =
        fs::read(folder.join(pack.file_name())).unwrap()[..pack.listing.offset as usize].to_vec();
    let contents = Contents::open(&TreeRef { packs: vec![pack.clone()] }, Os::Linux, &|name| {
        folder.join(name)
    })
    .unwrap();
    (pack, frames, serde_json::to_value(&contents.packs[0].listing).unwrap())
}

fn file(path: &str, extents: Value) -> Value {
    json!({ "path": path, "is": { "file": { "mode": 0o644, "sha256": Digest::of(b""), "extents": extents } } })
}

fn link(path: &str, target: &str) -> Value {
    json!({ "path": path, "is": { "symlink": target } })
}

#[track_caller]
fn assert_refused(os: Os, reason: &str, forge: impl FnOnce(&mut Value)) {
    let folder = scratch();
    let (pack, frames, mut listing) = honest(folder.path());
    forge(&mut listing);
    let forged = assemble_unchecked(
        &frames,
        listing.to_string().as_bytes(),
        pack.installed_size,
        folder.path(),
    )
    .unwrap();
    let name = forged.file_name();
    let error = install(folder.path(), &TreeRef { packs: vec![forged] }, os, Depth::Quick)
        .unwrap_err()
        .to_string();
    assert!(error.contains(&name) && error.contains(reason), "{error}");
    assert!(!folder.path().join("deep").exists(), "something was written");
}

#[track_caller]
fn assert_entries_refused(os: Os, reason: &str, entries: &[Value]) {
    assert_refused(os, reason, |listing| {
        listing["entries"].as_array_mut().unwrap().extend_from_slice(entries)
    });
}

#[test]
fn no_path_leads_out() {
    for path in ["../out", "a/../../out", "/out", "a//b", "./a", "", "a\\..\\out", "a\0b"] {
        assert_entries_refused(Os::Linux, "not a plain path", &[file(path, json!([]))]);
    }
    for path in
        ["C:out", "a:stream", "NUL", "a/con.txt", "COM1 .x", "lpt²", "CONOUT$", "a.", "a /b", ".. "]
    {
        assert_entries_refused(Os::Windows, "Windows cannot hold", &[file(path, json!([]))]);
    }
}

#[test]
fn no_link_leads_out_or_is_written_through() {
    for target in ["/etc", "..", "a/../..", "self/..", ""] {
        assert_entries_refused(Os::Linux, "may lead out", &[link("self", "."), link("l", target)]);
    }
    for inside in ["l/f", "L/f"] {
        assert_entries_refused(
            Os::Linux,
            "under a link",
            &[file(inside, json!([])), link("l", ".")],
        );
    }
    assert_entries_refused(Os::Linux, "listed twice", &[link("honest", ".")]);
    assert_entries_refused(Os::Windows, "listed twice", &[file("HONEST", json!([]))]);
    assert_entries_refused(Os::Windows, "a link in a Windows tree", &[link("l", "honest")]);
}

#[test]
fn nothing_expands_past_what_is_declared() {
    let whole = json!({ "blob": { "id": Digest::of(BLOB), "offset": 0, "len": 10 } });
    for extents in [
        json!([{ "hole": 1u64 << 40 }]),
        json!([{ "hole": u64::MAX }, { "hole": 1 }]),
        json!([whole]),
    ] {
        assert_entries_refused(Os::Linux, "declares 10", &[file("bomb", extents)]);
    }
    let set = |pointer: &'static str, value: Value| {
        move |listing: &mut Value| *listing.pointer_mut(pointer).unwrap() = value
    };
    assert_refused(
        Os::Linux,
        "no pack holds",
        set("/entries/0/is/file/extents/0/blob/offset", json!(u64::MAX)),
    );
    assert_refused(Os::Linux, "too much memory", set("/frames/0/window_log", json!(31)));
    assert_refused(Os::Linux, "too much memory", set("/frames/0/blobs/0/len", json!(1u64 << 40)));
    assert_refused(Os::Linux, "mode other than", set("/entries/0/is/file/mode", json!(0o4755)));
    assert_refused(Os::Linux, "relocations that overlap or lie outside", |listing| {
        let sites = json!([{ "offset": 8, "style": "text", "original": "2f616263" }]);
        listing["entries"][0]["is"]["file"]["relocations"] =
            json!({ "placeholder": "/abc", "sites": sites });
    });
    assert_refused(Os::Linux, "format version 4", |listing| *listing = json!({ "format": 4 }));
}

#[test]
fn a_file_can_join_holes_literals_and_another_packs_blobs() {
    const HOLE: usize = 8 << 20;
    let folder = scratch();
    let (other, ..) = honest(folder.path());
    let expected = [b"234ab".as_slice(), &[0; HOLE], b"9", &[0; HOLE]].concat();
    let range =
        |offset, len| json!({ "blob": { "id": Digest::of(BLOB), "offset": offset, "len": len } });
    let mut joined = file(
        "joined",
        json!([range(2, 3), { "literal": "6162" }, { "hole": HOLE }, range(9, 1), { "hole": HOLE }]),
    );
    joined["is"]["file"]["sha256"] = json!(Digest::of(&expected));
    let listing = json!({ "format": 1, "frames": [], "entries": [joined] }).to_string();
    let pack =
        assemble_unchecked(&[], listing.as_bytes(), expected.len() as u64, folder.path()).unwrap();
    let tree = TreeRef { packs: vec![pack, other] };
    install(folder.path(), &tree, Os::Linux, Depth::Quick).unwrap();
    let path = folder.path().join("deep/root/joined");
    assert!(
        fs::read(&path).unwrap() == expected
            && path.metadata().unwrap().blocks() * 512 < HOLE as u64
    );
    audit(folder.path(), &tree, SplitFiles::ByBlobs).unwrap();
}

#[test]
fn an_audit_checks_loose_blobs_always_and_the_files_made_of_them_on_request() {
    let folder = scratch();
    let (_, frames, mut listing) = honest(folder.path());
    let mut tree_with = |id: Digest, file_hash: Digest| {
        listing["entries"] = json!([]);
        listing["frames"][0]["blobs"][0]["id"] = json!(id);
        let mut joined = file("joined", json!([{ "blob": { "id": id, "offset": 0, "len": 10 } }]));
        joined["is"]["file"]["sha256"] = json!(file_hash);
        let of_files = json!({ "format": 1, "frames": [], "entries": [joined] });
        let packs =
            [(&frames[..], &listing, 0), (&[], &of_files, 10)].map(|(frames, list, size)| {
                assemble_unchecked(frames, list.to_string().as_bytes(), size, folder.path())
                    .unwrap()
            });
        TreeRef { packs: packs.into() }
    };
    let verdicts = |tree: TreeRef| {
        [SplitFiles::ByBlobs, SplitFiles::Whole]
            .map(|split_files| audit(folder.path(), &tree, split_files).is_ok())
    };
    let right = Digest::of(BLOB);
    let wrong = Digest::of(b"other");
    assert_eq!(verdicts(tree_with(right, right)), [true, true]);
    assert_eq!(verdicts(tree_with(wrong, right)), [false, false]);
    assert_eq!(verdicts(tree_with(right, wrong)), [true, false]);
}

#[test]
fn a_frame_with_no_checksum_is_held_against_its_hash() {
    let folder = scratch();
    let (pack, frames, mut listing) = honest(folder.path());
    let unchecked = zstd::bulk::compress(&zstd::decode_all(&frames[..]).unwrap(), 1).unwrap();
    listing["frames"][0]["span"]["len"] = json!(unchecked.len());
    let mut install_with = |sha256: Digest| {
        listing["frames"][0]["span"]["sha256"] = json!(sha256);
        let listing = listing.to_string();
        let forged =
            assemble_unchecked(&unchecked, listing.as_bytes(), pack.installed_size, folder.path());
        install(folder.path(), &TreeRef { packs: vec![forged.unwrap()] }, Os::Linux, Depth::Quick)
    };
    assert!(install_with(Digest::of(b"")).unwrap_err().to_string().contains("wrong hash"));
    install_with(Digest::of(&unchecked)).unwrap();
}
