//! iperf3's text and JSON. Only what the receiver counted has arrived.

use crate::error::Result;
use crate::record::import::json;
use crate::record::import::runs::Runs;
use crate::record::import::text::{Landmarks, TextLine, lines};
use crate::record::import::unit::{GIB, KIB, MIB};
use crate::record::import::work;
use serde_json::Value;

const TOOL: &str = "iperf3";
const CLIENT: &str = "Connecting to host ";
const RATES: &[(&str, f64)] = &[
    ("Gbits/sec", 1e9 / 8.0),
    ("Mbits/sec", 1e6 / 8.0),
    ("Kbits/sec", 1e3 / 8.0),
    ("bits/sec", 1.0 / 8.0),
    ("GBytes/sec", GIB),
    ("MBytes/sec", MIB),
    ("KBytes/sec", KIB),
];
const METRICS: [&str; 2] = ["throughput", "reverse throughput"];

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    for (start, document) in json::documents::<Value>(text, TOOL, ["start", "connected"])? {
        add_json(start, &document, runs)?;
    }
    let starts = Landmarks::find(text, |line| line.between(CLIENT, ","));
    let [reversals, sums, errors] = ["Reverse mode, remote", "[SUM]", "iperf3: error"]
        .map(|sign| Landmarks::with(text, &[sign]));
    let is_summary =
        |line: &TextLine| line.text.contains("/sec ") && line.text.ends_with(" receiver");
    // Beside the client's output, the server's shows the same runs again.
    let banners = Landmarks::with(text, &[CLIENT, "Accepted connection from "]);
    let has_client = text.contains(CLIENT);
    let is_own = |line: &TextLine| {
        !has_client
            || banners
                .above(line.number)
                .is_none_or(|banner| banner.text.contains(CLIENT))
    };
    // Without what `--timestamps` and `--title` put in front.
    let bare = lines(text).filter_map(|line| Some(line.part(&line.text[line.text.find('[')?..])));
    let summaries = Vec::from_iter(bare.filter(is_summary).filter(is_own));
    // Within a run the streams' numbers rise, and `[SUM]` follows them.
    let stream = |line: &TextLine| {
        line.between("[", "]")
            .and_then(|id| id.text.parse::<u32>().ok())
    };
    let goes_on = |a: &TextLine, b: &TextLine| match (stream(a), stream(b)) {
        _ if b.number > a.number + 4 => false,
        (Some(a), Some(b)) => a < b,
        (first, _) => first.is_some() || (is_reverse(b) && !is_reverse(a)),
    };
    let mut from = 0;
    for run in summaries.chunk_by(goes_on) {
        let (first, last) = (run[0], run[run.len() - 1]);
        let start = starts
            .above(first.number)
            .filter(|start| start.number >= from);
        runs.start(TOOL, first);
        runs.set(
            "protocol",
            if first.text.contains(" ms ") {
                "UDP"
            } else {
                "TCP"
            },
        );
        if let Some(start) = start {
            let is_reversed = reversals.within(start.number..first.number).is_some();
            runs.set("direction", direction(is_reverse(&last), is_reversed));
            runs.set(work::JOB, start.text);
        }
        for (metric, reverse) in METRICS.into_iter().zip([false, true]) {
            let own = Vec::from_iter(run.iter().filter(|line| is_reverse(line) == reverse));
            let streams = own.iter().filter_map(|line| stream(line)).count();
            let Some(total) = own.last() else { continue };
            let has_sums =
                start.is_some_and(|start| sums.within(start.number..first.number).is_some());
            if stream(total).is_some() && (streams > 1 || has_sums) {
                return Err(first.cut_off(TOOL, "`[SUM]` line of the receiver"));
            } else if streams > 0 {
                runs.set("streams", &streams.to_string());
            }
            add_line(**total, metric, runs)?;
        }
        runs.options(
            TOOL,
            &[
                ("length", "-l --length", "default"),
                ("bitrate", "-b --bitrate --bandwidth", "default"),
                ("zerocopy", "-Z --zerocopy", "no"),
            ],
        );
        from = last.number;
    }
    if let Some(error) = errors.above(usize::MAX) {
        runs.start(TOOL, error);
        runs.failure(error);
    } else if let Some(start) = starts.within(from..usize::MAX) {
        return Err(start.cut_off(TOOL, "summary of the receiver"));
    }
    Ok(())
}

/// The second half of `--bidir`.
fn is_reverse(line: &TextLine) -> bool {
    line.text.contains("[RX-C]")
}

fn direction(is_both: bool, is_reversed: bool) -> &'static str {
    match (is_both, is_reversed) {
        (true, _) => "both",
        (_, true) => "reverse",
        _ => "forward",
    }
}

/// `[  5]  0.00-1.00 sec  23.9 MBytes  200 Mbits/sec  0.077 ms  11325/32209 (35%)  receiver`
fn add_line(line: TextLine, metric: &str, runs: &mut Runs) -> Result<()> {
    let rate = line.between("Bytes ", "\n").unwrap_or(line);
    let loss = rate.word(4).text.split_once('/');
    let loss = loss
        .map(|(lost, all)| Ok((rate.part(lost).count()?, rate.part(all).count()?)))
        .transpose()?;
    let rate = rate
        .part(&format!("{}{}", rate.word(0).text, rate.word(1).text))
        .with_unit(RATES)?;
    add(metric, rate, loss, runs);
    Ok(())
}

fn add(metric: &str, rate: Option<f64>, loss: Option<(f64, f64)>, runs: &mut Runs) {
    if let Some((lost, all)) = loss {
        runs.failed(lost, all);
    }
    runs.primary(metric, "B/s", rate);
    runs.secondary(
        &metric.replace("throughput", "lost"),
        "%",
        loss.map(|(lost, all)| 100.0 * lost / all.max(1.0)),
    );
}

fn add_json(start: TextLine, document: &Value, runs: &mut Runs) -> Result<()> {
    runs.start(TOOL, start);
    if let Some(error) = document["error"].as_str() {
        runs.failure(start.part(error));
        return Ok(());
    }
    let (test, end) = (&document["start"]["test_start"], &document["end"]);
    let back = end.get("sum_received_bidir_reverse");
    runs.set("direction", direction(back.is_some(), test["reverse"] == 1));
    for (name, key) in [
        ("protocol", "protocol"),
        ("streams", "num_streams"),
        ("block size", "blksize"),
        ("bits a second", "target_bitrate"),
    ] {
        if let Some(value) = test.get(key) {
            runs.set(name, value.to_string().trim_matches('"'));
        }
    }
    runs.setting(
        work::JOB,
        document["start"]["connecting_to"]["host"]
            .as_str()
            .map(|host| start.part(host)),
    );
    let received = end.get("sum_received");
    let sum = received
        .or(end.get("sum"))
        .ok_or_else(|| start.cut_off(TOOL, "sum"))?;
    for (metric, sum) in METRICS
        .into_iter()
        .zip([Some(sum), back].into_iter().flatten())
    {
        let loss = sum["lost_packets"].as_f64().zip(sum["packets"].as_f64());
        // Before 3.11 a UDP test has only the sender's rate.
        let arrived = loss
            .filter(|_| received.is_none() && test["reverse"] != 1)
            .map_or(1.0, |(lost, all)| 1.0 - lost / all.max(1.0));
        add(
            metric,
            sum["bits_per_second"]
                .as_f64()
                .map(|bits| arrived * bits / 8.0),
            loss,
            runs,
        );
    }
    Ok(())
}
