//! SET and GET on random keys, byte for byte as `redis-benchmark -r KEYS` sends them.

use std::io;
use std::net::TcpStream;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::dialogue::{Dialect, Dice, Heard, Script, exchange};

/// The parts of the load.
pub const SETS: usize = 0;
pub const GETS: usize = 1;

/// By part, with zeros where the key's number goes.
const COMMANDS: [&[u8]; 2] = [
    b"*3\r\n$3\r\nSET\r\n$16\r\nkey:000000000000\r\n$3\r\nxxx\r\n",
    b"*2\r\n$3\r\nGET\r\n$16\r\nkey:000000000000\r\n",
];
const LAST_DIGIT: usize = 33;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Keys {
    /// Under 10¹².
    pub count: u64,
    pub pipeline: usize,
}

impl Dialect for Keys {
    type Session = ();

    fn log_in(&self, stream: &mut TcpStream, password: &str) -> io::Result<Option<()>> {
        let request = format!("AUTH {password}\r\n");
        let reply = exchange(stream, request.as_bytes(), |input| {
            Some(Self::reply(input)?.length)
        })?;
        let fault = Self::reply(&reply).and_then(|heard| heard.fault);
        fault.map_or(Ok(Some(())), |fault| Err(io::Error::other(fault)))
    }

    fn transaction(&self, (): &(), part: usize, dice: &mut Dice, script: &mut Script) {
        for _ in 0..self.pipeline {
            let mut place = script.bytes.len() + LAST_DIGIT;
            script.bytes.extend_from_slice(COMMANDS[part.min(GETS)]);
            let mut key = dice.random_range(0..self.count);
            while key > 0 {
                script.bytes[place] += (key % 10) as u8;
                (key, place) = (key / 10, place - 1);
            }
        }
        script.end_step();
    }

    fn reply(input: &[u8]) -> Option<Heard> {
        let (length, fault) = match input {
            [b'+', b'O', b'K', b'\r', b'\n', ..] | [b'$', b'-', b'1', b'\r', b'\n', ..] => {
                (5, None)
            }
            [b'$', b'3', b'\r', b'\n', ..] => (input.get(..9)?.len(), None),
            _ => {
                let end = input.iter().position(|byte| *byte == b'\n')?;
                let line = String::from_utf8_lossy(&input[..end]);
                (
                    end + 1,
                    Some(line.trim_start_matches('-').trim_end().to_owned()),
                )
            }
        };
        Some(Heard { length, fault })
    }

    fn pipeline(&self) -> usize {
        self.pipeline
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::super::dialogue::assert_whole_only_at_its_end;
    use super::*;

    #[test]
    fn keys_cover_their_range() {
        let (count, pipeline) = (12, 500);
        let mut script = Script::default();
        Keys { count, pipeline }.transaction(&(), GETS, &mut Dice::seed_from_u64(1), &mut script);
        let text = String::from_utf8(script.bytes).unwrap();
        let sent = |key| {
            text.matches(&format!("GET\r\n$16\r\nkey:{key:012}\r\n"))
                .count()
        };
        let counts = Vec::from_iter((0..count).map(sent));
        assert!(!counts.contains(&0) && counts.iter().sum::<usize>() == pipeline);
    }

    #[test]
    fn replies() {
        for good in ["+OK\r\n", "$-1\r\n", "$3\r\nxxx\r\n"] {
            assert_whole_only_at_its_end::<Keys>(good.as_bytes(), None);
        }
        assert_whole_only_at_its_end::<Keys>(b"-OOM no room\r\n", Some("OOM no room"));
    }
}
