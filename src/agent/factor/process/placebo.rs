use super::definition::{ProcessFactor, SWITCH, any_text};
use crate::host::Traits;

pub const FACTOR: ProcessFactor = ProcessFactor {
    name: "placebo",
    about: "changes nothing: shows this machine's noise",
    default_levels: &["a", "b"],
    traits: Traits {
        inert: true,
        ..Traits::NONE.paid_at_entry()
    },
    level: any_text,
    // Its levels count as different states, so that they are judged like a real switch's.
    read_back: |setting, _| Ok(setting.level.to_owned()),
    ..SWITCH
};
