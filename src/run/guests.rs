//! Throw-away guests on a machine. An agent there starts each, and then relays to it.

use std::time::Instant;

use super::agent::{Agent, Booted};
use super::controller::Controller;
use super::ended::Flow;
use super::{guest_caveats, guest_clock};
use crate::agent::factor::HOST_PREFIX;
use crate::agent::factor::boot::{self, BootPlan};
use crate::agent::guest::{Accel, GuestBoot, Launch, Share};
use crate::agent::protocol::{BootGuest, DescribeGuest, HoldGuest, RoomForGuests};
use crate::agent::workload::{Needs, Turns};
use crate::error::Result;
use crate::host::HostState;
use crate::plan::schedule::{self, Batch};
use crate::plan::{Experiment, Machine, Options, Targets};
use crate::record::{Code, Levels, Warning};

/// More would wait too long for their turns, and boot no sooner.
const MOST_GUESTS: usize = 16;

pub struct Guests {
    controller: Controller,
    machine: Machine,
    /// All that the boots share. The first settles the accelerator, or they could not be compared.
    pub order: GuestBoot,
    /// How the first came to run.
    launch: Option<Launch>,
    /// Each with its boot factors.
    running: Vec<(Levels, Booted)>,
    /// How many may run at once.
    pub room: usize,
    /// The state that each of the host's levels booted into.
    host_boots: Vec<(Levels, HostState)>,
}

impl Guests {
    /// None if the work is not to run in a guest.
    pub fn new(
        targets: &Targets,
        options: &Options,
        needs: Needs,
        controller: &Controller,
    ) -> Option<Self> {
        Some(Self {
            order: GuestBoot {
                settings: targets.vm.clone()?,
                needs,
                boot_timeout: options.boot_timeout,
                plan: BootPlan::default(),
                card: None,
                side_by_side: false,
                traces: options.profile,
                cpus: Vec::new(),
                share: None,
            },
            controller: controller.clone(),
            machine: targets.on.clone(),
            launch: None,
            running: Vec::new(),
            room: 1,
            host_boots: Vec::new(),
        })
    }

    /// Settles where they run, and how many at once.
    pub fn find_room(&mut self, experiment: &Experiment, host: &mut Agent) -> Flow<Vec<Warning>> {
        self.order.side_by_side = experiment.guests_take_turns;
        let kernel = |levels| BootPlan::new(levels).ok()?.kernel;
        let kernels = crate::prose::distinct(experiment.variants.iter().filter_map(kernel));
        let order = self.order.clone();
        let room = host.call(RoomForGuests { order, kernels })?;
        (self.order.cpus, self.order.share) = (room.cpus, room.share);
        if self.order.side_by_side {
            self.room = room.guests.clamp(1, MOST_GUESTS);
        }
        let in_memory = room.disk_in_memory.then(guest_caveats::disk_in_memory);
        Ok(Vec::from_iter(
            in_memory.into_iter().chain(self.why_not_all(experiment)),
        ))
    }

    fn why_not_all(&self, experiment: &Experiment) -> Option<Warning> {
        let batches = schedule::batches(experiment, 0);
        if schedule::guests(schedule::together(&batches, usize::MAX)).len() <= self.room {
            return None;
        }
        let why = match self.room {
            _ if !experiment.targets.roles.is_empty() => "a client or backend runs outside them",
            _ if !experiment.guests_take_turns => "the run began that way",
            MOST_GUESTS => "there are so many",
            _ => "memory, or the space in TMPDIR, was too short for all at once",
        };
        let how = match self.room {
            1 => "one after the other".to_owned(),
            room => format!("at most {room} at once"),
        };
        let message = format!("Guests ran {how}, which widens the intervals, because {why}.");
        Some(Warning::new(Code::Sequential, message))
    }

    /// Also for a guest that is alone this time, so that its work is done in the same way.
    pub fn turns(&self) -> Turns {
        // QEMU cannot stop a guest in the middle of a request to virtiofsd.
        let can_pause = |it: &Launch| it.accel == Accel::Tcg && it.share == Share::NineP;
        match self.order.side_by_side {
            false => Turns::Alone,
            true if self.launch.as_ref().is_some_and(can_pause) => Turns::Sliced,
            true => Turns::Whole,
        }
    }

    /// Checks that the machine has what the boot takes, and returns QEMU's command line.
    pub fn describe(&self, plan: &BootPlan) -> Flow<String> {
        let order = self.order_for(plan);
        (self.controller.connect(&self.machine)?).call(DescribeGuest { order })
    }

    /// Ends every guest but those with these boot factors, and boots the missing ones at once.
    pub fn keep(&mut self, wanted: &[&Levels], deadline: Option<Instant>) -> Flow<()> {
        self.running.retain(|(levels, _)| wanted.contains(&levels));
        let mut booting = Vec::new();
        for &levels in wanted {
            if self.get(levels).is_none() {
                booting.push((levels.clone(), self.start(levels)?));
            }
            if self.order.settings.accel.is_none() {
                self.await_boots(std::mem::take(&mut booting), deadline)?;
            }
        }
        self.await_boots(booting, deadline)
    }

    fn start(&self, levels: &Levels) -> Flow<Agent> {
        let order = self.order_for(&BootPlan::new(levels)?);
        let mut agent = self.controller.connect(&self.machine)?;
        agent.send(BootGuest { order })?;
        Ok(agent)
    }

    fn await_boots(&mut self, booting: Vec<(Levels, Agent)>, until: Option<Instant>) -> Flow<()> {
        for (levels, agent) in booting {
            let guest = match self.await_boot(agent, until)? {
                Ok(guest) => guest,
                // A wrong clock is rare, unless the boot's own words cause it.
                Err(_) => self.await_boot(self.start(&levels)?, until)??,
            };
            self.running.push((levels, guest));
        }
        Ok(())
    }

    /// The inner error is its clock's.
    fn await_boot(&mut self, mut agent: Agent, until: Option<Instant>) -> Flow<Result<Booted>> {
        let launch = Agent::answer::<BootGuest>(agent.receive(until)?)?;
        self.order.settings.accel = Some(launch.accel);
        let mut guest = guest_clock::inspect(agent)?;
        if let Ok(Booted { host, .. }) = &mut guest
            && host.settings.config.is_empty()
        {
            host.settings.config = launch.config.clone();
        }
        self.launch.get_or_insert(launch);
        Ok(guest)
    }

    pub fn get(&mut self, levels: &Levels) -> Option<&mut Booted> {
        let found = self.running.iter_mut().find(|(own, _)| own == levels);
        found.map(|(_, guest)| guest)
    }

    /// How the guest with these boot factors is unlike `host`, the machine under it.
    pub fn caveats(&self, levels: &Levels, host: &HostState) -> Flow<Vec<Warning>> {
        let order = self.order_for(&BootPlan::new(levels)?);
        let guest = self.running.iter().find(|(own, _)| own == levels);
        let found = guest.zip(self.launch.as_ref());
        Ok(found.map_or(Vec::new(), |((_, guest), launch)| {
            guest_caveats::all(&order, launch, &guest.host, host)
        }))
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut Booted> {
        self.running.iter_mut().map(|(_, guest)| guest)
    }

    /// The agents of the guests that these batches run in, in their order. The others are held.
    pub fn agents(&mut self, batches: &[&Batch]) -> Flow<Vec<&mut Agent>> {
        let mut agents = Vec::new();
        for (levels, guest) in &mut self.running {
            let runs_in = |batch: &&Batch| batch.guest.as_ref() == Some(levels);
            match batches.iter().position(runs_in) {
                Some(place) => agents.push((place, &mut guest.agent)),
                None => guest.agent.call(HoldGuest {})?,
            }
        }
        agents.sort_by_key(|(place, _)| *place);
        Ok(agents.into_iter().map(|(_, agent)| agent).collect())
    }

    /// The results file knows only the guests' states, so the host's boots are judged here.
    pub fn warnings_of_host(&mut self, levels: &Levels, host: &HostState) -> Vec<Warning> {
        if self.host_boots.iter().all(|(seen, _)| seen != levels) {
            self.host_boots.push((levels.clone(), host.clone()));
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

    fn order_for(&self, plan: &BootPlan) -> GuestBoot {
        GuestBoot {
            plan: plan.clone(),
            ..self.order.clone()
        }
    }
}
