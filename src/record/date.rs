//! Dates as people and programs spell them.

use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use regex_lite::Regex;

pub const DAY: i64 = 86_400;
/// The day on which a spreadsheet's count of days reaches 1970.
const SPREADSHEET_EPOCH: f64 = 25_569.0;

/// How each month's name begins, in English, German, French and Spanish.
const MONTHS: [&str; 12] = [
    "jan ene",
    "feb fév fev",
    "mar mär mrz",
    "apr avr abr",
    "may mai",
    "jun juin",
    "jul juil",
    "aug aoû ago",
    "sep",
    "oct okt",
    "nov",
    "dec dez déc dic",
];
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday tues thur thurs";
const FILLERS: &str = "st nd rd th of at de t z";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date {
    /// Since 1970, in UTC where the zone is known.
    pub seconds: i64,
    /// Since 1970, as it was written.
    pub day: i64,
}

/// `2026-03-14`
impl Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let midnight = UNIX_EPOCH + Duration::from_secs((self.day * DAY).unsigned_abs());
        write!(
            f,
            "{:.10}",
            humantime::format_rfc3339_seconds(midnight).to_string()
        )
    }
}

/// Which number comes first in a date that has no month's name and does not start with a whole year.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Day,
    Month,
    Year,
}

const ORDERS: [Order; 3] = [Order::Day, Order::Month, Order::Year];

/// Why a column is no dates, with the index of the cell that shows it.
#[derive(Debug, PartialEq)]
pub enum Unreadable {
    NoDate(usize),
    TwoWays(usize),
}

pub fn is_weekday(word: &str) -> bool {
    let word = word.to_lowercase();
    (WEEKDAYS.split(' ')).any(|day| day == word || day[..3] == word)
}

impl Date {
    /// In any order. `as_number` admits a Unix time, or a spreadsheet's count of days.
    pub fn is(text: &str, as_number: bool) -> bool {
        let is_number = text.parse::<f64>().is_ok();
        (as_number || !is_number)
            && ORDERS
                .iter()
                .any(|order| Self::read(text, *order).is_some())
    }

    /// The dates, and the first cell that could have been read another way. The others then decide:
    /// one order fits them all, or puts them far closer together.
    pub fn column(cells: &[&str]) -> Result<(Vec<Self>, Option<usize>), Unreadable> {
        let all = |order: &Order| {
            let each = cells.iter().enumerate();
            let read = |(index, cell): (usize, &&str)| Self::read(cell, *order).ok_or(index);
            each.map(read).collect::<Result<Vec<_>, _>>()
        };
        let readings = Vec::from_iter(ORDERS.iter().map(all));
        let furthest = readings
            .iter()
            .filter_map(|it| it.as_ref().err().copied())
            .max();
        let mut readings = crate::prose::distinct(readings.into_iter().flatten());
        let span = |dates: &Vec<Self>| {
            let days = || dates.iter().map(|date| date.day);
            days().max().unwrap_or(0) - days().min().unwrap_or(0)
        };
        readings.sort_by_key(span);
        match &readings[..] {
            [] => Err(Unreadable::NoDate(furthest.unwrap_or(0))),
            [_] => Ok((readings.remove(0), None)),
            [closest, next, ..] => {
                let differs = closest
                    .iter()
                    .zip(next)
                    .position(|(a, b)| a != b)
                    .unwrap_or(0);
                match span(closest) * 3 < span(next) {
                    true => Ok((readings.remove(0), Some(differs))),
                    false => Err(Unreadable::TwoWays(differs)),
                }
            }
        }
    }

    /// For days that have no year, as `Mar 14`: the seconds from the first, which follows their
    /// longest gap.
    pub fn without_year(cells: &[&str]) -> Option<Vec<i64>> {
        const LEAP_YEAR: i64 = 366 * DAY;
        let texts = Vec::from_iter(cells.iter().map(|cell| format!("{cell} 2000")));
        let dates = Self::column(&Vec::from_iter(texts.iter().map(String::as_str))).ok()?;
        let seconds = Vec::from_iter(dates.0.iter().map(|date| date.seconds));
        let mut sorted = seconds.clone();
        sorted.sort_unstable();
        sorted.push(sorted.first()? + LEAP_YEAR);
        let first = sorted.windows(2).max_by_key(|it| it[1] - it[0])?[1];
        let since = |at: &i64| (at - first).rem_euclid(LEAP_YEAR);
        Some(seconds.iter().map(since).collect())
    }

    pub fn read(text: &str, order: Order) -> Option<Self> {
        let text = text.trim();
        if let Ok(number) = text.replace(',', ".").parse::<f64>() {
            return Self::of_number(text, number);
        }
        let (text, time, zone) = without_time(text)?;
        let (mut numbers, mut month) = (Vec::new(), None);
        for word in text
            .split(|c: char| !c.is_alphabetic())
            .filter(|it| !it.is_empty())
        {
            let lower = word.to_lowercase();
            let begins = |names: &&str| names.split(' ').any(|name| lower.starts_with(name));
            let is_zone = word.len() <= 5 && word.bytes().all(|byte| byte.is_ascii_uppercase());
            match MONTHS.iter().position(begins) {
                Some(index) if month.is_none() => month = Some(index as u32 + 1),
                _ if is_zone || is_weekday(word) || FILLERS.split(' ').any(|it| it == lower) => {}
                _ => return None,
            }
        }
        for digits in text
            .split(|c: char| !c.is_ascii_digit())
            .filter(|it| !it.is_empty())
        {
            numbers.push((digits.parse::<u32>().ok()?, digits.len()));
        }
        // Between points, nobody starts with the month or with a short year.
        let order = if text.contains('.') {
            Order::Day
        } else {
            order
        };
        // `6.1.50` is a kernel.
        if text.contains('.')
            && matches!(numbers[..], [(_, 1), _, (_, 2)] | [_, (_, 1), (_, 2)])
            && numbers[0].1 < 4
        {
            return None;
        }
        let [year, month, day] = match (month, &numbers[..], order) {
            (Some(month), &[(year, 4), (day, 1..=2)] | &[(day, 1..=2), (year, 2 | 4)], _) => {
                [year, month, day]
            }
            (None, &[(all, 8)], _) => [all / 10_000, all / 100 % 100, all % 100],
            (None, &[(year, 4), (month, _), (day, _)], _)
            | (None, &[(year, 2), (month, 2), (day, 2)], Order::Year)
            | (None, &[(day, _), (month, _), (year, 2 | 4)], Order::Day)
            | (None, &[(month, _), (day, _), (year, 2 | 4)], Order::Month) => [year, month, day],
            (None, &[(all, 8), (time, width @ (4 | 6))], _) => {
                return Self::of_digits(&format!("{all}{time:0width$}"));
            }
            _ => return None,
        };
        Self::new(
            [if year < 100 { year + 2000 } else { year }, month, day],
            time - zone,
        )
    }

    fn new([year, month, day]: [u32; 3], time: i64) -> Option<Self> {
        let midnight =
            humantime::parse_rfc3339(&format!("{year:04}-{month:02}-{day:02}T00:00:00Z"));
        let midnight = midnight.ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs() as i64;
        Some(Self {
            seconds: midnight + time,
            day: midnight / DAY,
        })
    }

    fn of_number(text: &str, number: f64) -> Option<Self> {
        let seconds = match number {
            36_526.0..73_050.0 => (number - SPREADSHEET_EPOCH) * DAY as f64,
            1e9..4e9 => number,
            1e12..4e12 => number / 1e3,
            _ => return Self::of_digits(text),
        };
        let seconds = seconds.round() as i64;
        Some(Self {
            seconds,
            day: seconds / DAY,
        })
    }

    /// `20260314`, and perhaps its time.
    fn of_digits(digits: &str) -> Option<Self> {
        [8, 12, 14].contains(&digits.len()).then_some(())?;
        let part = |range: Range<usize>| digits.get(range).unwrap_or("0").parse::<u32>().ok();
        let time = part(8..10)? * 3600 + part(10..12)? * 60 + part(12..14)?;
        Self::new([part(0..4)?, part(4..6)?, part(6..8)?], time.into())
    }

    /// The last date in a path, and by preference one that starts with its year: where it stands, and a text that `read` takes.
    pub fn in_name(name: &str) -> Option<(Range<usize>, String)> {
        static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
            let iso = r"(20\d\d)[-_./]?([01]\d)[-_./]?([0-3]\d)(?:[-_T ]?([0-2]\d)[-:._h]?([0-5]\d)(?:[-:._]?([0-5]\d))?Z?\b)?";
            let spelt = r"(?:(?:\d\d?[-. ]\d\d?|[A-Za-z]{3,9}[-. ]?\d\d?)[-. ]|\d\d?[-. ]?[A-Za-z]{3,9}[-. ]?)20\d\d";
            [spelt, iso].into_iter().flat_map(Regex::new).collect()
        });
        // A `_` would count as part of a word.
        let spaced = name.replace('_', "-");
        let dated = PATTERNS
            .iter()
            .flat_map(|it| it.captures_iter(&spaced))
            .filter_map(|found| {
                let (whole, part) = (found.get(0)?, |at| {
                    found.get(at).map_or("00", |it| it.as_str())
                });
                let text = match found.get(1) {
                    Some(_) => (1..=6).map(part).collect(),
                    None => whole.as_str().to_owned(),
                };
                let is_digit = |c: char| c.is_ascii_digit();
                let is_whole = !spaced[..whole.start()].ends_with(is_digit)
                    && !spaced[whole.end()..].starts_with(is_digit);
                (is_whole && Self::is(&text, true)).then_some((whole.range(), text))
            });
        dated.last()
    }

    /// Where a path may have a date with a short year or none. Only many such paths can tell.
    pub fn short_in_name(name: &str) -> Option<Range<usize>> {
        static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
            let month = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\
                (?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?";
            let day_first = format!(r"\d\d?[-. ]?{month}(?:[-. ]?\d\d)?");
            let all = format!(r"(?i)\b(?:\d\d[-.]\d\d[-.]\d\d|{day_first}|{month}[-. ]?\d\d?)\b");
            Regex::new(&all).ok()
        });
        let spaced = name.replace('_', "-");
        Some(PATTERN.as_ref()?.find_iter(&spaced).last()?.range())
    }
}

/// The text without its time of day, that time, and how far its zone is ahead; both in seconds.
fn without_time(text: &str) -> Option<(String, i64, i64)> {
    let Some(colon) = text.find(':') else {
        return Some((text.to_owned(), 0, 0));
    };
    let start = text[..colon]
        .trim_end_matches(|c: char| c.is_ascii_digit())
        .len();
    // A web server's log has `14/Mar/2026:03:00:00`.
    if colon - start == 4 && text.matches(':').count() <= 4 {
        return without_time(&text.replacen(':', " ", 1));
    }
    let rest = text[start..].trim_start_matches(|c: char| c.is_ascii_digit() || ":.".contains(c));
    let mut parts = text[start..text.len() - rest.len()]
        .split(':')
        .map(|it| it.parse::<f64>().ok());
    let (mut hours, minutes) = (parts.next()??, parts.next()??);
    let seconds = parts.next().unwrap_or(Some(0.0))?;
    (hours <= 24.0 && minutes < 60.0 && seconds < 61.0).then_some(())?;
    let mut rest = rest.trim_start().to_owned();
    for (mark, later) in [("am", 0.0), ("pm", 12.0)] {
        if rest
            .get(..2)
            .is_some_and(|it| it.eq_ignore_ascii_case(mark))
        {
            (hours, rest) = (hours % 12.0 + later, rest[2..].to_owned());
        }
    }
    let mut zone = 0;
    if let Some((before, after)) = rest.split_once(['+', '-']) {
        let offset = after
            .split(|c: char| !c.is_ascii_digit() && c != ':')
            .next()?;
        let digits = format!("{:0<4}", format!("{offset:0>2}").replace(':', ""));
        zone = digits[..2].parse::<i64>().ok()? * 3600 + digits[2..4].parse::<i64>().ok()? * 60;
        zone *= if rest.contains('-') { -1 } else { 1 };
        rest = format!("{before} {}", &after[offset.len()..]);
    }
    let time = hours * 3600.0 + minutes * 60.0 + seconds;
    Some((format!("{} {rest}", &text[..start]), time as i64, zone))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn days(cells: &[&str]) -> Result<String, Unreadable> {
        Ok(crate::prose::join(Date::column(cells)?.0, " "))
    }

    #[test]
    fn one_day_however_it_is_spelt() {
        let spellings = "2026-03-14 | 2026/3/14 | 2026.03.14 | 20260314 | 14.03.2026 | 14/03/2026 | 3/14/2026 | \
            3/14/26 | 14 Mar 2026 | 14-MAR-26 | March 14th, 2026 | Saturday, 14 March 2026 | 14. März 2026 | \
            2026-Mar-14 | 2026-03-14T23:30:00-08:00 | 2026-03-14 03:00:00.25Z | 3/14/2026 11:05 PM | \
            Sat Mar 14 03:00:00 UTC 2026 | Sat, 14 Mar 2026 03:00:00 +0100 | 20260314T030000Z | 46095 | \
            46095,125 | 1773457200 | 1773457200000 | Sat Mar 14 03:00:00 2026 +0100 | \
            20260314-0300 | 14/Mar/2026:03:00:00 +0000 | 14Mar2026";
        for spelling in spellings.split(" | ") {
            assert_eq!(days(&[spelling]).as_deref(), Ok("2026-03-14"), "{spelling}");
        }
        for text in [
            "6.1.55",
            "5.10.20",
            "2026-02-30",
            "12.5",
            "March",
            "web 1 2 2026",
            "1:2:3:4",
            "é:",
            "",
        ] {
            assert!(!Date::is(text, true), "{text}");
        }
        let seconds = |text| Date::read(text, Order::Day).unwrap().seconds;
        assert_eq!(
            seconds("2026-03-14 1:00 pm +01"),
            seconds("2026-03-14T12:00:00Z")
        );
    }

    #[test]
    fn the_column_settles_the_order_or_is_refused() {
        assert_eq!(
            days(&["01/03/2026", "13/03/2026"]).unwrap(),
            "2026-03-01 2026-03-13"
        );
        assert_eq!(
            days(&["03/01/2026", "03/02/2026"]).unwrap(),
            "2026-03-01 2026-03-02"
        );
        assert_eq!(
            days(&["26-03-01", "26-03-20"]).unwrap(),
            "2026-03-01 2026-03-20"
        );
        assert_eq!(
            days(&["01/02/2026", "02/01/2026"]),
            Err(Unreadable::TwoWays(0))
        );
        assert_eq!(days(&["13/01/2026", "soon"]), Err(Unreadable::NoDate(1)));
    }

    #[test]
    fn days_without_a_year_start_after_their_longest_gap() {
        let order = Date::without_year(&["2 Jan", "Dec 30", "Jan 1 12:00"]);
        assert_eq!(order, Some(vec![3 * DAY, 0, 5 * DAY / 2]));
        assert_eq!(Date::without_year(&["Mar 14", "soon"]), None);
    }

    #[test]
    fn dates_are_found_in_names() {
        for name in [
            "a/2026/03/14/x.txt",
            "spectax-20260314-030000-1af.jsonl",
            "wrk_14.03.2026.txt",
            "2026-03-14-1234567a",
            "n_14-Mar-2026",
            "run-14Mar2026.txt",
        ] {
            let (_, text) = Date::in_name(name).unwrap();
            assert_eq!(days(&[&text]).unwrap(), "2026-03-14", "{name}");
        }
        assert_eq!(Date::in_name("build-120260314/vmlinuz-6.1.55"), None);
    }
}
