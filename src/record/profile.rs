//! Where a workload's time went in one round: names and counts, with no address or path.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Twice what the kernel gives by default.
pub const DEEPEST_STACK: usize = 256;

/// One step of a stack.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Frame {
    #[serde(rename = "u")]
    User(String),
    /// User code that has no symbol, by the last part of its file's name.
    #[serde(rename = "f")]
    Unnamed(String),
    /// A system call. It stands between the user's frames and the kernel's, and has no time of its own.
    #[serde(rename = "s")]
    Syscall(String),
    #[serde(rename = "k")]
    Kernel(String),
}

impl Frame {
    /// What a timer sees of the code that runs with interrupts off, on the way into a system call.
    pub const ENTRY: &str = "[kernel entry]";
    /// The same on the way out.
    pub const EXIT: &str = "[kernel exit]";
    /// Kernel code that could not be sampled or named.
    pub const HIDDEN: &str = "[kernel]";

    pub fn kernel(name: &str) -> Self {
        Self::Kernel(name.to_owned())
    }

    pub fn is_user(&self) -> bool {
        matches!(self, Self::User(_) | Self::Unnamed(_))
    }

    pub fn name(&self) -> String {
        match self {
            Self::User(name) | Self::Kernel(name) | Self::Syscall(name) => name.clone(),
            Self::Unnamed(file) => format!("[{file}]"),
        }
    }
}

/// A frame, and the index of the node that called it.
pub type StackNode = (Option<u32>, Frame);

/// Stacks that share their beginnings. A node stands for the stack that ends in it.
#[derive(Debug, Clone, Default)]
pub struct StackTree(IndexSet<StackNode>);

/// What the figures of a profile are for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Per {
    #[default]
    Run,
    Request,
    /// Of a server whose client does not tell its requests.
    ClientRun,
    Operation,
    Mebibyte,
}

impl Per {
    pub const MEBIBYTE: f64 = (1 << 20) as f64;

    /// The time is then a server's CPU time, and has no waiting in it.
    pub fn is_served(self) -> bool {
        matches!(self, Self::Request | Self::ClientRun)
    }
}

/// What sampling and counting found, for one row of one variant in one round.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub workload: String,
    /// The row that it explains. The workload need not have one of this name.
    pub metric: String,
    pub per: Per,
    /// The time that the workload itself gave while it was sampled.
    pub seconds: f64,
    /// The CPU time that the samples stand for.
    pub cpu: f64,
    /// Sampled by cycles, which also see code that runs with interrupts off.
    pub by_cycles: bool,
    /// A node's index counts first this many nodes of the file's earlier profiles, and then `nodes`.
    pub known: u32,
    pub nodes: Vec<StackNode>,
    /// A node, and the samples that ended in it.
    pub samples: Vec<(u32, u32)>,
    /// System calls by name, in the rounds that count them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calls: Option<BTreeMap<String, f64>>,
}

/// A profile in a dataset. Its samples index the dataset's stacks.
#[derive(Debug, Clone)]
pub struct Profiled {
    pub variant: u32,
    pub round: u32,
    pub profile: Profile,
}

impl StackTree {
    /// The node of this stack, outermost frame first.
    pub fn insert(&mut self, stack: impl IntoIterator<Item = Frame>) -> Option<u32> {
        let step = |caller, frame| Some(self.0.insert_full((caller, frame)).0 as u32);
        stack.into_iter().fold(None, step)
    }

    /// The frames of a node's stack, innermost first.
    pub fn frames(&self, node: u32) -> impl Iterator<Item = &Frame> {
        let get = |node: u32| self.0.get_index(node as usize);
        std::iter::successors(get(node), move |(caller, _)| get((*caller)?)).map(|(_, frame)| frame)
    }

    /// The same, outermost first.
    pub fn stack(&self, node: u32) -> Vec<Frame> {
        let mut stack = Vec::from_iter(self.frames(node).cloned());
        stack.reverse();
        stack
    }

    pub fn into_nodes(self) -> Vec<StackNode> {
        self.0.into_iter().collect()
    }

    /// Takes in another tree, and returns the index that each of its nodes has here.
    pub fn graft(&mut self, other: Self) -> Vec<u32> {
        let mut places = Vec::new();
        for (caller, frame) in other.0 {
            let caller = caller.map(|caller| places[caller as usize]);
            places.push(self.0.insert_full((caller, frame)).0 as u32);
        }
        places
    }

    /// A profile that stands alone, rewritten to repeat none of this tree's nodes.
    pub fn abridge(&self, mut profile: Profile) -> Profile {
        let (known, mut places) = (self.0.len() as u32, Vec::new());
        for (caller, frame) in std::mem::take(&mut profile.nodes) {
            let caller = caller.and_then(|caller| places.get(caller as usize).copied());
            let node = (caller, frame);
            places.push(match self.0.get_index_of(&node) {
                Some(place) => place as u32,
                None => {
                    profile.nodes.push(node);
                    known + profile.nodes.len() as u32 - 1
                }
            });
        }
        for (node, _) in &mut profile.samples {
            *node = places.get(*node as usize).copied().unwrap_or(*node);
        }
        Profile { known, ..profile }
    }

    /// Takes in a profile's new nodes, and gives it back with this tree's indices. None if it is damaged.
    pub fn absorb(&mut self, profile: &Profile) -> Option<Profile> {
        let mut figures = (profile.calls.iter().flat_map(BTreeMap::values))
            .chain([&profile.seconds, &profile.cpu]);
        if profile.known as usize > self.0.len() || figures.any(|figure| *figure < 0.0) {
            return None;
        }
        let place = |places: &[u32], node: u32| match node.checked_sub(profile.known) {
            None => Some(node),
            Some(own) => places.get(own as usize).copied(),
        };
        let mut places = Vec::new();
        for (caller, frame) in &profile.nodes {
            let caller = match caller {
                Some(caller) => Some(place(&places, *caller)?),
                None => None,
            };
            if caller.is_some_and(|caller| self.frames(caller).count() >= DEEPEST_STACK) {
                return None;
            }
            places.push(self.0.insert_full((caller, frame.clone())).0 as u32);
        }
        let sample = |&(node, count): &(u32, u32)| Some((place(&places, node)?, count));
        Some(Profile {
            known: self.0.len() as u32,
            nodes: Vec::new(),
            samples: profile.samples.iter().map(sample).collect::<Option<_>>()?,
            ..profile.clone()
        })
    }
}

impl Profile {
    pub fn sample_count(&self) -> f64 {
        (self.samples.iter().map(|(_, count)| f64::from(*count))).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn alone(stacks: &[&str]) -> Profile {
        let mut tree = StackTree::default();
        let mut sample = |stack: &str| {
            let frames = stack.split(';').map(|name| Frame::User(name.into()));
            (tree.insert(frames).unwrap(), 1)
        };
        Profile {
            samples: stacks.iter().map(|stack| sample(stack)).collect(),
            nodes: tree.into_nodes(),
            ..Profile::default()
        }
    }

    #[test]
    fn profiles_that_were_abridged_together_read_back_in_any_order() {
        let mut tree = StackTree::default();
        tree.absorb(&alone(&["main;a"])).unwrap();
        let stacks = [["main;a;b", "main;c"], ["main;c;d", "main;a"]];
        let abridged = stacks.map(|stacks| tree.abridge(alone(&stacks)));
        assert_eq!(abridged.each_ref().map(|own| own.nodes.len()), [2, 2]);
        for (profile, stacks) in abridged.iter().zip(stacks).rev() {
            let samples = tree.absorb(profile).unwrap().samples;
            let names = |node| Vec::from_iter(tree.stack(node).iter().map(Frame::name)).join(";");
            assert_eq!(Vec::from_iter(samples.iter().map(|s| names(s.0))), stacks);
        }
    }

    #[test]
    fn a_damaged_profile_is_refused() {
        let damages: [fn(&mut Profile); 4] = [
            |profile| profile.known = 9,
            |profile| profile.nodes[0].0 = Some(1),
            |profile| profile.samples[0].0 = 2,
            |profile| profile.cpu = -1.0,
        ];
        for damage in damages {
            let mut profile = alone(&["main;a"]);
            damage(&mut profile);
            assert_eq!(StackTree::default().absorb(&profile), None);
        }
        let endless = alone(&[&["f"; DEEPEST_STACK + 1].join(";")]);
        assert_eq!(StackTree::default().absorb(&endless), None);
    }
}
