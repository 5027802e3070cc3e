use super::output;
use super::progress::Progress;
use crate::agent::machine::Pending;
use crate::error::{Error, Result};
use crate::plan::Machine;
use crate::prose::printable_lines;
use crate::run::{Consent, Controller, Ended, restore};

/// Undo whatever a killed run left changed, and clear its processes and folders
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
    let remains = restore::look(machine, !args.dry_run, &controller).map_err(Ended::error)?;
    let all = [&remains.uncleared[..], &remains.pending.changes].concat();
    if !remains.cleared.is_empty() {
        let cleared = list(&remains.cleared);
        output::print(&format!(
            "Cleared what a killed run had left on {machine}:\n{cleared}"
        ))?;
    }
    if all.is_empty() {
        output::print(&format!("Nothing is left changed on {machine}.\n"))?;
    } else if args.dry_run {
        output::print(&format!("To restore {machine}:\n{}", list(&all)))?;
    } else {
        if !remains.pending.changes.is_empty() {
            undo(args, &remains.pending, &controller)?;
        }
        if !remains.uncleared.is_empty() {
            let left = list(&remains.uncleared);
            let message = format!("on {machine}, spectax could not:\n{}", left.trim_end());
            return Err(Error::failed(message).hint("do that by hand, as root if need be"));
        }
    }
    Ok(())
}

fn undo(args: &RestoreArgs, pending: &Pending, controller: &Controller) -> Result<()> {
    let machine = &args.on;
    let plan = format!("To restore {machine}:\n{}", list(&pending.changes));
    let consents = (args.allow_system_changes || !pending.needs_switching)
        && (args.allow_reboot || !pending.needs_reboot);
    if !consents {
        output::log(plan.trim_end());
        let command = machine.restore_command(pending);
        return Err(Error::usage(format!(
            "{machine} is still changed, and restoring it needs your consent"
        ))
        .hint(format!("use `{command}`")));
    }
    let Some(undone) = restore::undo(machine, controller).map_err(Ended::error)? else {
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
