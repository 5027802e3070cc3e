//! What each variant changed, in sentences.

use super::phrases::{MOST, clause, names, size, tag};
use crate::answer::analysis::{Comparison, Pairing, Reason, Report, Verdict};
use crate::prose::{count, list};
use crate::record::{Dataset, Design};
use crate::report::figures::{change, rough};
use crate::report::words::{name, reason};

/// One variant's headline rows by verdict, the largest change first.
struct Findings<'a> {
    /// `pti=on (emulated)`
    variant: String,
    /// `With pti=on (emulated)`
    lead: String,
    worse: Vec<&'a Comparison>,
    better: Vec<&'a Comparison>,
    same: Vec<&'a Comparison>,
    unclear: Vec<&'a Comparison>,
}

impl<'a> Findings<'a> {
    fn new(group: &Pairing, report: &'a Report, data: &Dataset) -> Self {
        let all = report.of(group);
        let mut rows: Vec<&Comparison> = all.iter().filter(|c| c.row.is_headline()).collect();
        if rows.is_empty() {
            rows = all.iter().collect();
        }
        rows.sort_by(|a, b| size(b).total_cmp(&size(a)));
        let with = |verdict| {
            rows.iter()
                .copied()
                .filter(|c| c.outcome.verdict == verdict)
                .collect()
        };
        let [before, after] = group.pair.names(data);
        let variant = after.replace(", ", " + ") + &tag(&rows);
        let lead = match data.design {
            Design::Sides => format!("From {before} to {variant}"),
            _ if after.is_empty() => format!("Without {before}{}", tag(&rows)),
            _ => format!("With {variant}"),
        };
        Self {
            variant,
            lead,
            worse: with(Verdict::Worse),
            better: with(Verdict::Better),
            same: with(Verdict::Same),
            unclear: with(Verdict::Unclear),
        }
    }

    fn moved(&self) -> bool {
        !(self.worse.is_empty() && self.better.is_empty())
    }

    /// Among other variants, each sentence has to name its own.
    fn in_brief(&self) -> Vec<String> {
        let sentence = |(rows, word): (&Vec<&Comparison>, &str)| {
            let (largest, rest) = rows.split_first()?;
            let others = match rest {
                [] => String::new(),
                _ => format!("; also {word}: {}", names(rest)),
            };
            Some(format!("{}, {}{others}.", self.lead, clause(largest)))
        };
        let both = [(&self.worse, "worse"), (&self.better, "better")];
        both.into_iter().filter_map(sentence).collect()
    }

    /// The largest change in a sentence of its own, and then the other clear ones.
    fn changes(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for (rows, word) in [(&self.worse, "worse"), (&self.better, "better")] {
            let Some((largest, rest)) = rows.split_first() else {
                continue;
            };
            sentences.push(match sentences.is_empty() {
                true => format!("{}, {}.", self.lead, clause(largest)),
                false => format!("But {}.", clause(largest)),
            });
            match rest {
                [] => {}
                [only] => sentences.push(format!("Also, {}.", clause(only))),
                _ => sentences.push(format!("It is also {word} for {}.", names(rest))),
            }
        }
        sentences
    }
}

pub fn one_variant(group: &Pairing, report: &Report, data: &Dataset) -> Vec<String> {
    let found = &Findings::new(group, report, data);
    let steady = format!("no change beyond ±{}", rough(report.margin));
    let mut sentences = Vec::new();
    if found.moved() {
        sentences.extend(found.changes());
        if !found.same.is_empty() {
            sentences.push(format!("There is {steady} in {}.", names(&found.same)));
        }
    } else if !found.same.is_empty() {
        sentences.push(format!(
            "{}, there is {steady} in {}.",
            found.lead,
            names(&found.same)
        ));
    } else {
        return undecided(found);
    }
    if !found.unclear.is_empty() {
        sentences.push(format!(
            "The data cannot tell for {}.",
            names(&found.unclear)
        ));
        sentences.extend(within_reach(&found.unclear));
    }
    sentences
}

/// What a run of up to three times the length would settle.
fn within_reach(unclear: &[&Comparison]) -> Option<String> {
    let near = |c: &&Comparison| {
        let needed = c.outcome.rounds_needed?;
        (needed as usize <= 3 * c.other.n).then_some((needed, c.outcome.counted))
    };
    let needed = Vec::from_iter(unclear.iter().filter_map(near));
    let (most, counted) = needed.iter().max()?;
    Some(match needed.len() {
        all if all == unclear.len() => format!("About {most} {counted} would."),
        some => format!("About {most} {counted} would for {some} of them."),
    })
}

/// For a variant with no verdict at all: its most worrying row, and why that proves nothing.
fn undecided(found: &Findings) -> Vec<String> {
    let harm = |c: &&&Comparison| match c.doubt {
        Some(_) => f64::INFINITY,
        None => c.harm().unwrap_or(f64::NEG_INFINITY),
    };
    let Some(worst) = found
        .unclear
        .iter()
        .max_by(|a, b| harm(a).total_cmp(&harm(b)))
    else {
        return Vec::new();
    };
    let (lead, outcome) = (&found.lead, &worst.outcome);
    let why = reason(outcome).map_or("", |(_, clause)| clause);
    let most = if found.unclear.len() > 1 {
        "at worst "
    } else {
        ""
    };
    let rounds =
        (outcome.rounds_needed).map(|n| format!("About {n} {} would tell.", outcome.counted));
    let row = name(&worst.row);
    let (finding, remedy) = match (outcome.reason, outcome.change, outcome.interval) {
        (Some(Reason::TooWide), _, Some([low, high])) => {
            let (low, high) = (change(low), change(high));
            let fits = format!("for {row}, anything from {low} to {high} fits the data");
            (
                format!("no change is proven and none is ruled out: {fits}"),
                rounds,
            )
        }
        (
            Some(
                Reason::SingleRun
                | Reason::SingleBoot
                | Reason::Observed
                | Reason::ManyComparisons
                | Reason::FewInvocations,
            ),
            Some(by),
            _,
        ) => (
            format!("{most}{row} changed by {}, but {why}", change(by)),
            rounds,
        ),
        (Some(Reason::Intermittent), Some(by), _) if outcome.mean_change.is_some() => {
            let mean = outcome.mean_change.map(change).unwrap_or_default();
            let both = format!(
                "by {} in a typical run, but by {mean} in the mean",
                change(by)
            );
            let more = "More runs would tell that from luck.".to_owned();
            (
                format!("there is no verdict: {row} changes {both}"),
                worst.doubt.is_none().then_some(more),
            )
        }
        _ => (format!("there is no verdict: {why}"), None),
    };
    Vec::from_iter([format!("{lead}, {finding}.")].into_iter().chain(remedy))
}

pub fn many_variants(report: &Report, data: &Dataset) -> Vec<String> {
    let all = report
        .groups
        .iter()
        .map(|group| Findings::new(group, report, data));
    let (mut moved, mut rest): (Vec<_>, Vec<_>) = all.partition(Findings::moved);
    let cost = |found: &Findings| found.worse.first().map_or(0.0, |c| size(c));
    moved.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
    let mut sentences: Vec<String> = moved
        .iter()
        .take(MOST)
        .flat_map(Findings::in_brief)
        .collect();
    if moved.len() > MOST {
        let more = count(moved.len() - MOST, "more variant");
        sentences.push(format!("The table has clear changes for {more}."));
    }
    let variants = |found: &[Findings]| list(found.iter().map(|f| f.variant.clone()), MOST);
    let steady: Vec<_> = rest
        .extract_if(.., |found| found.unclear.is_empty())
        .collect();
    if !steady.is_empty() {
        let (variants, margin) = (variants(&steady), rough(report.margin));
        sentences.push(format!(
            "There is no cost beyond ±{margin} with {variants}."
        ));
    }
    let measured = |c: &&Comparison| {
        c.outcome.interval.is_some()
            && c.doubt.is_none()
            && c.outcome.reason != Some(Reason::NoEffect)
    };
    let open: Vec<_> = rest
        .extract_if(.., |found| {
            found.unclear.iter().chain(&found.same).any(measured)
        })
        .collect();
    if !open.is_empty() {
        let variants = variants(&open);
        sentences.push(format!(
            "With {variants}, no cost is proven and none is ruled out."
        ));
    }
    let harm = |f: &&Findings| {
        f.unclear
            .iter()
            .filter_map(|c| c.harm())
            .fold(f64::MIN, f64::max)
    };
    sentences.extend(
        rest.iter()
            .max_by(|a, b| harm(a).total_cmp(&harm(b)))
            .map(undecided)
            .unwrap_or_default(),
    );
    if rest.len() > 1 {
        sentences.push(format!(
            "There is no verdict for {} either.",
            count(rest.len() - 1, "more variant")
        ));
    }
    sentences
}
