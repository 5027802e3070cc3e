//! The process that holds the symbols, from both ends. The kernel's alone take over 10 MB, and
//! whatever the agent holds counts towards the peak memory of each command that it starts.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::maps::{CodeFile, Spot};
use super::symbols::{Symbols, UserCode};
use crate::agent::process::{self, Child};
use crate::error::{Context, Result};
use crate::record::profile::Frame;

#[derive(Serialize, Deserialize)]
enum NameRequest {
    Kernel(Vec<u64>),
    File(CodeFile, Vec<u64>),
}

/// The agent's end.
pub struct Namer {
    _process: Child,
    line: BufReader<UnixStream>,
    kernel: HashMap<u64, Frame>,
    /// The kernel gives this user no addresses.
    pub kernel_is_hidden: bool,
    pub has_died: bool,
}

impl Namer {
    pub fn start() -> Result<Self> {
        let (line, theirs) = UnixStream::pair().cannot("create a socket")?;
        let output = theirs.try_clone().cannot("create a socket")?;
        let mut command = process::myself("namer")?;
        (command.stdin(OwnedFd::from(theirs))).stdout(OwnedFd::from(output));
        let mut namer = Self {
            _process: Child::start(&mut command)?,
            line: BufReader::new(line),
            kernel: HashMap::new(),
            kernel_is_hidden: false,
            has_died: false,
        };
        drop(command);
        // Guests then read their symbols at once, and not in their turns.
        namer.learn_kernel([0].into_iter());
        Ok(namer)
    }

    fn ask<T: DeserializeOwned>(&mut self, request: &NameRequest) -> Option<T> {
        // A path that is not UTF-8 cannot be sent.
        let (question, mut answer) = (serde_json::to_string(request).ok()? + "\n", String::new());
        let sent = self.line.get_mut().write_all(question.as_bytes());
        self.has_died |= !matches!(
            sent.and_then(|()| self.line.read_line(&mut answer)),
            Ok(1..)
        );
        serde_json::from_str(&answer).ok()
    }

    /// Looks up all of these at once, for `in_kernel`.
    pub fn learn_kernel(&mut self, addresses: impl Iterator<Item = u64>) {
        let new = HashSet::<u64>::from_iter(addresses.filter(|at| !self.kernel.contains_key(at)));
        let new = Vec::from_iter(new);
        if new.is_empty() || self.kernel_is_hidden {
            return;
        }
        match self.ask::<Option<Vec<String>>>(&NameRequest::Kernel(new.clone())) {
            Some(Some(names)) => {
                (self.kernel).extend(new.into_iter().zip(names.into_iter().map(Frame::Kernel)));
            }
            answer => self.kernel_is_hidden = answer.is_some(),
        }
    }

    pub fn in_kernel(&self, address: u64) -> Frame {
        (self.kernel.get(&address).cloned()).unwrap_or_else(|| Frame::kernel(Frame::HIDDEN))
    }

    /// Nothing is kept, because a hook may rebuild a program between two runs.
    pub fn in_files<'a>(
        &mut self,
        spots: impl Iterator<Item = &'a Spot>,
    ) -> HashMap<Spot, UserCode> {
        let mut files: HashMap<&Rc<CodeFile>, HashSet<u64>> = HashMap::new();
        for (file, offset) in spots {
            files.entry(file).or_default().insert(*offset);
        }
        let mut known = HashMap::new();
        for (file, offsets) in files {
            let offsets = Vec::from_iter(offsets);
            let request = NameRequest::File(CodeFile::clone(file), offsets.clone());
            let mut found = self.ask::<Vec<_>>(&request).into_iter().flatten();
            for offset in offsets {
                let code = found
                    .next()
                    .unwrap_or_else(|| UserCode::unnamed(&file.path));
                known.insert((Rc::clone(file), offset), code);
            }
        }
        known
    }
}

/// The other end: answers until its input ends.
pub fn serve_names() -> Result<()> {
    let mut symbols = Symbols::new();
    for line in io::stdin().lines().map_while(io::Result::ok) {
        let answer = match serde_json::from_str(&line).cannot("read the agent's question")? {
            NameRequest::Kernel(addresses) => json!(symbols.in_kernel(&addresses)),
            NameRequest::File(file, offsets) => json!(symbols.in_file(&file, &offsets)),
        };
        let sent = io::stdout().write_all(format!("{answer}\n").as_bytes());
        sent.cannot("reach the agent")?;
    }
    Ok(())
}
