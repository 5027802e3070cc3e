//! From results files, tables and other tools' output to a `Dataset`. Only `files` does I/O.

mod content;
mod files;
mod merge;
mod number;
#[cfg(test)]
mod properties;
mod runs;
mod sides;
pub mod table;
mod text;
mod tools;
mod unit;

pub use content::{read, read_as, tools};
pub use files::{load, load_sides};
pub use unit::base as base_unit;
