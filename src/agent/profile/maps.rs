//! Which file each address of each process comes from. Most have ended by the time that we ask.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

/// A file that a process runs code from.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CodeFile {
    /// As the process sees it. It may be one of the kernel's names, such as `[vdso]`.
    pub path: PathBuf,
    /// Since Linux 5.12.
    pub build_id: Option<Vec<u8>>,
}

/// A file, and an offset in it.
pub type Spot = (Rc<CodeFile>, u64);

/// Executable memory.
#[derive(Clone)]
pub struct Region {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub file: Rc<CodeFile>,
}

pub enum MapChange {
    Mapped(u32, Region),
    Exec(u32),
    Fork { parent: u32, child: u32 },
}

#[derive(Default)]
pub struct Maps(HashMap<u32, Rc<Vec<Region>>>);

impl Maps {
    pub fn change(&mut self, change: MapChange) {
        match change {
            MapChange::Mapped(pid, region) => {
                Rc::make_mut(self.0.entry(pid).or_default()).push(region);
            }
            MapChange::Exec(pid) => drop(self.0.remove(&pid)),
            MapChange::Fork { parent, child } => {
                let inherited = self.0.get(&parent).cloned().unwrap_or_default();
                self.0.insert(child, inherited);
            }
        }
    }

    /// The kernel reports no unmapping, so the latest region at an address holds.
    pub fn find(&self, pid: u32, address: u64) -> Option<Spot> {
        let mut regions = self.0.get(&pid)?.iter();
        let region = regions.rfind(|region| region.addresses.contains(&address))?;
        let offset = (address - region.addresses.start).wrapping_add(region.offset);
        Some((Rc::clone(&region.file), offset))
    }
}
