//! Finding out whether KVM works. `/dev/kvm` may open and then hang a guest, and no deadline tells
//! that from a slow machine both soon and surely. So an emulated guest starts too, and the first
//! to answer stays.

use std::time::{Duration, Instant};

use super::{Accel, Guest};
use crate::error::{Error, ErrorKind, Result};

const HEAD_START: Duration = Duration::from_secs(3);

enum Racer {
    Waiting,
    Booting(Box<Guest>),
    Ready(Box<Guest>),
    Out(Error),
}

impl Racer {
    fn advance(self, start: impl FnOnce() -> Result<Guest>) -> Result<Self> {
        let moved = match self {
            Self::Waiting => start().map(|guest| Self::Booting(guest.into())),
            Self::Booting(mut guest) => guest.is_ready().map(|is_ready| match is_ready {
                true => Self::Ready(guest),
                false => Self::Booting(guest),
            }),
            done => Ok(done),
        };
        moved.or_else(|error| match error.kind {
            ErrorKind::Interrupted => Err(error),
            _ => Ok(Self::Out(error)),
        })
    }
}

/// The guest that answered first, and why that is not KVM's.
pub fn race(start: impl Fn(Accel) -> Result<Guest>) -> Result<(Guest, Accel, Option<String>)> {
    let (mut native, mut emulated) = (Racer::Waiting, Racer::Waiting);
    let started = Instant::now();
    loop {
        native = native.advance(|| start(Accel::Kvm))?;
        if let Racer::Ready(guest) = native {
            return Ok((*guest, Accel::Kvm, None));
        }
        if matches!(native, Racer::Out(_)) || started.elapsed() >= HEAD_START {
            emulated = emulated.advance(|| start(Accel::Tcg))?;
        }
        (native, emulated) = match (native, emulated) {
            (Racer::Out(error), Racer::Ready(guest)) => {
                let why = with_complaint("a guest under KVM failed to boot", &error.message);
                return Ok((*guest, Accel::Tcg, Some(why)));
            }
            (Racer::Booting(silent), Racer::Ready(guest)) => {
                let why = with_complaint("a guest under KVM gave no answer", &silent.console());
                return Ok((*guest, Accel::Tcg, Some(why)));
            }
            (Racer::Out(native), Racer::Out(mut error)) => {
                let own = with_complaint("and so did a guest under KVM", &native.message);
                error.message = format!(
                    "{}\nthat guest was emulated; it failed, {own}",
                    error.message
                );
                return Err(error);
            }
            going => going,
        };
    }
}

/// `what`, with QEMU's first line about KVM. It goes into the results file, so paths are left out.
fn with_complaint(what: &str, console: &str) -> String {
    let mut lines = console.lines().map(|line| {
        let line = line.trim_start_matches([' ', '|']);
        let is_qemus = |(program, _): &(&str, &str)| program.contains("qemu");
        line.split_once(": ")
            .filter(is_qemus)
            .map_or(line, |(_, rest)| rest)
    });
    let Some(line) = lines.find(|line| line.to_lowercase().contains("kvm")) else {
        return what.to_owned();
    };
    let words =
        (line.split_whitespace()).filter(|word| !word.replace("/dev/kvm", "").contains('/'));
    format!("{what}: {:.200}", crate::prose::join(words, " "))
}
