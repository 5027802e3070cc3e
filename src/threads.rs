//! Work on many files or series at once.

use crate::error::{Context, Error, Result};

/// `work` on each item, on all CPUs, in the items' order.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Result<Vec<R>> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let work = &work;
        let start = |share| {
            let all = move || Vec::from_iter(<[T]>::iter(share).map(work));
            let thread = std::thread::Builder::new().spawn_scoped(scope, all);
            thread.cannot("start a thread")
        };
        let shares = items.chunks(items.len().div_ceil(threads).max(1));
        let mut done = Vec::new();
        for thread in shares.map(start).collect::<Result<Vec<_>>>()? {
            done.extend(thread.join().map_err(|_| Error::failed("a thread died"))?);
        }
        Ok(done)
    })
}
