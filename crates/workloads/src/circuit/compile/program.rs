//! A compiled circuit on the host, and how a device gets to see it.

use bytemuck::Pod;
use gpupool_kernels::circuit::PAGE_STEPS;
use gpupool_kernels::circuit::task::{Code, Draw, FIRST_INPUT, Page, Span, Step, Tally};
use gpupool_runtime::Result;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The most booleans that a shot may hold at once.
pub const MOST_SLOTS: u32 = 1 << 22;

/// Gives a device arrays of the host's.
pub trait Placer {
    /// The address there of `bytes`. If they are `lasting`, they stay as they are for the whole job.
    fn address(&mut self, bytes: &[u8], lasting: bool) -> Result<u64>;

    /// An array that lasts for the whole job.
    fn span<T: Pod>(&mut self, values: &[T]) -> Result<Span<T>> {
        Ok(Span::new(self.address(bytemuck::cast_slice(values), true)?, values.len()))
    }
}

/// See [`Code`].
#[derive(Default, Serialize, Deserialize)]
pub struct Program {
    #[serde(with = "plain")]
    pub(super) pages: Vec<Page>,
    #[serde(with = "plain")]
    pub(super) narrow: Vec<Step<u16>>,
    #[serde(with = "plain")]
    pub(super) wide: Vec<Step<u32>>,
    #[serde(with = "plain")]
    pub(super) draws: Vec<Draw>,
    #[serde(with = "plain")]
    pub(super) tallies: Vec<Tally>,
    pub(super) outputs: Vec<u32>,
    pub slots: u32,
    /// The Toffoli gates that are active in every shot.
    pub toffoli: u64,
    /// The same for Clifford gates.
    pub clifford: u64,
}

impl Program {
    pub fn place(&self, placer: &mut impl Placer) -> Result<Code> {
        Ok(Code {
            pages: placer.span(&self.pages)?,
            narrow: placer.span(&self.narrow)?,
            wide: placer.span(&self.wide)?,
            draws: placer.span(&self.draws)?,
            tallies: placer.span(&self.tallies)?,
            outputs: placer.span(&self.outputs)?,
        })
    }

    pub fn page_count(&self) -> usize {
        self.pages.len() - 1
    }

    pub fn steps(&self) -> usize {
        self.narrow.len() + self.wide.len()
    }

    /// What a shot costs, in steps.
    pub fn effort(&self) -> f64 {
        (self.steps() + 12 * self.draws.len() + 2 * self.tallies.len() + self.outputs.len()) as f64
    }

    pub fn bytes(&self) -> usize {
        8 * (self.steps() + self.wide.len() + self.tallies.len()) + size_of_val(&*self.draws)
    }

    /// Whether a device stays within its memory on it. It may have come from another host.
    pub fn is_sound(&self, inputs: u32, outputs: u32) -> bool {
        let in_order = |[page, next]: &[Page; 2]| {
            next.steps.checked_sub(page.steps).is_some_and(|steps| steps <= PAGE_STEPS as u64)
                && page.draws <= next.draws
                && page.tallies <= next.tallies
        };
        let ends_well = |end: &Page| {
            [end.steps as usize, end.draws as usize, end.tallies as usize]
                == [self.steps(), self.draws.len(), self.tallies.len()]
        };
        let named = (self.wide.iter().chain(self.draws.iter().map(|draw| &draw.slots)).flatten())
            .chain(self.tallies.iter().map(|tally| &tally.slot))
            .chain(&self.outputs);
        let highest_narrow =
            self.narrow.as_flattened().iter().fold(0, |high, &slot| slot.max(high));
        self.pages.len() > 1
            && self.pages.array_windows().all(in_order)
            && self.pages.last().is_some_and(ends_well)
            && (self.narrow.is_empty() || self.wide.is_empty())
            && self.outputs.len() == outputs as usize
            && (inputs.saturating_add(FIRST_INPUT)..=MOST_SLOTS).contains(&self.slots)
            && named.fold(highest_narrow.into(), |high: u32, &slot| slot.max(high)) < self.slots
    }
}

/// An array as its bytes, which is many times quicker than element by element.
mod plain {
    use super::*;

    pub fn serialize<T: Pod, S: Serializer>(values: &[T], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(bytemuck::cast_slice(values))
    }

    pub fn deserialize<'a, T: Pod, D: Deserializer<'a>>(from: D) -> Result<Vec<T>, D::Error> {
        <&[u8]>::deserialize(from).map(bytemuck::pod_collect_to_vec)
    }
}
