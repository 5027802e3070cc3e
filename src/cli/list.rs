//! `list`: workloads, factors and studies, and which are usable here.

use super::output;
use crate::agent::protocol::CheckWorkload;
use crate::agent::workload;
use crate::error::Result;
use crate::plan::{Machine, STUDIES, Study};
use crate::report::json;
use crate::report::list::{self, Catalogue};
use crate::run::{Controller, Ended};

/// List workloads, factors and studies, and which are usable here
#[derive(clap::Args)]
pub struct ListArgs {
    /// A study, to print its experiment file; or a workload, group or factor, to see its details
    name: Option<String>,
    /// The same as giving a study's name alone
    #[arg(long, value_name = "NAME", conflicts_with_all = ["name", "format"])]
    study: Option<String>,
    /// The machine to ask: local, or ssh://[user@]host[:port]
    #[arg(long, value_name = "HOST", default_value = "local", value_parser = output::flag(Machine::parse))]
    on: Machine,
    /// How to print it
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: ListFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ListFormat {
    Table,
    Json,
}

pub fn run(args: &ListArgs) -> Result<()> {
    let name = args.name.as_deref().map(|name| name.trim().to_lowercase());
    // `redis` is a workload too. The study wins, unless JSON is asked for.
    let as_study = name
        .as_deref()
        .filter(|_| matches!(args.format, ListFormat::Table));
    let study = args.study.as_deref().map(Study::find).transpose()?;
    if let Some(study) = study.or_else(|| Study::find(as_study?).ok()) {
        return output::print(study.text);
    }
    let mut catalogue = catalogue(&args.on)?;
    if let Some(name) = &name {
        catalogue.keep(name)?;
    }
    output::print(&match args.format {
        ListFormat::Table => list::table(&catalogue),
        ListFormat::Json => json::render(&catalogue)?,
    })
}

fn catalogue(machine: &Machine) -> Result<Catalogue> {
    let mut booted = Controller::asking()
        .inspect(machine)
        .map_err(Ended::error)?;
    let mut obstacle = |kind: &workload::WorkloadKind| {
        let specs = workload::expand(kind.name, &Default::default()).ok()?;
        let workload = specs.into_iter().find(|spec| spec.kind == kind.name)?;
        let error = booted.agent.call(CheckWorkload { workload }).err()?.error();
        let hint = error.hint.map(|hint| format!("; {hint}"));
        Some(error.message + &hint.unwrap_or_default())
    };
    Ok(Catalogue::new(
        &booted.host,
        workload::kinds().map(|kind| (kind, obstacle(kind))),
        STUDIES,
    ))
}
