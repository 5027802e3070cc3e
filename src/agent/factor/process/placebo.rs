use super::{ProcessFactor, any_text};

pub const FACTOR: ProcessFactor = ProcessFactor {
    name: "placebo",
    about: "changes nothing: shows this machine's noise",
    default_levels: &["a", "b"],
    gives_up: None,
    level: any_text,
    arrange: |_, _| Ok(()),
    // Its levels count as different states, so that they are judged like a real switch's.
    read_back: |setting, _| Ok(setting.level.to_owned()),
};
