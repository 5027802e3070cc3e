//! Things that can be varied. Each scope has a list of its own; this joins them.

pub mod boot;
pub mod process;
pub mod system;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::error::{Error, Result};
use crate::host::mitigation::{self, BootFactor};
use crate::host::{Arch, Fact, HostState, Traits};
use crate::record::{Code, FactorInfo, Level, Levels, Warning};
use crate::suggest;
use process::{ProcessFactor, Simulated};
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
    /// What reports call the levels, if not by their own text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
}

/// What must restart for a factor to change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Process,
    System,
    Boot,
}

impl Scope {
    /// The flag that allows such a change on a real machine.
    pub fn consent(self) -> Option<&'static str> {
        match self {
            Self::Process => None,
            Self::System => Some("--allow-system-changes"),
            Self::Boot => Some("--allow-reboot"),
        }
    }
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
        // A variable's or a parameter's name keeps its case.
        let name = match typed.split_once('.') {
            Some((family, own)) if process::find(&lower).is_some() => {
                format!("{}.{own}", family.to_lowercase())
            }
            _ => lower,
        };
        if let Some(factor) = process::find(&name) {
            Ok((name, Self::Process(factor)))
        } else if let Some(factor) = system::find(&name) {
            Ok((name, Self::System(factor)))
        } else if let Some(factor) = mitigation::find(&name) {
            Ok((factor.name.to_owned(), Self::Boot(factor)))
        } else if name == "host.cpu" {
            Err(Error::usage("a host's CPU cannot be varied")
                .hint("`cpu` varies the guest's model"))
        } else if let Some(factor) = name.strip_prefix(HOST_PREFIX).and_then(mitigation::find) {
            Ok((
                format!("{HOST_PREFIX}{}", factor.name),
                Self::HostBoot(factor),
            ))
        } else if name == PLACE {
            Ok((name, Self::Place))
        } else {
            let hosts: Vec<String> = mitigation::all()
                .iter()
                .map(|factor| format!("{HOST_PREFIX}{}", factor.name))
                .collect();
            let names = Self::all()
                .map(|(name, _)| -> &str { name })
                .chain(hosts.iter().map(String::as_str));
            let names = Vec::from_iter(names);
            let is_far = suggest::nearest(typed, &names).is_none();
            let unknown = suggest::unknown("factor", typed, names);
            Err(match is_far && !typed.contains(char::is_lowercase) {
                true => unknown.hint(format!("param.{typed} stands for {{{typed}}} in a command, and env.{typed} sets a variable")),
                false => unknown,
            })
        }
    }

    pub fn all() -> impl Iterator<Item = (&'static str, Self)> {
        let process = process::all().iter().map(|f| (f.name, Self::Process(f)));
        let system = system::all().iter().map(|f| (f.name, Self::System(f)));
        let boot = mitigation::all().iter().map(|f| (f.name, Self::Boot(f)));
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

    pub fn traits(self) -> Traits {
        match self {
            Self::Process(factor) => factor.traits,
            Self::System(factor) => factor.traits,
            // It may well be a governor.
            Self::Own => Traits::NONE.moves_controls(),
            Self::Boot(factor) => factor.traits,
            // A guest's own kernel entries do not show what its host pays.
            Self::HostBoot(factor) => Traits {
                needs_guest: true,
                paid_at_entry: false,
                ..factor.traits
            },
            Self::Place => Traits {
                needs_guest: true,
                ..Traits::NONE.moves_controls().explains(Fact::VARIANTS)
            },
        }
    }

    pub fn simulated(self) -> Option<&'static Simulated> {
        match self {
            Self::Process(factor) => factor.simulated.as_ref(),
            _ => None,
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

    /// The levels that one item of a list stands for.
    pub fn expand(self, item: &str) -> Result<Vec<String>> {
        match self {
            Self::Process(factor) => (factor.expand)(item),
            _ => Ok(vec![item.to_owned()]),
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
                boot::check_level(factor, &level).map(|()| level)
            }
            Self::Place => {
                suggest::one_of("level", level, PLACES.iter().copied()).map(str::to_owned)
            }
        }
    }
}

/// What the factor of this name in a results file declares. A table's column declares nothing.
pub fn traits(name: &str) -> Traits {
    match Kind::find(name) {
        Ok((usual, kind)) if usual == name => kind.traits(),
        _ => Traits::NONE,
    }
}

impl Factor {
    pub fn kind(&self) -> Kind {
        match (&self.own, Kind::find(&self.name)) {
            (None, Ok((_, kind))) => kind,
            _ => Kind::Own,
        }
    }

    /// Whether only a boot changes it.
    pub fn boots(&self) -> bool {
        self.kind().scope() == Scope::Boot
    }

    /// Whether its levels are lines to measure. A factor of the user's own may have that name too.
    pub fn gives_lines(&self) -> bool {
        self.name == process::COMMAND && self.own.is_none()
    }

    /// What a report needs to know of it.
    pub fn info(&self) -> FactorInfo {
        let kind = self.kind();
        let spelling = match kind {
            Kind::Boot(factor) | Kind::HostBoot(factor) => factor.spelling(Arch::native()),
            _ => None,
        };
        FactorInfo {
            name: self.name.clone(),
            gives_up: kind.traits().gives_up.map(str::to_owned),
            parameter: spelling.map(|spelling| spelling.off.to_owned()),
            moves_controls: kind.traits().moves_controls,
            boots: self.boots(),
        }
    }

    /// Why its levels would all be the same on this host.
    pub fn obstacle(&self, host: &HostState) -> Option<String> {
        let is_plain = |level: &String| matches!(level.as_str().into(), Level::Off | Level::On);
        match self.kind() {
            Kind::Process(factor) => (factor.obstacle)(host).map(str::to_owned),
            Kind::Boot(factor) | Kind::HostBoot(factor) if self.levels.iter().all(is_plain) => {
                mitigation::no_effect_advice(factor.name, host)
            }
            _ => None,
        }
    }

    /// One for each of its levels among `variants` that injects a cost.
    pub fn simulation_warnings(&self, variants: &[Levels]) -> Vec<Warning> {
        let warning = |variant: &Levels| {
            let (simulated, level) = (self.kind().simulated()?, variant.get(&self.name)?);
            let warning = Warning::new(Code::Simulated, simulated.warning);
            (simulated.injects)(level).then(|| warning.of_levels(variant.only(|f| f == self.name)))
        };
        variants.iter().filter_map(warning).collect()
    }
}
