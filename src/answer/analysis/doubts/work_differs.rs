//! Variants that differ steadily in more than their time. Failing and skipping are fast.

use super::case::Case;
use crate::agent::factor::{self, process::Treatment};
use crate::prose::count;
use crate::record::{Better, FailedChild, Printed, Transfers, Work};

/// One side must move this many times the other's bytes.
const FAR_MORE: f64 = 1.5;

/// Smaller differences are those of a message, or of a settings file.
const LEAST_WRITTEN: f64 = 256.0;
const LEAST_READ: f64 = 8192.0;

/// Bytes of progress lines, which the slower side prints more of.
const PROGRESS_PER_SECOND: f64 = 2048.0;

/// The loader reads less than this from the start of each library.
const LIBRARY_HEADER: f64 = 1024.0;

/// Errors in this many rounds of one side, and none of the other, are no chance.
const MANY_ROUNDS: usize = 8;

/// Programs whose exit code 1 is an answer.
const PREDICATES: &[&str] = &[
    "test", "[", "grep", "egrep", "fgrep", "rg", "cmp", "diff", "expr", "which", "pgrep", "pidof",
];

/// One side, held against the other.
struct Suspect<'a> {
    case: &'a Case<'a>,
    side: usize,
    own: &'a [Work],
    other: &'a [Work],
    /// The factor is meant to change the work.
    may_differ: bool,
}

pub fn check(case: &Case) -> Option<String> {
    let factors = case.pair.factors(case.data);
    let may_differ = factors.iter().any(|name| factor::traits(name).changes_work);
    let (work, names) = (case.work(), case.names());
    let signs = [
        Suspect::exits_badly,
        Suspect::reports_errors,
        Suspect::has_failing_child,
        Suspect::moves_less,
        Suspect::complains,
    ];
    let mut each = signs.into_iter().flat_map(|sign| [(sign, 1), (sign, 0)]);
    each.find_map(|(sign, side)| {
        let (own, other) = (work[side], work[1 - side]);
        let (found, instead) = sign(&Suspect { case, side, own, other, may_differ })?;
        Some(format!(
            "Under {}, {found}; under {}, {instead}. So the two did not do the same work. Run the command by \
             hand under each, and mend the one that goes wrong.",
            names[side],
            names[1 - side],
        ))
    })
}

/// What the suspect does, and what the other side does instead.
type Sign = Option<(String, String)>;

impl Suspect<'_> {
    /// The ranges in which an amount usually lies: the suspect's, and the other side's.
    fn usual(&self, amount: impl Fn(&Work) -> Option<f64>) -> Option<[[f64; 2]; 2]> {
        let range = |rounds: &[Work]| {
            let mut values = Vec::from_iter(rounds.iter().filter_map(&amount));
            values.sort_by(f64::total_cmp);
            let cut = values.len() / 5;
            Some([*values.get(cut)?, values[values.len() - 1 - cut]])
        };
        Some([range(self.own)?, range(self.other)?])
    }

    /// Whether something is so for the suspect, and not for the other side.
    fn alone(&self, is_so: impl Fn(&Work) -> Option<bool>) -> bool {
        let [own, other] = [self.own, self.other].map(|rounds| {
            rounds
                .iter()
                .filter(|work| is_so(work) == Some(true))
                .count()
        });
        let usual = self.usual(|work| is_so(work).map(f64::from));
        usual.is_some_and(|[own_range, other_range]| {
            own_range[0] > other_range[1] || (own >= MANY_ROUNDS && other == 0)
        })
    }

    fn exits_badly(&self) -> Sign {
        let exit = self.own.iter().rfind(|work| work.exit != 0)?.exit;
        self.alone(|work| Some(work.exit == exit)).then(|| {
            (
                format!("the command exits with {exit}"),
                "it does not".into(),
            )
        })
    }

    fn reports_errors(&self) -> Sign {
        let on = |name: &str, stream: fn(&Work) -> Option<&Printed>| {
            let last = |rounds: &[Work]| {
                rounds
                    .iter()
                    .filter_map(stream)
                    .rfind(|printed| printed.errors > 0)
                    .cloned()
            };
            let Printed { errors, phrase, .. } = last(self.own)?;
            let [[least, _], [_, most]] = self.usual(|work| Some(stream(work)?.errors.into()))?;
            // More work may well bring more of the same message.
            let is_new =
                !self.may_differ || last(self.other).is_none_or(|other| other.phrase != phrase);
            let alone = self.alone(|work| Some(stream(work)?.errors > 0));
            let found = format!(
                "the command reports an error {name} ({} with \"{phrase}\")",
                count(errors, "line")
            );
            let instead = if alone {
                "it does not".into()
            } else {
                format!("it has {}", count(most, "such line"))
            };
            (alone || (least > most && is_new)).then_some((found, instead))
        };
        on("on stderr", |work| Some(&work.stderr))
            .or_else(|| on("in its output", |work| work.stdout.as_ref()))
    }

    fn has_failing_child(&self) -> Sign {
        let answers = |child: &FailedChild| {
            self.may_differ && child.exit == 1 && PREDICATES.contains(&child.program.as_str())
        };
        let mut children = self
            .own
            .iter()
            .flat_map(|work| work.failed_children.iter().flatten());
        let child = children.find(|child| {
            !answers(child)
                && self.alone(|work| Some(work.failed_children.as_ref()?.contains(child)))
        })?;
        let how = match child.exit {
            signal @ 129..=159 => format!("signal {}", signal - 128),
            code => format!("exit code {code}"),
        };
        Some((
            format!("the command's child `{}` fails ({how})", child.program),
            "it does not".into(),
        ))
    }

    /// A message in words that are not known as an error's.
    fn complains(&self) -> Sign {
        let writes_more = |work: &Work| Some(work.io?.written > work.stderr.bytes);
        let is_all =
            || self.usual(|work| writes_more(work).map(f64::from)) == Some([[0.0; 2], [1.0; 2]]);
        let alone = self.alone(|work| Some(work.stderr.bytes > 0));
        match self.may_differ {
            false => alone.then(|| {
                (
                    "the command prints a message on stderr".into(),
                    "it does not".into(),
                )
            }),
            true => (alone && is_all()).then(|| {
                (
                    "the command writes nothing but a message on stderr".into(),
                    "it writes its output and no message".into(),
                )
            }),
        }
    }

    fn moves_less(&self) -> Sign {
        let usual = |amount: fn(Transfers) -> u64| {
            let [[_, most], [least, _]] = self.usual(|work| Some(amount(work.io?) as f64))?;
            Some((most, least))
        };
        let sign = |verb: &str, (own, other): (f64, f64), least: f64| {
            let is_far =
                other >= FAR_MORE * own && (other - own >= least || (own == 0.0 && other > 0.0));
            let found = (
                format!("the command {verb} {}", bytes(own)),
                format!("it {verb} {}", bytes(other)),
            );
            (is_far && !self.may_differ && !self.ran_out_of_time(other / own)).then_some(found)
        };
        let (own_reads, other_reads) = usual(|io| io.reads)?;
        let preloads = Treatment::of(self.case.pair.levels(self.case.data)[1 - self.side])
            .preloading()
            .is_some();
        let headers = if preloads {
            LIBRARY_HEADER * (other_reads - own_reads).max(0.0)
        } else {
            0.0
        };
        let [own, other] = self.medians();
        let longer = if self.is_timed() { other - own } else { 0.0 };
        let progress = PROGRESS_PER_SECOND * longer.max(0.0);
        sign("writes", usual(|io| io.written)?, LEAST_WRITTEN + progress)
            .or_else(|| sign("reads", usual(|io| io.read)?, LEAST_READ + headers))
    }

    /// A benchmark that runs for a fixed time moves fewer bytes just as its result is worse.
    fn ran_out_of_time(&self, times_fewer: f64) -> bool {
        let [own, other] = self.medians();
        let times_worse = match self.case.row.better {
            Better::Lower => own / other,
            Better::Higher => other / own,
        };
        !self.is_timed() && times_fewer < times_worse * FAR_MORE
    }

    /// The row's values: the suspect's, and the other side's.
    fn medians(&self) -> [f64; 2] {
        [self.side, 1 - self.side].map(|side| self.case.sides[side].median)
    }

    fn is_timed(&self) -> bool {
        self.case.row.metric == "real"
    }
}

fn bytes(amount: f64) -> String {
    match amount {
        ..1e4 => count(amount, "byte"),
        ..1e7 => format!("{:.0} KiB", amount / 1024.0),
        _ => format!("{:.0} MiB", amount / (1024.0 * 1024.0)),
    }
}

#[cfg(test)]
mod tests {
    use crate::answer::analysis::analyse;
    use crate::answer::analysis::fixture::{add, off_and_on, rate};
    use crate::record::{Code, Printed, Row, Transfers, Work};

    const ROUNDS: u32 = 30;

    /// `work` is given the variant and the round.
    fn differs(row: Row, values: [f64; 2], work: impl Fn(usize, u32) -> Work) -> bool {
        let mut data = off_and_on();
        add(&mut data, row, &values, ROUNDS, 0.01);
        for (index, variant) in data.variants.iter_mut().enumerate() {
            let rounds = (0..ROUNDS).map(|round| work(index, round));
            variant.work.insert("job".into(), rounds.collect());
        }
        let report = analyse(&data, 0, 0.02);
        report.comparisons[0].warnings.contains(&Code::WorkDiffers)
    }

    fn real() -> Row {
        Row::new("job", "real", "s").primary()
    }

    fn writes(written: u64) -> Work {
        Work {
            io: Some(Transfers {
                written,
                ..Transfers::default()
            }),
            ..Work::default()
        }
    }

    #[test]
    fn bytes_count_unless_they_scatter_or_follow_from_the_time() {
        let steady = |amounts: [u64; 2]| move |variant: usize, _| writes(amounts[variant]);
        assert!(differs(real(), [1.0, 0.5], steady([900_000, 400_000])));
        assert!(differs(real(), [1.0, 1.0], steady([20, 0])));
        assert!(!differs(real(), [1.0, 0.5], steady([900_000, 800_000])));
        // Progress lines.
        assert!(!differs(real(), [1.0, 3.0], steady([500, 1500])));
        // A benchmark of a fixed length, and one that skipped its work.
        assert!(!differs(
            rate("job"),
            [900.0, 300.0],
            steady([900_000, 300_000])
        ));
        assert!(differs(
            rate("job"),
            [900.0, 2000.0],
            steady([900_000, 300_000])
        ));
        let scattered = |variant, round: u32| writes(1000 << ((round + variant as u32) % 8));
        assert!(!differs(real(), [1.0, 1.0], scattered));
    }

    #[test]
    fn errors_count_if_they_keep_to_one_side() {
        let errors_in = |strikes: fn(usize, u32) -> bool| {
            differs(real(), [1.0, 1.0], |variant, round| Work {
                stderr: Printed {
                    errors: strikes(variant, round).into(),
                    ..Printed::default()
                },
                ..Work::default()
            })
        };
        assert!(errors_in(|variant, _| variant == 0));
        assert!(errors_in(|variant, round| variant == 1 && round % 3 == 0));
        assert!(!errors_in(|variant, round| variant == 1 && round == 0));
        assert!(!errors_in(|variant, round| round % 3 == variant as u32));
        assert!(!errors_in(|_, _| true));
    }
}
