//! What every part of a run may use: the way to the machines, the user's consent, and a listener.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::agent::{Agent, Booted, Line};
use super::ended::{Cancel, Flow};
use crate::agent::machine::Root;
use crate::plan::Machine;
use crate::record::results::Record;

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
    pub fn flags(self) -> impl Iterator<Item = &'static str> {
        let system = self.allow_system_changes;
        (self.allow_reboot.then_some("--allow-reboot").into_iter())
            .chain(system.then_some("--allow-system-changes"))
    }

    pub fn resume_command(self, results: &Path) -> String {
        let path = results.to_string_lossy();
        let mut words = vec!["spectax", "resume", &path];
        self.flags().for_each(|flag| words.push(flag));
        shlex::try_join(words).unwrap_or_default()
    }
}

/// All that a run tells. None comes inside a timed stretch.
pub enum Event<'a> {
    /// For the results file: a round, a warning, a change that is about to be made.
    Record(&'a Record),
    Notice(String),
    Progress {
        spent: Duration,
        left: Duration,
        doing: String,
    },
    Rebooting {
        machine: Machine,
        into: String,
    },
}

/// Machines and time. Tests put a model behind it.
pub trait World {
    /// Starts an agent. With a `deadline` the attempt is unattended: it asks nothing, and fails by then.
    fn connect(
        &self,
        machine: &Machine,
        as_root: bool,
        deadline: Option<Instant>,
        cancel: &Cancel,
    ) -> Flow<Box<dyn Line>>;

    fn now(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&self, time: Duration) {
        std::thread::sleep(time);
    }
}

#[derive(Clone)]
pub struct Controller {
    pub world: Rc<dyn World>,
    /// The machine that the controller itself runs on.
    pub root: Root,
    /// Where the private halves of runs are kept.
    pub state_folder: Option<PathBuf>,
    pub consent: Consent,
    pub cancel: Cancel,
    pub listener: Rc<dyn Fn(&Event)>,
}

impl Controller {
    pub fn notice(&self, text: impl Into<String>) {
        (self.listener)(&Event::Notice(text.into()));
    }

    /// A new agent there, as the user.
    pub fn connect(&self, machine: &Machine) -> Flow<Agent> {
        let line = self.world.connect(machine, false, None, &self.cancel)?;
        Ok(Agent::new(line))
    }

    pub fn inspect(&self, machine: &Machine) -> Flow<Booted> {
        Booted::new(self.connect(machine)?)
    }

    /// A new agent that may change the machine. Workloads are not for it.
    pub fn connect_as_root(&self, machine: &Machine, within: Option<Duration>) -> Flow<Agent> {
        let deadline = within.map(|time| self.world.now() + time);
        let line = self.world.connect(machine, true, deadline, &self.cancel)?;
        Ok(Agent::new(line))
    }
}
