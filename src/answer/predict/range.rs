//! A figure with its ends. Ends add as they are, so a sum errs on the wide side.

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Range {
    pub low: f64,
    pub mid: f64,
    pub high: f64,
}

impl Range {
    /// Takes the ends in either order, and keeps the middle between them.
    pub fn new(mid: f64, [one, other]: [f64; 2]) -> Self {
        Self {
            low: one.min(other).min(mid),
            mid,
            high: one.max(other).max(mid),
        }
    }

    pub fn ends(self) -> [f64; 2] {
        [self.low, self.high]
    }

    /// `change` must rise or fall throughout.
    pub fn map(self, change: impl Fn(f64) -> f64) -> Self {
        Self::new(change(self.mid), self.ends().map(&change))
    }

    pub fn times(self, factor: f64) -> Self {
        self.map(|value| value * factor)
    }

    pub fn plus(self, more: Self) -> Self {
        Self::new(
            self.mid + more.mid,
            [self.low + more.low, self.high + more.high],
        )
    }

    /// Times a factor that lies anywhere from `least` to `most`, and is likeliest 1.
    pub fn stretched(self, least: f64, most: f64) -> Self {
        let (small, large) = (self.times(least), self.times(most));
        Self::new(
            self.mid,
            [small.low.min(large.low), small.high.max(large.high)],
        )
    }
}
