//! From results files, tables and other tools' output to a `Dataset`. Only `files`, `folder` and `nightly` do I/O.

mod cell;
mod content;
mod files;
mod folder;
mod headings;
mod json;
mod label;
mod marks;
mod merge;
mod nightly;
mod number;
mod prompts;
#[cfg(test)]
mod properties;
mod rows;
mod runs;
mod sides;
mod spread;
pub mod table;
mod text;
mod tools;
mod unit;
mod wide;
mod work;

pub use content::{read, read_as, tools};
pub use files::load_host;
pub use folder::{load, load_sides};
pub use nightly::load_history;
pub use unit::base as base_unit;
