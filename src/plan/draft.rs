//! An experiment as far as the user has said, and the defaults that complete it.

use std::collections::BTreeMap;

use super::{Experiment, Options, Targets, forms, line_labels, search, variants, workloads};
use crate::agent::factor::process::{COMMAND, PARAMETER};
use crate::agent::factor::system::OwnFactor;
use crate::agent::factor::{self, Factor, Kind};
use crate::agent::workload::{self, Custom, Spec};
use crate::error::{Error, Result};
use crate::host::HostState;
use crate::host::mitigation::{ALL_MITIGATIONS, billed, breakdown, breakdown_notes};
use crate::prose::{self, count};
use crate::record::{Code, Design, Levels, Warning};

#[derive(Debug, Clone, Default)]
pub struct Draft {
    pub targets: Targets,
    pub options: Options,
    pub seed: Option<u64>,
    pub breakdown: bool,
    /// Makes it a search, whose ends do not differ within this margin.
    pub bisect: Option<f64>,
    pub factors: Vec<Factor>,
    /// Only these, in place of every combination.
    pub variants: Vec<Levels>,
    pub workloads: Vec<Spec>,
    /// What the results file should say of why the run was made.
    pub notes: Vec<Warning>,
}

impl Draft {
    /// Adds a factor, with its default levels if none are given.
    pub fn vary(
        &mut self,
        name: &str,
        levels: Option<&[String]>,
        own: Option<OwnFactor>,
    ) -> Result<()> {
        let (name, kind) = match (&own, Kind::find(name)) {
            (None, found) => found?,
            (Some(_), Err(_)) if !name.trim().is_empty() => (name.trim().to_owned(), Kind::Own),
            // Files that use these names are older than the built-in factors.
            (Some(_), Ok((usual, _))) if usual == COMMAND || usual.starts_with(PARAMETER) => {
                (name.trim().to_owned(), Kind::Own)
            }
            (Some(_), _) => {
                return Err(
                    Error::usage(format!("`{name}` cannot name a factor of your own"))
                        .hint("choose a name that `spectax list` does not show"),
                );
            }
        };
        if self.factors.iter().any(|factor| factor.name == name) {
            return Err(Error::usage(format!("factor {name} is given twice"))
                .hint(format!("give all its levels at once: {name}=A,B")));
        }
        self.factors.push(Factor {
            name: name.clone(),
            levels: Vec::new(),
            own,
            labels: Vec::new(),
        });
        let add = |item| self.add_item(&name, item);
        match levels {
            Some(levels) => levels.iter().map(String::as_str).try_for_each(add),
            None => kind.default_levels().iter().copied().try_for_each(add),
        }
    }

    /// Adds one item of a list of levels, which may be a range.
    pub fn add_item(&mut self, name: &str, item: &str) -> Result<()> {
        let levels = self.factor(name, Some(&[]))?.kind().expand(item)?;
        levels.iter().try_for_each(|it| self.add_level(name, it))
    }

    /// Gives each of a factor's levels a name for reports.
    pub fn label(&mut self, name: &str, labels: &[String]) -> Result<()> {
        let factor = self.factor(name, None)?;
        let (given, wanted) = (labels.len(), count(factor.levels.len(), "level"));
        let usable = prose::distinct(labels.iter().filter(|it| !it.trim().is_empty())).len();
        if given != factor.levels.len() || usable != given {
            return Err(Error::usage(format!(
                "{given} names are given, and factor {name} has {wanted}"
            ))
            .hint("give each level one name of its own"));
        }
        factor.labels = labels.to_vec();
        Ok(())
    }

    /// Adds a workload for the lines of the factor `command`, if none waits for them.
    pub fn imply_workload(&mut self) {
        let has_lines = self.factors.iter().any(Factor::gives_lines);
        if has_lines && !self.workloads.iter().any(Spec::awaits_line) {
            self.workloads.push(Spec::custom(None, Custom::default()));
        }
    }

    /// Adds one level, and its factor if that is new.
    pub fn add_level(&mut self, name: &str, level: &str) -> Result<()> {
        let factor = self.factor(name, Some(&[]))?;
        let at = format!("factor {}", factor.name);
        let level = factor.kind().level(level).map_err(|error| error.at(&at))?;
        if factor.levels.contains(&level) {
            return Err(Error::usage(format!("{at} has the level `{level}` twice"))
                .hint("to compare a workload with itself, use --vary placebo"));
        }
        factor.levels.push(level);
        Ok(())
    }

    /// Adds a variant to the list that stands in place of every combination.
    pub fn add_variant(&mut self, levels: &[(String, String)]) -> Result<()> {
        let mut variant = Levels::default();
        for (name, level) in levels {
            let factor = self.factor(name, None)?;
            let level = factor
                .kind()
                .level(level)
                .map_err(|error| error.at(format_args!("factor {name}")))?;
            variant.set(&factor.name, &level);
            if !factor.levels.contains(&level) {
                factor.levels.push(level);
            }
        }
        self.variants.push(variant);
        Ok(())
    }

    /// The factor that `name` means, which is added with `levels` if it is new.
    fn factor(&mut self, name: &str, levels: Option<&[String]>) -> Result<&mut Factor> {
        let usual = Kind::find(name).map_or_else(|_| name.trim().to_owned(), |(usual, _)| usual);
        let count = self.factors.len();
        let is_meant = |factor: &Factor| factor.name == usual || factor.name == name.trim();
        let index = self.factors.iter().position(is_meant);
        if index.is_none() {
            self.vary(name, levels, None)?;
        }
        Ok(&mut self.factors[index.unwrap_or(count)])
    }

    /// A study varies PTI by the best means that are allowed: RHEL's run-time switch, else boots.
    pub fn choose_pti_switch(
        &mut self,
        host: &HostState,
        system_changes: bool,
        reboots: bool,
    ) -> Result<()> {
        const RHEL: &str = "rhel.pti";
        // Only root can see RHEL's files.
        let at_run_time = host.rhel.contains_key("pti") || host.kernel.is_old_rhel();
        if at_run_time && system_changes {
            for factor in self.factors.iter_mut().filter(|f| f.name == "pti") {
                RHEL.clone_into(&mut factor.name);
            }
            for variant in &mut self.variants {
                if let Some((index, _, level)) = variant.0.shift_remove_full("pti") {
                    variant.0.insert_before(index, RHEL.to_owned(), level);
                }
            }
        } else if !reboots {
            let rhel = if at_run_time {
                "--allow-system-changes to switch it at run time, "
            } else {
                ""
            };
            return Err(Error::usage("this study switches PTI off and on, which needs your consent or a guest")
                .hint(format!("add {rhel}--vm to boot throw-away guests, or --allow-reboot to reboot the machine itself; or choose another factor, as with --vary seccomp")));
        }
        Ok(())
    }

    /// Whether its factors depend on the state of the machine that does the work.
    pub fn depends_on_host(&self) -> bool {
        self.bisect.is_none() && (self.breakdown || self.is_bare())
    }

    pub fn is_bare(&self) -> bool {
        !self.breakdown && self.factors.is_empty() && self.workloads.is_empty()
    }

    /// `host` is the machine that does the work, in its default boot.
    pub fn complete(mut self, host: &HostState) -> Result<Experiment> {
        let (mut design, mut warnings) = (Design::Matrix, Vec::new());
        let mut most = variants::MOST;
        if self.bisect.is_some() {
            search::ordered(&self.factors)?;
            most = variants::MOST_SEARCHED;
        } else if self.breakdown {
            design = Design::Breakdown;
            self.each_mitigation_off(host)?;
            let note = |message| Warning::new(Code::Note, message);
            warnings.extend(breakdown_notes(host).into_iter().map(note));
        } else if self.is_bare() {
            design = Design::OneAtATime;
            warnings = self.each_protection_on(host)?;
        }
        self.imply_workload();
        if self.workloads.is_empty() {
            self.workloads = workload::expand("quick", &BTreeMap::new())?;
        }
        self.check_factors()?;
        let variants = variants::list(&self.factors, &self.variants, most)?;
        for factor in self
            .factors
            .iter_mut()
            .filter(|it| it.gives_lines() && it.labels.is_empty())
        {
            factor.labels = line_labels::labels(&factor.levels);
        }
        let notes = forms::review(&self.workloads, &self.factors)?;
        forms::complete(&mut self.workloads, &self.factors, &variants);
        // Such a note says best why an option cannot be read.
        let explain = |error: Error| {
            notes
                .iter()
                .fold(error, |error, note| error.hint(&note.message))
        };
        let (workloads, companions) =
            workloads::complete(self.workloads, &self.factors).map_err(explain)?;
        warnings.extend(notes.into_iter().chain(self.notes));
        let mut experiment = Experiment {
            variants,
            targets: self.targets,
            options: self.options,
            design,
            factors: self.factors,
            workloads,
            companions,
            // Small enough to type again.
            seed: self.seed.unwrap_or_else(|| crate::random::number() >> 32),
            warnings,
            guests_take_turns: false,
            search: None,
            focus: None,
        };
        experiment.guests_take_turns = experiment.guests_can_take_turns();
        experiment.search = self
            .bisect
            .map(|it| experiment.new_search(it))
            .transpose()?;
        Ok(experiment)
    }

    fn check_factors(&self) -> Result<()> {
        for factor in &self.factors {
            let name = &factor.name;
            if factor.levels.is_empty() {
                return Err(Error::usage(format!("factor {name} has no default levels"))
                    .hint(format!("give them: --vary {name}=A,B")));
            }
            if factor.kind().traits().needs_guest && self.targets.vm.is_none() {
                return Err(Error::usage(format!("factor {name} needs a guest")).hint("add --vm"));
            }
        }
        Ok(())
    }

    fn each_mitigation_off(&mut self, host: &HostState) -> Result<()> {
        if !self.factors.is_empty() {
            return Err(Error::usage("--breakdown chooses the factors itself")
                .hint("leave out --vary and --level"));
        }
        let items = breakdown(host);
        if items.iter().all(|item| item.name == ALL_MITIGATIONS) {
            return Err(Error::failed("no mitigation that a boot can switch off runs here, so there is no bill to break down")
                .hint("`spectax inspect` shows each one's state"));
        }
        self.variants = vec![Levels::default()];
        for item in items {
            self.vary(item.name, Some(&["on".to_owned(), "off".to_owned()]), None)?;
            self.variants.push(Levels::from_iter([(item.name, "off")]));
        }
        Ok(())
    }

    /// Returns what this leaves out.
    fn each_protection_on(&mut self, host: &HostState) -> Result<Vec<Warning>> {
        let mut left_out = Vec::new();
        self.variants = vec![Levels::default()];
        for protection in factor::process::protections() {
            match (protection.obstacle)(host) {
                None => self.add_variant(&[(protection.name.to_owned(), "on".to_owned())])?,
                Some(why) => left_out.push(format!(
                    "{} cannot be switched for one process here: {why}.",
                    protection.name
                )),
            }
        }
        let at_boot = billed(host);
        if !at_boot.is_empty() {
            left_out.push(format!(
                "Only a boot can switch {}. `spectax run --breakdown --vm` measures each in a guest, \
                 and `spectax run --breakdown --allow-reboot` on the machine itself.",
                at_boot.join(", ")
            ));
        }
        if host.pti_active != Some(true) {
            left_out.push("PTI does not run here. `spectax run --vm --vary pti=off,force` shows what it would cost.".to_owned());
        }
        let warning = |message| Warning::new(Code::NotMeasured, message);
        Ok(left_out.into_iter().map(warning).collect())
    }
}
