//! Numbers as tools print them and as people type them.

/// Past this, squares and sums of samples could overflow; no measurement comes near it.
pub const LARGEST: f64 = 1e100;

/// Spaces and apostrophes can only group digits.
const GROUPERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

fn plain(text: &str) -> Option<f64> {
    text.parse()
        .ok()
        .filter(|value: &f64| value.abs() <= LARGEST)
}

/// A tool's number. Tools never group digits, so a comma is their locale's decimal mark.
pub fn printed(text: &str) -> Option<f64> {
    let value = plain(text).or_else(|| plain(&text.replacen(',', ".", 1)));
    value.filter(|value| *value >= 0.0)
}

/// The worth of a printed number's last digit.
pub fn step(text: &str) -> f64 {
    let decimals = text
        .split_once(['.', ','])
        .map_or(0, |(_, fraction)| fraction.len());
    0.1_f64.powi(decimals.min(30) as i32)
}

/// Seconds from `1.5`, `1m2,856s`, `1h 4m 37s`, `5:38.48` or `1:02:03`.
pub fn clock(text: &str) -> Option<f64> {
    let part = |text: &str| {
        printed(Some(text.trim()).filter(|text| text.starts_with(|c: char| c.is_ascii_digit()))?)
    };
    if text.contains(':') {
        return text
            .splitn(3, ':')
            .try_fold(0.0, |sum, text| Some(sum * 60.0 + part(text)?));
    }
    if !text.ends_with('s') {
        return part(text);
    }
    // Each unit comes once and in this order, so that two times in a line are never added up.
    let mut units = [('h', 3600.0), ('m', 60.0), ('s', 1.0)].into_iter();
    let with_unit = |text: &str| {
        units.find_map(|(unit, seconds)| Some(part(text.strip_suffix(unit)?)? * seconds))
    };
    text.split_inclusive(['h', 'm', 's']).map(with_unit).sum()
}

/// Divides by a whole number where it can, so that 0.96 ms is 0.00096 s to the last digit.
pub fn scale(value: f64, scale: f64) -> f64 {
    let divisor = scale.recip().round();
    if scale < 1.0 && (divisor * scale - 1.0).abs() < 1e-12 {
        value / divisor
    } else {
        value * scale
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Point,
    Comma,
}

/// What a typed number is, and what it shows of its writer's habits.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Typed {
    Sure {
        value: f64,
        decimal: Option<Mark>,
        grouping: Option<Mark>,
    },
    /// `1,234` or `1.234`; `value` takes the mark as decimal.
    TwoWays { value: f64, mark: Mark },
}

pub fn typed(text: &str) -> Option<Typed> {
    let mark = |c| match c {
        '.' => Some(Mark::Point),
        ',' => Some(Mark::Comma),
        _ => None,
    };
    // The last mark is the decimal one, unless it comes twice.
    let last = text.chars().rev().find(|c| mark(*c).is_some());
    let decimal = last.filter(|c| text.find(*c) == text.rfind(*c));
    let (whole, fraction) = decimal
        .and_then(|c| text.split_once(c))
        .unwrap_or((text, ""));
    let digits = whole.trim_start_matches(['+', '-']);
    let grouper = digits
        .chars()
        .find(|c| mark(*c).is_some() || GROUPERS.contains(c));
    let value = match grouper {
        None if decimal != Some(',') => plain(text)?,
        None => plain(&format!("{whole}.{fraction}"))?,
        Some(c) if grouped(digits, c) => plain(&format!("{}.{fraction}", whole.replace(c, "")))?,
        Some(_) => return None,
    };
    let decimal = decimal.and_then(mark);
    Some(match decimal {
        Some(mark) if grouper.is_none() && leads(digits) && is_group(fraction, 3) => {
            Typed::TwoWays { value, mark }
        }
        _ => Typed::Sure {
            value,
            decimal,
            grouping: grouper.and_then(mark),
        },
    })
}

fn is_group(digits: &str, length: usize) -> bool {
    digits.len() == length && digits.bytes().all(|byte| byte.is_ascii_digit())
}

fn leads(digits: &str) -> bool {
    (1..=3).any(|length| is_group(digits, length)) && !digits.starts_with('0')
}

/// In threes, or in India's twos before the last three.
fn grouped(digits: &str, grouper: char) -> bool {
    let mut groups = digits.split(grouper);
    groups.next().is_some_and(leads)
        && groups.next_back().is_some_and(|last| is_group(last, 3))
        && groups.all(|group| is_group(group, 3) || (grouper == ',' && is_group(group, 2)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_numbers_are_sure_doubtful_or_refused() {
        for (text, expected) in [
            ("12", 12.0),
            ("+1,5", 1.5),
            ("0,125", 0.125),
            ("1234.567", 1234.567),
            ("1,234.5", 1234.5),
            ("1.234,5", 1234.5),
            ("1.234.567", 1_234_567.0),
            ("12,34,567", 1_234_567.0),
            ("1\u{202f}234,567", 1234.567),
            ("1'234", 1234.0),
            ("1,5E-03", 0.0015),
        ] {
            let read = typed(text);
            assert!(
                matches!(read, Some(Typed::Sure { value, .. }) if value == expected),
                "{text}: {read:?}"
            );
        }
        for text in ["1,234", "123.456", "-1,000"] {
            assert!(matches!(typed(text), Some(Typed::TwoWays { .. })), "{text}");
        }
        for text in [
            "", "NaN", "inf", "1e999", "1,23,4", "4.14.8", "1 2", "5%", ",",
        ] {
            assert_eq!(typed(text), None, "{text}");
        }
    }
}
