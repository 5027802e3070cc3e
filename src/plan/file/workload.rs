//! A `[[workload]]` table: a built-in workload with its options, or the user's own command.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use toml::{Spanned, Value};

use super::source::{Scalar, TomlText, as_text};
use crate::agent::workload::{self, Custom, Spec};
use crate::error::{Error, Result};
use crate::{quantity, suggest};

const KEYS: [&str; 15] = [
    "use",
    "name",
    "command",
    "line",
    "setup",
    "prepare",
    "cleanup",
    "warmup",
    "ignore_failure",
    "show_output",
    "timeout",
    "read",
    "metrics",
    "server",
    "drop_caches",
];

pub type Table = Spanned<IndexMap<Spanned<String>, Scalar>>;

impl TomlText<'_> {
    pub fn workload(&self, table: &Table) -> Result<Vec<Spec>> {
        let specs = match get(table, "use") {
            Some(kind) => self.built_in(&kind, table)?,
            None => vec![self.own(table)?],
        };
        // What a placeholder stands for is known only once the flags have been read too.
        let is_known = |spec: &&Spec| {
            let server = spec.custom.iter().flat_map(|own| &own.server);
            let mut checked = spec.options.values().chain(server.map(|it| &it.ready));
            !checked.any(|text| text.contains('{'))
        };
        let built = specs
            .iter()
            .filter(is_known)
            .try_for_each(|spec| spec.build().map(drop));
        self.at(table.span(), built.map(|()| specs))
    }

    fn built_in(&self, kind: &Scalar, table: &Table) -> Result<Vec<Spec>> {
        let mut options = BTreeMap::new();
        let name = self.scalar(kind, |name| {
            workload::expand(name, &options).map(|_| name.to_owned())
        })?;
        for (key, value) in table.get_ref() {
            if key.get_ref() != "use" {
                options.insert(key.get_ref().clone(), self.text(value)?);
                self.at(key.span(), workload::expand(&name, &options))?;
            }
        }
        workload::expand(&name, &options)
    }

    fn own(&self, table: &Table) -> Result<Spec> {
        let mut keys = table.get_ref().keys();
        if let Some(key) = keys.find(|key| !KEYS.contains(&key.get_ref().as_str())) {
            let error = suggest::unknown("key", key.get_ref(), KEYS);
            return self.at(key.span(), Err(error));
        }
        let get = |key| get(table, key);
        let text = |key| get(key).map(|value| self.text(&value)).transpose();
        let command = get("command").map(|command| self.words(&command));
        if let (Some(_), Some(line)) = (&command, get("line")) {
            let error = Error::usage("`command` and `line` are both given");
            return self.at(line.span(), Err(error.hint("keep one of them")));
        }
        let custom = Custom {
            command: command.transpose()?.unwrap_or_default(),
            shell: false,
            setup: text("setup")?,
            prepare: text("prepare")?,
            cleanup: text("cleanup")?,
            warmup: self.typed(get("warmup"))?,
            ignore_failure: self.typed(get("ignore_failure"))?,
            show_output: self.typed(get("show_output"))?,
            drop_caches: self.typed(get("drop_caches"))?,
            timeout: self.optional(&get("timeout"), quantity::duration)?,
            read: text("read")?,
            metrics: self.typed(get("metrics"))?,
            server: self.typed(get("server"))?,
        };
        let name = text("name")?;
        match get("line") {
            Some(line) => self.scalar(&line, |line| Spec::of_line(name.as_deref(), line, custom)),
            None => Ok(Spec::custom(name.as_deref(), custom)),
        }
    }

    fn words(&self, command: &Scalar) -> Result<Vec<String>> {
        let words = match command.get_ref() {
            Value::Array(words) if !words.is_empty() => words.iter().map(as_text).collect(),
            _ => Err(Error::usage("a command is a list of its words")
                .hint(r#"it runs with no shell: write ["make", "-j4"], or line = "make | tail""#)),
        };
        self.at(command.span(), words)
    }
}

fn get(table: &Table, key: &str) -> Option<Scalar> {
    let mut entries = table.get_ref().iter();
    let (_, value) = entries.find(|(name, _)| name.get_ref() == key)?;
    Some(value.clone())
}
