//! Runs an experiment round by round. It works out what to do next from the results file alone,
//! because a reboot of the local machine ends the controller.

mod effect;
mod ledger;
mod others;
mod reboots;
mod rounds;
mod saved;
mod stage;
mod switches;
pub mod target;

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

pub use reboots::abandon;
pub use saved::Saved;
pub use stage::Stage;

use crate::agent::Hello;
use crate::error::{Error, Result};
use crate::plan::Experiment;
use crate::record::results::{self, Header, Record, Writer};

/// What the user allowed on this command line. It is never read from a file.
#[derive(Debug, Clone, Copy, Default, clap::Args)]
pub struct Consent {
    /// Let system factors change the target's settings; they are restored at the end
    #[arg(long)]
    pub allow_system_changes: bool,
    /// Let boot factors reboot the target into one-shot entries; it ends in its default boot
    #[arg(long)]
    pub allow_reboot: bool,
}

impl Consent {
    /// As the user gave them.
    fn flags(self) -> Vec<&'static str> {
        let reboot = self.allow_reboot.then_some("--allow-reboot");
        let system = self
            .allow_system_changes
            .then_some("--allow-system-changes");
        reboot.into_iter().chain(system).collect()
    }

    pub fn resume_command(self, results: &Path) -> String {
        let path = results.to_string_lossy();
        let words = ["spectax", "resume", &path].into_iter().chain(self.flags());
        shlex::try_join(words).unwrap_or_default()
    }
}

/// Whoever watches the run. It is called only between timed stretches.
pub trait Observer {
    fn log(&mut self, line: &str);
    fn progress(&mut self, spent: Duration, left: Duration, doing: &str);
}

/// Starts the results file of a new run, and the private state that `resume` needs.
pub fn create(
    path: &Path,
    experiment: &Experiment,
    observer: &mut dyn Observer,
) -> Result<(Writer, Saved)> {
    let saved = Saved::new(experiment)?;
    if let Err(error) = saved.store() {
        observer.log(&format!("This run cannot be resumed: {error}"));
    }
    let Hello { version, linkage } = Hello::mine();
    let header = Header {
        version: results::VERSION,
        tool: version,
        id: saved.id.clone(),
        started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        seed: experiment.seed,
        linkage,
        experiment: experiment.outline(),
    };
    let writer = Writer::create(path, header).inspect_err(|_| saved.remove())?;
    Ok((writer, saved))
}

/// Runs the rounds that are still to do, and returns the targets to their original state
/// whatever happens. A hard budget counts from `started`.
pub fn run(
    mut stage: Stage,
    saved: &mut Saved,
    writer: &mut Writer,
    observer: &mut dyn Observer,
    started: Instant,
) -> Result<()> {
    let ran = rounds::run(&mut stage, saved, writer, observer, started);
    let synced = writer.sync();
    let left = stage.leave(ran.as_ref().err(), saved, writer, observer);
    let reason = match (ran, left) {
        (Ok(reason), Ok(())) => reason,
        (Err(error), Ok(())) | (Ok(_), Err(error)) => return Err(error),
        // The state of the machine matters more than why the run stopped.
        (Err(cause), Err(error)) => {
            return Err(Error {
                message: format!("{cause}\nand then {error}"),
                ..error
            });
        }
    };
    synced?;
    writer.append(Record::Done {
        reason: reason.to_owned(),
    })?;
    saved.remove();
    Ok(())
}
