//! Generates tiny DLLs with GPU code, so that tests need no binary fixture.

use crate::fatbin::{CONTAINER_START, entry_bytes, flag, kind};

/// What a made-up DLL is like.
#[derive(Clone, Copy)]
pub struct SampleDll {
    /// Whether its GPU code section is marked writable.
    pub gpu_code_writable: bool,
    /// Whether it asks to be loaded at a random address.
    pub random_address: bool,
    /// Whether it ends in a signature.
    pub signed: bool,
    /// The checksum in its header, or 0 for none.
    pub checksum: u32,
}

impl SampleDll {
    /// One that needs every part of the patch.
    pub const AS_NVIDIA_SHIPS: Self =
        Self { gpu_code_writable: true, random_address: true, signed: true, checksum: 1 };

    /// The same with another checksum.
    pub fn with_checksum(self, checksum: u32) -> Self {
        Self { checksum, ..self }
    }

    /// The file.
    pub fn bytes(self) -> Vec<u8> {
        const OPTIONAL_HEADER: usize = 88;
        const SECTION_TABLE: usize = OPTIONAL_HEADER + 240;
        let mut file = vec![0; 512];
        file.extend((0..1024).map(|number| (number % 251) as u8));
        let mut put = |offset: usize, words: &[u32]| {
            let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            file[offset..][..bytes.len()].copy_from_slice(&bytes);
        };
        put(0, &[0x5a4d]);
        // The header's offset, "PE", two sections for x86-64, and the optional header's size.
        put(60, &[64, 0x4550, 0x0002_8664, 0, 0, 0, 0x2022_00f0]);
        put(OPTIONAL_HEADER, &[0x20b]);
        put(OPTIONAL_HEADER + 32, &[0x1000, 512]);
        let dll_flags = if self.random_address { 0x0160 } else { 0x0100 };
        put(OPTIONAL_HEADER + 56, &[0x3000, 512, self.checksum, dll_flags << 16 | 3]);
        put(OPTIONAL_HEADER + 108, &[16]);
        if self.signed {
            put(OPTIONAL_HEADER + 144, &[1536, 16]);
        }
        let gpu_flags = 0x4000_0040 | u32::from(self.gpu_code_writable) << 31;
        put(SECTION_TABLE + 8, &[512, 0x1000, 512, 512, 0, 0, 0, 0x6000_0020]);
        put(SECTION_TABLE + 48, &[512, 0x2000, 512, 1024, 0, 0, 0, gpu_flags]);
        file[SECTION_TABLE..][..5].copy_from_slice(b".text");
        file[SECTION_TABLE + 40..][..8].copy_from_slice(b".nv_fatb");
        if self.signed {
            file.extend(b"\x10\0\0\0\0\x02\x02\0signed!!");
        }
        file
    }
}

/// A container with an entry of `len` bytes for each name, such as `sm_90a`, `compute_75` or `lto_50`.
pub fn fat_binary(names: &[&str], len: usize) -> Vec<u8> {
    let entry = |name: &&str| {
        let (kind, target) = name.split_once('_').expect("a name such as sm_75");
        let (kind, of_kind) = match kind {
            "sm" => (kind::CUBIN, 0),
            "lto" => (kind::LTO_IR, flag::LTO_IR),
            _ => (kind::PTX, 0),
        };
        let architecture = target.trim_end_matches(['a', 'f']);
        let scope = match &target[architecture.len()..] {
            "a" => flag::EXACT,
            "f" => flag::FAMILY,
            _ => 0,
        };
        let payload = Vec::from_iter(name.bytes().cycle().take(len));
        entry_bytes(kind, architecture.parse().expect("a number"), of_kind | scope, &payload)
    };
    let entries = Vec::from_iter(names.iter().flat_map(entry));
    [&CONTAINER_START[..], &(entries.len() as u64).to_le_bytes(), &entries].concat()
}

/// A DLL that needs no patch, whose GPU code section holds `containers`.
pub fn library_of(containers: &[u8]) -> Vec<u8> {
    const GPU_SECTION: usize = 88 + 240 + 40;
    let plain =
        SampleDll { gpu_code_writable: false, random_address: false, signed: false, checksum: 0 };
    let mut file = [&plain.bytes()[..1024], containers].concat();
    for size_field in [GPU_SECTION + 8, GPU_SECTION + 16] {
        file[size_field..][..4].copy_from_slice(&(containers.len() as u32).to_le_bytes());
    }
    file
}

/// The same, with `data` in a section of ordinary data behind the GPU code.
pub fn library_with_data(containers: &[u8], data: &[u8]) -> Vec<u8> {
    const SECTION_COUNT: usize = 70;
    const DATA_SECTION: usize = 88 + 240 + 80;
    const READ_ONLY_DATA: u32 = 0x4000_0040;
    let mut file = library_of(containers);
    let size = data.len() as u32;
    let offset = file.len() as u32;
    let fields = [size, 0x1000_0000, size, offset, 0, 0, 0, READ_ONLY_DATA];
    let header = [&b".cask_re"[..], fields.map(u32::to_le_bytes).as_flattened()].concat();
    file[DATA_SECTION..][..header.len()].copy_from_slice(&header);
    file[SECTION_COUNT] += 1;
    [file, data.to_vec()].concat()
}

/// A cubin of twice `len` bytes for this architecture, as a zstd frame of about `len`.
pub fn bare_cubin(architecture: u8, len: usize) -> Vec<u8> {
    let states = std::iter::successors(Some(u64::from(architecture)), |state| {
        Some(state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1))
    });
    let mut cubin = Vec::from_iter(states.take(len).map(|state| (state >> 56) as u8));
    cubin.resize(2 * len, 0);
    let is_new = architecture >= 100;
    cubin[..9].copy_from_slice(if is_new {
        b"\x7fELF\x02\x01\x01\x41\x08"
    } else {
        b"\x7fELF\x02\x01\x01\x33\x07"
    });
    cubin[18..20].copy_from_slice(&[190, 0]);
    cubin[48 + usize::from(is_new)] = architecture;
    zstd::bulk::compress(&cubin, 1).expect("it is in memory")
}
