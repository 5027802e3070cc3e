//! An inspection for people: in a terminal, or as Markdown.

use std::collections::BTreeMap;

use anstyle::Style;

use super::inspect::{Inspection, Mitigation, Switch, command};
use crate::agent::factor::Scope;
use crate::host::mitigation::{self, BootFactor};
use crate::host::{Activity, Fact, HostState, Seccomp, State, TaskState};
use crate::prose::{join, one_line};

const WIDTH: usize = 80;
pub(super) const BOLD: Style = Style::new().bold();
const NO_FILES: &str = "No vulnerability files were found, which does not mean that the CPU is not \
                        affected: kernels before 2018 have none.";
const VM_HINT: &str = "`--vm` in place of `--allow-reboot` boots a throw-away guest instead.";

const SCOPES: [(Scope, &str); 3] = [
    (Scope::Process, "for one process"),
    (Scope::System, "for the system"),
    (Scope::Boot, "at boot"),
];

pub fn table(inspection: &Inspection) -> String {
    let host = inspection.host;
    let mut out = entry("", 0, &host.headline()) + "\n";
    for (name, value) in facts(inspection) {
        out += &entry(name, 14, &value);
    }
    out += &format!("\n{BOLD}Mitigations{BOLD:#}\n");
    let (mut shown, harmless): (Vec<_>, Vec<_>) = (inspection.mitigations.iter())
        .partition(|m| !host.not_affected(m.name) || m.activity != Activity::Idle);
    shown.sort_by_key(|mitigation| mitigation.activity);
    for mitigation in shown {
        let (name, state) = (one_line(mitigation.name), state(host, mitigation));
        out += &entry(
            "",
            0,
            &format!("{name}: {state}; {}", activity(mitigation.activity)),
        );
        if let Some(text) = host.text(mitigation.name).filter(|text| !text.is_empty()) {
            out += &entry("    kernel", 14, text);
        }
        if let Some(why) = &mitigation.why {
            out += &entry("    why", 14, why);
        }
        if let Some(pays) = pays(mitigation) {
            out += &entry("    paid by", 14, pays);
        }
    }
    if !harmless.is_empty() {
        let names = Vec::from_iter(harmless.iter().map(|mitigation| mitigation.name));
        out += &entry("not affected:", 14, &names.join(", "));
    }
    if host.vulnerabilities.is_empty() {
        out += &entry("", 0, NO_FILES);
    }
    if inspection.mitigations.iter().any(|it| it.why.is_some()) {
        out += "`spectax advise` gives the remedy for each gap.\n";
    }
    for (scope, reach) in SCOPES {
        let or_vm = (scope == Scope::Boot).then_some(" (or --vm)");
        let heading =
            format!("Switches {reach}: {}", command("FACTOR", scope)) + or_vm.unwrap_or("");
        let mut switches = Vec::from_iter(worth_showing(inspection).filter(|s| s.scope == scope));
        switches.sort_by_key(|switch| switch.reason.is_some());
        if !switches.is_empty() {
            out += &format!("\n{BOLD}{heading}{BOLD:#}\n");
        }
        for switch in switches {
            out += &entry(&format!("  {}", switch.factor), 19, &verdict(switch));
        }
    }
    out.trim_start().to_owned()
}

/// A few lines for the start of a first run: the mitigations by what they are doing.
pub fn summary(inspection: &Inspection) -> String {
    let host = inspection.host;
    let mut groups: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for mitigation in &inspection.mitigations {
        let label = match (mitigation.activity, state(host, mitigation)) {
            (activity, _) if activity.runs_for_all() => "active",
            (Activity::OnRequest, _) => "on request",
            (Activity::ForGuests, _) => "for guests",
            (_, state) => state,
        };
        groups.entry(label).or_default().push(mitigation.name);
    }
    let lines = groups
        .iter()
        .map(|(label, names)| entry(&format!("  {label}"), 16, &names.join(", ")));
    entry("", 0, &host.headline()) + &lines.collect::<String>()
}

pub fn markdown(inspection: &Inspection) -> String {
    let host = inspection.host;
    let mut out = format!(
        "## Host\n\n{}\n\n| Fact | Value |\n|---|---|\n",
        escape(&host.headline())
    );
    for (name, value) in facts(inspection) {
        out += &format!("| {name} | {} |\n", escape(&value));
    }
    out += "\n## Mitigations\n\n";
    if host.vulnerabilities.is_empty() {
        out += &format!("{NO_FILES}\n\n");
    }
    out += "| File | State | Code | The kernel says | Paid by | Exposed because |\n|---|---|---|---|---|---|\n";
    for mitigation in &inspection.mitigations {
        out += &format!(
            "| {} | {} | {} | {} | {} | {} |\n",
            escape(mitigation.name),
            state(host, mitigation),
            activity(mitigation.activity),
            escape(host.text(mitigation.name).unwrap_or_default()),
            pays(mitigation).unwrap_or_default(),
            escape(mitigation.why.as_deref().unwrap_or_default())
        );
    }
    out += "\n## Switches\n\n| Factor | Can be switched | Command |\n|---|---|---|\n";
    for switch in worth_showing(inspection) {
        let command = super::figures::cell(switch.command.as_ref(), |c| format!("`{c}`"));
        let verdict = escape(&verdict(switch));
        out += &format!("| `{}` | {verdict} | {command} |\n", switch.factor);
    }
    out + "\n" + VM_HINT + "\n"
}

/// Of the boot factors without effect, only PTI, which people come to ask about, and those that
/// run or may run all the same.
fn worth_showing<'a>(inspection: &'a Inspection) -> impl Iterator<Item = &'a Switch> {
    (inspection.switches.iter()).filter(|switch| {
        let may_run = |factor: &BootFactor| {
            let own = factor.signs.first();
            let hidden = own.is_some_and(|own| own.is_field) && inspection.host.hides_fields();
            hidden || factor.runs(inspection.host)
        };
        switch.scope != Scope::Boot
            || switch.reason.is_none()
            || switch.factor == "pti"
            || mitigation::find(&switch.factor).is_some_and(may_run)
    })
}

fn verdict(switch: &Switch) -> String {
    match (&switch.reason, switch.gives_up) {
        (Some(reason), _) => format!("no: {reason}"),
        (None, Some(protection)) => format!("yes; off gives up {protection}"),
        (None, None) => "yes".to_owned(),
    }
}

fn facts(inspection: &Inspection) -> Vec<(&'static str, String)> {
    let host = inspection.host;
    let either = |fact: Option<bool>, yes: &str, no: &str| {
        fact.map(|fact| if fact { yes } else { no }.to_owned())
    };
    let switch = |(name, value)| format!("{name}_enabled={value}");
    let rhel = join(host.rhel.iter().map(switch), " ");
    let protection = |state, name: &str| match state? {
        TaskState::Forced => Some(format!("{name} forced on")),
        TaskState::On => Some(format!("{name} on")),
        _ => None,
    };
    let process = &host.process;
    let inherited = [
        protection(process.store_bypass, "SSBD"),
        protection(process.indirect_branch, "indirect-branch protection"),
        (process.seccomp == Some(Seccomp::Filtered)).then(|| "a seccomp filter".to_owned()),
    ];

    let fact = |fact: Fact| (fact.into(), fact.of(host));
    let in_guest = "yes; the host's mitigations cannot be seen from here";
    let pti = either(host.pti_active, "active", "not active");
    let unseen_pti = match host.likely_runs_kpti() {
        true => "likely active, for KASLR's sake; only the kernel's log tells",
        false => "unknown",
    };
    let vectors = |guarded| {
        let own = (inspection.attack_vectors.iter()).filter(|vector| vector.guarded == guarded);
        Some(join(own.map(|vector| vector.name), ", "))
    };
    let facts = [
        fact(Fact::Distribution),
        fact(Fact::Microcode),
        ("hypervisor", either(host.hypervisor, in_guest, "no")),
        ("PTI", pti.or(Some(unseen_pti.to_owned()))),
        fact(Fact::Pcid),
        fact(Fact::Invpcid),
        fact(Fact::Smt),
        fact(Fact::Thp),
        fact(Fact::Governor),
        ("boot options", host.public().kernel.cmdline),
        ("vectors on", vectors(true)),
        ("vectors off", vectors(false)),
        ("debugfs", Some(rhel)),
        ("inherited", Some(join(inherited.iter().flatten(), ", "))),
    ];
    (facts.into_iter())
        .filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?)))
        .collect()
}

fn state(host: &HostState, mitigation: &Mitigation) -> &'static str {
    match host.state(mitigation.name) {
        Some(State::NotAffected) => "not affected",
        Some(State::Mitigated) if mitigation.partial && mitigation.activity == Activity::Idle => {
            "exposed"
        }
        Some(State::Mitigated) if mitigation.partial => "partly mitigated",
        Some(State::Mitigated) => "mitigated",
        Some(State::Vulnerable) => "vulnerable",
        Some(State::Unknown) => "unknown",
        None => "not reported",
    }
}

fn activity(activity: Activity) -> &'static str {
    match activity {
        Activity::Running => "code runs",
        Activity::BuiltIn => "built in, with no switch",
        Activity::Shared => "another mitigation's code covers it",
        Activity::OnRequest => "runs only for processes that opt in",
        Activity::ForGuests => "runs only when this machine runs guests",
        Activity::Idle => "nothing runs",
        Activity::Unknown => "no telling what runs",
    }
}

fn pays(mitigation: &Mitigation) -> Option<&'static str> {
    mitigation
        .pays
        .filter(|_| mitigation.activity.is_switchable())
}

/// A label, and beside it text that is wrapped to the width.
pub(super) fn entry(label: &str, indent: usize, text: &str) -> String {
    let (first, rest) = (format!("{label:indent$}"), " ".repeat(indent));
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(&first)
        .subsequent_indent(&rest)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&one_line(text), options) + "\n"
}

fn escape(text: &str) -> String {
    super::markdown::escape(&one_line(text))
}
