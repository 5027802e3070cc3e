//! Orders to QEMU itself, in its machine protocol.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

pub struct Monitor {
    socket: BufReader<UnixStream>,
    greeted: bool,
}

impl Monitor {
    pub fn new(socket: UnixStream) -> Self {
        Self {
            socket: BufReader::new(socket),
            greeted: false,
        }
    }

    /// Returns once QEMU has obeyed. If it has gone, the guest's watch says why.
    pub fn order(&mut self, command: &str) {
        if !std::mem::replace(&mut self.greeted, true) {
            self.order("qmp_capabilities");
        }
        let line = format!("{}\n", json!({ "execute": command }));
        let _ = self.socket.get_ref().write_all(line.as_bytes());
        let lines = (&mut self.socket).lines().map_while(Result::ok);
        // The others are events.
        let is_answer = |it: Value| it.get("return").or(it.get("error")).is_some();
        lines
            .flat_map(|line| serde_json::from_str(&line))
            .any(is_answer);
    }
}
