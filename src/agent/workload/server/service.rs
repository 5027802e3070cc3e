//! What a server implements.

use super::testbed::Testbed;
use crate::agent::workload::{Needs, Outcome};
use crate::error::Result;

/// A server and the load that goes with it. Each call has the server running, and no other.
pub trait Service {
    /// What it keeps of one life of the server.
    type Life;

    /// Of one life of the server.
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// Of one life of the server.
    fn seconds(&self) -> Option<f64>;

    fn brief_time(&self) -> Option<&'static str> {
        None
    }

    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// Why each variant is measured in one piece, as the end of "…, because".
    fn in_one_piece(&self) -> Option<String>;

    /// Starts the server on `testbed`, and warms it up. The testbed ends it.
    fn start(&mut self, testbed: &mut Testbed) -> Result<Self::Life>;

    /// How many slices each life gets. Guests that take turns must agree on it.
    fn slices(&self, effort: f64) -> usize;

    /// Measures the slice numbered `nth`, and leaves no request unanswered.
    fn slice(&mut self, life: &mut Self::Life, testbed: &mut Testbed, nth: usize) -> Result<()>;

    fn outcome(&mut self, life: Self::Life, testbed: &mut Testbed) -> Result<Outcome>;
}
