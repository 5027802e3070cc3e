//! From call chains to stacks of names, each with the system call that it served.

use std::collections::HashMap;

use super::maps::{Maps, Spot};
use super::namer::Namer;
use super::names;
use super::symbols::UserCode;
use crate::record::profile::{DEEPEST_STACK, Frame, StackTree};

/// In a call chain, the kernel's and the user's addresses each follow a mark.
const KERNEL_MARK: u64 = -128_i64 as u64;
const USER_MARK: u64 = -512_i64 as u64;
const LOWEST_MARK: u64 = -4095_i64 as u64;

/// Beyond these, a profile keeps only the function and the system call of a stack.
const MOST_STACKS: usize = 1000;

/// Samples by stack, outermost frame first.
pub type StackCounts = HashMap<Vec<Frame>, u32>;

/// For each place that makes system calls, some of those calls, in proportion to their numbers.
pub type CallSites = HashMap<Spot, Vec<String>>;

/// A sample's addresses, innermost first.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Chain {
    kernel: Vec<u64>,
    user: Vec<Spot>,
}

impl Chain {
    pub fn new(addresses: &[u64], pid: u32, maps: &Maps) -> Self {
        let after = |mark| {
            let rest = addresses
                .iter()
                .skip_while(move |address| **address != mark);
            let own = rest.skip(1).take_while(|address| **address < LOWEST_MARK);
            // A caller's address is that of the next instruction, which may be another function's.
            let within = |(depth, at): (usize, &u64)| at.wrapping_sub(u64::from(depth > 0));
            own.take(DEEPEST_STACK / 2 - 2).enumerate().map(within)
        };
        Self {
            kernel: after(KERNEL_MARK).collect(),
            // Without frame pointers, the kernel takes any data for a caller.
            user: after(USER_MARK)
                .map_while(|at| maps.find(pid, at))
                .collect(),
        }
    }
}

/// Names `chains`, and adds them to `stacks`.
pub fn add_named(
    chains: &HashMap<Chain, u32>,
    namer: &mut Namer,
    counted: &CallSites,
    by_timer: bool,
    stacks: &mut StackCounts,
) {
    namer.learn_kernel(chains.keys().flat_map(|chain| chain.kernel.iter().copied()));
    let code = namer.in_files(chains.keys().flat_map(|chain| &chain.user));
    let named = chains.iter().map(|(chain, count)| {
        let kernel = Vec::from_iter(chain.kernel.iter().rev().map(|at| namer.in_kernel(*at)));
        let returns_to_call = |spot: &&Spot| code.get(*spot).is_some_and(|code| code.follows_call);
        (
            chain,
            kernel,
            chain.user.first().filter(returns_to_call),
            *count,
        )
    });
    let named = Vec::from_iter(named);
    // Where calls cannot be counted, the samples that show their call speak for those that do not.
    let mut sampled = CallSites::new();
    for (_, kernel, site, _) in &named {
        if let Some((site, call)) = site.zip(call_in(kernel)) {
            sampled.entry(site.clone()).or_default().push(call);
        }
    }
    let mut turns: HashMap<&Spot, usize> = HashMap::new();
    for (chain, mut kernel, site, count) in named {
        let own_call = call_in(&kernel);
        match kernel.last() {
            Some(Frame::Kernel(name)) if by_timer && names::ends_entry(name) => {
                kernel = vec![Frame::kernel(Frame::ENTRY)];
            }
            Some(Frame::Kernel(name)) if name == names::GENERATED && is_filter(&kernel) => {
                kernel.pop();
                kernel.push(Frame::kernel("[seccomp filter]"));
            }
            None if site.is_some() => kernel.push(Frame::kernel(Frame::EXIT)),
            _ => {}
        }
        kernel.dedup_by(|a, b| a == b && a.name() == Frame::HIDDEN);
        for _ in 0..count {
            // Entry and exit cost the same in every call, so a place's calls share them in turn.
            let in_turn = || {
                let calls = counted.get(site?).or(sampled.get(site?))?;
                let turn = turns
                    .entry(site?)
                    .or_insert(crate::random::number() as u16 as usize);
                // A large prime, so that a few samples already spread over all of them.
                *turn += 1_000_003;
                calls.get(turn.checked_rem(calls.len())?).cloned()
            };
            let call = own_call.clone().or_else(in_turn);
            *stacks
                .entry(stack(chain, &code, call, &kernel))
                .or_default() += 1;
        }
    }
}

fn stack(
    chain: &Chain,
    code: &HashMap<Spot, UserCode>,
    call: Option<String>,
    kernel: &[Frame],
) -> Vec<Frame> {
    let user = chain.user.iter().rev().filter_map(|spot| code.get(spot));
    let mut stack = Vec::from_iter(user.map(|code| code.frame.clone()));
    stack.dedup_by(|a, b| a == b && matches!(a, Frame::Unnamed(_)));
    stack.extend(call.map(Frame::Syscall));
    stack.extend_from_slice(kernel);
    if stack.is_empty() {
        stack.push(Frame::Unnamed("unknown".to_owned()));
    }
    stack
}

fn is_filter(kernel: &[Frame]) -> bool {
    (kernel.iter())
        .any(|frame| frame.name().contains("seccomp") || frame.name().contains("secure_computing"))
}

fn call_in(kernel: &[Frame]) -> Option<String> {
    kernel.iter().find_map(|frame| match frame {
        Frame::Kernel(function) => names::call_of(function).map(str::to_owned),
        _ => None,
    })
}

/// The stacks as a tree, and the samples of its nodes.
pub fn tree(stacks: StackCounts) -> (StackTree, Vec<(u32, u32)>) {
    let mut stacks = Vec::from_iter(stacks);
    stacks.sort_by(|(a, first), (b, second)| (second, a).cmp(&(first, b)));
    let (mut tree, mut samples) = (StackTree::default(), indexmap::IndexMap::new());
    for (rank, (mut stack, count)) in stacks.into_iter().enumerate() {
        if rank >= MOST_STACKS {
            let function = stack.pop();
            stack.retain(|frame| matches!(frame, Frame::Syscall(_)));
            stack.insert(0, Frame::User("[rare stacks]".to_owned()));
            stack.extend(function);
        }
        if let Some(node) = tree.insert(stack) {
            *samples.entry(node).or_default() += count;
        }
    }
    (tree, samples.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::super::maps::{MapChange, Region};
    use super::*;

    #[test]
    fn a_chain_ends_where_its_callers_are_no_code() {
        let mut maps = Maps::default();
        let region = Region {
            addresses: 0x1000..0x2000,
            offset: 0x500,
            file: Default::default(),
        };
        maps.change(MapChange::Mapped(1, region));
        maps.change(MapChange::Fork {
            parent: 1,
            child: 2,
        });
        maps.change(MapChange::Exec(1));
        let addresses = [KERNEL_MARK, 90, 80, USER_MARK, 0x1010, 0x1020, 7, 0x1030];
        let chain = Chain::new(&addresses, 2, &maps);
        assert_eq!(chain.kernel, [90, 79]);
        assert_eq!(
            Vec::from_iter(chain.user.iter().map(|spot| spot.1)),
            [0x510, 0x51f]
        );
        assert!(Chain::new(&addresses, 1, &maps).user.is_empty());
    }

    #[test]
    fn rare_stacks_keep_their_function_and_their_call() {
        let stack = |caller: usize| {
            let (call, function) = (Frame::Syscall("read".into()), Frame::kernel("copy"));
            (vec![Frame::User(caller.to_string()), call, function], 1)
        };
        let (tree, samples) = tree((0..MOST_STACKS + 50).map(stack).collect());
        let (node, count) = samples[MOST_STACKS];
        assert_eq!((samples.len(), count), (MOST_STACKS + 1, 50));
        let names = Vec::from_iter(tree.frames(node).map(Frame::name));
        assert_eq!(names, ["copy", "read", "[rare stacks]"]);
    }
}
