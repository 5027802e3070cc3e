//! The private half of a run: commands, paths and hosts. Only this, never a results file, can make
//! spectax run anything.

use std::fs::DirBuilder;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::reboots::Course;
use crate::error::{Context, Error, Result};
use crate::plan::Experiment;
use crate::random;
use crate::record::results::Header;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Saved {
    pub id: String,
    /// Where the run was started, and its commands run.
    pub folder: std::ffi::OsString,
    /// The PATH then, so that a command means the same program later.
    pub path: Option<std::ffi::OsString>,
    pub experiment: Experiment,
    /// For the report that ends a run which goes on by itself.
    pub report_flags: Vec<String>,
    /// From the first reboot on.
    pub course: Option<Course>,
}

impl Saved {
    pub fn new(experiment: &Experiment) -> Result<Self> {
        let folder = std::env::current_dir()
            .cannot("find the current folder")?
            .into();
        Ok(Self {
            id: format!("{:016x}", random::number()),
            folder,
            path: std::env::var_os("PATH"),
            experiment: experiment.clone(),
            report_flags: Vec::new(),
            course: None,
        })
    }

    /// The state of the run that wrote `header`.
    pub fn load(header: &Header) -> Result<Self> {
        let not_ours = || {
            Error::usage("this run was not started by this user on this machine, so its commands and hosts are unknown")
                .hint("`spectax report` shows the rounds that it has; resume it where it was started")
        };
        if header.id.is_empty() || !header.id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(not_ours());
        }
        let path = path(&header.id)?;
        let text = std::fs::read(&path).map_err(|_| not_ours())?;
        let saved: Self =
            serde_json::from_slice(&text).bad_input(format_args!("read {}", path.display()))?;
        if saved.experiment.outline().variants != header.experiment.variants
            || saved.experiment.seed != header.seed
        {
            return Err(not_ours());
        }
        Ok(saved)
    }

    pub fn path(&self) -> Result<PathBuf> {
        path(&self.id)
    }

    pub fn store(&self) -> Result<()> {
        let (path, folder) = (path(&self.id)?, folder()?);
        let write = || {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(&serde_json::to_vec(self)?)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            std::fs::File::open(&folder)?.sync_all()
        };
        write().cannot(format_args!("write {}", path.display()))
    }

    pub fn remove(&self) {
        // Left behind, it is a few kilobytes that nothing points to.
        let _ = path(&self.id).map(std::fs::remove_file);
    }
}

fn folder() -> Result<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute());
    let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    Ok(state
        .ok_or_else(|| Error::failed("neither XDG_STATE_HOME nor HOME is set"))?
        .join("spectax/runs"))
}

fn path(id: &str) -> Result<PathBuf> {
    Ok(folder()?.join(format!("{id}.json")))
}
