//! The targets of a run, and getting them into the state that a stop asks for.

use std::collections::BTreeMap;
use std::time::Instant;

use super::reboots::Reboots;
use super::switches::Switches;
use super::{Consent, Observer, Saved, effect, others};
use crate::agent::factor::HOST_PREFIX;
use crate::agent::factor::boot::{self, BootPlan};
use crate::agent::guest::NetworkCard;
use crate::agent::machine::Root;
use crate::agent::workload::{Needs, Role, Spec, Visit};
use crate::agent::{Measured, Request};
use crate::error::{Error, ErrorKind, Result};
use crate::host::HostState;
use crate::plan::schedule::{self, Stop};
use crate::plan::{Draft, Experiment, Targets};
use crate::record::results::Writer;
use crate::record::{Code, Levels, Warning};
use crate::run::target::{Agent, Guests};

/// The state that a stop was found in.
pub struct Proven {
    /// The machine or guest that does the work.
    pub host: HostState,
    /// The boot and system factors as read back.
    pub state: String,
    pub warnings: Vec<Warning>,
}

/// An agent, and the state that its machine booted into.
pub struct Booted {
    pub agent: Agent,
    pub host: HostState,
}

impl Booted {
    pub fn new(mut agent: Agent) -> Result<Self> {
        Ok(Self {
            host: agent.call(&Request::Inspect)?,
            agent,
        })
    }
}

pub struct Stage {
    /// Dropped before the machine under it.
    guest: Option<Booted>,
    guests: Option<Guests>,
    machine: Booted,
    peers: BTreeMap<Role, Agent>,
    reboots: Option<Reboots>,
    /// With guests, the state that each of the host's levels booted into.
    host_boots: Vec<(Levels, HostState)>,
    switches: Switches,
    /// Whether each round needs boots of its own.
    boots: bool,
    /// The stop that was entered last, and its round.
    at: Option<(Stop, u32)>,
    unsupported: Vec<(usize, Error)>,
    /// What earlier runs have left changed.
    left_changed: Vec<Warning>,
    /// Whether this run takes the machine's lock.
    locks: bool,
    /// The end of a hard budget.
    pub deadline: Option<Instant>,
}

impl Stage {
    /// The state of a default boot of the machine or guest that would do the work.
    pub fn survey(draft: &Draft, in_guest: bool) -> Result<HostState> {
        let (targets, boot_timeout) = (&draft.targets, draft.options.boot_timeout);
        let agent = match targets.vm.clone().filter(|_| in_guest) {
            Some(settings) => {
                Guests::new(targets.on.clone(), settings, Needs::default(), boot_timeout)
                    .boot(&BootPlan::default(), None)?
            }
            None => targets.on.connect()?,
        };
        Ok(Booted::new(agent)?.host)
    }

    /// Connects to every machine and checks that the workloads can run. Changes nothing.
    pub fn new(experiment: &Experiment) -> Result<Self> {
        let Targets { on, vm, roles } = &experiment.targets;
        let mut machine = Booted::new(on.connect()?)?;
        let mut unsupported = Vec::new();
        let mut needs = Needs::default();
        for (index, spec) in experiment.workloads.iter().enumerate() {
            needs = needs.and(spec.build()?.needs());
            // A guest sees its host's programs, but has a kernel, memory and disk of its own.
            match machine.agent.call::<()>(&Request::Check(spec.clone())) {
                Err(error) if error.kind == ErrorKind::Unsupported => {
                    unsupported.extend(vm.is_none().then_some((index, error)))
                }
                checked => {
                    checked.map_err(|error| error.at(format_args!("workload {}", spec.name)))?
                }
            }
        }
        let elsewhere = roles
            .iter()
            .filter(|(_, machine)| *machine != on || vm.is_some());
        let mut peers: BTreeMap<Role, Agent> = elsewhere
            .map(|(role, machine)| Ok((*role, machine.connect()?)))
            .collect::<Result<_>>()?;
        let boot_timeout = experiment.options.boot_timeout;
        let mut guests = (vm.clone()).map(|vm| Guests::new(on.clone(), vm, needs, boot_timeout));
        if let Some(guests) = guests.as_mut().filter(|_| !peers.is_empty()) {
            let client = peers.get_mut(&Role::Client);
            let afar = client.filter(|_| roles.get(&Role::Client) != Some(on));
            let client = afar.map(|agent| agent.call(&Request::Locate)).transpose()?;
            guests.card = Some(NetworkCard { client });
        }
        let switches = Switches::new(experiment);
        Ok(Self {
            guest: None,
            guests,
            peers,
            reboots: Reboots::new(experiment, switches.needs_consent()),
            locks: switches.needs_consent() || experiment.reboots(),
            left_changed: Vec::new(),
            host_boots: Vec::new(),
            switches,
            machine,
            boots: experiment.boots(),
            at: None,
            unsupported,
            deadline: None,
        })
    }

    /// The workloads that cannot run here, by index, and why.
    pub fn unsupported(&self) -> &[(usize, Error)] {
        &self.unsupported
    }

    /// See `others::look`.
    pub fn look_for_other_runs(
        &mut self,
        targets: &Targets,
        run: Option<&str>,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let peers = self.peers.iter_mut();
        let peers = peers.filter_map(|(role, agent)| Some((targets.roles.get(role)?, agent)));
        let peers = peers.filter(|(machine, _)| **machine != targets.on);
        for (machine, agent) in peers.chain([(&targets.on, &mut self.machine.agent)]) {
            self.left_changed
                .extend(others::look(machine, agent, run, observer)?);
        }
        Ok(())
    }

    /// Every change and boot that the run would make, after checking that guests can start.
    pub fn describe(&mut self, experiment: &Experiment) -> Result<Vec<String>> {
        let mut lines = match &mut self.reboots {
            Some(reboots) => reboots.changes(&mut self.machine)?,
            None => Vec::new(),
        };
        lines.extend(self.switches.changes());
        let mut stops = schedule::stops(experiment, 0);
        stops.sort_by_key(|stop| stop.variants.first().copied());
        for levels in stops.iter().filter_map(|stop| stop.guest.as_ref()) {
            let Some(guests) = &mut self.guests else {
                break;
            };
            let line = format!(
                "boot a guest: {}",
                guests.describe(&BootPlan::new(levels)?)?
            );
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        Ok(lines)
    }

    /// Refuses what the user has not allowed or the target cannot do.
    pub fn check(&mut self, consent: Consent, observer: &mut dyn Observer) -> Result<()> {
        self.switches.check(consent)?;
        match &mut self.reboots {
            Some(reboots) => reboots.check(&mut self.machine, consent, observer),
            None => Ok(()),
        }
    }

    /// For a new run only: a resumed one may be in a trial boot, which shows no default state.
    pub fn check_effect(&self, experiment: &Experiment) -> Result<()> {
        effect::check_beforehand(experiment, &self.machine.host)
    }

    /// Takes up a run that may have left the machine in a trial boot. It comes before `check`.
    pub fn recall(&mut self, saved: &Saved) {
        if let Some(reboots) = &mut self.reboots {
            reboots.recall(saved);
        }
    }

    /// A round never reuses a boot where boots are what is compared.
    pub fn enter(
        &mut self,
        stop: &Stop,
        round: u32,
        saved: &mut Saved,
        writer: &mut Writer,
        observer: &mut dyn Observer,
    ) -> Result<Proven> {
        let before = self
            .at
            .replace((stop.clone(), round))
            .filter(|(_, was)| *was == round || !self.boots)
            .map(|(before, _)| before);
        let same_machine = before
            .as_ref()
            .is_some_and(|before| before.machine == stop.machine);
        if !same_machine || before.is_some_and(|before| before.guest != stop.guest) {
            self.guest = None;
        }
        let mut states = Vec::new();
        let mut warnings = self.left_changed.clone();
        if let Some(reboots) = &mut self.reboots {
            if !same_machine {
                self.switches.restore(observer)?;
                // A role on the host of the guests goes down with it.
                let Targets { on, roles, .. } = saved.experiment.targets.clone();
                let ended = self
                    .peers
                    .extract_if(.., |role, _| roles.get(role) == Some(&on));
                let ended = Vec::from_iter(ended.map(|(role, _)| role));
                reboots.boot(&mut self.machine, &stop.machine, saved, writer, observer)?;
                for role in ended {
                    self.peers.insert(role, on.connect()?);
                }
            }
            states.push(boot::prove(&stop.machine, &self.machine.host)?);
            if self.guests.is_some() {
                warnings.extend(self.warnings_of_host(&stop.machine));
            }
        }
        if let (Some(levels), Some(guests)) = (&stop.guest, &mut self.guests) {
            let guest = match self.guest.take() {
                Some(guest) => guest,
                None => Booted::new(guests.boot(&BootPlan::new(levels)?, self.deadline)?)?,
            };
            if self.boots {
                states.push(format!("guest: {}", boot::prove(levels, &guest.host)?));
            }
            self.guest = Some(guest);
            warnings.extend(guests.warnings());
            // A resumed run must not mix emulated rounds with real ones.
            if let Some(vm) = saved
                .experiment
                .targets
                .vm
                .as_mut()
                .filter(|vm| vm.accel != guests.accel())
            {
                vm.accel = guests.accel();
                let _ = saved.store();
            }
        }
        let worker = self.guest.as_mut().unwrap_or(&mut self.machine);
        let mut proven = Proven {
            host: worker.host.clone(),
            state: states.join("; "),
            warnings,
        };
        if self.switches.set(worker, stop, &mut proven, writer)? || Root::current().is_fake() {
            let message = "SPECTAX_ROOT is set, so the machine's state and switches were a model's, and the kernel that did the work never changed.";
            proven.warnings.push(Warning::new(Code::Simulated, message));
        }
        Ok(proven)
    }

    /// The results file knows only the guests' states, so the host's boots are judged here.
    fn warnings_of_host(&mut self, levels: &Levels) -> Vec<Warning> {
        if self.host_boots.iter().all(|(seen, _)| seen != levels) {
            (self.host_boots).push((levels.clone(), self.machine.host.clone()));
        }
        let boots = Vec::from_iter(self.host_boots.iter().map(|(levels, host)| (levels, host)));
        let of_host = |warning: Warning| {
            let levels = warning.levels.iter().flat_map(Levels::iter);
            let levels = levels.map(|(factor, level)| (format!("{HOST_PREFIX}{factor}"), level));
            Warning::new(warning.code, format!("On the host, {}", warning.message))
                .of_levels(levels.collect())
        };
        boot::warnings(&boots).into_iter().map(of_host).collect()
    }

    pub fn measure(&mut self, spec: &Spec, visit: Visit) -> Result<Measured> {
        let request = Request::Measure {
            workload: spec.clone(),
            visit,
            remote: self.peers.keys().copied().collect(),
        };
        let worker = &mut self.guest.as_mut().unwrap_or(&mut self.machine).agent;
        worker.deadline = self.deadline;
        let measured = worker.call_with(&request, |role, job| {
            let Some(role) = role else {
                return self.switches.drop_caches().map(|()| job);
            };
            let peer = self
                .peers
                .get_mut(&role)
                .ok_or_else(|| Error::failed("that role has no machine"))?;
            peer.deadline = self.deadline;
            peer.call(&Request::Assist {
                workload: spec.clone(),
                job,
            })
        });
        worker.deadline = None;
        let measured = measured?;
        self.switches.still_hold(worker)?;
        if !self.locks {
            others::still_alone(&mut self.machine.agent)?;
        }
        Ok(measured)
    }

    /// Returns the machine to its original state and proves it. The agent that measured may be
    /// in the middle of a request, so it is let go first.
    pub fn leave(
        self,
        failure: Option<&Error>,
        saved: &mut Saved,
        writer: &mut Writer,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let Self {
            guest,
            machine,
            peers,
            reboots,
            mut switches,
            ..
        } = self;
        drop((guest, peers, machine));
        let restored = switches.restore(observer);
        let finish = |mut reboots: Reboots| reboots.finish(failure, saved, writer, observer);
        reboots.map_or(Ok(()), finish).and(restored)
    }
}
