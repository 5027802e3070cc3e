use super::{Exit, output};
use crate::agent::machine::Pending;
use crate::agent::machine::boot::{Boot, Resumer};
use crate::agent::process;
use crate::agent::{BootRequest, Request, SystemRequest};
use crate::error::{Error, Result};
use crate::plan::Machine;
use crate::prose::printable_lines;
use crate::run::target::Rebooter;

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

pub fn run(args: &RestoreArgs) -> Result<Exit> {
    process::stop_on_signals()?;
    let machine = &args.on;
    // As the user first: most machines need nothing, and then no root either.
    let pending: Pending = machine
        .connect()?
        .call(&Request::System(SystemRequest::Pending))?;
    if pending.busy && pending.resumes {
        let stop = format!(
            "`sudo {}` there ends it, and restores the machine",
            Resumer::STOP
        );
        return Err(Pending::busy_error(machine).hint(stop));
    }
    if pending.busy {
        return Err(Pending::busy_error(machine));
    }
    if pending.changes.is_empty() {
        output::print(&format!("Nothing is left changed on {machine}.\n"))?;
        return Ok(Exit::Done);
    }
    let plan = format!("To restore {machine}:\n{}", list(&pending.changes));
    if args.dry_run {
        output::print(&plan)?;
        return Ok(Exit::Done);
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
    let mut rebooter = Rebooter::new(machine, Rebooter::BOOT_TIMEOUT);
    rebooter.system::<()>(SystemRequest::TakeOver)?;
    let restore = SystemRequest::Restore {
        only_switches: false,
    };
    let mut undone: Vec<String> = process::undisturbed(|| rebooter.system(restore))?;
    let now: Boot = rebooter.boot(BootRequest::Now)?;
    if now.nonce().is_some() {
        output::log(&format!("Rebooting {machine} into its default entry."));
        rebooter.reboot(&now)?;
        if *machine == Machine::Local {
            output::log("After the boot, `spectax restore` proves that nothing is left.");
            return Ok(Exit::Done);
        }
        rebooter
            .reach()?
            .must_be_no_trial()
            .map_err(|error| error.at(machine))?;
        undone.push("reboot into the default entry".to_owned());
    }
    output::print(&format!(
        "Restored {machine}, and read it back:\n{}",
        list(&undone)
    ))?;
    Ok(Exit::Done)
}

fn list(changes: &[String]) -> String {
    let line = |change: &String| format!("  {}\n", printable_lines(change));
    changes.iter().map(line).collect()
}
