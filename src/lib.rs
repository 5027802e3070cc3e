//! spectax measures what CPU-vulnerability mitigations, or a kernel update, cost.
//!
//! Programs use the command line and its JSON. The library exposes only its entry point.

mod agent;
mod analysis;
mod arch;
mod cli;
mod counters;
mod data;
mod error;
mod experiment;
mod factor;
mod fleet;
mod guest;
mod host;
mod import;
mod load;
mod machine;
mod predict;
mod process;
mod prose;
mod quantity;
mod random;
mod report;
mod results;
mod runner;
mod schedule;
mod stats;
mod suggest;
mod target;
mod workload;

/// Runs the `spectax` command with this process's arguments and returns its exit code.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
