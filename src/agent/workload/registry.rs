//! The built-in workloads and their groups.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use super::{Setting, Spec, Workload, WorkloadKind, WorkloadOptions};
use super::{build, command, files, micro, observe, server, sweep, timed};
use crate::error::{Error, Result};
use crate::record::Method;
use crate::suggest;

pub fn kinds() -> impl Iterator<Item = &'static WorkloadKind> {
    static MICRO: LazyLock<Vec<WorkloadKind>> = LazyLock::new(micro::kinds);
    let others = [files::KINDS, build::KINDS, server::KINDS, observe::KINDS];
    MICRO.iter().chain(others.into_iter().flatten())
}

/// The hidden subcommand that runs the timed loops called `name`.
pub fn serve_worker(name: &str, folder: &Path) -> Result<()> {
    let suites = micro::suites().chain([&files::SUITE]);
    timed::serve(timed::find(suites, name)?, folder)
}

/// What a workload's name stands for. The workloads themselves see only `WorkloadOptions`.
impl Spec {
    pub fn build(&self) -> Result<Box<dyn Workload>> {
        let unknown = || suggest::unknown("workload", &self.kind, kinds().map(|kind| kind.name));
        let built = match (&self.custom, kinds().find(|kind| kind.name == self.kind)) {
            (Some(custom), _) if custom.server.is_some() && custom.drop_caches => Err(
                Error::usage("`drop_caches` is for a command with no server")
                    .hint("drop them in `prepare`, with sudo"),
            ),
            (Some(custom), _) if custom.server.is_some() => server::own(self, custom),
            (Some(custom), _) => command::build(self, custom),
            (None, Some(kind)) => sweep::build(kind, self),
            (None, None) => Err(unknown()),
        };
        built.map_err(|error| error.at(format_args!("workload {}", self.name)))
    }

    /// Makes a server of a run that began before there was a choice of method do as it did then.
    pub fn keep_first_method(&mut self) {
        let client = match self.kind.as_str() {
            "redis" => Some(("client", "redis-benchmark")),
            "mariadb" => Some(("client", "sysbench")),
            _ => None,
        };
        if let Some(own) = self.custom.as_mut().and_then(|own| own.server.as_mut()) {
            own.sequential = true;
        } else if self.option("method").is_some() {
            for (key, value) in client
                .into_iter()
                .chain([("method", Method::Sequential.name())])
            {
                self.options
                    .entry(key.to_owned())
                    .or_insert(value.to_owned());
            }
        }
    }

    /// Whether a server is under test.
    pub fn serves(&self) -> bool {
        let is_own = (self.custom.as_ref()).is_some_and(|custom| custom.server.is_some());
        is_own || server::KINDS.iter().any(|kind| kind.name == self.kind)
    }

    /// Whether it measures the machine's own work, and adds none.
    pub fn only_watches(&self) -> bool {
        self.kind == observe::NAME
    }

    /// The options that it has.
    pub fn settings(&self) -> &'static [Setting] {
        let kind = kinds().find(|kind| kind.name == self.kind);
        kind.map_or(&[], |kind| kind.settings)
    }

    /// The option as given, else its default, unless that is empty.
    pub fn option(&self, key: &str) -> Option<&str> {
        self.with_defaults().get(key)
    }

    fn with_defaults(&self) -> WorkloadOptions<'_> {
        let settings = self.settings();
        WorkloadOptions {
            spec: self,
            settings,
        }
    }
}

/// The workload called `name`, or each member of the group, with those `options` that it knows.
pub fn expand(name: &str, options: &BTreeMap<String, String>) -> Result<Vec<Spec>> {
    let wanted = name.trim().to_lowercase();
    let members: Vec<&WorkloadKind> = kinds()
        .filter(|kind| kind.name == wanted || kind.groups.contains(&wanted.as_str()))
        .collect();
    if members.is_empty() {
        let names = kinds().flat_map(|kind| kind.groups.iter().copied().chain([kind.name]));
        let unknown = suggest::unknown("workload", name, names);
        return Err(match wanted.parse::<u32>() {
            Ok(runs) => unknown.hint(format!("for runs that do not count, give --warmup {runs}")),
            Err(_) => unknown,
        });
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
        let name = options.get("name").filter(|name| !name.trim().is_empty());
        let mut options = options.clone();
        options.retain(|key, _| kind.settings.iter().any(|setting| setting.key == key));
        Spec {
            name: name.map_or(kind.name, String::as_str).to_owned(),
            kind: kind.name.to_owned(),
            options,
            custom: None,
            forms: Vec::new(),
        }
    };
    Ok(members.iter().map(spec).collect())
}
