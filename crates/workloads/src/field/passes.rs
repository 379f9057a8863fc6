//! Cuts a program into launches, and finds each intermediate value a place.
//!
//! Nearly every program is one pass. Another starts at an inversion, and where a pass's tables are
//! full. A value that outlives its pass, or finds no slot free, goes to a scratch column.

use bytemuck::Zeroable;
use gpupool_kernels::field::ELEMENT_BYTES;
use gpupool_kernels::field::program::{
    ARRAYS, CONSTANTS, INSTRUCTIONS, Instruction, Inversion, Location, Operation, Pass, Rows, SLOTS,
};
use gpupool_kernels::modular::U256;
use gpupool_runtime::Result;

use super::program::{Fold, Program, Step, Value, too_large};

/// A launch, without its addresses. Its array 0 is the output, and `inputs` follow.
#[derive(Default)]
pub(super) struct Stage {
    inputs: Vec<u32>,
    constants: Vec<[u64; 4]>,
    /// An inversion has one, which names its two columns.
    instructions: Vec<Instruction>,
    /// For an inversion, whether it refuses a zero.
    inversion: Option<bool>,
    fold: Option<Fold>,
    /// The slots that it uses.
    pub slots: u32,
}

pub(super) struct Stages {
    pub stages: Vec<Stage>,
    pub scratch_columns: usize,
}

/// Where some rows are.
pub(super) struct Addresses<'a> {
    pub inputs: &'a [u64],
    pub output: u64,
    pub scratch: u64,
}

#[allow(clippy::large_enum_variant, reason = "one lives on the stack for each launch")]
pub(super) enum Launch {
    Pass(Pass),
    Inversion(Inversion),
}

/// Where `item` is in `list`, to which it is added if it is new.
fn place_in<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

impl Stage {
    /// The location of an input or a constant.
    fn enter(&mut self, value: Value) -> Option<Location> {
        match value {
            Value::Input(input) => Some(Location::ARRAY.at(1 + place_in(&mut self.inputs, input))),
            Value::Constant(limbs) => {
                Some(Location::CONSTANT.at(place_in(&mut self.constants, limbs)))
            }
            Value::Step(_) => None,
        }
    }

    pub fn launch(&self, rows: Rows, addresses: &Addresses) -> Launch {
        let Addresses { inputs, output, scratch } = *addresses;
        let mut arrays = [output; ARRAYS];
        for (array, &input) in arrays[1..].iter_mut().zip(&self.inputs) {
            *array = inputs[input as usize];
        }
        if let Some(refuses_zero) = self.inversion {
            let Instruction { left, keep, .. } = self.instructions[0];
            let [from, to] = [left, keep].map(|location| match location.kind() {
                Location::ARRAY => arrays[location.index() as usize],
                _ => scratch + u64::from(location.index()) * rows.count * ELEMENT_BYTES as u64,
            });
            return Launch::Inversion(Inversion {
                rows,
                from,
                to,
                refuses_zero: refuses_zero.into(),
            });
        }
        let (length, fold) = (self.instructions.len(), Fold::operation(self.fold));
        let mut pass =
            Pass { rows, scratch, arrays, length: length as u32, fold, ..Pass::zeroed() };
        pass.instructions[..length].copy_from_slice(&self.instructions);
        for (constant, &limbs) in pass.constants.iter_mut().zip(&self.constants) {
            *constant = U256::from_limbs(limbs);
        }
        Launch::Pass(pass)
    }
}

/// The stages with their tables filled, and the stage of each step.
fn cut(program: &Program) -> (Vec<Stage>, Vec<usize>) {
    let (mut stages, mut stage_of, mut length) = (Vec::<Stage>::new(), Vec::new(), 0);
    for step in &program.steps {
        // There must be room for two more operands, the output, and a fold's instruction.
        let has_room = |stage: &Stage| {
            stage.inversion.is_none()
                && length + 2 <= INSTRUCTIONS
                && stage.constants.len() + 2 <= CONSTANTS
                && stage.inputs.len() + 3 <= ARRAYS
        };
        if step.is_inversion() || !stages.last().is_some_and(has_room) {
            stages.push(Stage::default());
            length = 0;
        }
        let stage = stages.last_mut().expect("one was just added");
        step.operands().for_each(|operand| _ = stage.enter(operand));
        if let Step::Invert { refuses_zero, .. } = *step {
            stage.inversion = Some(refuses_zero);
        }
        stage_of.push(stages.len() - 1);
        length += 1;
    }
    (stages, stage_of)
}

/// The slots and scratch columns that hold nothing.
struct Vacancies {
    slots: Vec<Location>,
    columns: Vec<Location>,
    columns_made: usize,
}

impl Vacancies {
    fn take(&mut self, slot_will_do: bool) -> Result<Location> {
        let slot = self.slots.pop_if(|_| slot_will_do);
        if let Some(found) = slot.or_else(|| self.columns.pop()) {
            return Ok(found);
        }
        if self.columns_made == usize::from(Location::INDICES) {
            return Err(too_large(format!("{} values in use at once", self.columns_made)));
        }
        self.columns_made += 1;
        Ok(Location::SCRATCH.at(self.columns_made - 1))
    }

    fn give_back(&mut self, location: Location) {
        match location.kind() {
            Location::SLOT => self.slots.push(location),
            Location::SCRATCH => self.columns.push(location),
            _ => {}
        }
    }
}

impl Stages {
    /// `program` must have passed its check.
    pub fn of(program: &Program) -> Result<Self> {
        let (mut stages, stage_of) = cut(program);
        let mut last_use: Vec<usize> = (0..program.steps.len()).collect();
        for (index, step) in program.steps.iter().enumerate() {
            for operand in step.operands() {
                if let Value::Step(earlier) = operand {
                    last_use[earlier as usize] = index;
                }
            }
        }
        let slots = (usize::from(program.fold.is_some())..SLOTS).rev();
        let slots = slots.map(|slot| Location::SLOT.at(slot)).collect();
        let mut vacancies = Vacancies { slots, columns: Vec::new(), columns_made: 0 };
        let mut homes = Vec::with_capacity(program.steps.len());

        for (index, &step) in program.steps.iter().enumerate() {
            let stage = &mut stages[stage_of[index]];
            let is_here = |other: usize| stage_of[other] == stage_of[index] && !step.is_inversion();
            let keep = if index + 1 == program.steps.len() && program.fold.is_none() {
                Location::ARRAY
            } else if last_use[index] <= index + 1 && is_here(last_use[index]) {
                Location::PREVIOUS
            } else {
                // Before its operands' places are given back, which an inversion must not write.
                vacancies.take(is_here(last_use[index]))?
            };
            homes.push(keep);
            let mut operands = [Location::PREVIOUS; 2];
            for (location, operand) in operands.iter_mut().zip(step.operands()) {
                *location = match operand {
                    Value::Step(earlier) if earlier as usize + 1 == index && is_here(index - 1) => {
                        Location::PREVIOUS
                    }
                    Value::Step(earlier) => homes[earlier as usize],
                    _ => stage.enter(operand).expect("it is an input or a constant"),
                };
            }
            for value in step.operands().chain([Value::Step(index as u32)]) {
                if let Value::Step(done) = value
                    && last_use[done as usize] == index
                {
                    let home = std::mem::replace(&mut homes[done as usize], Location::PREVIOUS);
                    vacancies.give_back(home);
                }
            }
            stage.push(instruction(step, operands, keep));
        }

        if let Some(last) = stages.last_mut().filter(|_| program.fold.is_some()) {
            let (operation, total) = (Fold::operation(program.fold), Location::SLOT);
            last.push(Instruction {
                operation,
                left: Location::PREVIOUS,
                right: total,
                keep: total,
            });
            last.fold = program.fold;
        }
        Ok(Self { stages, scratch_columns: vacancies.columns_made })
    }
}

impl Stage {
    fn push(&mut self, instruction: Instruction) {
        if instruction.keep.kind() == Location::SLOT {
            self.slots = self.slots.max(instruction.keep.index() + 1);
        }
        self.instructions.push(instruction);
    }
}

fn instruction(step: Step, [left, right]: [Location; 2], keep: Location) -> Instruction {
    // A GPU takes the last result as the left operand without a copy.
    let commutes = matches!(step, Step::Add(..) | Step::Multiply(..));
    let [left, right] =
        if commutes && right == Location::PREVIOUS { [right, left] } else { [left, right] };
    let (operation, right) = match step {
        Step::Copy(_) | Step::Invert { .. } => (Operation::COPY, right),
        Step::Add(..) => (Operation::ADD, right),
        Step::Subtract(..) => (Operation::SUBTRACT, right),
        Step::Multiply(..) => (Operation::MULTIPLY, right),
        Step::Screen(input) => (Operation::SCREEN, Location::PREVIOUS.at(input as usize)),
    };
    Instruction { operation, left, right, keep }
}
