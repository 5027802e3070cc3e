//! Signs of what a user's program did, and of where its work was done.
//!
//! Those of a timed run are read after its clock has stopped. What cannot be had that way comes
//! from an audit: a run of its own, in which every process is followed.

mod audit;
mod outsiders;
mod printed;
mod schedule;
mod server;
mod strays;

pub use audit::{Auditor, Findings};
pub use outsiders::Outsiders;
pub use printed::printed;
pub use schedule::AuditSchedule;
pub use server::ServerWatch;
pub use strays::Strays;
