//! Booting a guest, and then standing between the controller and the agent in it.

use std::io::Write;

use serde::Serialize;

use super::{Connection, Reply, Request, encode};
use crate::agent::guest::{self, Guest, GuestBoot};
use crate::agent::process;
use crate::error::{Context, Error, Result};

/// Relays until the controller or the guest has gone, and returns the agent's last words.
pub fn host(order: &GuestBoot, connection: &mut Connection) -> Error {
    let relayed = relay(order, connection);
    // Or a request that is meant for the guest would be served on its host.
    process::stop();
    relayed
        .err()
        .unwrap_or(Error::failed("the guest has ended"))
}

fn relay(order: &GuestBoot, connection: &mut Connection) -> Result<()> {
    let (guest, booted) = guest::boot(order, &line(&Request::Hello)?)?;
    let requests = guest.requests()?;
    connection.send(&Reply::Done(encode(booted)?))?;
    let replies = std::thread::Builder::new()
        .spawn(|| forward_replies(guest))
        .cannot("start a thread")?;
    while let Some(request) = connection.receive() {
        if !requests.send(&line(&request?)?) {
            break;
        }
    }
    // If the controller has gone, the connection has ended QEMU, and with it the thread.
    let _ = replies.join();
    Ok(())
}

/// The guest's end is the answer to the request that waits, or else to the next one.
fn forward_replies(mut guest: Guest) -> Result<()> {
    let forward = |line: &[u8]| {
        std::io::stdout()
            .write_all(line)
            .cannot("reach the controller")
    };
    loop {
        match guest.reply() {
            Ok(reply) => forward(&reply)?,
            Err(error) => {
                drop(guest);
                return forward(&line(&Reply::Failed(error))?);
            }
        }
    }
}

fn line(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message).cannot("encode a message")?;
    line.push(b'\n');
    Ok(line)
}
