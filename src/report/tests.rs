use insta::assert_snapshot;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use unicode_width::UnicodeWidthStr;

use super::*;
use crate::answer::analysis::analyse;
use crate::answer::analysis::fixture::*;
use crate::host::State;
use crate::record::{Code, Design, Row, Warning};

fn raw(format: Format, data: &Dataset) -> String {
    render(format, &analyse(data, 0, 0.02), data, 0).unwrap()
}

#[track_caller]
fn table(data: &Dataset) -> String {
    let text = anstream::adapter::strip_str(&raw(Format::Table, data)).to_string();
    assert!(text.lines().all(|line| line.width() <= 80), "{text}");
    text
}

fn guest_run() -> Dataset {
    let mut data = off_and_on();
    for (row, centres, noise) in [
        (control(), [1.21e-9, 1.21e-9], 0.004),
        (timed("syscall"), [98e-9, 351e-9], 0.02),
        (rate("haproxy conn"), [23_100.0, 19_700.0], 0.02),
        (rate("redis -P 32"), [602e3, 590e3], 0.05),
        (Row::new("tar", "sys", "s"), [0.0, 0.004], 0.1),
        (Row::new("tar", "max-rss", "B"), [3e6, 3e6], 0.001),
        (Row::new("tar", "real", "s").primary(), [0.21, 0.21], 0.01),
    ] {
        add(&mut data, row, &centres, 10, noise);
    }
    protect(&mut data);
    data.warnings.push(Warning::new(
        Code::Emulated,
        "The guest ran under `--accel tcg`.",
    ));
    data
}

#[test]
fn two_variants() {
    assert_snapshot!(table(&guest_run()));
}

#[test]
fn two_variants_as_markdown() {
    assert_snapshot!(raw(Format::Markdown, &guest_run()));
}

#[test]
fn each_protection_alone() {
    let variants = [
        "ssbd=off,seccomp=off,indirect-branch=off,stibp=off",
        "ssbd=off,seccomp=on,indirect-branch=off,stibp=off",
        "ssbd=on,seccomp=off,indirect-branch=off,stibp=off",
        "ssbd=off,seccomp=off,indirect-branch=on,stibp=off",
        "ssbd=off,seccomp=off,indirect-branch=off,stibp=on",
    ];
    let mut data = dataset(Design::OneAtATime, &variants);
    for (row, centres) in [
        (timed("syscall"), [1e-7, 1.17e-7, 1e-7, 1e-7, 1e-7]),
        (timed("store-load"), [1e-9, 1e-9, 2.08e-9, 1e-9, 1e-9]),
        (control(), [1e-9; 5]),
    ] {
        add(&mut data, row, &centres, 20, 0.005);
    }
    for s in data
        .samples
        .iter_mut()
        .filter(|s| (s.row, s.variant) == (0, 4))
    {
        s.value *= if s.round.unwrap() % 2 == 0 { 0.9 } else { 1.1 };
    }
    protect(&mut data);
    for factor in &mut data.factors {
        (factor.boots, factor.parameter) = (false, None);
    }
    assert_snapshot!(table(&data));
}

#[test]
fn an_itemised_bill() {
    assert_snapshot!(table(&breakdown()));
}

#[test]
fn a_matrix() {
    let variants = [
        "pti=off,allocator=glibc",
        "pti=off,allocator=jemalloc",
        "pti=on,allocator=glibc",
        "pti=on,allocator=jemalloc",
    ];
    let mut data = dataset(Design::Matrix, &variants);
    let rates = [1000.0, 1100.0, 880.0, 1067.0];
    add(&mut data, rate("mariadb"), &rates, 12, 0.01);
    assert_snapshot!(table(&data));
}

#[test]
fn an_update_with_one_boot_a_side() {
    let mut data = dataset(Design::Sides, &["side=before", "side=after"]);
    add(&mut data, timed("syscall"), &[1e-7, 3e-7], 20, 0.01);
    add(&mut data, control(), &[1e-9, 1.04e-9], 20, 0.005);
    add(&mut data, timed("fork"), &[1e-4], 20, 0.01);
    data.samples.iter_mut().for_each(|s| s.boot = None);
    data.variants[0].host = host("4.14.8", State::Vulnerable);
    data.variants[1].host = host("4.14.11", State::Mitigated);
    assert_snapshot!(table(&data));
}

#[test]
fn a_baseline_run_and_no_rounds() {
    assert!(table(&off_and_on()).starts_with("No round was completed"));
    let mut data = dataset(Design::Matrix, &[""]);
    add(&mut data, timed("syscall"), &[1e-7], 20, 0.05);
    assert_snapshot!(table(&data));
}

#[test]
fn labels_stay_text() {
    let label = "<script>|*x*\u{1b}[31m\n\u{202e}`[a](b)";
    let mut data = dataset(Design::Matrix, &["f=a", "f=b", "f=c"]);
    data.variants[1].levels.set("f", label);
    let row = Row::new(label, label, label).primary();
    add(&mut data, row, &[1.0, 2.0, 3.0], 5, 0.01);
    data.warnings.push(Warning::new(Code::Note, label));
    for format in [Format::Table, Format::Markdown, Format::Html] {
        let text = raw(format, &data);
        assert!(
            !text.contains("*x*\u{1b}") && !text.contains('\u{202e}'),
            "{text}"
        );
    }
    assert!(!raw(Format::Html, &data).contains("<script"));
    let markdown = raw(Format::Markdown, &data);
    for line in markdown.lines().filter(|line| line.starts_with('|')) {
        assert_eq!(line.replace("\\|", "").matches('|').count(), 6, "{line}");
        assert!(!line.contains("<script") && !line.contains("[a]"), "{line}");
    }
}

#[test]
fn backticks_and_names_stay_text_in_markdown() {
    let mut data = dataset(Design::Matrix, &["f=a", "f=@org/team"]);
    add(&mut data, timed("`id` for @ann"), &[1.0, 3.0], 5, 0.01);
    let markdown = raw(Format::Markdown, &data);
    let answer = r"With f=`@org/team`, \`id\` for `@ann` takes 3.0 times as long.";
    assert_eq!(markdown.lines().next(), Some(answer));
    assert_eq!(
        markdown.matches('@').count(),
        markdown.matches("`@").count()
    );
    assert!(!raw(Format::Html, &data).contains("<code>id"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_data_fits_80_columns_and_renders_in_every_format(
        design in prop::sample::select(&[Design::Matrix, Design::Breakdown, Design::Sides][..]),
        names in prop::array::uniform3("\\PC{0,90}"),
        samples in prop::collection::vec(
            (0..3u32, 0..4usize, 0..4u32, prop_oneof![
                30 => 0.5..2.0, 1 => Just(0.0), 1 => prop::num::f64::NORMAL
            ]),
            0..80,
        ),
    ) {
        let variants = ["side=a,mitigations=on", "side=b,mitigations=on", "side=a,mitigations=off", "side=b,mitigations=off"];
        let mut data = dataset(design, &variants);
        data.rows.extend([timed(&names[0]), control(), Row::new(&names[0], &names[1], &names[2])]);
        data.samples.extend(samples.iter().map(|&(row, v, round, value)| sample(row, v, round, value)));
        table(&data);
        for format in [Format::Markdown, Format::Json, Format::Html] {
            prop_assert!(!raw(format, &data).is_empty());
        }
    }
}
