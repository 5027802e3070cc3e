//! Completing the list of workloads: unique names, and the ones that keep watch.

use std::collections::BTreeMap;

use crate::agent::factor::Factor;
use crate::agent::workload::{self, Spec};
use crate::error::{Error, Result};
use crate::record::public;

const CONTROL: &str = "arithmetic";

/// The workloads, and the names of those that were added.
pub fn complete(asked: Vec<Spec>, factors: &[Factor]) -> Result<(Vec<Spec>, Vec<String>)> {
    let mut workloads = uniquely_named(asked)?;
    let simulated = factors.iter().filter_map(|f| f.kind().simulated());
    let mut wanted = Vec::from_iter(simulated.map(|simulated| simulated.witness));
    // Watching a host must add no load to it.
    if !workloads.iter().all(Spec::only_watches) {
        wanted.push(CONTROL);
    }
    let mut companions = Vec::new();
    for kind in wanted {
        if workloads.iter().all(|spec| spec.kind != kind) {
            if workloads.iter().any(|spec| spec.name == kind) {
                return Err(Error::usage(format!(
                    "the name `{kind}` belongs to a built-in workload that this run needs"
                ))
                .hint("choose another with --name"));
            }
            workloads.extend(workload::expand(kind, &BTreeMap::new())?);
            companions.push(kind.to_owned());
        }
    }
    let boots = factors.iter().any(Factor::boots);
    for spec in &mut workloads {
        if let Some(time) = spec.build()?.suited_time(boots) {
            spec.options
                .entry("time".to_owned())
                .or_insert(time.to_owned());
        }
    }
    Ok((workloads, companions))
}

/// Groups may overlap, and one workload may stand twice with other options.
fn uniquely_named(asked: Vec<Spec>) -> Result<Vec<Spec>> {
    let distinct = crate::prose::distinct(asked);
    let name_of = |spec: &Spec| {
        let namesakes = || distinct.iter().filter(|other| other.name == spec.name);
        with_options(spec, |key, value| {
            namesakes().any(|other| other.options.get(key) != Some(value))
        })
    };
    let mut named: Vec<Spec> = Vec::new();
    for spec in &distinct {
        let mut name = name_of(spec);
        // Their options differ only in what a name leaves out.
        let alike = |other: &&Spec| other.custom.is_none() && name_of(other) == name;
        let alike = Vec::from_iter(distinct.iter().filter(alike));
        let place = alike.iter().position(|other| *other == spec);
        if let Some(place) = place.filter(|_| alike.len() > 1 && name != spec.name) {
            name = format!("{name} #{}", place + 1);
        }
        if named.iter().any(|other| other.name == name) {
            return Err(Error::usage(format!("two workloads are named `{name}`"))
                .hint("give each its own `name`"));
        }
        named.push(Spec {
            name,
            ..spec.clone()
        });
    }
    Ok(named)
}

/// `redis:pipeline=32`, with the options that `shown` accepts.
pub fn with_options(spec: &Spec, shown: impl Fn(&String, &String) -> bool) -> String {
    let options = spec.options.iter().filter(|(key, value)| shown(key, value));
    let options = options.map(|(key, value)| format!("{key}={}", public::label(key, value)));
    match crate::prose::join(options, ",").as_str() {
        "" => spec.name.clone(),
        options => format!("{}:{options}", spec.name),
    }
}

#[cfg(test)]
mod tests {
    use crate::host::HostState;
    use crate::plan::Draft;

    #[test]
    fn a_flat_out_load_takes_short_turns_unless_rounds_take_boots() {
        for (factor, options, time) in [
            ("seccomp", "", "160ms"),
            ("seccomp", "time = '2s'", "2s"),
            ("seccomp", "rate = 100", "1s"),
            ("pti", "", "1s"),
            ("pti", "keep-alive = false", "3s"),
        ] {
            let file =
                format!("[[factor]]\nname = '{factor}'\n[[workload]]\nuse = 'nginx'\n{options}");
            let draft = Draft::parse(&file, "test").unwrap();
            let experiment = draft.complete(&HostState::default()).unwrap();
            assert_eq!(experiment.workloads[0].option("time"), Some(time));
        }
    }
}
