//! The `run` command that would measure what was predicted.

use indexmap::IndexSet;

use super::costs::Costs;
use super::situation::Situation;
use crate::agent::factor::Kind;
use crate::host::mitigation::{ALL_MITIGATIONS, BootKind};
use crate::record::{Code, Levels};

/// Programs, and the built-in workload that runs each.
const SERVERS: [(&str, &str); 9] = [
    ("redis-server", "redis"),
    ("valkey-server", "redis"),
    ("nginx", "nginx"),
    ("haproxy", "haproxy"),
    ("apache2", "apache"),
    ("httpd", "apache"),
    ("mariadbd", "mariadb"),
    ("mysqld", "mariadb"),
    ("postgres", "postgresql"),
];

/// Stands where only the user knows what to run.
pub const PLACEHOLDER: &str = "YOUR-BENCHMARK";
/// The results file of a run that the user repeats on each side of the change, for `compare`.
pub const EACH_SIDE: &str = "SIDE.jsonl";

pub fn command(costs: &Costs, situation: &Situation) -> String {
    let mut words: Vec<String> = Vec::new();
    let kinds = costs.factors.iter().map(|factor| switchable(costs, factor));
    match kinds
        .collect::<Option<Vec<Kind>>>()
        .filter(|_| !costs.apart)
    {
        Some(kinds) => {
            words.extend(costs.factors.iter().flat_map(|factor| vary(costs, factor)));
            words.extend(consent(costs, &kinds).into_iter().map(String::from));
        }
        None => words.extend(["-o", EACH_SIDE].map(String::from)),
    }
    run_line(words, situation)
}

/// For all mitigations at once. An emulated machine is a guest, which only its host can boot.
pub fn of_mitigations(situation: &Situation, emulated: bool) -> String {
    let consent = if emulated { "--vm" } else { "--allow-reboot" };
    let flags = ["--vary", ALL_MITIGATIONS, consent];
    run_line(flags.map(String::from).into(), situation)
}

/// `words`, and then the subject's work.
fn run_line(mut words: Vec<String>, situation: &Situation) -> String {
    let program = situation.usage.program.as_deref();
    // `run` would wait for ever on a command that had to be ended.
    let command = Some(situation.command).filter(|_| situation.usage.ended);
    match (
        command.unwrap_or_default(),
        SERVERS.iter().find(|(name, _)| Some(*name) == program),
    ) {
        ([], Some((_, workload))) => words.extend(["-w", workload].map(String::from)),
        ([], None) => words.extend(["--", PLACEHOLDER].map(String::from)),
        (command, _) => words.extend(["--".to_owned()].into_iter().chain(command.iter().cloned())),
    }
    let quoted: Vec<String> = words.iter().map(|word| quote(word)).collect();
    format!("spectax run {}", quoted.join(" "))
}

/// The factor, if `--vary` can set it to both levels. It knows no table's column and no factor of an
/// experiment file, and results name a kernel's image without its folder.
fn switchable(costs: &Costs, factor: &str) -> Option<Kind> {
    let (_, kind) = Kind::find(factor).ok()?;
    let takes = |levels: &Levels| levels.get(factor).is_some_and(|it| kind.level(it).is_ok());
    let names_files =
        matches!(kind, Kind::Boot(it) | Kind::HostBoot(it) if it.kind == BootKind::Kernel);
    (costs.levels.iter().all(takes) && !names_files).then_some(kind)
}

fn vary(costs: &Costs, factor: &str) -> Vec<String> {
    let levels: Vec<&str> = costs
        .levels
        .iter()
        .filter_map(|levels| levels.get(factor))
        .collect();
    if levels.iter().any(|level| level.contains(',')) {
        let each = |level: &&str| ["--level".to_owned(), format!("{factor}={level}")];
        levels.iter().flat_map(each).collect()
    } else {
        vec![
            "--vary".to_owned(),
            format!("{factor}={}", levels.join(",")),
        ]
    }
}

fn consent(costs: &Costs, kinds: &[Kind]) -> IndexSet<&'static str> {
    let in_guest = costs.warnings.contains(&Code::Emulated)
        || kinds.iter().any(|kind| kind.traits().needs_guest);
    let on_machine = |kind: &&Kind| !in_guest || matches!(kind, Kind::HostBoot(_));
    let consents = kinds
        .iter()
        .filter(on_machine)
        .filter_map(|kind| kind.scope().consent());
    in_guest
        .then_some("--vm")
        .into_iter()
        .chain(consents)
        .collect()
}

/// shlex alone would also quote `pti=off,on`.
fn quote(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./=,:".contains(c);
    match !word.is_empty() && word.chars().all(plain) {
        true => word.to_owned(),
        false => shlex::try_quote(word).unwrap_or_default().into_owned(),
    }
}
