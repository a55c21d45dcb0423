//! Following other processes with ptrace.

mod mappings;
mod memory;
mod spawn;
mod task;

pub use self::mappings::{Mapping, Mappings};
pub use self::memory::Memory;
pub use self::spawn::{SpawnError, spawn};
pub use self::task::{Resume, Stop, Task};
