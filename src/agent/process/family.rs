//! The end of an agent, which serves one controller and goes with it, and of every descendant.

use std::cell::Cell;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use indexmap::IndexSet;
use rustix::process::{Pid, Signal, getpid, kill_process, set_child_subreaper};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use super::{Identity, Stat};
use crate::error::{Context, Result};

static STOPPING: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Held while descendants are being ended, or must not be.
static SWEEP: Mutex<()> = Mutex::new(());

/// The processes of every `Spared`.
static SPARED: Mutex<Vec<Identity>> = Mutex::new(Vec::new());

thread_local! {
    static UNDISTURBED: Cell<bool> = const { Cell::new(false) };
}

pub fn stop_on_signals() -> Result<()> {
    raise_on_signals(&STOPPING)
}

/// Without SIGHUP under `nohup`, which a handler would undo.
pub fn ending_signals() -> Vec<libc::c_int> {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it.
    let ignored = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGHUP, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    };
    let hang_up = (!ignored).then_some(SIGHUP);
    [SIGINT, SIGTERM].into_iter().chain(hang_up).collect()
}

/// Ordinary code then unwinds and cleans up; a handler could not.
pub fn raise_on_signals(flag: &Arc<AtomicBool>) -> Result<()> {
    for signal in ending_signals() {
        signal_hook::flag::register(signal, Arc::clone(flag)).cannot("handle signals")?;
    }
    // Handled, so that a file size limit is a write error like a full disk.
    signal_hook::flag::register(SIGXFSZ, Arc::default()).cannot("handle signals")?;
    Ok(())
}

pub fn stop() {
    STOPPING.store(true, Ordering::SeqCst);
}

pub fn stopping() -> bool {
    STOPPING.load(Ordering::SeqCst) && !UNDISTURBED.get()
}

/// Does `work`, and lets its children live, even while stopping: it is for restoring a machine.
pub fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
    if UNDISTURBED.replace(true) {
        return work();
    }
    let _sweep = SWEEP.lock();
    let done = work();
    UNDISTURBED.set(false);
    done
}

/// Keeps daemons and orphans among our descendants, where `end_descendants` finds them.
pub fn adopt_orphans() {
    // Without it, process groups and the parent-death signal still hold.
    let _ = set_child_subreaper(Some(getpid()));
}

/// The entries of a folder in `/proc` that are named by a number.
pub fn ids(folder: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Those of all its threads, ended or not.
pub fn children(pid: u32) -> Vec<u32> {
    match lists_children() {
        true => ids(&format!("/proc/{pid}/task"))
            .flat_map(|thread| listed_children(pid, thread))
            .collect(),
        false => ids("/proc")
            .filter(|other| Stat::read(*other).is_ok_and(|stat| stat.parent == pid))
            .collect(),
    }
}

/// Our children, or at least the orphans among them: those go to the main thread.
pub fn adopted() -> Vec<u32> {
    match std::process::id() {
        us if lists_children() => listed_children(us, us),
        us => children(us),
    }
}

/// Where the kernel does, that spares reading every process on the machine.
fn lists_children() -> bool {
    static LISTS: LazyLock<bool> =
        LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    *LISTS
}

fn listed_children(pid: u32, thread: u32) -> Vec<u32> {
    let list = std::fs::read_to_string(format!("/proc/{pid}/task/{thread}/children"));
    Vec::from_iter(
        list.unwrap_or_default()
            .split_whitespace()
            .flat_map(str::parse::<u32>),
    )
}

/// `roots`, and then all below them. It is quick, and may miss one that moves meanwhile.
pub fn with_descendants(roots: Vec<u32>) -> Vec<u32> {
    if !lists_children() {
        let below = Vec::from_iter(roots.iter().flat_map(|root| descendants(*root)));
        return [roots, below].concat();
    }
    let mut found: IndexSet<u32> = IndexSet::from_iter(roots);
    let mut next = 0;
    while let Some(&pid) = found.get_index(next) {
        found.extend(children(pid));
        next += 1;
    }
    Vec::from_iter(found)
}

/// The living processes below `ancestor`.
pub fn descendants(ancestor: u32) -> Vec<u32> {
    let parents: Vec<(u32, u32)> = ids("/proc")
        .filter_map(|pid| {
            let stat = Stat::read(pid).ok()?;
            (!stat.ended).then_some((pid, stat.parent))
        })
        .collect();
    let mut family = vec![ancestor];
    let mut next = 0;
    while let Some(&member) = family.get(next) {
        family.extend(
            parents
                .iter()
                .filter(|(_, parent)| *parent == member)
                .map(|(pid, _)| *pid),
        );
        next += 1;
    }
    family.split_off(1)
}

/// Processes that `end_descendants` leaves alone while this lives, with their descendants and the
/// groups that they lead. Their owner ends them more gently as it unwinds.
pub struct Spared {
    roots: Vec<Identity>,
    /// Those seen since, which may lose their parents.
    known: Vec<Identity>,
}

impl Spared {
    pub fn new(roots: impl IntoIterator<Item = u32>) -> Self {
        let roots = Vec::from_iter(roots.into_iter().filter_map(identity));
        if let Ok(mut spared) = SPARED.lock() {
            spared.extend(&roots);
        }
        Self {
            known: roots.clone(),
            roots,
        }
    }

    /// Those that still live.
    pub fn members(&mut self) -> Vec<u32> {
        let members = kin(&self.known);
        self.known.clone_from(&self.roots);
        (self.known).extend(members.iter().copied().filter_map(identity));
        members
    }
}

impl Drop for Spared {
    fn drop(&mut self) {
        if let Ok(mut spared) = SPARED.lock() {
            for root in &self.roots {
                let place = spared.iter().position(|other| other == root);
                place.map(|place| spared.swap_remove(place));
            }
        }
    }
}

fn identity(pid: u32) -> Option<Identity> {
    Some(Stat::read(pid).ok()?.identity)
}

/// Our living descendants that are one of `roots`, below one, or in a group that one leads.
fn kin(roots: &[Identity]) -> Vec<u32> {
    let mut kin = Vec::new();
    if roots.is_empty() {
        return kin;
    }
    // Parents come before their children.
    for pid in descendants(std::process::id()) {
        if Stat::read(pid).is_ok_and(|stat| {
            let leads = |root: &Identity| root.0 == stat.group && root.0 != pid;
            roots.contains(&stat.identity) || kin.contains(&stat.parent) || roots.iter().any(leads)
        }) {
            kin.push(pid);
        }
    }
    kin
}

pub fn end_descendants() {
    let _sweep = (!UNDISTURBED.get()).then(|| SWEEP.lock());
    // A process may fork between the listing and the signal, so look again.
    for _ in 0..100 {
        let ours = descendants(std::process::id());
        let spared = SPARED.lock().map_or(Vec::new(), |roots| kin(&roots));
        let pids = (ours.into_iter())
            .filter(|pid| !spared.contains(pid))
            .filter_map(|pid| Pid::from_raw(pid as i32));
        if pids
            .filter(|pid| kill_process(*pid, Signal::KILL).is_ok())
            .count()
            == 0
        {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
}
