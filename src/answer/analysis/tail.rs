//! The arithmetic mean, which is what a user pays, beside an estimate that trimming and logs keep
//! steady. They part where a cost strikes now and then, and also by one side's bad luck.

use super::cells::{Cell, across_rounds};
use crate::estimate::{NORMAL_MAD, mean, median};

/// Evidence is in standard errors. For k like strays on one side it is the root of k.
const ONE_STRAY: f64 = 0.9;
const MORE_THAN_A_STRAY: f64 = 1.25;
const CLEAR: f64 = 2.15;
/// A gap this wide, in logs, is worth telling even if one stray made it.
const WIDE_GAP: f64 = 0.25;
/// A narrower gap is never worth telling, whatever the margin.
const NARROW_GAP: f64 = 0.005;
/// A stray lies this many standard deviations from the rest.
const FENCE: f64 = 3.0;

/// A mean that is not the estimate. All figures are logs.
#[derive(Debug, Clone, Copy)]
pub struct Tail {
    /// The ratio of the two sides' means.
    pub mean: f64,
    /// About half of its 95% interval.
    pub half_width: f64,
    /// From the estimate to the mean.
    gap: f64,
    evidence: f64,
}

impl Tail {
    /// None where the mean says what the estimate `centre` does. All values are above zero.
    pub fn find(sides: [&Cell; 2], centre: f64, paired: bool, margin: f64) -> Option<Self> {
        let values: [Vec<f64>; 2] = match paired {
            true => [0, 1].map(|side| across_rounds(&sides, |values| values[side])),
            false => sides.map(|side| side.values().collect()),
        };
        let means = values.each_ref().map(|side| mean(side));
        let mean = (means[1] / means[0]).ln();
        let gap = mean - centre;
        if !gap.is_finite() || gap.abs() <= NARROW_GAP.max(margin / 2.0) {
            return None;
        }
        let scaled = |side: usize| values[side].iter().map(move |v| v / means[side] - 1.0);
        let (evidence, error) = if paired {
            let error = error(scaled(1).zip(scaled(0)).map(|(b, a)| b - a));
            (paired_evidence(&values, centre, gap.signum()), error)
        } else {
            let error = error(scaled(0)).hypot(error(scaled(1)));
            (unpaired_evidence(&values) * gap.signum(), error)
        };
        (evidence > MORE_THAN_A_STRAY || (evidence > ONE_STRAY && gap.abs() > WIDE_GAP)).then_some(
            Self {
                mean,
                half_width: 2.0 * error,
                gap,
                evidence,
            },
        )
    }

    /// Luck does not explain the gap.
    pub fn is_clear(&self) -> bool {
        self.evidence > CLEAR
    }

    /// It is clear, and tells another story than the estimate, not the same one a little louder.
    pub fn disagrees(&self, margin: f64) -> bool {
        let centre = self.mean - self.gap;
        let matters = |log: f64| log.exp_m1().abs() > margin;
        self.is_clear()
            && self.gap.abs() > centre.abs() / 2.0
            && (matters(self.mean) || matters(centre))
    }

    /// The change that the mean may have at worst. `sign` is 1 where a rise is for the worse, and
    /// the result is positive for a loss. Strays that flatter the other side raise no fear.
    pub fn worst_loss(&self, sign: f64) -> f64 {
        let reach = if self.gap * sign > 0.0 {
            self.half_width
        } else {
            0.0
        };
        (self.mean + sign * reach).exp_m1() * sign
    }
}

/// The standard error of the mean of values around zero.
fn error(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.map(|value| value * value).sum::<f64>().sqrt() / count
}

/// How far values lean to one side of zero. Scaled by themselves, it needs no model of the noise.
fn lean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, squares) = values.fold((0.0, 0.0), |(sum, squares), value| {
        (sum + value, squares + value * value)
    });
    if squares > 0.0 {
        sum / squares.sqrt()
    } else {
        0.0
    }
}

/// Noise that strikes both sides alike leaves each round's miss as likely above as below. The misses
/// themselves show a wide scatter; the strays' logs show spikes that one large one would drown.
fn paired_evidence([before, after]: &[Vec<f64>; 2], centre: f64, sign: f64) -> f64 {
    let rounds = || before.iter().zip(after);
    let scale = mean(after);
    let misses = rounds().map(|(before, after)| (after - before * centre.exp()) / scale);
    let logs = Vec::from_iter(rounds().map(|(before, after)| (after / before).ln() - centre));
    let fence = FENCE * NORMAL_MAD * median(logs.iter().map(|log| log.abs()));
    let strays = logs.into_iter().filter(|log| log.abs() > fence);
    (sign * lean(misses)).max(sign * lean(strays))
}

/// Whether the second side's values add more to its mean, beyond their logs, than a shuffle of the
/// two sides would have them.
fn unpaired_evidence(sides: &[Vec<f64>; 2]) -> f64 {
    let [before, after] = sides.each_ref().map(|side| {
        let logs = Vec::from_iter(side.iter().map(|value| value.ln()));
        let centre = mean(&logs);
        let excess = |log: &f64| ((log - centre).exp_m1() - (log - centre)).ln_1p();
        Vec::from_iter(logs.iter().map(excess))
    });
    let all = [&before[..], &after[..]].concat();
    let (centre, count) = (mean(&all), all.len() as f64);
    let error = error(all.iter().map(|excess| excess - centre));
    (mean(&after) - mean(&before))
        / (error * count / (before.len() as f64 * after.len() as f64).sqrt())
}
