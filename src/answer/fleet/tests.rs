use super::*;
use crate::answer::analysis::fixture::{add, breakdown, host, off_and_on, timed};
use crate::host::{State, made_up};

fn costing(ratio: f64, rounds: u32) -> Result<HostFile> {
    let mut data = off_and_on();
    let times = [1e-7, ratio * 1e-7];
    add(&mut data, timed("syscall"), &times, rounds, 0.001);
    data.variants[0].host = host("6.1", State::Vulnerable);
    data.variants[1].host = host("6.1", State::Mitigated);
    HostFile::of(data, None, 0.02.into())
}

fn fleet(files: impl IntoIterator<Item = Result<HostFile>>) -> Fleet {
    let mut hosts = Hosts::default();
    for (index, file) in files.into_iter().enumerate() {
        hosts.add(&format!("h{index}"), "a file", file);
    }
    hosts.report(0.02.into()).unwrap()
}

#[test]
fn a_host_counts_once_however_many_rounds_it_ran() {
    let fleet = fleet([costing(1.0, 1000), costing(4.0, 10)]);
    let found = &fleet.groups[0].reports[0].comparisons[0];
    assert_eq!(found.other.n, 2);
    assert!(
        (found.outcome.change.unwrap() - 1.0).abs() < 0.01,
        "{found:?}"
    );
    assert!(found.outcome.interval.unwrap()[0] < 0.0);
    let mut files = fleet.groups[0].key.vulnerabilities.values();
    assert!(files.all(|file| file.state != State::Vulnerable));
}

#[test]
fn a_breakdown_keeps_its_direction() {
    let fleet = fleet([(); 2].map(|()| HostFile::of(breakdown(), None, 0.02.into())));
    let rows = fleet.groups[0].reports[0].comparisons.iter();
    let calls = rows.filter(|c| c.row.workload == "syscall");
    let changes: Vec<f64> = calls
        .map(|c| (c.outcome.change.unwrap() * 10.0).round())
        .collect();
    assert_eq!(changes, [2.0, 10.0, 30.0]);
}

#[test]
fn only_a_host_far_from_the_others_spread_is_an_outlier() {
    let named = |ratios: &[f64]| -> Vec<String> {
        let fleet = fleet(ratios.iter().map(|ratio| costing(*ratio, 10)));
        fleet
            .outliers
            .into_iter()
            .map(|outlier| outlier.host)
            .collect()
    };
    assert_eq!(named(&[2.0, 2.02, 3.0, 1.97, 2.01]), ["h2"]);
    assert!(named(&[2.0, 2.4, 3.0, 1.6, 2.7]).is_empty());
    assert!(named(&[2.0, 2.0, 2.0, 2.0, 2.02]).is_empty());
}

#[test]
fn protection_is_judged_against_hosts_with_the_same_cpu() {
    let changed = |file, text| made_up::with(made_up::skylake(), &[(file, text)]);
    let mut old = made_up::skylake();
    old.kernel.release = Some("4.19".to_owned());
    old.vulnerabilities.remove("retbleed");
    let states = [
        made_up::skylake(),
        changed("meltdown", "Vulnerable"),
        changed(
            "spectre_v2",
            "Mitigation: IBRS; IBPB: disabled; BHI: Not affected",
        ),
        old,
        made_up::zen2(),
    ];
    let fleet = fleet(states.map(|state| Ok(HostFile::Inspection(Box::new(state)))));
    let found = fleet
        .less_protected
        .iter()
        .map(|e| format!("{} {}", e.host, e.vulnerability));
    assert_eq!(
        Vec::from_iter(found),
        ["h1 meltdown", "h2 spectre_v2", "h3 retbleed"]
    );
}

#[test]
fn a_hosts_name_keeps_its_dots() {
    for file in [
        "db.example.com",
        "db.example.com.JSONL",
        "db.example.com.inspect.json",
    ] {
        assert_eq!(host_name(file), "db.example.com");
    }
}

#[test]
fn a_doubt_is_the_groups_only_where_it_is_common() {
    let lossy = || {
        let mut data = off_and_on();
        add(&mut data, timed("syscall"), &[1e-7, 2e-7], 10, 0.001);
        data.variants[0].host = host("6.1", State::Vulnerable);
        data.variants[1].host = host("6.1", State::Mitigated);
        data.samples.remove(5);
        HostFile::of(data, None, 0.02.into())
    };
    for (sound, doubt) in [(3, Some(Code::LostRounds)), (30, None)] {
        let fleet = fleet((0..sound).map(|_| costing(2.0, 10)).chain([lossy()]));
        assert_eq!(fleet.groups[0].reports[0].comparisons[0].doubt, doubt);
        assert_eq!(fleet.doubtful, [format!("h{sound}")]);
        assert_eq!(
            Vec::from_iter(fleet.warnings.iter().map(|w| w.code)),
            [Code::LostRounds]
        );
    }
}
