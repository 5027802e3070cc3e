use super::replay::{Replay, Wanted};
use super::{levels, words};
use crate::record::{Dataset, Trail};

/// What to measure next. None once the search has its answer.
pub fn next(data: &Dataset, trail: &Trail) -> Option<Wanted> {
    let mut replay = Replay::new(data, trail);
    match trail.search.edits[..] {
        [] => levels::search(&mut replay).err(),
        _ => words::search(&mut replay).err(),
    }
}
