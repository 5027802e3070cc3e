//! What `list` says: the workloads, factors and studies, and which are usable on a host.

use indexmap::IndexMap;
use serde::Serialize;

use super::inspect::Inspection;
use super::inspect_text::{self, BOLD};
use crate::agent::factor::{self, Scope};
use crate::agent::workload;
use crate::error::Result;
use crate::host::HostState;
use crate::plan::Study;
use crate::suggest;

#[derive(Serialize)]
pub struct Catalogue {
    schema: u32,
    workloads: Vec<ListedWorkload>,
    factors: Vec<ListedFactor>,
    studies: &'static [Study],
}

#[derive(Serialize)]
struct ListedWorkload {
    name: &'static str,
    groups: &'static [&'static str],
    about: &'static str,
    moved_by: &'static str,
    options: &'static [workload::Setting],
    usable: bool,
    reason: Option<String>,
}

#[derive(Serialize)]
struct ListedFactor {
    name: &'static str,
    scope: Scope,
    about: &'static str,
    levels: &'static [&'static str],
    usable: bool,
    reason: Option<String>,
}

impl Catalogue {
    /// Each workload comes with what keeps it from running, if anything does.
    pub fn new(
        host: &HostState,
        workloads: impl Iterator<Item = (&'static workload::WorkloadKind, Option<String>)>,
        studies: &'static [Study],
    ) -> Self {
        let workload =
            |(kind, reason): (&'static workload::WorkloadKind, Option<String>)| ListedWorkload {
                name: kind.name,
                groups: kind.groups,
                about: kind.about,
                moved_by: kind.moved_by,
                options: kind.settings,
                usable: reason.is_none(),
                reason,
            };
        let switches = Inspection::of(host).switches;
        let factor = |(name, kind): (&'static str, factor::Kind)| {
            let reason = match switches.iter().find(|switch| switch.factor == name) {
                Some(switch) => switch.reason.clone(),
                None => matches!(kind, factor::Kind::System(_))
                    .then(|| "this kernel has no such switch".to_owned()),
            };
            ListedFactor {
                name,
                scope: kind.scope(),
                about: kind.about(),
                levels: kind.default_levels(),
                usable: reason.is_none(),
                reason,
            }
        };
        Self {
            schema: 1,
            workloads: workloads.map(workload).collect(),
            factors: factor::Kind::all().map(factor).collect(),
            studies,
        }
    }

    /// Only the workload, group or factor called `name`.
    pub fn keep(&mut self, name: &str) -> Result<()> {
        let workloads = self
            .workloads
            .iter()
            .flat_map(|workload| workload.groups.iter().copied().chain([workload.name]));
        let names = workloads
            .chain(self.factors.iter().map(|factor| factor.name))
            .chain(self.studies.iter().map(|study| study.name));
        let name = suggest::one_of("workload, factor or study", name, names)?;
        self.workloads
            .retain(|workload| workload.name == name || workload.groups.contains(&name));
        self.factors.retain(|factor| factor.name == name);
        self.studies = &[];
        Ok(())
    }
}

pub fn table(catalogue: &Catalogue) -> String {
    let mut groups: IndexMap<&str, Vec<&str>> = IndexMap::new();
    let mut workloads = String::new();
    for workload in &catalogue.workloads {
        for group in workload.groups {
            groups.entry(group).or_default().push(workload.name);
        }
        workloads += &entry(workload.name, workload.about);
        workloads += &entry("", &format!("moved by: {}", workload.moved_by));
        for option in workload.options {
            workloads += &entry(
                "",
                &format!("{}={} ({})", option.key, option.default, option.about),
            );
        }
        workloads += &unusable(workload.reason.as_deref());
    }
    let factors = |scope: Scope| -> String {
        let line = |factor: &ListedFactor| {
            let levels = match factor.levels {
                [] => "give levels".to_owned(),
                levels => levels.join(","),
            };
            entry(factor.name, &format!("{} [{levels}]", factor.about))
                + &unusable(factor.reason.as_deref())
        };
        catalogue
            .factors
            .iter()
            .filter(|factor| factor.scope == scope)
            .map(line)
            .collect()
    };
    // A part of the list would show parts of groups.
    groups.retain(|_, _| !catalogue.studies.is_empty());
    let mut sections = Vec::new();
    let mut add = |title: &str, body: String| {
        if !body.is_empty() {
            sections.push(format!("{BOLD}{title}{BOLD:#}\n{body}"));
        }
    };
    add("Workloads: -w NAME[:key=value,...]", workloads);
    let group = |(group, members): (&str, Vec<&str>)| entry(group, &members.join(", "));
    add("Groups: -w NAME", groups.into_iter().map(group).collect());
    let [process, system, boot] = [Scope::Process, Scope::System, Scope::Boot].map(factors);
    add("Process factors: --vary NAME[=A,B...]", process);
    add("System factors: with --allow-system-changes", system);
    add(
        "Boot factors: with --vm or --allow-reboot; host.NAME switches a guest's host",
        boot,
    );
    let studies = catalogue.studies.iter().map(|s| entry(s.name, s.about));
    add(
        "Studies: --study NAME; `spectax list NAME` prints the file",
        studies.collect(),
    );
    sections.join("\n")
}

fn unusable(reason: Option<&str>) -> String {
    reason
        .map(|reason| entry("", &format!("not usable here: {reason}")))
        .unwrap_or_default()
}

fn entry(name: &str, text: &str) -> String {
    inspect_text::entry(&format!("  {name} "), 20, text)
}
