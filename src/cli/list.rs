//! `list`: workloads, factors and studies, and which are usable here.

use super::{Exit, output};
use crate::agent::Request;
use crate::error::Result;
use crate::experiment::{STUDIES, Study};
use crate::host::HostState;
use crate::report::json;
use crate::report::list::{self, Catalogue};
use crate::target::Machine;
use crate::workload;

/// List workloads, factors and studies, and which are usable here
#[derive(clap::Args)]
pub struct Args {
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
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

pub fn run(args: &Args) -> Result<Exit> {
    let name = args.name.as_deref().map(|name| name.trim().to_lowercase());
    // `redis` is a workload too. The study wins, unless JSON is asked for.
    let as_study = name
        .as_deref()
        .filter(|_| matches!(args.format, Format::Table));
    let study = args.study.as_deref().map(Study::find).transpose()?;
    if let Some(study) = study.or_else(|| Study::find(as_study?).ok()) {
        return output::print(study.text).map(|()| Exit::Done);
    }
    let mut catalogue = catalogue(&args.on)?;
    if let Some(name) = &name {
        catalogue.keep(name)?;
    }
    output::print(&match args.format {
        Format::Table => list::table(&catalogue),
        Format::Json => json::render(&catalogue)?,
    })?;
    Ok(Exit::Done)
}

fn catalogue(machine: &Machine) -> Result<Catalogue> {
    let mut agent = machine.connect()?;
    let host: HostState = agent.call(&Request::Inspect)?;
    let mut obstacle = |kind: &workload::Kind| {
        let specs = workload::expand(kind.name, &Default::default()).ok()?;
        let error = agent
            .call::<()>(&Request::Check(
                specs.into_iter().find(|spec| spec.kind == kind.name)?,
            ))
            .err()?;
        Some(
            [Some(error.message), error.hint]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join("; "),
        )
    };
    Ok(Catalogue::new(
        &host,
        workload::kinds().map(|kind| (kind, obstacle(kind))),
        STUDIES,
    ))
}
