//! The experiment file.

mod source;
mod workload;

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Deserialize;
use toml::Spanned;

use super::{Draft, Options};
use crate::agent::factor::Factor;
use crate::agent::factor::system::OwnFactor;
use crate::agent::guest::{self, Accel};
use crate::agent::process;
use crate::agent::workload::{Role, Spec};
use crate::error::{Error, Result};
use crate::plan::Machine;
use crate::quantity;
use source::{Scalar, TomlText};

const VERSION: i64 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExperimentFile {
    /// Checked before the rest is read.
    #[serde(rename = "version")]
    _version: Option<Scalar>,
    on: Option<Scalar>,
    rounds: Option<Scalar>,
    budget: Option<Scalar>,
    precision: Option<Scalar>,
    seed: Option<u64>,
    pin: Option<Scalar>,
    boot_timeout: Option<Scalar>,
    #[serde(default)]
    reboot_by_hand: bool,
    #[serde(default)]
    variants: Vec<Spanned<IndexMap<String, Scalar>>>,
    vm: Option<Vm>,
    #[serde(default)]
    roles: Roles,
    #[serde(default)]
    factor: Vec<FactorTable>,
    #[serde(default)]
    workload: Vec<workload::Table>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Vm {
    kernel: Option<PathBuf>,
    modules: Option<PathBuf>,
    accel: Option<Accel>,
    cpus: Option<std::num::NonZeroU32>,
    memory: Option<Scalar>,
    model: Option<Scalar>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Roles {
    server: Option<Scalar>,
    client: Option<Scalar>,
    backend: Option<Scalar>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FactorTable {
    name: Spanned<String>,
    levels: Option<Vec<Scalar>>,
    labels: Option<Vec<String>>,
    set: Option<String>,
    get: Option<String>,
}

impl Draft {
    /// `name` is what errors call the file.
    pub fn parse(text: &str, name: &str) -> Result<Self> {
        let source = TomlText { text, name };
        // First, since a later version may have keys that this one does not know.
        let keys: IndexMap<String, Scalar> =
            toml::from_str(text).map_err(|error| source.syntax(&error))?;
        if keys.is_empty() {
            return Err(Error::usage(format!("{name} is empty"))
                .hint("`spectax list workstation` prints an experiment file to start from"));
        }
        source.optional(&keys.get("version").cloned(), version)?;
        source.draft(toml::from_str(text).map_err(|error| source.syntax(&error))?)
    }
}

impl TomlText<'_> {
    fn draft(&self, file: ExperimentFile) -> Result<Draft> {
        let mut draft = Draft {
            seed: file.seed,
            ..Draft::default()
        };
        draft.options = Options {
            profile: false,
            rounds: self.optional(&file.rounds, rounds)?,
            budget: self.optional(&file.budget, quantity::duration)?,
            precision: self.optional(&file.precision, precision)?,
            pin: self.optional(&file.pin, process::parse_cpus)?,
            boot_timeout: self.optional(&file.boot_timeout, quantity::duration)?,
            reboot_by_hand: file.reboot_by_hand,
        };
        if let (Some(server), Some(_)) = (&file.roles.server, &file.on) {
            let error = Error::usage("`on` and `server` both name the machine under test");
            return self.at(server.span(), Err(error.hint("keep one of them")));
        }
        draft.targets.on = self
            .optional(&file.roles.server.or(file.on), Machine::parse)?
            .unwrap_or_default();
        for (role, host) in [
            (Role::Client, &file.roles.client),
            (Role::Backend, &file.roles.backend),
        ] {
            if let Some(machine) = self.optional(host, Machine::parse)? {
                draft.targets.roles.insert(role, machine);
            }
        }
        if let Some(vm) = file.vm {
            draft.targets.vm = Some(guest::Settings {
                kernel: vm.kernel,
                modules: vm.modules,
                accel: vm.accel,
                cpus: vm.cpus.map(u32::from),
                memory: self.optional(&vm.memory, quantity::megabytes_or_size)?,
                model: self.optional(&vm.model, guest::check_model)?,
            });
        }
        for table in file.factor {
            self.factor(table, &mut draft)?;
        }
        for variant in &file.variants {
            let level =
                |(factor, level): (&String, &Scalar)| Ok((factor.clone(), self.text(level)?));
            let levels: Vec<_> = variant.get_ref().iter().map(level).collect::<Result<_>>()?;
            self.at(variant.span(), draft.add_variant(&levels))?;
        }
        for table in &file.workload {
            let specs = self.workload(table)?;
            if specs.iter().any(Spec::awaits_line) && !draft.factors.iter().any(Factor::gives_lines)
            {
                let error = Error::usage("a workload needs `use` or `command`, or a `line`")
                    .hint(r#"write use = "quick", command = ["make", "-j4"] or line = "make | tail"; or vary the factor `command`"#);
                return self.at(table.span(), Err(error));
            }
            draft.workloads.extend(specs);
        }
        Ok(draft)
    }

    fn factor(&self, table: FactorTable, draft: &mut Draft) -> Result<()> {
        let (name, place) = (table.name.get_ref(), table.name.span());
        let own = match (table.set, table.get) {
            (Some(set), Some(get)) => Some(OwnFactor {
                name: name.trim().to_owned(),
                set,
                get,
            }),
            (None, None) => None,
            _ => {
                let error = Error::usage(format!("factor {name} needs both `set` and `get`"));
                return self.at(place, Err(error.hint("`get` prints the level in force: it proves each switch, and gives the value to restore")));
            }
        };
        let empty = table.levels.as_ref().map(|_| &[][..]);
        self.at(place.clone(), draft.vary(name, empty, own))?;
        for level in table.levels.iter().flatten() {
            self.scalar(level, |item| draft.add_item(name, item))?;
        }
        let labelled = table.labels.map(|labels| draft.label(name, &labels));
        self.at(place, labelled.unwrap_or(Ok(())))
    }
}

fn version(text: &str) -> Result<()> {
    if text.parse() == Ok(VERSION as f64) {
        return Ok(());
    }
    Err(Error::usage(format!(
        "this spectax reads experiment files of version {VERSION}, not {text}"
    ))
    .hint("update spectax, or correct the version"))
}

fn rounds(text: &str) -> Result<u32> {
    let most = Options::MOST_ROUNDS;
    match text.trim().parse() {
        Ok(rounds) if (1..=most).contains(&rounds) => Ok(rounds),
        _ => Err(Error::usage(format!(
            "`{text}` is not a number of rounds from 1 to {most}"
        ))),
    }
}

/// `"1%"`, or a share that is too small to be meant as a percentage.
fn precision(text: &str) -> Result<f64> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=0.05).contains(share))
        .map_or_else(|| quantity::percent(text), Ok)
}
