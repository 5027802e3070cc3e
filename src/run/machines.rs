//! The machines of a run, and getting them into the state that a batch asks for.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::Value;

use super::agent::{Agent, Booted};
use super::controller::Controller;
use super::ended::{Ended, Flow};
use super::guests::Guests;
use super::others;
use super::reboots::{NO_BOOT, RebootState, Reboots};
use super::recorder::Proven;
use super::saved::RunFiles;
use super::switches::Switches;
use super::visit::{Cut, Visits, Wait};
use crate::agent::factor::boot::{self, BootPlan};
use crate::agent::guest::NetworkCard;
use crate::agent::protocol::{Assist, CheckWorkload, Finish, Locate, Measure, Measured};
use crate::agent::workload::{Needs, Role, Spec, Turns, Visit};
use crate::error::{Error, ErrorKind};
use crate::host::HostState;
use crate::plan::schedule::{self, Batch};
use crate::plan::{Draft, Experiment, Targets};
use crate::record::{Code, Levels, Proof, Warning};

pub struct Machines {
    controller: Controller,
    /// Dropped before the machine under them.
    guests: Option<Guests>,
    machine: Booted,
    peers: BTreeMap<Role, Agent>,
    reboots: Option<Reboots>,
    switches: Switches,
    /// The machine's boot factors when it was last booted, and that round.
    entered: Option<(Levels, u32)>,
    pub obstacles: Obstacles,
}

/// What was found on connecting.
#[derive(Default)]
pub struct Obstacles {
    /// The workloads that cannot run here, by index, and why.
    pub unsupported: Vec<(usize, Error)>,
    pub warnings: Vec<Warning>,
}

/// The state of a default boot of the machine or guest that would do the work.
pub fn survey(draft: &Draft, controller: &Controller) -> Flow<HostState> {
    let (targets, options) = (&draft.targets, &draft.options);
    let mut guests = Guests::new(targets, options, Needs::default(), controller);
    // A factor with one level, such as the CPU's model, is a part of the guest.
    let fixed = draft.factors.iter().filter(|it| it.levels.len() == 1);
    let default: Levels = fixed.map(|it| (&it.name, &it.levels[0])).collect();
    if let Some(guests) = &mut guests {
        guests.keep(&[&default], None)?;
    }
    Ok(match guests.as_mut().and_then(|it| it.get(&default)) {
        Some(guest) => guest.host.clone(),
        None => controller.inspect(&targets.on)?.host,
    })
}

impl Machines {
    /// Checks that the workloads can run, and that no run but the one with the id `run` is
    /// changing a machine. Changes nothing.
    pub fn connect(
        experiment: &Experiment,
        run: Option<&str>,
        controller: &Controller,
    ) -> Flow<Self> {
        let Targets { on, vm, roles } = &experiment.targets;
        let mut machine = controller.inspect(on)?;
        let (mut obstacles, mut needs) = (Obstacles::default(), Needs::default());
        let vital = experiment.vital().workloads.into_iter().enumerate();
        for ((index, workload), spec) in vital.zip(&experiment.workloads) {
            needs = needs.and(spec.build()?.needs());
            match machine.agent.call(CheckWorkload { workload }) {
                // A guest sees its host's programs, but has a kernel, memory and disk of its own.
                Err(Ended::Failed(error)) if error.kind == ErrorKind::Unsupported => {
                    (obstacles.unsupported).extend(vm.is_none().then_some((index, error)));
                }
                checked => checked.map_err(|end| end.at(format_args!("workload {}", spec.name)))?,
            }
        }
        let mut guests = Guests::new(&experiment.targets, &experiment.options, needs, controller);
        let (mut peers, mut client) = (BTreeMap::new(), None);
        for (role, place) in roles.iter().filter(|(_, at)| *at != on || vm.is_some()) {
            let agent = peers.entry(*role).or_insert(controller.connect(place)?);
            if place != on {
                (obstacles.warnings).extend(others::look(place, agent, run, controller)?);
                if *role == Role::Client && vm.is_some() {
                    client = Some(agent.call(Locate {})?);
                }
            }
        }
        if let Some(guests) = guests.as_mut().filter(|_| !peers.is_empty()) {
            guests.order.card = Some(NetworkCard { client });
        }
        if let Some(guests) = &mut guests {
            (obstacles.warnings).extend(guests.find_room(experiment, &mut machine.agent)?);
        }
        (obstacles.warnings).extend(others::look(on, &mut machine.agent, run, controller)?);
        Ok(Self {
            controller: controller.clone(),
            guests,
            machine,
            peers,
            reboots: None,
            switches: Switches::new(experiment, controller),
            entered: None,
            obstacles,
        })
    }

    pub fn host(&self) -> &HostState {
        &self.machine.host
    }

    /// Finds how a machine that has to reboot boots by default, unless `state` knows.
    pub fn survey_boot(&mut self, experiment: &Experiment, state: Option<RebootState>) -> Flow<()> {
        if experiment.reboots() {
            let (machine, controller) = (&mut self.machine, &self.controller);
            self.reboots = Some(Reboots::survey(experiment, state, machine, controller)?);
        }
        Ok(())
    }

    /// Refuses what the user has not allowed or the target cannot do.
    pub fn check(&mut self, experiment: &Experiment, state: Option<RebootState>) -> Flow<()> {
        self.switches.check()?;
        if experiment.reboots() && !self.controller.consent.allow_reboot {
            return Err(Error::usage("a boot factor changes only with a boot").hint(
                "add --vm to boot throw-away guests, or --allow-reboot to reboot the machine itself",
            ).into());
        }
        self.survey_boot(experiment, state)?;
        Ok(self.reboots.as_ref().map_or(Ok(()), Reboots::check)?)
    }

    /// Every change and boot that the run would make, after checking that guests can start.
    pub fn describe(&self, experiment: &Experiment) -> Flow<Vec<String>> {
        let reboots = self.reboots.as_ref();
        let mut lines = reboots.map_or(Ok(Vec::new()), Reboots::changes)?;
        lines.extend(self.switches.changes());
        let mut batches = schedule::batches(&experiment.vital(), 0);
        batches.sort_by_key(|batch| batch.variants.first().copied());
        let boots = batches.iter().map(|batch| batch.guest.as_ref());
        for (levels, guests) in boots.filter_map(|levels| levels.zip(self.guests.as_ref())) {
            let line = guests.describe(&BootPlan::new(levels)?)?;
            lines.push(format!("boot a guest: {line}"));
        }
        Ok(crate::prose::distinct(lines))
    }

    /// How many guests may run at once.
    pub fn room(&self) -> usize {
        self.guests.as_ref().map_or(1, |guests| guests.room)
    }

    /// Boots what these batches run in, which share the machine's boot. A round never reuses a boot
    /// where boots are what is compared.
    pub fn boot(
        &mut self,
        batches: &[Batch],
        deadline: Option<Instant>,
        files: &mut RunFiles,
    ) -> Flow<()> {
        let Some(levels) = batches.first().map(|batch| &batch.machine) else {
            return Ok(());
        };
        let (round, boots) = (files.so_far().rounds, files.saved.experiment.boots());
        let before = self.entered.replace((levels.clone(), round));
        if !before.is_some_and(|(before, was)| before == *levels && (was == round || !boots)) {
            if let Some(guests) = &mut self.guests {
                guests.keep(&[], deadline)?;
            }
            if let Some(reboots) = &mut self.reboots {
                self.switches.restore()?;
                // A role on the host of the guests goes down with it.
                let Targets { on, roles, .. } = files.saved.experiment.targets.clone();
                let ended = (self.peers).extract_if(.., |role, _| roles.get(role) == Some(&on));
                let ended = Vec::from_iter(ended.map(|(role, _)| role));
                let booted = reboots.boot(&mut self.machine, levels, files);
                booted.map_err(|ended| {
                    ended.explained(|error| match error.blame {
                        Some(_) => error.blaming(&batches[0].variants, NO_BOOT),
                        None => error,
                    })
                })?;
                for role in ended {
                    self.peers.insert(role, self.controller.connect(&on)?);
                }
            }
        }
        let Some(guests) = &mut self.guests else {
            return Ok(());
        };
        if let Err(ended) = guests.keep(&schedule::guests(batches), deadline) {
            // They are waited for in this order.
            let is_down = |batch: &&Batch| batch.guest.iter().any(|it| guests.get(it).is_none());
            let variants = batches
                .iter()
                .find(is_down)
                .map_or(&[][..], |it| &it.variants);
            return Err(ended.explained(|error| error.blaming(variants, NO_BOOT)));
        }
        // A resumed run must not mix emulated rounds with real ones.
        let vm = files.saved.experiment.targets.vm.as_mut();
        if let Some(vm) = vm.filter(|vm| vm.accel != guests.order.settings.accel) {
            vm.accel = guests.order.settings.accel;
            let _ = files.save(self.reboots.as_ref().map(|reboots| &reboots.state));
        }
        Ok(())
    }

    /// Sets the system factors of a batch that is booted, and proves its whole state.
    pub fn enter(&mut self, batch: &Batch, files: &mut RunFiles) -> Flow<Proven> {
        let mut proven = Proven::default();
        if self.reboots.is_some() {
            (proven.states).push(boot::prove(&batch.machine, &self.machine.host)?);
            if let Some(guests) = &mut self.guests {
                proven.warnings = guests.warnings_of_host(&batch.machine, &self.machine.host);
            }
        }
        let mut worker = &mut self.machine;
        if let (Some(levels), Some(guests)) = (&batch.guest, &mut self.guests) {
            (proven.warnings).extend(guests.caveats(levels, &worker.host)?);
            let guest = guests.get(levels);
            worker = guest.ok_or_else(|| Error::failed("the guest was not booted"))?;
            if files.saved.experiment.boots() {
                let proof = boot::prove(levels, &worker.host)?;
                proven.states.push(Proof(format!("guest: {proof}")));
            }
        }
        proven.host = worker.host.clone();
        let modelled = (self.switches).set(&mut worker.agent, batch, &mut proven, files)?;
        if modelled || self.controller.root.is_model() {
            let message = "SPECTAX_ROOT is set, so the machine's state and switches were a model's, and the kernel that did the work never changed.";
            proven.warnings.push(Warning::new(Code::Simulated, message));
        }
        Ok(proven)
    }

    /// One visit for each batch. Several are in guests of their own, with the same system factors.
    pub fn measure(
        &mut self,
        spec: &Spec,
        batches: &[&Batch],
        mut visits: Vec<Visit>,
        wait: Wait,
    ) -> Result<Vec<Measured>, Cut> {
        let guests = self.guests.as_mut();
        let guests = guests.filter(|_| batches.iter().any(|batch| batch.guest.is_some()));
        let turns = guests.as_ref().map_or(Turns::Alone, |it| it.turns());
        for visit in visits.iter_mut().filter(|_| guests.is_some()) {
            if let Some(job) = spec.build()?.job_for_host(visit) {
                let workload = spec.clone();
                visit.from_host =
                    (self.machine.agent).call_by(Assist { workload, job }, wait.until)?;
            }
        }
        let mut agents = match guests {
            Some(guests) => guests.agents(batches)?,
            None => vec![&mut self.machine.agent],
        };
        let call = |visit| Measure {
            workload: spec.clone(),
            visit,
            remote: self.peers.keys().copied().collect(),
            turns,
        };
        let (calls, deadline) = (visits.into_iter().map(call).collect(), wait.until);
        let peer = &mut |role: Option<Role>, job: Value| {
            let Some(role) = role else {
                match job.as_str() {
                    Some(text) => self.controller.notice(text),
                    None => self.switches.drop_caches()?,
                }
                return Ok(Value::Null);
            };
            let peer = self.peers.get_mut(&role);
            let peer = peer.ok_or_else(|| Error::failed("that role has no machine"))?;
            let workload = spec.clone();
            peer.call_by(Assist { workload, job }, deadline)
        };
        let visits = Visits {
            agents: agents.iter_mut().map(|agent| &mut **agent).collect(),
            wait,
            controller: &self.controller,
            peer,
        };
        let measured = visits.measure(calls)?;
        for agent in agents {
            self.switches.still_hold(agent)?;
        }
        if self.reboots.is_none() && !self.switches.on_machine {
            others::still_alone(&mut self.machine.agent)?;
        }
        Ok(measured)
    }

    /// After a boot or a visit that failed, when agents may be gone or in the middle of a request.
    pub fn start_afresh(&mut self, experiment: &Experiment) -> Flow<()> {
        self.entered = None;
        if let Some(guests) = &mut self.guests {
            guests.keep(&[], None)?;
        }
        let Targets { on, roles, .. } = &experiment.targets;
        self.machine.agent.close();
        self.machine = self.controller.inspect(on)?;
        for (role, agent) in &mut self.peers {
            agent.close();
            *agent = self.controller.connect(roles.get(role).unwrap_or(on))?;
        }
        Ok(())
    }

    /// Has the cleanup lines run, while the agent can still tell how they went.
    pub fn finish(&mut self) -> Flow<()> {
        let mut guests = self.guests.iter_mut().flat_map(Guests::all);
        guests.try_for_each(|guest| guest.agent.call(Finish {}))?;
        self.machine.agent.call(Finish {})
    }

    /// Returns the machine to its original state and proves it. The agent that measured may be
    /// in the middle of a request, so it is let go first.
    pub fn leave(mut self, ended: &Ended, files: &mut RunFiles) -> Flow<()> {
        drop((self.guests, self.peers, self.machine));
        let restored = self.switches.restore();
        let finish = |mut reboots: Reboots| reboots.finish(ended, files);
        self.reboots.map_or(Ok(()), finish).and(restored)
    }
}
