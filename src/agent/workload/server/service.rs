//! What a server implements.

use std::path::Path;

use super::options::Grain;
use super::seed::Seed;
use super::testbed::Testbed;
use crate::agent::factor::process::Treatment;
use crate::agent::workload::{Needs, Outcome};
use crate::error::{Error, Result};

/// A server and the load that goes with it. Each call has the server running, and no other.
pub trait Service {
    /// What it keeps of one life of the server.
    type Life;

    const HAS_SEED: bool = false;

    /// What its lives under this treatment start from.
    fn seed(&mut self, _treatment: &Treatment, _scratch: &Path) -> Result<Seed> {
        Err(Error::failed("this server starts empty"))
    }

    /// Of one life of the server.
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// Of one life of the server.
    fn seconds(&self) -> Option<f64>;

    fn suited_time(&self, _boots: bool) -> Option<&'static str> {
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
    fn slices(&self, grain: Grain) -> usize;

    /// Measures the slice numbered `nth`, and leaves no request unanswered.
    fn slice(&mut self, life: &mut Self::Life, testbed: &mut Testbed, nth: usize) -> Result<()>;

    fn outcome(&mut self, life: Self::Life, testbed: &mut Testbed) -> Result<Outcome>;
}
