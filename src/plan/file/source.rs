//! Reading values so that every error names its line and column.

use std::ops::Range;

use serde::de::DeserializeOwned;
use toml::{Spanned, Value};

use crate::error::{Error, Result};
use crate::suggest;

/// A string, number or boolean, where users write any of them.
pub type Scalar = Spanned<Value>;

pub struct TomlText<'a> {
    pub text: &'a str,
    pub name: &'a str,
}

impl TomlText<'_> {
    /// The type's default if there is no value.
    pub fn typed<T: DeserializeOwned + Default>(&self, value: Option<Scalar>) -> Result<T> {
        let Some(value) = value else {
            return Ok(T::default());
        };
        let (span, typed) = (value.span(), value.into_inner().try_into());
        self.at(span, typed.map_err(|error| explained(&error)))
    }

    pub fn text(&self, value: &Scalar) -> Result<String> {
        self.at(value.span(), as_text(value.get_ref()))
    }

    pub fn scalar<T>(&self, value: &Scalar, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        self.at(value.span(), parse(&self.text(value)?))
    }

    pub fn optional<T>(
        &self,
        value: &Option<Scalar>,
        parse: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        value
            .as_ref()
            .map(|value| self.scalar(value, parse))
            .transpose()
    }

    pub fn syntax(&self, error: &toml::de::Error) -> Error {
        explained(error).at(self.place(error.span().unwrap_or(0..0)))
    }

    pub fn at<T>(&self, span: Range<usize>, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.at(self.place(span)))
    }

    fn place(&self, span: Range<usize>) -> String {
        let before = self.text.get(..span.start).unwrap_or_default();
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        let line = before.matches('\n').count() + 1;
        format!("{}, line {line}, column {column}", self.name)
    }
}

/// serde lists the names that it expected in backquotes, after the one that it found.
fn explained(error: &toml::de::Error) -> Error {
    let message = error.message();
    let mut quoted = message.split('`').skip(1).step_by(2);
    match (message.split(" `").next(), quoted.next()) {
        (Some("unknown field"), Some(found)) => suggest::unknown("key", found, quoted),
        (Some("unknown variant"), Some(found)) => suggest::unknown("value", found, quoted),
        _ if message.contains("invalid type: map, expected a sequence") => {
            Error::usage("a single table stands where a list of them should")
                .hint("write [[factor]] and [[workload]] with double brackets")
        }
        _ => Error::usage(message.trim())
            .hint("the file is TOML: text goes in straight quotes, and `#` starts a comment"),
    }
}

pub fn as_text(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(format!("{number:?}")),
        Value::Boolean(flag) => Ok(flag.to_string()),
        other => Err(Error::usage(format!(
            "expected text or a number, found a value of type {}",
            other.type_str()
        ))),
    }
}
