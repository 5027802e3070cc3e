//! The flags that describe an experiment: shorthand for its file.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::output::flag;
use super::own_flags::CommandFlags;
use crate::agent::factor::Factor;
use crate::agent::factor::process::COMMAND;
use crate::agent::guest::{Accel, check_model};
use crate::agent::process;
use crate::agent::workload::{self, Role, Spec};
use crate::error::{Context, Error, Result};
use crate::plan::Machine;
use crate::plan::{Draft, Options, Study};
use crate::quantity;

const LARGEST_FILE: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct ExperimentFlags {
    /// An experiment file; flags override it
    #[arg(value_name = "EXPERIMENT.toml")]
    pub file: Option<PathBuf>,
    /// A built-in experiment: web, proxy, workstation or redis
    #[arg(long, value_name = "NAME", conflicts_with = "file")]
    pub study: Option<String>,
    /// A workload or a group of them [default: quick]
    #[arg(short, long, value_name = "NAME[:KEY=VALUE,...]")]
    workload: Vec<String>,
    /// A factor, with its levels; several give every combination
    #[arg(long, value_name = "FACTOR[=A,B...]")]
    pub vary: Vec<String>,
    /// One more level, verbatim, commas and all
    #[arg(long, value_name = "FACTOR=VALUE")]
    level: Vec<String>,
    /// Bill each mitigation: the default boot, each one off alone, and all off
    #[arg(long, conflicts_with_all = ["vary", "level"])]
    breakdown: bool,

    /// Run exactly this many rounds
    #[arg(long, value_name = "N", help_heading = "How long", value_parser = clap::value_parser!(u32).range(1..=i64::from(Options::MOST_ROUNDS)))]
    rounds: Option<u32>,
    /// A hard cap on the time, such as 90s or 2h
    #[arg(long, value_name = "TIME", help_heading = "How long", value_parser = flag(quantity::duration))]
    budget: Option<Duration>,
    /// The half-width of interval that is narrow enough [default: 1%]
    #[arg(long, value_name = "PERCENT", help_heading = "How long", value_parser = flag(quantity::percent))]
    precision: Option<f64>,
    /// Repeat an earlier run's shuffled order
    #[arg(long, value_name = "N", help_heading = "How long")]
    seed: Option<u64>,

    /// The machine to measure: local, or ssh://[user@]host[:port]
    #[arg(long, value_name = "HOST", help_heading = "Where", value_parser = flag(Machine::parse))]
    on: Option<Machine>,
    /// The machine that sends the load to a server [default: the one measured]
    #[arg(long, value_name = "HOST", help_heading = "Where", value_parser = flag(Machine::parse))]
    client: Option<Machine>,
    /// The machine behind a proxy [default: the one measured]
    #[arg(long, value_name = "HOST", help_heading = "Where", value_parser = flag(Machine::parse))]
    backend: Option<Machine>,
    /// Keep the program under test on these CPUs, such as 1 or 0,2-3
    #[arg(long, value_name = "CPUS", help_heading = "Where")]
    pin: Option<String>,
    /// How long one boot may take; a trial ends after once or twice this without spectax [default: 10m; a guest: 1m, emulated 5m]
    #[arg(long, value_name = "TIME", help_heading = "Changing the machine", value_parser = flag(quantity::duration))]
    boot_timeout: Option<Duration>,
    /// Print the kernel parameters for each boot, for you to set; `resume` checks them
    #[arg(long, help_heading = "Changing the machine")]
    reboot_by_hand: bool,
    #[command(flatten, next_help_heading = "Where")]
    guest: GuestFlags,
    #[command(flatten, next_help_heading = "Your own command")]
    command: CommandFlags,
}

#[derive(clap::Args)]
pub struct GuestFlags {
    /// Run in throw-away QEMU guests on that machine
    #[arg(long)]
    vm: bool,
    /// The guest's kernel [default: the running one]
    #[arg(long, value_name = "IMAGE")]
    kernel: Option<PathBuf>,
    /// That kernel's modules [default: found from the image]
    #[arg(long, value_name = "DIR")]
    modules: Option<PathBuf>,
    /// [default: kvm where it works, else tcg, which is emulation]
    #[arg(long)]
    accel: Option<Accel>,
    /// The guest's CPUs [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    vm_cpus: Option<u32>,
    /// The guest's memory, such as 2G [default: what the workloads need]
    #[arg(long, value_name = "SIZE", value_parser = flag(quantity::megabytes_or_size))]
    vm_memory: Option<u64>,
    /// The guest's CPU as QEMU names it, such as Skylake-Server [default: this machine's; emulated, Haswell]
    #[arg(long, value_name = "MODEL", value_parser = flag(check_model))]
    vm_model: Option<String>,
}

impl ExperimentFlags {
    pub fn draft(&self) -> Result<Draft> {
        let mut draft = match (&self.file, &self.study) {
            (Some(path), _) => Draft::parse(&read(path)?, &path.display().to_string())?,
            (None, Some(name)) => Study::find(name)?.draft()?,
            (None, None) => Draft::default(),
        };
        if !self.workload.is_empty() || self.command.gives_command() {
            // The lines of the factor `command` are a workload's, and go with it.
            draft.workloads.clear();
            draft.factors.retain(|factor| !factor.gives_lines());
        }
        self.factors(&mut draft)?;
        for text in &self.workload {
            draft
                .workloads
                .extend(workloads(text).map_err(|error| error.at(format_args!("-w {text}")))?);
        }
        self.command.apply(&mut draft)?;

        let options = &mut draft.options;
        // Asking for a time or a precision overrides a file's count of rounds.
        options.rounds = self.rounds.or(options
            .rounds
            .filter(|_| self.budget.is_none() && self.precision.is_none()));
        options.budget = self.budget.or(options.budget);
        options.precision = self.precision.or(options.precision);
        options.boot_timeout = self.boot_timeout.or(options.boot_timeout);
        options.reboot_by_hand |= self.reboot_by_hand;
        if let Some(cpus) = &self.pin {
            options.pin = Some(process::parse_cpus(cpus).map_err(|error| error.at("--pin"))?);
        }
        draft.seed = self.seed.or(draft.seed);
        if let Some(on) = &self.on {
            draft.targets.on = on.clone();
        }
        for (role, machine) in [(Role::Client, &self.client), (Role::Backend, &self.backend)] {
            let given = machine.clone().map(|machine| (role, machine));
            draft.targets.roles.extend(given);
        }
        self.guest.apply(&mut draft)?;
        Ok(draft)
    }

    fn factors(&self, draft: &mut Draft) -> Result<()> {
        draft.breakdown = self.breakdown;
        let mut replaced = Vec::new();
        if !self.vary.is_empty() || self.breakdown {
            let names_lines = |text: &String| text.split('=').next() == Some(COMMAND);
            let keeps_lines = !self.vary.iter().any(names_lines);
            let goes = |it: &mut Factor| !(keeps_lines && it.gives_lines());
            replaced.extend(draft.factors.extract_if(.., goes));
            draft.variants.clear();
        }
        for text in &self.vary {
            let (name, levels) = match text.split_once('=') {
                Some((name, levels)) => {
                    (name, Some(levels.split(',').map(str::to_owned).collect()))
                }
                None => (text.as_str(), None),
            };
            // The file's own factor keeps its definition.
            let own = replaced
                .iter()
                .find(|factor| factor.name == name && factor.own.is_some());
            let levels: Option<Vec<String>> = levels.or(own.map(|factor| factor.levels.clone()));
            let varied = draft.vary(
                name,
                levels.as_deref(),
                own.and_then(|factor| factor.own.clone()),
            );
            varied.map_err(|error| error.at(format_args!("--vary {text}")))?;
        }
        for text in &self.level {
            let added = match text.split_once('=') {
                Some(_) if !draft.variants.is_empty() => {
                    Err(Error::usage("the experiment lists its variants")
                        .hint("add the level to that list"))
                }
                Some((name, level)) => draft.add_level(name, level),
                None => Err(Error::usage("no level is given").hint("write it as FACTOR=VALUE")),
            };
            added.map_err(|error| error.at(format_args!("--level {text}")))?;
        }
        Ok(())
    }
}

impl GuestFlags {
    pub fn apply(&self, draft: &mut Draft) -> Result<()> {
        let wanted = self.vm || draft.targets.vm.is_some();
        let mut vm = draft.targets.vm.take().unwrap_or_default();
        vm.kernel = self.kernel.clone().or(vm.kernel);
        vm.modules = self.modules.clone().or(vm.modules);
        vm.accel = self.accel.or(vm.accel);
        vm.cpus = self.vm_cpus.or(vm.cpus);
        vm.memory = self.vm_memory.or(vm.memory);
        vm.model = self.vm_model.clone().or(vm.model);
        if !wanted && vm != Default::default() {
            return Err(Error::usage(
                "--kernel, --modules, --accel, --vm-cpus, --vm-memory and --vm-model describe a guest",
            )
            .hint("add --vm"));
        }
        draft.targets.vm = wanted.then_some(vm);
        Ok(())
    }
}

/// `NAME[:key=value,...]`
fn workloads(text: &str) -> Result<Vec<Spec>> {
    let (name, options) = text.split_once(':').unwrap_or((text, ""));
    let option = |option: &str| match option.split_once('=') {
        Some((key, value)) => Ok((key.trim().to_lowercase(), value.trim().to_owned())),
        None => Err(Error::usage(format!("option `{option}` has no value"))
            .hint("write options like redis:pipeline=32,time=2s")),
    };
    let options: BTreeMap<_, _> = options
        .split(',')
        .filter(|option| !option.trim().is_empty())
        .map(option)
        .collect::<Result<_>>()?;
    workload::expand(name, &options)
}

fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    read.bad_input(format_args!("read the experiment file {}", path.display()))
        .map_err(|error| {
            error.hint("a command to measure goes after `--`, a shell line after -c, and a workload after -w")
        })?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(Error::usage(format!(
            "{} is larger than 1 MiB, the limit for an experiment file",
            path.display()
        )));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
