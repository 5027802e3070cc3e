//! Other tools' output. A new importer is one file here and one line in `TOOLS`.

mod ab;
mod aim9;
mod bonnie;
mod hyperfine;
mod lebench;
mod memtier;
mod pts;
mod redis;
mod siege;
mod sysbench;
mod time;
mod wrk;

use super::runs::Runs;
use crate::error::Result;

/// Adds every run of one tool in the text. Text that is not this tool's is no error.
type Read = fn(&str, &mut Runs) -> Result<()>;

pub struct Tool {
    pub names: &'static [&'static str],
    pub read: Read,
}

const fn tool(names: &'static [&'static str], read: Read) -> Tool {
    Tool { names, read }
}

pub const TOOLS: &[Tool] = &[
    tool(&["siege"], siege::read),
    tool(&["wrk", "wrk2"], wrk::read),
    tool(&["ab"], ab::read),
    tool(&["redis-benchmark"], redis::read),
    tool(&["memtier"], memtier::read),
    tool(&["bonnie"], bonnie::read),
    tool(&["aim9"], aim9::read),
    tool(&["sysbench"], sysbench::read),
    tool(&["hyperfine"], hyperfine::read),
    tool(&["lebench"], lebench::read),
    tool(&["pts"], pts::read),
    tool(&["time"], time::read),
];
