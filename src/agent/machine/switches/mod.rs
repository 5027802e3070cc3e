//! Setting system factors, and proving that they hold.

mod files;
mod own;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use files::SavedFiles;
pub use own::SavedOwn;

use super::{Change, Journal, Root};
use crate::agent::factor::system::{self, OwnFactor, SystemFactor};
use crate::error::{Error, ErrorKind, Result};
use crate::host::{HostState, Vulnerability};
use crate::record::{Levels, Proof};

const SMT_ACTIVE: &str = "/sys/devices/system/cpu/smt/active";

/// The system factors' levels in one variant, with the user's own factors among them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SwitchLevels {
    pub levels: Levels,
    pub own: Vec<OwnFactor>,
}

/// What was read back.
#[derive(Debug, Serialize, Deserialize)]
pub struct Switched {
    pub host: HostState,
    /// The built-in switches were those of a fake root.
    pub modelled: bool,
    pub state: Proof,
    /// Each mitigation that moved although it is no factor, as "rhel.retp from 1 to 0".
    pub side_effects: Vec<String>,
}

impl SwitchLevels {
    fn own(&self) -> impl Iterator<Item = (&OwnFactor, &str)> {
        let own = self.own.iter();
        own.filter_map(|factor| Some((factor, self.levels.get(&factor.name)?)))
    }

    fn built_in(&self) -> impl Iterator<Item = (&'static SystemFactor, &str)> {
        let all = system::all().iter();
        all.filter_map(|factor| Some((*factor, self.levels.get(factor.name)?)))
    }

    /// Whether the switches are there. Changes nothing.
    pub fn check(&self, root: &Root) -> Result<()> {
        for (factor, _) in self.built_in() {
            let refuse = |cause: String| {
                let message = format!("{} cannot be switched here: {cause}", factor.name);
                Error::failed(message).hint(factor.advice)
            };
            let now = files::read(root, factor).map_err(|error| refuse(error.message))?;
            // A state such as `forceoff` could neither be left nor written back.
            if factor.value(&now).is_err() && now.parse::<u8>().is_err() {
                return Err(refuse(format!("{} reads {now}", factor.file)));
            }
        }
        Ok(())
    }
}

/// Switches one machine, and remembers what its kernel said before the first switch.
#[derive(Default)]
pub struct Switchboard {
    vulnerabilities: Option<BTreeMap<String, Vulnerability>>,
    /// What the last `set` read back.
    state: Proof,
}

impl Switchboard {
    pub fn set(&mut self, journal: &mut Journal, setting: &SwitchLevels) -> Result<Switched> {
        let root = journal.root().clone();
        if self.vulnerabilities.is_none() {
            // A resumed run may find its own switches still set.
            journal.undo(Change::is_switch)?;
            self.vulnerabilities = Some(HostState::read(root.folder())?.vulnerabilities);
        }
        // All are saved before any is set, since one may move another.
        for (factor, _) in setting.built_in() {
            if saved_files(journal, factor).is_none() {
                journal.will(Change::Files(SavedFiles::save(&root, factor)?))?;
            }
        }
        for (factor, _) in setting.own() {
            if saved_own(journal, factor).is_none() {
                journal.will(Change::Own(SavedOwn::save(factor)?))?;
            }
        }
        // Otherwise the side effects of the last variant would linger, and order would matter.
        let entangled = setting.built_in().filter(|(f, _)| f.family().count() > 1);
        for saved in entangled.filter_map(|(factor, _)| saved_files(journal, factor)) {
            saved.put_back(&root)?;
        }
        for (factor, level) in setting.built_in() {
            let value = factor.value(level)?;
            if files::read(&root, factor)? != value {
                root.write(factor.file, value)
                    .map_err(|error| error.at(factor.name).hint(factor.advice))?;
            }
        }
        for (factor, level) in setting.own() {
            saved_own(journal, factor).map_or(Ok(()), |saved| saved.set(level))?;
        }
        let (state, mut side_effects) = read_back(journal, setting)?;
        let host = HostState::read(root.folder())?;
        // A protection's own switch is meant to move its line.
        if setting.built_in().all(|(f, _)| f.traits.gives_up.is_none()) {
            let moved = |(name, was): (&String, &Vulnerability)| {
                let now = &host.vulnerabilities.get(name)?.text;
                (*now != was.text).then(|| format!("{name} from `{}` to `{now}`", was.text))
            };
            side_effects.extend(self.vulnerabilities.iter().flatten().filter_map(moved));
        }
        self.state.clone_from(&state);
        Ok(Switched {
            host,
            modelled: root.is_model() && setting.built_in().next().is_some(),
            state,
            side_effects,
        })
    }

    pub fn still_holds(&self, journal: &Journal, setting: &SwitchLevels) -> Result<()> {
        let slip = match read_back(journal, setting) {
            Ok((state, _)) if state == self.state => return Ok(()),
            Ok((state, _)) => format!("it was `{}`, and is `{state}`", self.state),
            Err(error) if error.kind == ErrorKind::Interrupted => return Err(error),
            Err(error) => error.message,
        };
        Err(Error::failed(format!(
            "a switch moved during the measurement, so this round was not recorded: {slip}"
        ))
        .hint("find what else sets it, such as tuned or a configuration manager, and pause that"))
    }
}

/// The state and the side effects. A write that is accepted may have done nothing.
fn read_back(journal: &Journal, setting: &SwitchLevels) -> Result<(Proof, Vec<String>)> {
    let root = journal.root();
    let mut state = Vec::new();
    for (factor, level) in setting.built_in() {
        state.push(format!("{}: {}", factor.name, prove(root, factor, level)?));
    }
    for (factor, level) in setting.own() {
        let name = &factor.name;
        let now = saved_own(journal, factor).map(SavedOwn::get).transpose()?;
        let now = now.unwrap_or_default();
        if now != level.trim() {
            return Err(Error::failed(format!(
                    "{name}={level} did not hold: its `get` line prints `{now}`"
                ))
                .hint("`set` must apply $LEVEL, and `get` must print the level in force, spelled as in `levels`"));
        }
        state.push(format!("{name}: {now}"));
    }
    let mut side_effects = Vec::new();
    for change in journal.changes() {
        let Change::Files(saved) = change else {
            continue;
        };
        for (factor, was) in saved.members() {
            let now = files::read(root, factor)?;
            if setting.levels.get(factor.name).is_none() && now != was {
                state.push(format!("{}: {now}", factor.name));
                side_effects.push(format!("{} from {was} to {now}", factor.name));
            }
        }
    }
    Ok((Proof(state.join("; ")), side_effects))
}

fn prove(root: &Root, factor: &SystemFactor, level: &str) -> Result<String> {
    let (value, now) = (factor.value(level)?, files::read(root, factor)?);
    let idle_threads = || root.read(SMT_ACTIVE).is_ok_and(|active| active == "0");
    let found = if now != value && factor.forcing(&now) != Some(value) {
        format!("{} reads {now}, not {value}", factor.file)
    } else if factor.moves_cpus() && value == "on" && idle_threads() {
        "no core has a second thread online".to_owned()
    } else {
        return Ok(now);
    };
    let message = format!("{}={level} did not hold: {found}", factor.name);
    Err(Error::failed(message).hint(factor.advice))
}

fn saved_files<'a>(journal: &'a Journal, factor: &SystemFactor) -> Option<&'a SavedFiles> {
    journal.changes().find_map(|change| match change {
        Change::Files(saved) if saved.was(factor.name).is_some() => Some(saved),
        _ => None,
    })
}

fn saved_own<'a>(journal: &'a Journal, factor: &OwnFactor) -> Option<&'a SavedOwn> {
    journal.changes().find_map(|change| match change {
        Change::Own(saved) if saved.factor == *factor => Some(saved),
        _ => None,
    })
}
