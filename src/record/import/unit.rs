//! From a source's own unit to a base unit.

use crate::record::Better;

pub const KIB: f64 = 1024.0;
pub const MIB: f64 = KIB * KIB;
pub const GIB: f64 = KIB * MIB;
pub const TIB: f64 = KIB * GIB;

/// What tools write after a time.
pub const PRINTED_TIMES: &[(&str, f64)] = &[
    ("ns", 1e-9),
    ("us", 1e-6),
    ("µs", 1e-6),
    ("ms", 1e-3),
    ("s", 1.0),
    ("m", 60.0),
    ("h", 3600.0),
];

/// In lower case. `KB` and `MB` stay the source's own: they may count in 1000s or in 1024s.
const AMOUNTS: &[(&str, &str, f64)] = &[
    ("ns nsec nanosecond", "s", 1e-9),
    ("us µs μs usec microsecond", "s", 1e-6),
    ("ms msec millisecond", "s", 1e-3),
    ("s sec second", "s", 1.0),
    ("min minute", "s", 60.0),
    ("h hr hour", "s", 3600.0),
    ("byte", "B", 1.0),
    ("kib", "B", KIB),
    ("mib", "B", MIB),
    ("gib", "B", GIB),
    ("tib", "B", TIB),
    (
        "count 1 op operation req request trans transaction",
        "count",
        1.0,
    ),
];

/// Rates that do not spell out their "per second".
const RATES: &[&str] = &[
    "rps", "rpm", "tps", "qps", "fps", "pps", "bps", "iops", "flops", "mips", "hz",
];

/// Starts of the words for what nobody wants more of, as a count or in a second.
const MISHAPS: &str = "err fail timeout timedout drop lost loss retr misses missed reject refus abort deadlock stall evict \
    reset crash oom exception throttl overrun overflow collision conflict rollback 4xx 5xx";

/// These start as one of those does, and are none.
const NO_MISHAPS: &[&str] = &[
    "retriev", "lossless", "lossy", "dropbear", "dropbox", "failover",
];

#[derive(Debug, Clone, PartialEq)]
pub struct Conversion {
    pub name: String,
    /// From the source's unit to `name`.
    pub scale: f64,
    /// Where the unit shows it.
    pub better: Option<Better>,
}

impl Conversion {
    /// For a metric of this name. Most rates are better higher, but not one of errors.
    pub fn better_for(&self, metric: &str) -> Option<Better> {
        let text = format!("{metric} {}", self.name).to_lowercase();
        let words = Vec::from_iter(text.split(|c: char| !c.is_alphanumeric()));
        let is_mishap = |word: &&str| {
            let starts = |start: &str| word.starts_with(start);
            MISHAPS.split(' ').any(starts) && !NO_MISHAPS.iter().copied().any(starts)
        };
        let is_denial = |word: &&str| ["no", "non", "zero", "without", "free"].contains(word);
        match words.iter().any(is_mishap) && !words.iter().any(is_denial) {
            true => Some(Better::Lower),
            false => self.better,
        }
    }
}

pub fn base(unit: &str) -> Conversion {
    let lower = unit.to_lowercase();
    let known = |name: &str, scale, better| Conversion {
        name: name.to_owned(),
        scale,
        better,
    };
    let per = lower.rsplit_once('/').or_else(|| lower.rsplit_once("per "));
    let (top, bottom) = per.map_or((lower.as_str(), None), |(top, bottom)| {
        (top, amount(bottom))
    });
    // A small `b` is a bit.
    let top = match unit.split(['/', ' ']).next() {
        Some("B") => Some(("B", 1.0)),
        _ if per.is_some() && top.is_empty() => Some(("count", 1.0)),
        _ => amount(top),
    };
    let (lower_is_better, higher_is_better) = (Some(Better::Lower), Some(Better::Higher));
    match (top, bottom) {
        (Some(("count", _)), None) if per.is_none() => known("count", 1.0, None),
        (Some((name, scale)), None) if per.is_none() => known(name, scale, lower_is_better),
        (Some(("s", _)), _) => known(unit, 1.0, lower_is_better),
        (Some(("B", scale)), Some(("s", time))) => known("B/s", scale / time, higher_is_better),
        (Some(_), Some(("s", time))) => known("1/s", time.recip(), higher_is_better),
        (None, Some(("s", _))) => known(unit, 1.0, higher_is_better),
        _ if RATES.iter().any(|rate| lower.ends_with(rate)) => known(unit, 1.0, higher_is_better),
        _ => known(unit, 1.0, None),
    }
}

fn amount(word: &str) -> Option<(&'static str, f64)> {
    let word = word.trim();
    let singular = word.strip_suffix('s').filter(|rest| rest.len() > 1);
    AMOUNTS
        .iter()
        .find(|(names, ..)| {
            names
                .split(' ')
                .any(|name| name == word || Some(name) == singular)
        })
        .map(|(_, base, scale)| (*base, *scale))
}

#[cfg(test)]
mod tests {
    use super::*;
    use Better::{Higher, Lower};

    #[test]
    fn a_rate_of_mishaps_is_better_lower() {
        for (metric, unit, better) in [
            ("errors", "1/s", Lower),
            ("Failed requests", "req/s", Lower),
            ("tcp_retransmits", "1/s", Lower),
            ("http-5xx", "count", Lower),
            ("value", "timeouts/s", Lower),
            ("requests", "1/s", Higher),
            ("error-free requests", "1/s", Higher),
            ("retrievals", "1/s", Higher),
        ] {
            assert_eq!(base(unit).better_for(metric), Some(better), "{metric}");
        }
    }

    #[test]
    fn units_become_base_units_or_stay_the_sources_own() {
        for (unit, name, scale, better) in [
            ("Seconds", "s", 1.0, Some(Lower)),
            ("µs", "s", 1e-6, Some(Lower)),
            ("B", "B", 1.0, Some(Lower)),
            ("KiB/s", "B/s", 1024.0, Some(Higher)),
            ("B/s", "B/s", 1.0, Some(Higher)),
            ("1/s", "1/s", 1.0, Some(Higher)),
            ("Requests Per Second", "1/s", 1.0, Some(Higher)),
            ("ops/min", "1/s", 1.0 / 60.0, Some(Higher)),
            ("MB/s", "MB/s", 1.0, Some(Higher)),
            ("Mflops", "Mflops", 1.0, Some(Higher)),
            ("ns/op", "ns/op", 1.0, Some(Lower)),
            ("score", "score", 1.0, None),
            ("", "", 1.0, None),
        ] {
            let name = name.to_owned();
            assert_eq!(
                base(unit),
                Conversion {
                    name,
                    scale,
                    better
                },
                "{unit}"
            );
        }
    }
}
