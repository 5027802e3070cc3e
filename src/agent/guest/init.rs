//! The guest's first process. It builds the root, starts the agent and sends heartbeats.

use std::fs::File;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Resource, Rlimit, WaitOptions, setrlimit, wait};
use rustix::system::{RebootCommand, finit_module, reboot, sethostname};

use super::initramfs::{INIT_SETTINGS, InitSettings};
use super::qemu::{AGENT_PORT, HEARTBEAT_PORT};
use super::{mounts, network};
use crate::agent::process::raise_loopback;
use crate::error::{Context, Error, Result};

/// Rare enough to cost a measurement nothing.
const HEARTBEAT: Duration = Duration::from_secs(2);

/// Returns only outside a guest. In one, it hands the error that ends it to `report`.
pub fn init(report: impl FnOnce(&Error)) -> Error {
    let settings = std::fs::read(INIT_SETTINGS)
        .ok()
        .filter(|_| std::process::id() == 1);
    let Some(settings) = settings.and_then(|settings| serde_json::from_slice(&settings).ok())
    else {
        return Error::usage("this is the init of a guest").hint("use `spectax run --vm`");
    };
    let Err(error) = run(&settings);
    report(&error);
    let _ = rustix::termios::tcdrain(std::io::stderr());
    // That ends QEMU. Exiting would too, but bury the error under a panic's trace.
    let _ = reboot(RebootCommand::Restart);
    error
}

fn run(settings: &InitSettings) -> Result<std::convert::Infallible> {
    for module in &settings.modules {
        load(module)?;
    }
    mounts::kernel_files(Path::new("/"))?;
    let (agent_port, mut heartbeat) = (port(AGENT_PORT)?, port(HEARTBEAT_PORT)?);
    mounts::switch_root(settings.share, &device("vda", "")?)?;
    raise_loopback().cannot("bring up loopback")?;
    if settings.has_card {
        network::raise_card().cannot("bring up the network card")?;
    }
    sethostname(&settings.host_name).cannot("set the host name")?;
    let (current, maximum) = settings.open_files;
    // The host may allow more than this kernel does, whose default then stays.
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });

    let cmdline = std::fs::read("/proc/cmdline").cannot("read /proc/cmdline")?;
    heartbeat.write_all(&cmdline).cannot("reach the host")?;
    let agent = start_agent(settings, agent_port)?;
    let beat = move || {
        while heartbeat.write_all(b"\n").is_ok() {
            std::thread::sleep(HEARTBEAT);
        }
    };
    std::thread::Builder::new()
        .spawn(beat)
        .cannot("start a thread")?;
    loop {
        let ended = retry_on_intr(|| wait(WaitOptions::empty())).cannot("wait for the agent")?;
        if let Some((_, status)) = ended.filter(|(pid, _)| *pid == agent) {
            let status = ExitStatus::from_raw(status.as_raw());
            return Err(Error::failed(format!("the agent ended ({status})")));
        }
    }
}

fn load(module: &Path) -> Result<()> {
    let action = format!("load {}", module.file_name().unwrap_or_default().display());
    match finit_module(File::open(module).cannot(&action)?, c"", 0) {
        Ok(()) | Err(Errno::EXIST) => std::fs::remove_file(module).cannot(&action),
        Err(cause) => Err(cause).cannot(&action),
    }
}

/// Drivers find their devices in the background.
fn device(prefix: &str, suffix: &str) -> Result<PathBuf> {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(60) {
        let mut entries = std::fs::read_dir("/dev").cannot("list /dev")?.flatten();
        if let Some(entry) = entries.find(|entry| {
            let name = entry.file_name();
            let name = name.to_string_lossy();
            name.starts_with(prefix) && name.ends_with(suffix)
        }) {
            return Ok(entry.path());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Err(Error::failed(format!(
        "no device /dev/{prefix}*{suffix} appeared"
    )))
}

fn port(number: u32) -> Result<File> {
    let path = device("vport", &format!("p{number}"))?;
    // Until the host's end is connected, a read finds the end of the input, but a write waits.
    let port = File::options().read(true).write(true).open(&path);
    port.and_then(|mut port| port.write_all(b"\n").map(|()| port))
        .cannot(format_args!("open {}", path.display()))
}

fn start_agent(settings: &InitSettings, port: File) -> Result<Pid> {
    let folder = Path::new(&settings.folder);
    std::env::set_current_dir(folder).cannot(format_args!("enter {}", folder.display()))?;
    let mut words = settings
        .agent
        .iter()
        .map(PathBuf::as_path)
        .chain(["agent".as_ref()]);
    let agent = Command::new(words.next().unwrap_or(Path::new("")))
        .args(words)
        .env_clear()
        .envs(settings.environment.iter().cloned())
        .env("TMPDIR", mounts::TEMPORARY)
        .stdin(port.try_clone().cannot("duplicate a file descriptor")?)
        .stdout(port)
        .spawn()
        .cannot("start the agent")?;
    Ok(Pid::from_child(&agent))
}
