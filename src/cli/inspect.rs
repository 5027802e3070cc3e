use std::path::{Path, PathBuf};

use super::flags::GuestFlags;
use super::output;
use super::run::supervised;
use crate::agent::machine::Root;
use crate::error::{Error, Result};
use crate::host::HostState;
use crate::plan::{Draft, Machine};
use crate::record::import;
use crate::report::inspect::Inspection;
use crate::report::{inspect_prometheus, inspect_text, json};
use crate::run::{Consent, Controller, Ended, survey};

/// Show the mitigations' state, what each taxes, and what can be switched here
#[derive(clap::Args)]
pub struct InspectArgs {
    /// Read a copy of a machine's /proc and /sys in this folder, such as an unpacked sosreport, or a file with a paste of `lscpu` or of `grep .` over the vulnerabilities
    #[arg(long, value_name = "DIR|FILE")]
    root: Option<PathBuf>,
    /// The machine: `local` or ssh://[user@]host[:port]
    #[arg(long, value_name = "HOST", conflicts_with = "root", value_parser = output::flag(Machine::parse))]
    on: Option<Machine>,
    /// How to print it
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: InspectFormat,
    #[command(flatten, next_help_heading = "A kernel in a guest")]
    guest: GuestFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum InspectFormat {
    Table,
    Json,
    Markdown,
    Prometheus,
}

pub fn run(args: &InspectArgs) -> Result<()> {
    let mut draft = Draft::default();
    args.guest.apply(&mut draft)?;
    draft.targets.on = args.on.clone().unwrap_or_default();
    let host = host_state(args.root.as_deref(), &draft)?;
    let inspection = Inspection::of(&host);
    output::print(&match args.format {
        InspectFormat::Table => inspect_text::table(&inspection),
        InspectFormat::Json => json::render(&inspection)?,
        InspectFormat::Markdown => inspect_text::markdown(&inspection),
        InspectFormat::Prometheus => inspect_prometheus::render(&inspection),
    })
}

/// The state of a copy or a paste, or else of the draft's target.
pub fn host_state(root: Option<&Path>, draft: &Draft) -> Result<HostState> {
    if draft.targets.vm.is_some() {
        if root.is_some() {
            return Err(Error::usage("--root reads a copy, and --vm boots a guest")
                .hint("give one of them"));
        }
        return supervised(Consent::default(), |controller| survey(draft, controller))
            .map_err(Ended::error);
    }
    match (root, &draft.targets.on) {
        (Some(paste), _) if paste.exists() && !paste.is_dir() => import::load_host(paste),
        (Some(root), _) => HostState::read(root),
        (None, Machine::Local) => HostState::read(Root::current().folder()),
        (None, machine) => Ok(Controller::asking()
            .inspect(machine)
            .map_err(Ended::error)?
            .host),
    }
}
