//! Work that was done where a process factor did not hold.

use super::case::Case;
use crate::agent::factor;
use crate::estimate::{mean, median};
use crate::prose::list;
use crate::record::{Outside, Work};

/// From these shares on, too little of what was timed is under the factor.
const MOST_CPU: f64 = 1.0 / 3.0;
const MOST_WAITED: f64 = 0.5;

/// Lower, since a load generator may well be busier than the server that it measures.
const MOST_SERVED: f64 = 0.2;

pub fn check(case: &Case) -> Option<String> {
    let mut factors = case.pair.factors(case.data);
    factors.retain(|name| factor::traits(name).inherited);
    let sides = case.work();
    let dropped = |factor: &&str| {
        (sides.iter().zip(case.names())).find_map(|(rounds, name)| dropped(rounds, factor, &name))
    };
    let elsewhere = || {
        sides
            .into_iter()
            .find_map(|rounds| elsewhere(rounds, &factors))
    };
    factors.first()?;
    factors.iter().find_map(dropped).or_else(elsewhere)
}

fn dropped(rounds: &[Work], factor: &str, variant: &str) -> Option<String> {
    let missed = rounds.iter().flat_map(|work| &work.missed);
    let missed = Vec::from_iter(missed.filter(|missed| missed.factor == factor));
    let program = &missed.last()?.program;
    let share = median(missed.iter().map(|missed| f64::from(missed.share)));
    let causes = factor::process::find(factor)?.how_dropped;
    (share >= MOST_CPU).then(|| {
        format!(
            "Under {variant}, {:.0}% of the CPU time went to processes in which {factor} did not hold, \
             most of it to `{program}`. {causes}",
            share * 100.0,
        )
    })
}

fn elsewhere(rounds: &[Work], factors: &[&str]) -> Option<String> {
    let typical = |sign: fn(&Work) -> &Option<Outside>, least| {
        let found = Vec::from_iter(rounds.iter().filter_map(|work| sign(work).as_ref()));
        let server = *found.iter().max_by(|a, b| a.share.total_cmp(&b.share))?;
        // The kernel counts the time of a server's ended workers in coarse steps.
        let share = mean(&Vec::from_iter(
            found.iter().map(|server| f64::from(server.share)),
        ));
        (share >= least).then_some((server, share * 100.0))
    };
    let name = |server: &Outside| {
        let program = server
            .program
            .as_ref()
            .map(|program| format!("`{program}`, "));
        format!(
            "{}a server that spectax did not start",
            program.unwrap_or_default()
        )
    };
    let served = typical(|work| &work.served_by, MOST_SERVED).map(|(server, share)| {
        format!(
            "{share:.0}% of the CPU time went to {}, behind {}",
            name(server),
            server.channel
        )
    });
    let evidence = served.or_else(|| {
        let (server, share) = typical(|work| &work.waited_for, MOST_WAITED)?;
        Some(format!(
            "{share:.0}% of the time was spent waiting for {}, behind {}",
            name(server),
            server.channel
        ))
    })?;
    Some(format!(
        "{evidence}. It runs without {}. To bring it in, stop it and give its command as `server.start` in an \
         experiment file, with this command as its client; or vary a system or boot factor on its machine.",
        list(factors, 4),
    ))
}
