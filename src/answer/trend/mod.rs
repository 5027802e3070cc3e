//! When each row's level shifted, and what changed with it.

mod changes;
mod controls;
mod findings;
mod fit;
mod gate;
mod series;
mod shape;
mod shifts;
mod sums;
#[cfg(test)]
mod tests;

pub use findings::{Followed, RECENT, Shift, Trend};
pub use gate::{TrendGate, gate};
pub use series::Series;
pub use shape::FEWEST;
pub use shifts::trend;
