//! What a factor of any scope declares of itself, so that no other file needs to know its name.

use super::Fact;

#[derive(Debug, Clone, Copy)]
pub struct Traits {
    /// For a protection, what `off` gives up.
    pub gives_up: Option<&'static str>,
    /// Controls may rightly move under it.
    pub moves_controls: bool,
    /// Its whole cost is paid on the way into the kernel and back, so counting entries finds it.
    pub paid_at_entry: bool,
    /// It is paid when a CPU changes from one process to another.
    pub paid_at_switch: bool,
    /// What it changes on purpose, besides a fact of its own name.
    pub explains: &'static [Fact],
    pub needs_guest: bool,
    /// It switches nothing, so there is nothing to prove.
    pub inert: bool,
    /// Its levels are meant to make a program do other work, so only errors count against them.
    pub changes_work: bool,
    /// It acts only in the processes that inherit it from the command.
    pub inherited: bool,
}

impl Traits {
    pub const NONE: Self = Self {
        gives_up: None,
        moves_controls: false,
        paid_at_entry: false,
        paid_at_switch: false,
        explains: &[],
        needs_guest: false,
        inert: false,
        changes_work: false,
        inherited: false,
    };

    pub const fn protection(gives_up: &'static str) -> Self {
        Self {
            gives_up: Some(gives_up),
            ..Self::NONE
        }
    }

    pub const fn paid_at_entry(mut self) -> Self {
        self.paid_at_entry = true;
        self
    }

    pub const fn paid_at_switch(mut self) -> Self {
        self.paid_at_switch = true;
        self
    }

    pub const fn changes_work(mut self) -> Self {
        self.changes_work = true;
        self
    }

    pub const fn inherited(mut self) -> Self {
        self.inherited = true;
        self
    }

    pub const fn moves_controls(mut self) -> Self {
        self.moves_controls = true;
        self
    }

    pub const fn explains(self, explains: &'static [Fact]) -> Self {
        Self { explains, ..self }
    }
}
