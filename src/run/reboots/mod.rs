//! Boot factors on a real machine, from the controller's side.

mod by_hand;
mod notice;
mod plan;
mod rebooter;
mod state;
mod trials;

pub use rebooter::Rebooter;
pub use state::{NO_BOOT, RebootState};
pub use trials::Reboots;
