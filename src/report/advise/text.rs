//! Advice for a terminal, and as Markdown.

use unicode_width::UnicodeWidthStr;

use super::page::{Entry, Field, Figures, Page, Ranked};
use crate::prose::printable;
use crate::report::inspect_text::BOLD;
use crate::report::markdown::{escape, prose};
use crate::report::table::{paint, warning, wrap_between};

const COLUMNS: [&str; 4] = ["workload", "saving", "95% interval", "verdict"];
const LABEL: usize = 14;

pub fn table(page: &Page) -> String {
    let mut parts = vec![
        hanging("", &page.host),
        paint(&hanging("", &page.answer), BOLD),
        ranking(&page.settings),
    ];
    for section in &page.sections {
        let entries = String::from_iter(section.entries.iter().map(entry));
        parts.push(paint(&section.heading, BOLD) + &entries);
    }
    parts.push(page.warnings.iter().map(warning).collect());
    parts.retain(|part| !part.trim().is_empty());
    parts.join("\n")
}

/// Text that starts after `start`, and keeps to its right.
fn hanging(start: &str, text: &str) -> String {
    wrap_between(&printable(text), start, &" ".repeat(start.len()))
}

fn entry(entry: &Entry) -> String {
    let mut out = hanging("  ", &entry.title);
    if !entry.text.is_empty() {
        out += &hanging("    ", &entry.text);
    }
    for field in &entry.fields {
        let label = format!("{:LABEL$}", format!("    {}", field.label));
        out += &match field.is_code {
            true => format!("{label}{}\n", printable(&field.value)),
            false => hanging(&label, &field.value),
        };
    }
    out
}

fn ranking(settings: &[Ranked]) -> String {
    let cells = |row: &Figures| {
        let verdict = format!("{}{}", row.verdict, row.aside);
        [
            printable(&row.workload),
            row.saving.clone(),
            row.interval.clone(),
            verdict,
        ]
    };
    let headings = COLUMNS.map(str::to_owned);
    let rows = settings.iter().flat_map(|setting| &setting.rows).map(cells);
    let rows = Vec::from_iter(rows.chain([headings.clone()]));
    let widths = [0, 1, 2].map(|column| rows.iter().map(|row| row[column].width()).max());
    let [first, second, third] = widths.map(Option::unwrap_or_default);
    let line = |[workload, saving, interval, verdict]: [String; 4]| {
        let gap = first - workload.width();
        format!(
            "    {workload}{:gap$}  {saving:>second$}  {interval:>third$}  {verdict}\n",
            ""
        )
    };
    let setting = |setting: &Ranked| {
        let rows = String::from_iter(setting.rows.iter().map(cells).map(line));
        hanging("  ", &setting.name) + &rows + &hanging("    gives up  ", &setting.gives_up)
    };
    match settings {
        [] => String::new(),
        _ => {
            let heading = paint("Time saved by each setting, the most first", BOLD);
            heading + &line(headings) + &String::from_iter(settings.iter().map(setting))
        }
    }
}

pub fn markdown(page: &Page) -> String {
    let sentence = |text: &str| prose(text, false);
    let mut parts = vec![sentence(&page.answer) + "\n"];
    if !page.host.is_empty() {
        parts.push(format!("- Host: {}\n", escape(&page.host)));
    }
    if !page.settings.is_empty() {
        let mut table = format!("| setting | {} | gives up |\n", COLUMNS.join(" | "));
        table += "| :-- | :-- | --: | --: | :-- | :-- |\n";
        for setting in &page.settings {
            for row in &setting.rows {
                let verdict = format!("{}{}", row.verdict, row.aside);
                let cells = [
                    &setting.name,
                    &row.workload,
                    &row.saving,
                    &row.interval,
                    &verdict,
                    &setting.gives_up,
                ];
                table += &format!("| {} |\n", cells.map(|cell| escape(cell)).join(" | "));
            }
        }
        parts.push(table);
    }
    let field = |field: &Field| match field.is_code && !field.value.contains('`') {
        true => format!("  - {}: `{}`\n", field.label, printable(&field.value)),
        false => format!(
            "  - {}: {}\n",
            field.label,
            prose(&field.value, field.is_code)
        ),
    };
    let entry = |entry: &Entry| {
        let line = format!("- **{}** {}", escape(&entry.title), sentence(&entry.text));
        format!(
            "{}\n{}",
            line.trim_end(),
            String::from_iter(entry.fields.iter().map(field))
        )
    };
    for section in &page.sections {
        let entries = String::from_iter(section.entries.iter().map(entry));
        parts.push(format!("#### {}\n\n{entries}", section.heading));
    }
    if !page.warnings.is_empty() {
        let warning =
            |(code, message): &(&str, String)| format!("- **{code}**: {}\n", sentence(message));
        let warnings = String::from_iter(page.warnings.iter().map(warning));
        parts.push(format!("#### Warnings and notes\n\n{warnings}"));
    }
    parts.join("\n")
}
