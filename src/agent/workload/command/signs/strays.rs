//! Children that outlive their command. The agent adopts them, and sees if they still work.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use rustix::process::{Pid, WaitOptions, waitpid};

use crate::agent::factor::process::Treatment;
use crate::agent::process::{self, Identity, Stat};
use crate::record::LevelsKey;

/// They work if they use this much CPU time, or end by themselves after this long. Less is only
/// the start of an idle helper, or the end of a pipe.
const LEAST_CPU: f64 = 0.0025;
const LEAST_LIFE: f64 = 0.02;

/// And it must be this share of the command's own time.
const LEAST_SHARE: f64 = 0.05;

/// One that does neither within this many seconds is idle.
const PATIENCE: f64 = 1.5;

/// What took longer than this to find out is not found out again.
const SLOW: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Strays {
    /// The agent's children from before the run.
    earlier: Vec<u32>,
    /// Those that may yet have to be waited for.
    adopted: Vec<u32>,
    settled: HashMap<LevelsKey, Option<String>>,
}

impl Strays {
    pub fn before_run(&mut self) {
        let lives = |pid| matches!(waitpid(Some(pid), WaitOptions::NOHANG), Ok(None));
        self.adopted
            .retain(|pid| Pid::from_raw(*pid as i32).is_some_and(lives));
        self.earlier = process::adopted();
    }

    /// The busiest of them, if they work on after a run of `real` seconds.
    pub fn after_run(&mut self, treatment: &Treatment, real: f64) -> Option<String> {
        let new = self.new_ones();
        self.adopted.extend(&new);
        if new
            .iter()
            .all(|pid| Stat::read(*pid).is_ok_and(|stat| stat.ended))
        {
            return None;
        }
        let (key, start) = (treatment.levels().key(), Instant::now());
        if let Some(settled) = self.settled.get(&key) {
            return settled.clone();
        }
        let working = self.watch(LEAST_SHARE * real);
        if start.elapsed() > SLOW {
            self.settled.insert(key, working.clone());
        }
        working
    }

    fn new_ones(&self) -> Vec<u32> {
        let mut found = process::adopted();
        found.retain(|pid| !self.earlier.contains(pid));
        found
    }

    fn watch(&self, least: f64) -> Option<String> {
        // Each one's name, and its CPU time at the start and now.
        let mut seen: IndexMap<Identity, (String, f64, f64)> = IndexMap::new();
        let start = Instant::now();
        loop {
            let (is_first_look, mut alive) = (seen.is_empty(), false);
            let family = process::with_descendants(self.new_ones());
            for stat in family.into_iter().filter_map(|pid| Stat::read(pid).ok()) {
                let cpu = stat.exact_cpu() + stat.reaped.cpu();
                let unseen = if is_first_look { cpu } else { 0.0 };
                let began = seen.get(&stat.identity).map_or(unseen, |known| known.1);
                alive |= !stat.ended;
                seen.insert(stat.identity, (stat.name, began, cpu));
            }
            let used = seen.values().map(|(name, began, now)| (now - began, name));
            let (cpu, life) = (
                used.clone().map(|(cpu, _)| cpu).sum::<f64>(),
                start.elapsed().as_secs_f64(),
            );
            if cpu >= LEAST_CPU.max(least) || (!alive && life >= LEAST_LIFE.max(least)) {
                return used
                    .max_by(|a, b| a.0.total_cmp(&b.0))
                    .map(|(_, name)| name.clone());
            } else if !alive || life > PATIENCE.max(2.0 * least) || process::stopping() {
                return None;
            }
            std::thread::sleep(Duration::from_millis(1).max(start.elapsed() / 10));
        }
    }
}
