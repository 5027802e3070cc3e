//! A centre with its standard error, and the t interval that follows from them.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, OrderStatistics, Statistics};

/// With fewer rounds than this, trimming leaves too few to judge the spread by.
const TRIM_FROM: usize = 20;
/// The share cut from each end.
const TRIM: f64 = 0.2;
/// From the median absolute deviation to a normal distribution's standard deviation.
pub const NORMAL_MAD: f64 = 1.4826;
/// Beyond this, t is normal to five digits and its quantile is slow to find.
const MOST_FREEDOM: f64 = 1e5;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub centre: f64,
    /// The standard error of `centre`.
    pub error: f64,
    /// Degrees of freedom.
    freedom: f64,
}

impl Estimate {
    /// The plain mean. One value has no spread, and so gives no estimate.
    pub fn mean(values: &[f64]) -> Option<Self> {
        let n = values.len() as f64;
        Self::new(mean(values), (values.variance() / n).sqrt(), n - 1.0)
    }

    /// The 20% trimmed mean, with Tukey and McLaughlin's error from the winsorised variance.
    fn trimmed(values: &[f64]) -> Option<Self> {
        let n = values.len();
        let cut = (n as f64 * TRIM) as usize;
        let mut sorted = values.to_vec();
        sorted.sort_unstable_by(f64::total_cmp);
        let kept = &sorted[cut..n - cut];
        let (low, high) = (*kept.first()?, *kept.last()?);
        // Where most values tie, as a coarse clock's do, trimming would leave no spread at all.
        if low == high {
            return Self::mean(values);
        }
        let winsorised = sorted.iter().map(|value| value.max(low).min(high));
        let error = winsorised.std_dev() / ((1.0 - 2.0 * TRIM) * (n as f64).sqrt());
        Self::new(mean(kept), error, kept.len() as f64 - 1.0)
    }

    /// The estimate from one log ratio a round.
    pub fn paired(log_ratios: &[f64]) -> Option<Self> {
        if log_ratios.len() < TRIM_FROM {
            Self::mean(log_ratios)
        } else {
            Self::trimmed(log_ratios)
        }
    }

    /// A weighted sum of independent estimates, with Welch and Satterthwaite's degrees of freedom.
    pub fn welch(terms: &[(Self, f64)]) -> Option<Self> {
        let (mut centre, mut variance, mut doubt, mut pooled) = (0.0, 0.0, 0.0, 0.0);
        for (term, weight) in terms {
            let part = (weight * term.error).powi(2);
            centre += weight * term.centre;
            variance += part;
            doubt += part * part / term.freedom;
            pooled += term.freedom;
        }
        let freedom = if doubt > 0.0 {
            (variance * variance / doubt).max(1.0)
        } else {
            pooled
        };
        Self::new(centre, variance.sqrt(), freedom)
    }

    /// From one group's centre to another's. A group of two or three may lie close by luck, so the
    /// error is at least what the spread of both gives.
    pub fn difference(from: &[f64], to: &[f64]) -> Option<Self> {
        let (a, b) = (Self::paired(from)?, Self::paired(to)?);
        let (m, n) = (from.len() as f64, to.len() as f64);
        let freedom = a.freedom + b.freedom;
        let variance =
            (a.error.powi(2) * m * a.freedom + b.error.powi(2) * n * b.freedom) / freedom;
        let pooled = (variance * (1.0 / m + 1.0 / n)).sqrt();
        Self::new(
            b.centre - a.centre,
            a.error.hypot(b.error).max(pooled),
            freedom,
        )
    }

    pub fn new(centre: f64, error: f64, freedom: f64) -> Option<Self> {
        (centre.is_finite() && error.is_finite() && freedom >= 1.0).then_some(Self {
            centre,
            error,
            freedom,
        })
    }

    /// Half the width of the 95% interval.
    pub fn half_width(&self) -> f64 {
        self.student()
            .map_or(f64::INFINITY, |t| t.inverse_cdf(0.975) * self.error)
    }

    /// The 95% interval.
    pub fn interval(&self) -> [f64; 2] {
        let half = self.half_width();
        [self.centre - half, self.centre + half]
    }

    /// The two-sided p-value against a centre of zero.
    pub fn p_value(&self) -> f64 {
        let distance = (self.centre / self.error).abs();
        match self.student() {
            Some(_) if distance.is_infinite() => 0.0,
            Some(t) if !distance.is_nan() => 2.0 * t.sf(distance),
            _ => 1.0,
        }
    }

    /// The same, with an interval of at least this half-width.
    pub fn at_least(self, half_width: f64) -> Self {
        let quantile = Self { error: 1.0, ..self }.half_width();
        let error = self.error.max(half_width / quantile);
        Self { error, ..self }
    }

    /// In a unit that is `factor` times smaller.
    pub fn times(self, factor: f64) -> Self {
        Self {
            centre: self.centre * factor,
            error: self.error * factor,
            ..self
        }
    }

    /// What `times` as much data with the same centre and spread would give.
    pub fn grown(&self, times: f64) -> Self {
        Self {
            centre: self.centre,
            error: self.error / times.sqrt(),
            freedom: (self.freedom + 1.0) * times - 1.0,
        }
    }

    fn student(&self) -> Option<StudentsT> {
        StudentsT::new(0.0, 1.0, self.freedom.min(MOST_FREEDOM)).ok()
    }
}

/// NaN for no values.
pub fn mean(values: &[f64]) -> f64 {
    values.mean()
}

/// NaN for no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    Data::new(values.into_iter().collect::<Vec<f64>>()).median()
}

/// The expected figures are SciPy 1.17's: `ttest_1samp`, `trim_mean`, `mstats.trimmed_mean_ci`,
/// `ttest_ind(equal_var=False)` and `t.ppf`.
#[cfg(test)]
mod tests {
    use super::*;

    fn spiky(n: usize) -> Vec<f64> {
        let value = |i: usize| {
            ((i * 37 % 23) as f64 - 11.0) / 200.0 + 0.1 + if i % 9 == 4 { 0.8 } else { 0.0 }
        };
        (0..n).map(value).collect()
    }

    #[track_caller]
    fn assert_near(estimate: Estimate, centre: f64, [low, high]: [f64; 2]) {
        let [found_low, found_high] = estimate.interval();
        for (found, expected) in [
            (estimate.centre, centre),
            (found_low, low),
            (found_high, high),
        ] {
            assert!((found - expected).abs() < 1e-8, "{found} is not {expected}");
        }
    }

    #[test]
    fn few_rounds_get_the_plain_mean() {
        let estimate = Estimate::paired(&spiky(12)).unwrap();
        assert_near(estimate, 0.16125, [0.012741409264, 0.309758590736]);
        assert!((estimate.p_value() - 0.035872785580).abs() < 1e-9);
    }

    #[test]
    fn many_rounds_get_the_trimmed_mean() {
        let estimate = Estimate::paired(&spiky(27)).unwrap();
        assert_near(estimate, 0.104705882353, [0.08365639, 0.12575537]);
    }

    #[test]
    fn welch_on_logs() {
        let side = |values: &[f64]| {
            Estimate::mean(&values.iter().map(|value| value.ln()).collect::<Vec<_>>()).unwrap()
        };
        let before = side(&[10.1, 9.8, 10.4, 10.0, 9.9]);
        let after = side(&[11.0, 12.2, 10.6, 11.9, 11.4, 12.8, 10.9]);
        let estimate = Estimate::welch(&[(before, -1.0), (after, 1.0)]).unwrap();
        assert_near(estimate, 0.137709155601, [0.073666685726, 0.201751625476]);
        assert!((estimate.freedom - 7.749915338680).abs() < 1e-9);
        assert!((estimate.p_value() - 0.001176745269).abs() < 1e-9);
    }

    #[test]
    fn quantiles_hold_from_two_values_to_a_million() {
        for (freedom, quantile) in [
            (1.0, 12.706205),
            (30.0, 2.042272),
            (1e3, 1.962339),
            (1e4, 1.960201),
            (1e6, 1.959966),
        ] {
            let found = Estimate::new(0.0, 1.0, freedom).unwrap().half_width();
            assert!((found - quantile).abs() < 1e-4, "{freedom}: {found}");
        }
    }

    #[test]
    fn ties_and_single_values() {
        assert_eq!(Estimate::paired(&[]), None);
        assert_eq!(Estimate::paired(&[0.3]), None);
        assert_eq!(Estimate::paired(&[0.0; 5]).unwrap().p_value(), 1.0);
        assert_eq!(Estimate::paired(&[0.5; 5]).unwrap().p_value(), 0.0);
        let mostly_tied = [vec![0.0; 27], vec![0.7; 3]].concat();
        assert!(Estimate::paired(&mostly_tied).unwrap().error > 0.03);
        assert_eq!(median([4.0, 1.0, 3.0, 2.0]), 2.5);
    }
}
