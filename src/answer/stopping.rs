//! When a workload has had enough rounds.
//!
//! Stopping as soon as the interval is narrow favours the moments when it is too narrow by luck.
//! Running on to twice that many rounds washes the luck out. Significance plays no part.

const FIRST_LOOK: u32 = 10;

#[derive(Debug, Clone)]
pub struct Stopping {
    /// As a half-width of logs.
    precision: f64,
    next_look: u32,
    goal: Option<u32>,
}

impl Stopping {
    /// `precision` is the half-width to reach, such as 0.01 for 1%.
    pub fn new(precision: f64) -> Self {
        Self {
            precision: precision.ln_1p(),
            next_look: FIRST_LOOK,
            goal: None,
        }
    }

    /// Call after every round. `half_width` reads all samples, so it is asked only each time the
    /// rounds have grown by an eighth.
    pub fn finished(&mut self, rounds: u32, half_width: impl FnOnce() -> Option<f64>) -> bool {
        if self.goal.is_none() && rounds >= self.next_look {
            self.next_look = rounds.saturating_add(rounds / 8);
            if half_width().is_some_and(|width| width <= self.precision) {
                self.goal = Some(rounds.saturating_mul(2));
            }
        }
        self.goal.is_some_and(|goal| rounds >= goal)
    }

    /// The round to stop at, once the interval has been narrow enough.
    pub fn goal(&self) -> Option<u32> {
        self.goal
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_on_to_twice_the_first_narrow_round() {
        for (narrow_from, end) in [(1, 20), (14, 28)] {
            let mut stopping = Stopping::new(0.01);
            let width = |round| {
                Some(if round == narrow_from.max(10) {
                    0.0
                } else {
                    0.5
                })
            };
            let last = (1..100).find(|&round| stopping.finished(round, || width(round)));
            assert_eq!((last, stopping.goal()), (Some(end), Some(end)));
        }
    }

    #[test]
    fn looks_rarely_in_a_long_run() {
        let (mut stopping, mut looks) = (Stopping::new(0.01), 0);
        for round in 1..100_000 {
            assert!(!stopping.finished(round, || {
                looks += 1;
                None
            }));
        }
        assert!((50..100).contains(&looks), "{looks}");
    }
}
