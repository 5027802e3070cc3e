//! The controller's hold on a machine that reboots: a root agent, found again after each boot.

use std::time::Duration;

use crate::agent::machine::boot::{Boot, LONGEST_UPDATE};
use crate::agent::protocol::{Attend, Call, IsUpdating, Reboot, WhichBoot};
use crate::error::{Error, ErrorKind};
use crate::plan::Machine;
use crate::quantity::about;
use crate::run::agent::Agent;
use crate::run::controller::Controller;
use crate::run::ended::Flow;

/// The seconds between logins double up to this. `ufw limit` shuts out a sixth connection within
/// 30 s, and a boot that is reached takes up to three.
const LONGEST_PAUSE: u32 = 16;
/// For one login, with the agent's files.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(180);

pub struct Rebooter {
    controller: Controller,
    machine: Machine,
    /// How long a boot may take. The dead-man timer ticks this often.
    boot_timeout: Duration,
    agent: Option<Agent>,
    /// The id of a boot that was told to end, and is not yet known to have.
    ending: Option<String>,
    /// It was waited for in vain, and does not answer.
    pub is_lost: bool,
}

impl Rebooter {
    pub const BOOT_TIMEOUT: Duration = Duration::from_secs(600);

    pub fn new(machine: &Machine, boot_timeout: Duration, controller: &Controller) -> Self {
        Self {
            controller: controller.clone(),
            machine: machine.clone(),
            boot_timeout,
            agent: None,
            ending: None,
            is_lost: false,
        }
    }

    pub fn call<C: Call>(&mut self, call: C) -> Flow<C::Answer> {
        match &mut self.agent {
            Some(agent) => agent,
            none => none.insert(self.controller.connect_as_root(&self.machine, None)?),
        }
        .call(call)
    }

    /// The agent may be in the middle of a request, or gone with its connection.
    pub fn hang_up(&mut self) {
        self.agent = None;
    }

    /// Needs the machine's lock. Returns as the shutdown starts.
    pub fn reboot(&mut self, from: &Boot) -> Flow<()> {
        // Interrupted halfway, we could not tell whether to wait for a new boot.
        match (self.controller.cancel.clone()).shielded(|| self.call(Reboot {})) {
            Ok(Err(error)) if error.kind != ErrorKind::Interrupted => return Err(error.into()),
            // The shutdown may well end the agent before it answers.
            _ => self.ending = Some(from.id.clone()),
        }
        self.hang_up();
        Ok(())
    }

    /// The boot that the machine is in, waiting for a new one after `reboot`. A trial is kept
    /// from its dead-man timer from here on.
    pub fn reach(&mut self) -> Flow<Boot> {
        if self.agent.is_none() && self.machine != Machine::Local {
            self.await_login()?;
        }
        let now = self.call(WhichBoot {})?;
        if now.nonce().is_some() {
            let boot_timeout = self.boot_timeout;
            self.call(Attend { boot_timeout })?;
        }
        Ok(now)
    }

    fn await_login(&mut self) -> Flow<()> {
        // A trial that nobody can reach takes one boot, one tick of its timer and another boot.
        let limit = self.boot_timeout * 3;
        let (world, machine) = (&self.controller.world, &self.machine);
        let (start, mut pause) = (world.now(), 1);
        loop {
            let login = (self
                .controller
                .connect_as_root(machine, Some(LONGEST_ATTEMPT)))
            .and_then(|mut agent| Ok((agent.call(WhichBoot {})?, agent)));
            let failure = match login {
                // ssh can still reach the old boot while that shuts down.
                Ok((now, _)) if self.ending.as_ref() == Some(&now.id) => None,
                Ok((_, agent)) => {
                    (self.agent, self.ending) = (Some(agent), None);
                    return Ok(());
                }
                Err(ended) => Some(ended.error()),
            };
            self.controller.cancel.check()?;
            if world.now() - start > limit {
                (self.ending, self.is_lost) = (None, failure.is_some());
                return Err(self.gave_up(limit, failure).into());
            }
            pause = (2 * pause).min(LONGEST_PAUSE);
            self.wait(pause)?;
        }
    }

    /// A reboot would cut a package manager off, and leave the system half updated.
    pub fn await_updates(&mut self) -> Flow<()> {
        const PAUSE: u32 = 2;
        for nth in 0..LONGEST_UPDATE.as_secs() / u64::from(PAUSE) {
            if !self.call(IsUpdating {})? {
                break;
            }
            if nth == 0 {
                let (machine, longest) = (&self.machine, about(LONGEST_UPDATE));
                self.controller.notice(format!(
                    "A package manager is at work on {machine}. Waiting for it, for up to {longest}."
                ));
            }
            self.wait(PAUSE)?;
        }
        Ok(())
    }

    fn wait(&self, seconds: u32) -> Flow<()> {
        (0..seconds).try_for_each(|_| {
            self.controller.world.sleep(Duration::from_secs(1));
            self.controller.cancel.check()
        })
    }

    fn gave_up(&self, limit: Duration, failure: Option<Error>) -> Error {
        let (machine, limit) = (&self.machine, about(limit));
        Error::failed(match failure {
            None => {
                format!("{machine} was told to reboot, and is still in the same boot after {limit}")
            }
            Some(failure) => format!(
                "{machine} has not come back within {limit}, so its state is UNKNOWN. It may hang \
                 in a trial boot, with mitigations off. A power cycle boots its default entry, \
                 which was not touched. The last attempt: {failure}"
            ),
        })
    }
}
