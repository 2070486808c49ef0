//! What a program or library asks of the system's loader.

use boincpack_target::ProcessorLevel;
use memchr::memmem;
use object::read::ReadRef;
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::read::pe::PeFile64;
use object::{Endianness, LittleEndian, elf, pe};

/// The libraries that a binary needs, and where it says to look.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Linking {
    /// ELF `NEEDED` entries or PE imports. Delayed imports are optional, and are left out.
    pub needed: Vec<String>,
    /// The name by which other files ask for this library.
    pub soname: Option<String>,
    /// Searched for this file's needs and for those of all that it loads.
    pub rpath: Vec<String>,
    /// Searched for this file's own needs. Its presence turns `rpath` off.
    pub runpath: Vec<String>,
    /// The loader that an ELF program names.
    pub interpreter: Option<String>,
    /// The newest `GLIBC_x.y` symbol version that it needs.
    pub glibc: Option<(u32, u32)>,
    /// Every symbol version that it needs, such as `GLIBCXX_3.4.30`.
    pub symbol_versions: Vec<String>,
    /// The least processor, if a note in the file states one.
    pub processor: ProcessorLevel,
}

/// `None` for anything but a whole x86-64 ELF or PE file.
pub(crate) fn read<'a>(data: impl ReadRef<'a>) -> Option<Linking> {
    of_elf(data).or_else(|| of_pe(data))
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Reads segments, as the loader does: a file's sections may have been stripped.
fn of_elf<'a>(data: impl ReadRef<'a>) -> Option<Linking> {
    let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    (header.e_machine(endian) == elf::EM_X86_64).then_some(())?;
    let segments = header.program_headers(endian, data).ok()?;
    let interpreter = segments.iter().find_map(|segment| segment.interpreter(endian, data).ok()?);
    let processor = segments.iter().filter_map(|segment| noted_level(segment, endian, data)).max();
    let mut linking = Linking {
        interpreter: interpreter.map(text),
        processor: processor.unwrap_or_default(),
        ..Linking::default()
    };
    let Some(entries) = segments.iter().find_map(|segment| segment.dynamic(endian, data).ok()?)
    else {
        return Some(linking);
    };
    let entries = || entries.iter().take_while(|entry| entry.d_tag(endian) != elf::DT_NULL);
    let values = |tag| {
        let tagged = entries().filter(move |entry| entry.d_tag(endian) == tag);
        tagged.map(|entry| entry.d_val(endian))
    };
    let offset_of = |address: u64| {
        let mut loaded = segments.iter().filter(|segment| segment.p_type(endian) == elf::PT_LOAD);
        loaded.find_map(|segment| {
            let within = address.checked_sub(segment.p_vaddr(endian))?;
            segment
                .p_offset(endian)
                .checked_add(within)
                .filter(|_| within < segment.p_filesz(endian))
        })
    };
    let start = offset_of(values(elf::DT_STRTAB).next()?)?;
    let end = start.checked_add(values(elf::DT_STRSZ).next()?)?;
    let string =
        |offset: u64| data.read_bytes_at_until(start.checked_add(offset)?..end, 0).ok().map(text);
    let folders = |tag| -> Vec<String> {
        let lists = values(tag).filter_map(string);
        lists.flat_map(|list| Vec::from_iter(list.split(':').map(str::to_owned))).collect()
    };
    linking.needed = values(elf::DT_NEEDED).filter_map(string).collect();
    linking.soname = values(elf::DT_SONAME).find_map(string);
    linking.rpath = folders(elf::DT_RPATH);
    linking.runpath = folders(elf::DT_RUNPATH);
    if let Some(offset) = values(elf::DT_VERNEED).next().and_then(offset_of) {
        let names = needed_versions(data, endian, offset).unwrap_or_default();
        linking.symbol_versions = names.into_iter().filter_map(string).collect();
        linking.glibc = linking.symbol_versions.iter().filter_map(|name| glibc_version(name)).max();
    }
    Some(linking)
}

/// The level that a segment's notes say is needed. What they say is merely used does not count.
fn noted_level<'a>(
    segment: &elf::ProgramHeader64<Endianness>,
    endian: Endianness,
    data: impl ReadRef<'a>,
) -> Option<ProcessorLevel> {
    let notes = segment.notes(endian, data).ok()??.map_while(Result::ok);
    let mut properties =
        notes.filter_map(|note| note.gnu_properties(endian)).flatten().map_while(Result::ok);
    let needed = properties.find(|found| found.pr_type() == elf::GNU_PROPERTY_X86_ISA_1_NEEDED)?;
    let highest_bit = needed.data_u32(endian).ok()?.checked_ilog2()?;
    ProcessorLevel::ALL.get(highest_bit as usize).copied()
}

/// Takes out of an ELF file's search path each folder that does not start from the file's own.
pub fn drop_outside_folders(file: &mut [u8]) {
    const OWN_FOLDER: &str = "$ORIGIN";
    let Linking { rpath, runpath, .. } = of_elf(&*file).unwrap_or_default();
    for folders in [rpath, runpath] {
        let old = folders.join(":");
        let inside = folders.iter().filter(|folder| folder.starts_with('$')).cloned();
        let inside = Vec::from_iter(inside).join(":");
        // An older loader takes an empty path for the working directory.
        let new = if inside.is_empty() { OWN_FOLDER } else { &inside };
        let start = memmem::find(file, format!("{old}\0").as_bytes());
        if let Some(start) = start.filter(|_| new.len() <= old.len() && new != old) {
            // A linker may store a symbol's name as the end of this text, so its last word stays.
            file[start..][..old.rfind('/').unwrap_or(0)].fill(0);
            file[start..][..=new.len()].copy_from_slice(format!("{new}\0").as_bytes());
        }
    }
}

/// The string offsets of the symbol versions in the list that starts at `offset`.
fn needed_versions<'a>(
    data: impl ReadRef<'a>,
    endian: Endianness,
    mut offset: u64,
) -> Option<Vec<u64>> {
    const MOST_LIBRARIES: usize = 1000;
    let mut names = Vec::new();
    for _ in 0..MOST_LIBRARIES {
        let library: &elf::Verneed<Endianness> = data.read_at(offset).ok()?;
        let mut place = offset + u64::from(library.vn_aux.get(endian));
        for _ in 0..library.vn_cnt.get(endian) {
            let version: &elf::Vernaux<Endianness> = data.read_at(place).ok()?;
            names.push(version.vna_name.get(endian).into());
            place += u64::from(version.vna_next.get(endian));
        }
        match library.vn_next.get(endian) {
            0 => break,
            step => offset += u64::from(step),
        }
    }
    Some(names)
}

fn glibc_version(name: &str) -> Option<(u32, u32)> {
    // These mark a feature, and hold no number.
    match name {
        "GLIBC_ABI_DT_RELR" => return Some((2, 36)),
        "GLIBC_ABI_GNU2_TLS" | "GLIBC_ABI_DT_X86_64_PLT" => return Some((2, 42)),
        _ => {}
    }
    let mut numbers = name.strip_prefix("GLIBC_")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

fn of_pe<'a>(data: impl ReadRef<'a>) -> Option<Linking> {
    let file = PeFile64::parse(data).ok()?;
    let machine = file.nt_headers().file_header.machine.get(LittleEndian);
    (machine == pe::IMAGE_FILE_MACHINE_AMD64).then_some(())?;
    let mut linking = Linking::default();
    let sections = file.section_table();
    let Some(table) = file.import_table().ok()? else {
        return Some(linking);
    };
    let mut descriptors = table.descriptors().ok()?;
    while let Some(descriptor) = descriptors.next().ok()? {
        // Tools that rename a wheel's DLLs put the new names in a section of their own.
        let (start, len) = sections.pe_file_range_at(descriptor.name.get(LittleEndian))?;
        let range = u64::from(start)..u64::from(start) + u64::from(len);
        linking.needed.push(text(data.read_bytes_at_until(range, 0).ok()?));
    }
    Some(linking)
}
