//! A stub for Windows: a DLL with a section of code, and one for its exports and imports.

use std::collections::BTreeSet;

use object::read::ReadRef;
use object::read::pe::{Import, PeFile64};
use object::write::pe::{NtHeaders, Writer};
use object::{LittleEndian as LE, pe};

use super::{Fallible, STATUS, Stub, functions, text};

const PAGE: u32 = 4096;
/// The first section follows the headers' page. It starts with the addresses of these, which the loader fills in.
const CALLED: [&str; 3] = ["GetStdHandle", "WriteFile", "TerminateProcess"];
const TABLES: u32 = PAGE;

/// Writes the message and ends the process. It will lie at the address `start`.
fn ending(start: u32) -> Vec<u8> {
    const CALL: [u8; 2] = [0xff, 0x15];
    #[rustfmt::skip]
    let before_calls: [&[u8]; 3] = [
        &[
            0x48, 0x83, 0xe4, 0xf0,                   // and rsp, -16
            0x48, 0x83, 0xec, 0x40,                   // sub rsp, 64
            0xb9, 0xf4, 0xff, 0xff, 0xff,             // mov ecx, STD_ERROR_HANDLE
        ],
        &[
            0x48, 0x89, 0xc1,                         // mov rcx, rax
            0x48, 0x89, 0xda,                         // mov rdx, rbx
            0x41, 0x89, 0xe8,                         // mov r8d, ebp
            0x4c, 0x8d, 0x4c, 0x24, 0x30,             // lea r9, [rsp + 48]
            0x48, 0xc7, 0x44, 0x24, 0x20, 0, 0, 0, 0, // mov qword [rsp + 32], 0
        ],
        &[
            0x48, 0x83, 0xc9, 0xff,                   // or rcx, -1, which is this process
            0xba, STATUS, 0, 0, 0,                    // mov edx, STATUS
        ],
    ];
    let mut code = Vec::new();
    for (place, arguments) in (0..).zip(before_calls) {
        code.extend(arguments.iter().chain(&CALL));
        code.extend((TABLES + 8 * place).wrapping_sub(start + code.len() as u32 + 4).to_le_bytes());
    }
    code
}

/// What a DLL offers.
struct Exports<'a> {
    name: &'a [u8],
    first_ordinal: u32,
    /// For each ordinal, whether it is a function.
    is_function: Vec<bool>,
    /// In the order of the names, each with its place among the ordinals.
    names: Vec<(&'a [u8], u16)>,
}

fn exports<'a>(library: impl ReadRef<'a>) -> Fallible<Exports<'a>> {
    let file = PeFile64::parse(library)?;
    let table = file.export_table()?.ok_or("it exports nothing")?;
    let addresses = Vec::from_iter(table.addresses().iter().map(|address| address.get(LE)));
    if addresses.iter().any(|address| table.is_forward(*address)) {
        return Err("it passes calls on to another DLL".into());
    }
    let is_code = |address: &u32| {
        let section = file.section_table().section_containing(*address);
        section.is_some_and(|section| {
            section.characteristics.get(LE).contains(pe::IMAGE_SCN_MEM_EXECUTE)
        })
    };
    let names =
        table.name_iter().map(|(pointer, place)| Ok((table.name_from_pointer(pointer)?, place.0)));
    Ok(Exports {
        name: table.name_from_pointer(table.directory().name.get(LE))?,
        first_ordinal: table.directory().base.get(LE),
        is_function: addresses.iter().map(is_code).collect(),
        names: names.collect::<Fallible<_>>()?,
    })
}

pub fn stub<'a>(library: impl ReadRef<'a>, message: &dyn Fn(&str) -> String) -> Fallible<Stub> {
    let mut exports = exports(library)?;
    let ordinals = (exports.first_ordinal..).take(exports.is_function.len());
    let mut titles = Vec::from_iter(ordinals.map(|ordinal| format!("#{ordinal}")));
    let is_function = |place: usize| exports.is_function.get(place) == Some(&true);
    let mut data = BTreeSet::from_iter(
        (0..titles.len()).filter(|place| !is_function(*place)).map(|place| titles[place].clone()),
    );
    data.extend(
        exports
            .names
            .extract_if(.., |(_, place)| !is_function((*place).into()))
            .map(|(name, _)| text(name)),
    );
    for (name, place) in &exports.names {
        titles[usize::from(*place)] = text(name);
    }

    // The tables' length does not depend on the addresses in them.
    let tables_len = tables(&exports, &vec![0; titles.len()]).0.len() as u32;
    let code_start = (TABLES + tables_len).next_multiple_of(PAGE);
    let (code, starts) = functions(ending(code_start), titles.iter().map(|title| message(title)));
    let addresses = starts
        .iter()
        .zip(&exports.is_function)
        .map(|(start, is_function)| if *is_function { code_start + *start as u32 } else { 0 });
    let (tables, directories) = tables(&exports, &Vec::from_iter(addresses));

    let mut bytes = Vec::new();
    let mut file = Writer::new(true, PAGE, 512, &mut bytes);
    file.reserve_dos_header();
    file.reserve_nt_headers(16);
    for (index, address, len) in directories {
        file.set_data_directory(index, address, len);
    }
    file.reserve_section_headers(2);
    let data_section = file.reserve_data_section(tables_len, tables_len);
    let code_section = file.reserve_text_section(code.len() as u32);
    file.write_empty_dos_header()?;
    file.write_nt_headers(NtHeaders {
        machine: pe::IMAGE_FILE_MACHINE_AMD64,
        time_date_stamp: 0,
        characteristics: pe::IMAGE_FILE_EXECUTABLE_IMAGE
            | pe::IMAGE_FILE_LARGE_ADDRESS_AWARE
            | pe::IMAGE_FILE_DLL,
        major_linker_version: 0,
        minor_linker_version: 0,
        address_of_entry_point: 0,
        // The code holds no absolute address, so it loads anywhere.
        image_base: 0x1_8000_0000,
        major_operating_system_version: 6,
        minor_operating_system_version: 0,
        major_image_version: 0,
        minor_image_version: 0,
        major_subsystem_version: 6,
        minor_subsystem_version: 0,
        subsystem: pe::IMAGE_SUBSYSTEM_WINDOWS_CUI,
        dll_characteristics: pe::IMAGE_DLLCHARACTERISTICS_DYNAMIC_BASE
            | pe::IMAGE_DLLCHARACTERISTICS_NX_COMPAT,
        size_of_stack_reserve: 1 << 20,
        size_of_stack_commit: PAGE.into(),
        size_of_heap_reserve: 1 << 20,
        size_of_heap_commit: PAGE.into(),
    });
    file.write_section_headers();
    file.write_section(data_section.file_offset, &tables);
    file.write_section(code_section.file_offset, &code);
    Ok(Stub { copies: Default::default(), bytes, data })
}

/// The first section, and the index, address and length of each data directory in it.
fn tables(exports: &Exports, addresses: &[u32]) -> (Vec<u8>, [(usize, u32, u32); 3]) {
    let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    let called_len = 8 * (CALLED.len() + 1);
    let mut section = vec![0; called_len];
    let mut add = |bytes: &[u8]| {
        let address = TABLES + section.len() as u32;
        section.extend(bytes);
        // At least one zero, which ends a text.
        section.resize((section.len() + 1).next_multiple_of(8), 0);
        address
    };
    const NO_HINT: &[u8] = &[0, 0];
    let called = CALLED.map(|name| u64::from(add(&[NO_HINT, name.as_bytes()].concat())));
    let called = Vec::from_iter(called.into_iter().chain([0]).flat_map(u64::to_le_bytes));
    let descriptor = words(&[add(&called), 0, 0, add(b"KERNEL32.dll"), TABLES, 0, 0, 0, 0, 0]);
    let imports = add(&descriptor);

    let names = Vec::from_iter(exports.names.iter().map(|(name, _)| add(name)));
    let places = Vec::from_iter(exports.names.iter().flat_map(|(_, place)| place.to_le_bytes()));
    let counts = [exports.first_ordinal, addresses.len() as u32, names.len() as u32];
    let lists = [add(&words(addresses)), add(&words(&names)), add(&places)];
    let directory = words(&[&[0, 0, 0, add(exports.name)][..], &counts, &lists].concat());
    let directories = [
        (pe::IMAGE_DIRECTORY_ENTRY_EXPORT, add(&directory), directory.len() as u32),
        (pe::IMAGE_DIRECTORY_ENTRY_IMPORT, imports, descriptor.len() as u32),
        (pe::IMAGE_DIRECTORY_ENTRY_IAT, TABLES, called_len as u32),
    ];
    section[..called_len].copy_from_slice(&called);
    (section, directories)
}

pub fn imports<'a>(binary: impl ReadRef<'a>, library: &str) -> Fallible<BTreeSet<String>> {
    let table = PeFile64::parse(binary)?.import_table()?.ok_or("it imports nothing")?;
    let mut taken = BTreeSet::new();
    let mut descriptors = table.descriptors()?;
    while let Some(descriptor) = descriptors.next()? {
        if table.name(descriptor.name.get(LE))?.eq_ignore_ascii_case(library.as_bytes()) {
            let mut thunks = table.thunks(descriptor.first_thunk.get(LE))?;
            while let Some(thunk) = thunks.next::<pe::ImageNtHeaders64>()? {
                taken.insert(match table.import::<pe::ImageNtHeaders64>(thunk)? {
                    Import::Ordinal(ordinal) => format!("#{ordinal}"),
                    Import::Name(_, name) => text(name),
                });
            }
        }
    }
    Ok(taken)
}
