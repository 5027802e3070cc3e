//! LEBench's output file, which has a column for each run.

use crate::error::Result;
use crate::host::HostState;
use crate::record::import::runs::Runs;
use crate::record::import::text::{TextLine, lines};
use crate::record::{Code, Row};

/// No test takes this many seconds: such a cell is an overflow in LEBench's own arithmetic.
const LONGEST: f64 = 100.0;

const STATISTICS: [(&str, &str); 4] = [
    ("Child kbest:", "child kbest"),
    ("Child average:", "child average"),
    ("kbest:", "kbest"),
    ("average:", "average"),
];

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    let mut header: Option<(TextLine, Vec<TextLine>)> = None;
    let mut after_result = false;
    let mut lines = lines(text).peekable();
    while let Some(line) = lines.next() {
        if line.text.trim_start_matches('"').starts_with("Test Name:") {
            let kernels = line
                .cells()
                .into_iter()
                .skip(1)
                .filter(|name| !name.text.is_empty());
            header = Some((line, kernels.collect()));
        }
        let Some((title, kernels)) = &header else {
            continue;
        };
        let cells = line.cells();
        let statistic = |(label, metric): &(&str, &'static str)| {
            Some((cells[0].text.strip_suffix(label)?.trim(), *metric))
        };
        let Some((test, metric)) = STATISTICS.iter().find_map(statistic) else {
            let is_label = line
                .text
                .chars()
                .all(|c| c.is_ascii_alphabetic() || c == ' ');
            let is_last = lines.peek().is_none() && !text.ends_with(['\n', '\r']);
            if std::mem::take(&mut after_result) && is_label && is_last {
                return Err(line.cut_off("LEBench", "result for this test"));
            }
            continue;
        };
        after_result = true;
        // A comma follows each value, and shows that the last is whole.
        if cells.len() < 1 + kernels.len() + usize::from(title.text.ends_with(',')) {
            return Err(line.cut_off("LEBench", "whole result for this test"));
        }
        let alike = kernels.iter().all(|kernel| kernel.text == kernels[0].text);
        for (kernel, cell) in kernels.iter().zip(&cells[1..]) {
            runs.start(&test.replace("siwtch", "switch"), line);
            if !alike {
                runs.level("kernel", kernel.text);
            }
            add(test, metric, *kernel, *cell, runs)?;
        }
    }
    Ok(())
}

fn add(test: &str, metric: &str, kernel: TextLine, cell: TextLine, runs: &mut Runs) -> Result<()> {
    let seconds = if cell.text.contains(".-") || cell.text.starts_with('-') {
        None
    } else {
        cell.value()?
    };
    let Some(seconds) = seconds.filter(|seconds| *seconds > 0.0 && *seconds < LONGEST) else {
        runs.gap(Code::Errors, "LEBench printed an impossible time", metric);
        return Ok(());
    };
    // The name is free text; LEBench's own script gives the kernel's release.
    if kernel.starts_with_digit() && kernel.text.contains('.') {
        let mut host = HostState::default();
        host.kernel.release = Some(kernel.text.to_owned());
        runs.host(host);
    }
    let row = Row {
        control: test == "cpu",
        // `ref` is the cost of reading the clock.
        primary: metric == "kbest" && !["cpu", "ref"].contains(&test),
        ..runs.row(metric, "s")
    };
    runs.add(row, seconds);
    Ok(())
}
