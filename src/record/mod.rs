//! The words that every stage shares (levels, rows, samples and warnings), and the files that hold them.

mod dataset;
pub mod date;
mod history;
pub mod import;
mod levels;
mod method;
pub mod profile;
mod proof;
pub mod public;
pub mod results;
mod row;
mod trail;
mod unit;
mod warning;
mod work;

pub use dataset::{Dataset, Design, FactorInfo, MOST_FAILED, Origin, SIDE, Sample, Variant};
pub use history::{FAILED, History, MACHINES, Night};
pub use levels::{Level, Levels, LevelsKey};
pub use method::Method;
pub use proof::Proof;
pub use row::{Better, Row};
pub use trail::{Edit, Point, Purpose, Search, Skip, Step, Subset, Taken, Trail};
pub use unit::Unit;
pub use warning::{Code, OTHER_WORK, Warning, with_subjects};
pub use work::{FailedChild, Missed, Outside, Printed, Transfers, Work};
