//! The manual's page on reasons and warnings, for a terminal. The program carries it, since
//! `cargo install` brings no manual.

use super::table::wrap_between;
use crate::error::Result;
use crate::suggest;

const PAGE: &str = include_str!("../../docs/unclear.md");

/// The entries that have `word`, as a table or JSON spells it, or else the whole page.
pub fn render(word: Option<&str>) -> Result<String> {
    let lines = PAGE.lines().map(without_links);
    let Some(word) = word else {
        return Ok(lines.map(|line| laid_out(&line)).collect());
    };
    let word = word.to_lowercase().replace("unclear", "");
    let word = word.trim_matches(['[', ']', '(', ')', ' ']);
    if word.is_empty()
        || word
            .strip_prefix('n')
            .is_some_and(|it| it.starts_with(['≈', '~', '=']))
    {
        let usual = lines.take_while(|line| line != "## Reasons");
        return Ok(usual.map(|line| laid_out(&line)).collect());
    }
    let entries = Vec::from_iter(lines.filter(|line| line.starts_with("| `")));
    let found = entries
        .iter()
        .filter(|entry| codes(entry).any(|code| code == word));
    match String::from_iter(found.map(|entry| laid_out(entry))) {
        none if none.is_empty() => {
            let known = entries.iter().flat_map(|entry| codes(entry));
            Err(suggest::unknown("reason or warning", word, known))
        }
        text => Ok(text),
    }
}

fn codes(entry: &str) -> impl Iterator<Item = &str> {
    let first = entry.split('|').nth(1).unwrap_or_default();
    first.split('`').skip(1).step_by(2)
}

fn laid_out(line: &str) -> String {
    match Vec::from_iter(line.split('|').map(str::trim))[..] {
        ["", codes, meaning, remedy, ""] if codes.starts_with('`') => {
            let codes = codes.replace('`', "");
            codes + "\n" + &wrap_between(&format!("{meaning} {remedy}"), "    ", "    ")
        }
        ["", _, ..] => String::new(),
        _ => wrap_between(line.trim_start_matches(['#', ' ']), "", ""),
    }
}

/// Of `[text](target)`, the text stays.
fn without_links(line: &str) -> String {
    let (mut plain, mut rest) = (String::new(), line);
    while let Some((before, after)) = rest.split_once("](") {
        let (start, text) = before.rsplit_once('[').unwrap_or(("", before));
        plain.extend([start, text]);
        rest = after.split_once(')').map_or("", |(_, rest)| rest);
    }
    plain + rest
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;
    use crate::record::Code;

    #[test]
    fn a_verdict_can_be_pasted_as_the_table_has_it() {
        for word in ["unclear", "n≈80", "unclear (n≈80)"] {
            let text = render(Some(word)).unwrap();
            assert!(
                text.contains("--rounds 80") && !text.contains("noisy"),
                "{text}"
            );
        }
        assert_eq!(render(Some("unclear (1 run)")), render(Some("single-run")));
    }

    #[test]
    fn every_code_has_an_entry_with_no_markup() {
        for code in Code::VARIANTS {
            let entry = render(Some(&format!("[{}]", code.name()))).unwrap();
            assert!(!entry.contains("](") && !entry.contains('|'), "{entry}");
        }
        assert!(
            render(None)
                .unwrap()
                .lines()
                .all(|line| line.chars().count() <= 80)
        );
        assert!(
            render(Some("nosy"))
                .unwrap_err()
                .hint
                .unwrap()
                .contains("noisy")
        );
    }
}
