//! `predict`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::output;
use super::report::TrustFlag;
use crate::agent::counters::{self, Counted, Meter, Probe};
use crate::agent::process;
use crate::answer::analysis;
use crate::answer::predict::{self, Prices, Situation};
use crate::error::Result;
use crate::host::HostState;
use crate::host::mitigation::Burden;
use crate::quantity;
use crate::record::import;
use crate::report::{self, Plain};

const TIME: Duration = Duration::from_secs(6);
/// Without results, the answer comes within 15 s.
const COMMAND_TIME: Duration = Duration::from_secs(10);
/// With them, a command is watched until it ends.
const FOR_EVER: Duration = Duration::from_secs(u32::MAX as u64);

const EXAMPLES: &str = "\
Examples:
  spectax predict --pid 1234    bounds on what the mitigations cost it now, with no reboot
  spectax run --vary mitigations --allow-reboot -w micro -o costs.jsonl    once, on a twin of the server
  spectax predict costs.jsonl --pid 1234 --limit 80%
  spectax predict before.jsonl after.jsonl -- make -j8";

/// Bound what mitigations cost a running service, or predict what a measured change would
#[derive(clap::Args)]
#[command(before_help = EXAMPLES)]
#[command(group(clap::ArgGroup::new("subject").required(true)))]
pub struct PredictArgs {
    /// Unit costs: a run of `quick` or `micro` that varies a factor, or one from each side of an update.
    /// Without them, it gives bounds for the mitigations that run now
    results: Vec<PathBuf>,
    /// Watch this process, with its threads and children
    #[arg(long, value_name = "N", group = "subject")]
    pid: Option<u32>,
    /// Watch the whole machine
    #[arg(long, group = "subject")]
    system: bool,
    /// Run this command once and watch it; its output is dropped
    #[arg(last = true, group = "subject")]
    command: Vec<String>,
    /// How long to watch; a command is then ended [default: 6s; for a command 10s, or with results until it ends]
    #[arg(long, value_parser = output::flag(counters::watch_time))]
    time: Option<Duration>,
    /// The CPU use to stay within: of one CPU as top shows it, or with --system of all
    #[arg(long, value_name = "PERCENT", value_parser = output::flag(quantity::percent))]
    limit: Option<f64>,
    /// The variant to predict from. Factors left out take their first level
    #[arg(long, value_name = "FACTOR=LEVEL[,...]", requires = "results")]
    baseline: Option<String>,
    #[command(flatten)]
    trust: TrustFlag,
    /// How to print the prediction
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: Plain,
}

pub fn run(args: &PredictArgs) -> Result<()> {
    let prices = (!args.results.is_empty())
        .then(|| prices(args))
        .transpose()?;
    let host = HostState::read(Path::new("/"))?;
    process::adopt_orphans();
    process::stop_on_signals()?;
    let (subject, default) = match (args.pid, args.command.split_first()) {
        (Some(pid), _) => (Counted::Process(pid), TIME),
        (None, None) => (Counted::System, TIME),
        (None, Some((program, arguments))) => {
            let mut command = process::command(program);
            command.args(arguments);
            let time = prices.as_ref().map_or(COMMAND_TIME, |_| FOR_EVER);
            (Counted::Command(Box::new(command)), time)
        }
    };
    let time = args.time.unwrap_or(default);
    output::log(&match time {
        FOR_EVER => "Watching until the command ends; --time would end it sooner.".to_owned(),
        time if !args.command.is_empty() => format!(
            "Watching until the command ends, or ending it after {}.",
            quantity::about(time)
        ),
        time => format!("Watching for {}.", quantity::about(time)),
    });
    let bearers = prices.is_none().then(|| subject.bearers());
    let usage = Meter::new().watch(subject, time);
    process::end_descendants();
    let situation = Situation {
        usage: &usage?,
        host: &host,
        command: &args.command,
        limit: args.limit,
    };
    let (forecast, view) = match &prices {
        Some(prices) => {
            let forecast = predict::predict(prices, &situation)?;
            let view = report::predict::view(&forecast, &host);
            (forecast, view)
        }
        None => {
            let mut bearers = bearers.unwrap_or_default();
            bearers.run_guests = situation.usage.per_second.guest > 0.0;
            let burden = Burden::of(&host, &bearers);
            let forecast = predict::estimate(&situation, &burden, &Probe::take(&burden.sequences))?;
            let view = report::predict_bounds::view(&forecast, &host, &burden);
            (forecast, view)
        }
    };
    let mut text = args.format.render(&forecast, || view)?;
    if args.format != Plain::Json {
        text += &report::predict::checks(&forecast);
    }
    output::print(&text)
}

fn prices(args: &PredictArgs) -> Result<Prices> {
    let data = match args.results.len() {
        1 => import::load(&args.results)?,
        _ => import::load_sides(&args.results)?,
    };
    let wanted = args.baseline.as_deref();
    let baseline = wanted.map_or(Ok(0), |wanted| analysis::find_baseline(&data, wanted))?;
    let names = crate::prose::join(args.results.iter().map(|path| path.display()), ", ");
    Prices::of(&data, baseline, &args.trust.codes).map_err(|error| error.at(names))
}
