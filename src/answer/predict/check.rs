//! The `run` command that would measure what was predicted.

use super::costs::Costs;
use super::situation::Situation;
use crate::agent::factor::Kind;
use crate::record::Code;

/// Programs, and the built-in workload that runs each.
const SERVERS: [(&str, &str); 8] = [
    ("redis-server", "redis"),
    ("valkey-server", "redis"),
    ("nginx", "nginx"),
    ("haproxy", "haproxy"),
    ("apache2", "apache"),
    ("httpd", "apache"),
    ("mariadbd", "mariadb"),
    ("mysqld", "mariadb"),
];

pub fn command(costs: &Costs, situation: &Situation) -> String {
    let mut words: Vec<String> = Vec::new();
    if costs.apart {
        // Once on each side, for `compare`.
        words.extend(["-o", "SIDE.jsonl"].map(String::from));
    } else {
        costs
            .factors
            .iter()
            .for_each(|factor| words.extend(vary(costs, factor)));
        words.extend(consent(costs).map(String::from));
    }
    let program = situation.usage.program.as_deref();
    match (
        situation.command,
        SERVERS.iter().find(|(name, _)| Some(*name) == program),
    ) {
        ([], Some((_, workload))) => words.extend(["-w", workload].map(String::from)),
        ([], None) => words.extend(["--", "YOUR-BENCHMARK"].map(String::from)),
        (command, _) => words.extend(["--".to_owned()].into_iter().chain(command.iter().cloned())),
    }
    let quoted: Vec<String> = words.iter().map(|word| quote(word)).collect();
    format!("spectax run {}", quoted.join(" "))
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

fn consent(costs: &Costs) -> Option<&'static str> {
    if costs.warnings.contains(&Code::Emulated) {
        return Some("--vm");
    }
    let scope = |factor: &String| Some(Kind::find(factor).ok()?.1.scope());
    costs.factors.iter().filter_map(scope).max()?.consent()
}

/// shlex alone would also quote `pti=off,on`.
fn quote(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./=,:".contains(c);
    match !word.is_empty() && word.chars().all(plain) {
        true => word.to_owned(),
        false => shlex::try_quote(word).unwrap_or_default().into_owned(),
    }
}
