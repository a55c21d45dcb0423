//! BOLT's names for functions and other places in a binary.
//!
//! | Name | What it stands for |
//! |---|---|
//! | `f` | The global symbol `f` |
//! | `f/2` | The second local symbol `f`, in address order |
//! | `f/file.c/1` | The first local symbol `f` that comes from `file.c` |
//! | `f@PLT` | The PLT stub of `f` |
//! | `__BOLT_PSEUDO_.plt` | The section `.plt` |
//! | `__BOLT_FDE_FUNCat4010` | A function at 0x4010 that has unwind information but no symbol |
//! | `JUMP_TABLE/f.0` | The first jump table of `f` |
//! | `...at0x4010`, `...@0x4010` | The address 0x4010 |
//!
//! [`spell`] writes these names, [`lookup`] reads them, and [`fuzzy`] matches those that changed
//! between builds.

mod fuzzy;
mod lookup;
mod spell;

pub use self::lookup::{has_name, resolve_all};
pub use self::spell::{first_name, locate, name_with_file, of_symbol, plain_name, printed_name};

const SECTION_PREFIX: &str = "__BOLT_PSEUDO_";
const FDE_PREFIX: &str = "__BOLT_FDE_FUNCat";
const JUMP_TABLE_PREFIX: &str = "JUMP_TABLE/";
