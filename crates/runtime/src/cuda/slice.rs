//! Slices of a card's multiprocessors, which CUDA calls green contexts.

use std::collections::HashMap;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys;
use parking_lot::Mutex;

use super::gpu::Resources;
use super::{Card, Handle, answer, check};
use crate::{Error, Result};

/// Multiprocessors in the smallest slice that every architecture allows.
const GROUP: u32 = 8;

/// A green context, and the ordinary handle to it.
#[derive(Clone, Copy)]
pub(super) struct Slice {
    pub green: Handle<sys::CUgreenCtx_st>,
    pub context: Handle<sys::CUctx_st>,
}

/// A card's slices. Each is made once and kept until the process ends.
#[derive(Default)]
pub(super) struct Slices(Mutex<State>);

#[derive(Default)]
struct State {
    groups: Vec<sys::CUdevResource>,
    made: HashMap<Range<u32>, (Slice, Arc<Resources>)>,
}

impl Slices {
    pub fn get(&self, card: &Card, multiprocessors: Range<u32>) -> Result<(Slice, Arc<Resources>)> {
        if card.driver_version < 12_050 {
            return Err(Error::device("slices need a driver for CUDA 12.5 (driver 555) or later"));
        }
        let mut state = self.0.lock();
        if let Some(slice) = state.made.get(&multiprocessors) {
            return Ok(slice.clone());
        }
        card.primary_context()?;
        if state.groups.is_empty() {
            state.groups = split(card)?;
        }
        let available = state.groups.len() as u32 * GROUP;
        if multiprocessors.end > available {
            return Err(Error::input(format!(
                "the list asks for {} of this GPU's multiprocessors, and slices can have {available} in all",
                multiprocessors.end
            )));
        }
        if !multiprocessors.end.is_multiple_of(GROUP) {
            return Err(Error::input(format!("a slice is a multiple of {GROUP} multiprocessors")));
        }
        let groups =
            (multiprocessors.start / GROUP) as usize..(multiprocessors.end / GROUP) as usize;
        let groups = &mut state.groups[groups];
        let flags = sys::CUgreenCtxCreate_flags::CU_GREEN_CTX_DEFAULT_STREAM as u32;
        // SAFETY: the groups come from one split, as the driver requires. Each call writes its answer.
        let slice = unsafe {
            let (start, count) = (groups.as_mut_ptr(), groups.len() as u32);
            let description = answer(|to| sys::cuDevResourceGenerateDesc(to, start, count))?;
            let green = answer(|to| sys::cuGreenCtxCreate(to, description, card.device, flags))?;
            let context = answer(|to| sys::cuCtxFromGreenCtx(to, green))?;
            Slice { green: Handle(green), context: Handle(context) }
        };
        Ok(state.made.entry(multiprocessors).or_insert((slice, Arc::default())).clone())
    }
}

fn split(card: &Card) -> Result<Vec<sys::CUdevResource>> {
    let kind = sys::CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM;
    // SAFETY: the first split only counts, and the second writes no more groups than `count`.
    unsafe {
        let whole = answer(|to| sys::cuDeviceGetDevResource(card.device, to, kind))?;
        let split =
            |to, count| sys::cuDevSmResourceSplitByCount(to, count, &whole, null_mut(), 0, GROUP);
        let mut count = 0;
        check(split(null_mut(), &raw mut count))?;
        let mut groups = vec![std::mem::zeroed(); count as usize];
        check(split(groups.as_mut_ptr(), &raw mut count))?;
        groups.truncate(count as usize);
        Ok(groups)
    }
}
