//! The first level, or the fewest boot words, that bring a cost.
//!
//! The search is straight-line code that asks for measurements. It is played from its start each
//! time, against the steps that the results file has, and stops at the first that is not there yet.

mod findings;
mod levels;
mod measured;
mod replay;
mod search;
#[cfg(test)]
mod tests;
mod words;

pub use findings::{Bisected, Change, Outcome, StepTaken, conclude};
pub use replay::{Wanted, likely_steps, most_visits};
pub use search::next;
