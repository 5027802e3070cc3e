//! Every machine here is made up: only the kernel's wording is real.

use super::*;
use crate::answer::analysis::fixture::{add, dataset, rate, timed};
use crate::answer::analysis::{Verdict, analyse};
use crate::host::made_up::{booted, neoverse, released, skylake, with, x86, zen2};
use crate::host::mitigation::{self, Parameter, parameters};
use crate::host::{Arch, HostState, cmdline};
use crate::record::{Code, Design};

const SRSO: &str = "spec_rstack_overflow";

fn server(release: &str) -> HostState {
    let mut host = released(skylake(), release);
    host.cpu.flags = ["ibpb", "ibrs", "pcid", "pti", "rtm", "ssbd"]
        .map(String::from)
        .into();
    let taa = "Mitigation: Clear CPU buffers; SMT vulnerable";
    with(host, &[("tsx_async_abort", taa)])
}

#[rustfmt::skip]
fn cascade_lake(release: &str) -> HostState {
    let mut host = x86("Intel(R) Xeon(R) Gold 6248", "pcid vmx rtm ssbd ibrs ibpb ibrs_enhanced", &[
        ("meltdown", "Not affected"),
        ("mds", "Not affected"),
        ("spectre_v2", "Mitigation: Enhanced / Automatic IBRS; IBPB: conditional; BHI: SW loop, KVM: SW loop"),
        ("retbleed", "Mitigation: Enhanced IBRS"),
        ("tsx_async_abort", "Mitigation: Clear CPU buffers; SMT disabled"),
        ("indirect_target_selection", "Mitigation: Aligned branch/return thunks"),
        ("vmscape", "Mitigation: IBPB before exit to userspace"),
    ]);
    host.cpu.bugs = ["bhi", "its"].map(String::from).into();
    released(host, release)
}

#[rustfmt::skip]
fn zen3(release: &str) -> HostState {
    released(x86("AMD EPYC 7443", "svm ssbd ibpb stibp", &[
        ("mds", "Not affected"),
        ("spectre_v1", "Mitigation: usercopy/swapgs barriers and __user pointer sanitization"),
        ("spectre_v2", "Mitigation: Retpolines; IBPB: conditional; STIBP: always-on; BHI: Not affected"),
        (SRSO, "Mitigation: Safe RET"),
        ("tsa", "Mitigation: Clear CPU buffers"),
    ]), release)
}

fn given(host: &HostState, untrusted: &str) -> Advisory {
    advise(host, Untrusted::parse(untrusted).unwrap())
}

fn line(host: &HostState, untrusted: &str) -> String {
    given(host, untrusted).cmdline.to_string()
}

fn of_kind(host: &HostState, kind: Kind) -> Vec<Advice> {
    let all = given(host, "both").advice.into_iter();
    all.filter(|advice| advice.kind == kind).collect()
}

fn trades(host: &HostState) -> Vec<String> {
    let own = of_kind(host, Kind::Trade).into_iter();
    own.map(|advice| advice.change.to_string()).collect()
}

fn flagged(host: &HostState, words: &str) -> String {
    let found = of_kind(&booted(host.clone(), words), Kind::Lint).into_iter();
    Vec::from_iter(found.map(|advice| advice.about)).join(" ")
}

fn ruled_out(host: &HostState) -> Vec<&'static str> {
    Vec::from_iter(given(host, "both").ruled_out.iter().map(|it| it.word))
}

#[test]
fn words_that_fail_are_flagged_and_their_neighbours_are_not() {
    let off = [
        ("meltdown", "Vulnerable"),
        ("mds", "Vulnerable; SMT vulnerable"),
        ("spectre_v2", "Vulnerable; IBPB: disabled"),
        ("retbleed", "Vulnerable"),
    ];
    let (on, new) = (server("6.8.4"), server("6.18.2"));
    let (off, new_off) = (with(on.clone(), &off), with(new.clone(), &off));
    let (arm, old) = (released(neoverse(), "5.10.200"), server("6.1.90"));
    #[rustfmt::skip]
    let cases = [
        (&on, "noibrs quiet no_rfi_flush ssbd=force-off nobp=0 nosmt", "noibrs no_rfi_flush ssbd=force-off nobp=0"),
        (&on, "mds=on l1tf=on retbleed=on mitigations=on pti mds=full", "mds=on l1tf=on retbleed=on mitigations=on pti"),
        (&on, "mitigation=off PTI=off nospectrev2 nopat nosmap", "mitigation=off PTI=off nospectrev2"),
        (&on, "tsx=off mds=off tsa=off", "tsx=off mds=off tsa=off"),
        (&on, "mitigations=auto,nosmt l1tf=full", "l1tf=full"),
        (&on, "mitigations=auto,no_user_user", "mitigations=auto,no_user_user"),
        (&on, "mitigations=off mitigations=auto", "mitigations=off"),
        (&on, "l1tf=off l1tf=flush nosmt nosmt -- nopti single", "l1tf=off nopti"),
        (&on, "nopcid dis_ucode_ldr", "nopcid dis_ucode_ldr"),
        (&old, "retbleed=stuff spectre_bhi=vmexit", "retbleed=stuff spectre_bhi=vmexit"),
        (&new, "mitigations=auto,no_guest_guest l1tf=full", ""),
        (&new, "mitigations=nosmt", "mitigations=nosmt"),
        (&off, "mitigations=off nopti mds=full tsx=on nosmt nopcid kvm.nx_huge_pages=force", "nopti mds=full"),
        (&off, "spectre_v2=off spectre_v2_user=on retbleed=stuff nopti", "spectre_v2_user=on retbleed=stuff"),
        (&off, "nospectre_v2 spectre_v2=ibrs", "spectre_v2=ibrs"),
        (&new_off, "mitigations=off mitigations=auto", "mitigations=auto"),
        (&new_off, "mitigations=off tsx_async_abort=full", ""),
        (&arm, "nopti nospectre_bhb mds=off kpti=0 ssbd=force-on", "nopti nospectre_bhb mds=off"),
        (&arm, "nospectre_v2 kpti=maybe", "nospectre_v2 kpti=maybe"),
        (&released(on.clone(), "3.10.0-1160.el7.x86_64"), "noibrs noibpb", ""),
        (&released(on.clone(), "5.14.0-570.el9.x86_64"), "mitigations=auto,no_user_user tsa=off", ""),
    ];
    for (host, words, expected) in cases {
        assert_eq!(flagged(host, words), expected, "{words}");
    }
}

#[test]
fn no_word_for_a_flaw_that_the_cpu_lacks_is_flagged() {
    let files = mitigation::all().iter().flat_map(|factor| factor.signs);
    let files = Vec::from_iter(files.map(|sign| (sign.file, "Not affected")));
    let host = released(x86("Intel(R) made up", "", &files), "7.0.1");
    let of_x86 = |it: &&Parameter| it.archs.contains(&Arch::X86);
    for parameter in parameters().iter().filter(of_x86) {
        for value in parameter.values() {
            assert_eq!(flagged(&host, &format!("{}={value}", parameter.key)), "");
        }
    }
}

#[test]
fn the_linter_names_what_was_meant_and_keeps_what_counted() {
    let text = |host, words| of_kind(&booted(host, words), Kind::Lint).remove(0).text;
    assert!(text(server("6.8.4"), "spectre_v2=retpolin").contains("would open Retbleed"));
    assert!(text(neoverse(), "nopti").contains("`kpti=0`"));
    let half = booted(zen3("7.0.1"), "mitigations=auto,no_guest_guest,nosmt");
    let kept = "mitigations=auto,no_guest_guest in place of mitigations=auto,no_guest_guest,nosmt";
    assert_eq!(line(&half, "both"), kept);
    // Removing this one would open Downfall, so it is left to the user.
    let avx = (
        "gather_data_sampling",
        "Mitigation: AVX disabled, no microcode",
    );
    let forced = booted(with(server("6.8.4"), &[avx]), "gather_data_sampling=force");
    assert_eq!(of_kind(&forced, Kind::Lint).len(), 1);
    assert_eq!(line(&forced, "both"), "");
}

#[test]
fn each_trade_is_offered_only_where_it_helps() {
    assert_eq!(trades(&server("6.8.4")), ["retbleed=stuff"]);
    assert_eq!(ruled_out(&server("6.8.4")), ["tsx=off"]);
    assert_eq!(ruled_out(&server("6.1.90")), ["retbleed=stuff", "tsx=off"]);
    let mut unbuilt = server("6.8.4");
    unbuilt.settings.built_with = [("CALL_DEPTH_TRACKING".to_owned(), false)].into();
    assert!(trades(&unbuilt).is_empty());

    let mut host = booted(cascade_lake("6.12.9"), "tsx=on");
    assert_eq!(
        trades(&host),
        ["tsx=off in place of tsx=on", "spectre_bhi=vmexit"]
    );
    assert_eq!(
        ruled_out(&host),
        ["retbleed=stuff", "indirect_target_selection=vmexit"]
    );
    host.cpu.bugs.push("its_native_only".to_owned());
    assert!(trades(&host).contains(&"indirect_target_selection=vmexit".to_owned()));
    assert_eq!(trades(&cascade_lake("6.1.150")), ["tsx=off"]);

    let srso = "spec_rstack_overflow=ibpb-vmexit";
    assert_eq!(trades(&zen3("6.12.9")), ["tsa=vm", srso]);
    let tsa = (
        "tsa",
        "Vulnerable: Clear CPU buffers attempted, no microcode",
    );
    let old = with(
        zen3("6.12.9"),
        &[(SRSO, "Vulnerable: Safe RET, no microcode"), tsa],
    );
    assert!(trades(&old).is_empty() && ruled_out(&old) == [srso]);
    assert!(
        of_kind(&old, Kind::Exposed)
            .iter()
            .all(|it| it.text.contains("microcode"))
    );

    let arm = booted(neoverse(), "ssbd=force-on");
    assert_eq!(trades(&arm), ["without ssbd=force-on", "kpti=0"]);
}

#[test]
fn what_is_trusted_is_dropped_in_each_kernels_own_words() {
    let vectors = "mitigations=auto,no_guest_host,no_guest_guest spectre_bhi=on";
    #[rustfmt::skip]
    let cases = [
        (server("6.1.90"), "guests", "pti=off nospectre_v1 spec_store_bypass_disable=off"),
        (server("6.1.90"), "programs", ""),
        (server("6.18.2"), "guests", "mitigations=auto,no_user_kernel,no_user_user"),
        (booted(server("7.0.1"), "mitigations=auto,nosmt pti=on"), "guests",
         "mitigations=auto,nosmt,no_user_kernel,no_user_user in place of pti=on mitigations=auto,nosmt"),
        (cascade_lake("6.12.9"), "guests", "spectre_bhi=vmexit"),
        (cascade_lake("6.12.9"), "programs", "vmscape=off"),
        (cascade_lake("6.18.2"), "programs", vectors),
        (zen3("6.12.9"), "guests", "nospectre_v1 tsa=vm"),
        (zen3("6.12.9"), "programs", "tsa=user"),
        (booted(server("7.0.1"), "mds=full"), "none", "mitigations=off in place of mds=full"),
        (released(neoverse(), "7.0.1"), "guests", "kpti=0"),
        (released(neoverse(), "7.0.1"), "none", "mitigations=off kpti=0"),
    ];
    for (host, untrusted, expected) in cases {
        assert_eq!(line(&host, untrusted), expected, "{untrusted}");
        let advisory = given(&host, untrusted);
        let weaker = advisory.advice.iter().filter(|it| it.kind > Kind::Free);
        assert!(weaker.clone().all(|advice| advice.gives_up.is_some()));
        assert_eq!(line(&host, "both"), "");
    }
    assert!(
        given(&zen2(), "none").warnings[0]
            .message
            .contains("browser")
    );
}

#[test]
fn a_gap_is_closed_only_against_what_is_untrusted() {
    let off = [
        ("meltdown", "Vulnerable"),
        ("mds", "Vulnerable; SMT vulnerable"),
    ];
    let old = booted(with(server("6.1.90"), &off), "mitigations=off nopti");
    assert_eq!(line(&old, "both"), "without nopti mitigations=off");
    assert!(line(&old, "guests").starts_with("pti=off "));
    assert!(
        given(&old, "none")
            .advice
            .iter()
            .all(|it| it.kind != Kind::Exposed)
    );
    let smt = of_kind(&old, Kind::Exposed)
        .into_iter()
        .find(|it| it.change.add == ["nosmt"]);
    assert!(smt.unwrap().gives_up.is_some());

    let bhi = (
        "spectre_v2",
        "Mitigation: Enhanced / Automatic IBRS; BHI: Vulnerable",
    );
    let no_guests = [bhi, ("vmscape", "Vulnerable")];
    let host = booted(
        with(cascade_lake("6.18.2"), &no_guests),
        "mitigations=auto,no_guest_host",
    );
    assert_eq!(line(&host, "programs"), "spectre_bhi=on");
    assert_eq!(
        line(&host, "both"),
        "without mitigations=auto,no_guest_host"
    );

    // What `on` forces besides must not go with it.
    let forced = [
        ("spectre_v2", "Mitigation: Retpolines"),
        ("retbleed", "Vulnerable"),
    ];
    let host = booted(with(server("7.0.1"), &forced), "spectre_v2=on");
    assert_eq!(
        line(&host, "both"),
        "spectre_v2_user=on in place of spectre_v2=on"
    );

    let misreported = with(server("6.17.2"), &[("spectre_v2", "Vulnerable")]);
    let host = booted(misreported, "spectre_v2=off");
    assert_eq!(line(&host, "both"), "without spectre_v2=off");
    assert_eq!(trades(&host), ["retbleed=stuff in place of spectre_v2=off"]);
}

#[test]
fn the_default_line_never_gains_a_word_that_turns_something_off() {
    let hosts = [
        server("5.10.9"),
        cascade_lake("6.12.9"),
        zen3("7.0.1"),
        neoverse(),
    ];
    let word = |it: &Parameter| {
        let valued = it
            .values()
            .into_iter()
            .map(|value| format!("{}={value}", it.key));
        Vec::from_iter(valued.chain([it.key.to_owned()]))
    };
    for (host, word) in (parameters().iter().flat_map(word))
        .flat_map(|word| hosts.iter().map(move |host| (host, word.clone())))
    {
        let advised = given(&booted(host.clone(), &word), "both").cmdline;
        assert_eq!(advised.add, [""; 0], "{word}");
        let turns_on = ["on", "full", "full,nosmt", "auto,nosmt", "force-on"];
        let works = Parameter::of_word(&word).is_some_and(|it| {
            it.archs.contains(&host.arch()) && it.needs(cmdline::value(&word), host).is_none()
        });
        let protects = works && turns_on.contains(&cmdline::value(&word));
        assert!(!protects || advised.remove.is_empty(), "{word}");
    }
}

#[test]
fn a_guest_is_told_which_flags_it_lacks() {
    let mds = "Vulnerable: Clear CPU buffers attempted, no microcode; SMT Host state unknown";
    let files = [
        ("meltdown", "Mitigation: PTI"),
        ("mds", mds),
        ("retbleed", "Vulnerable"),
    ];
    let mut guest = x86("Intel Core Processor (Skylake)", "pti hypervisor", &files);
    guest.hypervisor = Some(true);
    let texts =
        |host, kind| Vec::from_iter(of_kind(host, kind).into_iter().map(|it| it.text)).concat();
    assert!(texts(&guest, Kind::Exposed).contains("`md-clear`"));
    assert!(
        texts(&guest, Kind::Free).contains("`pcid`")
            && texts(&guest, Kind::Free).contains("`mds-no`")
    );
    assert_eq!(line(&guest, "both"), "");
    assert_eq!(
        line(&released(guest.clone(), "6.12.9"), "both"),
        "retbleed=stuff"
    );
    let mut pasted = with(HostState::default(), &files);
    pasted.cpu.arch = Some(Arch::X86);
    assert!(texts(&pasted, Kind::Exposed).contains("`md-clear`"));
    let hybrid = x86("13th Gen Intel(R) Core(TM)", "invpcid serialize", &[]);
    assert!(texts(&hybrid, Kind::Free).contains("PCID"));
}

#[test]
fn an_unknown_kernel_gets_no_advice() {
    let mut power = booted(server("6.8.4"), "noibrs");
    power.cpu.arch = Some(Arch::Ppc64);
    let ancient = released(x86("Intel(R) Xeon(R)", "", &[]), "3.2.0-4-amd64");
    for host in [server("9.1.0"), server("custom"), power, ancient] {
        let advisory = given(&host, "none");
        assert!(advisory.advice.is_empty() && advisory.cmdline.is_empty());
        assert_eq!(advisory.warnings[0].code, Code::NotKnown);
    }
}

#[test]
fn steps_are_the_distributions_own_and_keep_words_as_text() {
    let steps = |name: &str, release, words| {
        let mut host = booted(server(release), words);
        host.distribution = Some(name.to_owned()).filter(|name| !name.is_empty());
        let steps = given(&host, "both").steps.unwrap();
        [steps.apply, steps.undo]
    };
    let run = |command: &str| Step::Run(command.to_owned());
    let [apply, undo] = steps("", "5.14.0-570.el9.x86_64", "noibrs mds=$(id)");
    let grubby = "grubby --update-kernel=ALL";
    assert_eq!(
        apply[0],
        run(&format!("{grubby} --remove-args='noibrs mds=$(id)'"))
    );
    assert_eq!(undo[0], run(&format!("{grubby} --args='noibrs mds=$(id)'")));
    assert_eq!(
        steps("Ubuntu 24.04", "6.8.0-45-generic", "noibrs")[0][1],
        run("update-grub")
    );
    let wsl = steps("Ubuntu 24.04", "6.6.87.2-microsoft-standard-WSL2", "noibrs");
    assert_eq!(wsl[0][1], run("wsl.exe --shutdown"));
}

#[test]
fn settings_are_ranked_and_a_broken_promise_gets_no_saving() {
    let before = server("6.8.4");
    let advisory = given(&before, "guests");
    let names = Vec::from_iter(candidates(&advisory).into_iter().map(|it| it.name));
    let ssb = "spec_store_bypass_disable=off";
    let expected = [
        "the advised line",
        "pti=off",
        "nospectre_v1",
        ssb,
        "nosmt",
        "retbleed=stuff",
    ];
    assert_eq!(names, expected);

    let no_pti = booted(
        with(before.clone(), &[("meltdown", "Vulnerable")]),
        "pti=off",
    );
    let v1 = ("spectre_v1", "Vulnerable: no swapgs barriers");
    let stuffed = ("retbleed", "Mitigation: Stuffing");
    let boots = [
        (AS_IT_IS, before.clone()),
        ("nospectre_v1", with(before.clone(), &[v1])),
        ("pti=off", no_pti),
        (ssb, before.clone()),
        // It kept its word, and lost another protection.
        (
            "retbleed=stuff",
            with(before.clone(), &[stuffed, ("mds", "Vulnerable")]),
        ),
    ];
    let mut data = dataset(Design::Matrix, &["cmdline=a"; 5]);
    for (variant, (name, host)) in data.variants.iter_mut().zip(boots) {
        variant.levels.set(CMDLINE, name);
        variant.host = Some(host);
    }
    let times = [4.0, 4.0, 1.0, 0.5, 0.5];
    add(&mut data, timed("syscall"), &times, 12, 0.005);
    add(&mut data, rate("udp"), &times.map(f64::recip), 12, 0.005);
    let found = Measured::new(advisory, &data, analyse(&data, 0, 0.02));
    let settings = found.settings.unwrap();
    let ranked = Vec::from_iter(
        settings
            .iter()
            .map(|it| (it.name.as_str(), it.savings.len())),
    );
    assert_eq!(
        ranked,
        [
            ("pti=off", 2),
            ("nospectre_v1", 2),
            (ssb, 0),
            ("retbleed=stuff", 0)
        ]
    );
    for saving in &settings[0].savings {
        let [low, high] = saving.interval.unwrap();
        assert!(0.74 < low && low < high && high < 0.76, "{saving:?}");
        assert_eq!(saving.verdict, Verdict::Better);
    }
    assert_eq!(settings[3].broken, ["mds reads `Vulnerable`"]);
    assert_eq!(found.advisory.warnings[0].code, Code::NotAsPromised);
}
