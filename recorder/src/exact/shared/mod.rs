//! The memory that the program and the recorder share: translated code, and each thread's log.

mod inject;
mod memory;
mod region;
pub mod slot;

pub use self::inject::Injector;
pub use self::memory::SharedMemory;
pub use self::region::{AREA_SIZE, RESERVED, Regions};
