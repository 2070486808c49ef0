//! A patch stays within its file. The input is laid over a valid DLL, to get past the first checks.
#![no_main]

use std::io::Cursor;

use boincpack_binaries::Binary;
use boincpack_binaries::sample::SampleDll;

libfuzzer_sys::fuzz_target!(|changes: &[u8]| {
    let mut dll = SampleDll::AS_NVIDIA_SHIPS.bytes();
    dll.iter_mut().zip(changes).for_each(|(byte, change)| *byte ^= change);
    if let Ok(Some(Binary { dll_patch: Ok(Some(headers)), .. })) = Binary::read(Cursor::new(&dll))
        && let Ok(patch) = headers.with_checksum(&dll[..])
    {
        assert!(patch.len <= dll.len() as u64);
        let ends =
            patch.writes.iter().flat_map(|(offset, bytes)| [*offset, offset + bytes.len() as u64]);
        assert!(ends.chain([patch.len]).is_sorted());
    }
});
