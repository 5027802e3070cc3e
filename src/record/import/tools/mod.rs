//! Other tools' output. A new importer is one file here and one line in `TOOLS`.

mod ab;
mod aim9;
mod bonnie;
mod fio;
mod go;
mod google_benchmark;
mod hackbench;
mod hyperfine;
mod iperf3;
mod lebench;
mod lmbench;
mod memtier;
mod perf_bench;
mod perf_stat;
mod pgbench;
mod pts;
mod redis;
mod siege;
mod stress_ng;
mod sysbench;
mod time;
mod unixbench;
mod wrk;

use super::runs::Runs;
use crate::error::Result;

/// Adds every run of one tool in the text. Text that is not this tool's is no error.
type Read = fn(&str, &mut Runs) -> Result<()>;

pub struct Tool {
    pub names: &'static [&'static str],
    pub read: Read,
    /// Its output holds one of these. Looking for them is far quicker than reading.
    signs: &'static [&'static str],
}

impl Tool {
    pub fn may_be_in(&self, text: &str) -> bool {
        self.signs.iter().any(|sign| text.contains(sign))
    }
}

const fn tool(names: &'static [&'static str], read: Read, signs: &'static [&'static str]) -> Tool {
    Tool { names, read, signs }
}

#[rustfmt::skip]
pub const TOOLS: &[Tool] = &[
    tool(&["siege"], siege::read, &[":"]),
    tool(&["wrk", "wrk2"], wrk::read, &[" test @ ", "Thread Stats", " requests in ", "Transfer/sec:"]),
    tool(&["ab"], ab::read, &["ApacheBench", "Concurrency Level:", "Complete requests:", "Time per request:"]),
    tool(&["redis-benchmark"], redis::read, &[" requests ", ": rps=", "\"", "rps"]),
    tool(&["memtier"], memtier::read, &["Ops/sec", "[RUN #", "RUN RESULTS"]),
    tool(&["bonnie"], bonnie::read, &[",", ";", "\t", "-Sequential "]),
    tool(&["aim9"], aim9::read, &["/second", "AIM Independent", "(loops/sec)"]),
    tool(&["sysbench"], sysbench::read, &["Running the test", "queries performed:", "total number of events:"]),
    tool(&["hyperfine"], hyperfine::read, &["ommand", "COMMAND", "Time ("]),
    tool(&["lebench"], lebench::read, &["Test Name:"]),
    tool(&["pts"], pts::read, &["<PhoronixTestSuite>"]),
    tool(&["unixbench"], unixbench::read, &[" parallel cop", " samples)", "System Benchmarks "]),
    tool(&["perf-stat"], perf_stat::read, &["Performance counter stats for ", " seconds time elapsed"]),
    tool(&["perf-bench"], perf_bench::read, &["# Running ", "# Executed ", " sender and receiver "]),
    tool(&["lmbench"], lmbench::read, &["croseconds", "anoseconds", " usecs", "B/s", " ovr="]),
    tool(&["hackbench"], hackbench::read, &["(== ", "Time:"]),
    tool(&["stress-ng"], stress_ng::read, &["bogo ops", "dispatching hogs"]),
    tool(&["fio"], fio::read, &["fio version", "(groupid=", "fio: pid=", ", BW=", "bw="]),
    tool(&["iperf3"], iperf3::read, &["\"connected\"", "Connecting to host ", " receiver", "iperf3: error"]),
    tool(&["pgbench"], pgbench::read, &["tps =", "scaling factor:"]),
    tool(&["go"], go::read, &["ns/op", "--- FAIL: Benchmark"]),
    tool(&["google-benchmark"], google_benchmark::read, &["\"context\"", " Iterations"]),
    tool(&["time"], time::read, &["real", "user", "u ", "Command being timed:", "(seconds):"]),
];
