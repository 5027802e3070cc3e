//! Advice as one self-contained page, whose one picture ranks the settings.

use askama::Template;

use super::page::{Figures, Page, Ranked};
use crate::error::{Context, Result};
use crate::prose::printable;
use crate::report::figures::change;
use crate::report::view::spans;

/// In the picture's own units, in which it is 1000 wide.
const LINE: usize = 20;
const GAP: usize = 16;
const PLOT: [f64; 2] = [480.0, 710.0];
/// The characters that fit beside the plot.
const TEXT_WIDTH: usize = 48;
const LABEL_WIDTH: usize = 17;

#[derive(Template)]
#[template(path = "advice.html")]
struct HtmlPage {
    page: Page,
    picture: Option<Picture>,
}

struct Picture {
    height: usize,
    zero: f64,
    /// The margin's left edge and width.
    band: [f64; 2],
    ticks: Vec<(f64, String)>,
    groups: Vec<Group>,
}

/// One setting.
struct Group {
    top: usize,
    /// Each with its baseline and its class.
    texts: Vec<(usize, &'static str, String)>,
    bars: Vec<Bar>,
}

struct Bar {
    y: usize,
    workload: String,
    figures: String,
    verdict: &'static str,
    point: Option<f64>,
    /// Its left edge and width.
    span: Option<[f64; 2]>,
}

pub fn render(page: Page, margin: f64) -> Result<String> {
    let picture = (!page.settings.is_empty()).then(|| Picture::new(&page.settings, margin));
    let page = HtmlPage { page, picture };
    Ok(page.render().cannot("lay out the page")? + "\n")
}

impl Picture {
    fn new(settings: &[Ranked], margin: f64) -> Self {
        let rows = settings.iter().flat_map(|setting| &setting.rows);
        let shares = rows.flat_map(|row| row.ends.into_iter().flatten().chain(row.point));
        let least = (2.0 * margin).clamp(0.01, 1.0);
        // No saving passes 100%, and a cost beyond that runs off the edge.
        let widen = |(low, high): (f64, f64), share: f64| (low.min(share), high.max(share));
        let (low, high) = shares
            .map(|it| it.clamp(-1.0, 1.0))
            .fold((-least, least), widen);
        let x = |share: f64| {
            let along = (share.clamp(low, high) - low) / (high - low);
            (PLOT[0] + along * (PLOT[1] - PLOT[0])).round()
        };
        let span = |[from, to]: [f64; 2]| [x(from), (x(to) - x(from)).max(1.0)];
        let (mut top, mut groups) = (LINE + GAP, Vec::new());
        for setting in settings {
            let baseline = |line: usize| top + (line + 1) * LINE;
            let wrapped = |class, text: &str| {
                let lines = textwrap::wrap(text, TEXT_WIDTH).into_iter();
                Vec::from_iter(lines.map(|line| (class, line.into_owned())))
            };
            let gives_up = format!("gives up {}", setting.gives_up);
            let texts = [
                wrapped("name", &printable(&setting.name)),
                wrapped("price", &gives_up),
            ];
            let texts = texts.into_iter().flatten().enumerate();
            let texts =
                Vec::from_iter(texts.map(|(line, (class, text))| (baseline(line), class, text)));
            let bar = |(line, row): (usize, &Figures)| Bar {
                y: baseline(line),
                workload: printable(&row.workload).chars().take(LABEL_WIDTH).collect(),
                figures: match (row.point, row.ends) {
                    (Some(_), Some(_)) => {
                        format!("{} ({}) {}", row.saving, row.interval, row.verdict)
                    }
                    _ => format!("{} {}{}", row.saving, row.verdict, row.aside),
                },
                verdict: row.verdict,
                point: row.point.filter(|share| *share >= low).map(x),
                span: row.ends.map(span),
            };
            let bars = Vec::from_iter(setting.rows.iter().enumerate().map(bar));
            let height = texts.len().max(bars.len()) * LINE + GAP;
            groups.push(Group { top, texts, bars });
            top += height;
        }
        Self {
            height: top,
            zero: x(0.0),
            band: span([-margin, margin]),
            ticks: [low, high].map(|end| (x(end), change(end))).into(),
            groups,
        }
    }
}
