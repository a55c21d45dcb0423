//! Tells what a compiler, an archiver or a linker made from any other file, by its first bytes.

use std::fs::File;
use std::io::Read;
use std::path::Path;

const ELF: &[u8] = b"\x7fELF";
const ELF_TYPE_OFFSET: usize = 16;
const RELOCATABLE: u8 = 1;
/// Archives, LLVM's bitcode, and the precompiled headers of gcc and clang.
const OTHER_MAGIC: [&[u8]; 5] = [b"!<arch>\n", b"!<thin>\n", b"BC\xc0\xde", b"gpch", b"CPCH"];
/// libtool's rules have a text file for their target, with the real one in `.libs`.
const LIBTOOL_MARKS: [&str; 3] = [
    " - a libtool object file\n",
    " - a libtool library file\n",
    " - temporary wrapper script for ",
];
const HEAD_BYTES: u64 = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Product {
    /// A program or a shared library.
    Linked,
    Other,
}

impl Product {
    pub fn at(path: &Path) -> Option<Self> {
        if !path.is_file() {
            return None;
        }
        let mut head = Vec::with_capacity(HEAD_BYTES as usize);
        let file = File::open(path).ok()?;
        file.take(HEAD_BYTES).read_to_end(&mut head).ok()?;

        if head.starts_with(ELF) {
            let is_object = head.get(ELF_TYPE_OFFSET) == Some(&RELOCATABLE);
            return Some(if is_object { Self::Other } else { Self::Linked });
        }
        let text = String::from_utf8_lossy(&head);
        let is_libtools =
            text.starts_with('#') && LIBTOOL_MARKS.iter().any(|mark| text.contains(mark));
        let has_magic = OTHER_MAGIC.iter().any(|magic| head.starts_with(magic));
        (is_libtools || has_magic).then_some(Self::Other)
    }
}
