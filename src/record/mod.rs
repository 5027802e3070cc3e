//! The words that every stage shares: levels, rows, samples and warnings. No I/O.

mod dataset;
pub mod import;
mod levels;
pub mod results;
mod row;
mod warning;

pub use dataset::{Dataset, Design, FactorInfo, MOST_FAILED, SIDE, Sample, Variant};
pub use levels::{Levels, LevelsKey};
pub use row::{Better, Row};
pub use warning::{Code, Warning};
