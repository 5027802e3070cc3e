//! spectax measures what CPU-vulnerability mitigations, or a kernel update, cost.
//!
//! Programs use the command line and its JSON. The library exposes only its entry point.

mod agent;
mod answer;
mod cli;
mod error;
mod estimate;
mod host;
mod plan;
mod prose;
mod quantity;
mod random;
mod record;
mod report;
mod run;
mod suggest;

/// Runs the `spectax` command with this process's arguments and returns its exit code.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
