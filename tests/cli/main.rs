//! The binary, run as a user runs it. One test program keeps linking short.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod boot_model;
mod compare;
mod docs;
mod doubts;
mod experiment;
mod fake_root;
mod faults;
mod fleet;
mod formats;
mod guest;
mod import;
mod inspect;
mod lan;
mod layers;
mod leftovers;
mod lines;
mod paste;
mod predict;
mod real_reboots;
mod reboot;
mod report;
mod restore;
mod run;
mod same_work;
mod servers;
mod ssh;
mod sshd;
mod support;
mod survivors;
mod system;
mod test_machine;
mod three_machines;
mod waiting;
mod wide_table;
mod workloads;
