//! Lets in the connections that have the key, and spends little on the rest.
//!
//! A connection waits in one room until it has sent a byte, and in another until its handshake is
//! done. A full room turns out whoever has waited longest. So a flood of idle connections takes
//! bounded memory and descriptors, and cannot keep a real client out.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};

use super::Host;
use super::service::Service;
use crate::tls::Tls;
use crate::transport;

/// Both rooms together leave half of the usual 1,024 descriptors to clients.
const SEATS: usize = 256;
const SILENT_PATIENCE: Duration = Duration::from_secs(2);
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(5);

/// Connections with the key. A client has one, and up to eight more once it moves bulk data.
const MOST_CONNECTIONS: usize = 4096;

/// Dropping a seat's sender turns its connection out.
#[derive(Default)]
struct Room(Mutex<VecDeque<oneshot::Sender<()>>>);

impl Room {
    async fn wait<T>(
        &self,
        patience: Duration,
        step: impl Future<Output = io::Result<T>>,
    ) -> io::Result<T> {
        let (seat, turned_out) = oneshot::channel();
        {
            let mut seats = self.0.lock();
            seats.retain(|seat| !seat.is_closed());
            if seats.len() == SEATS {
                seats.pop_front();
            }
            seats.push_back(seat);
        }
        tokio::select! {
            biased;
            done = tokio::time::timeout(patience, step) => done?,
            _ = turned_out => Err(io::Error::other("too many connections are waiting")),
        }
    }
}

struct Door {
    tls: Tls,
    silent: Room,
    shaking_hands: Room,
    admitted: Semaphore,
    host: Arc<Host>,
}

pub(super) fn bind(address: SocketAddr, threads: &Handle) -> io::Result<TcpListener> {
    let _inside = threads.enter();
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // A worker that restarts must not wait for its old connections to expire.
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    // With the usual backlog of 128, a burst makes the clients behind it wait a second.
    socket.listen(MOST_CONNECTIONS as u32)
}

pub(super) async fn listen(socket: TcpListener, tls: Tls, host: Arc<Host>) {
    let (silent, shaking_hands) = Default::default();
    let admitted = Semaphore::new(MOST_CONNECTIONS);
    let door = Arc::new(Door { tls, silent, shaking_hands, admitted, host });
    loop {
        match socket.accept().await {
            Ok((socket, peer)) => {
                let door = door.clone();
                tokio::spawn(async move {
                    if let Err(error) = door.admit(socket).await {
                        tracing::debug!(%peer, "closed a connection: {error}");
                    }
                });
                // The rooms bound only the connections whose tasks have started.
                tokio::task::yield_now().await;
            }
            Err(error) => {
                // Usually no descriptor is free, and one will be soon.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }
}

impl Door {
    async fn admit(&self, socket: TcpStream) -> io::Result<()> {
        self.silent.wait(SILENT_PATIENCE, socket.readable()).await?;
        let handshake = Box::pin(self.tls.accept(socket));
        let stream = self.shaking_hands.wait(HANDSHAKE_PATIENCE, handshake).await?;
        let _place = self.admitted.try_acquire().map_err(io::Error::other)?;
        // Boxed, so that a connection without the key never pays for this state.
        let calls = Box::pin(transport::serve(stream, Service(self.host.clone())));
        calls.await.map_err(io::Error::other)
    }
}
