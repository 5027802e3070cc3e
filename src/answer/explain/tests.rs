use super::fixture::{App, explained};
use super::*;
use crate::host::config;
use crate::host::made_up::{skylake, with};
use crate::record::{Code, Warning};

const BUILDS: [&str; 2] = ["env.BUILD=old", "env.BUILD=new"];

fn names(found: &Explained, kind: CauseKind) -> Vec<&str> {
    let own = found.causes.iter().filter(|cause| cause.kind == kind);
    own.map(|cause| cause.name.as_str()).collect()
}

#[track_caller]
fn cause<'a>(found: &'a Explained, name: &str) -> &'a Cause {
    (found.causes.iter().find(|cause| cause.name == name)).unwrap()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, share: f64) {
    let off = (found / expected - 1.0).abs();
    assert!(off <= share, "{found} is not {expected}");
}

fn gaps(found: &Explained) -> String {
    let own = (found.report.warnings.iter()).filter(|own| own.code == Code::PartialProfile);
    crate::prose::join(own.map(|own| &own.message), "\n")
}

fn command(found: &Explained) -> &str {
    &found.next.as_ref().unwrap().command
}

fn grown() -> App {
    App::new(&BUILDS)
        .spends("main;large", &[70.0, 70.0])
        .spends("main;small", &[20.0, 35.0])
        .spends("main;read();k:vfs_read", &[10.0, 10.0])
}

#[test]
fn a_function_that_grows_is_named_first_and_its_interval_holds_the_truth() {
    let mut held = 0;
    for seed in 0..40 {
        let found = explained(&grown().data(seed));
        assert_eq!(names(&found, CauseKind::Function)[0], "small");
        let Added { added, interval } = cause(&found, "small").time;
        assert_near(added, 0.015, 0.25);
        held += u32::from((interval[0]..interval[1]).contains(&0.015));
    }
    assert!(held >= 35, "{held} of 40");
}

#[test]
fn a_placebo_among_sixty_functions_rarely_names_one() {
    let mut app = App::new(&["placebo=a", "placebo=b"]);
    for index in 1..=60 {
        let stack = match index % 3 {
            0 => format!("main;call{index}();k:kernel{index}"),
            _ => format!("main;user{index}"),
        };
        app = app.spends(&stack, &[50.0 / f64::from(index); 2]);
    }
    for (rounds, samples, tries) in [(3, 30, 200), (8, 100, 100), (25, 200, 40)] {
        (app.rounds, app.samples) = (rounds, samples);
        let alarms = (0..tries).filter(|seed| !explained(&app.data(*seed)).causes.is_empty());
        let alarms = alarms.count() as u64;
        assert!(20 * alarms <= tries, "{alarms} of {tries}, {rounds} rounds");
    }
}

#[test]
fn more_calls_are_told_from_dearer_calls() {
    let app = App::new(&BUILDS)
        .spends("main", &[40.0, 40.0])
        .spends("main;read();k:vfs_read", &[10.0, 30.0])
        .spends("main;write();k:vfs_write", &[20.0, 30.0])
        .calls("read", &[1e4, 3e4])
        .calls("write", &[1e4, 1e4])
        .calls("fsync", &[0.0, 2.0]);
    let found = explained(&app.data(1));
    assert_eq!(names(&found, CauseKind::Syscall), ["read", "write"]);
    let [read, write] = ["read", "write"].map(|name| cause(&found, name));
    assert_eq!(read.calls, Some([1e4, 3e4]));
    assert_eq!([read.calls_differ, read.each_differs], [true, false]);
    assert_eq!([write.calls_differ, write.each_differs], [false, true]);
    assert_near(write.each.unwrap()[1], 3e-6, 0.1);
    let counted = found.explanations[0].calls.iter();
    assert!(counted.map(|call| &call.name).eq(["read", "fsync"]));
}

#[test]
fn each_view_and_its_remainder_add_up_to_the_whole() {
    let mut app = grown();
    app.waiting[1] = 10.0;
    let found = explained(&app.data(2));
    let own = &found.explanations[0];
    assert_eq!(names(&found, CauseKind::Time), ["user", "waiting"]);
    assert_eq!(own.times.len(), 3);
    assert_near(cause(&found, "waiting").share.unwrap(), 0.4, 0.15);
    for left in &own.not_attributed {
        let causes = found.causes.iter().filter(|cause| cause.kind == left.kind);
        let named: f64 = causes.map(|cause| cause.time.added).sum();
        assert_near(named + left.time.added, own.whole.added, 1e-9);
    }
    assert_near(own.not_attributed[2].time.added, 0.01, 0.25);
}

#[test]
fn work_on_several_cpus_is_not_taken_for_less_waiting() {
    let mut app = grown();
    app.cpus = 4.0;
    let found = explained(&app.data(3));
    assert!(found.explanations[0].parallel);
    assert_eq!(names(&found, CauseKind::Time), ["user"]);
}

#[test]
fn on_a_busy_machine_only_waiting_beyond_the_queue_is_a_cause() {
    for (waiting, causes) in [(230.0, &["user"][..]), (400.0, &["waiting", "user"])] {
        let mut app = grown();
        app.waiting = vec![200.0, waiting];
        let mut data = app.data(3);
        data.warnings.push(Warning::new(Code::Noisy, "busy"));
        assert_eq!(names(&explained(&data), CauseKind::Time), causes);
    }
}

#[test]
fn a_gain_is_explained_by_what_shrank() {
    let app = App::new(&BUILDS)
        .spends("main;gone", &[40.0, 0.0])
        .spends("main;new", &[0.0, 10.0]);
    let found = explained(&app.data(4));
    assert_eq!(names(&found, CauseKind::Function), ["gone", "new"]);
    assert!(cause(&found, "gone").one_sided);
}

#[test]
fn two_builds_without_symbols_are_one_piece_of_code() {
    let app = App::new(&BUILDS)
        .spends("[app-1]", &[40.0, 0.0])
        .spends("[app-2]", &[0.0, 60.0]);
    let found = explained(&app.data(5));
    assert_eq!(names(&found, CauseKind::Function), ["[no symbols]"]);
    assert_near(cause(&found, "[no symbols]").time.added, 0.02, 0.1);
    assert!(gaps(&found).contains("without symbols"));
}

#[test]
fn what_is_missing_is_said() {
    assert_eq!(gaps(&explained(&grown().data(6))), "");
    let flat = App::new(&BUILDS).spends("work", &[40.0, 50.0]);
    assert!(gaps(&explained(&flat.data(6))).contains("frame pointers"));
    let mut brief = grown();
    brief.samples = 2;
    assert!(gaps(&explained(&brief.data(6))).contains("too little CPU time"));

    let mut data = grown().data(6);
    (data.profiles.iter_mut()).for_each(|own| own.profile.cpu /= 10.0);
    assert!(gaps(&explained(&data)).contains("set-uid"));
    data.profiles.clear();
    let found = explained(&data);
    assert!(gaps(&found).contains("no profile"));
    assert_eq!(names(&found, CauseKind::Time), ["user"]);
    assert!(command(&found).starts_with("spectax explain --vary env.BUILD=old,new"));
}

#[test]
fn one_round_has_no_causes() {
    let mut app = grown();
    app.rounds = 1;
    let found = explained(&app.data(7));
    assert!(found.causes.is_empty() && found.next.is_none());
}

fn two_kernels(function: &str, old: &[(&str, &str)], configs: [&str; 2]) -> Explained {
    let app = App::new(&["kernel=old", "kernel=new"])
        .spends("main;work", &[40.0, 40.0])
        .spends(&format!("main;read();k:{function}"), &[1.0, 20.0]);
    let mut data = app.data(8);
    let hosts = [with(skylake(), old), skylake()];
    for ((variant, mut host), text) in data.variants.iter_mut().zip(hosts).zip(configs) {
        host.settings.config = config::parse(text);
        variant.host = Some(host);
    }
    explained(&data)
}

#[test]
fn the_lead_is_the_switch_that_owns_the_code() {
    let found = two_kernels("clear_bhb_loop", &[], ["", ""]);
    assert_eq!(cause(&found, "clear_bhb_loop").mitigation, Some("bhi"));
    assert!(command(&found).starts_with("spectax run --vary bhi "));

    let found = two_kernels("[kernel exit]", &[("meltdown", "Vulnerable")], ["", ""]);
    assert_eq!(cause(&found, "[kernel exit]").mitigation, Some("pti"));
    assert!(command(&found).starts_with("spectax run --vary pti "));

    let configs = ["CONFIG_HZ=250", "CONFIG_HZ=250\nCONFIG_HARDENED_USERCOPY=y"];
    let found = two_kernels("__check_object_size", &[], configs);
    assert!(command(&found).contains("--vary cmdline=hardened_usercopy=off, "));
    let differences = found.explanations[0].differences.iter();
    assert!((differences.map(|own| &own.what)).eq(["CONFIG_HARDENED_USERCOPY"]));

    let found = two_kernels("vfs_read", &[], configs);
    assert!(command(&found).contains("--vary kernel=old,new --vary mitigations"));
}

#[test]
fn crossed_kernels_split_into_mitigations_and_the_rest() {
    let app = App::crossed_kernels();
    let found = explained(&app.data(9));
    let crossing = &found.crossings[0];
    assert_near(crossing.whole.added, 0.04, 0.1);
    assert_near(crossing.mitigations.added, 0.03, 0.1);
    assert_near(crossing.rest.added, 0.01, 0.15);
    assert!(command(&found).contains("--breakdown"));
}

#[test]
fn a_results_file_gives_a_command_of_the_same_form() {
    let mut app = grown();
    app.variants = vec!["command=old/app -v", "command=new/app -v"];
    let found = explained(&app.data(10));
    assert_eq!(
        command(&found),
        "spectax run -c 'old/app -v' -c 'new/app -v'"
    );
}
