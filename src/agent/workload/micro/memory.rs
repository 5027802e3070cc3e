//! Moving and arranging data in user code.

use std::fmt::Write;
use std::hint::black_box;
use std::io;

use crate::agent::workload::moved_by::USER;
use crate::agent::workload::timed::*;

const COPIED: usize = 64 << 10;

pub const SUITES: &[Suite] = &[
    Suite::new("sort", USER, &[Loop::time(sort)]).about("sorting 1,000 numbers"),
    Suite::new("string", USER, &[Loop::time(string)])
        .about("formatting, searching and parsing a line of text"),
    Suite::new("malloc", "ssbd, allocator", &[Loop::time(malloc)])
        .about("one malloc and one free, of mixed sizes"),
    Suite::new(
        "memcpy",
        USER,
        &[Loop::throughput("throughput", COPIED, memcpy)],
    )
    .about("copying blocks of 64 KiB"),
];

fn sort() -> Started {
    let unsorted = shuffled(1000);
    let mut numbers = unsorted.clone();
    repeat(move || {
        numbers.copy_from_slice(black_box(&unsorted));
        numbers.sort_unstable();
        ensure(numbers.is_sorted(), "the numbers are out of order")
    })
}

fn string() -> Started {
    let (mut line, mut number) = (String::with_capacity(128), 0_u16);
    repeat(move || {
        number = number.wrapping_add(1);
        line.clear();
        write!(line, "GET /catalogue/items?page={number:05} HTTP/1.1").map_err(io::Error::other)?;
        line.make_ascii_lowercase();
        let page = black_box(&line)
            .split_once("page=")
            .and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        ensure(page == Some(number), "the number did not survive")
    })
}

/// Blocks are freed in turn, a while after they were allocated, as in a real heap.
fn malloc() -> Started {
    const LIVE: usize = 64;
    let sizes = shuffled(251);
    let mut blocks: Vec<Vec<u8>> = vec![vec![FILLER]; LIVE];
    let mut turn = 0;
    repeat(move || {
        turn += 1;
        let mut block = Vec::with_capacity(16 + 8 * sizes[turn % sizes.len()]);
        block.push(FILLER);
        let old = std::mem::replace(&mut blocks[turn % LIVE], black_box(block));
        ensure(old[0] == FILLER, "a block was overwritten")
    })
}

fn memcpy() -> Started {
    let (from, mut to) = (Buffer::new(COPIED), Buffer::new(COPIED));
    repeat(move || {
        to.refill(|to| {
            to.copy_from_slice(black_box(&from[..]));
            black_box(to);
            Ok(())
        })
    })
}
