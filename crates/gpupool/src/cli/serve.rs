//! `gpupool serve` and `gpupool keygen`.

use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use clap::Args;
use gpupool_mesh::PORT;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::{Exit, Session};
use crate::{Error, ErrorKind, Key, Observer, Result, WorkerSettings};

#[derive(Args)]
pub struct Arguments {
    /// Listen on this address. Use 0.0.0.0:8320 to let other hosts in
    #[arg(long, default_value = "127.0.0.1:8320", value_parser = address, value_name = "ADDRESS")]
    listen: SocketAddr,
    /// The most GiB of clients' inputs and outputs to hold at once [default: half of the host's memory]
    #[arg(long, value_parser = gibibytes, value_name = "GIB")]
    memory: Option<u64>,
    /// Run clients' own CUDA kernels, each job in a process of its own
    #[arg(long)]
    allow_kernels: bool,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(host) = text.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Ok((host, PORT).into());
    }
    let found =
        if text.contains(':') { text.to_socket_addrs() } else { (text, PORT).to_socket_addrs() };
    let mut found = found.map_err(|why| format!("{why}: use HOST:PORT, such as 0.0.0.0:8320"))?;
    found.next().ok_or_else(|| "that name has no address".into())
}

fn gibibytes(text: &str) -> Result<u64, String> {
    let count = text.parse::<f64>().ok().filter(|count| (0.001..1e9).contains(count));
    let count = count.ok_or("use a number of GiB, such as 16 or 0.5")?;
    Ok((count * (1u64 << 30) as f64) as u64)
}

/// What a worker takes from `GPUPOOL_DEVICES` or a profile, whose `tcp://` entries are for jobs.
pub fn without_workers(devices: &str) -> String {
    let is_local = |entry: &&str| !entry.is_empty() && !entry.to_lowercase().starts_with("tcp://");
    let local: Vec<_> = devices.split(',').map(str::trim).filter(is_local).collect();
    if local.is_empty() { "auto".into() } else { local.join(",") }
}

pub fn keygen(path: &Path, session: &Session) -> Result<Exit> {
    if path == "-" {
        return Err(Error::input("a key goes only to a file").in_file(path));
    }
    make_key(path, &session.observer()).and_then(|()| session.print_made(path))
}

fn make_key(path: &Path, observer: &Observer) -> Result<()> {
    Key::generate()?.write(path)?;
    observer.notice(format!(
        "made the key {0}. Every host of the pool needs a copy that only its user can read:\n    \
         ssh HOST mkdir -p .config/gpupool && scp -p {0} HOST:.config/gpupool/key",
        path.display()
    ));
    Ok(())
}

/// The key that `--key` names, or else the default one, which the first start makes.
fn key(session: &Session) -> Result<Key> {
    if let Some(path) = &session.settings.key {
        return Key::read(path);
    }
    let path = Key::default_path()?;
    if !path.exists() {
        let made = make_key(&path, &session.observer());
        // Workers that share a home folder may start at once, and the first key counts.
        if !path.exists() {
            made?;
        }
    }
    Key::read(&path)
}

/// `own_command` starts this same gpupool.
pub fn run(arguments: Arguments, session: &Session, own_command: &[OsString]) -> Result<Exit> {
    let (observer, stop) = (session.observer(), Arc::new(AtomicBool::new(false)));
    let system = |error| Error::new(ErrorKind::System, error);
    // Asked now, since an upgrade may replace the file while this runs.
    let program = std::env::current_exe().map_err(system)?;
    for signal in [SIGINT, SIGTERM] {
        // The first signal drains, and the second does not wait.
        flag::register_conditional_shutdown(signal, 128 + signal, stop.clone()).map_err(system)?;
        flag::register(signal, stop.clone()).map_err(system)?;
    }
    let sandbox = arguments.allow_kernels.then(|| crate::sandbox(own_command));
    let settings =
        WorkerSettings { sandbox, listen: arguments.listen, memory_bytes: arguments.memory };
    let worker = crate::serve(&session.settings.devices, &key(session)?, &settings, &observer)?;
    let ids: Vec<_> = worker.devices().into_iter().map(|device| device.id).collect();
    observer.notice(format!("serving {} on {}", ids.join(", "), worker.address()));
    if worker.address().ip().is_loopback() {
        observer.notice(format!(
            "only this host can connect; for others, use --listen 0.0.0.0:{}",
            worker.address().port()
        ));
    }
    match worker.serve_until(|| stop.load(Relaxed)) {
        Err(error) if !stop.load(Relaxed) => {
            observer.notice(format!("restarting after {error}"));
            // The process's own arguments, which under Python start with the interpreter's.
            let mut arguments = std::env::args_os();
            let name = arguments.next().unwrap_or_default();
            Err(system(Command::new(program).arg0(name).args(arguments).exec())
                .at("cannot restart"))
        }
        served => served.map(|()| Exit::Done),
    }
}
