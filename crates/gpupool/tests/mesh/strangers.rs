//! What a worker does with connections that it must refuse, while it works for a real client.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use gpupool::Key;
use gpupool_mesh::protocol::{self, command::Command};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use crate::process::{Process, home_with_key, traced};

/// The most memory that a process has ever had, in KiB.
fn peak_memory(process: &Process) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

/// Waits for the worker to hang up, having sent at most a TLS alert.
#[track_caller]
fn assert_closed(mut socket: TcpStream) {
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    match socket.read_to_end(&mut Vec::new()) {
        Ok(answer) => assert!(answer <= 7),
        Err(error) => assert_eq!(error.kind(), ErrorKind::ConnectionReset),
    }
}

fn send(worker: SocketAddr, bytes: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(worker).unwrap();
    // The worker may hang up before the end.
    let _ = socket.write_all(bytes);
    socket
}

async fn send_oversized(key: &Key, worker: SocketAddr) -> tonic::Status {
    let data = protocol::Data { inline: vec![0; 200 << 20].into(), ..Default::default() };
    let open = protocol::Open { description: Some(data), ..Default::default() };
    let commands = stream::iter([protocol::Command { command: Some(Command::Open(open)) }]);
    let mut client = protocol::connect(key, worker).await.unwrap();
    let events = client.run(commands.chain(stream::pending())).await.unwrap().into_inner();
    std::pin::pin!(events.filter_map(|event| async { event.err() })).next().await.unwrap()
}

#[test]
fn strangers_are_refused_in_bounded_memory_while_a_job_goes_on() {
    let home = home_with_key();
    let (worker, entry) = Process::worker(&home, "cpu@1");
    let address: SocketAddr = entry[6..].parse().unwrap();
    let endless = format!("search labs --length 60 --json --key key --devices {entry}");
    let mut client = Process::start(traced(home.command(&endless)));
    client.hear(&["chunk"]);
    let before = peak_memory(&worker);

    assert_eq!(home.run("keygen other").code, 0);
    home.run(&format!("devices --key other --devices {entry}")).fails(3, "it has another key");
    assert_closed(send(address, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"));
    assert_closed(send(address, b"GET / HTTP/1.1\r\n\r\n"));
    let mut junk = vec![0; 4 << 20];
    for seed in 0..20 {
        fastrand::Rng::with_seed(seed).fill(&mut junk);
        assert_closed(send(address, &junk));
    }
    let key = Key::read(&home.path("key")).unwrap();
    let status = tokio::runtime::Runtime::new().unwrap().block_on(send_oversized(&key, address));
    assert_eq!(status.code(), tonic::Code::OutOfRange, "{status}");

    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    // Some say nothing, and some stop within their first record.
    for greeting in [&b""[..], b"\x16\x03\x01\x10\x00\x01"] {
        let idle: Vec<_> = (0..1000).map(|_| send(address, greeting)).collect();
        let small =
            home.run(&format!("search labs --length 20 --json --key key --devices {entry}"));
        assert_eq!(small.json(0)["result"]["best"][0]["score"], "26");
        assert!(std::fs::read_dir(format!("/proc/{}/fd", worker.id())).unwrap().count() < 600);
        idle.into_iter().for_each(assert_closed);
    }

    let growth = peak_memory(&worker) - before;
    println!("the worker's peak memory grew by {growth} KiB");
    assert!(growth < 32 << 10);
    client.signal(Signal::INT);
    let ran = client.finish();
    assert!(ran.code == 130 && !ran.stderr.contains("no device is left"), "{}", ran.stderr);
}
