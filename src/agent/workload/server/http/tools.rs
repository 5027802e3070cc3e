//! siege, wrk, wrk2 and ab as the client.

use super::plan::{AB, HttpPlan, Mode, Page, SIEGE, WRK, WRK2};
use crate::agent::workload::Outcome;
use crate::agent::workload::server::clients::{LoadTool, ToolRun, count_for};
use crate::agent::workload::server::cost::ClientRun;
use crate::agent::workload::server::testbed::Testbed;
use crate::error::Result;

fn run(
    testbed: &mut Testbed,
    plan: &HttpPlan,
    tool: LoadTool,
    page: &Page,
    count: u64,
) -> Result<ClientRun> {
    let threads = match tool {
        SIEGE => plan.connections,
        AB => 1,
        _ => plan.threads,
    };
    testbed.run_tool(client(plan, tool, page, count), threads, plan.times.limit())
}

/// The requests in a run. `rate` is what the warm-up reached.
pub fn count(
    testbed: &mut Testbed,
    plan: &HttpPlan,
    tool: LoadTool,
    page: &Page,
    rate: f64,
) -> Result<u64> {
    let least = plan.connections as u64;
    // A handful of requests would time the start of siege's threads, and little else.
    let telling = least.max((rate * plan.times.time.as_secs_f64().min(1.0) / 4.0) as u64);
    Ok(match tool {
        // siege ends a timed run by cancelling its threads, and now and then deadlocks there.
        SIEGE => count_for(plan.times.time, telling, |count| {
            let ran = run(testbed, plan, tool, page, count)?;
            let seconds = siege_seconds(&ran.output).unwrap_or(ran.real);
            Ok(tool.requests(&ran.output)? / seconds)
        })?,
        // ab keeps a record of each request, and stops at the count or the time.
        _ => ((3.0 * rate) as u64 * plan.times.whole_seconds()).clamp(least, 50_000_000),
    })
}

pub fn measure(
    testbed: &mut Testbed,
    plan: &HttpPlan,
    tool: LoadTool,
    page: &Page,
    count: u64,
) -> Result<Outcome> {
    let ran = run(testbed, plan, tool, page, count)?;
    let mut outcome = tool.read(testbed.workload, &ran.output)?;
    let mut served = 0.0;
    let mut values = outcome.values.iter_mut();
    if let Some((row, rate)) = values.find(|(row, _)| row.metric == "rate") {
        // For wrk2 it is an input.
        (row.primary, served) = (tool != WRK2, *rate);
    }
    let limit = plan.judge_rate(served, &mut outcome);
    let requests = tool.requests(&ran.output)?;
    testbed.account(&ran, requests, limit, &mut outcome)?;
    Ok(outcome)
}

/// Without its start, which takes much of a second in an emulated guest.
fn siege_seconds(output: &str) -> Option<f64> {
    let (_, rest) = output.split_once("Elapsed time:")?;
    rest.split_whitespace().next()?.parse().ok()
}

fn client(plan: &HttpPlan, tool: LoadTool, page: &Page, count: u64) -> ToolRun {
    let (connections, seconds) = (plan.connections, plan.times.whole_seconds());
    let url = format!("http://{}{}", page.server, page.path);
    let timeout = plan.times.timeout.as_secs().max(1);
    let mut files = Vec::new();
    let words = match tool {
        SIEGE => {
            let connection = if plan.keep_alive {
                "keep-alive"
            } else {
                "close"
            };
            let settings = format!(
                "verbose = false\ncolor = off\njson_output = false\nlogging = false\nshow-logfile = false\n\
                 parser = false\nprotocol = HTTP/1.1\nconnection = {connection}\nlimit = {connections}\n"
            );
            files.push((".siege/siege.conf".to_owned(), settings));
            format!("-b -c{connections} -r{}", count / connections as u64)
        }
        AB => {
            let keep_alive = if plan.keep_alive { "-k" } else { "" };
            format!("-q -c{connections} -s{timeout} -t{seconds} -n{count} {keep_alive}")
        }
        _ => {
            let rate = match plan.mode {
                Mode::Rate(rate) => format!("-R{rate}"),
                _ => String::new(),
            };
            format!(
                "--latency -t{} -c{connections} -d{seconds}s --timeout {timeout}s {rate}",
                plan.threads
            )
        }
    };
    let mut run = tool.with(&words);
    if matches!(tool, WRK | WRK2) && !plan.keep_alive {
        run.arguments
            .extend(["-H", "Connection: close"].map(str::to_owned));
    }
    run.arguments.push(url);
    run.files = files;
    run
}
