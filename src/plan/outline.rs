//! The public face of an experiment: what a results file may say of it.

use indexmap::IndexMap;

use super::Experiment;
use crate::agent::factor::Factor;
use crate::prose::count;
use crate::record::results::{Outline, disguised};
use crate::record::{Levels, Method, Search, public};

const UNSET: &str = "unset";

impl Experiment {
    pub fn outline(&self) -> Outline {
        Outline {
            design: self.design,
            factors: self.factors.iter().map(Factor::info).collect(),
            variants: self
                .variants
                .iter()
                .map(|variant| self.labels(variant))
                .collect(),
            workloads: self
                .workloads
                .iter()
                .map(|spec| spec.name.clone())
                .collect(),
            settings: self.settings(),
            rounds: self.options.rounds,
            budget_seconds: self.options.budget.map(|budget| budget.as_secs_f64()),
            precision: self.options.precision(),
            search: self.search.clone().map(public_search).map(Box::new),
        }
    }

    fn settings(&self) -> IndexMap<String, String> {
        let pin = (self.options.pin.as_ref()).map(|cpus| count(cpus.len(), "CPU"));
        let mut all = IndexMap::from([("--pin".to_owned(), pin.unwrap_or(UNSET.to_owned()))]);
        if let Some(cpus) = &self.options.pin {
            let cpus = Vec::from_iter(cpus.iter().map(usize::to_string));
            all.insert("the CPU list of --pin".to_owned(), cpus.join(","));
        }
        if self.guests_take_turns {
            let method = Method::SideBySide.name();
            all.insert(Method::OF_GUESTS.to_owned(), method.to_owned());
        }
        for spec in &self.workloads {
            for setting in spec.settings() {
                let value = match spec.option(setting.key) {
                    None => UNSET.to_owned(),
                    Some(value) if value == setting.default || is_figure(value) => value.to_owned(),
                    // One of a few names.
                    Some(value) if setting.key == "client" => value.trim().to_lowercase(),
                    Some(value) => disguised(value),
                };
                all.insert(format!("{} {}", spec.name, setting.key), value);
            }
            if let Some(method) = spec.build().ok().and_then(|workload| workload.method()) {
                all.insert(Method::key(&spec.name), method.name().to_owned());
            }
            if let Some(custom) = &spec.custom {
                let server = custom.server.iter().flat_map(|server| &server.start);
                let words = Vec::from_iter(server.chain(&custom.command).map(String::as_str));
                all.insert(
                    format!("{} command", spec.name),
                    disguised(&words.join("\0")),
                );
                let line = |line: &Option<String>| line.as_deref().map(disguised);
                for (flag, value) in [
                    ("--setup", line(&custom.setup)),
                    ("--prepare", line(&custom.prepare)),
                    (
                        "--drop-caches",
                        custom.drop_caches.then(|| "set".to_owned()),
                    ),
                ] {
                    let value = value.unwrap_or(UNSET.to_owned());
                    all.insert(format!("{} {flag}", spec.name), value);
                }
            }
        }
        all
    }

    /// Levels as reports show them. Those that would read alike are numbered.
    pub fn labels(&self, levels: &Levels) -> Levels {
        let mut labels = levels.clone();
        for factor in &self.factors {
            let Some(level) = levels.get(&factor.name) else {
                continue;
            };
            let mut named = factor.levels.iter().zip(&factor.labels);
            if let Some((_, label)) = named.find(|(other, _)| *other == level) {
                labels.set(&factor.name, label);
                continue;
            }
            let label_of = |level: &str| {
                let is_list = factor.name.ends_with("PATH") && level.contains(':');
                let own = is_list.then(|| own_folder(level, &factor.levels)).flatten();
                public::label(&factor.name, own.unwrap_or(level))
            };
            let label = label_of(level);
            let alike = Vec::from_iter(factor.levels.iter().filter(|it| label_of(it) == label));
            match alike.iter().position(|other| *other == level) {
                Some(index) if alike.len() > 1 => {
                    labels.set(&factor.name, &format!("{label} #{}", index + 1))
                }
                _ => labels.set(&factor.name, &label),
            }
        }
        labels
    }
}

/// The first folder of a search path that not all `levels` have, without its `/bin`.
fn own_folder<'a>(path: &'a str, levels: &[String]) -> Option<&'a str> {
    let lacks = |level: &String, folder: &str| level.split(':').all(|it| it != folder);
    let is_own = |folder: &&str| levels.iter().any(|level| lacks(level, folder));
    let folder = path.split(':').find(is_own)?;
    Some(
        folder
            .strip_suffix("/bin")
            .filter(|it| it.len() > 1)
            .unwrap_or(folder),
    )
}

fn public_search(mut search: Search) -> Search {
    let words = (search.edits.iter_mut()).flat_map(|edit| [&mut edit.removed, &mut edit.added]);
    for word in words.flatten() {
        *word = public::label(&search.factor, word);
    }
    search
}

/// `32`, `0.5s`, `16K`, `no`
fn is_figure(value: &str) -> bool {
    let number = value.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    number.parse::<f64>().is_ok() || ["yes", "no", "true", "false"].contains(&value)
}

#[cfg(test)]
mod tests {
    use crate::host::HostState;
    use crate::plan::Draft;

    #[test]
    fn paths_lose_their_folders_but_stay_distinct() {
        let mut draft = Draft::default();
        let levels = [
            "/home/ann/old/lib",
            "/home/ann/new/lib",
            "/opt/x",
            "a/b",
            "db://ann:pw@db1/x",
        ]
        .map(String::from);
        draft.vary("env.LIB", Some(&levels), None).unwrap();
        let outline = draft.complete(&HostState::default()).unwrap().outline();
        let labels: Vec<&str> = outline
            .variants
            .iter()
            .map(|variant| variant.get("env.LIB").unwrap())
            .collect();
        assert_eq!(labels, ["lib #1", "lib #2", "x", "b", "address"]);
    }
}
