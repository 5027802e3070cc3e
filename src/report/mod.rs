//! An analysis as text, in each format. No I/O.

pub mod advise;
pub mod bisect;
mod blocks;
mod compose;
mod conclusion;
pub mod csv;
pub mod explain;
pub mod figures;
pub mod fleet;
mod html;
pub mod inspect;
pub mod inspect_prometheus;
pub mod inspect_text;
pub mod json;
pub mod list;
mod markdown;
mod notes;
pub mod predict;
pub mod predict_bounds;
mod table;
pub mod trend;
mod view;
pub mod warnings;
mod words;

#[cfg(test)]
mod tests;

pub use view::{Block, Line, View};
use view::{coded, grouped};
pub use words::{name, series_name};

use crate::answer::analysis::Report;
use crate::error::Result;
use crate::record::Dataset;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For the terminal
    Table,
    /// For a bug report
    #[value(alias = "md")]
    Markdown,
    /// For programs
    Json,
    /// The samples, as a table that reads back
    Csv,
    /// One self-contained page with plots
    Html,
}

/// `baseline` indexes `data.variants`.
pub fn render(format: Format, report: &Report, data: &Dataset, baseline: usize) -> Result<String> {
    match format {
        Format::Table => Ok(table::render(&View::new(report, data))),
        Format::Markdown => Ok(markdown::render(&View::new(report, data))),
        Format::Json => json::render(report),
        Format::Csv => csv::render(&report.with_doubts_recorded(data), baseline),
        Format::Html => html::render(report, data),
    }
}

/// The formats of findings that have no samples to list or plot: predictions and fleets.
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
    pub fn render(
        self,
        findings: &impl serde::Serialize,
        view: impl FnOnce() -> View,
    ) -> Result<String> {
        Ok(match self {
            Self::Table => table::render(&view()),
            Self::Markdown => markdown::render(&view()),
            Self::Json => json::render(findings)?,
        })
    }
}
