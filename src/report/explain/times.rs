//! Added times and numbers of calls, as people read them.

use crate::answer::explain::Added;
use crate::record::Unit;
use crate::record::profile::Per;
use crate::report::figures::values;

pub fn time(seconds: f64) -> String {
    let [text] = values([seconds.abs()], &Unit::Seconds);
    text
}

/// `+17.2 ms`, and `+15.0 … +19.4`. Figures have the scale of the largest, which may be the `whole`.
pub fn added(time: Added, whole: Added) -> [String; 2] {
    let [low, high] = time.interval;
    let sizes = [whole.added, low, high].map(f64::abs);
    let model = self::time(sizes.into_iter().fold(0.0, f64::max));
    let (digits, unit) = model.split_once(' ').unwrap_or((&model, "s"));
    let scale = match unit {
        "ns" => 1e9,
        "µs" => 1e6,
        "ms" => 1e3,
        _ => 1.0,
    };
    let decimals = (digits.split_once('.')).map_or(0, |(_, decimals)| decimals.len().min(3));
    let signed = |seconds: f64| match format!("{:+.decimals$}", seconds * scale) {
        zero if zero.parse() == Ok(0.0) => zero[1..].to_owned(),
        text => text.replace('-', "−"),
    };
    [
        format!("{} {unit}", signed(time.added)),
        format!("{} … {}", signed(low), signed(high)),
    ]
}

/// `120,000`, `2.05`
pub fn calls(calls: f64) -> String {
    if calls < 100.0 {
        let text = format!("{calls:.2}");
        return text.trim_end_matches('0').trim_end_matches('.').to_owned();
    }
    let digits = format!("{calls:.0}");
    let groups = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy);
    crate::prose::join(groups, ",")
}

/// `0 → 120,000` or `410 → 650 ns` where they differ, else the one figure.
pub fn both([before, after]: [f64; 2], differ: bool, text: fn(f64) -> String) -> String {
    match differ {
        true => {
            let (before, after) = (text(before), text(after));
            let unit = after.find(' ').map_or("", |start| &after[start..]);
            format!("{} → {after}", before.strip_suffix(unit).unwrap_or(&before))
        }
        false => text((before + after) / 2.0),
    }
}

pub fn per(per: Per) -> &'static str {
    match per {
        Per::Run => "a run",
        Per::Request => "a request",
        Per::ClientRun => "a run of the client",
        Per::Operation => "an operation",
        Per::Mebibyte => "a MiB",
    }
}
