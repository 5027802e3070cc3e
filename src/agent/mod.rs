//! All that happens on the measured side, and the protocol that asks for it.

mod arch;
pub mod counters;
pub mod factor;
pub mod guest;
pub mod load;
pub mod machine;
pub mod process;
mod profile;
pub mod protocol;
mod serve;
pub mod workload;

pub use profile::serve_names;
pub use serve::serve;
