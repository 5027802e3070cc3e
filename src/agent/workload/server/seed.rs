//! A database's files as they were loaded, from which each life of its server starts. Loading takes
//! an emulated guest half a minute in every boot, so a guest's host does it, once.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::installed::{ServerFolder, password};
use crate::agent::process;
use crate::agent::workload::Visit;
use crate::error::Result;

#[derive(Clone, Serialize, Deserialize)]
pub struct Seed {
    /// The server that made it. Builds may differ in their format, so each has its own.
    program: PathBuf,
    data: PathBuf,
    /// Of the client, for a server that keeps it in those files.
    pub password: String,
    /// The server's user owns it. The host's may belong to anyone.
    #[serde(skip)]
    is_local: bool,
}

#[derive(Default)]
pub struct Seeds {
    known: Vec<Seed>,
    folders: Vec<ServerFolder>,
}

impl Seeds {
    /// Takes those that the host has made, and that this guest can see.
    pub fn adopt(&mut self, visit: &Visit) {
        if self.known.is_empty() {
            let offered = Vec::<Seed>::deserialize(&visit.from_host).unwrap_or_default();
            self.known = Vec::from_iter(offered.into_iter().filter(|seed| seed.data.is_dir()));
        }
    }

    /// `load` fills a new folder, with this password, unless `server` has a seed already.
    pub fn get(
        &mut self,
        server: &Command,
        scratch: &Path,
        load: impl FnOnce(&ServerFolder, &str) -> Result<()>,
    ) -> Result<Seed> {
        let program = PathBuf::from(server.get_program());
        if let Some(seed) = self.known.iter().find(|seed| seed.program == program) {
            return Ok(seed.clone());
        }
        let (folder, password) = (ServerFolder::new(scratch)?, password()?);
        load(&folder, &password)?;
        let seed = Seed {
            program,
            data: folder.data(),
            password,
            is_local: true,
        };
        self.folders.push(folder);
        self.known.push(seed.clone());
        Ok(seed)
    }
}

impl Seed {
    /// Root copies only in a guest, where nobody else could put a link in its way.
    pub fn copy_to(&self, folder: &ServerFolder) -> Result<()> {
        let tool = |name| process::find(name, "coreutils").map(process::command);
        let mut cp = tool("cp")?;
        cp.arg("-R").arg(self.data.join(".")).arg(folder.data());
        if self.is_local {
            process::unprivileged(&mut cp);
        }
        process::run(&mut cp, None)?;
        if let Some(nobody) = process::stand_in_for_root().filter(|_| !self.is_local) {
            let mut chown = tool("chown")?;
            chown.args(["-R", &format!("+{nobody}:+{nobody}")]);
            process::run(chown.arg(folder.data()), None)?;
        }
        Ok(())
    }
}
