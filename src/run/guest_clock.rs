//! An emulated guest's kernel works out its clock's rate early in the boot, from timers that run on
//! while a busy host keeps it waiting. A wrong rate would scale all that the guest measures.

use std::ops::RangeInclusive;
use std::time::Instant;

use super::agent::{Agent, Booted};
use super::ended::Flow;
use crate::agent::protocol::ReadClock;
use crate::error::{Error, Result};

/// Seconds. The coarsest clock counts ticks of this length.
const TICK: f64 = 0.01;
/// An ordinary boot's rate is within 0.2%.
const TOLERANCE: f64 = 0.05;

/// Inspects the guest, and says what is wrong with its clock, if anything.
pub fn inspect(mut agent: Agent) -> Flow<Result<Booted>> {
    let asked = Instant::now();
    let before = agent.call(ReadClock {})?;
    let answered = Instant::now();
    let mut guest = Booted::new(agent)?;
    let least = answered.elapsed().as_secs_f64();
    let counted = guest.agent.call(ReadClock {})? - before;
    let passed = least..=asked.elapsed().as_secs_f64();
    Ok(fault(counted, passed).map_or(Ok(guest), Err))
}

/// `passed` holds the true seconds between the guest's readings, however long the calls took.
fn fault(counted: f64, passed: RangeInclusive<f64>) -> Option<Error> {
    let (how, seconds) = match passed.into_inner() {
        (least, _) if counted + TICK < least * (1.0 - TOLERANCE) => ("slow", least),
        (_, most) if counted - TICK > most * (1.0 + TOLERANCE) => ("fast", most),
        _ => return None,
    };
    let message =
        format!("the guest's clock runs {how}: it counted {counted:.3} s in {seconds:.3} s");
    Some(Error::failed(message).hint(
        "take any `tsc` or `clocksource` word off its command line, or try when the host is less busy",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_is_blamed_only_for_what_no_delay_explains() {
        let says = |counted| fault(counted, 0.2..=3.0).map(|error| error.to_string());
        assert_eq!([0.19, 1.0, 3.1].map(says), [None, None, None]);
        assert!(says(0.1).unwrap().contains("runs slow"));
        assert!(says(4.0).unwrap().contains("runs fast"));
        assert!(fault(0.0, 0.004..=0.005).is_none());
    }
}
