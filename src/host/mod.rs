//! What a machine says about itself (CPU, kernel and mitigations), and what can be switched on it.

mod activity;
pub mod cmdline;
pub mod config;
mod cpu;
mod describe;
mod digest;
mod kernel;
#[cfg(test)]
pub mod made_up;
pub mod mitigation;
mod paste;
mod process;
mod read;
mod state;
mod traits;
pub mod version;
mod vulnerability;

pub use cpu::Arch;
pub use describe::{Difference, Fact};
pub use digest::digest;
pub use kernel::Release;
pub use process::{ProcessState, Seccomp, TaskState};
pub use state::HostState;
pub use traits::Traits;
pub use vulnerability::{Activity, State, Vulnerability, Weakness};
