//! An explanation's three views of the added time.

use super::{sentences, times};
use crate::answer::explain::{
    Added, Cause, CauseKind, Explained, Explanation, Privilege, TimePart,
};
use crate::record::Dataset;
use crate::report::figures::{cell, share};
use crate::report::view::{Block, Line};

/// In one view. Further causes share a line.
const MOST_LINES: usize = 8;

pub fn blocks(explained: &Explained, own: &Explanation, data: &Dataset) -> Vec<Block> {
    let views = [
        (CauseKind::Syscall, "system call"),
        (CauseKind::Function, "function"),
    ];
    let mut title = sentences::headline(own, data);
    let mut blocks = Vec::new();
    let mut add = |subject, lines: Vec<Line>| {
        let columns = ["added", "95% interval", "share", "calls", "each", "note"];
        if !lines.is_empty() {
            blocks.push(Block::new(
                std::mem::take(&mut title),
                subject,
                &columns,
                lines,
            ));
        }
    };
    add("time", time_split(explained, own));
    for (kind, subject) in views {
        let mut causes =
            Vec::from_iter(explained.causes_of(own).filter(|cause| cause.kind == kind));
        if causes.is_empty() {
            continue;
        }
        let mut by_size = Vec::from_iter(causes.iter().map(|cause| cause.time.added.abs()));
        by_size.sort_by(|a, b| b.total_cmp(a));
        let too_small = by_size
            .get(MOST_LINES)
            .filter(|_| by_size.len() > MOST_LINES + 1);
        let small =
            |cause: &mut &Cause| too_small.is_some_and(|size| cause.time.added.abs() <= *size);
        let small = Vec::from_iter(causes.extract_if(.., small));
        let mut lines = Vec::from_iter(causes.into_iter().map(|cause| of_cause(cause, own)));
        if !small.is_empty() {
            let added = small.iter().map(|cause| cause.time.added).sum();
            let mut line = line(
                format!("{} more", small.len()),
                Added {
                    added,
                    interval: [added; 2],
                },
                own,
            );
            line.cells[1].clear();
            lines.push(line);
        }
        let left = own.not_attributed.iter().filter(|left| left.kind == kind);
        lines.extend(left.map(|left| line("not attributed".to_owned(), left.time, own)));
        add(subject, lines);
    }
    blocks
}

/// Every part, since one that did not change is an answer too.
fn time_split(explained: &Explained, own: &Explanation) -> Vec<Line> {
    let mut parts = Vec::from_iter(&own.times);
    parts.sort_by(|a, b| b.time.added.abs().total_cmp(&a.time.added.abs()));
    let holds = |name: &str| {
        (explained.causes_of(own)).any(|cause| cause.kind == CauseKind::Time && cause.name == name)
    };
    let of_part = |part: &TimePart| {
        let mut line = line(part.name.clone(), part.time, own);
        if !holds(&part.name) {
            line.cells[2].clear();
            let is_queue = own.queued && part.name == "waiting";
            line.cells[5] = if is_queue { "busy machine" } else { "unclear" }.to_owned();
        }
        line
    };
    parts.into_iter().map(of_part).collect()
}

fn line(label: String, time: Added, own: &Explanation) -> Line {
    let part = own
        .whole
        .excludes_zero()
        .then(|| time.added / own.whole.added);
    let mut cells = Vec::from(times::added(time, own.whole));
    cells.push(cell(part, share));
    cells.resize(6, String::new());
    Line {
        label,
        cells,
        ..Line::default()
    }
}

fn of_cause(cause: &Cause, own: &Explanation) -> Line {
    let mut line = line(cause.name.clone(), cause.time, own);
    line.cells[3] = cell(cause.calls, |calls| {
        times::both(calls, cause.calls_differ, times::calls)
    });
    line.cells[4] = cell(cause.each, |each| {
        times::both(each, cause.each_differs, times::time)
    });
    if cause.kind == CauseKind::Function {
        let place = match (cause.mitigation, cause.place) {
            (Some(mitigation), _) => format!("mitigation: {mitigation}"),
            (None, Some(Privilege::Kernel)) => "kernel".to_owned(),
            (None, _) => "user".to_owned(),
        };
        let news = if cause.time.added > 0.0 {
            ", new"
        } else {
            ", gone"
        };
        line.cells[5] = place + if cause.one_sided { news } else { "" };
    }
    line
}
