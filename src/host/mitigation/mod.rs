//! The mitigation table: every factor that takes a boot to change, and what follows from it on a
//! given host. No I/O.

mod breakdown;
mod burden;
pub mod code;
mod exposure;
mod factor;
mod obstacle;
mod parameters;
mod table;
mod vectors;

pub use breakdown::{billed, breakdown, breakdown_notes};
pub use burden::{Bearers, Burden, Sequence};
pub use exposure::{Cause, Exposure, exposures};
pub use factor::{BootFactor, BootKind};
pub use obstacle::no_effect_advice;
pub use parameters::{Parameter, can_stuff, parameters};
pub use table::{ALL_MITIGATIONS, RHEL_SWITCHES, all, find, for_file};
pub use vectors::{FIRST_WITH_VECTORS, Policy, Vector, has_vectors};
