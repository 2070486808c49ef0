//! A stub for Linux. It keeps the library's needs and search path, so that the same files load.

use std::collections::BTreeSet;

use object::read::ReadRef;
use object::read::elf::{FileHeader, Sym as _};
use object::write::elf::{FileHeader as NewHeader, ProgramHeader, Sym, Verdef, Writer};
use object::{Endianness, elf};

use super::{Fallible, STATUS, Stub, functions, text};
use crate::linking::Linking;

const LE: Endianness = Endianness::Little;
const PAGE: usize = 4096;
/// How the names of C++'s own functions start. A library may export its copy of one, which would
/// then serve other libraries too. Without it, they get libstdc++'s.
const OF_THE_RUNTIME: [&str; 11] = [
    "_ZS",
    "_ZNS",
    "_ZNKS",
    "_ZN9__gnu",
    "_ZN10__cxx",
    "_Zn",
    "_Zd",
    "__cxa_",
    "__gxx_",
    "__dynamic_cast",
    "_Unwind_",
];

#[rustfmt::skip]
const ENDING: [u8; 29] = [
    0x48, 0x89, 0xde,      // mov rsi, rbx
    0x89, 0xea,            // mov edx, ebp
    0xbf, 2, 0, 0, 0,      // mov edi, standard error
    0xb8, 1, 0, 0, 0,      // mov eax, write
    0x0f, 0x05,            // syscall
    0xbf, STATUS, 0, 0, 0, // mov edi, STATUS
    0xb8, 231, 0, 0, 0,    // mov eax, exit_group
    0x0f, 0x05,            // syscall
];

/// What a library offers.
#[derive(Default)]
struct Exports<'a> {
    /// Each one's name, and its entry in the table of versions.
    functions: Vec<(&'a [u8], elf::VersymIndex)>,
    data: BTreeSet<String>,
    copies: BTreeSet<String>,
    versions: Vec<(&'a elf::Verdef<Endianness>, &'a [u8])>,
}

fn exports<'a>(library: impl ReadRef<'a>) -> Fallible<Exports<'a>> {
    let sections = elf::FileHeader64::<Endianness>::parse(library)?.sections(LE, library)?;
    let symbols = sections.symbols(LE, library, elf::SHT_DYNSYM)?;
    if symbols.is_empty() {
        return Err("its table of symbols cannot be found".into());
    }
    let versions = sections.gnu_versym(LE, library)?.map_or(&[][..], |(versions, _)| versions);
    let mut exports = Exports::default();
    for (place, symbol) in symbols.iter().enumerate() {
        let name = symbols.symbol_name(LE, symbol)?;
        let is_copy = name.starts_with(b"_Z") && symbol.st_bind() != elf::STB_GLOBAL;
        let is_runtimes = OF_THE_RUNTIME.iter().any(|start| name.starts_with(start.as_bytes()));
        let is_linkers =
            ["_init", "_fini", "_end", "_edata", "__bss_start"].contains(&&*text(name));
        if symbol.is_undefined(LE)
            || symbol.is_local()
            || symbol.is_absolute(LE)
            || is_runtimes
            || is_linkers
        {
            continue;
        }
        if is_copy {
            exports.copies.insert(text(name));
        } else if [elf::STT_FUNC, elf::STT_GNU_IFUNC].contains(&symbol.st_type()) {
            exports.functions.push((
                name,
                versions.get(place).map_or(elf::VER_NDX_GLOBAL.into(), |version| version.0.get(LE)),
            ));
        } else {
            exports.data.insert(text(name));
        }
    }
    if let Some((mut definitions, _)) = sections.gnu_verdef(LE, library)? {
        while let Some((definition, mut names)) = definitions.next()? {
            let name = names.next()?.ok_or("a version has no name")?.name(LE, symbols.strings())?;
            exports.versions.push((definition, name));
        }
    }
    Ok(exports)
}

pub fn stub<'a>(
    library: impl ReadRef<'a>,
    linking: &Linking,
    message: &dyn Fn(&str) -> String,
) -> Fallible<Stub> {
    let exports = exports(library)?;
    let (code, starts) =
        functions(ENDING.to_vec(), exports.functions.iter().map(|(name, _)| message(&text(name))));
    let mut names =
        Vec::from_iter(linking.needed.iter().map(|name| (elf::DT_NEEDED, name.clone())));
    names.extend(linking.soname.clone().map(|name| (elf::DT_SONAME, name)));
    for (tag, folders) in [(elf::DT_RPATH, &linking.rpath), (elf::DT_RUNPATH, &linking.runpath)] {
        names.extend((!folders.is_empty()).then(|| (tag, folders.join(":"))));
    }
    Ok(Stub {
        bytes: write(&exports, &names, &code, &starts)?,
        data: exports.data,
        copies: exports.copies,
    })
}

/// Every address is its offset in the file. `names` are the entries of the dynamic table that hold text.
fn write(
    exports: &Exports,
    names: &[(elf::DynamicTag, String)],
    code: &[u8],
    starts: &[usize],
) -> Fallible<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut file = Writer::new(LE, true, &mut bytes);
    let has_versions = !exports.versions.is_empty();
    let symbol_count = exports.functions.len() as u32 + 1;
    let function_names =
        Vec::from_iter(exports.functions.iter().map(|(name, _)| file.add_dynamic_string(name)));
    let version_names =
        Vec::from_iter(exports.versions.iter().map(|(_, name)| file.add_dynamic_string(name)));
    let names = Vec::from_iter(
        names.iter().map(|(tag, name)| (*tag, file.add_dynamic_string(name.as_bytes()))),
    );
    let text_name = file.add_section_name(b".text");

    file.reserve_file_header();
    file.reserve_program_headers(4);
    file.reserve_null_section_index();
    file.reserve_hash_section_index();
    file.reserve_dynsym_section_index();
    file.reserve_dynstr_section_index();
    if has_versions {
        file.reserve_gnu_versym_section_index();
        file.reserve_gnu_verdef_section_index();
    }
    let text_section = file.reserve_section_index();
    file.reserve_dynamic_section_index();
    file.reserve_shstrtab_section_index();
    file.reserve_null_dynamic_symbol_index();
    for _ in &function_names {
        file.reserve_dynamic_symbol_index();
    }
    let hash = file.reserve_hash(symbol_count, symbol_count);
    let symbols = file.reserve_dynsym();
    let strings = file.reserve_dynstr()?;
    let mut numbers = vec![
        (elf::DT_HASH, hash),
        (elf::DT_SYMTAB, symbols),
        (elf::DT_SYMENT, size_of::<elf::Sym64<Endianness>>() as u64),
        (elf::DT_STRTAB, strings),
        (elf::DT_STRSZ, file.dynstr_len() as u64),
    ];
    let version_count = version_names.len();
    let version_tables = has_versions.then(|| {
        (file.reserve_gnu_versym(), file.reserve_gnu_verdef(version_count as u16, version_count))
    });
    if let Some((of_symbols, definitions)) = version_tables {
        numbers.extend([
            (elf::DT_VERSYM, of_symbols),
            (elf::DT_VERDEF, definitions),
            (elf::DT_VERDEFNUM, version_count as u64),
        ]);
    }
    numbers.push((elf::DT_NULL, 0));
    let text = file.reserve(code.len() as u64, 16);
    file.reserve_until(file.reserved_len().next_multiple_of(PAGE as u64));
    let dynamic = file.reserve_dynamic(names.len() + numbers.len());
    let dynamic_len = file.reserved_len() - dynamic;
    file.reserve_shstrtab()?;
    file.reserve_section_headers();

    file.write_file_header(&NewHeader {
        os_abi: elf::ELFOSABI_NONE,
        abi_version: 0,
        e_type: elf::ET_DYN,
        e_machine: elf::EM_X86_64,
        e_entry: 0,
        e_flags: Default::default(),
    })?;
    file.write_align_program_headers();
    for (p_type, p_flags, start, len, p_align) in [
        (elf::PT_LOAD, elf::PF_R | elf::PF_X, 0, text + code.len() as u64, PAGE as u64),
        (elf::PT_LOAD, elf::PF_R | elf::PF_W, dynamic, dynamic_len, PAGE as u64),
        (elf::PT_DYNAMIC, elf::PF_R | elf::PF_W, dynamic, dynamic_len, 8),
        (elf::PT_GNU_STACK, elf::PF_R | elf::PF_W, 0, 0, 16),
    ] {
        let header = ProgramHeader {
            p_type,
            p_flags,
            p_offset: start,
            p_vaddr: start,
            p_paddr: start,
            p_filesz: len,
            p_memsz: len,
            p_align,
        };
        file.write_program_header(&header);
    }
    file.write_hash(symbol_count, symbol_count, |place| {
        Some(elf::hash(exports.functions.get((place as usize).checked_sub(1)?)?.0))
    });
    file.write_null_dynamic_symbol();
    for (name, start) in function_names.iter().zip(starts) {
        file.write_dynamic_symbol(&Sym {
            st_name: file.dynamic_string_offset(Some(*name)),
            section: Some(text_section.0),
            st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC),
            st_other: Default::default(),
            st_shndx: Default::default(),
            st_value: text + *start as u64,
            st_size: 0,
        });
    }
    file.write_dynstr();
    if has_versions {
        file.write_null_gnu_versym();
        exports.functions.iter().for_each(|(_, version)| file.write_gnu_versym(*version));
        file.write_align_gnu_verdef();
        for ((own, text), name) in exports.versions.iter().zip(version_names) {
            let (flags, index) = (own.vd_flags.get(LE), own.vd_ndx.get(LE));
            file.write_gnu_verdef(&Verdef {
                version: elf::VER_DEF_CURRENT,
                flags,
                index,
                aux_count: 1,
                hash: elf::hash(text),
                name: file.dynamic_string_offset(Some(name)),
            });
        }
    }
    file.pad_until(text);
    file.write(code);
    file.pad_until(dynamic);
    names.iter().try_for_each(|(tag, name)| file.write_dynamic_string(*tag, *name))?;
    numbers.iter().try_for_each(|(tag, number)| file.write_dynamic(*tag, *number))?;
    file.write_shstrtab();

    file.write_null_section_header();
    file.write_hash_section_header(hash);
    file.write_dynsym_section_header(symbols, 1);
    file.write_dynstr_section_header(strings);
    if let Some((of_symbols, definitions)) = version_tables {
        file.write_gnu_versym_section_header(of_symbols);
        file.write_gnu_verdef_section_header(definitions);
    }
    file.write_section_header(&object::write::elf::SectionHeader {
        sh_name: file.section_name_offset(Some(text_name)),
        sh_type: elf::SHT_PROGBITS,
        sh_flags: elf::SHF_ALLOC | elf::SHF_EXECINSTR,
        sh_addr: text,
        sh_offset: text,
        sh_size: code.len() as u64,
        sh_addralign: 16,
        ..Default::default()
    });
    file.write_dynamic_section_header(dynamic);
    file.write_shstrtab_section_header();
    Ok(bytes)
}

/// Any library may serve an undefined symbol. A program that `is_needing` one also defines its own copy of that one's variables.
pub fn imports<'a>(binary: impl ReadRef<'a>, is_needing: bool) -> Fallible<BTreeSet<String>> {
    symbol_names(binary, |symbol| is_needing || symbol.is_undefined(LE))
}

pub fn undefined<'a>(binary: impl ReadRef<'a>) -> Fallible<BTreeSet<String>> {
    symbol_names(binary, |symbol| symbol.is_undefined(LE) && !symbol.is_weak())
}

fn symbol_names<'a>(
    binary: impl ReadRef<'a>,
    is_wanted: impl Fn(&elf::Sym64<Endianness>) -> bool,
) -> Fallible<BTreeSet<String>> {
    let sections = elf::FileHeader64::<Endianness>::parse(binary)?.sections(LE, binary)?;
    let symbols = sections.symbols(LE, binary, elf::SHT_DYNSYM)?;
    let wanted = symbols.iter().filter(|symbol| is_wanted(symbol));
    Ok(wanted.flat_map(|symbol| symbols.symbol_name(LE, symbol)).map(text).collect())
}
