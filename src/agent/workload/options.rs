//! The options that a built-in workload declares, and their values.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Spec;
use crate::error::{Error, Result};
use crate::{quantity, suggest};

/// An option of a workload, as in `-w redis:pipeline=32`.
#[derive(serde::Serialize)]
pub struct Setting {
    pub key: &'static str,
    /// Empty for an option that is unset by default.
    pub default: &'static str,
    pub about: &'static str,
}

pub const fn setting(key: &'static str, default: &'static str, about: &'static str) -> Setting {
    Setting {
        key,
        default,
        about,
    }
}

/// What the user gave, over the defaults.
pub struct WorkloadOptions<'a> {
    pub spec: &'a Spec,
    pub settings: &'static [Setting],
}

impl<'a> WorkloadOptions<'a> {
    /// None for an empty value.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        let given = self.spec.options.get(key).map(String::as_str);
        let default = || Some(self.settings.iter().find(|s| s.key == key)?.default);
        given.or_else(default).filter(|value| !value.is_empty())
    }

    /// No shell has expanded its `~`.
    pub fn path(&self, key: &str) -> Option<PathBuf> {
        let path = Path::new(self.get(key)?);
        Some(match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.to_owned(),
        })
    }

    /// An option that has a default, read by `parse`.
    pub fn parsed<T>(&self, key: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let missing = || Error::usage("it needs a value");
        let value = self.get(key).ok_or_else(missing).and_then(parse);
        value.map_err(|error| error.at(format_args!("option {key}")))
    }

    /// What `read` makes of the key, if that has a value.
    pub fn optional<T>(&self, key: &str, read: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(|_| read(key)).transpose()
    }

    pub fn number(&self, key: &str, range: RangeInclusive<u64>) -> Result<u64> {
        let wanted = format!("a whole number from {} to {}", range.start(), range.end());
        self.parsed(key, |text| match text.trim().replace('_', "").parse() {
            Ok(number) if range.contains(&number) => Ok(number),
            _ => Err(Error::usage(format!("`{text}` is not {wanted}"))),
        })
    }

    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&'static str, T)]) -> Result<T> {
        self.parsed(key, |text| {
            let typed = text.trim().replace('_', "-").to_ascii_lowercase();
            match choices.iter().find(|(name, _)| *name == typed) {
                Some((_, value)) => Ok(*value),
                None => Err(suggest::unknown("value", text, choices.iter().map(|c| c.0))),
            }
        })
    }

    pub fn yes(&self, key: &str) -> Result<bool> {
        let pairs = [("yes", "no"), ("true", "false"), ("on", "off")];
        let words = pairs.map(|(yes, no)| [(yes, true), (no, false)]);
        self.choice(key, words.as_flattened())
    }

    pub fn duration(&self, key: &str) -> Result<Duration> {
        self.parsed(key, |text| match quantity::duration(text)? {
            Duration::ZERO => Err(Error::usage("it must be longer than zero")),
            duration => Ok(duration),
        })
    }

    pub fn bytes(&self, key: &str, most: u64) -> Result<u64> {
        let wanted = format!("a size from 1 to {most} bytes");
        self.parsed(key, |text| match quantity::size(text, 1)? {
            size if (1..=most).contains(&size) => Ok(size),
            _ => Err(Error::usage(format!("`{text}` is not {wanted}"))),
        })
    }
}
