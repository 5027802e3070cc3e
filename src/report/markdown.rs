//! The report for a bug tracker: the answer first, then GitHub's tables.

use super::view::{Block, Line, View, spans};
use crate::prose::printable;

pub fn render(view: &View) -> String {
    let verbatim = view.has_backticks();
    let prose = |text: &str| prose(text, verbatim);
    let mut parts = Vec::from_iter(view.title.iter().map(|it| format!("## {}\n", escape(it))));
    parts.push(prose(&view.conclusion.join(" ")) + "\n");
    let date = (view.date.iter()).map(|date| format!("- Date: {}\n", escape(date)));
    let hosts = (view.hosts.iter()).map(|host| format!("- Host: {}\n", escape(host)));
    parts.push(date.chain(hosts).collect());
    parts.extend(view.blocks.iter().map(block));
    let notes = view.notes.iter().map(|note| format!("- {}\n", prose(note)));
    let warnings = view.warnings.iter();
    let warnings = warnings.map(|(code, message)| format!("- **{code}**: {}\n", prose(message)));
    parts.push(notes.chain(warnings).collect());
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn block(block: &Block) -> String {
    let verdicts = block.has_verdicts();
    let row = |first: &str, middle: Vec<String>, last: &str| {
        let last = if verdicts {
            format!(" {last} |")
        } else {
            String::new()
        };
        format!("| {first} | {} |{last}\n", middle.join(" | "))
    };
    let escaped = |cells: &[String]| cells.iter().map(|cell| escape(cell)).collect();
    let mut text = String::new();
    if !block.title.is_empty() {
        text += &format!("#### {}\n\n", escape(&block.title));
    }
    text += &row(&block.subject, escaped(&block.columns), "verdict");
    text += &row(":--", vec!["--:".to_owned(); block.columns.len()], ":--");
    for line in &block.lines {
        let indent = if line.minor { "↳ " } else { "" };
        let label = format!("{indent}{}", escape(&line.label));
        text += &row(&label, escaped(&line.cells), &verdict(line));
    }
    text
}

fn verdict(line: &Line) -> String {
    match line.verdict() {
        word @ ("worse" | "better") if !line.minor => format!("**{word}**"),
        word => word.to_owned() + &line.aside(),
    }
}

pub(super) fn prose(text: &str, verbatim: bool) -> String {
    let span = |(code, text): (bool, String)| {
        if code {
            format!("`{text}`")
        } else {
            escape(&text)
        }
    };
    spans(text, verbatim).into_iter().map(span).collect()
}

pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::new();
    let text = printable(text);
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            // A tracker finds @names after it has undone escapes. Only code calls nobody.
            '@' if chars.peek().is_some_and(char::is_ascii_alphanumeric) => {
                let in_name = |c: &char| c.is_ascii_alphanumeric() || "@-_/".contains(*c);
                let name = String::from_iter(std::iter::from_fn(|| chars.next_if(in_name)));
                escaped += &format!("`@{name}`");
            }
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}
