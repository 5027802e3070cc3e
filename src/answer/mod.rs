//! From samples to what they show. No I/O.

pub mod advise;
pub mod analysis;
pub mod bisect;
pub mod explain;
pub mod fleet;
pub mod predict;
pub mod stopping;
pub mod trend;
