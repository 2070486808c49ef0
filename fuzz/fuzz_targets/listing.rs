//! An index or listing that is accepted can be placed, and names nothing outside its tree.
#![no_main]

use std::path::Component;

use boincpack_pack::{Contents, Index, Listing, RelocatedFile, TreeRef};
use boincpack_packer::assemble_unchecked;
use boincpack_target::Os;

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let _ = Index::parse("index", json).map(|index| index.installed_size());
    let Ok(listing) = serde_json::from_slice::<Listing>(json) else {
        return;
    };
    let folder = std::env::temp_dir();
    let pack = assemble_unchecked(&[], json, listing.installed_size(), &folder).unwrap();
    let path = folder.join(pack.file_name());
    let opened = Contents::open(&TreeRef { packs: vec![pack] }, Os::Linux, &|_| path.clone());
    std::fs::remove_file(&path).unwrap();
    for entry in opened.iter().flat_map(Contents::entries) {
        let place = entry.path.under("root".as_ref());
        assert!(
            place.starts_with("root")
                && place.components().all(|part| matches!(part, Component::Normal(_)))
        );
        for prefix in ["/short", "/with a space"] {
            let placed = entry
                .file()
                .and_then(|file| RelocatedFile::new(&entry.path, file, prefix.as_bytes()).ok());
            let _ = placed.map(|placed| placed.matches(&mut &json[..]));
        }
    }
});
