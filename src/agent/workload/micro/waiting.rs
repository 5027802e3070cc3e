//! Asking which descriptors are ready, when all are.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::event::{self, EventfdFlags, PollFd, PollFlags, Timespec, epoll};

use crate::agent::workload::moved_by::DEEP;
use crate::agent::workload::timed::{Loop, Started, Suite, ensure, repeat, time_each};

const FEW: usize = 10;
/// Well within select's range, and the usual limit of 1,024 open files.
const MANY: usize = 500;
const AT_ONCE: Option<&Timespec> = Some(&Timespec {
    tv_sec: 0,
    tv_nsec: 0,
});

pub const SUITES: &[Suite] = &[
    Suite::new(
        "select",
        DEEP,
        &[
            Loop::named("small", || select(FEW)),
            Loop::named("large", || select(MANY)),
        ],
    )
    .about("select on 10 or 500 ready descriptors"),
    Suite::new(
        "poll",
        DEEP,
        &[
            Loop::named("small", || poll(FEW)),
            Loop::named("large", || poll(MANY)),
        ],
    )
    .about("poll on 10 or 500 ready descriptors"),
    Suite::new(
        "epoll",
        DEEP,
        &[
            Loop::named("small", || epoll(FEW)),
            Loop::named("large", || epoll(MANY)),
        ],
    )
    .about("epoll_wait on 10 or 500 ready descriptors"),
];

fn ready(count: usize) -> io::Result<Vec<OwnedFd>> {
    (0..count)
        .map(|_| Ok(event::eventfd(1, EventfdFlags::CLOEXEC)?))
        .collect()
}

fn all_of(descriptors: &[OwnedFd], reported: usize) -> io::Result<()> {
    ensure(
        reported == descriptors.len(),
        "a ready descriptor was missed",
    )
}

/// All stay ready, so the set comes back as it went in and needs no refilling.
fn select(count: usize) -> Started {
    let descriptors = ready(count)?;
    let numbers = || descriptors.iter().map(AsRawFd::as_raw_fd);
    let end = numbers().max().unwrap_or(0) + 1;
    let mut set = vec![event::FdSetElement::default(); event::fd_set_num_elements(count, end)];
    numbers().for_each(|number| event::fd_set_insert(&mut set, number));
    repeat(move || {
        // SAFETY: every descriptor in the set is open for as long as `descriptors` lives.
        let reported = unsafe { event::select(end, Some(&mut set), None, None, AT_ONCE)? };
        all_of(&descriptors, reported as usize)
    })
}

fn poll(count: usize) -> Started {
    let descriptors = ready(count)?;
    Ok(Box::new(move |count| {
        let watch = |descriptor| PollFd::new(descriptor, PollFlags::IN);
        let mut watched: Vec<PollFd> = descriptors.iter().map(watch).collect();
        time_each(0..count, |_| {
            all_of(&descriptors, event::poll(&mut watched, AT_ONCE)?)
        })
    }))
}

fn epoll(count: usize) -> Started {
    let (descriptors, watcher) = (ready(count)?, epoll::create(epoll::CreateFlags::CLOEXEC)?);
    for descriptor in &descriptors {
        let data = epoll::EventData::new_u64(0);
        epoll::add(&watcher, descriptor, data, epoll::EventFlags::IN)?;
    }
    let mut events = vec![MaybeUninit::uninit(); count];
    repeat(move || {
        let (reported, _) = epoll::wait(&watcher, &mut events[..], AT_ONCE)?;
        all_of(&descriptors, reported.len())
    })
}
