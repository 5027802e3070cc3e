//! `trend`, on histories as people keep them. Its statistics are tested on seeded series.

use serde_json::{Value, json};

use crate::support::{Sandbox, warning};

/// About 1% of scatter, and `size` more from the 14th on.
fn value(day: u32, size: f64) -> f64 {
    let scatter = f64::from(day * day * 37 % 23) / 700.0;
    100.0 * (1.0 + scatter) * if day >= 14 { 1.0 + size } else { 1.0 }
}

fn shifts(sandbox: &Sandbox, paths: &str) -> Value {
    let report = sandbox
        .run(&format!("trend {paths} --format json"))
        .fits("trend");
    let each = report["shifts"].as_array().unwrap().iter();
    each.map(|it| json!([it["workload"], it["at"], it["verdict"]]))
        .collect()
}

/// A results file of that day in March, with these values of `make` and of the control.
fn results(day: u32, [make, control]: [f64; 2], updated: bool) -> String {
    let experiment = json!({"design": "matrix", "factors": [], "variants": [{}], "workloads": [], "precision": 0.01});
    let header = json!({"version": 1, "tool": "", "id": "", "started": format!("2026-03-{day:02}T03:00:00Z"), "seed": 1, "linkage": "", "experiment": experiment});
    let (release, bhi) = if updated {
        ("6.1.55", "; BHI: SW loop")
    } else {
        ("6.1.50", "")
    };
    let spectre = json!({"state": "mitigated", "text": format!("Mitigation: Retpolines{bhi}")});
    let state = json!({"kernel": {"release": release}, "vulnerabilities": {"spectre_v2": spectre}});
    let row = |name, control| json!({"row": {"workload": name, "metric": "time", "unit": "s", "better": "lower", "primary": true, "control": control}});
    let round = |number| json!({"round": {"number": number, "seconds": 1.0, "readings": [{"variant": 0, "values": [[0, make], [1, control]]}]}});
    let lines = [
        json!({"spectax": header}),
        json!({"host": {"variant": 0, "state": state}}),
        row("make", false),
        row("arithmetic", true),
        round(0),
        round(1),
    ];
    lines.map(|line| format!("{line}\n")).concat()
}

/// The files' names are in no order.
fn nightly(sandbox: &Sandbox, folder: &str, sizes: [f64; 2], updates: bool) {
    for day in (1..=28).filter(|day| day % 7 != 1) {
        let values = [
            value(day, sizes[0]),
            value(day + 23, 0.0) * value(day, sizes[1]) / value(day, 0.0),
        ];
        sandbox.write(
            &format!("{folder}/{:x}.jsonl", day * 7919 % 4093),
            results(day, values, updates && day >= 14),
        );
    }
}

#[test]
fn a_shift_is_told_with_what_changed_in_the_host() {
    let sandbox = Sandbox::new();
    nightly(&sandbox, "n", [0.08, 0.0], true);
    sandbox.write("n/README", "Nightly results");
    sandbox.write("n/torn.jsonl", "{\"spectax\":{");
    let report = sandbox.run("trend n --format json").fits("trend");
    let shift = &report["shifts"][0];
    assert_eq!(
        shifts(&sandbox, "n"),
        json!([["make", "2026-03-14", "worse"]])
    );
    let changes = json!([
        "kernel 6.1.50 → 6.1.55",
        "spectre_v2 gained \"BHI: SW loop\""
    ]);
    assert_eq!(
        [&shift["host_changes"], &shift["machine"]],
        [&changes, &json!(false)]
    );
    assert!(
        (shift["change"].as_f64().unwrap() - 0.08).abs() < 0.015,
        "{shift}"
    );
    assert!(warning(&report, "errors").unwrap().contains("torn.jsonl"));

    let titled = |format| {
        sandbox
            .run(&format!("trend n --title '<b>CI' --format {format}"))
            .exits(0)
    };
    titled("markdown")
        .prints("## &lt;b&gt;CI")
        .prints("Since 2026-03-14, make takes");
    let page = titled("html").prints("<h1>&#60;b&#62;CI</h1>").stdout;
    assert_eq!(page.matches("<figure").count(), 2);
    sandbox.write("points.csv", titled("csv").stdout);
    assert_eq!(shifts(&sandbox, "points.csv"), shifts(&sandbox, "n"));
}

#[test]
fn a_machine_that_got_slower_is_not_the_code() {
    let sandbox = Sandbox::new();
    nightly(&sandbox, "n", [0.1, 0.1], false);
    let ran = sandbox.run("trend n --format md").exits(0);
    ran.prints("the machine got slower, not your code")
        .prints("control-drift");
}

#[test]
fn hosts_are_kept_apart() {
    let sandbox = Sandbox::new();
    nightly(&sandbox, "n/web1", [0.0, 0.0], false);
    nightly(&sandbox, "n/web2", [0.1, 0.0], true);
    let mut table = "host,kernel,date,value,unit\n".to_owned();
    for day in 1..=28 {
        let kernel = if day < 14 { "6.1" } else { "6.2" };
        table += &format!("web1,6.1,2026-03-{day:02},{},s\n", 2.0 * value(day, 0.0));
        let second = if day == 5 {
            "n/a".to_owned()
        } else {
            value(day, 0.1).to_string()
        };
        table += &format!("web2,{kernel},2026-03-{day:02},{second},s\n");
        for (host, time) in [("web-1", 2.0 * value(day, 0.0)), ("web-2", value(day, 0.1))] {
            let time = format!("real {time:.2}\nuser 1.00\nsys 1.00\n");
            sandbox.write(
                &format!("dated/{host}_202603{day:02}_{:x}.txt", day * 104_729),
                &time,
            );
            sandbox.write(&format!("counted/{host}/{day}.txt"), &time);
        }
    }
    sandbox.write("t.csv", table);
    for (path, levels, at) in [
        ("n", json!({"source": "web2"}), "2026-03-14"),
        ("t.csv", json!({"host": "web2"}), "2026-03-14"),
        ("dated", json!({"source": "web-2"}), "2026-03-14"),
        ("counted", json!({"source": "web-2"}), "web-2/14.txt"),
    ] {
        let report = sandbox
            .run(&format!("trend {path} --format json"))
            .fits("trend");
        let each = report["shifts"].as_array().unwrap().iter();
        let found = Value::from_iter(each.map(|it| json!([it["levels"], it["at"]])));
        assert_eq!(found, json!([[levels, at]]), "{path}");
    }
    sandbox
        .run("trend t.csv --format md")
        .prints("kernel 6.1 → 6.2");
}

#[test]
fn a_table_is_read_however_it_is_laid_out() {
    let sandbox = Sandbox::new();
    let rate = |day| format!("{:.1}", value(day, -0.1));
    let comma = |day| rate(day).replace('.', ",");
    let layouts: [(&str, &dyn Fn(u32) -> String); 7] = [
        ("redis,kernel,date\n1/s,,", &|day| {
            format!("{},6.1.{day},2026-03-{day:02}", rate(day))
        }),
        ("date,workload,value,unit", &|day| {
            format!("3/{day}/2026,redis,{},1/s", rate(day))
        }),
        ("Nightly\n\nDatum;redis (ops/s);Notiz", &|day| {
            format!("{day:02}.03.26;{};", comma(day))
        }),
        ("| Day | commit | redis (req/s) |\n|--|--|--|", &|day| {
            format!("| {day} Mar 2026 | c{day} | {} |", rate(day))
        }),
        ("when,test,rate (1/s)", &|day| {
            format!("\"March {day}, 2026 3:00 AM\",redis,{}", rate(day))
        }),
        ("timestamp\tredis (tps)\tgone (s)", &|day| {
            format!(
                "{}\t{}\t{}",
                1_772_247_600 + day * 86_400,
                rate(day),
                if day < 9 { "1.5" } else { "" }
            )
        }),
        ("date  redis(1/s)", &|day| {
            format!("2026-03-{day:02}  {}", rate(day))
        }),
    ];
    let expected = json!([["redis", "2026-03-14", "worse"]]);
    for (header, line) in layouts {
        let newest_first = Vec::from_iter((1..=28).rev().map(line));
        sandbox.write("t", format!("{header}\n{}\n", newest_first.join("\r\n")));
        assert_eq!(shifts(&sandbox, "t"), expected, "{header}");
    }
    let across = |cell: &dyn Fn(u32) -> String| Vec::from_iter((1..=28).map(cell)).join(",");
    sandbox.write(
        "t",
        format!(
            "test,{}\nredis (1/s),{}\n",
            across(&|day| format!("2026-03-{day:02}")),
            across(&rate)
        ),
    );
    assert_eq!(shifts(&sandbox, "t"), expected);
}

/// 25 nights from 20 December on, of which the last five are a fifth slower.
fn new_year() -> impl DoubleEndedIterator<Item = (u32, u32, &'static str, f64)> {
    (0..25).map(|night| {
        let time = value(night % 13, 0.0) * if night < 20 { 1.0 } else { 1.2 };
        match night {
            ..12 => (25, 20 + night, "Dec", time),
            _ => (26, night - 11, "Jan", time),
        }
    })
}

#[test]
fn short_dates_put_files_and_lines_in_order() {
    let sandbox = Sandbox::new();
    let spellings: [fn(u32, u32, &str) -> String; 5] = [
        |year, day, _| format!("{day:02}.{:02}.{year}", if year == 25 { 12 } else { 1 }),
        |year, day, month| format!("{day:02}{month}20{year}"),
        |year, day, month| format!("{day}-{month}-{year}"),
        |_, day, month| format!("{month}{day:02}"),
        |_, day, month| format!("{day} {month}"),
    ];
    for (folder, spell) in spellings.iter().enumerate() {
        let mut table = "date,make (s)\n".to_owned();
        for (year, day, month, time) in new_year().rev() {
            let date = spell(year, day, month);
            table += &format!("{date},{time:.2}\n");
            let output = format!("real {time:.2}\nuser 1.00\nsys 1.00\n");
            sandbox.write(&format!("n{folder}/make_{date}.txt"), output);
        }
        sandbox.write("t.csv", table);
        for path in [&format!("n{folder}"), "t.csv"] {
            let ran = sandbox.run(&format!("trend {path} --fail-above 5%"));
            assert!(!ran.exits(1).stdout.contains("better"), "{path}");
        }
    }
    sandbox.write("t.csv", "date,make (s)\nlast week 1,2\nthis week 1,3\n");
    sandbox
        .run("trend t.csv")
        .exits(0)
        .prints("[note] `last week 1`");
    for name in ["01-02-2026", "02-01-2026"] {
        sandbox.write(
            &format!("two/{name}.txt"),
            "real 1.00\nuser 1.00\nsys 1.00\n",
        );
    }
    sandbox.run("trend two").exits(2).says("month first");
}

fn march(header: &str, line: impl Fn(u32) -> String) -> String {
    let lines = (1..=18).map(|day| format!("2026-03-{day:02},{}\n", line(day)));
    format!("{header}\n{}", String::from_iter(lines))
}

#[test]
fn a_row_that_has_begun_to_fail_does_not_pass() {
    let sandbox = Sandbox::new();
    for (failure, code) in [("0", 4), ("timeout", 4), ("n/a", 0), ("", 0)] {
        let cell = |day| match day {
            ..16 => format!("{:.2}", value(day, 0.0)),
            _ => failure.to_owned(),
        };
        for table in [
            march("date,make (s)", cell),
            march("date,workload,unit,value", |day| {
                format!("make,s,{}", cell(day))
            }),
        ] {
            sandbox.write("t.csv", table);
            let ran = sandbox
                .run("trend t.csv --fail-above 5% --format md")
                .exits(code);
            let told = "There is no value above zero for make after 2026-03-15.";
            assert_eq!(ran.stdout.contains(told), code == 4, "{failure}");
        }
    }
}

#[test]
fn what_numbers_or_times_the_nights_is_no_row() {
    let sandbox = Sandbox::new();
    let header = "date,time,build_number,Job ID,pr,week,build,make (s)";
    let line = |day| {
        let (hour, time) = (3 + day / 14, value(day, 0.0));
        format!(
            "{hour:02}:00,{day},{},{},{},{time:.0},{time:.2}",
            day * 9,
            90 + day % 5,
            day / 7
        )
    };
    sandbox.write("t.csv", march(header, line));
    let report = sandbox.run("trend t.csv --format json").fits("trend");
    let rows = report["rows"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(rows.map(|row| &row["workload"])),
        ["build", "make"]
    );
}

#[test]
fn a_long_table_may_head_its_workloads_otherwise() {
    let sandbox = Sandbox::new();
    let line = |day| {
        format!(
            "make,1,{:.2},s\n2026-03-{day:02},tar,1,{:.2},s",
            value(day, 0.2),
            value(day, 0.0)
        )
    };
    sandbox.write("t.csv", march("date,benchmark,round,value,unit", line));
    assert_eq!(
        shifts(&sandbox, "t.csv"),
        json!([["make", "2026-03-14", "worse"]])
    );
    sandbox.run("trend t.csv --fail-above tar=5%").exits(0);
}

#[test]
fn a_limit_below_the_margin_holds_and_a_gap_is_told() {
    let sandbox = Sandbox::new();
    let line = |day| {
        format!(
            "{:.3}",
            value(day, 0.0) / 50.0 + if day < 14 { 98.0 } else { 99.7 }
        )
    };
    let table = march("date,make (s)", line);
    sandbox.write("t.csv", table);
    sandbox.run("trend t.csv").exits(0).prints("No shift");
    sandbox.run("trend t.csv --fail-above 1%").exits(1);
    let is_kept = |line: &&str| !(0..4).any(|day| line.starts_with(&format!("2026-03-1{day}")));
    let table = march("date,make (s)", |day| format!("{:.2}", value(day, 0.2)));
    sandbox.write(
        "t.csv",
        Vec::from_iter(table.lines().filter(is_kept)).join("\n"),
    );
    let ran = sandbox.run("trend t.csv --format md").exits(0);
    ran.prints("at some time after 2026-03-09");
    sandbox.run("report t.csv").exits(2).says("`spectax trend`");
}

#[test]
fn what_is_no_history_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    for (text, cause) in [
        (
            "date,value\n01/02/2026,1\n02/01/2026,2\n".to_owned(),
            "day or its month first",
        ),
        (
            "date,value\n2026-03-01,1\n2026-03-02,1\n2026-02-30,2\n".to_owned(),
            "`2026-02-30`",
        ),
        (results(1, [1.0, 1.0], false), "two different times"),
        (String::new(), "empty"),
    ] {
        sandbox.write("t", text);
        sandbox.run("trend t").exits(2).says(cause);
    }
    sandbox.run("trend absent").exits(2).says("absent");
}

#[test]
fn a_folder_with_its_first_night_cannot_tell_yet() {
    let sandbox = Sandbox::new();
    sandbox.write("nightly/first.jsonl", results(1, [1.0, 1.0], false));
    let gated = sandbox.run("trend nightly --fail-above 5%");
    gated.exits(4).prints("too few points");
    let page = sandbox.run("trend nightly --format html").exits(0);
    assert!(!page.stdout.contains("NaN"));
}

#[test]
fn the_gate_looks_at_recent_shifts_and_each_row_may_have_its_limit() {
    let sandbox = Sandbox::new();
    let gate = |days: u32, limits: &str| {
        let line = |day| {
            format!(
                "2026-03-{day:02},{:.2},{:.2}\n",
                value(day, 0.2),
                value(day, 0.0)
            )
        };
        sandbox.write(
            "t.csv",
            format!(
                "date,make (s),tar (s)\n{}",
                String::from_iter((1..=days).map(line))
            ),
        );
        sandbox.run(&format!("trend t.csv --fail-above {limits}"))
    };
    gate(20, "5%").exits(1).says("make since 2026-03-14");
    gate(21, "5%").exits(0);
    gate(14, "5%").exits(4).says("stray");
    gate(4, "5%").exits(4).prints("too few");
    gate(20, "20%").exits(4);
    gate(20, "5% --fail-above make=30%").exits(0);
    gate(20, "tar=5%").exits(0);
    gate(20, "mak=5%").exits(2).says("make");
}

#[test]
fn a_report_has_its_date_and_title_and_points_here_from_several_days() {
    let sandbox = Sandbox::new();
    nightly(&sandbox, "n", [0.08, 0.0], false);
    sandbox
        .run("report n")
        .exits(0)
        .prints("2026-03-02 to 2026-03-28")
        .prints("`spectax trend`");
    sandbox.write("one.jsonl", results(9, [1.0, 1.0], false));
    let ran = sandbox
        .run("report one.jsonl --title Nightly")
        .exits(0)
        .prints("2026-03-09");
    assert!(ran.stdout.starts_with("Nightly\n") && !ran.stdout.contains("trend"));
    let report = sandbox
        .run("report one.jsonl --title Nightly --format json")
        .fits("report");
    assert_eq!(
        [&report["title"], &report["date"]],
        ["Nightly", "2026-03-09"]
    );
}

#[test]
fn a_comparison_takes_a_limit_for_one_row() {
    let sandbox = Sandbox::new();
    let lines = (0..10).flat_map(|round| {
        [("off", 0.0), ("on", 0.2)].map(|(level, size)| {
            let (slower, same) = (value(14 + round, size), value(round, 0.0));
            format!("{level},{round},make,real,{slower},s\n{level},{round},make,user,{slower},s\n{level},{round},tar,real,{same},s\n")
        })
    });
    sandbox.write(
        "t.csv",
        format!(
            "pti,round,workload,metric,value,unit\n{}",
            String::from_iter(lines)
        ),
    );
    for (limits, code) in [
        ("5%", 1),
        ("5% --fail-above make=25%", 0),
        ("tar=5%", 0),
        ("25% --fail-above 'make user=5%'", 1),
        ("tra=5%", 2),
    ] {
        sandbox
            .run(&format!("report t.csv --fail-above {limits}"))
            .exits(code);
    }
    sandbox
        .run("run --vary placebo --fail-above tra=5% -- true")
        .exits(2)
        .says("tra");
}
