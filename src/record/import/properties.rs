//! Seeded properties of every parser. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make them a fuzzer.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::read;
use crate::record::{Dataset, Levels, Row, Sample, Variant};
use crate::report::csv::render;

static FIXTURES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let folder = std::fs::read_dir(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/import"
    ));
    let mut paths: Vec<_> = folder.unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some());
    paths.sort();
    paths
        .iter()
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect()
});

/// The fixtures, and a results file cut down to a few rounds.
static SEEDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let results = include_str!("../../../tests/fixtures/formats/results-v1.jsonl");
    let results = results.split_inclusive('\n').take(40).collect();
    FIXTURES.iter().cloned().chain([results]).collect()
});

const SPLINTERS: &[&str] = &[
    "",
    "\n",
    "\r",
    " ",
    "\t",
    ",",
    ";",
    ":",
    ".",
    "\"",
    "'",
    "-",
    "0",
    "nan",
    "1e308",
    "1e99",
    "+++++",
    "é",
    "<",
    "{",
    "}",
    "\u{1b}[",
    "\u{feff}",
    "99999999999999999999",
    "value",
];

fn config() -> ProptestConfig {
    let config = ProptestConfig::default();
    let rng_seed = match config.rng_seed {
        RngSeed::Random => RngSeed::Fixed(1),
        given => given,
    };
    ProptestConfig {
        failure_persistence: None,
        rng_seed,
        ..config
    }
}

/// Each sample with its names, in a fixed order.
fn samples(data: &Dataset) -> Vec<String> {
    let named = |sample: &Sample| {
        let (row, levels) = (
            &data.rows[sample.row as usize],
            &data.variants[sample.variant as usize].levels,
        );
        format!(
            "{row:?} {levels:?} {} {} {:?}",
            sample.value, sample.failed, sample.round
        )
    };
    let mut samples: Vec<String> = data.samples.iter().map(named).collect();
    samples.sort();
    samples
}

fn position(text: &str, index: Index) -> usize {
    text.floor_char_boundary(index.index(text.len() + 1))
}

#[test]
fn what_terminals_and_mail_add_changes_nothing() {
    for text in FIXTURES.iter().filter(|text| !text.starts_with("pti,")) {
        let clean = samples(&read(text).unwrap());
        let mut copies = vec![
            text.replace('\n', "\r\n"),
            text.replace('\n', "\r"),
            format!("\u{feff}$ ./bench.sh\nOn the new kernel:\n```\n{text}\n```\nAny ideas?\n$ "),
            format!("\u{1b}[1m{}", text.replace('\n', "\u{1b}[0m\n\u{1b}[32m")),
            format!("| name | value |\n|-|-|\n| kernel | new |\n\n{text}"),
        ];
        if !text.contains(['{', '<']) {
            copies.push(format!("> {}", text.replace('\n', "\n> ")));
            copies.push(text.replace('\n', "\n2024-05-01T10:00:00.0000000Z "));
        }
        for copy in copies {
            assert_eq!(
                read(&copy).map(|data| samples(&data)),
                Ok(clean.clone()),
                "{copy}"
            );
        }
        let twice = read(&format!("{text}\n{text}")).unwrap();
        assert_eq!(twice.samples.len(), 2 * clean.len(), "{text}");
    }
}

#[test]
fn no_cut_changes_a_headline_value() {
    let headlines = |data: Dataset| -> Vec<f64> {
        let primary = data
            .samples
            .iter()
            .filter(|sample| data.rows[sample.row as usize].primary);
        primary.map(|sample| sample.value).collect()
    };
    let mut changed = Vec::new();
    for text in FIXTURES.iter() {
        // A summary of hyperfine that has lost its range still has its mean.
        let forms = [text.clone(), text.replace("Range (min", "")];
        let whole = forms.map(|text| headlines(read(&text).unwrap())).concat();
        // The table above bonnie++'s CSV line has the same rates with fewer digits.
        let slack = if text.contains("%CP") { 1e-3 } else { 0.0 };
        // Only a cut in a number or its unit, or one between lines, can matter.
        let matters = |(cut, next): &(usize, char)| {
            *next == '\n' || text[..*cut].chars().rev().take(6).any(char::is_numeric)
        };
        for (cut, _) in text.char_indices().filter(matters) {
            for value in read(&text[..cut]).map(headlines).unwrap_or_default() {
                let is_known = whole
                    .iter()
                    .any(|known| (value - known).abs() <= slack * known);
                if !is_known {
                    changed.push((value, text[..cut].lines().last()));
                }
            }
        }
    }
    assert_eq!(changed, []);
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn damaged_text_is_read_soundly_or_refused(
        fixture in select(SEEDS.as_slice()),
        donor in select(FIXTURES.as_slice()),
        edits in prop::collection::vec((any::<(Index, Index)>(), 0..12_usize, prop::option::of(select(SPLINTERS))), 1..5),
    ) {
        let mut text = fixture;
        for ((at, from), length, splinter) in edits {
            let start = position(&text, at);
            let end = text.ceil_char_boundary(start + length);
            let borrowed = &donor[position(&donor, from)..];
            text.replace_range(start..end, splinter.unwrap_or(&borrowed[..borrowed.floor_char_boundary(length * length)]));
        }
        if let Ok(data) = read(&text) {
            // Only a results file may have no samples yet.
            prop_assert!(!samples(&data).is_empty() || crate::record::results::is_results(&text));
            prop_assert!(data.samples.iter().all(|s| s.value.is_finite() && (0.0..=1.0).contains(&s.failed)));
            let report = crate::answer::analysis::analyse(&data, 0, 0.02);
            for format in <crate::report::Format as clap::ValueEnum>::value_variants() {
                prop_assert!(crate::report::render(*format, &report, &data, 0).is_ok());
            }
        }
    }

    #[test]
    fn labels_and_values_read_back_unchanged(
        labels in prop::array::uniform4("value|unit|[-=+@'\"#,;| \t\r\né0-9a-c]{0,6}"),
        value in prop_oneof![-1e9..1e9, Just(1.234), Just(0.0)],
    ) {
        let [factor, level, workload, metric] = labels;
        let mut data = Dataset::default();
        data.factors.push(super::merge::factor(&factor));
        data.variants.push(Variant { levels: Levels::from_iter([(factor, level)]), ..Variant::default() });
        let row = data.row(Row::new(&workload, &metric, "s"));
        data.samples.push(Sample { row, variant: 0, value, round: Some(0), boot: None, failed: 0.1, origin: Default::default() });
        let table = render(&data, 0).unwrap();
        prop_assert_eq!(read(&table).map(|data| samples(&data)), Ok(samples(&data)), "{}", table);
    }
}
