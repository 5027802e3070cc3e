//! Runs of which a tool printed only the count, mean, deviation and range.

/// More runs than this narrow no interval that matters.
const MOST_RUNS: usize = 100_000;

#[derive(Clone, Copy)]
pub struct Spread {
    pub runs: usize,
    pub mean: f64,
    pub deviation: f64,
    pub range: Option<[f64; 2]>,
    /// The worth of the mean's last printed digit.
    pub step: f64,
}

impl Spread {
    /// Many runs can give an interval narrower than the mean's rounding. This one covers it.
    fn widened(&self) -> Self {
        let most = (0.8 * self.mean / self.step).powi(2);
        let needed = |runs: usize| self.step / 4.0 * (runs as f64).sqrt();
        if self.deviation >= needed(self.runs) {
            return *self;
        }
        let runs = self.runs.min(most as usize);
        let deviation = self.deviation.max(needed(runs));
        let has_room = |[least, most]: &[f64; 2]| {
            (self.mean - least) * (most - self.mean) >= 2.0 * deviation.powi(2)
        };
        Self {
            runs,
            deviation,
            range: self.range.filter(has_room),
            ..*self
        }
    }

    /// As many values as there were runs, with the same mean, deviation and range. Welch's
    /// interval depends on little else, so they give what the runs themselves would.
    pub fn stand_ins(&self) -> Vec<f64> {
        self.widened().values()
    }

    fn values(&self) -> Vec<f64> {
        let runs = self.runs.min(MOST_RUNS);
        let ends = self.range.map(|ends| ends.map(|end| end - self.mean));
        let [least, most] = ends.unwrap_or([-0.99 * self.mean, f64::INFINITY]);
        if runs < 2 || least > 0.0 || most < 0.0 || least == most || least <= -self.mean {
            return vec![self.mean];
        }
        // All figures from here on are distances from the mean.
        let mut values = Vec::from_iter(ends.into_iter().flatten());
        let rest = runs - values.len();
        let sum = -values.iter().sum::<f64>();
        let squares = (runs - 1) as f64 * self.deviation.powi(2)
            - values.iter().map(|end| end * end).sum::<f64>();
        // Some values low and some high carry what is left of both sums; any others are the mean.
        let groups = |(low, high): (usize, usize)| {
            let (a, b) = (low.max(1) as f64, high.max(1) as f64);
            let count = (low + high).max(1) as f64;
            let centre = sum / count;
            let variance = if low == 0 {
                0.0
            } else {
                (squares / count - centre * centre).max(0.0)
            };
            [
                (low, centre - (variance * b / a).sqrt()),
                (high, centre + (variance * a / b).sqrt()),
            ]
        };
        // With values in the middle, the median too is the printed mean.
        let half = rest.saturating_sub(1) / 2;
        let centred = Some(groups((half, half)))
            .filter(|[low, high]| half > 0 && low.1 <= 0.0 && high.1 >= 0.0);
        let lows = (rest.div_ceil(2)..rest).chain((1..rest / 2).rev());
        let mut choices = centred
            .into_iter()
            .chain(lows.map(|low| groups((low, rest - low))));
        let fitting = choices.find(|[low, high]| low.1 >= least && high.1 <= most);
        for (count, value) in fitting.unwrap_or_else(|| groups((rest / 2, rest - rest / 2))) {
            values.extend(std::iter::repeat_n(value.max(least).min(most), count));
        }
        values.resize(runs, 0.0);
        values.into_iter().map(|value| self.mean + value).collect()
    }
}

#[cfg(test)]
mod tests {
    use statrs::statistics::Statistics;

    use super::*;

    #[test]
    fn the_interval_covers_the_rounding_of_the_mean() {
        let spread = Spread {
            runs: 3000,
            mean: 0.6,
            deviation: 0.1,
            range: Some([0.5, 1.4]),
            step: 0.1,
        };
        let values = spread.stand_ins();
        let half_width = 2.0 * (&values).std_dev() / (values.len() as f64).sqrt();
        assert!(half_width > 0.049 && values.len() > 10, "{values:?}");
    }

    #[test]
    fn stand_ins_have_the_figures_of_the_runs() {
        for runs in [
            &[10.0, 12.0][..],
            &[10.0, 10.5, 12.0],
            &[10.0, 10.2, 10.9, 12.0],
            &[9.0, 9.5, 10.0, 10.1, 10.2, 10.4, 11.0],
            &[10.0, 10.1, 10.1, 10.2, 10.2, 10.3, 10.3, 10.4, 10.6, 20.0],
        ] {
            let figures = |v: &[f64]| [v.len() as f64, v.mean(), v.std_dev(), v.min(), v.max()];
            let [_, mean, deviation, min, max] = figures(runs);
            for (range, compared) in [(Some([min, max]), 5), (None, 3)] {
                let spread = Spread {
                    runs: runs.len(),
                    mean,
                    deviation,
                    range,
                    step: 0.0,
                };
                let found = figures(&spread.stand_ins());
                for (found, wanted) in found.iter().zip(figures(runs)).take(compared) {
                    assert!(
                        (found - wanted).abs() < 1e-9,
                        "{runs:?}: {found}, not {wanted}"
                    );
                }
            }
        }
    }
}
