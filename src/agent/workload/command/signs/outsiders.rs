//! How much of the work is done by servers that the run did not start.

use crate::agent::process::{self, Outsider, Stat};
use crate::record::Outside;

const MOST: usize = 8;

/// A run that mostly sleeps counts as this busy, so that a server's trifle is not most of its work.
const LEAST_BUSY: f64 = 0.2;

/// Those that audits have found on this machine.
#[derive(Default)]
pub struct Outsiders(Vec<Outsider>);

impl Outsiders {
    /// Returns the one that was waited for longest.
    pub fn learn(&mut self, found: Vec<Outsider>) -> Option<Outside> {
        let longest = found.iter().max_by(|a, b| a.waited.total_cmp(&b.waited));
        let longest = longest.map(|outsider| describe(outsider, outsider.waited));
        for outsider in found {
            let is_new = self.0.iter().all(|known| known.pids != outsider.pids);
            if is_new && !outsider.pids.is_empty() && self.0.len() < MOST {
                self.0.push(outsider);
            }
        }
        longest
    }

    /// The CPU seconds of each so far, with its workers'.
    pub fn cpu(&self) -> Vec<f64> {
        let of = |outsider: &Outsider| {
            let family = process::with_descendants(outsider.pids.clone());
            let stats =
                |pids: &[u32]| Vec::from_iter(pids.iter().filter_map(|pid| Stat::read(*pid).ok()));
            match family.contains(&std::process::id()) {
                // It has started spectax, whose time is not the server's.
                true => stats(&outsider.pids)
                    .iter()
                    .map(Stat::exact_cpu)
                    .sum::<f64>(),
                false => stats(&family)
                    .iter()
                    .map(|stat| stat.exact_cpu() + stat.reaped.cpu())
                    .sum(),
            }
        };
        self.0.iter().map(of).collect()
    }

    /// The busiest since `before`, beside a run that took `own` CPU seconds and `real` in all.
    pub fn busiest(&self, before: &[f64], own: f64, real: f64) -> Option<Outside> {
        let used = self
            .cpu()
            .into_iter()
            .zip(before)
            .map(|(now, before)| (now - before).max(0.0));
        let (used, outsider) = used.zip(&self.0).max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(describe(
            outsider,
            used / (used + own).max(LEAST_BUSY * real),
        ))
    }
}

fn describe(outsider: &Outsider, share: f64) -> Outside {
    let name = |pid: &u32| Some(Stat::read(*pid).ok()?.name);
    Outside {
        program: outsider
            .pids
            .iter()
            .find_map(name)
            .filter(|_| !outsider.is_guess),
        channel: outsider.channel.to_owned(),
        share: share as f32,
    }
}
