//! The flags for a command or a server of the user's own.

use std::time::Duration;

use super::output::flag;
use crate::agent::factor::process::COMMAND;
use crate::agent::workload::{Custom, OwnServer, Pattern, Spec, line};
use crate::error::{Error, Result};
use crate::plan::Draft;
use crate::quantity;
use crate::record::Better;

#[derive(clap::Args, Default, PartialEq)]
pub struct CommandFlags {
    /// A shell line to measure; two or more are compared, as levels of the factor `command`
    #[arg(
        short = 'c',
        long = "command",
        value_name = "LINE",
        conflicts_with = "words"
    )]
    lines: Vec<String>,
    /// Its name in the report, or one for each -c [default: the program's]
    #[arg(short, long)]
    name: Vec<String>,
    /// A shell line to run once, before the first run in each boot
    #[arg(long, value_name = "LINE")]
    setup: Option<String>,
    /// A shell line to run before each run
    #[arg(long, value_name = "LINE")]
    prepare: Option<String>,
    /// A shell line to run once, after the last run, however the run ends
    #[arg(long, value_name = "LINE")]
    cleanup: Option<String>,
    /// Runs of each variant that do not count [default: one of each command, if it is under 5s]
    #[arg(long, value_name = "N")]
    warmup: Option<u32>,
    /// Drop the kernel's caches before each run; needs --allow-system-changes or --vm
    #[arg(long)]
    drop_caches: bool,
    /// Fail if one run takes longer
    #[arg(long, value_name = "TIME", value_parser = flag(quantity::duration))]
    timeout: Option<Duration>,
    /// Count a run whatever its exit code; variants that exit differently still get no verdict
    #[arg(short, long)]
    ignore_failure: bool,
    /// Print its output on stderr after each run
    #[arg(long)]
    show_output: bool,
    /// Take the metrics from its output, as this tool's (wrk, sysbench...)
    #[arg(long, value_name = "TOOL")]
    read: Option<String>,
    /// Take a metric from its output: the pattern's first group, as in 'rate:1/s=([\d.]+) ops'
    #[arg(long, value_name = "NAME:UNIT=PATTERN", value_parser = flag(pattern))]
    metric: Vec<Pattern>,
    /// A command to measure, executed with no shell
    #[arg(last = true, value_name = "COMMAND")]
    words: Vec<String>,
    #[command(flatten, next_help_heading = "Your own server")]
    server: ServerFlags,
}

#[derive(clap::Args, Default, PartialEq)]
struct ServerFlags {
    /// A line that runs a server in the foreground. It is measured, and the command is its client
    #[arg(long, value_name = "LINE", requires = "ready")]
    server: Option<String>,
    /// When it is ready: tcp:PORT, udp:PORT, log:TEXT that it prints, or cmd:LINE that succeeds
    #[arg(long, value_name = "SIGN", requires = "server")]
    ready: Option<String>,
    /// A shell line that ends it; $MAINPID is its process [default: SIGTERM]
    #[arg(long, value_name = "LINE", requires = "server")]
    stop: Option<String>,
    /// How long it may take to end before it is killed [default: 20s]
    #[arg(long, value_name = "TIME", requires = "server")]
    grace: Option<String>,
    /// The user that it runs as; needs root [default: you]
    #[arg(long, value_name = "NAME", requires = "server")]
    user: Option<String>,
    /// Measure its variants one after the other, and never run two of it at once
    #[arg(long, requires = "server")]
    sequential: bool,
}

impl CommandFlags {
    pub fn gives_command(&self) -> bool {
        !(self.lines.is_empty() && self.words.is_empty())
    }

    /// Adds the command, if there is one. The other flags apply to it, or else to the file's own.
    pub fn apply(&self, draft: &mut Draft) -> Result<()> {
        match &self.lines[..] {
            [] if self.words.is_empty() => {}
            [] => draft.workloads.push(Spec::custom(
                None,
                Custom {
                    command: self.words.clone(),
                    ..Custom::default()
                },
            )),
            [only] => draft
                .workloads
                .push(Spec::of_line(None, only, Custom::default())?),
            _ if !draft.variants.is_empty() => {
                return Err(Error::usage(
                    "the experiment lists its variants, so -c cannot add to them",
                )
                .hint("give the lines as the factor `command` in that list"));
            }
            lines => draft
                .vary(COMMAND, Some(lines), None)
                .map_err(|error| error.at("-c"))?,
        }
        draft.imply_workload();
        let name = match &self.name[..] {
            [] => self.server.server.as_deref().and_then(line::program),
            [name] => Some(name.clone()),
            labels => {
                draft
                    .label(COMMAND, labels)
                    .map_err(|error| error.at("--name"))?;
                self.server.server.as_deref().and_then(line::program)
            }
        };
        let mut own = draft
            .workloads
            .iter_mut()
            .filter(|spec| spec.custom.is_some())
            .peekable();
        if own.peek().is_none() && *self != Self::default() {
            return Err(Error::usage(
                "a flag for a command or a server of your own is given, but no command",
            )
            .hint("give the command after `--`, or with -c"));
        }
        for spec in own {
            spec.custom.iter_mut().for_each(|custom| self.set(custom));
            if let Some(name) = name.as_ref().filter(|name| !name.trim().is_empty()) {
                spec.name.clone_from(name);
            }
        }
        Ok(())
    }

    fn set(&self, custom: &mut Custom) {
        custom.setup = self.setup.clone().or(custom.setup.take());
        custom.prepare = self.prepare.clone().or(custom.prepare.take());
        custom.cleanup = self.cleanup.clone().or(custom.cleanup.take());
        custom.warmup = self.warmup.or(custom.warmup);
        custom.timeout = self.timeout.or(custom.timeout);
        custom.drop_caches |= self.drop_caches;
        custom.ignore_failure |= self.ignore_failure;
        custom.show_output |= self.show_output;
        if self.read.is_some() || !self.metric.is_empty() {
            (custom.read, custom.metrics) = (self.read.clone(), self.metric.clone());
        }
        let flags = &self.server;
        if let Some((start, ready)) = flags.server.as_deref().zip(flags.ready.clone()) {
            custom.server = Some(OwnServer {
                start: line::words(start),
                ready,
                stop: flags.stop.clone(),
                grace: flags.grace.clone(),
                user: flags.user.clone(),
                sequential: flags.sequential,
            });
        }
    }
}

/// `NAME:UNIT[:higher|lower]=PATTERN`
fn pattern(text: &str) -> Result<Pattern> {
    let bad = || {
        Error::usage("expected NAME:UNIT=PATTERN")
            .hint("where the unit does not say which way is better, NAME:UNIT:higher=PATTERN")
    };
    let (head, pattern) = text.split_once('=').ok_or_else(bad)?;
    let (name, unit, better) = match *head.split(':').collect::<Vec<_>>() {
        [name, unit] => (name, unit, None),
        [name, unit, "higher"] => (name, unit, Some(Better::Higher)),
        [name, unit, "lower"] => (name, unit, Some(Better::Lower)),
        _ => return Err(bad()),
    };
    Ok(Pattern {
        name: name.to_owned(),
        pattern: pattern.to_owned(),
        unit: Some(unit.to_owned()),
        better,
    })
}
