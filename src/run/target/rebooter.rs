//! The controller's hold on a machine that reboots: a root agent, found again after each boot.

use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::Agent;
use crate::agent::machine::boot::Boot;
use crate::agent::process;
use crate::agent::{BootRequest, Request, SystemRequest};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::Machine;
use crate::quantity::about;

const PAUSE: Duration = Duration::from_secs(1);
/// For one login, with the agent's files.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(180);

pub struct Rebooter {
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

    pub fn new(machine: &Machine, boot_timeout: Duration) -> Self {
        Self {
            machine: machine.clone(),
            boot_timeout,
            agent: None,
            ending: None,
            is_lost: false,
        }
    }

    pub fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        let agent = match &mut self.agent {
            Some(agent) => agent,
            none => none.insert(self.machine.connect_as_root()?),
        };
        agent.call(request)
    }

    pub fn boot<T: DeserializeOwned>(&mut self, request: BootRequest) -> Result<T> {
        self.call(&Request::Boot(request))
    }

    pub fn system<T: DeserializeOwned>(&mut self, request: SystemRequest) -> Result<T> {
        self.call(&Request::System(request))
    }

    /// The agent may be in the middle of a request, or gone with its connection.
    pub fn hang_up(&mut self) {
        self.agent = None;
    }

    /// Needs the machine's lock. Returns as the shutdown starts.
    pub fn reboot(&mut self, from: &Boot) -> Result<()> {
        // Interrupted halfway, we could not tell whether to wait for a new boot.
        match process::undisturbed(|| self.boot::<Result<()>>(BootRequest::Reboot)) {
            Ok(Err(error)) if error.kind != ErrorKind::Interrupted => return Err(error),
            // The shutdown may well end the agent before it answers.
            _ => self.ending = Some(from.id.clone()),
        }
        self.hang_up();
        Ok(())
    }

    /// The boot that the machine is in, waiting for a new one after `reboot`. A trial is kept
    /// from its dead-man timer from here on.
    pub fn reach(&mut self) -> Result<Boot> {
        if self.agent.is_none() && self.machine != Machine::Local {
            self.await_login()?;
        }
        let now: Boot = self.boot(BootRequest::Now)?;
        if now.nonce().is_some() {
            let boot_timeout = self.boot_timeout;
            self.boot::<()>(BootRequest::Attend { boot_timeout })?;
        }
        Ok(now)
    }

    fn await_login(&mut self) -> Result<()> {
        // A trial that nobody can reach takes one boot, one tick of its timer and another boot.
        let limit = self.boot_timeout * 3;
        let start = Instant::now();
        loop {
            let attempt = Instant::now() + LONGEST_ATTEMPT;
            let login = (self.machine.connect_with(true, Some(attempt))).and_then(|mut agent| {
                let now: Boot = agent.call(&Request::Boot(BootRequest::Now))?;
                Ok((agent, now))
            });
            let failure = match login {
                // ssh can still reach the old boot while that shuts down.
                Ok((_, now)) if self.ending.as_ref() == Some(&now.id) => None,
                Ok((agent, _)) => {
                    (self.agent, self.ending) = (Some(agent), None);
                    return Ok(());
                }
                Err(error) => Some(error),
            };
            if process::stopping() {
                return Err(Error::interrupted());
            }
            if start.elapsed() > limit {
                (self.ending, self.is_lost) = (None, failure.is_some());
                return Err(self.gave_up(limit, failure));
            }
            std::thread::sleep(PAUSE);
        }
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
