//! Hosts that leave open what their peers close. Such a host is in a group apart because of that,
//! so its peers are found by the hardware.

use std::collections::{BTreeMap, HashMap};

use schemars::JsonSchema;
use serde::Serialize;

use super::file::Host;
use crate::host::{HostState, State};

#[derive(Debug, Serialize, JsonSchema)]
pub struct Exposure {
    pub host: String,
    pub vulnerability: String,
    /// Null where its kernel does not know the vulnerability.
    pub text: Option<String>,
    /// What its better protected peers say.
    pub peers_text: String,
    /// How many those are.
    pub peers: usize,
}

/// Hosts, and for each vulnerability the best mitigation among them and how many have it.
#[derive(Default)]
struct Alike<'a> {
    hosts: usize,
    best: BTreeMap<&'a str, Best<'a>>,
}

struct Best<'a> {
    text: &'a str,
    hosts: usize,
    /// With any mitigation.
    mitigated: usize,
}

/// The parts that a mitigation leaves open, as in `SMT vulnerable` or `BHI: Vulnerable`.
fn holes(text: &str) -> usize {
    let text = text.to_lowercase();
    text.matches("vulnerable").count() + text.matches("ibpb: disabled").count()
}

impl<'a> Alike<'a> {
    fn add(&mut self, state: &'a HostState) {
        self.hosts += 1;
        for (name, found) in &state.vulnerabilities {
            if found.state != State::Mitigated {
                continue;
            }
            let best = self.best.entry(name).or_insert(Best {
                text: &found.text,
                hosts: 0,
                mitigated: 0,
            });
            best.mitigated += 1;
            if holes(&found.text) < holes(best.text) {
                (best.text, best.hosts) = (&found.text, 0);
            }
            best.hosts += usize::from(holes(&found.text) == holes(best.text));
        }
    }
}

pub fn exposures<'a>(hosts: &[&'a Host]) -> Vec<Exposure> {
    let says_something =
        |s: &&HostState| !s.vulnerabilities.is_empty() || s.kernel.release.is_some();
    let known = |host: &&'a Host| Some((&host.name, host.state().filter(says_something)?));
    let known: Vec<_> = hosts.iter().filter_map(known).collect();
    let platform = |HostState { cpu, kernel, .. }: &'a HostState| {
        (&cpu.model, &cpu.microcode, &kernel.release)
    };
    let (mut by_cpu, mut by_platform) = (HashMap::<_, Alike>::new(), HashMap::<_, Alike>::new());
    for (_, state) in &known {
        by_cpu.entry(&state.cpu.model).or_default().add(state);
        by_platform.entry(platform(state)).or_default().add(state);
    }
    let mut exposures = Vec::new();
    for (name, state) in known {
        let (same_cpu, twins) = (&by_cpu[&state.cpu.model], &by_platform[&platform(state)]);
        for (vulnerability, usual) in &same_cpu.best {
            let own = state.vulnerabilities.get(*vulnerability);
            let found = own.map(|own| (own.state, holes(&own.text)));
            let peers = match (found, twins.best.get(vulnerability)) {
                // Between twins it is a matter of settings, so one better twin is enough.
                (Some((State::Vulnerable, _)), Some(twin)) => (twin.text, twin.mitigated),
                (Some((State::Mitigated, own)), Some(twin)) if own > holes(twin.text) => {
                    (twin.text, twin.hosts)
                }
                // An older kernel or microcode stands out once most have moved on.
                (Some((State::Vulnerable, _)) | None, _)
                    if 2 * usual.mitigated >= same_cpu.hosts =>
                {
                    (usual.text, usual.mitigated)
                }
                _ => continue,
            };
            exposures.push(Exposure {
                host: name.clone(),
                vulnerability: (*vulnerability).to_owned(),
                text: own.map(|own| own.text.clone()),
                peers_text: peers.0.to_owned(),
                peers: peers.1,
            });
        }
    }
    exposures
}
