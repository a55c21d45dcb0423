//! The exception that carries dynoscope's messages.

use std::fmt::Display;

use pyo3::exceptions::PyException;
use pyo3::{PyErr, create_exception};

create_exception!(
    dynoscope,
    Error,
    PyException,
    "Why dynoscope could not finish. The message names the file, the cause and the remedy."
);

pub fn exception(message: impl Display) -> PyErr {
    Error::new_err(message.to_string())
}
