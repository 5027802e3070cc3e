//! `spectax report` on tables.
//!
//! The 2018 figures are from published studies: HAProxy's from the Linux kernel mailing list, the
//! laptop's (AIM9, GCC, bonnie++) from Unix & Linux Stack Exchange, and Redis's from its author's
//! gist and the comments on it.

use serde_json::Value;

use crate::support::{Ran, Sandbox, comparison, warning};

const HOST_AND_GUEST: &str = "host pti,guest pti,workload,value,unit
off,none,haproxy,27400,1/s
off,off,haproxy,24200,1/s
off,on,haproxy,13300,1/s
on,none,haproxy,23800,1/s
on,off,haproxy,23100,1/s
on,on,haproxy,13300,1/s
";

fn run(table: &str, flags: &str) -> Ran {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", table);
    sandbox.run(&format!("report t.csv {flags}"))
}

/// The JSON report that was printed, which must fit the published schema.
#[track_caller]
pub fn valid(ran: Ran) -> Value {
    ran.fits("report")
}

fn json(table: &str, flags: &str) -> Value {
    valid(run(table, &format!("--format json {flags}")))
}

/// Each comparison's change in percent, to one decimal.
pub fn changes(report: &Value) -> Vec<f64> {
    let rows = report["comparisons"].as_array().unwrap().iter();
    rows.map(|row| (row["change"].as_f64().unwrap() * 1000.0).round() / 10.0)
        .collect()
}

/// Twelve paired rounds of a rate, around each variant's centre.
fn rounds(header: &str, variants: &[(&str, f64)], noise: f64) -> String {
    let mut table = format!("{header},workload,round,value,unit\n");
    for round in 0..12 {
        for (index, (levels, centre)) in variants.iter().enumerate() {
            let wobble = (f64::from(round) * (2.4 + index as f64)).sin();
            table += &format!(
                "{levels},db,{round},{},1/s\n",
                centre * (1.0 + noise * wobble)
            );
        }
    }
    table
}

#[test]
fn haproxy_against_either_baseline() {
    assert_eq!(
        changes(&json(HOST_AND_GUEST, "")),
        [-11.7, -51.5, -13.1, -15.7, -51.5]
    );
    let guest = json(HOST_AND_GUEST, "--baseline 'guest pti=off'");
    assert_eq!(changes(&guest), [13.2, -45.0, -1.7, -4.5, -45.0]);
    run(HOST_AND_GUEST, "--format html")
        .exits(0)
        .prints("<td>88.3%</td><td>48.5%</td>");
    let pcid = "guest pti,pcid,value,unit\noff,on,23100,1/s\non,on,19700,1/s\non,off,12700,1/s\n";
    assert_eq!(changes(&json(pcid, "")), [-14.7, -45.0]);
}

#[test]
fn the_laptop_and_redis_figures() {
    let mut table = "kernel,workload,value,unit\n".to_owned();
    for (workload, before, after, unit) in [
        ("configure", 2.467, 3.420, "s"),
        ("make", 9608.766, 10348.158, "s"),
        ("input block", 515_347.0, 521_646.0, "KiB/s"),
        ("SET, two machines", 170_590.25, 121_285.63, "1/s"),
        ("SET, one kernel", 132_925.70, 109_745.38, "1/s"),
    ] {
        table +=
            &format!("old,\"{workload}\",{before},{unit}\nnew,\"{workload}\",{after},{unit}\n");
    }
    assert_eq!(changes(&json(&table, "")), [38.6, 7.7, 1.2, -28.9, -17.4]);
}

#[test]
fn aim9_shows_drift_and_gets_no_verdict() {
    let mut table = "kernel,workload,value,unit,control\n".to_owned();
    for (workload, before, after, control) in [
        ("add_double", 1_996_000, 1_929_000, "yes"),
        ("add_float", 1_980_000, 1_945_000, "yes"),
        ("add_long", 8_559_000, 8_259_000, "yes"),
        ("add_int", 8_592_000, 8_280_000, "yes"),
        ("add_short", 8_599_000, 8_268_000, "yes"),
        ("creat-clo", 205_400, 190_400, "no"),
    ] {
        table += &format!("4.14.8,{workload},{before},1/s,{control}\n");
        table += &format!("4.14.11,{workload},{after},1/s,{control}\n");
    }
    let report = json(&table, "");
    assert!(warning(&report, "control-drift").unwrap().contains("-3.5%"));
    assert!(warning(&report, "single-run").is_some());
    let rows = report["comparisons"].as_array().unwrap();
    assert!(
        rows.iter()
            .all(|row| row["verdict"] == "unclear" && row["interval"].is_null())
    );
    assert!((rows[5]["net_change"].as_f64().unwrap() + 0.0394).abs() < 1e-3);
}

#[test]
fn an_interaction_survives_the_trip_through_csv() {
    let variants = [
        ("off,glibc", 100.0),
        ("on,glibc", 88.0),
        ("off,je", 110.0),
        ("on,je", 106.7),
    ];
    let table = rounds("pti,allocator", &variants, 0.01);
    run(&table, "").exits(0).prints("The factors interact");
    let report = json(&table, "--baseline allocator=je");
    assert_eq!(report["interactions"][0]["verdict"], "worse");
    let again = json(
        &run(&table, "--baseline allocator=je --format csv")
            .exits(0)
            .stdout,
        "",
    );
    assert_eq!(again["comparisons"], report["comparisons"]);
    assert_eq!(again["interactions"], report["interactions"]);
}

#[test]
fn fail_above_never_passes_what_it_cannot_tell() {
    let loses = |on, noise| rounds("pti", &[("off", 100.0), ("on", on)], noise);
    let lone = loses(100.0, 0.01) + "off,other,0,5,1/s\n";
    for (table, code, says) in [
        (loses(90.0, 0.01), 1, "db (pti=on)"),
        (loses(97.0, 0.01), 0, "passed"),
        (loses(130.0, 0.01), 0, "passed"),
        (loses(95.0, 0.05), 4, "cannot tell"),
        (HOST_AND_GUEST.to_owned(), 4, "cannot tell"),
        (
            rounds("pti", &[("off", 100.0)], 0.01),
            4,
            "no primary row was compared",
        ),
        (lone, 4, "one side only"),
    ] {
        run(&table, "--fail-above 5%")
            .exits(code)
            .says(says)
            .prints("workload");
    }
}

#[test]
fn the_margin_decides_what_is_the_same() {
    let table = rounds("pti", &[("off", 100.0), ("on", 97.0)], 0.005);
    for (flags, verdict) in [("", "worse"), ("--margin 5%", "same")] {
        let report = json(&table, flags);
        let metric = report["summaries"][0]["metric"].as_str().unwrap();
        assert_eq!(comparison(&report, "db", metric)["verdict"], verdict);
    }
}

#[test]
fn bad_flags_say_what_to_write() {
    for (flags, hint) in [
        ("--baseline 'guest pit=off'", "did you mean `guest pti`?"),
        ("--baseline 'guest pti=of'", "did you mean `off`?"),
        ("--baseline none", "write `guest pti=none`"),
        ("--fail-above 5", "like 5%"),
        ("--format pdf", "markdown"),
    ] {
        run(HOST_AND_GUEST, flags).exits(2).says(hint);
    }
}

#[test]
fn a_page_fetches_nothing_and_a_pipe_gets_no_colour() {
    let table = rounds("pti", &[("off", 100.0), ("on", 80.0)], 0.01);
    let page = run(&table, "--format html")
        .exits(0)
        .prints("Samples over time")
        .stdout;
    assert!(
        ["src=", "href=", "url(", "<script"]
            .iter()
            .all(|link| !page.contains(link))
    );
    assert!(page.find("loses 20% of its rate").unwrap() < page.find("<table").unwrap());
    assert!(
        !run(&table, "")
            .exits(0)
            .prints("worse")
            .stdout
            .contains('\u{1b}')
    );
}
