//! A value that stands for `{NAME}` in a workload.

use super::definition::{ProcessFactor, SWITCH, any_text, digest_of_level};
use crate::error::{Error, Result};
use crate::host::Traits;

pub const PREFIX: &str = "param.";

/// More than could be measured, or even searched by hand.
const MOST_LEVELS: usize = 1000;

pub const FACTOR: ProcessFactor = ProcessFactor {
    name: "param.NAME",
    about: "each level stands for {NAME} in a command, a hook or an option; also 1..8, 0..100:25 or 1..64:x2",
    default_levels: &[],
    traits: Traits::NONE.changes_work(),
    level: any_text,
    expand,
    read_back: digest_of_level,
    ..SWITCH
};

/// A number as it was typed: `007`, `0.50`, `16K`.
struct Bound<'a> {
    value: f64,
    /// With leading zeros, how many digits there are.
    width: usize,
    decimals: usize,
    unit: &'a str,
}

impl<'a> Bound<'a> {
    fn read(text: &'a str) -> Option<Self> {
        let number = text.trim().trim_end_matches(char::is_alphabetic);
        let digits = number.strip_prefix('-').unwrap_or(number);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        let is_padded = whole.len() > 1 && whole.starts_with('0');
        // Longer numbers are no longer exact, and more likely the names of commits.
        (!whole.is_empty() && is_digits(whole) && is_digits(fraction) && digits.len() <= 15)
            .then_some(())?;
        Some(Self {
            value: number.parse().ok()?,
            width: if is_padded { number.len() } else { 0 },
            decimals: fraction.len(),
            unit: &text.trim()[number.len()..],
        })
    }
}

/// `FIRST..LAST`, with `:STEP` or `:xFACTOR`. Any other text is one level.
fn expand(text: &str) -> Result<Vec<String>> {
    let bounds = text.split_once("..").and_then(|(first, rest)| {
        let rest = rest.strip_prefix('=').unwrap_or(rest);
        let (last, step) = (rest.split_once(':').or(rest.split_once(".."))).unwrap_or((rest, "1"));
        Some((Bound::read(first)?, Bound::read(last)?, step.trim()))
    });
    let Some((first, last, step)) = bounds else {
        return Ok(vec![text.to_owned()]);
    };
    let refuse = |why: &str| {
        Error::usage(format!("the range `{text}` {why}"))
            .hint("write it like 1..8, 0..1:0.25 or 4K..64K:x2; --level takes a level verbatim")
    };
    let factor = step.strip_prefix(['x', 'X', '*']);
    let step =
        Bound::read(factor.unwrap_or(step)).ok_or_else(|| refuse("has no number as its step"))?;
    if first.unit != last.unit || !["", first.unit].contains(&step.unit) {
        return Err(refuse("mixes units"));
    }
    let direction = if last.value < first.value { -1.0 } else { 1.0 };
    let advances = match factor {
        Some(_) => step.value > 1.0 && first.value > 0.0 && last.value > 0.0,
        None => step.value != 0.0,
    };
    if !advances {
        return Err(refuse("never reaches its end"));
    }
    let nth = |n: usize| match factor {
        Some(_) => first.value * step.value.powf(direction * n as f64),
        None => first.value + direction * step.value.abs() * n as f64,
    };
    let decimals = first.decimals.max(last.decimals);
    let decimals = decimals.max(if factor.is_some() { 0 } else { step.decimals });
    // Sums of tenths miss their end by a hair.
    let hair = 1e-6 * 0.1_f64.powi(decimals as i32);
    let values = (0..=MOST_LEVELS).map(nth);
    let values =
        Vec::from_iter(values.take_while(|value| direction * (value - last.value) <= hair));
    if values.len() > MOST_LEVELS {
        return Err(refuse(&format!("has more than {MOST_LEVELS} levels")));
    }
    if values.len() == 1 && first.value != last.value {
        return Err(refuse("needs a smaller step to reach a second level"));
    }
    let (width, unit) = (first.width.max(last.width), first.unit);
    let spell = |value: f64| {
        let value = if value.abs() <= hair { 0.0 } else { value };
        format!("{value:0width$.decimals$}{unit}")
    };
    let mut levels = Vec::from_iter(values.into_iter().map(spell));
    levels.dedup();
    Ok(levels)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_hold_both_their_ends() {
        for (range, levels) in [
            ("1..4", "1 2 3 4"),
            ("3..1", "3 2 1"),
            ("0..10:4", "0 4 8"),
            ("0..10..5", "0 5 10"),
            ("-0.3..0.3:0.1", "-0.3 -0.2 -0.1 0.0 0.1 0.2 0.3"),
            ("08..10", "08 09 10"),
            ("4K..32K:x2", "4K 8K 16K 32K"),
            ("1000..1:x10", "1000 100 10 1"),
            ("1..4:x1.5", "1 2 3"),
            ("10ms..30ms:10ms", "10ms 20ms 30ms"),
            ("../old", "../old"),
            ("v1..v2", "v1..v2"),
        ] {
            assert_eq!(expand(range).unwrap().join(" "), levels);
        }
        for range in [
            "1..5:0",
            "0.01..0.05",
            "0..8:x2",
            "1..8:x1",
            "1K..1M",
            "1..5:big",
            "1..99999999999",
        ] {
            assert!(expand(range).is_err(), "{range}");
        }
    }
}
