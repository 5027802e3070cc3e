//! The thread that owns the events: it empties their buffers, and sums up each piece of work.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;

use indexmap::IndexMap;
use rustix::event::{PollFd, PollFlags, poll};

use super::events::{News, Pass, Ring, Trigger};
use super::maps::Maps;
use super::namer::Namer;
use super::names;
use super::stacks::{self, CallSites, Chain, StackCounts};
use crate::agent::counters::{Counters, Tracepoint};
use crate::record::profile::{Frame, Per, Profile};
use crate::record::{Code, LevelsKey, Row, Unit, Warning};

/// Of the calls of each kind, the first and one in so many tell where they are made.
const SITE_EVERY: u64 = 61;
/// A larger share of lost records is worth a warning.
const MOST_LOST: f64 = 0.02;
/// Samples may take this share of the time. An emulator's are a hundred times dearer than most.
const MOST_OVERHEAD: f64 = 0.1;
/// A trigger that gave no sample in this many periods does not work.
const SILENT_PERIODS: f64 = 50.0;

const ALLOW: &str = "Run as root, or allow it with `sudo sysctl kernel.perf_event_paranoid=1 kernel.kptr_restrict=0`";

/// A workload's name, and a treatment.
pub type Watched = (String, LevelsKey);

/// What a workload did while it was watched.
pub struct WorkDone {
    /// The row that has its time.
    pub metric: String,
    pub per: Per,
    /// How many of those.
    pub count: f64,
    /// The time of each, as the workload measured it.
    pub seconds: f64,
}

impl WorkDone {
    /// One run of a program, whose time the row `metric` has.
    pub fn run(metric: &str, seconds: f64) -> Self {
        Self {
            metric: metric.to_owned(),
            per: Per::Run,
            count: 1.0,
            seconds,
        }
    }

    /// So many requests, or runs of a client, that took a server `cpu` seconds in all.
    pub fn served(per: Per, count: f64, cpu: f64) -> Self {
        Self {
            metric: "cpu".to_owned(),
            per,
            count,
            seconds: cpu / count,
        }
    }

    /// Work that took `seconds` in all, at the pace of a row's value: a time, or a rate.
    pub fn at_pace((row, value): &(Row, f64), seconds: f64) -> Self {
        let (per, each) = match row.unit {
            Unit::BytesPerSecond => (Per::Mebibyte, Per::MEBIBYTE / value),
            Unit::PerSecond => (Per::Operation, 1.0 / value),
            _ => (Per::Operation, *value),
        };
        Self {
            metric: row.metric.clone(),
            per,
            count: seconds / each,
            seconds: each,
        }
    }
}

/// What one treatment gave in one pass.
pub struct Harvest {
    pub profiles: Vec<Profile>,
    pub gaps: Vec<Warning>,
}

/// The sums for one metric.
#[derive(Default)]
struct Ledger {
    per: Per,
    count: f64,
    seconds: f64,
    cpu: f64,
    stacks: StackCounts,
    calls: BTreeMap<String, f64>,
}

/// The processes of one treatment.
#[derive(Default)]
struct Followed {
    key: Watched,
    rings: Vec<Ring>,
    period: f64,
    maps: Maps,
    news: Vec<(u64, News)>,
    /// By number, since the work was opened.
    calls: BTreeMap<u64, u64>,
    sites: CallSites,
    ledgers: IndexMap<String, Ledger>,
    seen: f64,
    lost: f64,
    failure: Option<io::Error>,
}

pub struct Observer {
    namer: Namer,
    sampling: Option<Result<Trigger, String>>,
    sample_cost: Option<f64>,
    tracepoint: Option<Result<Tracepoint, String>>,
    /// From each treatment's latest count.
    sites: HashMap<Watched, CallSites>,
    /// Of the pass under way, with its period.
    trigger: (Trigger, f64),
    followed: Vec<Followed>,
    /// Closing a tracepoint's last event takes tens of milliseconds, so one stays for the whole pass.
    keeper: Option<Counters>,
}

impl Observer {
    pub fn new(namer: Namer) -> Self {
        Self {
            namer,
            sampling: None,
            sample_cost: None,
            tracepoint: None,
            sites: HashMap::new(),
            trigger: (Trigger::Timer, 0.0),
            followed: Vec::new(),
            keeper: None,
        }
    }

    pub fn has_counted(&self, subjects: &[Watched]) -> bool {
        subjects.iter().all(|own| self.sites.contains_key(own))
    }

    pub fn begin(&mut self, pass: Pass, treatments: Vec<Watched>) -> Result<(), String> {
        let choose = || Trigger::for_sampling().map_err(|cause| cannot_sample(&cause));
        let sampling = self.sampling.get_or_insert_with(choose).clone()?;
        self.trigger = match pass {
            Pass::Sampling(period) => {
                let cost = self.sample_cost.get_or_insert_with(|| sampling.cost());
                (sampling, period.max(*cost / MOST_OVERHEAD))
            }
            Pass::Counting if sampling == Trigger::UserTimer => return Err(only_user_code()),
            Pass::Counting => {
                let missing = |why: &str| format!("System calls were not counted. {why}.");
                let tracepoint = self.tracepoint.get_or_insert_with(Tracepoint::find);
                let tracepoint = tracepoint.as_ref().map_err(|why| missing(why))?;
                self.keeper = Some(tracepoint.on_next_exec().map_err(|why| missing(&why))?);
                (Trigger::Syscall(tracepoint.id), 0.0)
            }
        };
        let followed = |key| Followed {
            key,
            ..Followed::default()
        };
        self.followed = treatments.into_iter().map(followed).collect();
        Ok(())
    }

    pub fn follow(&mut self, index: usize, pid: u32) {
        let (trigger, period) = self.trigger;
        let Some(own) = self.followed.get_mut(index) else {
            return;
        };
        // Uneven, or every run of a short program would be sampled at the same few moments.
        own.period = period * (0.6 + 0.8 * (crate::random::number() % 1024) as f64 / 1024.0);
        match trigger.follow(pid, own.period) {
            Ok(rings) => own.rings.extend(rings),
            Err(cause) => own.failure = Some(cause),
        }
    }

    pub fn drain_until_readable(&mut self, bell: impl AsFd) {
        loop {
            let rings = self.followed.iter().flat_map(|own| &own.rings);
            let descriptors = rings.filter(|ring| !ring.is_over).map(Ring::descriptor);
            let waiting = descriptors.chain([bell.as_fd()]);
            let mut waiting =
                Vec::from_iter(waiting.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
            if rustix::io::retry_on_intr(|| poll(&mut waiting, None)).is_err() {
                return;
            }
            let mut events = Vec::from_iter(waiting.iter().map(PollFd::revents));
            let has_rung = events.pop().is_some_and(|event| !event.is_empty());
            let rings = self.followed.iter_mut().flat_map(|own| &mut own.rings);
            for (ring, event) in rings.filter(|ring| !ring.is_over).zip(events) {
                ring.is_over = event.intersects(PollFlags::HUP | PollFlags::ERR);
            }
            self.followed.iter_mut().for_each(Followed::drain);
            if has_rung {
                return;
            }
        }
    }

    pub fn open(&mut self, index: usize) {
        if let Some(own) = self.followed.get_mut(index) {
            own.take();
        }
    }

    pub fn close(&mut self, index: usize, work: WorkDone) {
        let Some(own) = self.followed.get_mut(index) else {
            return;
        };
        let (trigger, taken) = (self.trigger.0, own.take());
        let ledger = own.ledgers.entry(work.metric).or_default();
        ledger.per = work.per;
        ledger.count += work.count;
        ledger.seconds += work.count * work.seconds;
        ledger.cpu += taken.cpu;
        if let Trigger::Syscall(_) = trigger {
            // The event's own count is exact, whatever the buffers lost.
            let seen = taken.calls.values().sum::<u64>() as f64;
            for (number, calls) in taken.calls {
                *ledger.calls.entry(names::call(number)).or_default() +=
                    calls as f64 * taken.count / seen;
            }
            own.seen += seen;
            own.lost += (taken.count - seen).max(0.0);
            return;
        }
        let seen = f64::from(taken.chains.values().sum::<u32>());
        own.seen += seen;
        let none = CallSites::new();
        let counted = self.sites.get(&own.key).unwrap_or(&none);
        let by_timer = trigger != Trigger::Cycles;
        stacks::add_named(
            &taken.chains,
            &mut self.namer,
            counted,
            by_timer,
            &mut ledger.stacks,
        );
        let due = taken.cpu / own.period;
        let lost = match taken.was_full {
            true => taken.lost.max(due - seen),
            false => taken.lost,
        };
        own.lost += lost;
        let due = due - lost;
        if trigger == Trigger::UserTimer && due - seen >= 1.0 {
            // The timer ran on in the kernel, and gave no samples there.
            let hidden = vec![Frame::kernel(Frame::HIDDEN)];
            *ledger.stacks.entry(hidden).or_default() += (due - seen) as u32;
        } else if trigger == Trigger::Cycles && seen == 0.0 && due > SILENT_PERIODS {
            // Some hypervisors offer counters that never interrupt.
            self.sampling = Some(Ok(Trigger::Timer));
        }
    }

    pub fn end(&mut self) -> Vec<Harvest> {
        let followed = std::mem::take(&mut self.followed);
        let harvests = followed.into_iter().map(|own| self.harvest(own)).collect();
        self.keeper = None;
        harvests
    }

    fn harvest(&mut self, own: Followed) -> Harvest {
        let trigger = self.trigger.0;
        let (is_count, mut gaps) = (matches!(trigger, Trigger::Syscall(_)), Vec::new());
        let gap = |message: String| Warning::new(Code::PartialProfile, message);
        if let Some(cause) = &own.failure {
            let gaps = vec![gap(cannot_sample(cause))];
            return Harvest {
                profiles: Vec::new(),
                gaps,
            };
        }
        if is_count {
            self.sites.insert(own.key, own.sites);
        } else if trigger == Trigger::UserTimer {
            gaps.push(gap(only_user_code()));
        } else if self.namer.kernel_is_hidden {
            gaps.push(gap("The kernel hides its addresses, so its functions have no names. `sudo sysctl kernel.kptr_restrict=0` shows them to whoever may sample it.".to_owned()));
        }
        if self.namer.has_died {
            gaps.push(gap("The process that looks up symbols has ended, so functions have no names. Memory may have run out.".to_owned()));
        }
        gaps.extend(loss(own.seen, own.lost, is_count));
        let ledgers = own
            .ledgers
            .into_iter()
            .filter(|(_, ledger)| ledger.count.is_normal() && ledger.seconds.is_finite());
        let profile = |(metric, mut ledger): (String, Ledger)| {
            let (tree, samples) = stacks::tree(ledger.stacks);
            (ledger.calls.values_mut()).for_each(|calls| *calls /= ledger.count);
            Profile {
                metric,
                per: ledger.per,
                seconds: ledger.seconds / ledger.count,
                cpu: ledger.cpu / ledger.count,
                by_cycles: trigger == Trigger::Cycles,
                nodes: tree.into_nodes(),
                samples,
                calls: is_count.then_some(ledger.calls),
                ..Profile::default()
            }
        };
        let profiles = ledgers.map(profile).collect();
        Harvest { profiles, gaps }
    }
}

/// All since the last time.
#[derive(Default)]
struct Taken {
    count: f64,
    cpu: f64,
    lost: f64,
    was_full: bool,
    chains: HashMap<Chain, u32>,
    calls: BTreeMap<u64, u64>,
}

impl Followed {
    fn drain(&mut self) {
        for ring in &mut self.rings {
            ring.drain(|time, news| {
                if let News::Call(_, number, _) = news {
                    let calls = self.calls.entry(number).or_default();
                    *calls += 1;
                    if *calls % SITE_EVERY != 1 {
                        return;
                    }
                }
                self.news.push((time, news));
            });
        }
    }

    fn take(&mut self) -> Taken {
        let mut taken = Taken::default();
        for [count, cpu] in self.rings.iter_mut().map(Ring::take_totals) {
            taken.count += count;
            taken.cpu += cpu;
        }
        self.drain();
        for ring in &mut self.rings {
            taken.was_full |= std::mem::take(&mut ring.was_full);
        }
        self.rings.retain(|ring| !ring.is_over);
        taken.calls = std::mem::take(&mut self.calls);
        self.news.sort_by_key(|(time, _)| *time);
        for (_, news) in self.news.drain(..) {
            match news {
                News::Map(change) => self.maps.change(change),
                News::Lost(records) => taken.lost += records as f64,
                News::Sample(pid, addresses) => {
                    let chain = Chain::new(&addresses, pid, &self.maps);
                    *taken.chains.entry(chain).or_default() += 1;
                }
                News::Call(pid, number, from) => {
                    if let Some(site) = from.and_then(|from| self.maps.find(pid, from)) {
                        self.sites
                            .entry(site)
                            .or_default()
                            .push(names::call(number));
                    }
                }
            }
        }
        taken
    }
}

fn loss(seen: f64, lost: f64, is_count: bool) -> Option<Warning> {
    let share = lost / (seen + lost);
    let (subject, effect) = match is_count {
        true => (
            "of the system calls came too fast to be told apart",
            "Their total is exact, and is shared out as the others were",
        ),
        false => (
            "of the samples were lost",
            "Times come from the rest, and miss what ran only then. A quieter machine, or a higher `ulimit -l`, loses fewer",
        ),
    };
    let message = format!("In one round, {:.0}% {subject}. {effect}.", 100.0 * share);
    (share > MOST_LOST).then(|| Warning::new(Code::PartialProfile, message).about(subject))
}

fn only_user_code() -> String {
    format!(
        "This user may not sample the kernel, so its functions and the system calls are missing. {ALLOW}."
    )
}

fn cannot_sample(cause: &io::Error) -> String {
    let remedy = match cause.kind() {
        ErrorKind::PermissionDenied => format!("{ALLOW}; a container also needs CAP_PERFMON"),
        _ => "It takes a kernel with perf events, outside any sandbox that hides them".to_owned(),
    };
    format!(
        "Nothing could be sampled, so functions and system calls are missing: {cause}. {remedy}."
    )
}
