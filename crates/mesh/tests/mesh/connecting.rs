//! Who gets in, and what the others are told.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use gpupool_mesh::Key;
use gpupool_mesh::protocol::{
    self, Channel, command::Command, event::Event, worker_client::WorkerClient,
};
use gpupool_runtime::device::Report;
use gpupool_runtime::{Error, ErrorKind};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tonic::{Code, Status};

use crate::relay::Relay;
use crate::rig::*;

#[track_caller]
fn refused(key: &Key, list: &str, kind: ErrorKind, message: &str) {
    let error = connect(key, list).err().unwrap();
    assert!(error.kind() == kind && error.to_string().contains(message), "{error:?}");
}

#[test]
fn a_list_names_all_of_a_workers_devices_or_one() {
    let worker = worker(plain());
    let at = format!("tcp://{}", worker.address());
    for list in [at.clone(), format!("{at}/CPU")] {
        let devices = connect(&KEY, &list).unwrap();
        let [device] = &devices[..] else { panic!() };
        assert_eq!(device.info().id, format!("{at}/cpu"));
        assert_eq!(device.info().host, Some(worker.address().to_string()));
        assert!(!device.latency().is_zero());
    }
    let missing = format!("{at}/cuda:0: no such device; the worker has cpu");
    refused(&KEY, &format!("{at}/cuda:0"), ErrorKind::Device, &missing);
    refused(&KEY, &format!("{at},{at}/cpu"), ErrorKind::Input, "twice");
    refused(&KEY, "tcp://localhost:port", ErrorKind::Input, "no address");
}

#[test]
fn a_worker_that_is_missing_or_silent_is_an_error() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let list = format!("tcp://{}", silent.local_addr().unwrap());
    refused(&KEY, &list, ErrorKind::Device, &format!("{list}: no answer for 5 s"));

    // Bound, so that the port stays this test's, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let list = format!("tcp://{}", closed.local_addr().unwrap());
    refused(&KEY, &list, ErrorKind::Device, &format!("{list}: nothing listens there"));
}

#[test]
fn a_client_refuses_a_worker_with_another_key() {
    let worker = worker(plain());
    let list = format!("tcp://{}", worker.address());
    refused(&Key::generate().unwrap(), &list, ErrorKind::Device, "it has another key");
}

#[test]
fn another_version_is_refused_at_the_start_and_on_return() {
    let (old, new) = (worker(plain()), worker_with(plain(), 2, None));
    refused(&KEY, &format!("tcp://{}", new.address()), ErrorKind::Device, "has version 2 of shift");

    let relay = Relay::to(old.address());
    let device = remote(relay.address);
    *relay.worker.lock() = new.address();
    drop(old);
    let hand = ByHand::open(&*device, Shift(vec![0]));
    eventually(|| match hand.report() {
        Report::Away(error) => error.to_string().contains("has version 2 of shift"),
        other => panic!("{other:?}"),
    });
}

#[test]
fn a_description_that_the_worker_rejects_keeps_its_error() {
    let worker = worker(plain());
    let hand = ByHand::open(&*remote(worker.address()), Shift(Vec::new()));
    let Report::Lost(error) = hand.report() else { panic!() };
    assert_eq!(error, Error::input("the shift is missing"));
}

/// Whether a worker speaks to a client that trusts it, and presents `identity`.
async fn is_let_in(worker: SocketAddr, identity: Option<&Key>) -> bool {
    let certificate = |key: &Key| CertificateDer::from_pem_slice(key.reveal().as_bytes()).unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(certificate(&KEY)).unwrap();
    #[allow(deprecated)]
    let config = rustls::ClientConfig::builder().with_root_certificates(roots);
    let config = match identity {
        None => config.with_no_client_auth(),
        Some(key) => {
            let secret = PrivateKeyDer::from_pem_slice(key.reveal().as_bytes()).unwrap();
            config.with_client_auth_cert(vec![certificate(key)], secret).unwrap()
        }
    };
    let socket = TcpStream::connect(worker).await.unwrap();
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
    let mut stream = connector.connect("gpupool".try_into().unwrap(), socket).await.unwrap();
    // An HTTP/2 server speaks first.
    stream.read_u8().await.is_ok()
}

#[tokio::test]
async fn a_worker_refuses_a_client_without_its_key() {
    let worker = worker(plain());
    assert!(is_let_in(worker.address(), Some(&KEY)).await);
    assert!(!is_let_in(worker.address(), Some(&Key::generate().unwrap())).await);
    assert!(!is_let_in(worker.address(), None).await);
}

fn open(device: &str, version: u32) -> Command {
    let description =
        Some(protocol::Data { size: 1, inline: vec![1].into(), ..Default::default() });
    Command::Open(protocol::Open {
        device: device.into(),
        workload: "shift".into(),
        version,
        description,
    })
}

/// The error with which a worker answers `commands`.
async fn answer(client: &mut WorkerClient<Channel>, commands: Vec<Command>) -> Status {
    let commands = commands.into_iter().map(|command| protocol::Command { command: Some(command) });
    let events = client.run(stream::iter(commands).chain(stream::pending())).await;
    let mut events = events.unwrap().into_inner();
    loop {
        match events.message().await.map(|event| event.unwrap().event.unwrap()) {
            Err(status) => return status,
            Ok(Event::Lost(error) | Event::Failed(protocol::Failed { error: Some(error), .. })) => {
                return Status::unknown(error.message);
            }
            Ok(_) => {}
        }
    }
}

#[tokio::test]
async fn messages_that_break_the_protocol_are_refused_and_harm_nobody() {
    let worker = worker(plain());
    let mut client = protocol::connect(&KEY, worker.address()).await.unwrap();
    let chunk = |change: fn(&mut protocol::Chunk)| {
        let mut chunk = protocol::Chunk::default();
        change(&mut chunk);
        vec![open("cpu", 1), Command::Chunk(chunk)]
    };
    let cases = [
        (vec![Command::Chunk(Default::default())], "the first command must be Open"),
        (vec![open("cpu", 1), open("cpu", 1)], "out of turn"),
        (vec![open("/dev/null", 1)], "no such device"),
        (vec![open("cpu", 2)], "does not have version 2"),
        (chunk(|chunk| chunk.outputs = vec![u64::MAX]), "no room"),
        (chunk(|chunk| chunk.outputs = vec![0; 5000]), "too many buffers"),
        (chunk(|chunk| chunk.start = Some(1.into())), "runs backwards"),
        (chunk(|chunk| chunk.brief.get_or_insert_default().size = 9), "wrong size"),
        (chunk(|chunk| chunk.brief.get_or_insert_default().digest = vec![1].into()), "bad digest"),
    ];
    for (commands, message) in cases {
        let status = answer(&mut client, commands).await;
        assert!(status.message().contains(message), "{message}: {status}");
    }
    let status = client.carry(stream::empty()).await.unwrap_err();
    assert_eq!(status.code(), Code::NotFound);

    assert!(Rows::new().run(&pool(vec![remote(worker.address())]).0).unwrap().complete);
}

#[tokio::test]
async fn a_piece_that_does_not_fit_its_transfer_is_refused() {
    let worker = worker(plain());
    let mut client = protocol::connect(&KEY, worker.address()).await.unwrap();
    let piece = |index, len| protocol::Piece { transfer: 1, index, data: vec![0; len].into() };
    let cases = [
        (vec![piece(2, 1)], "outside its buffer"),
        (vec![piece(1, 2)], "wrong size"),
        (vec![piece(1, 1), piece(1, 1)], "repeated"),
    ];
    for (pieces, message) in cases {
        let Command::Open(mut open) = open("cpu", 1) else { panic!() };
        open.description =
            Some(protocol::Data { size: (256 << 10) + 1, transfer: 1, ..Default::default() });
        let commands = stream::iter([protocol::Command { command: Some(Command::Open(open)) }]);
        let mut events = client.run(commands.chain(stream::pending())).await.unwrap().into_inner();
        let first = events.message().await.unwrap().unwrap().event;
        let Some(Event::Accepted(accepted)) = first else { panic!() };
        let mut request = tonic::Request::new(stream::iter(pieces));
        request.metadata_mut().insert(protocol::SESSION, accepted.session.into());
        let status = client.carry(request).await.unwrap().into_inner().message().await.unwrap_err();
        assert!(status.message().contains(message), "{message}: {status}");
    }
}

#[test]
fn an_entry_names_a_device_with_or_without_the_default_port() {
    let mut device = gpupool_runtime::Device::info(&*plain()).clone();
    (device.id, device.host) = ("tcp://bob/cuda:1".into(), Some("bob".into()));
    let names = |entry: &str| {
        let list: gpupool_runtime::DeviceList = entry.parse().unwrap();
        list.workers().any(|entry| gpupool_mesh::Mesh::names(entry, &device))
    };
    assert!(
        ["tcp://bob", "tcp://BOB:8320", "tcp://bob:8320/cuda:1", "tcp://bob/cuda:all"]
            .into_iter()
            .all(names)
    );
    assert!(!["tcp://bo", "tcp://bob:1", "tcp://bob/cuda:0"].into_iter().any(names));
}
