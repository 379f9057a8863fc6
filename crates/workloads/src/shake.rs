//! SHAKE256, from a point that can be saved and sent: all of the input taken, and no output given.

use keccak::Keccak;
use serde::{Deserialize, Serialize};
use sponge_cursor::SpongeCursor;

const RATE: usize = 136;

/// A sponge that is taking input, or giving output.
#[derive(Default)]
pub struct Sponge {
    state: [u64; 25],
    cursor: SpongeCursor<RATE>,
}

impl Sponge {
    pub fn absorb(&mut self, bytes: &[u8]) {
        Keccak::new()
            .with_f1600(|permute| self.cursor.absorb_u64_le(&mut self.state, permute, bytes));
    }

    /// Ends the input.
    pub fn close(mut self) -> Shake {
        let end = self.cursor.pos();
        self.state[end / 8] ^= 0x1f << (8 * (end % 8));
        self.state[RATE / 8 - 1] ^= 1 << 63;
        Shake(self.state)
    }

    pub fn squeeze(&mut self, to: &mut [u8]) {
        Keccak::new()
            .with_f1600(|permute| self.cursor.squeeze_read_u64_le(&mut self.state, permute, to));
    }
}

/// The SHAKE256 stream of some input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shake([u64; 25]);

impl Shake {
    /// The stream of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        let mut sponge = Sponge::default();
        sponge.absorb(bytes);
        sponge.close()
    }

    /// Fills `to` with the stream's first bytes.
    pub fn read(&self, to: &mut [u8]) {
        self.open().squeeze(to);
    }

    pub(crate) fn open(&self) -> Sponge {
        Sponge { state: self.0, cursor: SpongeCursor::default() }
    }
}

#[test]
fn gives_the_known_stream_of_no_input() {
    let mut bytes = [0; 8];
    Shake::of(b"").read(&mut bytes);
    assert_eq!(u64::from_be_bytes(bytes), 0x46b9_dd2b_0ba8_8d13);
}
