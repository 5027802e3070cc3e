//! What a process factor consists of.

use std::path::Path;
use std::process::Command;

use crate::error::{Context, Error, Result};
use crate::host::{HostState, Traits, digest};
use crate::record::Level;
use crate::suggest;

pub struct ProcessFactor {
    /// `env.NAME` stands for every name with that prefix.
    pub name: &'static str,
    pub about: &'static str,
    pub default_levels: &'static [&'static str],
    pub traits: Traits,
    pub simulated: Option<Simulated>,
    /// Why a process cannot switch it on this host.
    pub obstacle: fn(&HostState) -> Option<&'static str>,
    /// Returns the level in its usual spelling, or refuses it.
    pub level: fn(&str) -> Result<String>,
    /// The levels that one item of a list stands for.
    pub expand: fn(&str) -> Result<Vec<String>>,
    pub(super) arrange: fn(Assignment, &mut Command) -> Result<()>,
    /// The seccomp filters of a level, for a factor that consists of them.
    pub(super) filters: Option<fn(Assignment) -> Result<Filters>>,
    /// Whether a level has every program load a library as it starts.
    pub(super) preloads: fn(Assignment) -> bool,
    /// The state that the process is really in.
    pub(super) read_back: fn(Assignment, &Subject) -> Result<String>,
    /// Whether a living descendant is known to have dropped the level.
    pub(super) dropped_by: fn(Assignment, u32) -> bool,
    /// How that comes about, and what to do about it.
    pub how_dropped: &'static str,
}

pub type Filters = Vec<Vec<libc::sock_filter>>;

/// A cost that spectax injects, and the hardware does not pay.
pub struct Simulated {
    /// Whether this level injects anything.
    pub injects: fn(&str) -> bool,
    pub warning: &'static str,
    /// The workload that shows what was really added.
    pub witness: &'static str,
}

/// What a factor's file need not repeat.
pub const SWITCH: ProcessFactor = ProcessFactor {
    name: "",
    about: "",
    default_levels: &["off", "on"],
    traits: Traits::NONE,
    simulated: None,
    obstacle: |_| None,
    level: off_or_on,
    expand: |item| Ok(vec![item.to_owned()]),
    arrange: |_, _| Ok(()),
    filters: None,
    preloads: |_| false,
    read_back: |_, _| Ok(String::new()),
    dropped_by: |_, _| false,
    how_dropped: "The program sets this for itself: turn that off in its own settings.",
};

#[derive(Clone, Copy)]
pub struct Assignment<'a> {
    pub factor: &'a str,
    pub level: &'a str,
}

impl Assignment<'_> {
    pub fn is_on(self) -> bool {
        Level::from(self.level) == Level::On
    }
}

/// The process that is measured. It may have exited, as long as it has not been waited for.
pub struct Subject<'a> {
    pub pid: u32,
    pub program: &'a Path,
}

impl Subject<'_> {
    pub fn status(&self, field: &str) -> Result<Option<String>> {
        status(&self.pid.to_string(), field)
    }
}

pub fn status(process: &str, field: &str) -> Result<Option<String>> {
    let path = format!("/proc/{process}/status");
    let status = std::fs::read(&path).cannot(format_args!("read {path}"))?;
    let status = String::from_utf8_lossy(&status);
    Ok(status.lines().find_map(|line| {
        Some(
            line.strip_prefix(field)?
                .strip_prefix(':')?
                .trim()
                .to_owned(),
        )
    }))
}

/// For a level that is no state of the process: the workload has built its command from it. The
/// results file must not give the level away.
pub fn digest_of_level(setting: Assignment, _: &Subject) -> Result<String> {
    Ok(format!("value {:08x}", digest(setting.level)))
}

pub fn off_or_on(level: &str) -> Result<String> {
    suggest::one_of("level", level, ["off", "on"]).map(str::to_owned)
}

pub fn any_text(level: &str) -> Result<String> {
    if level.contains('\0') {
        Err(Error::usage("a level cannot hold a NUL byte"))
    } else {
        Ok(level.to_owned())
    }
}
