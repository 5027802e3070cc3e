//! A simulated cost on every system call: a seccomp filter that does useless arithmetic.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use libc::{BPF_ALU, BPF_K, BPF_MUL};

use super::definition::{Assignment, Filters, ProcessFactor, SWITCH, Simulated, Subject};
use super::filter::{self, ALLOW, FIRST_ARGUMENT, instruction, load};
use crate::error::{Context, Error, Result};
use crate::host::Traits;
use crate::quantity;

pub const FACTOR: ProcessFactor = ProcessFactor {
    name: "entry-cost",
    about: "simulated: adds this much to every system call",
    default_levels: &["0ns", "400ns"],
    traits: Traits::NONE.paid_at_entry().inherited(),
    simulated: Some(Simulated {
        injects: |level| nanoseconds(level).is_ok_and(|cost| cost > 0),
        warning: "entry-cost is injected by a seccomp filter. It is not a cost that this hardware pays.",
        witness: "syscall",
    }),
    level,
    filters: Some(filters_of),
    read_back,
    ..SWITCH
};

/// The kernel takes 4,096 instructions in a filter and 32,768 in all of a process's.
const PER_FILTER: usize = 4000;
const MOST: usize = 7 * PER_FILTER;
const LONGEST_NANOSECONDS: u128 = 20_000;

/// Multiplications for each cost in nanoseconds, found once in this process.
static CALIBRATED: Mutex<BTreeMap<u128, usize>> = Mutex::new(BTreeMap::new());

fn nanoseconds(level: &str) -> Result<u128> {
    match quantity::duration(level)?.as_nanos() {
        cost @ 0..=LONGEST_NANOSECONDS => Ok(cost),
        _ => Err(Error::usage(format!(
            "`{level}` is more than the 20us that a filter can add"
        ))
        .hint("write it with its unit, like 400ns")),
    }
}

fn level(level: &str) -> Result<String> {
    nanoseconds(level).map(|_| level.trim().to_owned())
}

/// Each starts from an argument, or the kernel would cache its answer and skip it.
fn filters(multiplications: usize) -> Filters {
    let chain = vec![instruction(BPF_ALU | BPF_MUL | BPF_K, 0x9e37_79b1); multiplications.max(1)];
    chain
        .chunks(PER_FILTER)
        .map(|chain| [&[load(FIRST_ARGUMENT)], chain, &[ALLOW]].concat())
        .collect()
}

/// Nanoseconds for a null call: the best of several batches, as noise only ever adds.
fn null_call(batches: usize) -> f64 {
    const CALLS: u32 = 32;
    let batch = |_| {
        let start = Instant::now();
        for _ in 0..CALLS {
            std::hint::black_box(rustix::process::getppid());
        }
        start.elapsed().as_nanos() as f64 / f64::from(CALLS)
    };
    (0..batches).map(batch).fold(f64::INFINITY, f64::min)
}

/// What a null call gains under the filters. They belong to a thread and end with it.
fn gain(multiplications: usize, batches: usize) -> Result<f64> {
    let measure = move || {
        let before = null_call(batches);
        filter::install_all(&filters(multiplications))?;
        std::io::Result::Ok(null_call(batches) - before)
    };
    let thread = std::thread::Builder::new()
        .spawn(measure)
        .cannot("start a thread")?;
    thread
        .join()
        .map_err(|_| Error::failed("the thread that times a null call died"))?
        .cannot("install a seccomp filter")
}

fn calibrate(cost: f64) -> Result<usize> {
    let steady = |multiplications| -> Result<f64> {
        let mut gains = [
            gain(multiplications, 60)?,
            gain(multiplications, 60)?,
            gain(multiplications, 60)?,
        ];
        gains.sort_by(f64::total_cmp);
        Ok(gains[1])
    };
    let floor = steady(1)?;
    let each = ((steady(2001)? - floor) / 2000.0).max(0.01);
    let mut multiplications = 1.0 + (cost - floor) / each;
    // Short chains hide behind the rest of the call, so the line needs correcting.
    for _ in 0..3 {
        multiplications = multiplications.clamp(1.0, MOST as f64);
        multiplications += (cost - steady(multiplications as usize)?) / each;
    }
    if floor > cost * 1.25 || multiplications > MOST as f64 * 1.1 {
        let most = floor + each * MOST as f64;
        return Err(Error::failed(format!(
            "a filter cannot add {cost:.0} ns here: it adds from {floor:.0} to {most:.0} ns"
        ))
        .hint("choose a level of entry-cost in that range"));
    }
    Ok((multiplications as usize).clamp(1, MOST))
}

fn multiplications(cost: u128) -> Result<usize> {
    let mut calibrated = CALIBRATED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = calibrated.get(&cost) {
        return Ok(*known);
    }
    Ok(*calibrated.entry(cost).or_insert(calibrate(cost as f64)?))
}

fn filters_of(setting: Assignment) -> Result<Filters> {
    match nanoseconds(setting.level)? {
        0 => Ok(Filters::new()),
        cost => multiplications(cost).map(filters),
    }
}

fn read_back(setting: Assignment, subject: &Subject) -> Result<String> {
    let cost = nanoseconds(setting.level)?;
    if cost == 0 {
        return Ok("0 ns".to_owned());
    }
    filter::prove_filtered(subject)?;
    let mut gained = 0.0;
    // A busy neighbour can spoil a short measurement, so each retry looks for longer.
    for batches in [4, 16, 64, 256, 1024] {
        gained = gain(multiplications(cost)?, batches)?;
        if (0.5..2.0).contains(&(gained / cost as f64)) {
            return Ok(format!("{cost} ns"));
        }
    }
    Err(Error::failed(format!(
        "entry-cost={} did not hold: a null call gained {gained:.0} ns",
        setting.level
    ))
    .resume_hint("the CPU's speed changed after calibration; `spectax resume` calibrates again"))
}
