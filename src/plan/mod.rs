//! What to measure, under which variants and where. Flags and TOML both fill in a `Draft`, which
//! is checked and completed into an `Experiment`.

mod draft;
mod experiment;
mod file;
mod forms;
mod line_labels;
mod machine;
mod outline;
pub mod schedule;
pub mod search;
mod studies;
mod variants;
mod workloads;

pub use draft::Draft;
pub use experiment::{Experiment, Focus, Options, Targets};
pub use machine::{Machine, Ssh};
pub use studies::{STUDIES, Study};
