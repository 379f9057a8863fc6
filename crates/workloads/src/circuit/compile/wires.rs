//! The qubits of a circuit, or its bits: numbered without gaps, with every mention of them in order.

use std::collections::HashMap;

use gpupool_runtime::{Error, Result};

/// A mention has the wire's number and a flag, in one or two halves of 15 bits.
const MOST_WIRES: u32 = 1 << 29;

/// Marks both halves of a long mention, so that the list can be read from either end.
const LONG: u16 = 1 << 15;

const UNSEEN: u32 = u32::MAX;

#[derive(Default)]
pub struct Wires {
    /// The numbers of low ids. It grows only as far as the count of wires justifies.
    low: Vec<u32>,
    high: HashMap<u32, u32>,
    pub count: u32,
    mentions: Vec<u16>,
}

impl Wires {
    /// The number of the wire that the file calls `id`.
    #[inline]
    pub fn number(&mut self, id: u32) -> Result<u32> {
        match self.low.get(id as usize) {
            Some(&number) if number != UNSEEN => Ok(number),
            _ => self.look_further(id),
        }
    }

    fn look_further(&mut self, id: u32) -> Result<u32> {
        let number = self.high.get(&id).copied().unwrap_or(self.count);
        if number == MOST_WIRES {
            return Err(Error::input(format!("more than {MOST_WIRES} qubits or bits are in use")));
        }
        self.count = self.count.max(number + 1);
        if u64::from(id) < 4 * u64::from(self.count) + 8192 {
            self.low.resize(self.low.len().max(id as usize + 1), UNSEEN);
            self.low[id as usize] = number;
        } else {
            self.high.insert(id, number);
        }
        Ok(number)
    }

    /// Notes the next mention. One that `overwrites` the wire does not need its old value.
    #[inline]
    pub fn mention(&mut self, id: u32, overwrites: bool) -> Result<()> {
        match self.number(id)? << 1 | u32::from(overwrites) {
            short if short < LONG.into() => self.mentions.push(short as u16),
            long => self.mentions.extend([LONG | (long >> 15) as u16, LONG | long as u16]),
        }
        Ok(())
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.mentions)
    }

    /// Each mention's wire, and whether its value is of no use after that. Those of the `kept`
    /// wires are of use at the end.
    pub fn lifetimes(
        mut self,
        kept: impl Iterator<Item = u32>,
    ) -> impl Iterator<Item = (u32, bool)> {
        let mut live = vec![false; self.count as usize];
        kept.for_each(|wire| live[wire as usize] = true);
        // From the end, each flag turns from "overwrites" into "is the last use".
        let mut halves = self.mentions.iter_mut().rev();
        while let Some(low) = halves.next() {
            let mention =
                join(if *low < LONG { 0 } else { halves.next().map_or(0, |high| *high) }, *low);
            let was_live = std::mem::replace(&mut live[mention as usize >> 1], mention & 1 == 0);
            *low = *low & !1 | u16::from(!was_live);
        }
        let mut halves = self.mentions.into_iter();
        std::iter::from_fn(move || {
            let first = halves.next()?;
            let mention = if first < LONG { first.into() } else { join(first, halves.next()?) };
            Some((mention >> 1, mention & 1 == 1))
        })
    }
}

fn join(high: u16, low: u16) -> u32 {
    u32::from(high & !LONG) << 15 | u32::from(low & !LONG)
}
