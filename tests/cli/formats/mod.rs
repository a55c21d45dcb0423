//! Profile formats other than perf.data: reading, converting and merging them.

mod callgrind;
mod compilers;
mod convert;
mod merge;
mod text;
