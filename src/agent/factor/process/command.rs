//! The line that a workload runs.

use super::definition::{ProcessFactor, SWITCH, any_text, digest_of_level};
use crate::error::Error;
use crate::host::Traits;

pub const NAME: &str = "command";

pub const FACTOR: ProcessFactor = ProcessFactor {
    name: NAME,
    about: "each level is a line to measure, as given by two or more -c",
    default_levels: &[],
    traits: Traits::NONE.changes_work(),
    level: |line| match line.trim() {
        "" => Err(Error::usage("the line is empty")),
        line => any_text(line),
    },
    read_back: digest_of_level,
    ..SWITCH
};
