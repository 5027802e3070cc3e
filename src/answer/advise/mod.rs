//! `advise`: from a machine's state and a threat model to what its command line should say. No I/O.

mod advice;
mod advisory;
mod candidates;
mod distribution;
mod exposed;
mod free;
mod limits;
mod lint;
mod measured;
mod trades;
mod unneeded;
mod untrusted;

#[cfg(test)]
mod tests;

pub use advice::{Advice, Change, Kind};
pub use advisory::{Advisory, advise};
pub use candidates::{AS_IT_IS, CMDLINE, candidates};
pub use distribution::Step;
pub use measured::{Measured, Saving, Setting, origin_note, untrusted_of};
pub use untrusted::Untrusted;
