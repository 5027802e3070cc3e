//! Folders of nightly results and tables with dates, as a `History`.

mod columns;
mod load;
mod names;
mod night;
mod wide;

pub use columns::date_column;
pub use load::load_history;
pub use wide::is_history;
