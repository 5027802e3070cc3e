use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use crate::agent::workload::server::installed::ServerFolder;
use crate::error::{Context, Error, Result};

/// Redis's own counts.
pub struct ServerCounts {
    pub requests: u64,
    pub errors: u64,
    /// Changes with each fork.
    pub forks: u64,
}

/// A line to Redis from outside its network.
pub struct ControlSocket {
    socket: BufReader<UnixStream>,
    timeout: Duration,
}

impl ControlSocket {
    pub fn open(folder: &ServerFolder, password: &str, timeout: Duration) -> Result<Self> {
        // A socket's path is short, and the folder's may be long.
        let data = std::fs::File::open(folder.data()).cannot("open Redis's folder")?;
        let path = format!("/proc/self/fd/{}/control", data.as_raw_fd());
        let start = Instant::now();
        let socket = loop {
            match UnixStream::connect(&path) {
                // It opens its port a moment earlier.
                Err(_) if start.elapsed() < timeout && !crate::agent::process::stopping() => {
                    std::thread::sleep(Duration::from_millis(10));
                }
                connected => break connected.cannot("reach Redis")?,
            }
        };
        socket
            .set_read_timeout(Some(timeout))
            .cannot("reach Redis")?;
        let mut control = Self {
            socket: BufReader::new(socket),
            timeout,
        };
        control.say(&format!("AUTH {password}"))?;
        Ok(control)
    }

    /// The lines of the reply, whose end is known by the PING that follows.
    pub fn say(&mut self, command: &str) -> Result<Vec<String>> {
        let request = format!("{command}\r\nPING\r\n");
        self.socket
            .get_mut()
            .write_all(request.as_bytes())
            .cannot("write to Redis")?;
        let mut lines = Vec::new();
        for line in (&mut self.socket).lines() {
            match line.cannot("get an answer from Redis")? {
                line if line == "+PONG" => return Ok(lines),
                line if line.starts_with('-') => {
                    return Err(Error::failed(format!("Redis answered `{line}`")));
                }
                line => lines.push(line),
            }
        }
        Err(Error::failed("Redis closed the connection"))
    }

    /// Waits until Redis has taken over the file of a rewrite, which it looks for ten times a second.
    /// Returns that file's bytes.
    pub fn settle(&mut self) -> Result<u64> {
        let start = Instant::now();
        loop {
            // The whole INFO would cost the server more, and is billed to the requests.
            let info = self.say("INFO persistence")?;
            if field(&info, "aof_rewrite_in_progress") == 0 || start.elapsed() >= self.timeout {
                return Ok(field(&info, "aof_current_size"));
            }
            std::thread::sleep(Duration::from_millis(10) + start.elapsed() / 4);
        }
    }

    /// Once it has settled.
    pub fn counts(&mut self) -> Result<ServerCounts> {
        self.settle()?;
        let info = self.say("INFO stats")?;
        Ok(ServerCounts {
            requests: field(&info, "total_commands_processed"),
            errors: field(&info, "total_error_replies"),
            // Redis 6.0 has no count, and no two forks take equally long.
            forks: field(&info, "total_forks") + field(&info, "latest_fork_usec"),
        })
    }
}

fn field(info: &[String], name: &str) -> u64 {
    let value = |line: &String| line.strip_prefix(name)?.strip_prefix(':')?.parse().ok();
    info.iter().find_map(value).unwrap_or(0)
}
