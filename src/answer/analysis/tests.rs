use super::fixture::*;
use super::*;
use crate::host::State;
use crate::record::{Code, Design, Levels, Origin, Row, Warning};

fn report(data: &Dataset) -> Report {
    analyse(data, 0, 0.02)
}

fn outcomes(report: &Report) -> Vec<(Verdict, Option<Reason>)> {
    let outcomes = report.comparisons.iter().map(|c| &c.outcome);
    outcomes
        .map(|outcome| (outcome.verdict, outcome.reason))
        .collect()
}

fn codes(report: &Report) -> Vec<Code> {
    report.warnings.iter().map(|warning| warning.code).collect()
}

fn unclear(reason: Reason) -> (Verdict, Option<Reason>) {
    (Verdict::Unclear, Some(reason))
}

#[track_caller]
fn assert_near(found: Option<f64>, expected: f64) {
    assert!(
        (found.unwrap() - expected).abs() < 0.01,
        "{found:?} is not {expected}"
    );
}

#[test]
fn each_verdict_in_each_direction() {
    let mut data = off_and_on();
    add(&mut data, timed("slower"), &[1.0, 1.5], 10, 0.01);
    add(&mut data, rate("fewer"), &[100.0, 80.0], 10, 0.01);
    add(&mut data, rate("more"), &[100.0, 120.0], 10, 0.01);
    add(
        &mut data,
        timed("tiny but certain"),
        &[1.0, 1.01],
        10,
        0.001,
    );
    add(&mut data, timed("noisy"), &[1.0, 1.0], 10, 0.1);
    add(
        &mut data,
        Row::new("noisy", "sys", "s"),
        &[0.0, 1.0],
        10,
        0.1,
    );
    let report = report(&data);
    let clear = [
        Verdict::Worse,
        Verdict::Worse,
        Verdict::Better,
        Verdict::Same,
    ]
    .map(|v| (v, None));
    let rest = [Reason::TooWide, Reason::Zero].map(unclear);
    assert_eq!(outcomes(&report), [&clear[..], &rest].concat());
    assert!(report.comparisons[4].outcome.rounds_needed.unwrap() > 50);
    assert_eq!(report.comparisons[5].outcome.change, None);
    assert_eq!(codes(&report), [Code::ImplausibleGain]);
    assert_eq!(report.comparisons[2].warnings, [Code::ImplausibleGain]);
    assert!(report.comparisons[1].warnings.is_empty());
}

#[test]
fn a_secondary_row_needs_stronger_evidence() {
    let mut data = off_and_on();
    for row in [timed("work"), Row::new("work", "user", "s")] {
        let row = data.row(row);
        // p = 0.02
        for (round, value) in [1.02, 1.06, 1.10, 1.14, 1.18].into_iter().enumerate() {
            data.samples.extend([
                sample(row, 0, round as u32, 1.0),
                sample(row, 1, round as u32, value),
            ]);
        }
    }
    let expected = [(Verdict::Worse, None), unclear(Reason::ManyComparisons)];
    assert_eq!(outcomes(&report(&data)), expected);
}

#[test]
fn a_cost_in_a_tenth_of_rounds_is_neither_same_nor_passed() {
    for rounds in [20, 50, 200] {
        let mut data = off_and_on();
        add(&mut data, timed("work"), &[1.0, 1.0], rounds, 0.002);
        data.samples
            .iter_mut()
            .skip(1)
            .step_by(20)
            .for_each(|s| s.value *= 1.5);
        let report = report(&data);
        assert_eq!(outcomes(&report), [unclear(Reason::Intermittent)]);
        assert_near(report.comparisons[0].outcome.mean_change, 0.041);
        // Two spikes may be luck, and five are not.
        match gate(&report, &[0.03.into()]) {
            Gate::Undecided(_) => assert_eq!(rounds, 20),
            found => assert!(matches!(found, Gate::Doubted(Code::RareCost, _))),
        }
    }
}

#[test]
fn failed_runs_are_not_averaged_in() {
    let mut data = off_and_on();
    add(&mut data, timed("work"), &[1.0, 1.2], 10, 0.01);
    data.samples[1].failed = 0.005;
    assert_eq!(outcomes(&report(&data)), [(Verdict::Worse, None)]);
    assert_eq!(report(&data).comparisons[0].warnings, [Code::Errors]);
    (data.samples[1].failed, data.samples[1].value) = (1.0, 1e-6);
    let report = report(&data);
    assert_eq!(outcomes(&report), [unclear(Reason::Errors)]);
    assert_eq!(
        (codes(&report), report.comparisons[0].other.n),
        (vec![Code::Errors], 9)
    );
    assert_near(report.comparisons[0].outcome.change, 0.2);
    assert!(matches!(gate(&report, &[0.5.into()]), Gate::Undecided(_)));
}

#[test]
fn equal_states_are_no_effect_and_need_no_more_rounds() {
    let mut data = off_and_on();
    add(&mut data, timed("work"), &[1.0, 1.2], 10, 0.05);
    protect(&mut data);
    assert_eq!(report(&data).groups[0].proof, Some(ProvenIn::Boots(20)));
    assert!(half_width(&data, "work").unwrap() > 0.01);
    data.variants[1].states = data.variants[0].states.clone();
    assert_eq!(outcomes(&report(&data)), [unclear(Reason::NoEffect)]);
    assert_eq!(report(&data).groups[0].proof, None);
    assert_eq!(half_width(&data, "work"), Some(0.0));
}

#[test]
fn a_coarse_clock_proves_nothing() {
    let mut data = off_and_on();
    add(&mut data, timed("a tick apart"), &[0.01, 0.02], 3, 0.0);
    add(&mut data, timed("many ticks"), &[1.0, 1.1], 3, 0.0);
    assert_eq!(
        outcomes(&report(&data)),
        [unclear(Reason::CoarseClock), (Verdict::Worse, None)]
    );
}

#[test]
fn a_stray_tick_does_not_make_a_coarse_clock_fine() {
    let mut data = off_and_on();
    add(&mut data, timed("short"), &[0.02, 0.02], 100, 0.0);
    data.samples.last_mut().unwrap().value = 0.03;
    add(&mut data, timed("two ticks"), &[0.10, 0.12], 3, 0.0);
    let report = report(&data);
    let expected = [unclear(Reason::CoarseClock), (Verdict::Worse, None)];
    assert_eq!(outcomes(&report), expected);
    let [low, high] = report.comparisons[1].outcome.interval.unwrap();
    assert!(low < 0.1 && high > 0.3, "{low} {high}");
}

#[test]
fn a_coarse_clock_does_not_rule_out_an_interaction() {
    let variants = ["a=0,b=0", "a=1,b=0", "a=0,b=1", "a=1,b=1"];
    let mut data = dataset(Design::Matrix, &variants);
    add(&mut data, timed("short"), &[0.02; 4], 6, 0.0);
    let reason = report(&data).interactions[0].outcome.reason;
    assert_eq!(reason, Some(Reason::CoarseClock));
}

#[test]
fn a_workload_that_never_ran_does_not_pass_the_gate() {
    let mut data = off_and_on();
    add(&mut data, timed("work"), &[1.0, 1.0], 10, 0.001);
    assert!(matches!(gate(&report(&data), &[0.05.into()]), Gate::Passed));
    let warning = crate::record::Warning::new(Code::NotMeasured, "no epoll here");
    data.warnings.push(warning.of_workload("epoll"));
    assert!(matches!(
        gate(&report(&data), &[0.05.into()]),
        Gate::NotMeasured("epoll")
    ));
}

#[test]
fn runs_on_different_kernels_count_boots_in_one_file_too() {
    let mut data = dataset(Design::Matrix, &["system=old", "system=new"]);
    add(&mut data, timed("work"), &[1.0, 1.3], 3, 0.01);
    data.samples
        .iter_mut()
        .for_each(|sample| (sample.round, sample.boot) = (None, None));
    data.variants[0].host = host("4.14.8", State::Vulnerable);
    data.variants[1].host = host("4.14.8", State::Mitigated);
    let report = report(&data);
    assert_eq!(outcomes(&report), [unclear(Reason::SingleBoot)]);
    assert!(codes(&report).contains(&Code::HostDiffers));
}

#[test]
fn drift_is_netted_out_unless_noise_or_the_factor_explains_it() {
    let drifting = |noise| {
        let mut data = off_and_on();
        add(&mut data, control(), &[1.0, 1.05], 10, noise);
        add(&mut data, rate("work"), &[105.0, 80.0], 10, 0.01);
        data
    };
    let mut data = drifting(0.005);
    assert_eq!(codes(&report(&data)), [Code::ControlDrift]);
    assert_near(report(&data).comparisons[1].net_change, -0.2);
    data.factors[0].moves_controls = true;
    assert_eq!(codes(&report(&data)), []);
    assert_eq!(report(&drifting(0.3)).groups[0].controls, Controls::Unclear);
}

#[test]
fn one_round_of_a_run_raises_no_alarm_and_one_published_figure_does() {
    let mut data = off_and_on();
    add(&mut data, control(), &[1.0, 1.05], 1, 0.0);
    add(&mut data, timed("work"), &[1.0, 0.5], 1, 0.0);
    protect(&mut data);
    assert_eq!(codes(&report(&data)), [Code::SingleRun]);
    data.variants.iter_mut().for_each(|it| it.states.clear());
    let raised = codes(&report(&data));
    assert!(raised.contains(&Code::ControlDrift) && raised.contains(&Code::ImplausibleGain));
}

#[test]
fn sides_on_different_kernels_count_boots() {
    let mut data = dataset(Design::Sides, &["side=old", "side=new"]);
    add(&mut data, timed("work"), &[1.0, 0.7], 30, 0.01);
    assert_eq!(codes(&report(&data)), [Code::Unpaired]);
    data.variants[0].host = host("4.14.8", State::Vulnerable);
    data.variants[1].host = host("4.14.11", State::Mitigated);
    data.samples
        .iter_mut()
        .for_each(|s| s.boot = Some(s.variant));
    let one = report(&data);
    assert_eq!(outcomes(&one), [unclear(Reason::SingleBoot)]);
    assert_eq!(
        codes(&one),
        [Code::SingleBoot, Code::HostDiffers, Code::ImplausibleGain]
    );
    assert!(one.warnings[1].message.contains("4.14.8 → 4.14.11"));
    assert!(
        one.comparisons[0].outcome.interval.is_none() && one.comparisons[0].within_boot.is_some()
    );
    data.samples
        .iter_mut()
        .for_each(|s| s.boot = s.round.map(|round| round % 3));
    let three = report(&data);
    assert_eq!(outcomes(&three), [(Verdict::Better, None)]);
    assert_eq!(
        (three.comparisons[0].other.n, three.summaries[0].n),
        (3, 30)
    );
}

#[test]
fn a_run_warns_only_of_host_differences_that_were_no_factor() {
    for (factor, expected) in [("pti", &[Code::HostDiffers][..]), ("kernel", &[])] {
        let mut data = dataset(
            Design::Matrix,
            &[&format!("{factor}=a"), &format!("{factor}=b")],
        );
        add(&mut data, timed("work"), &[1.0, 1.2], 5, 0.01);
        data.variants[0].host = host("6.1", State::Vulnerable);
        data.variants[1].host = host("6.8", State::Mitigated);
        assert_eq!(codes(&report(&data)), expected);
    }
}

#[test]
fn one_watched_host_a_side_gets_a_change_and_no_verdict() {
    let mut data = off_and_on();
    add(&mut data, timed("cpu"), &[1.0, 1.5], 60, 0.01);
    data.samples.iter_mut().for_each(|s| s.boot = None);
    data.warnings.push(Warning::new(Code::Observed, "watched"));
    let report = report(&data);
    assert_eq!(outcomes(&report), [unclear(Reason::Observed)]);
    assert_near(report.comparisons[0].outcome.change, 0.5);
}

#[test]
fn recorded_warnings_touch_only_their_own_rows() {
    let mut data = dataset(Design::Matrix, &["cost=0", "cost=1", "cost=2"]);
    add(&mut data, timed("a"), &[1.0; 3], 5, 0.01);
    add(&mut data, timed("b"), &[1.0; 3], 5, 0.01);
    let warning = Warning::new(Code::Noisy, "steal").of_workload("b");
    data.warnings
        .push(warning.of_levels(Levels::from_iter([("cost", "2")])));
    let report = report(&data);
    let touched = report.comparisons.iter().map(|c| c.warnings.len());
    assert_eq!(touched.collect::<Vec<_>>(), [0, 0, 0, 1]);
    assert_eq!(report.warnings[0].message, "b: steal");
}

#[test]
fn an_interaction_asks_what_the_protection_costs() {
    let variants = [
        "heap=glibc,pti=off",
        "heap=glibc,pti=on",
        "heap=je,pti=off",
        "heap=je,pti=on",
    ];
    let mut data = dataset(Design::Matrix, &variants);
    add(
        &mut data,
        rate("db"),
        &[100.0, 88.0, 120.0, 116.4],
        12,
        0.005,
    );
    let found = report(&data);
    let [interaction] = &found.interactions[..] else {
        panic!("{:?}", found.interactions)
    };
    assert_eq!(interaction.factors, ["pti", "heap"]);
    assert_near(interaction.effects[0].change, -0.12);
    assert_near(interaction.effects[1].change, -0.03);
    assert_near(interaction.outcome.change, 0.97 / 0.88 - 1.0);
    assert_eq!(interaction.outcome.verdict, Verdict::Better);
    // The gain with both changed is the allocator's.
    assert_eq!((found.comparisons.len(), codes(&found)), (3, vec![]));
}

#[test]
fn a_bill_adds_up_for_times_and_for_rates() {
    let report = report(&breakdown());
    assert_eq!(report.bills.len(), 2);
    for bill in &report.bills {
        assert_eq!(
            [&bill.items[0].factor, &bill.items[1].factor],
            ["pti", "mds"]
        );
        let shares = [bill.items[0].share, bill.items[1].share, bill.remainder].map(Option::unwrap);
        for (share, truth) in shares
            .iter()
            .zip([200.0 / 300.0, 60.0 / 300.0, 40.0 / 300.0])
        {
            assert!(
                share.interval[0] < truth && truth < share.interval[1],
                "{share:?}"
            );
        }
        assert!((shares.iter().map(|share| share.value).sum::<f64>() - 1.0).abs() < 1e-9);
    }
    let pti = &report.comparisons[report.bills[0].items[0].comparison];
    assert_eq!(pti.baseline.levels.get("pti"), Some("off"));
    assert_near(pti.outcome.change, 1.0);
}

#[test]
fn a_bill_gives_no_share_to_what_is_unclear() {
    let variants = [
        "pti=on,mds=on,mitigations=on",
        "pti=on,mds=off,mitigations=on",
        "pti=off,mds=on,mitigations=on",
        "pti=on,mds=on,mitigations=off",
    ];
    for (pti_off, noise, shared) in [(99.0, 0.15, false), (75.0, 0.03, true)] {
        let mut data = dataset(Design::Breakdown, &variants);
        add(
            &mut data,
            timed("work"),
            &[100.0, 100.0, pti_off, 70.0],
            6,
            noise,
        );
        let bill = report(&data).bills.remove(0);
        assert_eq!(bill.total.unwrap().outcome.verdict, Verdict::Worse);
        for item in &bill.items {
            assert_eq!(
                item.share.is_some(),
                shared && item.factor == "pti",
                "{item:?}"
            );
        }
        assert_eq!(bill.remainder.is_some(), shared);
    }
}

#[test]
fn a_recorded_doubt_takes_the_verdicts_that_it_touches_until_it_is_trusted() {
    for code in Code::DOUBTS {
        let mut data = dataset(
            Design::Matrix,
            &["a=0,b=0", "a=1,b=0", "a=0,b=1", "a=1,b=1"],
        );
        add(&mut data, timed("sound"), &[1.0; 4], 10, 0.001);
        add(&mut data, timed("hung"), &[1.0; 4], 10, 0.001);
        let levels = Levels::from_iter([("a", "1"), ("b", "0")]);
        data.warnings.push(
            Warning::new(code, "evidence")
                .of_workload("hung")
                .of_levels(levels),
        );
        let doubted = report(&data);
        let mut expected = [(Verdict::Same, None); 6];
        expected[1] = (Verdict::Unclear, Reason::of_doubt(code));
        assert_eq!(outcomes(&doubted), expected);
        let interactions = doubted.interactions.iter().map(|i| i.outcome.verdict);
        assert_eq!(
            Vec::from_iter(interactions),
            [Verdict::Same, Verdict::Unclear]
        );
        assert!(matches!(gate(&doubted, &[0.5.into()]), Gate::Doubted(found, _) if found == code));
        let waived = analyse(
            &data,
            0,
            Criteria {
                margin: 0.02,
                trusted: &Code::DOUBTS,
            },
        );
        assert!(matches!(gate(&waived, &[0.05.into()]), Gate::Passed));
        assert_eq!(waived.trusted, [code]);
        assert_eq!(
            waived.warnings[0].message,
            "Waived by `--trust`. hung: evidence"
        );
    }
}

#[test]
fn strays_keep_a_run_going_until_they_are_told_from_luck() {
    let with_spikes = |spikes: usize| {
        let mut data = off_and_on();
        add(&mut data, timed("work"), &[1.0, 1.0], 40, 0.002);
        let other = data.samples.iter_mut().skip(1).step_by(10);
        other.take(spikes).for_each(|s| s.value *= 1.5);
        (has_strays(&data, "work", 0.01), codes(&report(&data)))
    };
    assert_eq!(with_spikes(1), (false, vec![]));
    assert_eq!(with_spikes(3), (true, vec![]));
    assert_eq!(with_spikes(8), (false, vec![Code::RareCost]));
}

#[test]
fn one_invocation_a_side_shows_no_small_change_but_may_show_none() {
    let mut data = dataset(Design::Sides, &["side=old", "side=new"]);
    for (name, after) in [("none", 1.0), ("small", 1.06), ("large", 1.12)] {
        add(&mut data, timed(name), &[1.0, after], 30, 0.01);
    }
    for (name, sizes) in [("tiny", [3.0e6, 2.4e6]), ("grown", [3e7, 4e7])] {
        add(&mut data, Row::new(name, "max-rss", "B"), &sizes, 30, 0.001);
    }
    (data.samples.iter_mut()).for_each(|s| s.origin = Origin::Invocation(s.variant as u16));
    let (report, drift) = (report(&data), unclear(Reason::FewInvocations));
    let [same, worse] = [Verdict::Same, Verdict::Worse].map(|verdict| (verdict, None));
    assert_eq!(outcomes(&report), [same, drift, worse, drift, worse]);
    assert_eq!(report.comparisons[1].outcome.rounds_needed, None);
    assert!(matches!(gate(&report, &[0.15.into()]), Gate::Passed));
}

#[test]
fn a_baseline_may_hold_commas_and_leave_factors_out() {
    let mut data = dataset(
        Design::Matrix,
        &["a=0,b=x", "a=1,b=y", "a=1,b=x", "a=2,b=y"],
    );
    data.variants[3].levels.set("a", "1,c=2");
    for (wanted, index) in [
        ("a=1", 2),
        ("b=y, a=1", 1),
        ("a=1,c=2", 3),
        ("a=1,c=2,b=y", 3),
    ] {
        assert_eq!(find_baseline(&data, wanted).unwrap(), index, "{wanted}");
    }
    for wanted in ["", "a", "a=7", "z=1", "a=0,b=y"] {
        assert!(find_baseline(&data, wanted).is_err(), "{wanted}");
    }
}
