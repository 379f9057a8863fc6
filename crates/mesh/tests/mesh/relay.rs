//! A fixed address in front of a worker, which counts bytes, and can fall silent or be pointed elsewhere.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;

use crate::rig::eventually;

pub struct Relay {
    pub address: SocketAddr,
    pub worker: Mutex<SocketAddr>,
    /// Bytes that have gone to the worker.
    pub sent: AtomicUsize,
    /// Holds back the worker's bytes.
    pub silent: AtomicBool,
    /// A pause before each of the worker's answers.
    pub delay: Mutex<Duration>,
}

impl Relay {
    pub fn to(worker: SocketAddr) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, (sent, silent, delay)) = (listener.local_addr().unwrap(), Default::default());
        let relay = Arc::new(Self { address, worker: Mutex::new(worker), sent, silent, delay });
        let shared = relay.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(*shared.worker.lock()) else { continue };
                shared.clone().pass(near.try_clone().unwrap(), far.try_clone().unwrap(), true);
                shared.clone().pass(far, near, false);
            }
        });
        relay
    }

    fn pass(self: Arc<Self>, mut from: TcpStream, mut to: TcpStream, to_worker: bool) {
        std::thread::spawn(move || {
            let (mut block, _) = ([0; 1 << 16], to.set_nodelay(true));
            while let Ok(len @ 1..) = from.read(&mut block) {
                self.sent.fetch_add(if to_worker { len } else { 0 }, SeqCst);
                eventually(|| to_worker || !self.silent.load(SeqCst));
                let delay = if to_worker { Duration::ZERO } else { *self.delay.lock() };
                std::thread::sleep(delay);
                if to.write_all(&block[..len]).is_err() {
                    break;
                }
            }
            to.shutdown(Shutdown::Both)
        });
    }
}
