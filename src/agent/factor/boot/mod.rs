//! Booting a variant: its command line, its proof and its caveats. The factors themselves are the
//! rows of `host::mitigation`. No I/O.

mod caveats;
mod level;
mod plan;
mod proof;

pub use caveats::warnings;
pub use level::check_level;
pub use plan::{Basis, BootPlan};
pub use proof::prove;
