//! Throw-away guests on a machine. An agent there starts each, and then relays to it.

use std::time::{Duration, Instant};

use super::Agent;
use crate::agent::Request;
use crate::agent::factor::boot::BootPlan;
use crate::agent::guest::{Accel, GuestBoot, Launch, NetworkCard, Settings};
use crate::agent::workload::Needs;
use crate::error::Result;
use crate::plan::Machine;
use crate::record::{Code, Warning};

pub struct Guests {
    machine: Machine,
    settings: Settings,
    needs: Needs,
    /// How long a boot may take, if the user said.
    boot_timeout: Option<Duration>,
    /// Only for a run with a role on another machine.
    pub card: Option<NetworkCard>,
    /// Every later boot runs as this one did, or their results could not be compared.
    first: Option<Launch>,
}

impl Guests {
    pub fn new(
        machine: Machine,
        settings: Settings,
        needs: Needs,
        boot_timeout: Option<Duration>,
    ) -> Self {
        Self {
            machine,
            settings,
            needs,
            boot_timeout,
            card: None,
            first: None,
        }
    }

    /// Checks that the machine has what the boot takes, and returns QEMU's command line.
    pub fn describe(&mut self, plan: &BootPlan) -> Result<String> {
        let request = Request::DescribeGuest(self.order(plan));
        self.machine.connect()?.call(&request)
    }

    /// The agent in a new guest. Dropping it ends the guest.
    pub fn boot(&mut self, plan: &BootPlan, deadline: Option<Instant>) -> Result<Agent> {
        let mut agent = self.machine.connect()?;
        agent.deadline = deadline;
        let booted = agent.call(&Request::BootGuest(self.order(plan)))?;
        agent.deadline = None;
        self.first.get_or_insert(booted);
        Ok(agent)
    }

    /// What the boots so far used.
    pub fn accel(&self) -> Option<Accel> {
        self.first.as_ref().map(|booted| booted.accel)
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let emulated = self.first.iter().filter(|first| first.accel == Accel::Tcg);
        emulated
            .map(|first| {
                let why = first.no_kvm.as_deref().unwrap_or("as asked");
                let message = format!(
                    "The guest ran under software emulation ({why}). These are the emulator's \
                     costs, not this hardware's."
                );
                Warning::new(Code::Emulated, message)
            })
            .collect()
    }

    fn order(&self, plan: &BootPlan) -> GuestBoot {
        GuestBoot {
            settings: Settings {
                accel: self.accel().or(self.settings.accel),
                ..self.settings.clone()
            },
            needs: self.needs,
            boot_timeout: self.boot_timeout,
            plan: plan.clone(),
            card: self.card.clone(),
        }
    }
}
