//! What `inspect` says of a host: its state, what each mitigation taxes, and what can be switched.

use schemars::JsonSchema;
use serde::Serialize;
use strum::VariantArray;

use crate::agent::factor::{Scope, process, system};
use crate::host::mitigation::{self, Policy, RHEL_SWITCHES, Vector};
use crate::host::{Activity, HostState, State, Weakness};
use crate::prose::distinct;

/// The output of `spectax inspect --format json`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Inspection<'a> {
    schema: u32,
    #[serde(flatten)]
    pub host: &'a HostState,
    /// One for each vulnerability file, and one for PTI where it runs without a file.
    pub mitigations: Vec<Mitigation<'a>>,
    /// Empty unless the kernel has them: x86, from Linux 6.17.
    pub attack_vectors: Vec<AttackVector>,
    pub switches: Vec<Switch>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct AttackVector {
    /// Also the boot factor that switches it.
    pub name: &'static str,
    /// False where the command line has turned it off.
    pub guarded: bool,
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
    /// The file starts with `Mitigation`, and yet a part of the protection is missing.
    pub partial: bool,
    /// Why protection is missing, in whole or in part.
    pub why: Option<String>,
    /// The attack vectors that this leaves open.
    pub open_to: Vec<&'static str>,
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

impl<'a> Inspection<'a> {
    pub fn of(host: &'a HostState) -> Self {
        let unreported_pti = host.pti_active == Some(true) && host.text("meltdown").is_none();
        let files = host.vulnerabilities.keys().map(String::as_str);
        let exposures = mitigation::exposures(host);
        let mitigation = |name| {
            let own = exposures.iter().filter(|exposure| exposure.file == name);
            let open_to = own.clone().flat_map(|exposure| exposure.open_to);
            let whys = distinct(own.map(|exposure| exposure.why(host)));
            Mitigation {
                name,
                title: Weakness::find(name).map(|known| known.title),
                activity: host.activity(name),
                pays: host.pays(name),
                factor: mitigation::for_file(name, host).map(|factor| factor.name),
                partial: host.state(name) == Some(State::Mitigated) && !whys.is_empty(),
                why: (!whys.is_empty()).then(|| whys.join("; ")),
                open_to: distinct(open_to.map(|vector| vector.name())),
            }
        };
        let files = files.chain(unreported_pti.then_some("meltdown"));
        let mitigations = files.map(mitigation).collect();
        let known = mitigation::has_vectors(host) == Some(true) && host.kernel.cmdline.is_some();
        let policy = Policy::of(host);
        let attack_vectors = (Vector::VARIANTS.iter().filter(|_| known))
            .map(|&vector| AttackVector {
                name: vector.name(),
                guarded: policy.guards(vector),
            })
            .collect();
        let switches = process::protections()
            .map(|factor| Switch::new(factor.name, Scope::Process, (factor.obstacle)(host)))
            .chain(system_switches(host))
            .chain(boot_switches(host))
            .collect();
        Self {
            schema: 1,
            host,
            mitigations,
            attack_vectors,
            switches,
        }
    }
}

pub fn command(factor: &str, scope: Scope) -> String {
    let consent = scope.consent().map(|flag| format!(" {flag}"));
    format!("spectax run --vary {factor}{}", consent.unwrap_or_default())
}

impl Switch {
    fn new(factor: &str, scope: Scope, reason: Option<&str>) -> Self {
        Self {
            factor: factor.to_owned(),
            scope,
            command: reason.is_none().then(|| command(factor, scope)),
            reason: reason.map(str::to_owned),
            gives_up: None,
        }
    }
}

fn system_switches(host: &HostState) -> Vec<Switch> {
    let mut switches = Vec::new();
    for factor in system::all() {
        let switch = |reason| Switch::new(factor.name, Scope::System, reason);
        switches.extend(factor.obstacle.map(|obstacle| switch(obstacle(host))));
    }
    if host.rhel.is_empty() && host.kernel.is_old_rhel() {
        let why = "no switch was found: only root can read debugfs, and it must be mounted";
        switches.push(Switch::new("rhel.pti", Scope::System, Some(why)));
    }
    for (name, protection) in RHEL_SWITCHES
        .iter()
        .filter(|(name, _)| host.rhel.contains_key(*name))
    {
        switches.push(Switch {
            gives_up: mitigation::find(protection).and_then(|factor| factor.traits.gives_up),
            ..Switch::new(&format!("rhel.{name}"), Scope::System, None)
        });
    }
    switches
}

/// Only those that this host shows something of: a copy may lack most of its files.
fn boot_switches(host: &HostState) -> impl Iterator<Item = Switch> {
    let shown = mitigation::all()
        .iter()
        .filter(|factor| factor.is_shown_by(host));
    shown.map(|factor| {
        let reason = mitigation::no_effect_advice(factor.name, host);
        Switch {
            gives_up: factor.traits.gives_up,
            ..Switch::new(factor.name, Scope::Boot, reason.as_deref())
        }
    })
}
