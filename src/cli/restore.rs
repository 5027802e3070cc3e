use super::output;
use super::progress::Progress;
use crate::error::{Error, Result};
use crate::plan::Machine;
use crate::prose::printable_lines;
use crate::run::{Consent, Ended, restore};

/// Undo whatever a killed run left changed
#[derive(clap::Args)]
pub struct RestoreArgs {
    /// The machine: `local` or ssh://[user@]host[:port]
    #[arg(long, value_name = "HOST", default_value = "local", value_parser = output::flag(Machine::parse))]
    on: Machine,
    /// List what would be undone, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Let it put switches back
    #[arg(long)]
    allow_system_changes: bool,
    /// Let it remove trial boot entries, and reboot into the default one
    #[arg(long)]
    allow_reboot: bool,
}

pub fn run(args: &RestoreArgs) -> Result<()> {
    let (machine, controller) = (&args.on, Progress::controller(Consent::default())?);
    let pending = restore::pending(machine, &controller).map_err(Ended::error)?;
    if pending.changes.is_empty() {
        return output::print(&format!("Nothing is left changed on {machine}.\n"));
    }
    let plan = format!("To restore {machine}:\n{}", list(&pending.changes));
    if args.dry_run {
        return output::print(&plan);
    }
    let consents = (args.allow_system_changes || !pending.needs_switching)
        && (args.allow_reboot || !pending.needs_reboot);
    if !consents {
        output::log(plan.trim_end());
        let command = machine.restore_command(&pending);
        return Err(Error::usage(format!(
            "{machine} is still changed, and restoring it needs your consent"
        ))
        .hint(format!("use `{command}`")));
    }
    let Some(undone) = restore::undo(machine, &controller).map_err(Ended::error)? else {
        output::log("After the boot, `spectax restore` proves that nothing is left.");
        return Ok(());
    };
    output::print(&format!(
        "Restored {machine}, and read it back:\n{}",
        list(&undone)
    ))
}

fn list(changes: &[String]) -> String {
    super::plan::indented(changes.iter().map(|change| printable_lines(change)))
}
