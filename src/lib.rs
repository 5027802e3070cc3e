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
mod threads;

/// For the harness in `fuzz/`, which alone is built with this setting.
#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    if let Ok(data) = record::import::read(text) {
        for sample in &data.samples {
            assert!(sample.value.is_finite() && (0.0..=1.0).contains(&sample.failed));
            assert!((sample.variant as usize) < data.variants.len());
            assert!(!data.rows[sample.row as usize].workload.contains('\0'));
        }
    }
}

/// Runs the `spectax` command with this process's arguments and returns its exit code.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
