//! `predict`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::output;
use super::report::TrustFlag;
use crate::agent::counters::{self, Counted, Meter};
use crate::agent::process;
use crate::answer::analysis;
use crate::answer::predict::{self, Prices, Situation};
use crate::error::Result;
use crate::host::HostState;
use crate::quantity;
use crate::record::import;
use crate::report::Plain;

const TIME: Duration = Duration::from_secs(6);
/// A command is watched until it ends.
const FOR_EVER: Duration = Duration::from_secs(u32::MAX as u64);

const EXAMPLES: &str = "\
Examples:
  spectax run --vary pti --allow-reboot -w micro -o costs.jsonl    once, on a twin of the server
  spectax predict costs.jsonl --pid 1234 --limit 80%
  spectax predict before.jsonl after.jsonl -- make -j8";

/// Predict what a measured change would cost a running service, without touching it
#[derive(clap::Args)]
#[command(before_help = EXAMPLES)]
#[command(group(clap::ArgGroup::new("subject").required(true)))]
pub struct PredictArgs {
    /// Unit costs: a run of `quick` or `micro` that varies a factor, or one from each side of an update
    #[arg(required = true)]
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
    /// How long to watch; a command is then ended [default: 6s, or until the command ends]
    #[arg(long, value_parser = output::flag(counters::watch_time))]
    time: Option<Duration>,
    /// The CPU use to stay within: of one CPU as top shows it, or with --system of all
    #[arg(long, value_name = "PERCENT", value_parser = output::flag(quantity::percent))]
    limit: Option<f64>,
    /// The variant to predict from. Factors left out take their first level
    #[arg(long, value_name = "FACTOR=LEVEL[,...]")]
    baseline: Option<String>,
    #[command(flatten)]
    trust: TrustFlag,
    /// How to print the prediction
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: Plain,
}

pub fn run(args: &PredictArgs) -> Result<()> {
    let prices = prices(args)?;
    let host = HostState::read(Path::new("/"))?;
    process::adopt_orphans();
    process::stop_on_signals()?;
    let (subject, default) = match (args.pid, args.command.split_first()) {
        (Some(pid), _) => (Counted::Process(pid), TIME),
        (None, None) => (Counted::System, TIME),
        (None, Some((program, arguments))) => {
            let mut command = process::command(program);
            command.args(arguments);
            (Counted::Command(Box::new(command)), FOR_EVER)
        }
    };
    let time = args.time.unwrap_or(default);
    output::log(&match time {
        FOR_EVER => "Watching until the command ends; --time would end it sooner.".to_owned(),
        time => format!("Watching for {}.", quantity::about(time)),
    });
    let usage = Meter::new().watch(subject, time);
    process::end_descendants();
    let situation = Situation {
        usage: &usage?,
        host: &host,
        command: &args.command,
        limit: args.limit,
    };
    let forecast = predict::predict(&prices, &situation)?;
    let mut text = args
        .format
        .render(&forecast, || crate::report::predict::view(&forecast, &host))?;
    if args.format != Plain::Json {
        text += &crate::report::predict::checks(&forecast);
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
