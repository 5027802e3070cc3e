//! The formats of findings that have no samples to list or plot: predictions and fleets.

use serde::Serialize;

use super::{View, json, markdown, table};
use crate::error::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Plain {
    /// For the terminal
    Table,
    /// For a bug report
    #[value(alias = "md")]
    Markdown,
    /// For programs
    Json,
}

impl Plain {
    pub fn render(self, findings: &impl Serialize, view: impl FnOnce() -> View) -> Result<String> {
        Ok(match self {
            Self::Table => table::render(&view()),
            Self::Markdown => markdown::render(&view()),
            Self::Json => json::render(findings)?,
        })
    }
}
