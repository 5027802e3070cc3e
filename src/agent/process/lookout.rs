//! Finding the servers that our processes talk to, by looking at them now and then while they run.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use indexmap::IndexMap;

use super::accounts::Stat;
use super::channel::{Channel, Channels, holders};
use super::family::{children, ids, with_descendants};

/// Looks are this far apart at first, and then a fortieth of the time so far.
const FIRST_PAUSE: Duration = Duration::from_micros(200);

/// Kernel functions in which a thread waits for another process, with no connection to show for it.
const WAITS: &[(&str, &str)] = &[
    ("wait_for_partner", "a FIFO"),
    ("fifo_open", "a FIFO"),
    ("__skb_wait_for_more_packets", "a datagram socket"),
    ("do_msgrcv", "a message queue"),
    ("wq_sleep", "a message queue"),
    ("request_wait_answer", "a FUSE file system"),
];

/// A server that was there before our processes, and that they talked to.
pub struct Outsider {
    pub channel: &'static str,
    /// Empty if it could not be found.
    pub pids: Vec<u32>,
    /// It is only known to be among those.
    pub is_guess: bool,
    /// The share of the time in which all our processes slept, with this channel open.
    pub waited: f64,
}

/// Watches what this process starts from now on.
pub struct Lookout {
    earlier: Vec<u32>,
}

#[derive(Default)]
struct Sightings {
    channels: Channels,
    members: HashSet<u32>,
    waited: IndexMap<Channel, Duration>,
    last_look: Duration,
}

impl Lookout {
    pub fn new() -> Self {
        Self {
            earlier: children(std::process::id()),
        }
    }

    pub fn during<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<Outsider>) {
        let (running, ended) = mpsc::channel::<()>();
        let watch = move || {
            let (mut sightings, start, mut pause) =
                (Sightings::default(), Instant::now(), FIRST_PAUSE);
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let now = start.elapsed();
                sightings.look(&self.members(), now);
                pause = FIRST_PAUSE.max(now / 40).max(start.elapsed() - now);
            }
            sightings.outsiders(start.elapsed())
        };
        std::thread::scope(|scope| {
            let watcher = std::thread::Builder::new().spawn_scoped(scope, watch);
            let done = work();
            drop(running);
            let found = watcher.ok().and_then(|watcher| watcher.join().ok());
            (done, found.unwrap_or_default())
        })
    }

    fn members(&self) -> Vec<u32> {
        let mut roots = children(std::process::id());
        roots.retain(|pid| !self.earlier.contains(pid));
        with_descendants(roots)
    }
}

impl Sightings {
    fn look(&mut self, members: &[u32], now: Duration) {
        let step = now - std::mem::replace(&mut self.last_look, now);
        self.members.extend(members);
        let mut open = HashSet::new();
        for pid in members {
            open.extend(self.channels.of(*pid));
        }
        let waits = waits(members);
        let step = if waits.is_some() {
            step
        } else {
            Duration::ZERO
        };
        open.extend(waits.into_iter().flatten());
        for channel in open {
            *self.waited.entry(channel).or_default() += step;
        }
    }

    fn outsiders(self, total: Duration) -> Vec<Outsider> {
        let is_ours = |pid: &u32| self.members.contains(pid) || *pid == std::process::id();
        let outsider = |(channel, waited): (&Channel, &Duration)| {
            let inside = self.channels.hold_both_ends(channel);
            let mut is_guess = false;
            let mut pids = match channel {
                Channel::Unix(pid) if is_ours(pid) => return None,
                Channel::Port { .. } if inside => return None,
                Channel::Unix(pid) => vec![*pid],
                Channel::Port { listener, user } => match holders(listener) {
                    none if none.is_empty() => {
                        is_guess = true;
                        hidden_processes_of(*user)
                    }
                    some => some,
                },
                Channel::Fifo(path) => holders(path),
                Channel::UnixEnd(_) | Channel::Remote | Channel::Other(_) => Vec::new(),
            };
            // The first process holds the sockets of the services that it starts on demand.
            pids.retain(|pid| *pid > 1 && !is_ours(pid));
            (!inside || !pids.is_empty()).then(|| Outsider {
                channel: channel.name(),
                pids,
                is_guess,
                waited: waited.div_duration_f64(total),
            })
        };
        self.waited.iter().filter_map(outsider).collect()
    }
}

/// None unless every thread sleeps, and none of them by its own choice.
fn waits(members: &[u32]) -> Option<Vec<Channel>> {
    let mut waits = Vec::new();
    for pid in members {
        for thread in ids(&format!("/proc/{pid}/task")) {
            let place = std::fs::read_to_string(format!("/proc/{pid}/task/{thread}/wchan"));
            let place = place.unwrap_or_default();
            if !Stat::read(thread).ok()?.asleep || place.contains("nanosleep") {
                return None;
            }
            let known = WAITS.iter().find(|(name, _)| place.starts_with(name));
            waits.extend(known.map(|(_, channel)| Channel::Other(channel)));
        }
    }
    Some(waits)
}

/// Where another user's files may not be seen, one of these holds that user's socket.
fn hidden_processes_of(user: u32) -> Vec<u32> {
    let owner = |pid: &u32| std::fs::metadata(format!("/proc/{pid}")).map(|folder| folder.uid());
    let hidden = |pid: &u32| std::fs::read_dir(format!("/proc/{pid}/fd")).is_err();
    let theirs = |pid: &u32| owner(pid).is_ok_and(|owner| owner == user);
    let is_program = |pid: &u32| Stat::read(*pid).is_ok_and(|stat| stat.resident_pages > 0.0);
    ids("/proc")
        .filter(theirs)
        .filter(hidden)
        .filter(is_program)
        .collect()
}
