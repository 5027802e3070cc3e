//! The results file: the append-only record of one experiment, as JSON lines.

mod contents;
mod record;
mod settings;
mod writer;

pub use contents::{Contents, is_results};
pub use record::{Header, Outline, Reading, Record, Round, VERSION};
pub use settings::disguised;
pub use writer::Writer;
