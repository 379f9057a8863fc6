//! Low-autocorrelation binary sequences.

use std::ops::Range;

use bytemuck::Zeroable;
use gpupool_kernels::search::labs::{self, MAX_ENERGY, TABLE_BITS, THREAD_TILES, Table};
use gpupool_kernels::search::lanes::Registers;
use gpupool_kernels::search::{BLOCK_THREADS, TILE_BITS, cpu};
use gpupool_runtime::{Cpu, DeviceInfo, Error, Kind, Processor, Result};
use serde::{Deserialize, Serialize};

use super::leaders::{Entry, Leaders};
use super::problem::{Objective, Problem, Scale, Spec, Statement};
use super::sieve::{ALIGNMENT, Crowding, GpuSieve, Sieve, sift_in_parallel, tiles_of};

/// The sequence of ±1 whose aperiodic autocorrelations have the least sum of squares.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Labs {
    length: u32,
}

impl Labs {
    /// Sequences of `length` spins, from 2 to 64.
    pub fn new(length: u32) -> Result<Self> {
        let labs = Self { length };
        labs.validate().map(|()| labs)
    }
}

impl Problem for Labs {
    fn statement(&self, _devices: &dyn Fn() -> Vec<DeviceInfo>) -> Result<Statement> {
        Ok(Statement {
            title: format!("search labs --length {}", self.length),
            spec: Spec::Labs(*self),
            bits: self.length,
            // Negating all spins, or every other one, leaves the energy as it is.
            spare_bits: Some(2),
            scale: Scale::Unit(1.into()),
            maximize: false,
            clear: Some(-1),
            variables: None,
        })
    }
}

impl Objective for Labs {
    fn validate(&self) -> Result<()> {
        if (2..=64).contains(&self.length) {
            return Ok(());
        }
        Err(Error::input(format!("the length must be from 2 to 64, not {}", self.length)))
    }

    fn reference(&self, key: u64) -> i128 {
        let spin = |i: u32| (key >> i & 1) as i32 * 2 - 1;
        let correlation =
            |lag| (0..self.length - lag).map(|i| spin(i) * spin(i + lag)).sum::<i32>();
        (1..self.length).map(|lag| correlation(lag).pow(2)).sum::<i32>().into()
    }

    fn neighbors(&self, key: u64) -> Vec<i128> {
        let energy = |key| {
            (1..self.length).map(|lag| labs::correlation(key, self.length, lag).pow(2)).sum::<i32>()
        };
        (0..self.length).map(|bit| energy(key ^ 1 << bit).into()).collect()
    }

    fn sieve(&self, processor: &Processor) -> Result<Box<dyn Sieve>> {
        if (self.length as usize) < TILE_BITS {
            return Ok(Box::new(*self));
        }
        let mut tables = vec![Table::zeroed(); 1 << TABLE_BITS];
        let remainder = labs::tabulate(self.length, &mut tables);
        let machine = match processor {
            Processor::Cpu(cpu) => Machine::Cpu(cpu.clone()),
            Processor::Gpu(gpu) => {
                let mut tables = tables.clone();
                tables.iter_mut().flatten().for_each(Registers::prepare);
                // SAFETY: these are the kernel's tables.
                Machine::Gpu(unsafe {
                    GpuSieve::new(gpu, c"labs", bytemuck::cast_slice(&tables), 2)?
                })
            }
        };
        Ok(Box::new(LabsSieve { length: self.length, tables, remainder, machine }))
    }

    fn speed(&self, kind: Kind) -> (&'static str, f64) {
        ("labs", if kind == Kind::Cuda { 3e10 } else { 5e9 })
    }
}

/// Sequences that are shorter than a tile need no kernel.
impl Sieve for Labs {
    fn granule(&self) -> u128 {
        1
    }

    fn sift(&mut self, keys: Range<u128>, _limit: i128, leaders: &mut Leaders) -> Result<Crowding> {
        for key in keys.map(|key| key as u64) {
            leaders.offer(Entry { energy: self.reference(key), key });
        }
        Ok(Crowding::Sparse)
    }
}

enum Machine {
    Cpu(Cpu),
    Gpu(GpuSieve),
}

struct LabsSieve {
    length: u32,
    tables: Vec<Table>,
    /// What the tables leave out of every energy.
    remainder: i32,
    machine: Machine,
}

/// Tiles that a GPU block takes.
const BLOCK_TILES: u64 = (BLOCK_THREADS * THREAD_TILES) as u64;

impl Sieve for LabsSieve {
    fn granule(&self) -> u128 {
        match &self.machine {
            Machine::Cpu(cpu) => cpu.threads() as u128 * ALIGNMENT,
            Machine::Gpu(gpu) => {
                u128::from(gpu.wave.next_multiple_of(1 << TABLE_BITS) * BLOCK_TILES) << TILE_BITS
            }
        }
    }

    fn sift(&mut self, keys: Range<u128>, limit: i128, leaders: &mut Leaders) -> Result<Crowding> {
        let (tiles, Self { length, tables, remainder, machine }) = (tiles_of(&keys), &*self);
        let threshold = limit.clamp(-1, MAX_ENERGY.into()) as i32 + 1 - remainder;
        let mut survivors = match machine {
            Machine::Cpu(cpu) => sift_in_parallel(cpu, tiles, |tiles, keep| {
                cpu::sift_labs(tables, *length, tiles, threshold, keep)
            })?,
            Machine::Gpu(gpu) => {
                let per_table = tiles.end.div_ceil(1 << TABLE_BITS) - (tiles.start >> TABLE_BITS);
                gpu.sift(
                    per_table.div_ceil(BLOCK_TILES) << TABLE_BITS,
                    tiles,
                    threshold.into(),
                    *length,
                )?
            }
        };
        // Modulo 4, an energy counts the lags that have an odd number of pairs.
        let low_bits = i128::from(length / 2 % 4);
        survivors.offer(&keys, limit, leaders, |tile, energies| {
            let quarters = cpu::labs_quarters(tables, *length, tile, -remainder);
            for (energy, quarter) in energies.iter_mut().zip(quarters) {
                *energy = 4 * i128::from(quarter) + low_bits;
            }
        });
        Ok(survivors.crowding())
    }
}
