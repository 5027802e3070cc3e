//! Work that yields metrics. The controller builds a workload to check its options and plan the
//! time; an agent builds it again to run it.

mod build;
mod command;
mod files;
mod kind;
pub mod line;
mod micro;
mod moved_by;
mod observe;
mod options;
mod placeholders;
mod registry;
mod server;
mod spec;
mod sweep;
mod timed;
mod visit;

pub use kind::{Needs, Workload, WorkloadKind};
pub use micro::WORKING_SET_POINTS;
pub use options::Setting;
use options::{WorkloadOptions, setting};
pub use placeholders::places;
pub use registry::{expand, kinds, serve_worker};
pub use server::Whereabouts;
pub use spec::{Custom, OwnServer, Pattern, Spec};
pub use visit::{Outcome, Peers, Role, Site, Turns, Visit};
