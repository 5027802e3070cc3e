//! Throw-away guests on a machine. An agent there starts each, and then relays to it.

use std::time::Instant;

use super::agent::Booted;
use super::controller::Controller;
use super::ended::Flow;
use crate::agent::factor::HOST_PREFIX;
use crate::agent::factor::boot::{self, BootPlan};
use crate::agent::guest::{Accel, GuestBoot};
use crate::agent::protocol::{BootGuest, DescribeGuest};
use crate::agent::workload::Needs;
use crate::host::HostState;
use crate::plan::{Machine, Options, Targets};
use crate::record::{Code, Levels, Warning};

pub struct Guests {
    controller: Controller,
    machine: Machine,
    /// All that the boots share. The first settles the accelerator, or they could not be compared.
    pub order: GuestBoot,
    pub emulated: Option<Warning>,
    current: Option<Booted>,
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
            },
            controller: controller.clone(),
            machine: targets.on.clone(),
            emulated: None,
            current: None,
            host_boots: Vec::new(),
        })
    }

    /// Checks that the machine has what the boot takes, and returns QEMU's command line.
    pub fn describe(&self, plan: &BootPlan) -> Flow<String> {
        let order = self.order_for(plan);
        (self.controller.connect(&self.machine)?).call(DescribeGuest { order })
    }

    /// The guest that runs, or else a new one.
    pub fn enter(&mut self, plan: &BootPlan, deadline: Option<Instant>) -> Flow<&Booted> {
        if let Some(guest) = self.current.take() {
            return Ok(self.current.insert(guest));
        }
        let (mut agent, order) = (
            self.controller.connect(&self.machine)?,
            self.order_for(plan),
        );
        let launch = agent.call_by(BootGuest { order }, deadline)?;
        self.order.settings.accel = Some(launch.accel);
        if launch.accel == Accel::Tcg && self.emulated.is_none() {
            let why = launch.no_kvm.as_deref().unwrap_or("as asked");
            let message = format!(
                "The guest ran under software emulation ({why}). These are the emulator's \
                 costs, not this hardware's."
            );
            self.emulated = Some(Warning::new(Code::Emulated, message));
        }
        Ok(self.current.insert(Booted::new(agent)?))
    }

    pub fn current(guests: &mut Option<Self>) -> Option<&mut Booted> {
        guests.as_mut()?.current.as_mut()
    }

    pub fn end(&mut self) {
        self.current = None;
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
