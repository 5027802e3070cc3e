//! Computation in user code. It uses the stack or arrays, so none of it is a control.

use std::hint::black_box;
use std::panic::{catch_unwind, resume_unwind};

use crate::agent::workload::moved_by::USER;
use crate::agent::workload::timed::{Loop, Started, Suite, clock, ensure, repeat};

pub const SUITES: &[Suite] = &[
    Suite::new("call", "ssbd, indirect-branch", &[Loop::time(call)])
        .about("a direct function call and its return"),
    Suite::new("unwind", "ssbd, indirect-branch", &[Loop::time(unwind)])
        .about("a non-local jump, as an exception makes it"),
    Suite::new("maths", USER, &[Loop::time(maths)]).about("the C library's sin, cos, exp and log"),
    Suite::new("matrix", USER, &[Loop::time(matrix)]).about("solving 16 linear equations"),
    Suite::new("sieve", USER, &[Loop::time(sieve)]).about("sieving the primes below 10,000"),
];

fn call() -> Started {
    #[inline(never)]
    fn add(sum: u64, term: u64) -> u64 {
        sum + term % 2
    }
    Ok(Box::new(|count| {
        let (sum, time) = clock(|| (0..count).fold(0, add));
        ensure(sum == count / 2, "a call was skipped")?;
        Ok(time)
    }))
}

fn unwind() -> Started {
    #[inline(never)]
    fn jump() {
        if black_box(true) {
            resume_unwind(Box::new(()));
        }
    }
    repeat(|| ensure(catch_unwind(jump).is_err(), "the jump was not taken"))
}

fn maths() -> Started {
    let mut step = 0_u8;
    repeat(move || {
        step = step.wrapping_add(1);
        let x = black_box(1.0 + f64::from(step) / 64.0);
        let one = x.sin().powi(2) + x.cos().powi(2);
        let same = black_box(x.exp()).ln();
        ensure((one * same - x).abs() < 1e-9, "an identity does not hold")
    })
}

fn matrix() -> Started {
    const N: usize = 16;
    // The diagonal dominates, so no pivoting is needed. The last column makes every unknown 1.
    let system: [[f64; N + 1]; N] = std::array::from_fn(|row| {
        let mut equation = std::array::from_fn(|column| 1.0 / (1 + row + column) as f64);
        equation[row] += N as f64;
        equation[N] = equation[..N].iter().sum();
        equation
    });
    repeat(move || {
        let mut rows = black_box(system);
        for column in 0..N {
            let pivot = rows[column];
            for row in (0..N).filter(|row| *row != column) {
                let factor = rows[row][column] / pivot[column];
                for (entry, above) in rows[row].iter_mut().zip(&pivot) {
                    *entry -= factor * above;
                }
            }
        }
        let solved = (0..N).all(|row| (rows[row][N] / rows[row][row] - 1.0).abs() < 1e-9);
        ensure(solved, "the solution is wrong")
    })
}

fn sieve() -> Started {
    const BELOW: usize = 10_000;
    const PRIMES: usize = 1229;
    let mut composite = vec![false; BELOW];
    repeat(move || {
        let composite = black_box(&mut composite[..]);
        composite.fill(false);
        let mut primes = 0;
        for number in 2..BELOW {
            if !composite[number] {
                primes += 1;
                for multiple in (number * number..BELOW).step_by(number) {
                    composite[multiple] = true;
                }
            }
        }
        ensure(primes == PRIMES, "the count of primes is wrong")
    })
}
