//! A small job of every workload and shape, as a command and as a call of the Rust API.

use std::ops::Range;
use std::path::Path;

use fastrand::Rng;
use gpupool::{
    Algorithm, Array, AtZero, Build, Check, Color, Columns, Direction, Element, Encode, FileSort,
    Files, Graph, GraphFile, Hash, Kernel, KernelSearch, Map, Messages, Observer, Options, Outcome,
    Place, Pool, Products, Qubo, R1cs, Reading, Reduce, Result, Search, Simulate, Sort,
};
use gpupool_workloads::batch::Prepared;
use gpupool_workloads::field::Evaluation;
use serde::Serialize;
use serde_json::{Value, json};

use crate::command::npy_of_keys;
use crate::inputs::{self, Inputs};

/// The file that a job writes.
pub const OUT: &str = "out/file.npy";
pub const OUT_TEXT: &str = "out/file.txt";

pub struct Job {
    pub name: &'static str,
    pub inputs: Option<fn(&mut Rng, usize) -> Inputs>,
    /// The command's arguments at some scale.
    pub command: Option<fn(usize) -> String>,
    pub call: fn(&Pool, &Options, usize) -> Result<Value>,
    pub writes: Writes,
    pub devices: Devices,
    pub has_checkpoint: bool,
    /// Whether it may be too short to get a default checkpoint.
    pub is_short: bool,
    /// Whether it runs a user's own code, which stays away from the drills' worker.
    pub is_custom: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Writes {
    /// A result, which the command prints and also writes.
    Result,
    /// The best so far, however the run ends.
    Best,
    /// Rows, in place in a file.
    Rows,
    /// Rows, in place in memory.
    Memory,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Devices {
    Any,
    /// Kinds of device round differently, so it takes only the list's first.
    OneKind,
    Only(&'static str),
}

const PLAIN: Job = Job {
    name: "",
    inputs: None,
    command: None,
    call: |_, _, _| unreachable!("each job has its own"),
    writes: Writes::Result,
    devices: Devices::Any,
    has_checkpoint: true,
    is_short: false,
    is_custom: false,
};

const STEPS: usize = 60_000;
const SHOTS: usize = 1 << 23;
const SAVED_SHOTS: usize = 1 << 17;
const KERNEL_KEYS: usize = 1 << 32;
const ADDS: &str = "r0+=r1";
const POWER: &str = "a^0xeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeee";

pub static JOBS: [Job; 16] = [
    Job {
        name: "search",
        inputs: Some(inputs::qubo),
        command: Some(|_| format!("search qubo in --top 5 -o {OUT_TEXT}")),
        call: |pool, options, _| {
            let qubo = Qubo::read("in", None, None, &Observer::quiet())?;
            plain(pool.search(&qubo, &Search { top: 5, ..Search::default() }, options))
        },
        ..PLAIN
    },
    Job {
        name: "encode",
        inputs: Some(|random, scale| inputs::csv(random, 2000 * scale, 8)),
        command: Some(|_| {
            format!("encode in.csv --qubits 8 --encoding zz-feature-map --reps 16 -o {OUT}")
        }),
        call: |pool, options, _| {
            let request = Encode { reps: Some(16), ..Encode::new(8, "zz-feature-map".parse()?) };
            plain(pool.encode_file(files(&Columns::default()), &request, options))
        },
        writes: Writes::Rows,
        devices: Devices::OneKind,
        ..PLAIN
    },
    Job {
        name: "color",
        inputs: Some(inputs::graph),
        command: Some(|scale| {
            format!("color in --steps {} --replicas 4 -o {OUT_TEXT}", STEPS * scale)
        }),
        call: |pool, options, scale| {
            let graph = Graph::read("in", GraphFile::default(), &Observer::quiet())?;
            let steps = Some((STEPS * scale) as u64);
            let request = Color { steps, replicas: Some(4), ..Color::default() };
            let Outcome { result, run } = pool.color(&graph, &request, options)?;
            plain(Ok(Outcome { result: result.coloring, run }))
        },
        writes: Writes::Best,
        ..PLAIN
    },
    Job {
        name: "circuit",
        inputs: Some(inputs::adder),
        command: Some(|scale| {
            format!("circuit in.kmx --expect {ADDS} --shots {} -o {OUT_TEXT}", SHOTS * scale)
        }),
        call: |pool, options, scale| simulate(pool, options, SHOTS * scale, None),
        ..PLAIN
    },
    Job {
        name: "circuit-shots",
        inputs: Some(inputs::adder),
        command: Some(|scale| {
            let shots = SAVED_SHOTS * scale;
            format!("circuit in.kmx --expect {ADDS} --shots {shots} --save-shots {OUT_TEXT}")
        }),
        call: |pool, options, scale| simulate(pool, options, SAVED_SHOTS * scale, Some(OUT_TEXT)),
        writes: Writes::Rows,
        ..PLAIN
    },
    Job {
        name: "field-eval",
        inputs: Some(|random, scale| inputs::hexadecimal(random, 20_000 * scale)),
        command: Some(|_| format!("field eval {POWER} a=in.txt -o {OUT}")),
        call: |pool, options, _| evaluate(pool, options, POWER, Some(OUT.as_ref())),
        writes: Writes::Rows,
        is_short: true,
        ..PLAIN
    },
    Job {
        name: "field-sum",
        inputs: Some(|random, scale| inputs::hexadecimal(random, 20_000 * scale)),
        command: Some(|_| format!("field eval sum({POWER}) a=in.txt -o {OUT_TEXT}")),
        call: |pool, options, _| evaluate(pool, options, &format!("sum({POWER})"), None),
        is_short: true,
        ..PLAIN
    },
    Job {
        name: "field-check",
        inputs: Some(inputs::constraints),
        command: Some(|_| format!("field check in.r1cs in.txt -o {OUT_TEXT}")),
        call: |pool, options, _| {
            let circuit = R1cs::view("in.r1cs")?;
            let Outcome { result, run } =
                pool.check_witness(circuit.read_witness("in.txt")?, options)?;
            plain(Ok(Outcome { result: result.violated_rows, run }))
        },
        has_checkpoint: false,
        ..PLAIN
    },
    Job {
        name: "hash",
        inputs: Some(|random, scale| inputs::hexadecimal(random, 100_000 * scale)),
        command: Some(|_| format!("hash shake256 in.txt --lines -o {OUT}")),
        call: |pool, options, _| into_file(pool, options, hash_of_lines()?),
        writes: Writes::Rows,
        ..PLAIN
    },
    Job {
        name: "hash-in-memory",
        inputs: Some(|random, scale| inputs::hexadecimal(random, 50_000 * scale)),
        call: |pool, options, _| {
            let (digests, run) =
                hash_of_lines()?.run(pool.runtime(), Some(Place::Host), options)?;
            let digest = |all: Array| blake3::hash(all.as_slice().unwrap()).to_string();
            plain(Ok(Outcome { result: digests.map(digest), run }))
        },
        writes: Writes::Memory,
        has_checkpoint: false,
        ..PLAIN
    },
    Job {
        name: "sort",
        inputs: Some(|random, scale| {
            vec![("in.npy", npy_of_keys((0..scale << 20).map(|_| random.u32(..) >> 8)))]
        }),
        command: Some(|_| format!("sort in.npy --argsort -o {OUT}")),
        call: |pool, options, _| {
            let (input, output) = ("in.npy".as_ref(), OUT.as_ref());
            plain(pool.sort_file(FileSort { sort: Sort::Indices, input, output }, options))
        },
        writes: Writes::Rows,
        is_short: true,
        ..PLAIN
    },
    Job {
        name: "scalar-mul",
        inputs: Some(|random, scale| inputs::hexadecimal(random, 15_000 * scale)),
        command: Some(|_| format!("scalar-mul in.txt -o {OUT}")),
        call: |pool, options, _| {
            into_file(pool, options, Products::read("in.txt".as_ref(), None)?.prepare()?)
        },
        writes: Writes::Rows,
        ..PLAIN
    },
    Job {
        name: "map-closure",
        inputs: Some(|random, scale| inputs::csv(random, 10_000 * scale, 1)),
        call: |pool, options, _| {
            let mix = |row: &[f64], out: &mut [u64], index| {
                out[0] = Scramble.run(0..1000).wrapping_add(row[0].to_bits() ^ index);
            };
            let map = Map::closure(1, mix).named("drill");
            plain(pool.map_file(&map, files(&Columns::default()), options))
        },
        writes: Writes::Rows,
        devices: Devices::Only("cpu"),
        is_custom: true,
        ..PLAIN
    },
    Job {
        name: "reduce-closure",
        call: |pool, options, scale| {
            plain(pool.reduce(Scramble, 0..(scale as u128) << 24, options))
        },
        devices: Devices::Only("cpu"),
        is_custom: true,
        ..PLAIN
    },
    Job {
        name: "search-kernel",
        inputs: Some(inputs::search_kernel),
        command: Some(|scale| {
            let keys = KERNEL_KEYS * scale;
            format!("search kernel in.cu --range 0..{keys} --maximize -o {OUT_TEXT}")
        }),
        call: |pool, options, scale| {
            let kernel =
                KernelSearch(Kernel::read("in.cu", &Build::default())?, Direction::Maximize);
            let range = Some(0..(KERNEL_KEYS * scale) as u128);
            plain(pool.search(&kernel, &Search { range, ..Search::default() }, options))
        },
        devices: Devices::Only("cuda"),
        is_custom: true,
        ..PLAIN
    },
    Job {
        name: "map-kernel",
        inputs: Some(inputs::map_kernel),
        command: Some(|_| format!("map in.cu in.csv --output f64 -o {OUT}")),
        call: |pool, options, _| {
            let map = Map::kernel(Kernel::read("in.cu", &Build::default())?, Element::F64, 1);
            plain(pool.map_file(&map, files(&Columns::default()), options))
        },
        writes: Writes::Rows,
        devices: Devices::Only("cuda"),
        is_custom: true,
        ..PLAIN
    },
];

/// A sum that any unit which is missed, or counted twice, changes.
struct Scramble;

impl Reduce for Scramble {
    type Output = u64;

    fn run(&self, units: Range<u128>) -> u64 {
        let scramble = |unit| Rng::with_seed(std::hint::black_box(unit as u64)).u64(..);
        units.map(scramble).fold(0, u64::wrapping_add)
    }

    fn merge(&self, a: u64, b: u64) -> u64 {
        a.wrapping_add(b)
    }

    fn name(&self) -> Option<String> {
        Some("drill".into())
    }
}

fn plain(outcome: Result<Outcome<impl Serialize>>) -> Result<Value> {
    outcome.map(|outcome| json!(outcome))
}

fn files(columns: &Columns) -> Files<'_> {
    Files { input: "in.csv".as_ref(), columns, output: OUT.as_ref() }
}

fn simulate(pool: &Pool, options: &Options, shots: usize, save: Option<&str>) -> Result<Value> {
    let request = Simulate {
        shots: Some(shots as u64),
        check: Check::Expect(ADDS.parse()?),
        save_shots: save.map(Into::into),
        ..Simulate::default()
    };
    plain(pool.simulate([std::path::PathBuf::from("in.kmx")], &request, options))
}

fn evaluate(pool: &Pool, options: &Options, formula: &str, out: Option<&Path>) -> Result<Value> {
    let (field, inputs) = (pool.field("bn254")?, [("a".into(), "in.txt".into())]);
    let evaluation = Evaluation::new(&field, formula, &inputs, Reading::default(), AtZero::Error)?;
    let (result, run, receipt) = evaluation.run(out, options)?;
    receipt.delivered();
    plain(Ok(Outcome { result, run }))
}

fn hash_of_lines() -> Result<Prepared> {
    Hash::new(Algorithm::Shake256).of(Messages::lines(Path::new("in.txt"))?)
}

fn into_file(pool: &Pool, options: &Options, batch: Prepared) -> Result<Value> {
    let job =
        batch.into_file(pool.runtime(), OUT.as_ref(), &["in.txt".as_ref()], &options.checkpoint)?;
    let (result, run, receipt) = job.run(options)?;
    receipt.delivered();
    plain(Ok(Outcome { result, run }))
}
