//! Copies to and from a card, at each side of every size at which they are cut differently.

use std::sync::{Arc, Mutex};

use gpupool::runtime::buffer::{Buffer, Output, Place, Store};
use gpupool::{Error, Result};

/// Bytes that are not in memory as they are. Those from `broken` on cannot be reached.
struct Shelved {
    bytes: Mutex<Vec<u8>>,
    broken: usize,
}

impl Shelved {
    fn buffer(bytes: Vec<u8>, broken: usize) -> Buffer {
        let len = bytes.len();
        Buffer::stored(Arc::new(Self { bytes: bytes.into(), broken }), len)
    }

    fn reach(&self, end: usize) -> Result<()> {
        if end > self.broken { Err(Error::input("broken")) } else { Ok(()) }
    }
}

impl Store for Shelved {
    fn read(&self, offset: usize, to: &mut [u8]) -> Result<()> {
        to.copy_from_slice(&self.bytes.lock().unwrap()[offset..][..to.len()]);
        self.reach(offset + to.len())
    }

    fn write(&self, offset: usize, from: &[u8]) -> Result<()> {
        self.bytes.lock().unwrap()[offset..][..from.len()].copy_from_slice(from);
        self.reach(offset + from.len())
    }
}

fn download(from: &Buffer, broken: usize) -> Result<Buffer> {
    let to = Shelved::buffer(vec![0; from.len()], broken);
    // SAFETY: nothing else has the buffer.
    unsafe { Output::new(to.clone()) }.fill_from(from)?;
    to.to_host()
}

#[test]
#[ignore = "needs a GPU"]
fn bytes_come_back_from_a_gpu_as_they_went_on_several_threads_and_after_a_failure() {
    let card = Place::cuda(0).unwrap();
    let round_trips = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        for len in [0, 17, 18, 19, 20, 21, 22, 24, 26].map(|power| 1usize << power) {
            for len in [len - 1, len, len + 1] {
                let mut bytes = vec![0; len];
                random.fill(&mut bytes);
                let sources =
                    [Buffer::from_vec(bytes.clone()), Shelved::buffer(bytes.clone(), len)];
                for there in sources.map(|source| source.copy_to(card).unwrap()) {
                    assert!(there.to_host().unwrap().host_bytes() == bytes, "{len}");
                    assert_eq!(download(&there, len / 2).is_err(), len > 0);
                    assert!(download(&there, len).unwrap().host_bytes() == bytes, "{len}");
                }
                assert_eq!(Shelved::buffer(bytes, len / 2).copy_to(card).is_err(), len > 0);
            }
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|seed| _ = scope.spawn(move || round_trips(seed))));
}
