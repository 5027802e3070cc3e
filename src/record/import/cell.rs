//! A figure or a name as people type it, with its unit.

use crate::record::Better;
use crate::record::import::label::{self, among};
use crate::record::import::number;
use crate::record::import::unit::{self, Conversion};

const RATES: &str = "tps rps qps iops ops lps pps";
const PREFIXES: [(char, f64); 4] = [('k', 1e3), ('K', 1e3), ('M', 1e6), ('G', 1e9)];
const SIZES: &str = "kb mb gb tb %";

/// `5.20` and `µs`, of `**5.20 ± 0.1 µs** (+3%)`.
#[derive(Clone, Copy)]
pub struct Figure<'a> {
    pub number: &'a str,
    pub unit: &'a str,
}

impl<'a> Figure<'a> {
    pub fn of(cell: &'a str) -> Option<Self> {
        let text = cell
            .trim_start_matches(['~', '≈', ' '])
            .split(['(', '['])
            .next()?;
        let text = text.trim_end_matches([' ', '*']);
        let (text, spread) = text
            .split_once('±')
            .or_else(|| text.split_once("+/-"))
            .or_else(|| text.split_once("+-"))
            .unwrap_or((text, ""));
        let figure = Self::split(text.trim_end())?;
        let shared = Self::split(spread.trim())
            .filter(|spread| figure.unit.is_empty() && spread.unit != "%");
        Some(Self {
            unit: shared.unwrap_or(figure).unit,
            ..figure
        })
    }

    fn split(text: &'a str) -> Option<Self> {
        let digits = text.trim_start_matches(['+', '-', '−']);
        if !digits
            .trim_start_matches('.')
            .starts_with(|c: char| c.is_ascii_digit())
        {
            return None;
        }
        let is_exponent = |at: usize| {
            matches!(
                text.as_bytes()[at..],
                [b'e' | b'E', b'+' | b'-' | b'0'..=b'9', ..]
            )
        };
        let end = text
            .char_indices()
            .find(|(at, c)| (c.is_alphabetic() || "%/×".contains(*c)) && !is_exponent(*at));
        let (number, unit) = text.split_at(end.map_or(text.len(), |(at, _)| at));
        let figure = Self {
            number: number.trim_end(),
            unit,
        };
        if figure.number.contains(':') || unit.contains(|c: char| c.is_ascii_digit()) {
            return number::clock(text).map(|_| Self {
                number: text,
                unit: "s",
            });
        }
        let is_unit = unit.len() <= 24 && unit.split(' ').count() <= 3;
        (is_unit && number::typed(figure.number.trim_start_matches('−')).is_some())
            .then_some(figure)
    }

    /// The seconds of `1m2.5s` or `1:02.5`.
    pub fn clock(self) -> Option<f64> {
        number::clock(self.number).filter(|_| self.number.contains([':', 's']))
    }

    /// As a change or a ratio is written.
    pub fn is_relative(self) -> bool {
        self.unit.starts_with(['%', '×']) || self.unit == "x" || self.number.starts_with('+')
    }
}

/// As `unit::base`, and it knows what people abbreviate: `k req/s`, `Mbit/s`, `tps`, `ns/op`.
pub fn base(name: &str) -> Conversion {
    let short = |name: &str| {
        let lower = name.to_lowercase();
        let per_operation = lower
            .strip_suffix("/op")
            .map(unit::base)
            .filter(|time| time.name == "s");
        match lower.trim_end_matches("ec") {
            _ if name == "bps" => Conversion {
                scale: 0.125,
                ..unit::base("B/s")
            },
            "bit/s" | "bits/s" => Conversion {
                scale: 0.125,
                ..unit::base("B/s")
            },
            _ if among(RATES, name) => unit::base("1/s"),
            _ => per_operation.unwrap_or_else(|| unit::base(name)),
        }
    };
    let prefixed = |(prefix, scale): (char, f64)| {
        let rest = name.strip_prefix(prefix)?.trim_start();
        let base = short(rest);
        // `MB/s` may count in 1000s or in 1024s.
        let is_decimal =
            rest.is_empty() || base.name == "1/s" || (base.name == "B/s" && base.scale == 0.125);
        is_decimal.then_some(Conversion {
            scale: base.scale * scale,
            ..base
        })
    };
    match short(name) {
        own if own.name == name => PREFIXES.into_iter().find_map(prefixed).unwrap_or(own),
        known => known,
    }
}

/// A row's or a column's name, apart from the unit and the direction in it.
#[derive(Clone, Default)]
pub struct Caption {
    pub name: String,
    pub unit: String,
    pub better: Option<Better>,
}

impl Caption {
    pub fn of(text: &str) -> Self {
        let mut caption = Self::default();
        let mut rest = text.to_owned();
        for (words, better) in [
            ("higher more bigger larger", Better::Higher),
            ("lower less smaller fewer", Better::Lower),
        ] {
            for phrase in words
                .split(' ')
                .filter(|_| text.contains("etter"))
                .map(|word| format!("{word} is better"))
            {
                if let Some(at) = rest.to_ascii_lowercase().find(&phrase) {
                    rest.replace_range(at..at + phrase.len(), "");
                    caption.better = Some(better);
                }
            }
        }
        let is_unit = |name: &str| base(name).better.is_some() || among(SIZES, name);
        // In brackets or after a comma, or else a word that can be nothing but a unit.
        let mut asides = rest
            .split(['(', ')', '[', ']', ',', ';'])
            .skip(1)
            .map(|aside| aside.trim().trim_start_matches("in "));
        let is_plain_unit =
            |word: &&str| is_unit(word) && !among("min h hr s b byte second % w/s", word);
        let after_number = |word: &&str| {
            rest.split(*word).next().is_some_and(|before| {
                before.trim_end().ends_with(|c: char| c.is_ascii_digit())
                    && !before.to_lowercase().contains("run")
            })
        };
        let word = || {
            label::words(&rest).filter(is_plain_unit).find(|word| {
                !after_number(word) || word.contains('/') || (among(RATES, word) && *word != "ops")
            })
        };
        let aside = asides.find(|aside| {
            is_unit(aside) && !aside.starts_with(|c: char| c.is_ascii_digit() && c != '1')
        });
        if let Some(unit) = aside.or_else(word) {
            let at = unit.as_ptr() as usize - rest.as_ptr() as usize;
            let before = rest[..at].trim_end();
            let before = before
                .strip_suffix("in")
                .filter(|rest| !rest.ends_with(char::is_alphanumeric))
                .unwrap_or(before);
            (caption.unit, rest) = (
                unit.to_owned(),
                format!("{before}{}", &rest[at + unit.len()..]),
            );
        }
        if rest.len() < text.len() {
            rest = ["(, ", "(,", ", )", ",)"]
                .iter()
                .zip(["(", "(", ")", ")"])
                .fold(rest, |rest, (from, to)| rest.replace(from, to));
            rest = rest.replace("( )", "").replace("()", "").replace("[]", "");
        }
        caption.name =
            Vec::from_iter(rest.trim_matches([' ', ',', ':']).split_whitespace()).join(" ");
        caption
    }
}
