//! Where the work runs, and the controller's connection to the agent there.

mod agent;
mod guests;
mod machine;
mod rebooter;
mod ssh;

pub use agent::Agent;
pub use guests::Guests;
pub use rebooter::Rebooter;
