//! Tables as people write them.

use crate::import::{fixture, report};
use crate::paste::rows;
use crate::support::{Sandbox, warning};

#[test]
fn every_layout_of_one_comparison_reads_the_same() {
    for table in [
        "| Test | before | after | Change |\n|---|--:|--:|--:|\n| fork | 1.50 ms | **1.80 ms** | +20% |\n",
        "Seen on Monday.\n\nTest | after | before\n--|--\nfork (ms) | 1.8 | 1.5\n\nAny ideas?\n",
        "            before    after    x\nfork [µs]   1500,0    1800,0   1,20\n",
        "\tbefore (ms)\tafter (s)\nfork\t1.5\t0.0018\n",
        "benchmark;unit;before;after;notes\r\nfork;ms;1,5;1,8;noisy\r\n",
        "test,iterations,before,after\nfork (us),90,\"1,500.0\",\"1,800\"\n",
        "Times in ms\n\ntest before after\nfork 1.5 1.8\n",
        "> | | before | after |\n> | fork | 1.5 ± 0.1 ms | 1800 us (+20%) |\n",
        "┌──┐\n│ test │ before │ after │\n│ fork │ 1.5ms  │ 1.8ms │\n└──┘\n",
        "||Test||Before||After||\n|fork (ms)|1.5|1.8|\n",
        "ratio,after (ms),before (ms),name\n1.2,1.8,1.5,fork\n",
        "kernel,test,ms\nbefore,fork,1.5\nafter,FORK,1.8\n",
        "kernel   test   ms\nbefore   fork   1.5\nafter    fork   1.8\n",
        "Before:\n\ntest | ms\nfork | 1.5\n\nAfter:\n\ntest | ms\nfork | 1.8\n",
    ] {
        assert_eq!(
            rows(&report(table)),
            ["fork value: before 0.0015 ×1, after 0.0018 ×1"],
            "{table}"
        );
    }
}

#[test]
fn counted_columns_and_rows_are_repeats_and_their_average_is_none() {
    for table in [
        "| off run 1 | off run 2 | on run 1 | on run 2 | Δ |\n| 10 s | 11 s | 12 s | 13 s | 19% |\n",
        "run,off (s),on (s)\n1,10,12\n2,11,13\nmean,10.5,12.5\n",
        "pti | 1 | 2 | 3 | avg\noff (s) | 10 | 11 | - | 10.5\non (s) | 12 | 13 | n/a | 12.5\n",
        "Run | sec\nOff 1 | 10s\nOff 2 | 11s\nOn 1 | 12s\nOn 2 | 13s\n",
    ] {
        assert_eq!(
            rows(&report(table)),
            ["table value: off 10.5 ×2, on 12.5 ×2"],
            "{table}"
        );
    }
}

#[test]
fn rows_that_describe_the_columns_are_no_results() {
    let table = |threads| {
        format!(
            "| | before | after |\n| Kernel | 5.10 | 6.1 |\n| Threads | 4 | {threads} |\n| fork (ms) | 1.5 | 1.8 |\n"
        )
    };
    let same = report(table(4));
    assert_eq!(
        rows(&same),
        ["fork value: before 0.0015 ×1, after 0.0018 ×1"]
    );
    let differs = report(table(8));
    assert!(
        warning(&differs, "work-differs")
            .unwrap()
            .contains("threads")
    );
    let header = "command,mean,stddev,median,user,system,min,max";
    let total = report(format!(
        "{header}\na,1,0.1,1,1,0,1,1\nb,2,0.1,2,2,0,2,2\nTotal,3,0.2,3,3,0,3,3\n"
    ));
    assert!(!total.to_string().contains("Total"));
}

#[test]
fn metrics_are_not_taken_for_sides() {
    let crossed = "test;read old;read new;write old;write new\nssd (IOPS);10k;9k;800;700\n";
    assert_eq!(
        rows(&report(crossed)),
        [
            "ssd read: old 10000 ×1, new 9000 ×1",
            "ssd write: old 800 ×1, new 700 ×1"
        ]
    );
    let turned = "| Kernel | build (s) | link (Gbit/s) |\n| 5.10 | 1m40s | 8 |\n| 6.1 | 1:50 | 4 |\n| change | +10% | -50% |\n";
    assert_eq!(
        rows(&report(turned)),
        [
            "table build: 5.10 100 ×1, 6.1 110 ×1",
            "table link: 5.10 1000000000 ×1, 6.1 500000000 ×1"
        ]
    );
    let alone = report("Test | read (MB/s) | write (MB/s)\nssd | 500 | 400\n");
    assert_eq!(
        (
            rows(&alone).len(),
            alone["summaries"].as_array().unwrap().len()
        ),
        (0, 2)
    );
}

#[test]
fn two_times_in_a_line_are_not_added_up() {
    let table = "       old      new\nreal   1m2.5s   1m12s\nuser   0m40s    0m40s\nsys    0m20s    0m29.5s\n";
    assert_eq!(rows(&report(table)), ["time real: old 62.5 ×1, new 72 ×1"]);
}

#[test]
fn a_row_s_name_is_read_with_care() {
    let report = report(
        "test,old,new\nboot (s),1,3\nboot (s),2,4\nAverage,1.5,3.5\nerrors (1/s),1,5\nfirst byte,7,8\ntime for 100 ops,1,2\n",
    );
    assert_eq!(
        rows(&report),
        [
            "boot value: old 1.5 ×2, new 3.5 ×2",
            "errors value: old 1 ×1, new 5 ×1",
            "first byte value: old 7 ×1, new 8 ×1",
            "time for 100 ops value: old 1 ×1, new 2 ×1"
        ]
    );
    for row in report["comparisons"].as_array().unwrap() {
        assert_eq!(row["better"], "lower");
    }
}

#[test]
fn what_was_assumed_or_failed_is_said() {
    let report =
        report("Test | Alpha | Beta\nzip (s) | 5 | 6\nunzip (s) | 1 | timeout\nscore | 7 | 8\n");
    for (code, words) in [
        ("note", "taken for the sides"),
        ("errors", "`timeout` (line 3)"),
        ("guessed-direction", "Higher"),
    ] {
        assert!(
            warning(&report, code).unwrap().contains(words),
            "{report:#}"
        );
    }
}

#[test]
fn a_table_of_samples_may_have_its_units_in_the_cells() {
    let report = report("kernel,value\nold,950 ms\nnew,1.2 s\n");
    assert_eq!(rows(&report), ["table value: old 0.95 ×1, new 1.2 ×1"]);
}

#[test]
fn a_table_that_needs_a_guess_is_refused() {
    for (table, cause) in [
        (
            "test | old | new\na (req/s) | 31,250 | 26,500\n",
            "line 2: the value `31,250` could be read two ways",
        ),
        (
            "test   old   new\na (s)   1.5   1.7\nb (s)   2.5\n",
            "line 3: the table's header has 3 cells",
        ),
        (
            "test | old | new\na (s) | 1.5, 1.6 | 1.7, 1.8\n",
            "line 2: the cell `1.5, 1.6` is not one number",
        ),
        (
            "test | old (ms) | new (ms)\na (req/s) | 1 | 2\n",
            "the row is in `req/s` and the column in `ms`",
        ),
        ("test | old | new\na | 950 MB/s | 1.2 GB/s\n", "mixed units"),
        (
            "test | avg | max | avg | max\na (ms) | 1 | 3 | 2 | 4\n",
            "have the same heading",
        ),
        (
            "test | off | on | off | on\na (s) | 1 | 2 | 5 | 6\n",
            "have the same heading",
        ),
        (
            "test | old | new\n- | mean | mean\na (s) | 1 | 2\n",
            "two lines of headings",
        ),
        (
            "test | old | new\na (s) | <1 | 2\n",
            "the cell `<1` is not one number",
        ),
        (
            "test | old | new\na (min) | 1 | 2\na (max) | 3 | 4\n",
            "`min` may be minutes",
        ),
        (
            "command,mean,stddev,median,user,system\na,1,0,1,0,0\nb,n/a,0,1,0,0\n",
            "line 3: expected a number",
        ),
        (
            "pet | legs | age\ncat | 4 | 9\n",
            "`legs` and `age` are sides, repeats or metrics",
        ),
        (
            "Filesystem  Size  Used Avail Use% Mounted on\n/dev/vda     50G   20G   30G  40% /\n",
            "unknown format",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("table", table);
        sandbox.run("report table").exits(2).says(cause);
    }
}

#[test]
fn a_table_reads_the_same_as_windows_and_spreadsheets_save_it() {
    for (file, first) in [
        (
            "table-sides.md",
            "Context switch value: pti=off 0.0000012 ×1, pti=on 0.0000015 ×1",
        ),
        (
            "table-repeats.csv",
            "fork value: 5.10.0 0.0106 ×2, 6.1.0 0.0126 ×2",
        ),
        (
            "table-aligned.txt",
            "open value: old 0.000000411 ×1, new 0.000000621 ×1",
        ),
    ] {
        let table = fixture(&format!("typed/{file}"));
        let clean = rows(&report(&table));
        assert_eq!(clean[0], first);
        let spaced = format!(
            "\u{feff}My results\r\n\r\n{}",
            table.replace('\n', "\r\n\r\n")
        );
        for copy in [
            spaced,
            table.replace(' ', "\u{a0}"),
            table.replace('\n', "\r"),
        ] {
            assert_eq!(rows(&report(&copy)), clean, "{copy}");
        }
    }
}
