//! A workload as the user asked for it: plain data that travels to the agent.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::line;
use crate::agent::factor::process::{COMMAND, Treatment};
use crate::error::{Error, Result};
use crate::quantity;
use crate::record::Better;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// Its name in reports, unique in the experiment.
    pub name: String,
    /// A built-in workload's name; empty for the user's own.
    pub kind: String,
    pub options: BTreeMap<String, String>,
    pub custom: Option<Custom>,
    /// The `Treatment::form` of each variant, if a factor chooses what is run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forms: Vec<Treatment>,
}

/// The user's own command.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Custom {
    /// Empty where the factor `command` gives it.
    pub command: Vec<String>,
    /// Whether it is a line to which spectax has given a shell.
    #[serde(default)]
    pub shell: bool,
    /// A shell line, run once in each boot.
    pub setup: Option<String>,
    /// A shell line, run before each run.
    pub prepare: Option<String>,
    /// A shell line, run when all runs are over.
    pub cleanup: Option<String>,
    /// How many runs of each variant do not count.
    pub warmup: Option<u32>,
    #[serde(default)]
    pub ignore_failure: bool,
    #[serde(default)]
    pub show_output: bool,
    /// Whether the kernel drops its caches before each run, after `prepare`.
    pub drop_caches: bool,
    pub timeout: Option<Duration>,
    /// The importer that reads its output.
    pub read: Option<String>,
    pub metrics: Vec<Pattern>,
    /// With a server, the server is under test and the command is its client.
    pub server: Option<OwnServer>,
}

impl Custom {
    pub fn has_hooks(&self) -> bool {
        self.setup.is_some() || self.prepare.is_some()
    }
}

/// A metric taken from a command's output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pattern {
    pub name: String,
    /// A regular expression whose first group is the number.
    pub pattern: String,
    pub unit: Option<String>,
    pub better: Option<Better>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnServer {
    pub start: Vec<String>,
    pub ready: String,
    /// A shell line that ends it, in place of SIGTERM.
    pub stop: Option<String>,
    #[serde(default, deserialize_with = "text_or_number")]
    pub grace: Option<String>,
    #[serde(default, deserialize_with = "text_or_number")]
    pub user: Option<String>,
    /// No two instances may live at once.
    #[serde(default)]
    pub sequential: bool,
}

impl OwnServer {
    /// The shell line in `ready`, if it is one.
    pub fn ready_line(&self) -> Option<&str> {
        let (kind, text) = self.ready.split_once(':')?;
        let is_line = ["cmd", "command"].contains(&kind.trim().to_lowercase().as_str());
        Some(text.trim()).filter(|text| is_line && !text.is_empty())
    }

    /// How long it gets to end.
    pub fn grace(&self) -> Result<Duration> {
        let grace = quantity::duration(self.grace.as_deref().unwrap_or("20s"));
        grace.map_err(|error| error.at("grace"))
    }
}

fn text_or_number<'a, D: Deserializer<'a>>(from: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(from)? {
        Value::Number(number) => Ok(Some(number.to_string())),
        other => Option::deserialize(other).map_err(serde::de::Error::custom),
    }
}

impl Spec {
    /// The longest that an agent may take to end one instance of it in good order.
    pub fn ending_time(&self) -> Duration {
        let server = self.custom.as_ref().and_then(|own| own.server.as_ref());
        // The stop line, the wait after it, and the wait after SIGTERM.
        3 * server.and_then(|it| it.grace().ok()).unwrap_or_default()
    }

    /// Named after its program unless `name` is given.
    pub fn custom(name: Option<&str>, custom: Custom) -> Self {
        let server = custom.server.as_ref();
        let words = server.map_or(&custom.command, |server| &server.start);
        let program = words
            .first()
            .and_then(|word| word.split_whitespace().next()?.rsplit('/').next());
        let name = name.or(program).filter(|name| !name.trim().is_empty());
        Self {
            name: name.unwrap_or(COMMAND).to_owned(),
            kind: String::new(),
            options: BTreeMap::new(),
            custom: Some(custom),
            forms: Vec::new(),
        }
    }

    /// The same with a line as its command.
    pub fn of_line(name: Option<&str>, text: &str, custom: Custom) -> Result<Self> {
        if text.trim().is_empty() || text.contains('\0') {
            return Err(Error::usage("the line is empty, or holds a NUL byte"));
        }
        let program = line::program(text).unwrap_or(COMMAND.to_owned());
        let name = name.or(custom.server.is_none().then_some(&program));
        let (command, shell) = (line::words(text), line::plain_words(text).is_none());
        Ok(Self::custom(
            name,
            Custom {
                command,
                shell,
                ..custom
            },
        ))
    }

    /// Whether the factor `command` is to give it its line.
    pub fn awaits_line(&self) -> bool {
        self.custom
            .as_ref()
            .is_some_and(|own| own.command.is_empty())
    }
}
