//! A profile gives a lead, and only flipping a switch proves it: the command that would.

use super::crossing::KERNEL;
use super::findings::{Cause, CauseKind, Explained, Explanation, Lead, Privilege};
use super::inquiry::hosts;
use crate::agent::factor::process::COMMAND;
use crate::agent::factor::{self, Kind};
use crate::agent::workload;
use crate::host::config;
use crate::host::mitigation::{ALL_MITIGATIONS, code};
use crate::prose::{distinct, join};
use crate::record::profile::Frame;
use crate::record::{Code, Dataset, Design, Levels};

/// The words of an experiment's command line, by what they decide.
#[derive(Debug, Clone, Default)]
pub struct Rerun {
    pub place: Vec<String>,
    pub factors: Vec<String>,
    /// They may end in a command, so they come last.
    pub work: Vec<String>,
    /// The levels as they were typed, for each variant. A results file has only their labels.
    pub variants: Vec<Levels>,
    /// Nor does it always tell this.
    pub in_guest: Option<bool>,
}

fn words(all: &[&str]) -> Vec<String> {
    Vec::from_iter(all.iter().map(|word| (*word).to_owned()))
}

impl Rerun {
    /// As far as a results file tells.
    pub fn of(data: &Dataset, workload: &str) -> Self {
        let variants = Vec::from_iter(data.variants.iter().map(|own| own.levels.clone()));
        let in_guest = data.warnings.iter().any(|own| own.code == Code::Emulated);
        let varies_kernel = data.factors.iter().any(|factor| factor.name == KERNEL);
        let vary = |factor: &str| {
            let levels = distinct(variants.iter().filter_map(|own| own.get(factor)));
            [
                "--vary".to_owned(),
                format!("{factor}={}", join(levels, ",")),
            ]
        };
        let is_built_in = workload::kinds().any(|kind| kind.name == workload);
        let lines = distinct(variants.iter().filter_map(|own| own.get(COMMAND)));
        let others = data.factors.iter().filter(|own| own.name != COMMAND);
        Self {
            place: match (in_guest, varies_kernel) {
                (true, true) => words(&["--vm"]),
                (true, false) => words(&["--vm", "--kernel", "IMAGE"]),
                (false, _) => Vec::new(),
            },
            factors: match data.design {
                Design::Breakdown => words(&["--breakdown"]),
                _ => others.flat_map(|own| vary(&own.name)).collect(),
            },
            work: match &lines[..] {
                _ if is_built_in => words(&["-w", workload]),
                [] => words(&["--", "COMMAND"]),
                lines => lines.iter().flat_map(|line| words(&["-c", line])).collect(),
            },
            variants,
            in_guest: in_guest.then_some(true),
        }
    }

    fn line(&self, command: &str, factors: &[String], work: &[String]) -> String {
        let all = self.place.iter().chain(factors).chain(work);
        // Quoting `=` and `,` would only make the line harder to read.
        let is_plain = |word: &str| {
            !word.is_empty()
                && word
                    .chars()
                    .all(|c| c.is_alphanumeric() || "-_./=,:+@%".contains(c))
        };
        let quoted = |word: &String| match is_plain(word) {
            true => word.clone(),
            false => shlex::try_quote(word).unwrap_or_default().into_owned(),
        };
        format!("spectax {command} {}", join(all.map(quoted), " "))
            .trim_end()
            .to_owned()
    }

    fn again(&self, command: &str, more: &[&str]) -> String {
        self.line(
            command,
            &[self.factors.clone(), words(more)].concat(),
            &self.work,
        )
    }

    /// The same work with these boot flags as its only factor, on the kernel of this variant.
    fn flip(&self, flags: &[&str], variant: usize) -> String {
        let mut flags = words(flags);
        match self.variants.get(variant).and_then(|own| own.get(KERNEL)) {
            Some(kernel) if self.in_guest == Some(true) => {
                flags.extend(words(&["--kernel", kernel]))
            }
            // A breakdown takes no other factor, so it is of the kernel that the machine boots.
            Some(_) if flags == ["--breakdown"] => {}
            Some(kernel) => flags.extend(words(&["--level", &format!("{KERNEL}={kernel}")])),
            None => {}
        }
        if self.in_guest == Some(false) && !self.place.iter().any(|word| word == "--allow-reboot") {
            flags.push("--allow-reboot".to_owned());
        }
        self.line("run", &flags, &self.work)
    }
}

pub fn next(explained: &Explained, data: &Dataset, rerun: Option<&Rerun>) -> Option<Lead> {
    let own = explained.foremost()?;
    let from_file = Rerun::of(data, &own.contest.workload);
    let rerun = rerun.unwrap_or(&from_file);
    let (text, command) = by_switch(explained, own, data, rerun)
        .or_else(|| between_kernels(explained, own, data, rerun))
        .unwrap_or_else(|| by_change(explained, own, rerun));
    Some(Lead { text, command })
}

/// The variant that takes longer, and so has the code that is suspected.
fn slower(own: &Explanation) -> usize {
    if own.whole.added < 0.0 {
        own.pair.baseline
    } else {
        own.pair.other
    }
}

fn is_entry(cause: &Cause) -> bool {
    [Frame::ENTRY, Frame::EXIT].contains(&cause.name.as_str())
        || cause.name.starts_with("entry_SYS")
}

/// A kernel function that a switch of its own turns off.
fn by_switch(
    explained: &Explained,
    own: &Explanation,
    data: &Dataset,
    rerun: &Rerun,
) -> Option<(String, String)> {
    let (hosts, varied) = (hosts(own.pair, data)?, own.pair.factors(data));
    let at_entry = code::at_entry(&code::switched_between(hosts));
    let options = config::differences(hosts.map(|host| &host.settings.config));
    let in_kernel = |cause: &&Cause| {
        cause.kind == CauseKind::Function && cause.place == Some(Privilege::Kernel)
    };
    let causes = explained.causes_of(own).filter(in_kernel);
    causes
        .filter(|cause| cause.share.is_some_and(|share| share >= 0.1))
        .find_map(|cause| {
            let suspect = cause
                .mitigation
                .or(at_entry.first().copied().filter(|_| is_entry(cause)));
            if let Some(mitigation) = suspect.filter(|suspect| varied != [*suspect]) {
                let text = format!(
                    "To test whether {} is the cost of {mitigation}, switch that alone",
                    cause.name
                );
                return Some((text, rerun.flip(&["--vary", mitigation], slower(own))));
            }
            let (option, _) = options
                .iter()
                .find(|(option, _)| option.owns(&cause.name) && !option.off.is_empty())?;
            let text = format!(
                "To test whether {} is the cost of CONFIG_{}, turn that off",
                cause.name, option.name
            );
            Some((
                text,
                rerun.flip(
                    &["--vary", &format!("cmdline={},", option.off)],
                    slower(own),
                ),
            ))
        })
}

fn between_kernels(
    explained: &Explained,
    own: &Explanation,
    data: &Dataset,
    rerun: &Rerun,
) -> Option<(String, String)> {
    let varied = own.pair.factors(data);
    if !own.changed {
        return None;
    }
    if varied == [ALL_MITIGATIONS] {
        return Some((
            "To find which mitigation it is".to_owned(),
            rerun.flip(&["--breakdown"], slower(own)),
        ));
    }
    if varied != [KERNEL] {
        return None;
    }
    Some(
        match explained
            .crossings
            .iter()
            .find(|it| it.contest == own.contest)
        {
            None if data
                .factors
                .iter()
                .all(|factor| factor.name != ALL_MITIGATIONS) =>
            {
                (
                    "To tell the mitigations from the rest of the kernel".to_owned(),
                    rerun.again("explain", &["--vary", ALL_MITIGATIONS]),
                )
            }
            Some(it)
                if it.mitigations.excludes_zero()
                    && it.mitigations.added.abs() > it.rest.added.abs() =>
            {
                (
                    "To find which mitigation it is, on the slower kernel".to_owned(),
                    rerun.flip(&["--breakdown"], slower(own)),
                )
            }
            _ => (
                "To find the release that brought it, put the kernels between the two in a folder"
                    .to_owned(),
                rerun.line("bisect", &words(&["--vary", "kernel=FOLDER"]), &rerun.work),
            ),
        },
    )
}

/// Where no other switch is known, the proof is a call's own price, or the cost's going with its cause.
fn by_change(explained: &Explained, own: &Explanation, rerun: &Rerun) -> (String, String) {
    let [call, function] =
        [CauseKind::Syscall, CauseKind::Function].map(|kind| explained.largest(own, kind));
    let size = |cause: Option<&Cause>| cause.map_or(0.0, |cause| cause.time.added.abs());
    let again = rerun.again("run", &[]);
    let mut levels = own.contest.other.apart_from(&own.contest.baseline);
    levels.0.retain(|name, _| {
        factor::traits(name).paid_at_entry || matches!(Kind::find(name), Ok((_, Kind::Boot(_))))
    });
    let by_entry = !levels.0.is_empty()
        && function.is_some_and(|cause| cause.place == Some(Privilege::Kernel));
    match (call, function) {
        (Some(call), _)
            if call.calls_differ
                && !call.each_differs
                && size(Some(call)) >= 0.8 * size(function) =>
        {
            (
                format!(
                    "To prove it, make both sides call {} equally often, and see the change go",
                    call.name
                ),
                again,
            )
        }
        _ if by_entry && own.contest.workload != "syscall" => (
            "To test whether that is a price on every system call, measure an empty one".to_owned(),
            rerun.line("run", &rerun.factors, &words(&["-w", "syscall"])),
        ),
        (_, Some(cause)) if cause.place == Some(Privilege::User) => (
            format!(
                "To prove it, undo what changed in {}, and see the change go",
                cause.name
            ),
            again,
        ),
        (Some(cause), None) | (_, Some(cause)) => (
            format!(
                "The switch itself points to {}. To confirm its cost with fresh rounds",
                cause.name
            ),
            again,
        ),
        (None, None) if own.samples == 0 => (
            "To see functions and system calls, take a profile, which may need root".to_owned(),
            rerun.again("explain", &[]),
        ),
        (None, None) => {
            let rounds = (4 * own.rounds).to_string();
            (
                "To look for smaller causes".to_owned(),
                rerun.again("explain", &["--rounds", &rounds]),
            )
        }
    }
}
