//! Go's benchmarks, as `go test -bench` prints them. Each is a workload.

use crate::error::Result;
use crate::record::import::runs::Runs;
use crate::record::import::text::{TextLine, lines};
use crate::record::import::unit;
use crate::record::import::work;
use crate::record::{Better, Row};

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    // What a benchmark prints itself comes between its name and its figures.
    let (mut package, mut named) = (None, None);
    for line in lines(text) {
        if line.text.starts_with("goos:") {
            runs.begin_invocation();
        }
        package = line.after("pkg:").or(package);
        let failed = line.between("--- FAIL: Benchmark", " ");
        let name = line.after("Benchmark").filter(|_| {
            line.text[9..]
                .starts_with(|c: char| !c.is_lowercase() && (c.is_alphanumeric() || c == '_'))
        });
        named = failed.or(name.map(|rest| rest.word(0))).or(named);
        let words = Vec::from_iter(line.words().skip(usize::from(name.is_some())).take(64));
        let is_result = words.first().is_some_and(|count| count.count().is_ok())
            && words.iter().any(|word| word.text == "ns/op");
        let Some(name) = named.take_if(|_| is_result || failed.is_some()) else {
            continue;
        };
        // `-8` is GOMAXPROCS, which is not shown where it is 1.
        let split = name
            .text
            .rsplit_once('-')
            .filter(|(_, cpus)| cpus.parse::<u16>().is_ok());
        runs.start(
            split
                .map_or(name.text, |(name, _)| name)
                .trim_start_matches('_'),
            line,
        );
        runs.setting(work::JOB, package);
        if failed.is_some() {
            runs.failure(line);
            continue;
        }
        runs.set("GOMAXPROCS", split.map_or("1", |(_, cpus)| cpus));
        for &[value, unit] in words[1..].as_chunks().0 {
            add(value, unit.text, runs)?;
        }
    }
    runs.end_invocation();
    Ok(())
}

fn add(value: TextLine, unit: &str, runs: &mut Runs) -> Result<()> {
    match unit {
        "ns/op" => runs.primary("time", "s", value.scaled(1e-9)?),
        "MB/s" => runs.secondary("throughput", "B/s", value.scaled(1e6)?),
        "B/op" => runs.secondary("allocated", "B", value.value()?),
        "allocs/op" => runs.secondary("allocations", "count", value.value()?),
        _ => {
            let base = unit::base(unit);
            let row = Row {
                better: base.better.unwrap_or(Better::Lower),
                ..runs.row(unit, &base.name)
            };
            value
                .scaled(base.scale)
                .ok()
                .flatten()
                .into_iter()
                .for_each(|value| runs.add(row.clone(), value));
        }
    }
    Ok(())
}
