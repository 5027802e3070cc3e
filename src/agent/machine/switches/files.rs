//! The kernel's switch files: reading, writing and putting back.

use std::fmt::{self, Display};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::agent::factor::system::{self, SystemFactor};
use crate::agent::machine::Root;
use crate::agent::process;
use crate::error::{Error, Result};
use crate::prose::join;

const ONLINE: &str = "/sys/devices/system/cpu/online";

/// The value in force. Where a file lists every choice, it is the one in brackets.
pub fn read(root: &Root, factor: &SystemFactor) -> Result<String> {
    let text = root.read(factor.file)?;
    let chosen = text
        .split_once('[')
        .and_then(|(_, rest)| rest.split_once(']'));
    Ok(chosen.map_or(&*text, |(chosen, _)| chosen).to_owned())
}

/// The original values of switches that move each other. It names factors and no paths, so a
/// record can make spectax write only to the files that it knows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedFiles {
    was: IndexMap<String, String>,
    /// The online CPUs, since turning SMT on also wakes those that were taken offline by hand.
    online: Option<String>,
}

impl SavedFiles {
    pub fn save(root: &Root, factor: &SystemFactor) -> Result<Self> {
        let present = |member: &&SystemFactor| root.path(member.file).exists();
        let value = |member: &SystemFactor| Ok((member.name.to_owned(), read(root, member)?));
        let was = factor.family().filter(present).map(value);
        Ok(Self {
            was: was.collect::<Result<_>>()?,
            online: root.read(ONLINE).ok().filter(|_| factor.moves_cpus()),
        })
    }

    pub fn was(&self, factor: &str) -> Option<&str> {
        self.was.get(factor).map(String::as_str)
    }

    pub fn members(&self) -> impl Iterator<Item = (&'static SystemFactor, &str)> {
        let known = self.was.iter();
        known.filter_map(|(name, was)| Some((system::find(name)?, was.as_str())))
    }

    pub fn put_back(&self, root: &Root) -> Result<()> {
        let moved =
            |(factor, was): &(&SystemFactor, &str)| read(root, factor).as_deref() != Ok(was);
        let mut refusal = None;
        // One write may move a file that was right already, and some files only follow others.
        for insist in [false, false, true] {
            for (factor, was) in self.members().filter(moved) {
                let value = factor.forcing(was).filter(|_| insist).unwrap_or(was);
                refusal = root.write(factor.file, value).err().or(refusal);
            }
        }
        match self.members().find(moved) {
            None => self.put_back_cpus(root),
            Some((factor, _)) => Err(Error::failed(format!(
                "{} reads {}{}",
                factor.file,
                read(root, factor)?,
                refusal.map_or_else(String::new, |refusal| format!(" ({refusal})"))
            ))),
        }
    }

    fn put_back_cpus(&self, root: &Root) -> Result<()> {
        let Some(online) = &self.online else {
            return Ok(());
        };
        let were = process::parse_cpus(online)?;
        for cpu in process::parse_cpus(&root.read(ONLINE)?)? {
            if !were.contains(&cpu) {
                root.write(&format!("/sys/devices/system/cpu/cpu{cpu}/online"), "0")?;
            }
        }
        match root.read(ONLINE)? {
            now if now == *online => Ok(()),
            now => Err(Error::failed(format!(
                "the online CPUs are {now}, and were {online}"
            ))),
        }
    }
}

impl Display for SavedFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = |(name, was)| format!("{name} back to {was}");
        write!(f, "set {}", join(self.was.iter().map(order), ", "))
    }
}
