//! One self-contained page: no script, and nothing fetched.

mod curve;
mod flame;
mod grid;
mod history;
mod scale;
mod timeline;

use askama::Template;

use super::view::{View, spans};
use crate::answer::analysis::Report;
use crate::answer::trend::Trend;
use crate::error::{Context, Result};
use crate::prose::printable;
use crate::record::{Dataset, History};
use curve::Curves;
pub use flame::FlameGraph;
use grid::Grid;
use history::Plots;
use scale::Scale;
use timeline::Timelines;

#[derive(Default, Template)]
#[template(path = "report.html")]
struct HtmlPage {
    view: View,
    verbatim: bool,
    margin: f64,
    curves: Option<Curves>,
    grids: Vec<Grid>,
    timelines: Timelines,
    flames: Vec<FlameGraph>,
    /// What the conclusion says to run.
    command: Option<String>,
    history: Plots,
}

pub fn render(report: &Report, data: &Dataset) -> Result<String> {
    page(View::new(report, data), report, data)
}

pub fn page(view: View, report: &Report, data: &Dataset) -> Result<String> {
    with_flames(view, report, data, Vec::new(), None)
}

pub fn with_flames(
    view: View,
    report: &Report,
    data: &Dataset,
    flames: Vec<FlameGraph>,
    command: Option<String>,
) -> Result<String> {
    let grids = [grid::matrix(report, data), grid::hosts(report, data)];
    let page = HtmlPage {
        verbatim: view.has_backticks(),
        view,
        margin: report.margin,
        curves: Curves::new(data),
        grids: grids.into_iter().flatten().collect(),
        timelines: Timelines::new(data),
        flames,
        command,
        history: Plots::default(),
    };
    Ok(page.render().cannot("lay out the page")? + "\n")
}

pub fn trend(view: View, trend: &Trend, history: &History) -> Result<String> {
    let page = HtmlPage {
        verbatim: view.has_backticks(),
        view,
        margin: trend.margin,
        history: Plots::new(trend, history),
        ..HtmlPage::default()
    };
    Ok(page.render().cannot("lay out the page")? + "\n")
}
