//! The file that the compiler writes: Wasmtime's compiled code, and then one byte that says whether
//! the program imports MPI.
//!
//! A runner's sandbox depends on that byte, and must be complete before Wasmtime reads the file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::mpi;

/// The version of this layout, which is part of each cached file's name.
pub const FORMAT: u32 = 1;

/// The length of the magic number and the version, with which a module starts.
const HEADER_BYTES: usize = 8;
const IMPORT_SECTION: u8 = 2;
/// The most bytes that a 32-bit number takes in LEB128.
const LENGTH_BYTES_MAX: usize = 5;

/// Returns whether the file is a component rather than a core module.
pub fn is_component(wasm: &[u8]) -> bool {
    // The magic number is followed by two bytes of version, and then two that give the layer.
    wasm.get(6..8) == Some(&[1, 0])
}

/// Returns the byte that follows the compiled code of this program.
pub fn last_byte(wasm: &[u8]) -> u8 {
    if is_component(wasm) {
        return 0;
    }
    let imports = import_section(wasm).unwrap_or_default();
    let name = mpi::IMPORT_MODULE.as_bytes();
    u8::from(imports.windows(name.len()).any(|text| text == name))
}

/// Returns whether the program in a compiled file imports MPI.
pub fn imports_mpi(compiled: &File) -> io::Result<bool> {
    let position = compiled.metadata()?.len().saturating_sub(1);
    let mut byte = [0];
    compiled.read_exact_at(&mut byte, position)?;
    Ok(byte == [1])
}

/// Returns the content of a core module's import section, if it has one.
fn import_section(wasm: &[u8]) -> Option<&[u8]> {
    let mut sections = wasm.get(HEADER_BYTES..)?;
    loop {
        let (&id, rest) = sections.split_first()?;
        let (length, rest) = split_length(rest)?;
        let (content, rest) = rest.split_at_checked(length)?;
        if id == IMPORT_SECTION {
            return Some(content);
        }
        sections = rest;
    }
}

/// Splits a number in LEB128 from the bytes that follow it.
fn split_length(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let mut length = 0;
    for (position, byte) in bytes.iter().take(LENGTH_BYTES_MAX).enumerate() {
        length |= usize::from(byte & 0x7f) << (7 * position);
        if byte & 0x80 == 0 {
            return Some((length, &bytes[position + 1..]));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::last_byte;

    #[test]
    fn only_an_import_marks_a_module_as_using_mpi() {
        let module = |sections: &[u8]| [b"\0asm\x01\0\0\0", sections].concat();
        let custom_section = b"\x00\x8a\x00\x09turno_mpi";
        let import_section = b"\x02\x0f\x01\x09turno_mpi\x01f\x00\x00";

        assert_eq!(last_byte(&module(custom_section)), 0);
        let both = [&custom_section[..], import_section].concat();
        assert_eq!(last_byte(&module(&both)), 1);
        assert_eq!(last_byte(&module(b"\x02\xff")), 0);
    }
}
