//! The user's own server, with the user's command as its client.

use super::address::Protocol;
use super::care::Care;
use super::clients::{self, Client, ClientRuns};
use super::cost::ClientRun;
use super::daemon::{Ready, START_LIMIT};
use super::http::{AB, SIEGE, WRK, WRK2};
use super::mariadb::SYSBENCH;
use super::options::{Grain, Placement};
use super::service::Service;
use super::side_by_side::as_workload;
use super::testbed::{Bottleneck, Testbed};
use crate::agent::factor::process::Treatment;
use crate::agent::process::Account;
use crate::agent::workload::command::{
    Hooks, OutputReader, ServerWatch, WARM_UP_SECONDS, from_words, locate_under,
};
use crate::agent::workload::{Custom, Outcome, OwnServer, Spec, Workload};
use crate::error::{Error, ErrorKind, Result};
use crate::record::profile::Per;
use crate::record::{Row, Unit};

/// A client that waits for a mute server must not hold the run for ever.
const CLIENT_LIMIT: std::time::Duration = std::time::Duration::from_secs(600);

/// In the user's words, it stands for a fresh folder that no other instance has.
const FOLDER: &str = "@FOLDER@";

/// One of these stands in the log of a server that could not reach or bind an address.
const NETWORK_WORDS: [&str; 6] = ["connect", "network", "resol", "route", "address", "host"];

/// A run of the client is a slice if it takes less than this, in seconds.
const LONGEST_SLICE: f64 = 1.0;
/// About how long all of a server's slices take, or their number where rounds take boots.
const SLICED_SECONDS: f64 = 0.5;
const SLICES_UNDER_BOOTS: usize = 5;

struct OwnService {
    /// With its placeholders.
    template: Custom,
    forms: Vec<Treatment>,
    /// Made when it is first needed, since a hook may be what adds the user.
    care: Option<Care>,
    hooks: Hooks,
    reader: Option<OutputReader>,
    /// The seconds of the client's first run, by which all treatments are handled alike.
    first_run: Option<f64>,
}

struct OwnLife {
    watch: ServerWatch,
    client: Vec<String>,
    runs: ClientRuns,
    /// Whether the client says how many requests it made.
    is_counted: bool,
    /// The first run was too long to throw away.
    is_done: bool,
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
        is_users: true,
    };
    let own = OwnService {
        template: custom.clone(),
        forms: spec.forms(),
        care: None,
        hooks: Hooks::default(),
        reader: OutputReader::new(&spec.name, custom)?,
        first_run: None,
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
    type Life = OwnLife;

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

    fn in_one_piece(&self) -> Option<String> {
        let server = self.template.server.as_ref()?;
        let ends_any = |line: &String| !line.contains("MAINPID") && !line.contains(FOLDER);
        let why = match self.first_run {
            _ if server.sequential => "`sequential` is set",
            _ if server.stop.as_ref().is_some_and(ends_any) => {
                "a `stop` line without `$MAINPID` or `@FOLDER@` might end any of their servers"
            }
            _ if self.template.has_hooks() => {
                "a `setup` or `prepare` line keeps their servers in the machine's network"
            }
            Some(LONGEST_SLICE..) => "a run of the client takes a second or more",
            _ => return None,
        };
        Some(why.to_owned())
    }

    fn start(&mut self, testbed: &mut Testbed) -> Result<OwnLife> {
        let life = self.launch(testbed);
        life.map_err(|error| self.advise(error, testbed))
    }

    fn slices(&self, grain: Grain) -> usize {
        match self.first_run.filter(|_| self.in_one_piece().is_none()) {
            None => 1,
            Some(_) if grain != Grain::Fine => SLICES_UNDER_BOOTS,
            Some(seconds) => ((SLICED_SECONDS / seconds) as usize).clamp(1, 50),
        }
    }

    fn slice(&mut self, life: &mut OwnLife, testbed: &mut Testbed, _nth: usize) -> Result<()> {
        if life.is_done {
            return Ok(());
        }
        life.watch
            .before_load(testbed.server_id().unwrap_or_default());
        let measured = self
            .run(&life.client, testbed)
            .and_then(|ran| self.read(ran, life, testbed));
        measured.map_err(|error| self.advise(error, testbed))
    }

    fn outcome(&mut self, life: OwnLife, testbed: &mut Testbed) -> Result<Outcome> {
        let (mut outcome, ran) = (life.runs.outcome, life.runs.ran);
        if !life.is_counted {
            testbed.per = Per::ClientRun;
        }
        let own_rows = outcome.values.len();
        testbed.account(&ran, life.runs.requests, Bottleneck::Busier, &mut outcome)?;
        let mut costs = outcome.values.split_off(own_rows);
        // The user's own names come first, and an estimate is no headline.
        let is_taken = |metric| outcome.values.iter().any(|(row, _)| row.metric == metric);
        costs.retain(|(cost, _)| !is_taken(cost.metric.clone()));
        for (row, _) in &mut costs {
            row.primary &= life.is_counted;
        }
        outcome.values.extend(costs);
        Ok(outcome)
    }
}

impl OwnService {
    /// Names what is different for the server under spectax.
    fn advise(&self, error: Error, testbed: &Testbed) -> Error {
        let user = self
            .template
            .server
            .as_ref()
            .and_then(|it| it.user.as_ref());
        let said = error.message.to_lowercase();
        let mut words = said.split(|c: char| !c.is_alphanumeric() && c != '/');
        let has_started = testbed.server_id().is_some();
        let is_cut_off = has_started || NETWORK_WORDS.iter().any(|word| said.contains(word));
        match user {
            _ if error.kind != ErrorKind::Failed || error.hint.is_some() => error,
            Some(user) if error.message.contains("Permission denied") => error.hint(format!(
                "the server runs as `{user}`, who must be able to reach its program and its files"
            )),
            None if !has_started && words.any(|word| word == "root") => {
                error.hint("a server that refuses to run as root needs a `user` (--user)")
            }
            _ if testbed.is_isolated() && is_cut_off => error.hint(
                "server and client ran in a network of their own; a workload with a `setup` line uses the machine's",
            ),
            _ => error,
        }
    }

    fn care(&self) -> Result<Care> {
        let server = server_of(&self.template)?;
        Ok(Care {
            account: server.user.as_deref().map(Account::find).transpose()?,
            stop: None,
            grace: server.grace()?,
        })
    }

    fn launch(&mut self, testbed: &mut Testbed) -> Result<OwnLife> {
        let custom = self.template.under(testbed.treatment)?;
        self.hooks.set_up(&custom)?;
        Hooks::prepare(&custom)?;
        let own = server_of(&custom)?;
        let care = self.care.take().map_or_else(|| self.care(), Ok)?;
        let mut care = Care {
            stop: own.stop.clone(),
            ..self.care.insert(care).clone()
        };
        let (mut start, mut ready) = (own.start.clone(), readiness(own)?);
        let mut life = OwnLife {
            client: custom.command.clone(),
            watch: ServerWatch::new(),
            runs: ClientRuns::default(),
            is_counted: false,
            is_done: false,
        };
        if start.iter().any(|word| word.contains(FOLDER)) {
            let folder = testbed.new_folder()?;
            (care.account.iter()).try_for_each(|account| folder.hand_to(account))?;
            let words = start.iter_mut().chain(&mut life.client);
            let mut texts = Vec::from_iter(words.chain(&mut care.stop));
            if let Ready::Command(line) = &mut ready {
                texts.push(line);
            }
            for text in texts {
                *text = text.replace(FOLDER, &folder.data().to_string_lossy());
            }
        }
        testbed.care = Some(care);
        let limit = custom.timeout.unwrap_or(START_LIMIT);
        let server = from_words(&start, testbed.treatment)?;
        testbed.has_fixed_port = !testbed.is_isolated();
        testbed.launch(server, &ready, limit, |_| ())?;
        testbed.open_accounts()?;
        self.warm_up(&mut life, testbed)?;
        Ok(life)
    }

    /// The very first run tells how long a run is, and counts if it is too long to throw away.
    fn warm_up(&mut self, life: &mut OwnLife, testbed: &mut Testbed) -> Result<()> {
        let asked = self.template.warmup;
        let unwanted = |seconds| asked.unwrap_or((seconds < WARM_UP_SECONDS).into());
        if self.first_run.is_some_and(|seconds| unwanted(seconds) == 0) {
            return Ok(());
        }
        (life.watch).before_load(testbed.server_id().unwrap_or_default());
        let ran = (life.watch).look_around_during(|| self.run(&life.client, testbed))?;
        let unwanted = unwanted(*self.first_run.get_or_insert(ran.real));
        // In a guest, this run was not in its turn.
        let stands = self.slices(testbed.grain()) == 1 && testbed.grain() == Grain::Fine;
        life.is_done = unwanted == 0 && stands;
        if life.is_done {
            return self.read(ran, life, testbed);
        }
        (1..unwanted).try_for_each(|_| self.run(&life.client, testbed).map(drop))?;
        testbed.open_accounts()
    }

    fn run(&self, client: &[String], testbed: &mut Testbed) -> Result<ClientRun> {
        let limit = self.template.timeout.or(Some(CLIENT_LIMIT));
        let ran = testbed.run(Client::Own(client.to_vec()), usize::MAX, limit)?;
        if self.template.show_output {
            testbed.show(&ran.output)?;
        }
        Ok(ran)
    }

    fn read(&self, ran: ClientRun, life: &mut OwnLife, testbed: &Testbed) -> Result<()> {
        let outcome = match &self.reader {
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
        let server = testbed.server_id().unwrap_or_default();
        life.runs.outcome.work =
            Some(
                life.watch
                    .after_load(server, testbed.treatment, ran.real, &ran.output),
            );
        life.is_counted = counted.is_some();
        life.runs.add(outcome, ran, counted.unwrap_or(estimated));
        Ok(())
    }
}
