//! `dynoscope._native`, on which the Python package stands. `_native.pyi` gives its types.

mod analysis;
mod batches;
mod error;
mod folder;
mod interrupt;

use pyo3::pymodule;

#[global_allocator]
static ALLOCATOR: dynoscope::Allocator = dynoscope::Allocator;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use dynoscope::Dynoscope;
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        analysis::{Analysis, Held},
        batches::Batches,
        error::Error,
        folder::Folder,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the command line, and returns its exit status.
    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| Dynoscope::new().main_with(arguments))
    }
}
