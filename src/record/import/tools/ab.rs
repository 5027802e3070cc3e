//! ApacheBench.

use crate::error::Result;
use crate::record::import::runs::Runs;
use crate::record::import::text::{Section, labelled};
use crate::record::import::unit::KIB;
use crate::record::import::work;

const BANNER: &str = "This is ApacheBench";
const HOST: &str = "Server Hostname:";
const PORT: &str = "Server Port:";
const PATH: &str = "Document Path:";
const KEEP_ALIVE: &str = "Keep-Alive requests:";
const LENGTH: &str = "Document Length:";
const CONCURRENCY: &str = "Concurrency Level:";
const COMPLETE: &str = "Complete requests:";
const FAILED: &str = "Failed requests:";
const CAUSES: &str = "(Connect:";
const WRITE_ERRORS: &str = "Write errors:";
const BAD_REPLIES: &str = "Non-2xx responses:";
const RATE: &str = "Requests per second:";
const LATENCY: &str = "Time per request:";
const TRANSFER: &str = "Transfer rate:";
const TABLE: &str = "Percentage of the requests served";

const LABELS: &[&str] = &[
    BANNER,
    HOST,
    PORT,
    PATH,
    KEEP_ALIVE,
    LENGTH,
    CONCURRENCY,
    COMPLETE,
    FAILED,
    CAUSES,
    WRITE_ERRORS,
    BAD_REPLIES,
    RATE,
    LATENCY,
    TRANSFER,
    TABLE,
];
const PERCENTILES: [&str; 5] = ["50%", "90%", "95%", "99%", "100%"];
const METRICS: [&str; 5] = ["p50", "p90", "p95", "p99", "max"];

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    let mut in_table = false;
    let blocks = Section::all("ab", text, [BANNER; 2], |line| {
        if in_table && line.starts_with_digit() {
            return labelled(line, &PERCENTILES);
        }
        in_table = line.text.starts_with(TABLE);
        // The second "Time per request" is only the inverse of the rate.
        labelled(line, LABELS).filter(|(_, rest)| !rest.text.contains("across all"))
    });
    let blocks = blocks.filter(|block| block.has_any(&[BANNER, CONCURRENCY, COMPLETE, LATENCY]));
    runs.each(
        blocks,
        &["apr_socket_", "apr_poll", "Test aborted after"],
        add,
    )
}

fn add(block: &Section, runs: &mut Runs) -> Result<()> {
    runs.start("ab", block.start);
    runs.setting("concurrency", block.get(CONCURRENCY));
    runs.setting("path", block.get(PATH));
    if let Some((host, port)) = block.get(HOST).zip(block.get(PORT)) {
        runs.set(work::JOB, &format!("{}:{}", host.text, port.text));
    }
    let (rate, transfer) = (block.need(RATE)?, block.need(TRANSFER)?);
    if block.has(CONCURRENCY) {
        runs.set(
            "keep-alive",
            if block.has(KEEP_ALIVE) { "yes" } else { "no" },
        );
    }
    // A dynamic page or an error page has a length of its own in each run.
    if !block.has_any(&[CAUSES, BAD_REPLIES]) {
        runs.setting("document length", block.get(LENGTH));
    }

    // The counters overlap: after an error page came first, it is the good replies that "fail".
    let (failed, bad_replies) = (block.need(FAILED)?.count()?, block.count(BAD_REPLIES)?);
    let worst = failed.max(bad_replies).max(block.count(WRITE_ERRORS)?);
    runs.failed(worst, block.need(COMPLETE)?.count()?);
    let only_lengths = format!("Length: {failed},");
    if bad_replies == 0.0
        && block
            .get(CAUSES)
            .is_some_and(|causes| causes.text.contains(&only_lengths))
    {
        runs.note(
            "ab failed replies only for their length. If the page is dynamic, run it with -l.",
        );
    }

    runs.primary("rate", "1/s", rate.word(0).value()?);
    runs.secondary("latency", "s", block.need(LATENCY)?.word(0).scaled(1e-3)?);
    if block.has(TABLE) {
        for (label, metric) in PERCENTILES.into_iter().zip(METRICS) {
            runs.secondary(metric, "s", block.need(label)?.word(0).scaled(1e-3)?);
        }
    }
    if !transfer.word(1).text.starts_with("[Kbytes/sec]") {
        return Err(transfer.expected("a rate in [Kbytes/sec]"));
    }
    runs.secondary("throughput", "B/s", transfer.word(0).scaled(KIB)?);
    Ok(())
}
