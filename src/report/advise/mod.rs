//! Advice, and what its candidates saved, in each format.

mod answer;
mod html;
mod page;
mod text;

use super::{Format, json};
use crate::answer::advise::Measured;
use crate::error::Result;
use crate::host::HostState;
use page::Page;

pub fn render(format: Format, found: &Measured, host: &HostState) -> Result<String> {
    let page = || Page::new(found, host);
    match format {
        Format::Table => Ok(text::table(&page())),
        Format::Markdown => Ok(text::markdown(&page())),
        Format::Json => json::render(found),
        Format::Html => html::render(page(), found.margin),
        // With nothing to measure, there are no samples.
        Format::Csv => Ok("value\n".to_owned()),
    }
}
