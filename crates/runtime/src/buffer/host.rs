//! Host memory. Large blocks use huge pages and are recycled, because the page faults of fresh
//! memory cost more than most jobs' work on it.

use std::sync::Arc;

use memmap2::MmapMut;
use parking_lot::Mutex;

use super::{Owner, Ram};
use crate::{Error, ErrorKind, Result};

/// Below this, the allocator does as well.
const LARGE: usize = 1 << 17;
const HUGE_PAGE: usize = 1 << 21;
const KEPT_BLOCKS: usize = 6;
const KEPT_BYTES: usize = 4 << 30;

/// A larger block is offered back to the system while it is kept. That slows its next use by as much
/// as it takes to fill one that is in the cache.
#[cfg(target_os = "linux")]
const LARGEST_HELD: usize = 64 << 20;

/// Freed blocks, oldest first. Only ever tried, since a fork may have left it locked.
static KEPT: Mutex<Vec<MmapMut>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; 64]);

struct Recycled(Option<MmapMut>);

pub(super) fn allocate(len: usize, zeroed: bool) -> Result<(u64, Owner)> {
    if len < LARGE {
        let mut lines = vec![Line([0; 64]); len.div_ceil(64)];
        return Ok((lines.as_mut_ptr() as u64, Arc::new(lines)));
    }
    if zeroed {
        let mut block = map(len)?;
        return Ok((block.as_mut_ptr() as u64, Arc::new(block)));
    }
    let fits = |block: &MmapMut| (len..=len.saturating_add(len / 2)).contains(&block.len());
    let kept = KEPT
        .try_lock()
        .and_then(|mut kept| kept.iter().rposition(fits).map(|index| kept.remove(index)));
    let mut block = match kept {
        Some(block) => block,
        None => {
            check_room(len)?;
            // Whole huge pages make Linux align the block to them.
            let block = map(if len < 2 * HUGE_PAGE {
                len
            } else {
                len.checked_next_multiple_of(HUGE_PAGE).unwrap_or(len)
            })?;
            #[cfg(target_os = "linux")]
            let _ = block.advise(memmap2::Advice::HugePage);
            block
        }
    };
    Ok((block.as_mut_ptr() as u64, Arc::new(Recycled(Some(block)))))
}

/// Linux grants more than it has, and then kills the process that uses it.
fn check_room(len: usize) -> Result<()> {
    match (len >= 1 << 29).then(Ram::read).flatten() {
        Some(Ram { free, .. }) if len as u64 > free => Err(Error::new(
            ErrorKind::OutOfMemory,
            format!("{len} bytes are needed, and the host has {free} free"),
        )),
        _ => Ok(()),
    }
}

fn map(len: usize) -> Result<MmapMut> {
    MmapMut::map_anon(len).or_else(|_| {
        drop(KEPT.try_lock().map(|mut kept| std::mem::take(&mut *kept)));
        MmapMut::map_anon(len).map_err(|why| {
            Error::new(ErrorKind::OutOfMemory, format!("cannot allocate {len} bytes: {why}"))
        })
    })
}

impl Drop for Recycled {
    fn drop(&mut self) {
        let Some((block, mut kept)) = self.0.take().zip(KEPT.try_lock()) else { return };
        #[cfg(target_os = "linux")]
        if block.len() > LARGEST_HELD {
            // SAFETY: nothing refers to the contents. The system may now take the pages if it is short.
            let _ = unsafe { block.unchecked_advise(memmap2::UncheckedAdvice::Free) };
        }
        kept.push(block);
        while kept.len() > KEPT_BLOCKS
            || kept.iter().map(|block| block.len()).sum::<usize>() > KEPT_BYTES
        {
            kept.remove(0);
        }
    }
}
