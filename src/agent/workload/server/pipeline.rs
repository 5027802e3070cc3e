//! The processes of a server's line that runs in a shell, such as `cd app && ./api | tee log`.

use std::fs::{read, read_link};

use crate::agent::process::{self, Stat};
use crate::agent::workload::line;

/// The server itself: the last program that `leader` started and that reads from no other. A shell
/// that sets a trap or ends in a loop is the server.
pub fn main_process(leader: u32) -> u32 {
    let words = read(format!("/proc/{leader}/cmdline")).unwrap_or_default();
    let words = String::from_utf8_lossy(&words);
    let words = Vec::from_iter(words.split_terminator('\0').map(str::to_owned));
    let script = line::script_among(&words).and_then(|place| words.get(place));
    if script.is_none_or(|script| script.contains("trap ") || script.trim_end().ends_with("done")) {
        return leader;
    }
    let members = process::descendants(leader);
    let is_child = |pid: &u32| Stat::read(*pid).is_ok_and(|stat| stat.parent == leader);
    let children = members.iter().copied().filter(is_child);
    let heads = children.filter(|pid| !is_fed(*pid, &members));
    heads.max().unwrap_or(leader)
}

/// Whether it reads what another of `members` prints.
pub fn is_fed(reader: u32, members: &[u32]) -> bool {
    let file = |pid: u32, number: u8| read_link(format!("/proc/{pid}/fd/{number}")).ok();
    let input = file(reader, 0).filter(|file| file.to_string_lossy().starts_with("pipe:"));
    let feeds = |pid: &u32| *pid != reader && [file(*pid, 1), file(*pid, 2)].contains(&input);
    input.is_some() && members.iter().any(feeds)
}
