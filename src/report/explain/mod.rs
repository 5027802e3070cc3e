//! A report with its explanations, in each format.

mod folded;
mod sentences;
mod tables;
#[cfg(test)]
mod tests;
mod times;

pub use folded::folded;

use super::html::{self, FlameGraph};
use super::view::View;
use super::{Format, csv, json, markdown, table};
use crate::answer::explain::{Explained, Explanation};
use crate::error::Result;
use crate::prose::printable;
use crate::record::Dataset;

/// A report of many workloads and variants has the rest in its JSON.
const MOST_SHOWN: usize = 6;

pub fn render(
    format: Format,
    explained: &Explained,
    data: &Dataset,
    baseline: usize,
) -> Result<String> {
    let command = explained.next.as_ref().map(|lead| printable(&lead.command));
    let after = |text: String, line: fn(String) -> String| {
        text + &command.clone().map(line).unwrap_or_default()
    };
    Ok(match format {
        Format::Json => json::render(explained)?,
        Format::Csv => csv::render(data, baseline)?,
        // On a line of its own, so that it can be copied whatever its length.
        Format::Table => after(table::render(&view(explained, data)), |command| {
            format!("  {command}\n")
        }),
        Format::Markdown => {
            let mut view = view(explained, data);
            let lead = sentences::lead(explained).unwrap_or_default();
            view.conclusion.retain(|sentence| *sentence != lead);
            let text = markdown::render(&view) + "\n" + &markdown::escape(&lead) + "\n";
            after(text, |command| format!("\n    {command}\n"))
        }
        Format::Html => {
            let graph = |own: &Explanation| {
                FlameGraph::new(sentences::subject(own, data), &own.stacks, times::time)
            };
            let mut drawn = shown(explained);
            drawn.extend(explained.foremost().filter(|_| drawn.is_empty()));
            let graphs = drawn.into_iter().filter_map(graph).collect();
            html::with_flames(
                view(explained, data),
                &explained.report,
                data,
                graphs,
                command,
            )?
        }
    })
}

/// Those that have something to tell, the largest changes if they are many.
fn shown(explained: &Explained) -> Vec<&Explanation> {
    let tells = |own: &&Explanation| {
        own.changed || explained.causes_of(own).next().is_some() || !own.calls.is_empty()
    };
    let mut shown = Vec::from_iter(explained.explanations.iter().filter(tells));
    if shown.len() > MOST_SHOWN {
        shown.sort_by(|a, b| b.change.ln_1p().abs().total_cmp(&a.change.ln_1p().abs()));
        shown.truncate(MOST_SHOWN);
    }
    shown
}

fn view(explained: &Explained, data: &Dataset) -> View {
    let (mut view, shown) = (View::new(&explained.report, data), shown(explained));
    for own in &shown {
        view.blocks.extend(tables::blocks(explained, own, data));
    }
    let notes = sentences::notes(explained, &shown, data);
    view.notes.splice(0..0, notes);
    view.conclusion.extend(sentences::findings(explained, data));
    view.conclusion.extend(sentences::lead(explained));
    view
}
