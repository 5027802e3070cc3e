//! PostgreSQL's pgbench.

use crate::error::Result;
use crate::record::import::runs::Runs;
use crate::record::import::text::{Section, TextLine, labelled};

const TOOL: &str = "pgbench";
const OPENER: &str = "transaction type:";
const SETTINGS: [(&str, &str); 5] = [
    ("type", OPENER),
    ("scale", "scaling factor:"),
    ("query mode", "query mode:"),
    ("clients", "number of clients:"),
    ("threads", "number of threads:"),
];
const DONE: &str = "number of transactions actually processed:";
const FAILED: &str = "number of failed transactions:";
const LATENCY: &str = "latency average";
const RATE: &str = "tps =";

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    let is_gross = |line: TextLine<'_>| line.text.contains("(including connections");
    let labels = [
        &SETTINGS.map(|(_, label)| label)[..],
        &[DONE, FAILED, LATENCY, RATE],
    ]
    .concat();
    // Before 14 there are two rates, and later versions keep the one without the time to connect.
    let field = |line| {
        labelled(line, &labels).filter(|(label, rest)| {
            *label != RATE || (rest.text.contains("conn") && !is_gross(line))
        })
    };
    let blocks = Section::all(TOOL, text, [OPENER, RATE], field);
    let blocks = blocks.filter(|block| block.has_any(&[SETTINGS[1].1, DONE, RATE]));
    // `client`, `connection` and `could not`: it goes on after other errors.
    runs.each(
        blocks,
        &[
            "pgbench: error: c",
            "pgbench: fatal:",
            " aborted in ",
            "Run was aborted",
        ],
        add,
    )
}

fn add(block: &Section, runs: &mut Runs) -> Result<()> {
    runs.start(TOOL, block.start);
    for (name, label) in SETTINGS {
        // 9.6 began to write `<builtin: select only>` for `SELECT only`.
        if let Some(value) = block.get(label) {
            runs.set(
                name,
                &value
                    .text
                    .trim_start_matches("<builtin: ")
                    .trim_end_matches('>')
                    .to_lowercase(),
            );
        }
    }
    let rate = block.need(RATE)?;
    runs.set(
        "connections",
        if rate.text.contains("reconnection") {
            "one a transaction"
        } else {
            "kept"
        },
    );
    runs.options(TOOL, &[("rate limit", "-R --rate", "none")]);
    if let Some(line) = block.get(DONE) {
        // `9000/10000` where the count was fixed.
        let (done, planned) = line.text.split_once('/').unwrap_or((line.text, line.text));
        let (done, failed) = (line.part(done).count()?, block.count(FAILED)?);
        let tried = line.part(planned).count()?.max(done + failed);
        runs.failed(tried - done, tried);
    }
    runs.primary("rate", "1/s", rate.word(0).value()?);
    if let Some(latency) = block.get(LATENCY) {
        // Some versions print 0.000 for a run of fixed time.
        let seconds = latency.word(1).scaled(1e-3)?;
        runs.secondary("latency", "s", seconds.filter(|seconds| *seconds > 0.0));
    }
    Ok(())
}
