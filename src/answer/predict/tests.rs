use super::*;
use crate::agent::counters::{Counts, Usage};
use crate::answer::analysis::fixture::{add, dataset, host, off_and_on, rate, timed};
use crate::host::State;
use crate::record::{Dataset, Design, Row, Warning};

/// PTI adds 200 ns to a call, 100 ns to a switch and 300 ns to a fault.
fn quick() -> Dataset {
    let mut data = off_and_on();
    add(&mut data, timed("syscall"), &[100e-9, 300e-9], 12, 0.001);
    add(&mut data, timed("pipe"), &[4000e-9, 5000e-9], 12, 0.001);
    add(
        &mut data,
        timed("page-fault"),
        &[700e-9, 1000e-9],
        12,
        0.001,
    );
    data.variants[0].host = host("6.1", State::Vulnerable);
    data.variants[1].host = host("6.1", State::Mitigated);
    data
}

/// With a working set of 1 MiB a call costs 100 ns more, and with 16 MiB 1,000 ns more.
fn micro() -> Dataset {
    let mut data = quick();
    for (metric, after) in [("1M/64", 1300e-9), ("16M/64", 2200e-9)] {
        add(
            &mut data,
            Row::new("working-set", metric, "s"),
            &[1000e-9, after],
            12,
            0.001,
        );
    }
    data
}

/// Pays 20 + 1 + 3 ms a second on half a CPU.
fn server() -> Usage {
    Usage {
        program: Some("redis-server".to_owned()),
        seconds: 5.0,
        cpus: 4,
        per_second: Counts {
            cpu: 0.5,
            switches: 10_000.0,
            faults: 10_000.0,
            ..Counts::default()
        },
        syscalls: 100_000.0,
        resident: 1e9,
        ..Usage::default()
    }
}

fn first(data: &Dataset, usage: &Usage, meltdown: State, limit: f64) -> Prediction {
    let situation = Situation {
        usage,
        host: &host("6.1", meltdown).unwrap(),
        command: &[],
        limit: Some(limit),
    };
    predict(&Prices::of(data, 0, &[]).unwrap(), &situation)
        .unwrap()
        .predictions
        .remove(0)
}

#[track_caller]
fn near(found: f64, expected: f64) {
    assert!(
        (found / expected - 1.0).abs() < 0.02,
        "{found} is not {expected}"
    );
}

#[test]
fn rates_times_costs_give_a_lower_bound() {
    let found = first(&quick(), &server(), State::Vulnerable, 0.8);
    near(found.change.unwrap(), 0.048);
    near(found.cpu.after.unwrap(), 0.524);
    assert_eq!((found.lower_bound, found.over_limit), (true, None));
    assert_eq!(
        found.check.unwrap(),
        "spectax run --vary pti=off,on --allow-reboot -w redis"
    );
    assert_eq!(
        first(&quick(), &server(), State::Vulnerable, 0.51).over_limit,
        Some(true)
    );
}

#[test]
fn the_sweep_gives_the_upper_end_for_the_resident_size() {
    let large = first(&micro(), &server(), State::Vulnerable, 0.8);
    near(large.interval.unwrap()[1], 2.0 * 0.048 + 0.22);
    assert_eq!((large.lower_bound, large.over_limit), (false, Some(false)));
    let small = Usage {
        resident: 500e3,
        ..server()
    };
    near(
        first(&micro(), &small, State::Vulnerable, 0.8)
            .interval
            .unwrap()[1],
        2.0 * 0.048 + 0.022,
    );
}

#[test]
fn cold_caches_allow_as_much_again_but_no_more_than_the_work_between_entries() {
    let upper_end = |syscalls| {
        let usage = Usage {
            syscalls,
            ..server()
        };
        let found = first(&quick(), &usage, State::Vulnerable, 0.8);
        found.interval.unwrap()[1]
    };
    near(upper_end(100e3), 2.0 * 0.048);
    near(upper_end(10e6), 4.008 + 1.0);
}

#[test]
fn an_event_loop_with_idle_time_reaches_lower_and_gets_no_figure() {
    let mut waiting = server();
    waiting.per_second.waits = 10_000.0;
    let [busy, waiting] =
        [server(), waiting].map(|usage| first(&quick(), &usage, State::Vulnerable, 0.8));
    near(busy.interval.unwrap()[0], 0.048);
    assert!(waiting.interval.unwrap()[0] < 0.024 && waiting.change.is_none());
    assert!(busy.change.is_some() && waiting.warnings.contains(&Code::Estimated));
}

#[test]
fn emulated_costs_give_a_range_and_no_figure() {
    let mut data = micro();
    data.warnings.push(Warning::new(Code::Emulated, "as asked"));
    let found = first(&data, &server(), State::Vulnerable, 0.8);
    assert_eq!((found.change, found.cpu.after), (None, None));
    assert!(found.interval.is_some() && found.lower_bound);
}

#[test]
fn a_cost_that_is_paid_already_is_not_added_again() {
    let found = first(&quick(), &server(), State::Mitigated, 0.51);
    near(found.change.unwrap(), 0.024 / 0.476);
    near(found.cpu.before, 0.476);
    assert_eq!((found.already_paid, found.over_limit), (true, Some(false)));
}

#[test]
fn the_system_is_measured_against_all_its_cpus() {
    let system = Usage {
        program: None,
        ..server()
    };
    let found = first(&quick(), &system, State::Vulnerable, 0.8);
    near(found.cpu.interval.unwrap()[1], 0.137);
}

#[test]
fn costs_from_another_cpu_are_warned_of() {
    let mut data = quick();
    for host in data
        .variants
        .iter_mut()
        .flat_map(|variant| &mut variant.host)
    {
        host.cpu.model = Some("Haswell".to_owned());
    }
    let mut here = host("6.1", State::Mitigated).unwrap();
    here.cpu.model = Some("Zen 2".to_owned());
    let warning = caveats::other_machine(&Prices::of(&data, 0, &[]).unwrap(), &here).unwrap();
    assert!(
        warning.message.contains("CPU (Haswell there, Zen 2 here)"),
        "{warning:?}"
    );
}

#[test]
fn costs_from_one_run_give_no_range_and_no_answer_on_the_limit() {
    let mut data = micro();
    data.samples.retain(|sample| sample.round == Some(0));
    let found = first(&data, &server(), State::Vulnerable, 0.8);
    near(found.change.unwrap(), 0.048);
    assert_eq!((found.interval, found.over_limit), (None, None));
}

#[test]
fn calls_that_do_work_raise_the_cost_above_a_null_calls() {
    let mut data = quick();
    add(&mut data, timed("file-read"), &[500e-9, 900e-9], 12, 0.001);
    add(
        &mut data,
        rate("udp"),
        &[1.0 / 4000e-9, 1.0 / 5200e-9],
        12,
        0.001,
    );
    let calls = first(&data, &server(), State::Vulnerable, 0.8)
        .parts
        .remove(0);
    let [low, high] = calls.interval.unwrap();
    near(calls.change.unwrap(), 0.08);
    near(low, 0.04);
    near(high, 0.12);
}

#[test]
fn an_unclear_unit_cost_gives_no_figure() {
    let mut data = off_and_on();
    add(&mut data, timed("syscall"), &[400e-9, 340e-9], 4, 0.6);
    let found = first(&data, &server(), State::Vulnerable, 0.8);
    assert_eq!(
        (found.change, found.cpu.after, found.parts[0].cost),
        (None, None, None)
    );
    // Measured once a side, a small change is as likely noise.
    let mut data = off_and_on();
    add(&mut data, timed("syscall"), &[400e-9, 380e-9], 1, 0.0);
    assert_eq!(first(&data, &server(), State::Vulnerable, 0.8).change, None);
}

#[test]
fn an_unclear_cost_beside_a_clear_one_only_raises_the_upper_end() {
    let mut data = off_and_on();
    add(&mut data, timed("syscall"), &[100e-9, 300e-9], 4, 0.001);
    add(&mut data, timed("page-fault"), &[9e-6, 7e-6], 4, 0.6);
    let found = first(&data, &server(), State::Vulnerable, 0.8);
    near(found.change.unwrap(), 0.04);
    let [low, high] = found.interval.unwrap();
    assert!(low > 0.039 && high > 0.1, "{low} {high}");
}

#[test]
fn a_unit_cost_in_doubt_is_refused_unless_trusted() {
    let mut data = quick();
    data.warnings
        .push(Warning::new(Code::LostRounds, "hung").of_workload("syscall"));
    let refusal = Prices::of(&data, 0, &[]).err().unwrap();
    assert!(refusal.message.contains("lost-rounds"), "{refusal}");
    assert!(Prices::of(&data, 0, &[Code::LostRounds]).is_ok());
}

#[test]
fn the_check_asks_only_for_what_run_can_do() {
    for (variants, flags) in [
        (["governor=a", "governor=b"], "-o SIDE.jsonl"),
        (["pti=no idea", "pti=on"], "-o SIDE.jsonl"),
        (
            ["kernel=vmlinuz-6.1", "kernel=vmlinuz-6.8"],
            "-o SIDE.jsonl",
        ),
        (
            ["cpu=Haswell", "cpu=Westmere"],
            "--vary cpu=Haswell,Westmere --vm",
        ),
        (
            ["host.pti=off", "host.pti=on"],
            "--vary host.pti=off,on --vm --allow-reboot",
        ),
        (
            ["pti=off,smt=off", "pti=on,smt=on"],
            "--vary pti=off,on --vary smt=off,on --allow-reboot --allow-system-changes",
        ),
    ] {
        let mut data = dataset(Design::Matrix, &variants);
        add(&mut data, timed("syscall"), &[100e-9, 300e-9], 4, 0.001);
        let found = first(&data, &server(), State::Vulnerable, 0.8);
        assert_eq!(
            found.check.unwrap(),
            format!("spectax run {flags} -w redis")
        );
    }
}
