//! The mitigation table: every factor that takes a boot to change, and what follows from it on a
//! given host. No I/O.

mod advice;
mod breakdown;
mod factor;
mod table;

pub use advice::no_effect_advice;
pub use breakdown::breakdown;
pub use factor::{BootFactor, BootKind};
pub use table::{ALL_MITIGATIONS, RHEL_SWITCHES, all, find, for_file};
