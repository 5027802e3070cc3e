//! What a user's own server is owed, since its files outlast the run: its own user, and an orderly end.

use std::collections::{HashMap, HashSet};
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::pipeline::{is_fed, main_process};
use super::tree::signal;
use crate::agent::process::{self, Account, Child, Network, Spared, Stat};
use crate::error::Result;

/// How long a program such as `tee` may take to end by itself, once its input has.
const DRAIN: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Care {
    pub account: Option<Account>,
    /// A shell line that tells the server to end, in place of SIGTERM.
    pub stop: Option<String>,
    /// How long it gets after that line, and after SIGTERM.
    pub grace: Duration,
}

/// A server that has started. Dropping it ends the server in good order.
pub struct Ward {
    care: Care,
    network: Option<Network>,
    leader: u32,
    /// None once it has ended.
    family: Option<Spared>,
}

impl Care {
    /// After the hooks that `command` has so far, which may need root.
    pub fn change_user(&self, command: &mut Command) {
        if let Some(account) = &self.account {
            account.assume(command);
        }
    }

    pub fn take_on(&self, leader: u32, network: Option<&Network>) -> Ward {
        Ward {
            care: self.clone(),
            network: network.cloned(),
            leader,
            family: Some(Spared::new([leader])),
        }
    }
}

impl Ward {
    /// A line about the server runs as its user and in its network.
    pub fn shell(&self, line: &str) -> Command {
        let mut shell = process::shell(line);
        shell.env("MAINPID", main_process(self.leader).to_string());
        if let Some(network) = &self.network {
            network.admit(&mut shell);
        }
        self.care.change_user(&mut shell);
        shell
    }

    /// For a server that has put itself in the background, and so left its family.
    pub fn include(&mut self, strays: impl IntoIterator<Item = u32>) {
        self.family = Some(Spared::new(strays.into_iter().chain([self.leader])));
    }

    /// Returns what did not go as it should. Whatever still lives afterwards is the caller's to kill.
    pub fn end(&mut self) -> Option<String> {
        let mut family = self.family.take()?;
        let faults = process::undisturbed(|| self.ask_to_end(&mut family));
        (!faults.is_empty()).then(|| faults.join(" "))
    }

    fn ask_to_end(&self, family: &mut Spared) -> Vec<String> {
        let members = family.members();
        if members.is_empty() {
            return Vec::new();
        }
        // A stopped process handles no signal and answers no request.
        for pid in members {
            signal(pid, Signal::CONT);
        }
        let (mut faults, grace) = (Vec::new(), humantime::format_duration(self.care.grace));
        match self.care.stop.as_deref().map(|line| self.run_stop(line)) {
            None => {}
            Some(Ok(status)) if status.success() => {
                if self.await_end(family, true) {
                    return faults;
                }
                faults.push(format!(
                    "The server still ran {grace} after its stop line, and got SIGTERM."
                ));
            }
            Some(failed) => faults.push(format!(
                "The stop line failed ({}), so the server got SIGTERM.",
                failed.map_or("it did not finish".to_owned(), |status| status.to_string())
            )),
        }
        if !self.await_end(family, false) {
            faults.push(format!(
                "The server still ran {grace} after SIGTERM and was killed, so its files may need \
                 recovery. Give it a `stop` line (`--stop`) or a longer `grace` (`--grace`)."
            ));
        }
        faults
    }

    fn run_stop(&self, line: &str) -> Result<std::process::ExitStatus> {
        let mut shell = self.shell(line);
        let _unread = process::Capture::of(&mut shell)?;
        Child::start(&mut shell)?.wait(Some(self.care.grace))
    }

    /// Each group gets SIGTERM once no parent is left to end it: a wrapper script dies of the signal
    /// without passing it on. A server that has been `told` gets none, but what it leaves does.
    /// What reads a server's output waits, or the server's last words would kill it.
    fn await_end(&self, family: &mut Spared, told: bool) -> bool {
        let (start, mut signalled) = (Instant::now(), HashSet::new());
        let mut last_fed = HashMap::<u32, Instant>::new();
        loop {
            let members = family.members();
            if members.is_empty() || start.elapsed() > self.care.grace {
                return members.is_empty();
            }
            let is_top = |member: &&u32| {
                Stat::read(**member).is_ok_and(|stat| !members.contains(&stat.parent))
            };
            let groups = members.iter().filter(is_top);
            for group in groups.filter_map(group_of) {
                if told && members.contains(&self.leader) || !signalled.insert(group) {
                    continue;
                }
                let own = members.iter().filter(|it| group_of(it) == Some(group));
                let (fed, others): (Vec<u32>, _) = own.partition(|it| is_fed(**it, &members));
                if fed.is_empty() {
                    let _ = kill_process_group(group, Signal::TERM);
                } else {
                    others.into_iter().for_each(|pid| signal(pid, Signal::TERM));
                }
                last_fed.extend(fed.into_iter().map(|reader| (reader, Instant::now())));
            }
            last_fed.retain(|reader, at| {
                if is_fed(*reader, &members) {
                    *at = Instant::now();
                }
                members.contains(reader)
            });
            let drained = last_fed.extract_if(|_, at| at.elapsed() > DRAIN);
            drained.for_each(|(reader, _)| signal(reader, Signal::TERM));
            let pause = start.elapsed() / 4;
            std::thread::sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(100)));
        }
    }
}

impl Drop for Ward {
    fn drop(&mut self) {
        self.end();
    }
}

fn group_of(member: &u32) -> Option<Pid> {
    Pid::from_raw(Stat::read(*member).ok()?.group as i32)
}
