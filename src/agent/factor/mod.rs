//! Things that can be varied. Each scope has a list of its own; this joins them.

pub mod boot;
pub mod process;
pub mod system;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::record::FactorInfo;
use crate::suggest;
use boot::BootFactor;
use process::ProcessFactor;
use system::{OwnFactor, SystemFactor};

/// With `--vm`, whether the work runs in the guest or on the machine under it.
pub const PLACE: &str = "place";
const PLACES: &[&str] = &["host", "guest"];

/// With `--vm`, marks a boot factor of the machine under the guest.
pub const HOST_PREFIX: &str = "host.";

/// A factor of one experiment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Factor {
    pub name: String,
    /// The first is the baseline.
    pub levels: Vec<String>,
    pub own: Option<OwnFactor>,
}

/// What must restart for a factor to change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Process,
    System,
    Boot,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Process(&'static ProcessFactor),
    System(&'static SystemFactor),
    Own,
    Boot(&'static BootFactor),
    HostBoot(&'static BootFactor),
    Place,
}

impl Kind {
    /// The built-in factor that `name` means, with its name as reports spell it.
    pub fn find(name: &str) -> Result<(String, Self)> {
        let typed = name.trim();
        let lower = typed.to_lowercase();
        // A variable's name keeps its case.
        let name = match (lower.strip_prefix("env."), typed.get("env.".len()..)) {
            (Some(_), Some(variable)) => format!("env.{variable}"),
            _ => lower,
        };
        if let Some(factor) = process::find(&name) {
            Ok((name, Self::Process(factor)))
        } else if let Some(factor) = system::find(&name) {
            Ok((name, Self::System(factor)))
        } else if let Some(factor) = boot::find(&name) {
            Ok((factor.name.to_owned(), Self::Boot(factor)))
        } else if name == "host.cpu" {
            Err(Error::usage("a host's CPU cannot be varied")
                .hint("`cpu` varies the guest's model"))
        } else if let Some(factor) = name.strip_prefix(HOST_PREFIX).and_then(boot::find) {
            Ok((
                format!("{HOST_PREFIX}{}", factor.name),
                Self::HostBoot(factor),
            ))
        } else if name == PLACE {
            Ok((name, Self::Place))
        } else {
            let hosts: Vec<String> = boot::all()
                .iter()
                .map(|factor| format!("{HOST_PREFIX}{}", factor.name))
                .collect();
            let names = Self::all()
                .map(|(name, _)| -> &str { name })
                .chain(hosts.iter().map(String::as_str));
            Err(suggest::unknown("factor", typed, names))
        }
    }

    pub fn all() -> impl Iterator<Item = (&'static str, Self)> {
        let process = process::all()
            .iter()
            .map(|factor| (factor.name, Self::Process(factor)));
        let system = system::all()
            .iter()
            .map(|factor| (factor.name, Self::System(factor)));
        let boot = boot::all()
            .iter()
            .map(|factor| (factor.name, Self::Boot(factor)));
        process
            .chain(system)
            .chain(boot)
            .chain([(PLACE, Self::Place)])
    }

    pub fn scope(self) -> Scope {
        match self {
            Self::Process(_) => Scope::Process,
            Self::System(_) | Self::Own => Scope::System,
            Self::Boot(_) | Self::HostBoot(_) | Self::Place => Scope::Boot,
        }
    }

    pub fn about(self) -> &'static str {
        match self {
            Self::Process(factor) => factor.about,
            Self::System(factor) => factor.about,
            Self::Own => "the user's own",
            Self::Boot(factor) | Self::HostBoot(factor) => factor.about,
            Self::Place => "with --vm: the work runs on the host, or in its guest",
        }
    }

    pub fn default_levels(self) -> &'static [&'static str] {
        match self {
            Self::Process(factor) => factor.default_levels,
            Self::System(factor) => factor.default_levels,
            Self::Own => &["off", "on"],
            Self::Boot(factor) | Self::HostBoot(factor) => factor.default_levels,
            Self::Place => PLACES,
        }
    }

    /// `level` in its usual spelling, if the factor has it.
    pub fn level(self, level: &str) -> Result<String> {
        match self {
            Self::Process(factor) => (factor.level)(level),
            Self::System(factor) => factor.level(level),
            Self::Own => process::any_text(level),
            Self::Boot(factor) | Self::HostBoot(factor) => {
                let level = process::off_or_on(level).unwrap_or_else(|_| level.trim().to_owned());
                factor.check_level(&level).map(|()| level)
            }
            Self::Place => {
                suggest::one_of("level", level, PLACES.iter().copied()).map(str::to_owned)
            }
        }
    }
}

impl Factor {
    pub fn kind(&self) -> Kind {
        match (&self.own, Kind::find(&self.name)) {
            (None, Ok((_, kind))) => kind,
            _ => Kind::Own,
        }
    }

    /// What a report needs to know of it.
    pub fn info(&self) -> FactorInfo {
        let (name, plain) = (self.name.clone(), FactorInfo::default());
        match self.kind() {
            Kind::Process(factor) => FactorInfo {
                name,
                gives_up: factor.gives_up.map(str::to_owned),
                ..plain
            },
            Kind::System(factor) => FactorInfo {
                name,
                gives_up: factor.gives_up.map(str::to_owned),
                moves_controls: factor.moves_controls,
                ..plain
            },
            // It may well be a governor.
            Kind::Own => FactorInfo {
                name,
                moves_controls: true,
                ..plain
            },
            Kind::Boot(factor) | Kind::HostBoot(factor) => FactorInfo {
                name,
                ..boot::info(factor)
            },
            Kind::Place => FactorInfo {
                name,
                moves_controls: true,
                boots: true,
                ..plain
            },
        }
    }
}
