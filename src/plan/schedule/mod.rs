//! What to do next: a round's shuffled order, and which workloads it still visits. No I/O.

mod budget;
mod order;
mod pace;

pub use budget::Budget;
pub use order::{Batch, batches, guests, switches_machine, together};
pub use pace::Pace;
