//! The built-in workloads and their groups.

use std::collections::BTreeMap;

use super::{Spec, Workload, build, files, micro, observe, server};
use crate::error::Result;
use crate::suggest;

const ALL: &[&[WorkloadKind]] = &[
    micro::KINDS,
    files::KINDS,
    build::KINDS,
    server::KINDS,
    observe::KINDS,
];

pub struct WorkloadKind {
    pub name: &'static str,
    pub groups: &'static [&'static str],
    /// What it exercises.
    pub about: &'static str,
    /// The mitigations that should move it.
    pub moved_by: &'static str,
    pub settings: &'static [Setting],
    /// Checks the options' values. It does no I/O.
    pub build: fn(&Spec) -> Result<Box<dyn Workload>>,
}

/// An option of a workload, as in `-w redis:pipeline=32`.
#[derive(serde::Serialize)]
pub struct Setting {
    pub key: &'static str,
    /// Empty for an option that is unset by default.
    pub default: &'static str,
    pub about: &'static str,
}

pub fn kinds() -> impl Iterator<Item = &'static WorkloadKind> {
    ALL.iter().copied().flatten()
}

/// The workload called `name`, or each member of the group, with those `options` that it knows.
pub fn expand(name: &str, options: &BTreeMap<String, String>) -> Result<Vec<Spec>> {
    let wanted = name.trim().to_lowercase();
    let members: Vec<&WorkloadKind> = kinds()
        .filter(|kind| kind.name == wanted || kind.groups.contains(&wanted.as_str()))
        .collect();
    if members.is_empty() {
        let names = kinds().flat_map(|kind| kind.groups.iter().copied().chain([kind.name]));
        return Err(suggest::unknown("workload", name, names));
    }
    let keys: indexmap::IndexSet<&str> = members
        .iter()
        .flat_map(|kind| kind.settings)
        .map(|setting| setting.key)
        .chain((members.len() == 1).then_some("name"))
        .collect();
    if let Some(key) = options.keys().find(|key| !keys.contains(key.as_str())) {
        return Err(suggest::unknown("option", key, keys).at(format_args!("workload {wanted}")));
    }
    let spec = |kind: &&WorkloadKind| {
        let name = options
            .get("name")
            .filter(|name| !name.trim().is_empty())
            .map_or(kind.name, String::as_str)
            .to_owned();
        let knows = |key: &str| kind.settings.iter().any(|setting| setting.key == key);
        let options = options
            .iter()
            .filter(|(key, _)| knows(key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        Spec {
            name,
            kind: kind.name.to_owned(),
            options,
            custom: None,
        }
    };
    Ok(members.iter().map(spec).collect())
}
