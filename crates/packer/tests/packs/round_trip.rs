//! Seeded properties: what is packed is what is installed, and no damage goes unseen.

use std::collections::BTreeMap;
use std::fs;

use boincpack_pack::relocate::replace;
use boincpack_pack::{Contents, Digest, Filter, Frame, SplitFiles, TreePath, TreeRef};
use boincpack_packer::{Compression, PackInput};
use boincpack_support::files::is_executable;
use boincpack_target::Os;
use boincpack_tree::{Content, Item, TreeFile};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Depth, audit, install, scratch};

const PLACEHOLDER: &str = "/the/placeholder";

/// Rich in what the filter and the relocation look for.
fn bytes() -> impl Strategy<Value = Vec<u8>> {
    let marks = [
        &b"\xe8\x10\0\0\0"[..],
        b"\x8d\x05\xf0\xff\xff\xff",
        b"\xe8",
        b"\0\0\0\0",
        PLACEHOLDER.as_bytes(),
    ];
    let piece = prop_oneof![
        vec(any::<u8>(), 0..200),
        proptest::sample::select(marks.to_vec()).prop_map(<[u8]>::to_vec)
    ];
    vec(piece, 0..12).prop_map(|pieces| pieces.concat())
}

/// The bytes, whether they may run, whether they are relocated, and a range to take for code.
type Spec = (Vec<u8>, bool, bool, (u64, u64));

fn files() -> impl Strategy<Value = BTreeMap<String, Spec>> {
    let spec = (
        prop_oneof![4 => bytes(), 1 => Just(b"the same".to_vec())],
        any::<bool>(),
        any::<bool>(),
        (0..500u64, 0..2000u64),
    );
    btree_map("([a-cé ]{1,2}/){0,2}f[a-z]{0,3}", spec, 1..12)
}

fn pack(files: &BTreeMap<String, Spec>, frame_size: u64, folder: &std::path::Path) -> TreeRef {
    let input = |(bytes, executable, is_relocated, (start, len)): &Spec| {
        let mut file = TreeFile::plain(Content::of_bytes(bytes), *executable);
        file.relocations =
            file.content.text_relocations(PLACEHOLDER).unwrap().filter(|_| *is_relocated);
        file.code.push(*start..start + len);
        Item::File(file)
    };
    let inputs: Vec<_> =
        files.iter().map(|(path, spec)| (TreePath::new(path).unwrap(), input(spec))).collect();
    let write = |part: &[(TreePath, Item)]| {
        let entries = part.iter().map(|(path, input)| (path, input)).collect();
        PackInput { entries, loose: Vec::new() }
            .write(Compression { frame_size, ..Compression::QUICK }, folder, &|_| {})
            .unwrap()
            .reference
    };
    TreeRef { packs: inputs.chunks(5).map(write).collect() }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_filter_is_undone_exactly(original in bytes(), origin: u32) {
        let mut bytes = original.clone();
        Filter::X86 { origin }.apply(&mut bytes);
        Filter::X86 { origin }.undo(&mut bytes, &mut Vec::new());
        assert_eq!(bytes, original);
    }

    #[test]
    fn what_is_packed_is_installed(files in files(), frame_size in 1..8000u64) {
        let folder = scratch();
        let tree = pack(&files, frame_size, folder.path());
        let root = folder.path().join("deep/root");
        audit(folder.path(), &tree, SplitFiles::ByBlobs).unwrap();
        assert_eq!(install(folder.path(), &tree, Os::Linux, Depth::Quick).unwrap(), 0);
        for (path, (bytes, executable, is_relocated, _)) in &files {
            let prefix = if *is_relocated { root.to_str().unwrap() } else { PLACEHOLDER };
            assert_eq!(fs::read(root.join(path)).unwrap(), replace(bytes, PLACEHOLDER.as_bytes(), prefix.as_bytes()));
            assert_eq!(is_executable(&root.join(path).metadata().unwrap()), *executable);
        }
        assert_eq!(install(folder.path(), &tree, Os::Linux, Depth::Full).unwrap(), 0);
    }

    #[test]
    fn a_full_check_restores_any_changed_byte(files in files(), which: prop::sample::Index) {
        let folder = scratch();
        let tree = pack(&files, 4000, folder.path());
        install(folder.path(), &tree, Os::Linux, Depth::Quick).unwrap();
        let path = folder.path().join("deep/root").join(which.get(&Vec::from_iter(files.keys())));
        let whole = fs::read(&path).unwrap();
        let mut damaged = whole.clone();
        match damaged.get_mut(which.index(whole.len() + 1)) {
            Some(byte) => *byte ^= 1,
            None => damaged.push(0),
        }
        fs::write(&path, damaged).unwrap();
        assert_eq!(install(folder.path(), &tree, Os::Linux, Depth::Full).unwrap(), 1);
        assert_eq!(fs::read(&path).unwrap(), whole);
    }

    #[test]
    fn no_flipped_bit_in_a_pack_reaches_an_install(bytes in bytes(), at: prop::sample::Index, bit in 0..8u8) {
        let folder = scratch();
        let tree = pack(&BTreeMap::from([("f".to_owned(), (bytes.clone(), false, false, (0, 0)))]), 4000, folder.path());
        let path = folder.path().join(tree.packs[0].file_name());
        let whole = fs::read(&path).unwrap();
        let mut damaged = whole.clone();
        *at.get_mut(&mut damaged) ^= 1u8 << bit;
        fs::write(&path, damaged).unwrap();
        // A few of a frame's bits make no difference to what it decodes to.
        if let Err(error) = install(folder.path(), &tree, Os::Linux, Depth::Quick) {
            assert!(error.to_string().contains(&format!("{} is damaged", path.display())), "{error}");
            fs::write(&path, whole).unwrap();
            install(folder.path(), &tree, Os::Linux, Depth::Quick).unwrap();
        }
        assert_eq!(fs::read(folder.path().join("deep/root/f")).unwrap(), bytes);
    }
}

#[test]
fn wrong_bytes_from_a_damaged_frame_are_replaced_by_the_next_try() {
    let folder = scratch();
    // zstd stores noise as it is, so only the checksum at the frame's end can tell.
    let noise = |seed: u32| (0..20_000).flat_map(move |n| Digest::of_json(&(seed, n)).0).collect();
    let files = BTreeMap::from_iter(
        [("a", 1), ("b", 2)]
            .map(|(name, seed)| (name.to_owned(), (noise(seed), false, false, (0, 0)))),
    );
    let tree = pack(&files, 8 << 20, folder.path());
    let path = folder.path().join(tree.packs[0].file_name());
    let first = folder.path().join("deep/root/a");
    let whole = fs::read(&path).unwrap();
    let mut damaged = whole.clone();
    damaged[200_000] ^= 1;
    fs::write(&path, damaged).unwrap();
    install(folder.path(), &tree, Os::Linux, Depth::Quick).unwrap_err();
    let written = fs::read(&first).unwrap();
    assert!(written.len() == files["a"].0.len() && written != files["a"].0);

    fs::write(&path, whole).unwrap();
    install(folder.path(), &tree, Os::Linux, Depth::Quick).unwrap();
    assert!(fs::read(&first).unwrap() == files["a"].0);
}

#[test]
fn a_packs_frames_are_of_about_one_size_and_have_their_hashes() {
    let folder = scratch();
    let file = |n: u8| (format!("f{n}"), (vec![n; 9728], false, false, (0, 0)));
    // Four such files, with their tar headers, would fill a frame and leave one over.
    let tree = pack(&BTreeMap::from_iter((0..5).map(file)), 40_960, folder.path());
    let contents = Contents::open(&tree, Os::Linux, &|name| folder.path().join(name)).unwrap();
    assert_eq!(Vec::from_iter(contents.frames().map(|(_, frame)| frame.blobs.len())), [3, 2]);
    let bytes = fs::read(contents.packs[0].name()).unwrap();
    for (_, Frame { span, .. }) in contents.frames() {
        assert_eq!(Digest::of(&bytes[span.offset as usize..][..span.len as usize]), span.sha256);
    }
}

#[test]
fn lz4_data_is_packed_by_its_fields_and_other_data_is_not() {
    let noise = || (0..10_000u32).flat_map(|number| Digest::of_json(&number).0);
    // Each field has values of its own, as in GPU code.
    let sequence =
        |byte: u8| [0x10 | byte & 1, b'a' + (byte >> 1 & 3), byte & 0x38 | 0x80, 4 + (byte >> 6)];
    let lz4 = Vec::from_iter(noise().flat_map(sequence));
    let text = Vec::from_iter(noise().flat_map(|byte| format!("word {byte} ").into_bytes()));
    for (bytes, format) in [(lz4, 3), (text, 1)] {
        let folder = scratch();
        let path = TreePath::new("f").unwrap();
        let item = Item::File(TreeFile::plain(Content::of_bytes(&bytes), false));
        let input =
            PackInput { entries: [(&path, &item)].into_iter().collect(), loose: Vec::new() };
        let written =
            input.write(Compression { level: 4, ..Compression::BEST }, folder.path(), &|_| {});
        let tree = TreeRef { packs: vec![written.unwrap().reference] };
        let contents = Contents::open(&tree, Os::Linux, &|name| folder.path().join(name)).unwrap();
        let frames = Vec::from_iter(contents.frames().map(|(_, frame)| frame.clone()));
        assert_eq!(matches!(frames[0].blobs[0].filter, Some(Filter::Lz4(_))), format == 3);
        assert_eq!(boincpack_pack::Listing::new(frames, Vec::new()).format, format);
        install(folder.path(), &tree, Os::Linux, Depth::Quick).unwrap();
        assert!(fs::read(folder.path().join("deep/root/f")).unwrap() == bytes);
    }
}

#[test]
fn a_blob_that_format_3_stored_under_the_lz4_filter_is_read() {
    let stored = include_str!("../../../../tests/fixtures/format-3/lz4-blob.json");
    let (filter, mut bytes, original): (Filter, Vec<u8>, Vec<u8>) =
        serde_json::from_str(stored).unwrap();
    filter.undo(&mut bytes, &mut Vec::new());
    assert_eq!(bytes, original);
}
