//! A run's two files. The private one has its commands, paths and hosts: only that, never a results
//! file, can make spectax run anything.

use std::ffi::OsString;
use std::fs::DirBuilder;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::controller::{Controller, Event};
use super::environment::{self, Variables};
use super::reboots::RebootState;
use crate::agent::protocol::Hello;
use crate::error::{Context, Error, Result};
use crate::plan::Experiment;
use crate::prose::list;
use crate::random;
use crate::record::Method;
use crate::record::results::{self, Contents, Header, Record, Writer};

#[derive(Debug, Serialize, Deserialize)]
pub struct Saved {
    pub id: String,
    /// Where the run was started, and its commands run.
    pub folder: OsString,
    /// The environment then, so that a command does the same work later.
    environment: Option<Variables>,
    /// All that the first release kept of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<OsString>,
    pub experiment: Experiment,
    /// For the report that ends a run which goes on by itself.
    pub report_flags: Vec<String>,
}

/// The private file.
#[derive(Serialize, Deserialize)]
struct Private<S, R> {
    #[serde(flatten)]
    saved: S,
    #[serde(rename = "course")]
    reboots: Option<R>,
}

pub struct RunFiles {
    controller: Controller,
    pub saved: Saved,
    pub results: Writer,
}

impl RunFiles {
    pub fn create(
        path: &Path,
        experiment: &Experiment,
        report_flags: Vec<String>,
        controller: &Controller,
    ) -> Result<Self> {
        let folder = std::env::current_dir().cannot("find the current folder")?;
        let saved = Saved {
            id: format!("{:016x}", random::number()),
            folder: folder.into(),
            environment: Some(environment::current()),
            path: None,
            experiment: experiment.clone(),
            report_flags,
        };
        let Hello { version, linkage } = Hello::mine();
        let header = Header {
            version: results::VERSION,
            tool: version,
            id: saved.id.clone(),
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            seed: experiment.seed,
            linkage,
            experiment: experiment.outline(),
        };
        // First, or a kill could leave a results file that nothing can resume.
        let private = saved.write(None, controller);
        let results = Writer::create(path, header).inspect_err(|_| saved.remove(controller))?;
        if let Err(error) = private {
            controller.notice(format!("This run cannot be resumed: {error}"));
        }
        Ok(Self {
            controller: controller.clone(),
            saved,
            results,
        })
    }

    /// The run that wrote `results`, and where it stands among its reboots.
    pub fn open(results: Writer, controller: &Controller) -> Result<(Self, Option<RebootState>)> {
        let not_ours = || {
            Error::usage("this run was not started by this user on this machine, so its commands and hosts are unknown")
                .hint("`spectax report` shows the rounds that it has; resume it where it was started")
        };
        let header = &results.contents().header;
        if header.id.is_empty() || !header.id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(not_ours());
        }
        let path = private_path(controller, &header.id)?;
        let text = std::fs::read(&path).map_err(|_| not_ours())?;
        let Private::<Saved, _> { mut saved, reboots } =
            serde_json::from_slice(&text).bad_input(format_args!("read {}", path.display()))?;
        // By their number only, since releases differ in how they label levels.
        if saved.experiment.variants.len() != header.experiment.variants.len()
            || saved.experiment.seed != header.seed
        {
            return Err(not_ours());
        }
        for spec in &mut saved.experiment.workloads {
            if !header
                .experiment
                .settings
                .contains_key(&Method::key(&spec.name))
            {
                spec.keep_first_method();
            }
        }
        let files = Self {
            controller: controller.clone(),
            saved,
            results,
        };
        Ok((files, reboots))
    }

    /// Gives this process the folder and the environment that the run began with.
    pub fn enter_folder(&self) -> Result<()> {
        let Saved { folder, path, .. } = &self.saved;
        std::env::set_current_dir(folder).cannot(format_args!(
            "enter {}, where the run was started",
            folder.display()
        ))?;
        let Some(saved) = &self.saved.environment else {
            if path.is_some() && *path != std::env::var_os("PATH") {
                environment::set("PATH".as_ref(), path.as_deref());
            }
            self.controller.notice("The spectax that began this run kept only the PATH of its environment. The rest must be as it was then.");
            return Ok(());
        };
        let differed = environment::restore(saved);
        if !differed.is_empty() {
            self.controller.notice(format!(
                "Going back to the environment that the run began in, which differs in {}.",
                list(differed, 5)
            ));
        }
        Ok(())
    }

    pub fn so_far(&self) -> &Contents {
        self.results.contents()
    }

    /// The results file has the event first, so that nobody hears of a round that is not in it.
    pub fn emit(&mut self, event: Event) -> Result<()> {
        match &event {
            Event::Record(record) => self.results.append(record)?,
            Event::Rebooting { .. } => self.results.sync()?,
            Event::Notice(_) | Event::Progress { .. } => {}
        }
        (self.controller.listener)(&event);
        Ok(())
    }

    pub fn record(&mut self, record: Record) -> Result<()> {
        self.emit(Event::Record(&record))
    }

    pub fn resume_command(&self) -> String {
        (self.controller.consent).resume_command(self.results.path())
    }

    pub fn private_path(&self) -> Result<PathBuf> {
        private_path(&self.controller, &self.saved.id)
    }

    pub fn save(&self, reboots: Option<&RebootState>) -> Result<()> {
        self.saved.write(reboots, &self.controller)
    }

    pub fn remove_private(&self) {
        self.saved.remove(&self.controller);
    }
}

impl Saved {
    fn write(&self, reboots: Option<&RebootState>, controller: &Controller) -> Result<()> {
        let (path, saved) = (private_path(controller, &self.id)?, self);
        let folder = path.parent().unwrap_or(&path);
        let write = || {
            (DirBuilder::new().recursive(true).mode(0o700)).create(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec(&Private { saved, reboots })?)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            std::fs::File::open(folder)?.sync_all()
        };
        write().cannot(format_args!("write {}", path.display()))
    }

    fn remove(&self, controller: &Controller) {
        // Left behind, it is a few kilobytes that nothing points to.
        let _ = private_path(controller, &self.id).map(std::fs::remove_file);
    }
}

pub fn state_folder() -> Option<PathBuf> {
    let given = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let given = given.filter(|folder| folder.is_absolute());
    given.or_else(|| Some(std::env::home_dir()?.join(".local/state")))
}

fn private_path(controller: &Controller, id: &str) -> Result<PathBuf> {
    let state = controller.state_folder.as_ref();
    let state = state.ok_or_else(|| Error::failed("neither XDG_STATE_HOME nor HOME is set"))?;
    Ok(state.join(format!("spectax/runs/{id}.json")))
}
