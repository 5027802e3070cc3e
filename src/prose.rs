//! Lists and counts for sentences, and the care that other people's text needs.

use std::fmt::Display;

/// `a, b and c`, or `a, b and 7 more` beyond `most`.
pub fn list(items: impl IntoIterator<Item = impl Display>, most: usize) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > most + 1 {
        let more = items.split_off(most).len();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, [])) => last.clone(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
        None => String::new(),
    }
}

/// Without repeats, in the order of first mention.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

pub fn join(items: impl IntoIterator<Item = impl Display>, between: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(between)
}

/// Sorts names as people do: `run9` before `run10`.
pub fn natural(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = (name.as_bytes()).chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let key = |run: &[u8]| match run[0].is_ascii_digit() {
        true => {
            let digits = Vec::from_iter(run.iter().copied().skip_while(|digit| *digit == b'0'));
            (digits.len(), digits)
        }
        false => (usize::MAX, run.to_ascii_lowercase()),
    };
    runs.map(key).collect()
}

/// `1 round`, `2 rounds`
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// Spells out whatever would steer a terminal, break a line or reverse the text after it.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// A value from a machine's files, whose white space means nothing.
pub fn one_line(text: &str) -> String {
    printable(&text.trim().replace(['\t', '\n', '\r'], " "))
}

/// A message that may quote other programs' output: it keeps its lines and loses their colours.
pub fn printable_lines(text: &str) -> String {
    let plain = anstream::adapter::strip_str(text).to_string();
    let plain = plain.replace('\r', "").replace('\t', " ");
    Vec::from_iter(plain.split('\n').map(printable)).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_steers_a_terminal_gets_through() {
        let text = " a\x1b[31mb\r\n\tc\u{202e}\n";
        assert_eq!(printable(text), r" a\u{1b}[31mb\r\n\tc\u{202e}\n");
        assert_eq!(one_line(text), r"a\u{1b}[31mb   c\u{202e}");
        assert_eq!(printable_lines(text), " ab\n c\\u{202e}\n");
    }
}
