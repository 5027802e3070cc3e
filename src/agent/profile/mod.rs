//! Sampling a workload's stacks and counting its system calls, with perf events.
//!
//! A workload knows only its treatment's `Watch`. All else happens in one thread, the observer.

mod events;
mod maps;
mod namer;
mod names;
mod observer;
mod stacks;
mod symbols;
mod watch;

pub use events::Pass;
pub use namer::serve_names;
pub use observer::{Harvest, WorkDone};
pub use watch::{Profiler, Watch};
