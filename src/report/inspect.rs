//! What `inspect` says of a host: its state, what each mitigation taxes, and what can be switched.

use schemars::JsonSchema;
use serde::Serialize;

use crate::agent::factor::Scope;
use crate::agent::factor::boot;
use crate::host::{Activity, HostState, Weakness};

/// The output of `spectax inspect --format json`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Inspection<'a> {
    schema: u32,
    #[serde(flatten)]
    pub host: &'a HostState,
    /// One for each vulnerability file, and one for PTI where it runs without a file.
    pub mitigations: Vec<Mitigation<'a>>,
    pub switches: Vec<Switch>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Mitigation<'a> {
    /// The vulnerability file's name.
    pub name: &'a str,
    pub title: Option<&'static str>,
    pub activity: Activity,
    /// The kind of work that pays while it runs.
    pub pays: Option<&'static str>,
    /// The boot factor that switches it.
    pub factor: Option<&'static str>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Switch {
    pub factor: String,
    pub scope: Scope,
    /// The command that measures it, or null where it cannot be switched.
    pub command: Option<String>,
    /// Why it cannot be switched, or would change nothing.
    pub reason: Option<String>,
    /// The protection that turning it off gives up.
    pub gives_up: Option<&'static str>,
}

/// RHEL's run-time switches, each with the boot factor for the same protection.
const RHEL: [(&str, &str); 5] = [
    ("pti", "pti"),
    ("ibrs", "spectre_v2"),
    ("ibpb", "spectre_v2_user"),
    ("retp", "spectre_v2"),
    ("ssbd", "ssb"),
];

impl<'a> Inspection<'a> {
    pub fn of(host: &'a HostState) -> Self {
        let unreported_pti = host.pti_active == Some(true) && host.text("meltdown").is_none();
        let files = host.vulnerabilities.keys().map(String::as_str);
        let mitigations = files
            .chain(unreported_pti.then_some("meltdown"))
            .map(|name| Mitigation {
                name,
                title: Weakness::find(name).map(|known| known.title),
                activity: host.activity(name),
                pays: Weakness::find(name).map(|known| known.pays),
                factor: boot::for_file(name, host).map(|factor| factor.name),
            })
            .collect();
        let process = ["ssbd", "indirect-branch", "seccomp"]
            .map(|name| Switch::new(name, Scope::Process, host.process_switch(name).err()));
        let switches = (process.into_iter())
            .chain(system_switches(host))
            .chain(boot_switches(host))
            .collect();
        Self {
            schema: 1,
            host,
            mitigations,
            switches,
        }
    }
}

impl Switch {
    fn new(factor: &str, scope: Scope, reason: Option<String>) -> Self {
        let consent = match scope {
            Scope::Process => "",
            Scope::System => " --allow-system-changes",
            Scope::Boot => " --allow-reboot",
        };
        Self {
            factor: factor.to_owned(),
            scope,
            command: reason
                .is_none()
                .then(|| format!("spectax run --vary {factor}{consent}")),
            reason,
            gives_up: None,
        }
    }
}

fn system_switches(host: &HostState) -> Vec<Switch> {
    let smt = match host.smt.as_deref() {
        Some("forceoff") => Some("it is off until the next boot"),
        Some("notsupported") => Some("the kernel sees one thread on each core"),
        Some("notimplemented") | None => Some("the kernel shows no switch for it"),
        Some(_) => None,
    };
    let thp = host
        .thp
        .is_none()
        .then_some("the kernel shows no switch for it");
    let mut switches = Vec::from_iter(
        [("smt", smt), ("thp", thp)]
            .map(|(name, why)| Switch::new(name, Scope::System, why.map(str::to_owned))),
    );
    if host.rhel.is_empty() && host.kernel.is_old_rhel() {
        let why = "no switch was found: only root can read debugfs, and it must be mounted";
        switches.push(Switch::new("rhel.pti", Scope::System, Some(why.to_owned())));
    }
    for (name, protection) in RHEL
        .iter()
        .filter(|(name, _)| host.rhel.contains_key(*name))
    {
        switches.push(Switch {
            gives_up: boot::find(protection).and_then(|factor| factor.gives_up),
            ..Switch::new(&format!("rhel.{name}"), Scope::System, None)
        });
    }
    switches
}

/// Only those that this host shows something of: a copy may lack most of its files.
fn boot_switches(host: &HostState) -> impl Iterator<Item = Switch> {
    let shown = boot::all().iter().filter(|factor| factor.is_shown_by(host));
    shown.map(|factor| Switch {
        gives_up: factor.gives_up,
        ..Switch::new(
            factor.name,
            Scope::Boot,
            boot::no_effect_advice(factor.name, host),
        )
    })
}
