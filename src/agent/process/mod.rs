//! Starting processes so that none outlives spectax.
//!
//! Three things see to that. Each child dies with its parent. Each has a process group that its
//! `Child` ends when dropped. And the agent and the controller adopt orphans, and end all their
//! descendants when they stop. If both are killed, `leftovers` finds the rest.

mod accounts;
mod bundle;
mod channel;
mod child;
mod cpus;
mod family;
mod kill_on_drop;
mod launcher;
mod leftovers;
mod load;
mod loader;
mod lookout;
mod memory;
mod namespace;
mod packages;
mod program;
mod system_stat;
mod tracer;
mod user;

pub use accounts::{Identity, Spent, Stat, field, rusage, seconds, tick_seconds, transfers_reaped};
pub use bundle::Bundle;
pub use child::{Capture, Child, quote_end, run, run_for_stdout};
pub use cpus::{Pinned, allowed_cpus, parse_cpus, pin};
pub use family::{
    Spared, adopt_orphans, adopted, descendants, end_descendants, ending_signals, ids,
    raise_on_signals, stop, stop_on_signals, stopping, undisturbed, with_descendants,
};
pub use kill_on_drop::KillOnDrop;
pub use launcher::Launcher;
pub use leftovers::{Leftovers, erase_trail, folder_in, lay_trail};
pub use load::Load;
pub use loader::{architecture, loader};
pub use lookout::{Lookout, Outsider};
pub use memory::available_memory;
pub use namespace::{Network, raise_loopback, unshare};
pub use packages::install_advice;
pub use program::{command, find, find_optional, myself, own_invocation, raise_file_limit, shell};
pub use system_stat::{CpuTimes, SystemStat};
pub use tracer::{Stint, Trace, Tracer};
pub use user::{Account, give_up_root, stand_in_for_root, unprivileged};
