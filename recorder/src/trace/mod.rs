//! Following other processes with ptrace.

mod file_limit;
mod mappings;
mod memory;
mod registers;
mod spawn;
mod task;

pub use self::file_limit::RaisedFileLimit;
pub use self::mappings::{Mapping, Mappings};
pub use self::memory::Memory;
pub use self::registers::RegisterValues;
#[cfg(target_arch = "x86_64")]
pub use self::registers::restart_if_interrupted;
pub use self::spawn::{SpawnError, spawn};
pub use self::task::{Resume, Stop, Task};
