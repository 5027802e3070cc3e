//! Booting a guest, and then standing between the controller and the agent in it.

use std::io::Write;

use super::connection::Connection;
use crate::agent::guest::{self, Guest};
use crate::agent::process;
use crate::agent::protocol::{BootGuest, Call, Greet, Reply, Request, line};
use crate::error::{Context, Error, Result};

/// Relays until the controller or the guest has gone, and returns the agent's last words.
pub fn host(call: &BootGuest, connection: &mut Connection) -> Error {
    let relayed = relay(call, connection);
    // Or a request that is meant for the guest would be served on its host.
    process::stop();
    relayed
        .err()
        .unwrap_or(Error::failed("the guest has ended"))
}

fn relay(call: &BootGuest, connection: &mut Connection) -> Result<()> {
    let (mut guest, booted) = guest::boot(&call.order, &line(&Request::from(Greet {}))?)?;
    let requests = guest.requests()?;
    let mut hold = guest.hold(&call.order.cpus)?;
    connection.send(&Reply::Done(call.answer(booted)?))?;
    let replies = std::thread::Builder::new()
        .spawn(|| forward_replies(guest))
        .cannot("start a thread")?;
    while let Some(request) = connection.receive() {
        match request? {
            Request::HoldGuest(call) => {
                connection.send(&Reply::Done(call.answer(hold.hold()?)?))?
            }
            Request::Pause => {
                hold.pause();
                connection.send(&Reply::Paused {})?;
            }
            Request::GoOn => hold.go_on(),
            request => {
                hold.release(matches!(request, Request::Helped(_)));
                if !requests.send(&line(&request)?) {
                    break;
                }
            }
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
