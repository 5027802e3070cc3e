use crate::record::Code;

/// What the user holds a verdict to.
#[derive(Debug, Clone, Copy)]
pub struct Criteria<'a> {
    /// Changes within this share (0.02 for 2%) are too small to matter.
    pub margin: f64,
    /// The doubts that `--trust` waives.
    pub trusted: &'a [Code],
}

impl Criteria<'_> {
    /// The gravest doubt among `warnings` that is not waived.
    pub fn standing(&self, warnings: &[Code]) -> Option<Code> {
        let stands = |code: &Code| warnings.contains(code) && !self.trusted.contains(code);
        Code::DOUBTS.into_iter().find(stands)
    }
}

/// A margin, with no doubt waived.
impl From<f64> for Criteria<'_> {
    fn from(margin: f64) -> Self {
        let trusted = &[];
        Self { margin, trusted }
    }
}
