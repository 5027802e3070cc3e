//! The agent's side of changing a real machine. Each change is in the undo record, under the
//! machine's lock, before it is made.

pub mod boot;
mod change;
mod journal;
mod lock;
mod root;
mod switches;

pub use change::Change;
pub use journal::{Journal, Pending};
pub use root::Root;
pub use switches::{SwitchLevels, Switchboard, Switched};
