//! `perf bench`: its sched, syscall, mem, futex and epoll benchmarks. Each is a workload.

use crate::error::Result;
use crate::record::import::runs::Runs;
use crate::record::import::text::{TextLine, lines};
use crate::record::import::unit::{GIB, KIB, MIB};

const RATES: &[(&str, f64)] = &[
    ("GB/sec", GIB),
    ("MB/sec", MIB),
    ("KB/sec", KIB),
    ("bytes/sec", 1.0),
];
/// A setting's name, and the words around it.
const SETTINGS: [(&str, &str, &str); 5] = [
    ("mode", " between two ", "\n"),
    ("tasks", " groups == ", " run"),
    ("size", "# Copying ", " "),
    ("tasks", "]: blocking on ", " ("),
    ("tasks", "]: ", " for "),
];
const MESSAGING: &str = "sched/messaging";

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    // The benchmark's name, and its first line while it has no result.
    let (mut name, mut open) = ("", None::<TextLine>);
    let mut function = "rate";
    for line in lines(text) {
        let title = line
            .between("# Running ", " benchmark")
            .filter(|_| line.text.contains(" benchmark"));
        let title = title
            .map(|title| title.text.trim_matches('\''))
            .filter(|title| title.contains('/'));
        // People often leave out the first line.
        let implied = match line.text {
            _ if open.is_some() || !line.text.starts_with('#') => None,
            text if text.contains(" pipe operations between") => Some("sched/pipe"),
            text if text.contains(" getppid() calls") => Some("syscall/basic"),
            text => text.contains(" sender and receiver ").then_some(MESSAGING),
        };
        if let Some(title) = title.or(implied) {
            finish(name, open)?;
            (name, open) = (title, Some(line));
            runs.start(&format!("perf-bench {name}"), line);
            // Only this one's time depends on its loops.
            if name == MESSAGING {
                runs.options(
                    "perf",
                    &[
                        ("loops", "-l --nr_loops --loop", "100"),
                        ("pipes", "-p --pipe", "no"),
                    ],
                );
            }
        }
        if name.is_empty() {
            continue;
        }
        for (setting, before, after) in SETTINGS.into_iter().filter(|_| open.is_some()) {
            runs.setting(
                setting,
                line.between(before, after)
                    .filter(|_| line.text.starts_with(['#', 'R'])),
            );
        }
        function = line
            .between("# function '", "'")
            .map_or(function, |function| function.text);
        let (first, second) = (line.word(0), line.word(1).text);
        let (metric, unit, value) = match (first.text, second) {
            (_, "usecs/op") if open.is_some() => ("time", "s", first.scaled(1e-6)?),
            ("Total", "time:") if name == MESSAGING && line.text.ends_with("[sec]") => {
                ("time", "s", line.word(2).value()?)
            }
            ("Averaged", _) if line.word(2).text == "operations/sec" => {
                ("rate", "1/s", line.word(1).value()?)
            }
            ("Wokeup" | "Requeued", _) if line.word(7).text == "ms" => {
                ("time", "s", line.word(6).scaled(1e-3)?)
            }
            (_, "cycles/byte") => (function, second, first.value()?),
            _ if name.starts_with("mem/")
                && line.starts_with_digit()
                && second.ends_with("/sec")
                && line.words().count() == 2 =>
            {
                (function, "B/s", line.with_unit(RATES)?)
            }
            _ => continue,
        };
        runs.primary(metric, unit, value);
        open = None;
    }
    finish(name, open)
}

/// The benchmarks that are not read here may print what they like.
fn finish(name: &str, open: Option<TextLine>) -> Result<()> {
    let is_read = [
        "sched/pipe",
        MESSAGING,
        "syscall/basic",
        "mem/memcpy",
        "mem/memset",
    ]
    .contains(&name);
    open.filter(|_| is_read)
        .map_or(Ok(()), |start| Err(start.cut_off("perf bench", "result")))
}
