//! The user's own server, with the user's command as its client.

use super::address::Protocol;
use super::daemon::{Ready, START_LIMIT};
use super::jobs::{Client, own_command};
use super::options::Placement;
use super::testbed::{Limit, Testbed};
use super::{Service, clients, rig};
use crate::agent::workload::command::{Hooks, OutputReader, WARM_UP_SECONDS, locate};
use crate::agent::workload::{Custom, Needs, Outcome, OwnServer, Spec, Workload};
use crate::error::{Error, Result};
use crate::record::Row;
use crate::record::Unit;

/// A client that waits for a mute server must not hold the run for ever.
const CLIENT_LIMIT: std::time::Duration = std::time::Duration::from_secs(600);

struct Own {
    custom: Custom,
    start: Vec<String>,
    ready: Ready,
    hooks: Hooks,
    reader: Option<OutputReader>,
    /// Decided by the first run, so that all treatments are handled alike.
    warms_up: Option<bool>,
}

pub fn own(spec: &Spec, custom: &Custom) -> Result<Box<dyn Workload>> {
    let Some(OwnServer { start, ready }) = custom
        .server
        .as_ref()
        .filter(|server| !server.start.is_empty())
    else {
        return Err(Error::usage("`server.start` is empty")
            .hint(r#"give its words, like ["./api", "--port", "8080"]"#));
    };
    let placement = Placement {
        workers: None,
        // What a hook starts, such as a database, is on the machine's own network.
        fresh_network: custom.setup.is_none() && custom.prepare.is_none(),
        address: None,
        port: None,
    };
    let own = Own {
        custom: custom.clone(),
        start: start.clone(),
        ready: readiness(ready)?,
        hooks: Hooks::new(custom),
        reader: OutputReader::new(&spec.name, custom)?,
        warms_up: None,
    };
    Ok(rig(spec, placement, own))
}

fn readiness(text: &str) -> Result<Ready> {
    let port = |protocol, port: &str| {
        Some(Ready::Port(
            protocol,
            port.trim().parse().ok().filter(|port| *port > 0)?,
        ))
    };
    let ready =
        text.split_once(':')
            .and_then(|(kind, rest)| match kind.trim().to_lowercase().as_str() {
                "tcp" => port(Protocol::Tcp, rest),
                "udp" => port(Protocol::Udp, rest),
                "log" if !rest.trim().is_empty() => Some(Ready::Log(rest.trim().to_owned())),
                _ => None,
            });
    ready.ok_or_else(|| {
        Error::usage(format!("`{text}` does not say when the server is ready"))
            .hint("write `server.ready` like tcp:8080, udp:5353 or log:TEXT THAT IT PRINTS")
    })
}

impl Service for Own {
    fn needs(&self) -> Needs {
        Needs::default()
    }

    fn seconds(&self) -> Option<f64> {
        None
    }

    fn check(&self) -> Result<()> {
        // A hook may be what builds it. The client may be on another machine.
        if self.custom.setup.is_some() || self.custom.prepare.is_some() {
            return Ok(());
        }
        locate(&self.start).map(drop)
    }

    fn measure(&mut self, testbed: &mut Testbed) -> Result<Outcome> {
        self.hooks.before_run()?;
        let timeout = self.custom.timeout;
        let measured = testbed
            .launch(
                own_command(&self.start, testbed.treatment)?,
                &self.ready,
                timeout.unwrap_or(START_LIMIT),
                |_| (),
            )
            .and_then(|()| self.load(testbed));
        measured.map_err(|mut error| {
            if testbed.is_isolated() && error.kind == crate::error::ErrorKind::Failed {
                error.hint.get_or_insert_with(|| {
                    "server and client ran in a network of their own; a workload with a `setup` line uses the machine's".to_owned()
                });
            }
            error
        })
    }
}

impl Own {
    fn load(&mut self, testbed: &mut Testbed) -> Result<Outcome> {
        let run = |testbed: &mut Testbed| {
            let meter = testbed.meter()?;
            let client = Client::Own(self.custom.command.clone());
            Ok((
                meter,
                testbed.run(
                    client,
                    usize::MAX,
                    self.custom.timeout.or(Some(CLIENT_LIMIT)),
                )?,
            ))
        };
        let (mut meter, mut ran) = run(testbed)?;
        if *self.warms_up.get_or_insert(ran.real < WARM_UP_SECONDS) {
            (meter, ran) = run(testbed)?;
        }
        let mut outcome = match &self.reader {
            Some(reader) => clients::read(reader, &ran.output)?,
            None => Outcome {
                values: vec![(Row::new(testbed.workload, "real", "s").primary(), ran.real)],
                ..Outcome::default()
            },
        };
        let counted = match &self.reader {
            // A timed client does the same work in each run, so a run is the request.
            None => Some(1.0),
            Some(OutputReader::Tool(tool, _)) => clients::requests(tool, &ran.output),
            Some(OutputReader::Patterns(_)) => None,
        };
        let rates = outcome
            .values
            .iter()
            .filter(|(row, _)| row.primary && row.unit == Unit::PerSecond);
        let estimated = match rates.collect::<Vec<_>>()[..] {
            [&(_, rate)] if rate > 0.0 => rate * ran.real,
            _ => 1.0,
        };
        let own_rows = outcome.values.len();
        testbed.account(
            &meter,
            &ran,
            counted.unwrap_or(estimated),
            Limit::Busier,
            &mut outcome,
        )?;
        let mut costs = outcome.values.split_off(own_rows);
        // The user's own names come first, and an estimate is no headline.
        costs.retain(|(cost, _)| {
            outcome
                .values
                .iter()
                .all(|(row, _)| row.metric != cost.metric)
        });
        for (row, _) in &mut costs {
            row.primary &= counted.is_some();
        }
        outcome.values.extend(costs);
        Ok(outcome)
    }
}
