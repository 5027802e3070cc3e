//! The user's own server, with the user's command as its client.

use super::address::Protocol;
use super::care::Care;
use super::clients::{self, Client};
use super::daemon::{Ready, START_LIMIT};
use super::http::{AB, SIEGE, WRK, WRK2};
use super::mariadb::SYSBENCH;
use super::options::Placement;
use super::service::{Service, as_workload};
use super::testbed::{Bottleneck, Testbed};
use crate::agent::factor::process::Treatment;
use crate::agent::process::Account;
use crate::agent::workload::command::{
    Hooks, OutputReader, ServerWatch, WARM_UP_SECONDS, from_words, locate_under,
};
use crate::agent::workload::{Custom, Outcome, OwnServer, Spec, Workload};
use crate::error::{Error, Result};
use crate::record::{Row, Unit};

/// A client that waits for a mute server must not hold the run for ever.
const CLIENT_LIMIT: std::time::Duration = std::time::Duration::from_secs(600);

struct OwnService {
    /// With its placeholders.
    template: Custom,
    forms: Vec<Treatment>,
    /// Made when it is first needed, since a hook may be what adds the user.
    care: Option<Care>,
    hooks: Hooks,
    reader: Option<OutputReader>,
    /// Decided by the first run, so that all treatments are handled alike.
    warms_up: Option<bool>,
}

pub fn own(spec: &Spec, custom: &Custom) -> Result<Box<dyn Workload>> {
    for form in spec.forms() {
        let custom = custom.under(&form)?;
        readiness(server_of(&custom)?)?;
    }
    server_of(custom)?.grace()?;
    if custom.ignore_failure {
        return Err(
            Error::usage("the failure of a server's client cannot be ignored")
                .hint("if its exit code means nothing, end its line with `|| true`"),
        );
    }
    let placement = Placement {
        workers: None,
        // What a hook starts, such as a database, is on the machine's own network.
        fresh_network: !custom.has_hooks(),
        address: None,
        port: None,
    };
    let own = OwnService {
        template: custom.clone(),
        forms: spec.forms(),
        care: None,
        hooks: Hooks::default(),
        reader: OutputReader::new(&spec.name, custom)?,
        warms_up: None,
    };
    as_workload(spec, placement, own)
}

fn server_of(custom: &Custom) -> Result<&OwnServer> {
    let server = custom.server.as_ref().filter(|it| !it.start.is_empty());
    server.ok_or_else(|| {
        Error::usage("`server.start` is empty")
            .hint(r#"give its words, like ["./api", "--port", "8080"]"#)
    })
}

fn readiness(server: &OwnServer) -> Result<Ready> {
    let text = &server.ready;
    let port = |protocol, port: &str| {
        let port = port.trim().parse().ok().filter(|port| *port > 0)?;
        Some(Ready::Port(protocol, port))
    };
    let ready =
        text.split_once(':')
            .and_then(|(kind, rest)| match kind.trim().to_lowercase().as_str() {
                "tcp" => port(Protocol::Tcp, rest),
                "udp" => port(Protocol::Udp, rest),
                "log" if !rest.trim().is_empty() => Some(Ready::Log(rest.trim().to_owned())),
                _ => server
                    .ready_line()
                    .map(|line| Ready::Command(line.to_owned())),
            });
    ready.ok_or_else(|| {
        Error::usage(format!("`{text}` does not say when the server is ready")).hint(
            "write it like tcp:8080, udp:5353, log:TEXT THAT IT PRINTS or cmd:LINE THAT SUCCEEDS",
        )
    })
}

impl Service for OwnService {
    fn seconds(&self) -> Option<f64> {
        None
    }

    fn check(&self) -> Result<()> {
        // A hook may be what builds it. The client may be on another machine.
        if self.template.has_hooks() {
            return Ok(());
        }
        self.care()?;
        let locate =
            |form| locate_under(&server_of(&self.template.under(form)?)?.start, form).map(drop);
        self.forms.iter().try_for_each(locate)
    }

    fn finish(&mut self) -> Result<()> {
        self.hooks.clean_up()
    }

    fn measure(&mut self, testbed: &mut Testbed) -> Result<Outcome> {
        let custom = self.template.under(testbed.treatment)?;
        self.hooks.set_up(&custom)?;
        Hooks::prepare(&custom)?;
        let (own, limit) = (server_of(&custom)?, custom.timeout.unwrap_or(START_LIMIT));
        let server = from_words(&own.start, testbed.treatment)?;
        let care = self.care.take().map_or_else(|| self.care(), Ok)?;
        let stop = own.stop.clone();
        testbed.care = Some(Care {
            stop,
            ..self.care.insert(care).clone()
        });
        let watch = ServerWatch::new();
        let launched = testbed.launch(server, &readiness(own)?, limit, |_| ());
        let measured = launched.and_then(|()| self.load(&custom, testbed, watch));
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

impl OwnService {
    fn care(&self) -> Result<Care> {
        let server = server_of(&self.template)?;
        Ok(Care {
            account: server.user.as_deref().map(Account::find).transpose()?,
            stop: None,
            grace: server.grace()?,
        })
    }

    fn load(
        &mut self,
        custom: &Custom,
        testbed: &mut Testbed,
        mut watch: ServerWatch,
    ) -> Result<Outcome> {
        let run = |testbed: &mut Testbed| {
            let meter = testbed.meter()?;
            let client = Client::Own(custom.command.clone());
            let limit = custom.timeout.or(Some(CLIENT_LIMIT));
            let ran = testbed.run(client, usize::MAX, limit)?;
            if custom.show_output {
                testbed.show(&ran.output)?;
            }
            Ok((meter, ran))
        };
        let server = testbed.server_id().unwrap_or_default();
        watch.before_load(server);
        let (mut meter, mut ran) = match self.warms_up {
            Some(false) => run(testbed),
            _ => watch.look_around_during(|| run(testbed)),
        }?;
        let warms_up = *self.warms_up.get_or_insert(ran.real < WARM_UP_SECONDS);
        for _ in 0..custom.warmup.unwrap_or(warms_up.into()) {
            watch.before_load(server);
            (meter, ran) = run(testbed)?;
        }
        let mut outcome = match &self.reader {
            Some(reader) => clients::read(reader, &ran.output)?,
            None => Outcome::of([(Row::new(testbed.workload, "real", "s").primary(), ran.real)]),
        };
        let counted = match &self.reader {
            // A timed client does the same work in each run, so a run is the request.
            None => Some(1.0),
            Some(OutputReader::Tool(tool, _)) => [WRK, WRK2, AB, SIEGE, SYSBENCH]
                .iter()
                .find(|known| known.importer == tool)
                .and_then(|known| known.requests(&ran.output).ok()),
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
        let requests = counted.unwrap_or(estimated);
        testbed.account(&meter, &ran, requests, Bottleneck::Busier, &mut outcome)?;
        let mut costs = outcome.values.split_off(own_rows);
        // The user's own names come first, and an estimate is no headline.
        let is_taken = |metric| outcome.values.iter().any(|(row, _)| row.metric == metric);
        costs.retain(|(cost, _)| !is_taken(cost.metric.clone()));
        for (row, _) in &mut costs {
            row.primary &= counted.is_some();
        }
        outcome.values.extend(costs);
        outcome.work = Some(watch.after_load(server, testbed.treatment, ran.real, &ran.output));
        Ok(outcome)
    }
}
