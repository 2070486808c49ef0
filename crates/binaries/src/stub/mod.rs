//! A library with another's name, functions and versions, and none of its code. Each function ends the process.

mod elf;
mod pe;

use std::collections::BTreeSet;
use std::io::{Read, Seek};

use object::read::ReadCache;

use crate::linking::{Linking, text};

/// The exit status of a process that calls a stub. `sysexits.h` has it for a service that is not there.
const STATUS: u8 = 69;

/// A library's stub.
pub struct Stub {
    /// The file.
    pub bytes: Vec<u8>,
    /// The variables that the library exports, and the stub cannot. An ordinal is written `#7`.
    pub data: BTreeSet<String>,
    /// C++'s weak symbols, which the stub leaves out, as it would take the place of other files' copies.
    pub copies: BTreeSet<String>,
}

/// `message` gives the line that a function prints, by its name. Fails with the reason why there can be no stub.
pub fn of(
    library: impl Read + Seek,
    linking: &Linking,
    message: &dyn Fn(&str) -> String,
) -> Result<Stub, String> {
    let library = &ReadCache::new(library);
    let stub = match object::FileKind::parse(library) {
        Ok(object::FileKind::Elf64) => elf::stub(library, linking, message),
        _ => pe::stub(library, message),
    };
    stub.map_err(|error| error.to_string())
}

/// The symbols that `binary` may take from the library of this name.
pub fn imports(binary: impl Read + Seek, linking: &Linking, library: &str) -> BTreeSet<String> {
    let binary = &ReadCache::new(binary);
    let is_needed = linking.needed.iter().any(|name| name == library);
    elf::imports(binary, is_needed).or_else(|_| pe::imports(binary, library)).unwrap_or_default()
}

/// The symbols without which an ELF file that links to the library of this name cannot load.
pub fn undefined(binary: impl Read + Seek, linking: &Linking, library: &str) -> BTreeSet<String> {
    let is_needed = linking.needed.iter().any(|name| name == library);
    is_needed.then(|| elf::undefined(&ReadCache::new(binary)).ok()).flatten().unwrap_or_default()
}

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// Machine code that starts with `ending`, and where each message's function starts in it.
/// A function puts its message's address into `rbx` and its length into `ebp`, and jumps to `ending`.
fn functions(ending: Vec<u8>, messages: impl Iterator<Item = String>) -> (Vec<u8>, Vec<usize>) {
    const LOAD_ADDRESS: [u8; 3] = [0x48, 0x8d, 0x1d];
    const LOAD_LENGTH: u8 = 0xbd;
    const JUMP: u8 = 0xe9;
    /// The last two instructions lie between the first and the message.
    const TO_MESSAGE: u32 = 10;
    let mut code = ending;
    let mut starts = Vec::new();
    for message in messages {
        starts.push(code.len());
        code.extend(LOAD_ADDRESS.into_iter().chain(TO_MESSAGE.to_le_bytes()));
        code.extend(
            [LOAD_LENGTH].into_iter().chain((message.len() as u32).to_le_bytes()).chain([JUMP]),
        );
        code.extend((-(code.len() as i32 + 4)).to_le_bytes());
        code.extend(message.bytes());
    }
    (code, starts)
}
