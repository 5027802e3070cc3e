//! A built-in workload with a parameter in its options: an instance for each set of values.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde_json::Value;

use super::placeholders::in_text;
use super::{Needs, Outcome, Site, Spec, Visit, Workload, WorkloadKind, WorkloadOptions};
use crate::agent::factor::process::Treatment;
use crate::error::{Context, Error, Result};
use crate::record::Method;

type Values = BTreeMap<String, String>;

struct Sweep {
    spec: Spec,
    instances: IndexMap<Values, Box<dyn Workload>>,
}

/// Without a parameter in its options, the workload itself.
pub fn build(kind: &WorkloadKind, spec: &Spec) -> Result<Box<dyn Workload>> {
    let mut instances = IndexMap::new();
    for form in spec.forms() {
        let (options, settings) = (values(spec, &form)?, kind.settings);
        if !instances.contains_key(&options) {
            let spec = &Spec {
                options: options.clone(),
                ..spec.clone()
            };
            instances.insert(options, (kind.build)(&WorkloadOptions { spec, settings })?);
        }
    }
    Ok(match instances.shift_remove(&spec.options) {
        Some(plain) if instances.is_empty() => plain,
        Some(_) => return Err(Error::usage("a parameter's level is its own placeholder")),
        None => Box::new(Sweep {
            spec: spec.clone(),
            instances,
        }),
    })
}

fn values(spec: &Spec, treatment: &Treatment) -> Result<Values> {
    let fill = |(key, text): (&String, &String)| Ok((key.clone(), in_text(text, treatment)?));
    spec.options.iter().map(fill).collect()
}

impl Workload for Sweep {
    fn needs(&self) -> Needs {
        let each = self.instances.values().map(|instance| instance.needs());
        each.fold(Needs::default(), Needs::and)
    }

    fn seconds(&self, effort: f64) -> Option<f64> {
        let each = self.instances.values().map(|it| it.seconds(effort));
        Some(each.sum::<Option<f64>>()? / self.instances.len() as f64)
    }

    fn suited_time(&self, boots: bool) -> Option<&'static str> {
        let each = self.instances.values().map(|it| it.suited_time(boots));
        each.reduce(|one, other| one.filter(|_| one == other))?
    }

    fn method(&self) -> Option<Method> {
        self.instances.values().next()?.method()
    }

    fn check(&self) -> Result<()> {
        self.instances.values().try_for_each(|it| it.check())
    }

    fn measure(&mut self, visit: &Visit, site: &mut Site) -> Result<Vec<Outcome>> {
        let mut groups: IndexMap<Values, Vec<usize>> = IndexMap::new();
        for (place, treatment) in visit.treatments.iter().enumerate() {
            let group = groups.entry(values(&self.spec, treatment)?).or_default();
            group.push(place);
        }
        let mut outcomes = vec![Outcome::default(); visit.treatments.len()];
        let is_apart = groups.len() > 1 && self.method().is_some();
        for (values, places) in groups {
            let planned = self.instances.get_full_mut(&values);
            let (index, _, instance) = planned.ok_or(Error::failed("a level was not planned"))?;
            // Each keeps files for its later visits.
            let scratch = &site.scratch.join(index.to_string());
            std::fs::create_dir_all(scratch).cannot("create a scratch folder")?;
            let part = Visit {
                treatments: (places.iter().map(|place| visit.treatments[*place].clone())).collect(),
                ..visit.clone()
            };
            let peers = &mut *site.peers;
            let measured = instance.measure(&part, &mut Site { scratch, peers })?;
            for (place, outcome) in places.into_iter().zip(measured) {
                outcomes[place] = outcome;
            }
        }
        if let Some(outcome) = outcomes.first_mut().filter(|_| is_apart) {
            outcome.warn_sequential("a parameter gives them different options");
        }
        Ok(outcomes)
    }

    /// A job says all that it needs, so any instance can do it.
    fn assist(&mut self, job: Value, site: &mut Site) -> Result<Value> {
        let any = self.instances.values_mut().next();
        any.ok_or(Error::failed("a level was not planned"))?
            .assist(job, site)
    }
}
