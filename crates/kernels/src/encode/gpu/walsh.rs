//! Walsh transforms on a GPU.
//!
//! A block holds a tile of 4,096 amplitudes, 16 to a thread. A thread transforms the four bits
//! that tell its own amplitudes apart; then the block deals the tile out anew, by four other bits.

use bytemuck::Zeroable;

use super::array;
use crate::encode::launch::{Pass, Rows, TILE_BITS};
use crate::encode::walsh;
use crate::intrinsics::{Shared, barrier, block, global_thread, thread};
use crate::real::{Complex, Real};

type Hand<R> = [Complex<R>; 16];

/// Saves each row's table of angles, an entry to a thread.
#[inline(always)]
pub fn tabulate<R: Real>(rows: &Rows) {
    let (index, qubits) = (global_thread() as u32, rows.scheme.qubits);
    let (row, entry) =
        (u64::from(index / walsh::table_len(qubits)), index % walsh::table_len(qubits));
    if row < rows.count {
        match walsh::entry::<R>(&rows.scheme, rows.row(row), entry / qubits, entry % qubits) {
            Some(angle) => array(rows.scratch).set(index.into(), angle),
            None => rows.refuse(row),
        }
    }
}

/// A deal in which a thread's amplitudes differ in the tile's bits from `LOWEST` on.
struct Deal<const LOWEST: u32>;

impl<const LOWEST: u32> Deal<LOWEST> {
    /// The place in the tile of one of this thread's amplitudes.
    #[inline(always)]
    fn place(card: usize) -> u32 {
        (thread() >> LOWEST << 4 | card as u32) << LOWEST | thread() % (1 << LOWEST)
    }

    /// The same in shared memory, shuffled so that no deal's warp meets twice in one bank.
    #[inline(always)]
    fn slot<R: Real>(card: usize) -> Shared {
        let place = Self::place(card);
        Shared::start().offset((place ^ place >> 4 & 31) * size_of::<R>() as u32)
    }

    /// Passes the tile on to the next deal. One part at a time fits in every card's shared memory.
    #[inline(always)]
    fn pass_to<const NEXT: u32, R: Real>(hand: &mut Hand<R>) {
        unrolled!(part in 0..2 {
            barrier();
            unrolled!(card in 0..16 {
                Self::slot::<R>(card).store(if part == 0 { hand[card].re } else { hand[card].im });
            });
            barrier();
            unrolled!(card in 0..16 {
                *(if part == 0 { &mut hand[card].re } else { &mut hand[card].im }) = Deal::<NEXT>::slot::<R>(card).load();
            });
        });
    }
}

/// Where a block's tile lies among all rows' amplitudes.
struct Tile<'a> {
    pass: &'a Pass,
    /// The tile's bits that are also the lowest of the index. The others start at `pass.start`.
    near: u32,
    /// The tile's bits that are transformed.
    active: u32,
    origin: u64,
}

impl<'a> Tile<'a> {
    #[inline(always)]
    fn new(pass: &'a Pass) -> Self {
        let (block, active) = (u64::from(block()), (1 << pass.bits) - 1);
        if pass.start == 0 {
            return Self { pass, near: TILE_BITS, active, origin: block << TILE_BITS };
        }
        let near = TILE_BITS - pass.bits;
        let between = pass.start - near;
        let origin =
            (block >> between) << (pass.start + pass.bits) | (block % (1 << between)) << near;
        Self { pass, near, active: active << near, origin }
    }

    /// This thread's first index in a deal, and the bits of the index in which the others differ.
    #[inline(always)]
    fn locate<const LOWEST: u32>(&self) -> (u64, [u32; 4]) {
        let place = Deal::<LOWEST>::place(0);
        let far = u64::from(place >> self.near) << self.pass.start;
        let bit = |k: u32| {
            if LOWEST + k < self.near {
                LOWEST + k
            } else {
                LOWEST + k - self.near + self.pass.start
            }
        };
        (self.origin | far | u64::from(place % (1 << self.near)), [bit(0), bit(1), bit(2), bit(3)])
    }

    /// Calls `visit(card, index)` for this thread's amplitudes that lie within the rows.
    #[inline(always)]
    fn each<const LOWEST: u32>(&self, mut visit: impl FnMut(usize, u64)) {
        let (first, bits) = self.locate::<LOWEST>();
        let end = self.pass.rows.count << self.pass.rows.scheme.qubits;
        unrolled!(card in 0..16 {
            let index = first + (0..4).map(|k| (card as u32 >> k & 1) << bits[k]).sum::<u32>() as u64;
            if index < end {
                visit(card, index);
            }
        });
    }

    #[inline(always)]
    fn load<const LOWEST: u32, R: Real>(&self) -> Hand<R> {
        let mut hand = Hand::zeroed();
        self.each::<LOWEST>(
            #[inline(always)]
            |card, index| hand[card] = array(self.pass.rows.output).get(index),
        );
        hand
    }

    #[inline(always)]
    fn transform<const LOWEST: u32, R: Real>(&self, hand: &mut Hand<R>) {
        unrolled!(bit in 0..4 {
            if self.active >> LOWEST >> bit & 1 == 1 {
                unrolled!(card in 0..16 {
                    if card >> bit & 1 == 0 {
                        let other = card | 1 << bit;
                        (hand[card], hand[other]) = walsh::butterfly(hand[card], hand[other]);
                    }
                });
            }
        });
    }

    /// The diagonal's entries for this thread's amplitudes.
    #[inline(always)]
    fn diagonal<const LOWEST: u32, R: Real>(&self) -> Hand<R> {
        let (rows, (first, bits)) = (&self.pass.rows, self.locate::<LOWEST>());
        let qubits = rows.scheme.qubits;
        let mut phases = [R::Turn::zeroed(); 16];
        if bits[3] >= qubits {
            // The states are so small that the amplitudes belong to several.
            self.each::<LOWEST>(
                #[inline(always)]
                |card, index| phases[card] = lone_phase::<R>(rows.scratch, qubits, index),
            );
        } else if first >> qubits < rows.count {
            let table = table_at::<R>(rows.scratch, qubits, first);
            let shared = if qubits >= TILE_BITS { self.origin as u32 % (1 << qubits) } else { 0 };
            let own = (first as u32 % (1 << qubits)) ^ shared;
            let mut rises;
            (phases[0], rises) = walsh::phase::<R, 4>(table, qubits, own, bits);
            if shared != 0 {
                let field = share_fields::<R>(table, qubits, shared);
                phases[0] = set_bits(own | shared).fold(phases[0], |phase, bit| phase + field(bit));
                unrolled!(k in 0..4 { rises[k] = rises[k] + field(bits[k]); });
            }
            unrolled!(top in 0..4 {
                let mut rise = [rises[top]; 8];
                unrolled!(card in 0..8 {
                    if card != 0 && card < 1 << top {
                        let lower = card.ilog2() as usize;
                        rise[card] = rise[card ^ 1 << lower] + table(bits[top] * qubits + bits[lower]);
                    }
                    if card < 1 << top {
                        phases[card | 1 << top] = phases[card] + rise[card];
                    }
                });
            });
        }
        let magnitude = R::from_f64(walsh::magnitude(&rows.scheme));
        let mut hand = Hand::zeroed();
        unrolled!(card in 0..16 { hand[card] = R::cis(phases[card]).scaled(magnitude); });
        hand
    }
}

#[inline(always)]
fn set_bits(bits: u32) -> impl Iterator<Item = u32> {
    let rests = core::iter::successors(Some(bits), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(u32::trailing_zeros)
}

/// What each set bit of an index adds to the phase through the bits that the whole block has set.
/// The whole block must call it. It is worked out once, a bit to a thread.
#[inline(always)]
fn share_fields<R: Real>(
    table: impl Fn(u32) -> R::Turn,
    qubits: u32,
    shared: u32,
) -> impl Fn(u32) -> R::Turn {
    let (slot, bit) = (|bit: u32| Shared::start().offset(bit * size_of::<R>() as u32), thread());
    barrier();
    if bit < qubits {
        // A pair of shared bits counts once, with its lower bit.
        let partners = if shared >> bit & 1 == 1 { shared >> bit << bit } else { shared };
        slot(bit).store(
            set_bits(partners)
                .fold(R::Turn::zeroed(), |sum, other| sum + table(other * qubits + bit)),
        );
    }
    barrier();
    move |bit| slot(bit).load()
}

/// Reads the table of the row that `index` lies in.
#[inline(always)]
fn table_at<R: Real>(tables: u64, qubits: u32, index: u64) -> impl Fn(u32) -> R::Turn + Copy {
    let table = array(tables).from((index >> qubits) * u64::from(walsh::table_len(qubits)));
    move |entry| table.get(entry.into())
}

#[inline(never)]
fn lone_phase<R: Real>(tables: u64, qubits: u32, index: u64) -> R::Turn {
    walsh::phase::<R, 0>(
        table_at::<R>(tables, qubits, index),
        qubits,
        index as u32 % (1 << qubits),
        [],
    )
    .0
}

/// Transforms up to 12 bits of a tile. It ends in the middle deal, whose stores are still whole.
#[inline(always)]
pub fn pass<R: Real>(pass: &Pass) {
    let tile = Tile::new(pass);
    let mut hand = [Complex::<R>::new(1.0, 0.0); 16];
    if pass.bits > 0 {
        hand = if pass.first == 1 { tile.diagonal::<0, R>() } else { tile.load::<8, R>() };
        if pass.start == 0 {
            if pass.first == 0 {
                Deal::<8>::pass_to::<0, R>(&mut hand);
            }
            tile.transform::<0, R>(&mut hand);
            Deal::<0>::pass_to::<8, R>(&mut hand);
        }
        tile.transform::<8, R>(&mut hand);
        Deal::<8>::pass_to::<4, R>(&mut hand);
        tile.transform::<4, R>(&mut hand);
    }
    if pass.diagonal == 1 {
        let diagonal = tile.diagonal::<4, R>();
        unrolled!(card in 0..16 { hand[card] = hand[card] * diagonal[card]; });
    }
    tile.each::<4>(
        #[inline(always)]
        |card, index| array(pass.rows.output).set(index, hand[card]),
    );
}
