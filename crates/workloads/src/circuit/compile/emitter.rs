//! Writes a program's pages, and gives each value a slot for as long as anything holds it.

use gpupool_kernels::circuit::PAGE_STEPS;
use gpupool_kernels::circuit::task::{Draw, FIRST_INPUT, ONE, Page, TRASH, Tally, ZERO};
use gpupool_runtime::{Error, Result};

use super::program::{MOST_SLOTS, Program};

// Each of these keeps slots from being reused, and a GPU's helpers must get through them in a page's time.
const PAGE_DRAWS: usize = 21;
const PAGE_TALLIES: usize = 42;

/// `c ^ (a & b)`, if that is known without a step.
#[inline]
pub fn fold(c: u32, a: u32, b: u32) -> Option<u32> {
    let product = match (a.min(b), a.max(b)) {
        (ZERO, _) => return Some(c),
        (low, high) if low == ONE || low == high => high,
        _ => return None,
    };
    match c {
        ZERO => Some(product),
        _ => (c == product).then_some(ZERO),
    }
}

/// A value is its slot. Several wires may hold the same one, and so a copy or a swap takes no step.
pub struct Emitter {
    program: Program,
    page: Page,
    /// By slot, how many hold its value.
    holders: Vec<u32>,
    /// Slots that were freed in this page, in the last one, and before that.
    free: [Vec<u32>; 3],
    /// The last page's first tally.
    earlier_tallies: usize,
}

impl Emitter {
    /// The caller holds each of the inputs once.
    pub fn new(inputs: u32) -> Self {
        Self {
            program: Program { pages: vec![Page::default()], ..Program::default() },
            page: Page::default(),
            holders: vec![1; (FIRST_INPUT + inputs) as usize],
            free: Default::default(),
            earlier_tallies: 0,
        }
    }

    #[inline]
    pub fn hold(&mut self, value: u32) -> u32 {
        self.holders[value as usize] += u32::from(value >= FIRST_INPUT);
        value
    }

    #[inline]
    pub fn release(&mut self, value: u32) {
        let holders = &mut self.holders[value as usize];
        *holders -= u32::from(value >= FIRST_INPUT);
        if *holders == 0 {
            self.free[0].push(value);
        }
    }

    /// Trades the caller's hold on `c` for one on `c ^ (a & b)`.
    #[inline]
    pub fn update(&mut self, c: u32, a: u32, b: u32) -> u32 {
        if let Some(known) = fold(c, a, b) {
            self.hold(known);
            self.release(c);
            return known;
        }
        if self.program.steps() == self.page.steps as usize + PAGE_STEPS {
            self.turn_page();
        }
        let d = if c >= FIRST_INPUT && self.holders[c as usize] == 1 {
            c
        } else {
            self.release(c);
            self.allocate(0)
        };
        if self.holders.len() <= 1 << 16 {
            self.program.narrow.push([d, a, b, c].map(|slot| slot as u16));
        } else {
            self.widen();
            self.program.wide.push([d, a, b, c]);
        }
        d
    }

    /// A hold on `a & b`.
    #[inline]
    pub fn and(&mut self, a: u32, b: u32) -> u32 {
        self.update(ZERO, a, b)
    }

    /// Trades the caller's hold on `a` for one on `a | b`.
    pub fn or(&mut self, a: u32, b: u32) -> u32 {
        if b == ZERO {
            return a;
        }
        let absent = self.update(ONE, a, ONE);
        let union = self.update(a, b, absent);
        self.release(absent);
        union
    }

    /// A hold on the random bit of measurement `number`. Numbers rise from call to call.
    pub fn draw(&mut self, number: u64) -> u32 {
        let (group, draws) = ((number / 4) as u32, &self.program.draws[self.page.draws as usize..]);
        if draws.last().is_none_or(|draw| draw.group != group) {
            if draws.len() == PAGE_DRAWS {
                self.turn_page();
            }
            self.program.draws.push(Draw { group, slots: [TRASH; 4] });
        }
        // It may be written as early as the start of the last page.
        let (slot, last) = (self.allocate(2), self.program.draws.len() - 1);
        self.program.draws[last].slots[number as usize % 4] = slot;
        slot
    }

    /// Counts a gate in the shots in which `condition` is true.
    #[inline]
    pub fn tally(&mut self, condition: u32, is_toffoli: bool) {
        let (toffoli, clifford) = (u16::from(is_toffoli), u16::from(!is_toffoli));
        if condition == ONE {
            self.program.toffoli += u64::from(toffoli);
            self.program.clifford += u64::from(clifford);
        } else if condition != ZERO {
            self.tally_by_shot(Tally { slot: condition, toffoli, clifford });
        }
    }

    fn tally_by_shot(&mut self, new: Tally) {
        let tallies = &mut self.program.tallies[self.page.tallies as usize..];
        let joins =
            |old: &&mut Tally| old.slot == new.slot && old.toffoli.max(old.clifford) < u16::MAX;
        if let Some(old) = tallies.iter_mut().rev().take(4).find(joins) {
            old.toffoli += new.toffoli;
            old.clifford += new.clifford;
            return;
        }
        if tallies.len() == PAGE_TALLIES {
            self.turn_page();
        }
        self.hold(new.slot);
        self.program.tallies.push(new);
    }

    /// Fails once a shot needs too much state.
    pub fn check_size(&self) -> Result<()> {
        if self.holders.len() <= MOST_SLOTS as usize {
            return Ok(());
        }
        Err(Error::input(format!("more than {MOST_SLOTS} qubits and bits are live at once")))
    }

    pub fn finish(mut self, outputs: Vec<u32>) -> Result<Program> {
        self.check_size()?;
        self.turn_page();
        self.program.narrow.shrink_to_fit();
        Ok(Program { outputs, slots: self.holders.len() as u32, ..self.program })
    }

    /// A slot that has been free for at least `age` pages. The latest is the likeliest to be cached.
    #[inline]
    fn allocate(&mut self, age: usize) -> u32 {
        let slot = self.free[age..].iter_mut().find_map(Vec::pop).unwrap_or_else(|| {
            self.holders.push(0);
            self.holders.len() as u32 - 1
        });
        self.holders[slot as usize] = 1;
        slot
    }

    fn widen(&mut self) {
        let narrow = std::mem::take(&mut self.program.narrow);
        self.program.wide.extend(narrow.into_iter().map(|step| step.map(u32::from)));
    }

    fn turn_page(&mut self) {
        // The last page's tallies may have been made as late as now.
        let tallies = self.page.tallies as usize;
        for index in std::mem::replace(&mut self.earlier_tallies, tallies)..tallies {
            self.release(self.program.tallies[index].slot);
        }
        let [fresh, cooling, cold] = &mut self.free;
        cold.append(cooling);
        std::mem::swap(fresh, cooling);
        self.page = Page {
            steps: self.program.steps() as u64,
            draws: self.program.draws.len() as u32,
            tallies: self.program.tallies.len() as u32,
        };
        self.program.pages.push(self.page);
    }
}
