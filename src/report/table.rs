//! The report for a terminal of 80 columns. Colour only repeats what the words say.

use anstyle::{AnsiColor, Style};
use textwrap::{Options, WordSplitter};
use unicode_width::UnicodeWidthStr;

use super::view::{Block, Line, View};
use crate::answer::analysis::Verdict;
use crate::prose::printable;

const WIDTH: usize = 80;
const GAP: usize = 2;
/// Labels keep this much room, however wide the figures are.
const NARROWEST_LABEL: usize = 14;
const NO_BREAK: &str = "\u{a0}";
const POINTER: &str = "`spectax warnings` says what to do about each warning and open verdict.";
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

pub fn render(view: &View) -> String {
    let hanging = |text: &String| wrap(&printable(text), "  ");
    let title = view.title.iter().map(|title| paint(&hanging(title), BOLD));
    let lines = match (&view.hosts[..], &view.date) {
        ([host], Some(date)) if host.width() + date.width() + 3 <= WIDTH => {
            vec![format!("{host} · {date}")]
        }
        (hosts, date) => date.iter().chain(hosts).cloned().collect(),
    };
    let mut parts = vec![title.chain(lines.iter().map(hanging)).collect()];
    // Tables with the same columns line up with each other.
    for alike in view
        .blocks
        .chunk_by(|a, b| a.columns.len() == b.columns.len() && a.has_verdicts() == b.has_verdicts())
    {
        let layout = Layout::new(alike);
        parts.extend(alike.iter().map(|block| layout.block(block)));
    }
    parts.push(view.notes.iter().map(hanging).collect());
    let pointer = view.leaves_questions().then(|| paint(POINTER, DIM));
    parts.push(view.warnings.iter().map(warning).chain(pointer).collect());
    let (lead, rest) = view.answer();
    let rest = (!rest.is_empty()).then(|| wrap(&printable(&rest), ""));
    parts.push(paint(&wrap(&printable(lead), ""), BOLD) + &rest.unwrap_or_default());
    parts.retain(|part: &String| !part.is_empty());
    parts.join("\n")
}

pub(super) fn warning((code, message): &(&str, String)) -> String {
    let lines: Vec<String> = message.lines().map(printable).collect();
    let text = wrap(&format!("[{code}] {}", lines.join("\n")), "  ");
    let style = match *code {
        "note" => DIM,
        _ => AnsiColor::Yellow.on_default(),
    };
    text.replacen(code, &format!("{style}{code}{style:#}"), 1)
}

fn wrap(text: &str, indent: &str) -> String {
    wrap_between(text, "", indent)
}

/// The first line follows `start`, and the others `indent`.
pub(super) fn wrap_between(text: &str, start: &str, indent: &str) -> String {
    // A flag or a name must not be split at its hyphen.
    let options = Options::new(WIDTH).word_splitter(WordSplitter::NoHyphenation);
    // Nor a command between backticks, which is there to be copied.
    let pieces = text.split('`').enumerate().map(|(index, piece)| {
        let whole = index % 2 == 1 && piece.width() < WIDTH - 6;
        piece.replace(' ', if whole { NO_BREAK } else { " " })
    });
    let text = pieces.collect::<Vec<_>>().join("`");
    textwrap::fill(
        &text,
        options.initial_indent(start).subsequent_indent(indent),
    )
    .replace(NO_BREAK, " ")
        + "\n"
}

pub(super) fn paint(lines: &str, style: Style) -> String {
    lines
        .lines()
        .map(|line| format!("{style}{line}{style:#}\n"))
        .collect()
}

struct Layout {
    label: usize,
    columns: Vec<usize>,
}

impl Layout {
    fn new(blocks: &[Block]) -> Self {
        let lines = || blocks.iter().flat_map(|block| &block.lines);
        let widest = |texts: &mut dyn Iterator<Item = String>| {
            texts
                .map(|text| printable(&text).width())
                .max()
                .unwrap_or(0)
        };
        let column = |index: usize| {
            let headings = blocks.iter().map(|block| block.columns[index].clone());
            widest(&mut headings.chain(lines().map(|line| line.cells[index].clone())))
        };
        let columns: Vec<usize> = (0..blocks[0].columns.len()).map(column).collect();
        let verdicts = widest(&mut lines().map(|line| line.verdict().to_owned() + &line.aside()));
        let taken = columns.iter().map(|width| width + GAP).sum::<usize>() + GAP + verdicts;
        let subjects = blocks.iter().map(|block| block.subject.clone());
        let labels = widest(&mut lines().map(label).chain(subjects));
        Self {
            label: labels.min(WIDTH.saturating_sub(taken).max(NARROWEST_LABEL)),
            columns,
        }
    }

    fn block(&self, block: &Block) -> String {
        let mut text = String::new();
        if !block.title.is_empty() {
            text += &paint(&wrap(&printable(&block.title), "  "), BOLD);
        }
        text += &paint(&self.figures(&block.subject, &block.columns), DIM);
        for line in &block.lines {
            text += &self.line(line);
        }
        text
    }

    fn line(&self, line: &Line) -> String {
        let figures = self.figures(&label(line), &line.cells);
        let (verdict, aside) = (line.verdict(), line.aside());
        let style = match line.outcome.as_ref().map(|outcome| outcome.verdict) {
            _ if line.minor => DIM,
            Some(Verdict::Worse) => AnsiColor::Red.on_default().bold(),
            Some(Verdict::Better) => AnsiColor::Green.on_default().bold(),
            Some(Verdict::Unclear) => AnsiColor::Yellow.on_default(),
            _ => Style::new(),
        };
        let plain = if line.minor { DIM } else { Style::new() };
        let needed = verdict.width() + aside.width();
        if needed == 0 {
            return paint(figures.trim_end(), plain);
        }
        let used = figures.lines().last().map_or(0, UnicodeWidthStr::width);
        let gap = if used + GAP + needed <= WIDTH {
            " ".repeat(GAP)
        } else {
            format!("\n{}", " ".repeat(WIDTH - needed.min(WIDTH)))
        };
        format!("{plain}{figures}{plain:#}{gap}{style}{verdict}{style:#}{DIM}{aside}{DIM:#}\n")
    }

    /// A label that is too long is never cut: it gets lines of its own above the figures.
    fn figures(&self, label: &str, cells: &[String]) -> String {
        let label = printable(label);
        let mut figures = String::new();
        for (cell, width) in cells.iter().zip(&self.columns) {
            let cell = printable(cell);
            figures += &" ".repeat(GAP + width - cell.width());
            figures += &cell;
        }
        let total = self.label + figures.width();
        let figures = figures.trim_start_matches(' ');
        match total.checked_sub(label.width() + figures.width()) {
            Some(room) if room >= GAP && total <= WIDTH => format!("{label}{:room$}{figures}", ""),
            _ => {
                let room = total.min(WIDTH).saturating_sub(figures.width());
                let figures = match format!("{:room$}{figures}", "") {
                    line if line.width() <= WIDTH => line,
                    line => wrap(&line, "  ").trim_end().to_owned(),
                };
                wrap(&label, "  ") + &figures
            }
        }
    }
}

fn label(line: &Line) -> String {
    format!("{}{}", if line.minor { "  " } else { "" }, line.label)
}
